//! A model that needs no key. Unlike `depute::testing::ScriptedModel` it keeps no record, so it can serve for ever.

use std::time::Duration;

use depute::{Message, Model, ModelError, Progress, Reply, Request, TokenUsage, ToolCall};
use serde_json::json;

const WORD_TIME: Duration = Duration::from_millis(10);

/// As the lead it delegates and then answers. As a worker it repeats its task, a word at a time. As the clerk it refunds
/// the first number in each message that it is sent.
pub(crate) struct StandIn;

impl Model for StandIn {
    fn name(&self) -> &str {
        "stand-in"
    }

    async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
        let task = request.task();
        let input = task.len().div_ceil(4) as u64;
        let calling = |calls: Vec<ToolCall>| Ok(Reply::calls(calls).usage(TokenUsage::new(input, 20)));
        let script = match (request.posture(), request.turn(), request.messages().last()) {
            ("lead", 0, _) if task.to_lowercase().contains("refund") => {
                return calling(vec![ToolCall::delegate("clerk", task)]);
            }
            ("lead", 0, _) => {
                let parts = ["Draft", "Check"].map(|verb| ToolCall::delegate("worker", &format!("{verb}: {task}")));
                return calling(parts.into());
            }
            ("lead", ..) => "All done.",
            ("clerk", _, Some(Message::User(text))) => {
                let order = text.split(|it: char| !it.is_ascii_digit()).find_map(|digits| digits.parse::<u64>().ok());
                return calling(vec![ToolCall::new("refund", json!({"order": order}))]);
            }
            ("clerk", ..) => request.results().last().unwrap_or_default(),
            _ => task,
        };
        let (mut text, mut output) = (String::new(), 0);
        for word in script.split_inclusive(' ').take(request.max_output_tokens().get() as usize) {
            tokio::time::sleep(WORD_TIME).await;
            progress.text(word);
            text.push_str(word);
            output += 1;
        }
        Ok(Reply::text(text).usage(TokenUsage::new(input, output)))
    }
}
