//! A tool that remembers its calls.

use std::sync::Arc;

use depute_messages::tool::{Body, Tool};
use parking_lot::Mutex;
use serde_json::Value;

/// Records the arguments of each call that reaches a tool. Clones share the record.
#[derive(Clone, Debug)]
pub struct RecordedTool {
    tool: Tool,
    calls: Arc<Mutex<Vec<Value>>>,
}

impl RecordedTool {
    /// A stand-in that takes any arguments and always returns `result`. Like any tool, it counts as
    /// a write until it says otherwise.
    pub fn returning(name: &str, result: &str) -> Self {
        let result = result.to_owned();
        Self::wrap(Tool::new(name, "", move |_: Value| std::future::ready(Ok(result.clone()))))
    }

    /// Records the calls of a real tool.
    pub fn wrap(tool: Tool) -> Self {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let (record, mut parts) = (calls.clone(), tool.into_parts());
        let note = move |arguments: Value| {
            record.lock().push(arguments.clone());
            arguments
        };
        parts.body = match parts.body {
            Body::Async(run) => Body::Async(Arc::new(move |arguments, caller| run(note(arguments), caller))),
            Body::Blocking(run) => Body::Blocking(Arc::new(move |arguments, caller| run(note(arguments), caller))),
        };
        Self { tool: Tool::from_parts(parts), calls }
    }

    /// The tool to register.
    pub fn tool(&self) -> Tool {
        self.tool.clone()
    }

    /// The arguments of each call so far, in the order that they started.
    pub fn calls(&self) -> Vec<Value> {
        self.calls.lock().clone()
    }
}
