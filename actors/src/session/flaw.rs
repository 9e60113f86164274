//! Recognises a reply that is neither an answer nor a call, and has the words for it.

use depute_messages::chat::{Finish, Reply};
use depute_messages::model::Request;
use depute_messages::text;
use serde_json::Value;

use crate::state::Flaw;

/// No provider takes an empty turn, so this stands for one in the transcript.
pub(super) const NOTHING: &str = "(no reply)";
const LONGEST_CAUSE: usize = 512;

/// How chat templates open and close a call. A server that does not parse a model's calls passes these on as text.
const CALL_MARKS: [(&str, &[&str]); 9] = [
    ("<tool_call>", &["</tool_call>", "}", "</function>"]),
    ("<function=", &["</function>", "</tool_call>", "}"]),
    ("<function_calls>", &["</function_calls>"]),
    ("<invoke name=", &["</invoke>"]),
    ("[TOOL_CALLS]", &["]", "}"]),
    ("<|python_tag|>", &["}", ")", "<|eom_id|>"]),
    ("<|tool_call", &["|>", "]", "}"]),
    ("<｜tool▁call", &["｜>"]),
    ("[TOOL_REQUEST]", &["[END_TOOL_REQUEST]"]),
];

/// What makes `reply` useless, if anything does.
pub(super) fn of(reply: &Reply, request: &Request) -> Option<Flaw> {
    let flaw = |advice: &str, error: &str| Some(Flaw { advice: advice.to_owned(), error: error.to_owned() });
    match &reply.finish {
        Finish::BadCall(why) => {
            let why = text::cut(why, LONGEST_CAUSE);
            flaw(
                &format!(
                    "Your tool call could not be read, so it did not run ({why}). Make it again, with valid JSON."
                ),
                &format!("the provider could not read the model's tool call: {why}"),
            )
        }
        Finish::Complete if !reply.turn.calls.is_empty() => None,
        Finish::Complete if reply.turn.text.trim().is_empty() => flaw(
            "Your reply had no text and no tool call. Reasoning is not shown to anyone. Go on with the task, or answer.",
            "the model gave an empty answer",
        ),
        Finish::Complete if is_printed_call(&reply.turn.text, request) => flaw(
            "You wrote a tool call as text, so it did not run. Make it as a real tool call, or answer in plain words.",
            "the model wrote a tool call as text; its server may not be set up to parse this model's calls",
        ),
        _ => None,
    }
}

/// Whether all of `text` is a call. With no tools on offer, that can only be what was asked for.
fn is_printed_call(text: &str, request: &Request) -> bool {
    let text = text.trim();
    let fenced = text.strip_prefix("```").and_then(|it| it.strip_suffix("```")?.split_once('\n'));
    let text = fenced.map_or(text, |(_, inside)| inside.trim());
    let is_marked =
        |(open, closes): &(&str, &[&str])| text.starts_with(open) && closes.iter().any(|it| text.ends_with(it));
    let is_call = |json: &Value| {
        let call = json.get("function").filter(|it| it.is_object()).unwrap_or(json);
        request.tools().any(|tool| call["name"].as_str() == Some(&tool.name))
            && ["arguments", "parameters"].iter().any(|key| call.get(key).is_some())
    };
    // An answer with a schema is JSON of the host's choosing, which is checked against that.
    let may_be_json = request.output_schema().is_none() && text.starts_with(['{', '[']) && text.contains("\"name\"");
    let is_json_call = || match serde_json::from_str(text) {
        Ok(Value::Array(calls)) => !calls.is_empty() && calls.iter().all(is_call),
        other => other.is_ok_and(|json| is_call(&json)),
    };
    request.tools().len() > 0 && (CALL_MARKS.iter().any(is_marked) || (may_be_json && is_json_call()))
}
