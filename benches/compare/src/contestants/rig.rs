//! rig, with the worker as a tool of the lead, and a local model as in its `runtime_model_routing` example.
//!
//! It has no token limit, and a run is cancelled by dropping it.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;
use futures_util::stream;
use rig_agent::completion::{CompletionRequest, CompletionResponse, Usage};
use rig_agent::{Agent, AgentBuilder};
use rig_core::driver::{Exchange, Model, Opened, Opening, Transport};
use rig_core::message::{AssistantContent, Message, Origin, ToolCall, ToolFunction, ToolName, UserContent};
use rig_core::serve::ServingPolicy;
use rig_core::test_utils::{MockFrame, MockScript};
use serde_json::{Value, json};

use super::{Contestant, Ending, Stop};
use crate::script::{
    Call, INPUT_TOKENS, LEAD, LEAD_PROMPT, LEAD_TOKENS, Move, Script, TASK, WORKER, WORKER_DESCRIPTION, WORKER_PROMPT,
};

const PROVIDER: &str = "scripted";

pub struct Rig {
    lead: Agent,
    siblings: usize,
}

impl Rig {
    pub fn new(script: &Arc<Script>) -> Result<Self> {
        // With the default queue of 16 commands, a wide fan-out takes more than twice as long.
        let bus = ServingPolicy { command_capacity: 1 << 20, ..ServingPolicy::default() };
        let worker = AgentBuilder::new(Model::new(MockScript::new(PROVIDER), Worker(script.clone())))
            .name(WORKER)
            .description(WORKER_DESCRIPTION)
            .preamble(WORKER_PROMPT)
            .max_tokens(script.plan.answer_tokens)
            .configure_bus(bus)
            .build();
        let model = Lead { script: script.clone(), tool: ToolName::new(WORKER)? };
        let lead = AgentBuilder::new(Model::new(MockScript::new(PROVIDER), model))
            .name(LEAD)
            .preamble(LEAD_PROMPT)
            .default_max_turns(script.plan.turns + 1)
            .configure_bus(bus)
            .dynamic_tool(worker.into_tool()?)
            .build();
        Ok(Self { lead, siblings: script.plan.children })
    }
}

impl Contestant for Rig {
    fn run(&self, stop: Stop) -> BoxFuture<'_, Result<Ending>> {
        Box::pin(async move {
            let run = self.lead.prompt(TASK).tool_concurrency(self.siblings);
            tokio::select! {
                response = run.into_future() => Ok(response.map(|_| Ending::Answered)?),
                () = stop => Ok(Ending::Cancelled),
            }
        })
    }
}

#[derive(Clone)]
struct Lead {
    script: Arc<Script>,
    tool: ToolName,
}

impl Transport<MockScript> for Lead {
    fn send(&self, request: CompletionRequest, _: Exchange) -> Opening<MockFrame> {
        let history = &request.chat_history;
        let turn = history.iter().filter(|message| matches!(message, Message::Assistant(_))).count();
        let last = history.iter().rev().map_while(|message| match message {
            Message::User { content } => Some(content),
            _ => None,
        });
        let results = last.flatten().filter_map(|content| match content {
            UserContent::ToolResult(result) => result.content.first()?.as_text(),
            _ => None,
        });
        let call = |Call { id, task }| {
            let function = ToolFunction::new(self.tool.clone(), json!({ "prompt": task }));
            AssistantContent::ToolCall(ToolCall::from_wire(id, function))
        };
        let content = match self.script.lead(turn, results) {
            Move::Delegate(calls) => calls.into_iter().map(call).collect(),
            Move::Answer(text) => vec![AssistantContent::text(text)],
        };
        Opening::ready(reply(content, LEAD_TOKENS))
    }
}

#[derive(Clone)]
struct Worker(Arc<Script>);

impl Transport<MockScript> for Worker {
    fn send(&self, request: CompletionRequest, _: Exchange) -> Opening<MockFrame> {
        let (script, output_limit) = (self.0.clone(), request.max_tokens);
        Opening::new(async move {
            let (text, tokens) = script.work(output_limit).await;
            Ok(reply(vec![AssistantContent::text(text)], tokens))
        })
    }
}

fn reply(content: Vec<AssistantContent>, output_tokens: u64) -> Opened<MockFrame> {
    let usage = Usage::new().input_tokens(INPUT_TOKENS).output_tokens(output_tokens);
    let response = CompletionResponse::new(content, usage, Origin::new("scripted.api", PROVIDER, ""), Value::Null);
    Opened::new(stream::iter([Ok(MockFrame::Response(Box::new(response)))]))
}
