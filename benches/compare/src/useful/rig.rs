//! rig, against the simulated provider. It has no limit on spending, and does not try a request again.

use std::sync::Arc;

use anyhow::Result;
use futures_util::stream;
use rig_agent::AgentBuilder;
use rig_agent::completion::{CompletionRequest, CompletionResponse, Usage};
use rig_agent::tool::{DynamicTool, ToolOutput};
use rig_core::driver::{Exchange, Model, Opened, Opening, Transport};
use rig_core::error::ProviderError;
use rig_core::message::{AssistantContent, Message, Origin, ToolCall, ToolFunction, ToolName, UserContent};
use rig_core::test_utils::{MockFrame, MockScript};
use serde_json::{Value, json};

use super::OUTPUT_LIMIT;
use super::provider::{Move, Provider, READ_BYTES, ROOT, input_tokens};

const NAME: &str = "simulated";

/// Runs the root, and returns whether it answered.
pub async fn run(provider: &Arc<Provider>, concurrency: usize) -> Result<bool> {
    let (worker, read) = (ToolName::new("worker")?, ToolName::new("read")?);
    let model = Simulated { provider: provider.clone(), worker, read: read.clone() };
    let agent = || AgentBuilder::new(Model::new(MockScript::new(NAME), model.clone())).default_max_turns(50);
    let read = DynamicTool::new(read, "Reads", json!({"type": "object"}), |_| {
        Box::pin(async { Ok(ToolOutput::text("r".repeat(READ_BYTES))) })
    });
    let worker = agent().name("worker").description("Works").dynamic_tool(read).build();
    let root = agent().dynamic_tool(worker.into_tool()?).build();
    Ok(root.prompt(ROOT).tool_concurrency(concurrency).await.is_ok())
}

#[derive(Clone)]
struct Simulated {
    provider: Arc<Provider>,
    worker: ToolName,
    read: ToolName,
}

impl Transport<MockScript> for Simulated {
    fn send(&self, request: CompletionRequest, _: Exchange) -> Opening<MockFrame> {
        let (mut task, mut turn, mut result_bytes) = (String::new(), 0, 0);
        for message in &request.chat_history {
            turn += usize::from(matches!(message, Message::Assistant(_)));
            let Message::User { content } = message else { continue };
            for content in content {
                match content {
                    UserContent::Text(text) => task.clone_from(&text.text),
                    UserContent::ToolResult(it) => {
                        result_bytes += it.content.first().and_then(|it| it.as_text()).map_or(0, str::len);
                    }
                    _ => {}
                }
            }
        }
        let Self { provider, worker, read } = self.clone();
        Opening::new(async move {
            let served = provider.serve(&task, turn, input_tokens(result_bytes), OUTPUT_LIMIT).await;
            let served = served.map_err(|fault| ProviderError::Provider(format!("{fault:?}")))?;
            let call = |id: String, tool: &ToolName, arguments| {
                AssistantContent::ToolCall(ToolCall::from_wire(id, ToolFunction::new(tool.clone(), arguments)))
            };
            let content = match served.what {
                Move::Delegate(tasks) => {
                    tasks.iter().map(|it| call(it.clone(), &worker, json!({"prompt": it}))).collect()
                }
                Move::Read => vec![call(format!("read{turn}"), &read, json!({}))],
                Move::Answer(text) => vec![AssistantContent::text(text)],
                Move::TooLong => return Err(ProviderError::Truncated),
            };
            let usage = Usage::new().input_tokens(served.input).output_tokens(served.output);
            let response = CompletionResponse::new(content, usage, Origin::new("simulated.api", NAME, ""), Value::Null);
            Ok(Opened::new(stream::iter([Ok(MockFrame::Response(Box::new(response)))])))
        })
    }
}
