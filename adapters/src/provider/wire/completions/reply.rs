//! Reads a stream of Chat Completions chunks.

use std::collections::HashMap;

use depute_messages::TokenUsage;
use depute_messages::chat::{Finish, ToolCall};
use serde_json::{Value, json};

use crate::provider::wire::bill::{Reported, count, dollars, stated_cost};
use crate::provider::wire::layout::Slot;
use crate::provider::wire::{Decoder, Draft, append, items, text};

/// Where the reasoning that came inside `content` is kept.
pub(super) const THINKING: &str = "thinking";

/// The fields of a reasoning detail that can come in fragments.
const PIECES: [&str; 3] = ["text", "summary", "signature"];

/// The reasons with which servers end a reply that is whole.
const COMPLETE: &str = "stop tool_calls tool_call tool_use function_call end_turn stop_sequence eos eos_token end complete completed normal";

#[derive(Default)]
pub(super) struct Reader {
    /// The position among the calls, and among all parts, of the latest call with each of the server's indexes.
    positions: HashMap<Option<u64>, (usize, usize)>,
    /// The position of the part that gathers the reasoning, by the fields that it came in.
    reasoning: Option<usize>,
    /// The names of the tools on offer, which tell the rest of a name from the name of the next call.
    offered: Vec<String>,
}

impl Decoder for Reader {
    fn frame(&mut self, chunk: &Value, draft: &mut Draft<'_>) {
        self.read(chunk, &chunk["choices"][0]["delta"], draft);
    }

    fn salvage(&mut self, chunk: &Value, draft: &mut Draft<'_>) {
        bill(chunk, draft);
    }

    fn whole(&mut self, body: &Value, draft: &mut Draft<'_>) -> bool {
        let mut message = body["choices"][0]["message"].clone();
        for (index, call) in
            message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten().enumerate()
        {
            if call.is_object() {
                call["index"] = index.into();
            }
        }
        self.read(body, &message, draft);
        message.is_object()
    }
}

impl Reader {
    pub(super) fn offered(offered: Vec<String>) -> Self {
        Self { offered, ..Self::default() }
    }

    fn read(&mut self, chunk: &Value, delta: &Value, draft: &mut Draft<'_>) {
        let choice = &chunk["choices"][0];
        for field in ["reasoning_content", "reasoning"] {
            self.think(field, &delta[field], draft);
        }
        items(&delta["reasoning_details"]).for_each(|detail| self.detail(detail, draft));
        // OpenRouter repeats `reasoning` in the details, and bills it once.
        let detailed: usize = items(&delta["reasoning_details"]).map(|it| bytes(it, &["text", "summary"])).sum();
        if let Some(more @ 1..) = detailed.checked_sub(bytes(delta, &["reasoning_content", "reasoning"])) {
            draft.reason(more);
        }
        draft.say(delta["content"].as_str().unwrap_or_default());
        for part in items(&delta["content"]) {
            items(&part["thinking"]).for_each(|thought| self.think(THINKING, &thought["text"], draft));
            draft.say(part["text"].as_str().unwrap_or_default());
        }
        items(&delta["tool_calls"]).for_each(|fragment| self.fragment(fragment, draft));
        if let Some(refusal) = text(&delta["refusal"]) {
            draft.hear(refusal.len());
            draft.refusal.push_str(refusal);
        }
        if let Some(reason) = text(&choice["finish_reason"]) {
            finish(reason, draft);
        }
        bill(chunk, draft);
    }

    fn reasoning<'a>(&mut self, draft: &'a mut Draft<'_>) -> Option<&'a mut Value> {
        let position = *self.reasoning.get_or_insert_with(|| {
            draft.keep(json!({}));
            draft.layout.slots.len() - 1
        });
        let Slot::Reasoning(fields) = draft.layout.slots.get_mut(position)? else { return None };
        Some(fields)
    }

    fn think(&mut self, field: &str, more: &Value, draft: &mut Draft<'_>) {
        let Some(more) = text(more) else { return };
        draft.reason(more.len());
        if let Some(fields) = self.reasoning(draft) {
            append(&mut fields[field], more);
        }
    }

    /// OpenRouter streams a block of reasoning in fragments, and its signature covers their sum.
    fn detail(&mut self, detail: &Value, draft: &mut Draft<'_>) {
        draft.hear(0);
        draft.add_bytes(bytes(detail, &PIECES));
        let Some(fields) = self.reasoning(draft).and_then(Value::as_object_mut) else { return };
        let Value::Array(blocks) = fields.entry("reasoning_details").or_insert(json!([])) else { return };
        let continues = |block: &&mut Value| {
            let is_prose = detail["type"] == "reasoning.text" || detail["type"] == "reasoning.summary";
            let is_signed = text(&block["signature"]).is_some();
            is_prose && !is_signed && block["type"] == detail["type"] && block["index"] == detail["index"]
        };
        let Some(block) = blocks.last_mut().filter(continues) else {
            blocks.push(detail.clone());
            draft.add_bytes(detail.to_string().len() - bytes(detail, &PIECES));
            return draft.add_part();
        };
        for field in PIECES {
            if let Some(more) = text(&detail[field]) {
                append(&mut block[field], more);
            }
        }
    }

