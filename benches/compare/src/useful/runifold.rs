//! runifold, against the simulated provider, with its limit on cost. Its agents sit on the model itself, with no retries.

use std::sync::Arc;

use anyhow::Result;
use runifold::FunctionTool;
use runifold::model::{
    FinishReason, ModelCapabilities, ModelError, ModelErrorKind, ModelFuture, ModelUsage, Role, ToolCall,
};
use runifold::{
    Agent, AgentDescriptor, Budget, BudgetTracker, ContentPart, Model, ModelCallContext, ModelEventStream, ModelRef,
    ModelRequest, RunContext,
};
use serde_json::{Map, Value, json};

use super::provider::{Move, Provider, RATES, READ_BYTES, ROOT, input_tokens};
use super::{MICROS, OUTPUT_LIMIT};
use crate::contestants::runifold::reply;

/// Runs the root, and returns whether it answered.
pub async fn run(provider: &Arc<Provider>) -> Result<bool> {
    let model = Arc::new(Simulated(provider.clone()));
    let agent = |name| Agent::builder(name, model.clone(), ModelRef::new("simulated", name)).max_turns(50);
    let read = FunctionTool::new("read", "Reads", |_: Map<String, Value>, _| async { Ok("r".repeat(READ_BYTES)) });
    let worker = agent("worker").tool(read).build()?;
    let mut held = worker.callable_capabilities();
    let root = agent("root").child(AgentDescriptor::new("worker", "Works"), Arc::new(worker), held.clone()).build()?;
    root.callable_capabilities().iter().for_each(|capability| held.grant(capability.clone()));
    let budget = BudgetTracker::new(Budget { cost_microusd: Some(MICROS as u64), ..Budget::default() });
    Ok(root.run(ROOT, &RunContext::root(budget, held)).await.is_ok())
}

struct Simulated(Arc<Provider>);

fn text_bytes(part: &ContentPart) -> usize {
    match part {
        ContentPart::Text { text } => text.len(),
        ContentPart::ToolResult(result) => result.content.iter().map(text_bytes).sum(),
        _ => 0,
    }
}

impl Model for Simulated {
    fn capabilities<'a>(&'a self, _: &'a ModelRef) -> ModelFuture<'a, Result<ModelCapabilities, ModelError>> {
        Box::pin(async { Ok(ModelCapabilities::default()) })
    }

    fn stream(
        &self,
        request: ModelRequest,
        _: ModelCallContext,
    ) -> ModelFuture<'_, Result<ModelEventStream, ModelError>> {
        Box::pin(async move {
            let of = |role| request.messages.iter().filter(move |message| message.role == role);
            let task = match of(Role::User).next().and_then(|message| message.content.first()) {
                Some(ContentPart::Text { text }) => text.as_str(),
                _ => ROOT,
            };
            let (turn, result_bytes) =
                (of(Role::Assistant).count(), of(Role::Tool).flat_map(|it| &it.content).map(text_bytes));
            let served = self.0.serve(task, turn, input_tokens(result_bytes.sum()), OUTPUT_LIMIT).await;
            let served = served.map_err(|fault| ModelError::local(ModelErrorKind::Transport, format!("{fault:?}")))?;
            let call = |id: String, name: &str, arguments| {
                let (name, metadata) = (name.to_owned(), Default::default());
                ContentPart::ToolCall(ToolCall { id, name, arguments, raw_arguments: None, metadata })
            };
            let (parts, finish_reason) = match served.what {
                Move::Delegate(tasks) => (
                    tasks.iter().map(|it| call(it.clone(), "worker", json!({"input": it}))).collect(),
                    FinishReason::ToolCalls,
                ),
                Move::Read => (vec![call(format!("read{turn}"), "read", json!({}))], FinishReason::ToolCalls),
                Move::Answer(text) => (vec![ContentPart::text(text)], FinishReason::Stop),
                Move::TooLong => (Vec::new(), FinishReason::Length),
            };
            let (input_tokens, output_tokens) = (served.input, served.output);
            let cost_microusd = (input_tokens as f64 * RATES.0 + output_tokens as f64 * RATES.1) as u64;
            let usage = ModelUsage { input_tokens, output_tokens, cost_microusd, ..ModelUsage::default() };
            Ok(reply(request.model.clone(), parts, usage, finish_reason))
        })
    }
}
