//! Reads a stream of Messages events.

use std::collections::HashMap;

use depute_messages::TokenUsage;
use depute_messages::chat::{Finish, ToolCall};
use serde_json::{Value, json};

use crate::provider::wire::bill::{Reported, count, stated_cost};
use crate::provider::wire::layout::Slot;
use crate::provider::wire::{Decoder, Draft, append, items, set, text};

pub(super) struct Reader {
    /// The digest of the request.
    after: String,
    /// The blocks by their indexes. Some servers open one before they close the last.
    blocks: HashMap<Option<u64>, Block>,
    /// The latest value of each count.
    usage: Value,
}

enum Block {
    /// Its position among the calls, and whether any of its arguments has come in a delta.
    Call(usize, bool),
    /// Its position among all parts.
    Thinking(usize),
}

impl Decoder for Reader {
    fn frame(&mut self, event: &Value, draft: &mut Draft<'_>) {
        let index = event["index"].as_u64();
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => self.bill(&event["message"]["usage"]),
            "content_block_start" => self.open(index, &event["content_block"], draft),
            "content_block_delta" => self.add(index, &event["delta"], draft),
            "message_delta" => self.end(&event["delta"], &event["usage"], draft),
            "message_stop" => draft.closed = true,
            _ => {}
        }
    }

    fn salvage(&mut self, event: &Value, draft: &mut Draft<'_>) {
        self.end(&Value::Null, &event["usage"], draft);
    }

    fn whole(&mut self, body: &Value, draft: &mut Draft<'_>) -> bool {
        items(&body["content"]).for_each(|block| self.open(None, block, draft));
        self.end(body, &body["usage"], draft);
        body["content"].is_array()
    }
}

impl Reader {
    pub(super) fn after(digest: String) -> Self {
        Self { after: digest, blocks: HashMap::new(), usage: json!({}) }
    }

    fn end(&mut self, ending: &Value, usage: &Value, draft: &mut Draft<'_>) {
        self.bill(usage);
        // The count of output in `message_start` is only that of the first token or so.
        draft.bill(count(&usage["output_tokens"]).and_then(|_| self.usage()));
        draft.charge(stated_cost(usage));
        if let Some(finish) = finish(ending) {
            draft.stop(finish);
        }
    }

    fn open(&mut self, index: Option<u64>, block: &Value, draft: &mut Draft<'_>) {
        let field = |name: &str| block[name].as_str().unwrap_or_default();
        match field("type") {
            "text" => {
                draft.open_text(Value::Null);
                draft.say(field("text"));
            }
            "tool_use" => {
                draft.hear(field("name").len());
                let input = block.get("input").map_or_else(|| "{}".to_owned(), Value::to_string);
                let position = draft.call(ToolCall::new(field("name"), input).id(field("id")), Value::Null);
                self.blocks.insert(index, Block::Call(position, false));
            }
            "thinking" | "redacted_thinking" => {
                draft.reason(field("thinking").len());
                self.blocks.insert(index, Block::Thinking(draft.layout.slots.len()));
                draft.keep(block.clone());
                draft.layout.after = Some(self.after.clone());
            }
            _ => {}
        }
    }

    fn add(&mut self, index: Option<u64>, delta: &Value, draft: &mut Draft<'_>) {
        draft.say(delta["text"].as_str().unwrap_or_default());
        match self.blocks.get_mut(&index) {
            Some(Block::Call(position, begun)) => {
                let Some(more) = text(&delta["partial_json"]) else { return };
                draft.hear(more.len());
                let arguments = &mut draft.calls[*position].arguments;
                if !std::mem::replace(begun, true) {
                    arguments.clear();
                }
                arguments.push_str(more);
            }
            Some(Block::Thinking(position)) => {
                draft.reason(text(&delta["thinking"]).map_or(0, str::len));
                draft.add_bytes(text(&delta["signature"]).map_or(0, str::len));
                let Slot::Reasoning(block) = &mut draft.layout.slots[*position] else { return };
                for field in ["thinking", "signature"] {
                    if let Some(more) = delta[field].as_str() {
                        append(&mut block[field], more);
                    }
                }
            }
            None => {}
        }
    }

    fn bill(&mut self, usage: &Value) {
        for (field, value) in usage.as_object().into_iter().flatten() {
            set(&mut self.usage, field, value.clone());
        }
    }

    fn usage(&self) -> Option<TokenUsage> {
        let usage = &self.usage;
        let (cache_read, cache_write) =
            (count(&usage["cache_read_input_tokens"]), count(&usage["cache_creation_input_tokens"]));
        // `input_tokens` is only what follows the last cache mark.
        let input = count(&usage["input_tokens"]).map(|rest| rest + cache_read.unwrap_or(0) + cache_write.unwrap_or(0));
        let (output, reasoning) =
            (count(&usage["output_tokens"]), count(&usage["output_tokens_details"]["thinking_tokens"]));
        Reported { input, output, total: None, cache_read, cache_write, reasoning }.believed()
    }
}

fn finish(delta: &Value) -> Option<Finish> {
    Some(match text(&delta["stop_reason"])? {
        "max_tokens" | "pause_turn" => Finish::Length,
        "model_context_window_exceeded" => Finish::ContextFull,
        "refusal" => Finish::Refused(text(&delta["stop_details"]["explanation"]).unwrap_or("refusal").to_owned()),
        "end_turn" | "tool_use" | "stop_sequence" | "stop" | "tool_calls" => Finish::Complete,
        // Such as `schema_enforcement_failed`, after which none of the reply's calls may run.
        other => Finish::Refused(other.to_owned()),
    })
}
