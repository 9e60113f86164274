//! Examples that a posture shows its model.

use serde::{Deserialize, Serialize};

use super::Fields;
use crate::chat::{Message, Reply, ToolCall, ToolResult};

/// A made-up exchange that shows a model what to do. Small models need one or two to call tools at all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Example {
    task: String,
    calls: Vec<(ToolCall, String)>,
    answer: String,
}

impl Example {
    /// A task, and its answer.
    pub fn new(task: impl Into<String>, answer: impl Into<String>) -> Self {
        Self { task: task.into(), calls: Vec::new(), answer: answer.into() }
    }

    /// Adds a turn before the answer, in which `call` returns `result`.
    pub fn call(mut self, call: ToolCall, result: impl Into<String>) -> Self {
        self.calls.push((call, result.into()));
        self
    }
}

impl Fields {
    /// Its examples as a transcript.
    pub fn example_messages(&self) -> Vec<Message> {
        let mut messages = Vec::new();
        for example in &self.examples {
            messages.push(Message::User(example.task.clone()));
            for (call, result) in &example.calls {
                let call_id = format!("example_{}", messages.len());
                messages.push(Message::Assistant(Reply::calls([call.clone().id(&call_id)]).turn));
                messages.push(Message::Tool(ToolResult { call_id, ..ToolResult::ok(result.clone()) }));
            }
            messages.push(Message::Assistant(Reply::text(&example.answer).turn));
        }
        messages
    }
}
