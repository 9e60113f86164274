//! Reads a stream of Responses events.
//!
//! Deltas are only passed on. What is kept comes from the finished items, which alone are sure to
//! have the encrypted reasoning and the whole arguments.

use depute_messages::TokenUsage;
use depute_messages::chat::{Finish, ToolCall};
use serde_json::Value;

use crate::provider::wire::bill::{Reported, count, stated_cost};
use crate::provider::wire::layout::Slot;
use crate::provider::wire::{Decoder, Draft, items, set, text};

/// The fields of a message or a call that go back with it.
pub(super) const MARKS: [&str; 2] = ["id", "phase"];

#[derive(Default)]
pub(super) struct Reader {
    slots: Vec<Slot>,
    /// The bytes of text that came in deltas since the last finished message.
    said: usize,
}

impl Decoder for Reader {
    fn frame(&mut self, event: &Value, draft: &mut Draft<'_>) {
        let delta = event["delta"].as_str().unwrap_or_default();
        match event["type"].as_str().unwrap_or_default() {
            "response.output_text.delta" => {
                self.said += delta.len();
                draft.say(delta);
            }
            // Reasoning is billed from here on, though nothing of it may show.
            "response.output_item.added" => draft.hear(0),
            "response.output_item.done" => self.item(&event["item"], draft),
            "response.completed" | "response.incomplete" => self.end(&event["response"], draft),
            kind if kind.starts_with("response.reasoning") && !delta.is_empty() => draft.reason(delta.len()),
            _ if !delta.is_empty() => draft.hear(delta.len()),
            _ => {}
        }
    }

    fn salvage(&mut self, event: &Value, draft: &mut Draft<'_>) {
        let stated = &event.get("response").unwrap_or(event)["usage"];
        draft.bill(usage(stated));
        draft.charge(stated_cost(stated));
    }

    fn whole(&mut self, body: &Value, draft: &mut Draft<'_>) -> bool {
        self.end(body, draft);
        body["output"].is_array()
    }
}

impl Reader {
    fn item(&mut self, item: &Value, draft: &mut Draft<'_>) {
        draft.add_part();
        let mut marks = Value::Null;
        MARKS.into_iter().for_each(|field| set(&mut marks, field, item[field].clone()));
        let field = |name: &str| item[name].as_str().unwrap_or_default();
        match field("type") {
            "message" => {
                draft.refusal.extend(items(&item["content"]).filter_map(|part| text(&part["refusal"])));
                let whole: String = items(&item["content"]).filter_map(|part| text(&part["text"])).collect();
                draft.say(whole.get(self.said..).unwrap_or_default());
                self.slots.push(Slot::Text(whole.len(), marks));
                self.said = 0;
            }
            "function_call" => {
                draft.hear(field("name").len());
                draft.calls.push(ToolCall::new(field("name"), field("arguments")).id(field("call_id")));
                self.slots.push(Slot::Call(marks));
            }
            // With neither, its id would point at something that was not stored.
            "reasoning" if !field("encrypted_content").is_empty() || items(&item["content"]).next().is_some() => {
                draft.add_bytes(item.to_string().len());
                self.slots.push(Slot::Reasoning(item.clone()));
            }
            _ => {}
        }
    }

    fn end(&mut self, response: &Value, draft: &mut Draft<'_>) {
        if self.slots.is_empty() {
            items(&response["output"]).for_each(|item| self.item(item, draft));
        }
        draft.layout.slots = std::mem::take(&mut self.slots);
        draft.bill(usage(&response["usage"]));
        draft.charge(stated_cost(&response["usage"]));
        draft.stop(match text(&response["incomplete_details"]["reason"]).or(text(&response["status"])) {
            None | Some("completed") => Finish::Complete,
            Some("incomplete" | "max_output_tokens" | "max_tokens") => Finish::Length,
            Some(reason) => Finish::Refused(reason.to_owned()),
        });
        draft.closed = true;
    }
}

fn usage(usage: &Value) -> Option<TokenUsage> {
    let reported = Reported {
        input: count(&usage["input_tokens"]),
        output: count(&usage["output_tokens"]),
        total: count(&usage["total_tokens"]),
        cache_read: count(&usage["input_tokens_details"]["cached_tokens"]),
        cache_write: count(&usage["input_tokens_details"]["cache_write_tokens"]),
        reasoning: count(&usage["output_tokens_details"]["reasoning_tokens"]),
    };
    reported.believed()
}
