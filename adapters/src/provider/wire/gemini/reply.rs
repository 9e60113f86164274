//! Reads a stream of `generateContent` chunks. It has no end marker, so only a finish reason makes it whole.

use depute_messages::TokenUsage;
use depute_messages::chat::{Finish, ToolCall};
use serde_json::Value;

use crate::provider::wire::bill::{Reported, count};
use crate::provider::wire::{Decoder, Draft, items, set, text};

pub(super) struct Reader;

impl Decoder for Reader {
    fn frame(&mut self, chunk: &Value, draft: &mut Draft<'_>) {
        let candidate = &chunk["candidates"][0];
        items(&candidate["content"]["parts"]).for_each(|next| part(next, draft));
        match text(&candidate["finishReason"]).or(text(&chunk["promptFeedback"]["blockReason"])) {
            None | Some("FINISH_REASON_UNSPECIFIED") => {}
            Some("STOP") => draft.stop(Finish::Complete),
            Some("MAX_TOKENS" | "CONTINUATION") => draft.stop(Finish::Length),
            Some(reason @ ("MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL")) => {
                draft.stop(Finish::BadCall(reason.to_owned()))
            }
            // The rest are filters.
            Some(reason) => draft.stop(Finish::Refused(reason.to_owned())),
        }
        draft.bill(usage(&chunk["usageMetadata"]));
    }

    /// Without `alt=sse`, the chunks come as one list.
    fn whole(&mut self, body: &Value, draft: &mut Draft<'_>) -> bool {
        let chunks = body.as_array().map_or(std::slice::from_ref(body), Vec::as_slice);
        chunks.iter().for_each(|chunk| self.frame(chunk, draft));
        chunks.iter().any(|chunk| chunk["candidates"].is_array() || chunk["promptFeedback"].is_object())
    }
}

fn part(part: &Value, draft: &mut Draft<'_>) {
    let words = part["text"].as_str().unwrap_or_default();
    let mut marks = Value::Null;
    set(&mut marks, "thoughtSignature", text(&part["thoughtSignature"]));
    if part["thought"] == true {
        draft.reason(words.len());
        draft.keep(part.clone());
    } else if let Some(function) = part.get("functionCall") {
        let (name, id) = (function["name"].as_str().unwrap_or_default(), text(&function["id"]));
        let arguments = function.get("args").map_or_else(|| "{}".to_owned(), Value::to_string);
        set(&mut marks, "id", id);
        draft.hear(name.len() + arguments.len());
        draft.call(ToolCall::new(name, arguments).id(id.unwrap_or_default()), marks);
    } else if marks.is_null() {
        draft.say(words);
    } else {
        // A signed part is joined to neither of its neighbours.
        draft.open_text(marks);
        draft.say(words);
        draft.open_text(Value::Null);
    }
}

/// Counts of zero are left out, and thoughts are counted apart from the answer.
fn usage(usage: &Value) -> Option<TokenUsage> {
    let reasoning = count(&usage["thoughtsTokenCount"]);
    let reported = Reported {
        input: count(&usage["promptTokenCount"]),
        output: Some(count(&usage["candidatesTokenCount"]).unwrap_or(0) + reasoning.unwrap_or(0)),
        total: count(&usage["totalTokenCount"]),
        cache_read: count(&usage["cachedContentTokenCount"]),
        cache_write: None,
        reasoning,
    };
    reported.believed()
}
