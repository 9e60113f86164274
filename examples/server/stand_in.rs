//! A model that needs no key. Unlike `depute::testing::ScriptedModel` it keeps no record, so it can serve for ever.

use std::time::Duration;

use depute::{Model, ModelError, Progress, Reply, Request, TokenUsage, ToolCall};

const WORD_TIME: Duration = Duration::from_millis(10);

/// As the lead it delegates twice and then answers. As a worker it repeats its task, a word at a time.
pub(crate) struct StandIn;

impl Model for StandIn {
    fn name(&self) -> &str {
        "stand-in"
    }

    async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
        let task = request.task();
        let input = task.len().div_ceil(4) as u64;
        let script = match (request.posture(), request.turn()) {
            ("lead", 0) => {
                let parts = ["Draft", "Check"].map(|verb| ToolCall::delegate("worker", &format!("{verb}: {task}")));
                return Ok(Reply::calls(parts).usage(TokenUsage::new(input, 20)));
            }
            ("lead", _) => "All done.",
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
