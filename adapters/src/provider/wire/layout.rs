//! What is kept with a turn so that it goes back as it came: its reasoning, and the order of its parts.
//!
//! Text and calls are not kept here. They come from the turn, where the core or a hook may have
//! changed them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Layout {
    pub(super) slots: Vec<Slot>,
    /// A digest of what came before the turn, where the provider ties reasoning to that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) after: Option<String>,
    /// The `<think>` block that came before the turn's text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) think: String,
}

/// One part of a turn. The `Value` of a text or a call holds the provider's marks on it, or is null.
#[derive(Serialize, Deserialize)]
pub(super) enum Slot {
    /// So many bytes of the turn's text.
    Text(usize, Value),
    /// The turn's next call.
    Call(Value),
    /// Reasoning, as the provider sent it.
    Reasoning(Value),
}

impl Layout {
    /// Its stored form, unless the turn alone says as much.
    pub(super) fn stored(&self) -> Option<String> {
        let is_plain = |slot: &Slot| matches!(slot, Slot::Text(_, Value::Null) | Slot::Call(Value::Null));
        if self.think.is_empty() && self.slots.iter().all(is_plain) { None } else { serde_json::to_string(self).ok() }
    }
}
