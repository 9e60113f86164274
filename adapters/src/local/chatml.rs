//! A prompt as tokens, in the ChatML format.

use std::path::Path;

use depute_messages::model::ModelError;
use tokenizers::Tokenizer;

use super::LocalModelError;
use super::json::json_text;
use super::prompt::{ChatMessage, Prompt, Role};

/// 64 bytes for each token of the largest window. More is refused without the work of counting it.
const MAX_BYTES: usize = 256 * 1024;

pub(super) struct ChatMl {
    pub(super) tokenizer: Tokenizer,
    start: u32,
    pub(super) end: u32,
}

pub(super) struct Encoded {
    /// What the other requests of the posture also start with.
    pub(super) shared: Vec<u32>,
    pub(super) own: Vec<u32>,
}

impl Encoded {
    pub(super) fn len(&self) -> usize {
        self.shared.len() + self.own.len()
    }
}

impl ChatMl {
    pub(super) fn read(file: &Path) -> Result<Self, LocalModelError> {
        let unusable = |error| LocalModelError::unusable(file, error);
        let mut tokenizer: Tokenizer = json_text(file)?.parse().map_err(unusable)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(unusable)?;
        // A marker that is spelled out in text stays text. Only `encode` below puts a real one in.
        tokenizer.set_encode_special_tokens(true);
        let marker = |name| {
            let id = tokenizer.token_to_id(name).filter(|_| tokenizer.get_added_vocabulary().is_special_token(name));
            id.ok_or_else(|| unusable(format!("it has no special token {name}; choose a ChatML chat model").into()))
        };
        Ok(Self { start: marker("<|im_start|>")?, end: marker("<|im_end|>")?, tokenizer })
    }

    pub(super) fn encode(&self, prompt: &Prompt) -> Result<Encoded, ModelError> {
        let bytes: usize = prompt.shared.iter().chain(&prompt.own).map(|(_, text)| text.len()).sum();
        if bytes > MAX_BYTES {
            return Err(ModelError::ContextFull(format!("the request has {bytes} bytes, far past the context window")));
        }
        let (shared, mut own) = (self.turns(&prompt.shared)?, self.turns(&prompt.own)?);
        self.open(Role::Assistant, prompt.expects.opening(), &mut own)?;
        Ok(Encoded { shared, own })
    }

    fn turns(&self, turns: &[ChatMessage]) -> Result<Vec<u32>, ModelError> {
        let mut tokens = Vec::new();
        for (role, text) in turns {
            self.open(*role, text, &mut tokens)?;
            tokens.push(self.end);
            self.text("\n", &mut tokens)?;
        }
        Ok(tokens)
    }

    fn open(&self, role: Role, text: &str, tokens: &mut Vec<u32>) -> Result<(), ModelError> {
        let role = match role {
            Role::System => "system",
            Role::User => "user",
            Role::Assistant => "assistant",
        };
        tokens.push(self.start);
        self.text(&format!("{role}\n{text}"), tokens)
    }

    fn text(&self, text: &str, tokens: &mut Vec<u32>) -> Result<(), ModelError> {
        // A small model can answer differently for another line ending, or a byte order mark.
        let text = text.replace("\r\n", "\n").replace('\u{feff}', "");
        let encoding = self.tokenizer.encode_fast(text, false);
        tokens.extend(
            encoding.map_err(|error| ModelError::Rejected(format!("the tokenizer failed: {error}")))?.get_ids(),
        );
        Ok(())
    }
}
