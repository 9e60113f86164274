//! Generates tokens. All of it blocks.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use candle_core::{Device, Error, Result, Tensor};
use candle_transformers::generation::LogitsProcessor;
use candle_transformers::models::quantized_llama::ModelWeights;
use depute_messages::chat::Finish;
use tokio::sync::mpsc::UnboundedSender;

use super::chatml::{ChatMl, Encoded};

/// Tokens of a prompt that are read in one step. A cancel waits for at most one step.
const STEP: usize = 32;
/// Each posture has two beginnings, one to call and one to answer.
const KEPT_BEGINNINGS: usize = 4;

pub(super) struct Job {
    pub(super) prompt: Encoded,
    pub(super) limit: usize,
    pub(super) window: usize,
    pub(super) temperature: Option<f64>,
}

/// A clone of `ModelWeights` shares its tensors, so it is a cheap snapshot of what the model has read.
pub(super) struct Engine {
    blank: ModelWeights,
    /// The model after the beginnings of recent prompts, the latest first.
    beginnings: VecDeque<(Vec<u32>, ModelWeights)>,
}

impl Engine {
    pub(super) fn new(blank: ModelWeights) -> Self {
        Self { blank, beginnings: VecDeque::new() }
    }

    /// Sends the output to `pieces`, and gives why it ended and its tokens. It fails once nobody listens.
    pub(super) fn run(
        &mut self,
        job: &Job,
        chatml: &ChatMl,
        pieces: &UnboundedSender<String>,
    ) -> Result<(Finish, usize)> {
        let mut model = self.after(&job.prompt.shared, pieces)?;
        let mut sampler = LogitsProcessor::new(RandomState::new().hash_one(()), job.temperature, None);
        let mut decoder = chatml.tokenizer.decode_stream(true);
        let (mut position, mut unread) = (job.prompt.shared.len(), job.prompt.own.clone());
        let room = job.window - job.prompt.len();
        for output in 1..=job.limit.min(room) {
            let logits = read(&mut model, &unread, position, pieces)?;
            let token = sampler.sample(&logits)?;
            if token == chatml.end {
                return Ok((Finish::Complete, output));
            }
            if let Some(piece) = decoder.step(token).map_err(Error::msg)? {
                pieces.send(piece).map_err(Error::msg)?;
            }
            (position, unread) = (position + unread.len(), vec![token]);
        }
        Ok(if job.limit <= room { (Finish::Length, job.limit) } else { (Finish::ContextFull, room) })
    }

    fn after(&mut self, beginning: &[u32], pieces: &UnboundedSender<String>) -> Result<ModelWeights> {
        let kept = self.beginnings.iter().position(|(tokens, _)| tokens == beginning);
        let model = match kept.and_then(|index| self.beginnings.remove(index)) {
            Some((_, model)) => model,
            None => {
                let mut model = self.blank.clone();
                read(&mut model, beginning, 0, pieces)?;
                model
            }
        };
        self.beginnings.push_front((beginning.to_vec(), model.clone()));
        self.beginnings.truncate(KEPT_BEGINNINGS);
        Ok(model)
    }
}

/// Has `model` read `tokens`, which start at `position`, and gives the logits of the next token.
fn read(model: &mut ModelWeights, tokens: &[u32], position: usize, pieces: &UnboundedSender<String>) -> Result<Tensor> {
    let mut logits = None;
    for (index, step) in tokens.chunks(STEP).enumerate() {
        if pieces.is_closed() {
            return Err(Error::msg("cancelled"));
        }
        logits = Some(model.forward(&Tensor::new(step, &Device::Cpu)?.unsqueeze(0)?, position + index * STEP)?);
    }
    logits.ok_or_else(|| Error::msg("the prompt is empty"))?.squeeze(0)
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use candle_core::quantized::gguf_file::Content;
    use candle_core::quantized::{GgmlDType, QTensor};
    use serde_json::json;

    use super::*;
    use crate::local::quantise;

    #[test]
    fn nothing_more_is_computed_once_the_request_is_dropped() -> Result<()> {
        let config = json!({
            "hidden_size": 2, "num_hidden_layers": 0, "num_attention_heads": 1,
            "max_position_embeddings": 8, "rms_norm_eps": 1e-5,
        });
        let ones = |shape: &[usize]| QTensor::quantize(&Tensor::full(1_f32, shape, &Device::Cpu)?, GgmlDType::F32);
        let tensors = [("token_embd.weight".into(), ones(&[2, 2])?), ("output_norm.weight".into(), ones(&[2])?)];
        let mut file = Cursor::new(Vec::new());
        quantise::write(&mut file, &serde_json::from_value(config).unwrap(), &tensors)?;
        file.set_position(0);
        let mut model = ModelWeights::from_gguf(Content::read(&mut file)?, &mut file, &Device::Cpu)?;

        let (pieces, request) = tokio::sync::mpsc::unbounded_channel();
        read(&mut model, &[0], 0, &pieces)?;
        drop(request);
        assert!(read(&mut model, &[0], 1, &pieces).is_err());
        Ok(())
    }
}
