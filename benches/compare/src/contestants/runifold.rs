//! runifold, with a child route and a budget as in its guide to delegation.
//!
//! The agents sit on the model itself. The router, retries and circuit breaker of a `ProviderRuntime` are left out,
//! which can only save runifold time.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;
use futures_util::stream;
use runifold::model::{
    FinishReason, ModelCapabilities, ModelError, ModelFuture, ModelStreamEvent, ModelUsage, Role, ToolCall,
};
use runifold::{
    Agent, AgentDescriptor, Budget, BudgetTracker, CapabilitySet, ContentPart, Model, ModelCallContext,
    ModelEventStream, ModelRef, ModelRequest, RunContext, RunErrorKind,
};
use serde_json::json;

use super::{AMPLE_TOKENS, Contestant, Ending, Setup, Stop};
use crate::script::{
    Call, INPUT_TOKENS, LEAD, LEAD_PROMPT, LEAD_TOKENS, Move, Script, TASK, WORKER, WORKER_DESCRIPTION, WORKER_PROMPT,
};

pub struct Runifold {
    lead: Agent,
    capabilities: CapabilitySet,
    crowd_budget: Option<BudgetTracker>,
}

impl Runifold {
    pub fn new(script: &Arc<Script>, setup: Setup) -> Result<Self> {
        let agent = |name| Agent::builder(name, Arc::new(Scripted(script.clone())), ModelRef::new("scripted", name));
        let worker = agent(WORKER).system(WORKER_PROMPT).max_output_tokens(script.plan.answer_tokens).build()?;
        let lead = agent(LEAD)
            .system(LEAD_PROMPT)
            .child(AgentDescriptor::new(WORKER, WORKER_DESCRIPTION), Arc::new(worker), CapabilitySet::new())
            .max_turns((script.plan.turns + 1).try_into()?)
            .build()?;
        Ok(Self { capabilities: lead.callable_capabilities(), lead, crowd_budget: setup.crowd_tokens.map(budget) })
    }
}

fn budget(tokens: u64) -> BudgetTracker {
    BudgetTracker::new(Budget { tokens: Some(tokens), ..Budget::default() })
}

impl Contestant for Runifold {
    fn run(&self, stop: Stop) -> BoxFuture<'_, Result<Ending>> {
        Box::pin(async move {
            let budget = self.crowd_budget.clone().unwrap_or_else(|| budget(AMPLE_TOKENS));
            let context = RunContext::root(budget, self.capabilities.clone());
            let mut run = self.lead.run(TASK, &context);
            let outcome = tokio::select! {
                outcome = &mut run => outcome,
                () = stop => {
                    context.cancellation().cancel();
                    run.await
                }
            };
            match outcome {
                Ok(_) => Ok(Ending::Answered),
                Err(error) => match error.run_error_kind() {
                    RunErrorKind::Cancelled => Ok(Ending::Cancelled),
                    RunErrorKind::BudgetExceeded => Ok(Ending::OutOfBudget),
                    _ => Err(error.into()),
                },
            }
        })
    }
}

struct Scripted(Arc<Script>);

impl Scripted {
    fn lead(&self, request: &ModelRequest) -> (Vec<ContentPart>, FinishReason) {
        let turn = request.messages.iter().filter(|message| message.role == Role::Assistant).count();
        let results = request.messages.iter().rev().take_while(|message| message.role == Role::Tool);
        let results = results.filter_map(|message| match message.content.first()? {
            ContentPart::ToolResult(result) => match result.content.first()? {
                ContentPart::Text { text } => Some(text.as_str()),
                _ => None,
            },
            _ => None,
        });
        let part = |Call { id, task }| {
            let (name, arguments) = (WORKER.to_owned(), json!({ "input": task }));
            ContentPart::ToolCall(ToolCall { id, name, arguments, raw_arguments: None, metadata: Default::default() })
        };
        match self.0.lead(turn, results) {
            Move::Delegate(calls) => (calls.into_iter().map(part).collect(), FinishReason::ToolCalls),
            Move::Answer(text) => (vec![ContentPart::text(text)], FinishReason::Stop),
        }
    }
}

impl Model for Scripted {
    fn capabilities<'a>(&'a self, _: &'a ModelRef) -> ModelFuture<'a, Result<ModelCapabilities, ModelError>> {
        Box::pin(async { Ok(ModelCapabilities::default()) })
    }

    fn stream(
        &self,
        request: ModelRequest,
        _: ModelCallContext,
    ) -> ModelFuture<'_, Result<ModelEventStream, ModelError>> {
        // The request is not kept while the model waits, as it would not be once sent.
        let lead = (request.model.name == LEAD).then(|| self.lead(&request));
        let (model, output_limit) = (request.model, request.generation.max_output_tokens);
        Box::pin(async move {
            let ((parts, finish_reason), output_tokens) = match lead {
                Some(turn) => (turn, LEAD_TOKENS),
                None => {
                    let (text, tokens) = self.0.work(output_limit).await;
                    ((vec![ContentPart::text(text)], FinishReason::Stop), tokens)
                }
            };
            let usage = ModelUsage { input_tokens: INPUT_TOKENS, output_tokens, ..ModelUsage::default() };
            Ok(reply(model, parts, usage, finish_reason))
        })
    }
}

/// A whole reply, as the stream of events that runifold expects of a model.
pub fn reply(
    model: ModelRef,
    parts: Vec<ContentPart>,
    usage: ModelUsage,
    finish_reason: FinishReason,
) -> ModelEventStream {
    let events = [ModelStreamEvent::ResponseStarted { id: None, model }]
        .into_iter()
        .chain((0..).zip(parts).map(|(index, part)| ModelStreamEvent::ContentPartCompleted { index, part }))
        .chain([
            ModelStreamEvent::UsageUpdated { usage },
            ModelStreamEvent::ResponseCompleted { finish_reason, provider_metadata: Default::default() },
        ]);
    Box::pin(stream::iter(events.map(Ok)))
}
