//! Turns a Llama checkpoint in safetensors into the 8-bit GGUF that candle runs.

use std::io::{Seek, Write};
use std::path::Path;

use candle_core::quantized::gguf_file::{self, Value};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::safetensors::SliceSafetensors;
use candle_core::{DType, Device, Result, Tensor};
use candle_transformers::models::quantized_llama::MAX_SEQ_LEN;
use serde::Deserialize;

use super::LocalModelError;
use super::json::json_text;
use super::loading::{Loading, Watcher};

/// What is needed of `config.json`.
#[derive(Debug, Deserialize)]
pub(super) struct Config {
    hidden_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: std::num::NonZeroU32,
    num_key_value_heads: Option<std::num::NonZeroU32>,
    max_position_embeddings: usize,
    rms_norm_eps: f32,
    rope_theta: Option<f32>,
}

impl Config {
    pub(super) fn read(file: &Path) -> std::result::Result<Self, LocalModelError> {
        let unusable = |why| LocalModelError::unusable(file, why);
        let mut json: serde_json::Value = serde_json::from_str(&json_text(file)?).map_err(unusable)?;
        // Newer files keep the rotary settings together.
        let rope = json["rope_parameters"].clone();
        let scaled = !json["rope_scaling"].is_null() || rope["rope_type"].as_str().is_some_and(|it| it != "default");
        if json["model_type"] != "llama" || scaled || json["attention_bias"] == true || json["mlp_bias"] == true {
            let why = "only the `llama` model type runs here, with no biases and no RoPE scaling, such as SmolLM2";
            return Err(LocalModelError::unusable(file, why));
        }
        if rope["rope_theta"].is_number() {
            json["rope_theta"] = rope["rope_theta"].clone();
        }
        serde_json::from_value(json).map_err(unusable)
    }

    pub(super) fn window(&self) -> usize {
        self.max_position_embeddings.min(MAX_SEQ_LEN)
    }

    fn heads(&self) -> (u32, u32) {
        (self.num_attention_heads.get(), self.num_key_value_heads.unwrap_or(self.num_attention_heads).get())
    }
}

/// The tensors of a layer: the name in a checkpoint, and the name in GGUF.
const LAYER: [(&str, &str); 9] = [
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

/// Every tensor of `checkpoint`, quantised and under its GGUF name.
pub(super) fn tensors(checkpoint: &[u8], config: &Config, watcher: &Watcher) -> Result<Vec<(String, QTensor)>> {
    let (mut done, total) = (0, checkpoint.len() as u64);
    let checkpoint = SliceSafetensors::new(checkpoint)?;
    // Without a head of its own, a model uses its embeddings as one.
    let head = checkpoint.get("lm_head.weight").is_ok().then_some(("lm_head", "output"));
    let ends = [("model.embed_tokens", "token_embd"), ("model.norm", "output_norm")].into_iter().chain(head);
    let layers = (0..config.num_hidden_layers)
        .flat_map(|n| LAYER.map(|(from, to)| (format!("model.layers.{n}.{from}"), format!("blk.{n}.{to}"))));

    let (query_heads, key_heads) = config.heads();
    let mut tensors = Vec::new();
    for (from, to) in ends.map(|(from, to)| (from.to_owned(), to.to_owned())).chain(layers) {
        let stored = checkpoint.load(&format!("{from}.weight"), &Device::Cpu)?;
        let tensor = stored.to_dtype(DType::F32)?;
        let tensor = match to.rsplit('.').next() {
            Some("attn_q") => interleave(&tensor, query_heads as usize)?,
            Some("attn_k") => interleave(&tensor, key_heads as usize)?,
            _ => tensor,
        };
        let format = if tensor.rank() == 2 { GgmlDType::Q8_0 } else { GgmlDType::F32 };
        tensors.push((format!("{to}.weight"), QTensor::quantize(&tensor, format)?));
        done += (stored.elem_count() * stored.dtype().size_in_bytes()) as u64;
        watcher(Loading { step: "quantising the weights".into(), done, total });
    }
    Ok(tensors)
}

/// A checkpoint rotates the two halves of each head together, and GGUF rotates neighbours.
fn interleave(weight: &Tensor, heads: usize) -> Result<Tensor> {
    let (rows, columns) = weight.dims2()?;
    weight.reshape((heads, 2, rows / heads / 2, columns))?.transpose(1, 2)?.reshape((rows, columns))
}

pub(super) fn write(out: &mut (impl Write + Seek), config: &Config, tensors: &[(String, QTensor)]) -> Result<()> {
    let (query_heads, key_heads) = config.heads();
    let metadata = [
        ("llama.attention.head_count", &Value::U32(query_heads)),
        ("llama.attention.head_count_kv", &Value::U32(key_heads)),
        ("llama.attention.layer_norm_rms_epsilon", &Value::F32(config.rms_norm_eps)),
        ("llama.block_count", &Value::U32(config.num_hidden_layers)),
        ("llama.embedding_length", &Value::U32(config.hidden_size)),
        ("llama.rope.dimension_count", &Value::U32(config.hidden_size / query_heads)),
        ("llama.rope.freq_base", &Value::F32(config.rope_theta.unwrap_or(10_000.0))),
    ];
    let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
    gguf_file::write(out, &metadata, &tensors)
}