    fn fragment(&mut self, fragment: &Value, draft: &mut Draft<'_>) {
        let index = fragment["index"].as_u64();
        let (id, name) = (text(&fragment["id"]), text(&fragment["function"]["name"]));
        let is_rest = |start: &str, rest: &str| {
            self.offered.iter().any(|tool| tool.strip_prefix(start).is_some_and(|tool| tool.starts_with(rest)))
        };
        let is_offered = |name: &str| self.offered.iter().any(|tool| tool == name);
        // Some servers give every call the same index, or none. A name then starts the next call, unless
        // it is the rest of a name, or the id shows that it is only being repeated.
        let continues = |call: &ToolCall| match (name, id) {
            (Some(_), _) if call.name.is_empty() => true,
            (Some(_), Some(id)) => call.id.is_empty() || call.id == id,
            (Some(name), None) if call.arguments.is_empty() && is_rest(&call.name, name) => true,
            (Some(name), None) => index.is_some() && (name == call.name || !is_offered(&call.name)),
            (None, _) => true,
        };
        let known = self.positions.get(&index).copied().filter(|&(at, _)| continues(&draft.calls[at]));
        let (position, slot) =
            known.unwrap_or_else(|| (draft.call(ToolCall::new("", ""), Value::Null), draft.layout.slots.len() - 1));
        self.positions.insert(index, (position, slot));
        // Gemini's signature, when it is reached in this format.
        if fragment["extra_content"].is_object() {
            draft.layout.slots[slot] = Slot::Call(fragment["extra_content"].clone());
        }

        let call = &mut draft.calls[position];
        let before = call.name.len() + call.arguments.len();
        if call.id.is_empty() {
            call.id.push_str(id.unwrap_or_default());
        }
        match name {
            // The name so far, once more or with more of it.
            Some(name) if name.starts_with(&call.name) && !is_rest(&call.name, name) => name.clone_into(&mut call.name),
            Some(name) if call.arguments.is_empty() || is_rest(&call.name, name) => call.name.push_str(name),
            _ => {}
        }
        match &fragment["function"]["arguments"] {
            Value::Null => {}
            Value::String(more) => call.arguments.push_str(more),
            whole => call.arguments.push_str(&whole.to_string()),
        }
        let added = call.name.len() + call.arguments.len() - before;
        draft.hear(added);
    }
}

/// Gateways pass on a reason in its maker's case, and may add to it, as in `content_filter: RECITATION`.
fn finish(reason: &str, draft: &mut Draft<'_>) {
    let lower = reason.to_lowercase();
    let is = |kinds: &[&str]| kinds.iter().any(|kind| lower.starts_with(kind));
    if lower.contains("malformed_function_call") {
        draft.stop(Finish::BadCall(reason.to_owned()));
    } else if is(&["error", "abort", "cancelled", "insufficient_system_resource", "network_error"]) {
        draft.abandoned = Some(reason.to_owned());
    } else if is(&["length", "max_tokens"]) {
        draft.stop(Finish::Length);
    } else if is(&["model_length", "model_context_window_exceeded"]) {
        draft.stop(Finish::ContextFull);
    } else if COMPLETE.split(' ').any(|known| known == lower) {
        draft.stop(Finish::Complete);
    } else if !matches!(&*lower, "null" | "none") {
        // A filter, or a reason that is not known here. The reply may be unfit for use, so none of its calls runs.
        draft.stop(Finish::Refused(reason.to_owned()));
    }
}

/// The length of the texts in these `fields` of `object`.
fn bytes(object: &Value, fields: &[&str]) -> usize {
    fields.iter().filter_map(|field| object[field].as_str()).map(str::len).sum()
}

fn bill(chunk: &Value, draft: &mut Draft<'_>) {
    // Some servers send a running total with every chunk.
    let places = [&chunk["usage"], &chunk["choices"][0]["usage"], &chunk["x_groq"]["usage"]];
    draft.bill(places.into_iter().find_map(usage));
    // Venice states it beside the usage.
    draft.charge(stated_cost(&chunk["usage"]).or_else(|| dollars(&chunk["cost"]["usd"])));
}

fn usage(usage: &Value) -> Option<TokenUsage> {
    let details = &usage["prompt_tokens_details"];
    let cached = [&details["cached_tokens"], &usage["prompt_cache_hit_tokens"], &usage["cached_tokens"]];
    let reported = Reported {
        input: count(&usage["prompt_tokens"]),
        output: count(&usage["completion_tokens"]),
        total: count(&usage["total_tokens"]),
        cache_read: cached.into_iter().find_map(count),
        cache_write: count(&details["cache_write_tokens"]),
        reasoning: count(&usage["completion_tokens_details"]["reasoning_tokens"]),
    };
    reported.believed()
}
