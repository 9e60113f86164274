//! A real Llama checkpoint whose layer does nothing, so that each character decides the next.

use std::fs;
use std::path::PathBuf;

use depute::{LocalModel, LocalModelBuilder, Posture};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

pub(crate) const WINDOW: u64 = 2048;
/// In a chain, the end of the model's turn.
pub(crate) const END: char = '\u{81}';
/// The ASCII characters, and the two markers.
const TOKENS: usize = 130;
const WIDTH: usize = 160;

/// A posture that is offered no tool, so that its first turn is text.
pub(crate) fn talker(name: &str) -> Posture {
    Posture::new(name).system("S").delegates(Vec::<&str>::new())
}

pub(crate) struct Tiny(TempDir);

impl Tiny {
    /// After each character of `chain` it writes the next. A prompt ends with a line feed, or in a call with a quote.
    pub(crate) fn new(chain: &str) -> Self {
        let tiny = Self(tempfile::tempdir().unwrap());
        let config = json!({
            "model_type": "llama", "hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2,
            "max_position_embeddings": WINDOW, "rms_norm_eps": 1e-5,
        });
        fs::write(tiny.path("config.json"), format!("{config:#}")).unwrap();
        fs::write(tiny.path("tokenizer.json"), format!("{:#}", tokenizer())).unwrap();
        tiny.teach(chain);
        tiny
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn builder(&self) -> LocalModelBuilder {
        LocalModel::builder(self.0.path().to_str().unwrap()).cache_dir(self.path("cache"))
    }

    pub(crate) fn teach(&self, chain: &str) {
        let ids: Vec<usize> = chain.chars().map(|it| it as usize).collect();
        let mut tensors = vec![
            ("model.embed_tokens".to_owned(), vec![TOKENS, WIDTH], (0..TOKENS).map(|id| id * WIDTH + id).collect()),
            ("lm_head".to_owned(), vec![TOKENS, WIDTH], ids.windows(2).map(|it| it[1] * WIDTH + it[0]).collect()),
            ("model.norm".to_owned(), vec![WIDTH], Vec::from_iter(0..WIDTH)),
        ];
        let attention = ["q", "k", "v", "o"].map(|it| (format!("self_attn.{it}_proj"), vec![WIDTH, WIDTH]));
        let mlp = ["gate", "up", "down"].map(|it| (format!("mlp.{it}_proj"), vec![WIDTH, WIDTH]));
        let norms = ["input", "post_attention"].map(|it| (format!("{it}_layernorm"), vec![WIDTH]));
        let layer = attention.into_iter().chain(mlp).chain(norms);
        tensors.extend(layer.map(|(name, shape)| (format!("model.layers.0.{name}"), shape, Vec::new())));

        let (mut header, mut data) = (Map::new(), Vec::new());
        for (name, shape, ones) in tensors {
            let start = data.len();
            data.resize(start + 4 * shape.iter().product::<usize>(), 0);
            ones.iter().for_each(|at| data[start + 4 * at..][..4].copy_from_slice(&1_f32.to_le_bytes()));
            let entry = json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]});
            header.insert(format!("{name}.weight"), entry);
        }
        let header = serde_json::to_vec(&header).unwrap();
        let file = [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat();
        fs::write(self.path("model.safetensors"), file).unwrap();
    }
}

/// A token for each character.
fn tokenizer() -> Value {
    let vocab: Map<_, _> = (0..128_u8).map(|id| (char::from(id).to_string(), id.into())).collect();
    let markers = [(128, "<|im_start|>"), (129, "<|im_end|>")].map(|(id, content)| {
        json!({
            "id": id, "content": content, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    });
    json!({"added_tokens": markers, "decoder": {"type": "Fuse"}, "model": {"type": "BPE", "vocab": vocab, "merges": []}})
}
