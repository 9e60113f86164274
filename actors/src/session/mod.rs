//! The session actor.
//!
//! It owns no state that matters: it accepts each [`Step`] from its history and launches it as
//! tasks of its node, which record their results. If it dies, its successor is told the same
//! step, finds it in flight, and waits. So a crash repeats no request and no call.

mod afford;
mod exchange;
mod flaw;
mod reading;
mod request;
mod retry;

use std::marker::PhantomData;
use std::pin::pin;
use std::sync::Arc;

use depute_messages::chat::{Finish, Reply, ToolCall, ToolResult};
use depute_messages::model::{NamedModel, Preamble, Request};
use depute_messages::shape::Shape;
use depute_messages::{CallKey, Tokens};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tracing::Instrument;

use crate::fault::Checkpoint;
use crate::node::{SessionNode, TaskGuard};
use crate::state::{Ending, Entry, InputBound, Step};
use crate::untrusted::contain;

const DEFAULT_OUTPUT_LIMIT: u64 = 8192;

/// How a session talks to its model. Siblings share one.
pub struct RequestTemplate {
    /// What each request starts with.
    pub preamble: Arc<Preamble>,
    /// The bound of the preamble's tokens.
    pub preamble_bound: u64,
    /// The output limit of each request, if the posture or the runtime sets one.
    pub max_output_tokens: Option<u64>,
    /// The form of its answer.
    pub shape: Option<Arc<Shape>>,
}

impl RequestTemplate {
    /// A template whose prompt states `shape`, since not every provider can be told in another way.
    pub fn new(mut preamble: Preamble, max_output_tokens: Option<u64>, shape: Option<Arc<Shape>>) -> Arc<Self> {
        if let Some(schema) = shape.as_deref().map(Shape::schema) {
            let demand = "Give your final answer as one JSON value, and nothing else, that matches this JSON Schema:";
            preamble.system = format!("{}\n\n{demand}\n{schema}", preamble.system).trim_start().into();
            preamble.output_schema = Some(schema.clone());
        }
        let preamble_bound = preamble.token_bound();
        Arc::new(Self { preamble: Arc::new(preamble), preamble_bound, max_output_tokens, shape })
    }

    fn output_limit(&self, model: &NamedModel) -> u64 {
        let models_own = || model.model.default_output_limit(&self.preamble.settings).map(Tokens::get);
        self.max_output_tokens.or_else(models_own).unwrap_or(DEFAULT_OUTPUT_LIMIT)
    }

    /// Holds an answer against the shape, and leaves only its JSON if it passes.
    fn objection(&self, reply: &mut Reply) -> Option<String> {
        let is_answer = reply.finish == Finish::Complete && reply.turn.calls.is_empty();
        match self.shape.as_ref().filter(|_| is_answer)?.check(&reply.turn.text) {
            Ok(json) => reply.turn.text = json.to_owned(),
            Err(objection) => return Some(objection),
        }
        None
    }
}

/// What a session is started with, the first time and every time after.
pub struct SessionSetup<N> {
    /// Its node.
    pub node: Arc<N>,
    /// Its prompt and tools.
    pub template: Arc<RequestTemplate>,
    /// Its model.
    pub model: Arc<NamedModel>,
    /// How many turns it may take.
    pub max_turns: u32,
}

/// The actor.
pub struct SessionActor<N>(PhantomData<fn(N)>);

impl<N> Default for SessionActor<N> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<N: SessionNode> Actor for SessionActor<N> {
    type Msg = (u64, Step);
    type State = SessionSetup<N>;
    type Arguments = SessionSetup<N>;

    async fn pre_start(
        &self,
        _: ActorRef<Self::Msg>,
        work: SessionSetup<N>,
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(work)
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        (number, step): Self::Msg,
        work: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        work.take(number, step);
        Ok(())
    }
}

impl<N: SessionNode> SessionSetup<N> {
    fn take(&self, number: u64, step: Step) {
        let (node, context) = (&self.node, self.node.context());
        match step {
            // A step that was on its way when the node stopped may be of a log that has since been released.
            Step::Ask(..) if context.caller.is_stopping() => {}
            Step::Ask(..) | Step::Call(..) if context.is_draining() => {}
            Step::Ask(turn, ..) if turn >= self.max_turns => {
                context.record_step(Entry::Halted(Ending::partial(format!("the limit of {turn} turns is reached"))));
            }
            Step::Ask(turn, transcript, bound) => {
                node.reached(Checkpoint::BeforeRequest);
                if context.claim(number) {
                    let preamble = self.template.preamble.clone();
                    self.ask(Request::new(preamble, transcript, context.caller.session(), turn), bound);
                }
                node.reached(Checkpoint::DuringRequest);
            }
            Step::Call(turn, calls, owed) => {
                node.reached(Checkpoint::BeforeCalls);
                // Before the claim, since it calls the model, and a session that panics here is to try again.
                self.keep_for_results(&calls);
                if context.claim(number) {
                    let each = move |guard, index| call(guard, CallKey { turn, index }, calls.clone());
                    TaskGuard::launch_in_order(node, |launcher| launcher.launch_each(owed, each));
                }
                node.reached(Checkpoint::DuringCalls);
            }
            Step::End(ending) => {
                node.reached(Checkpoint::BeforeEnd);
                node.ended(ending);
            }
        }
    }

    /// Has the ledger keep back from the session's children what it will need to read their results.
    fn keep_for_results(&self, calls: &[ToolCall]) {
        let (node, context) = (&self.node, self.node.context());
        if let results @ 1.. = calls.iter().filter(|call| node.is_route(&call.name)).count() + node.running() {
            let reading = reading::of(context, &self.template, &self.model, results as u64);
            context.run.budget.keep(context.member.payer, reading);
        }
    }

    fn ask(&self, request: Request, bound: InputBound) {
        let Some(guard) = TaskGuard::new(&self.node) else { return };
        let (model, template) = (self.model.clone(), self.template.clone());
        // Boxed, because tokio would copy so large a future several times.
        tokio::spawn(Box::pin(async move {
            let context = guard.context();
            let entry = {
                let asking = pin!(request::ask(&**guard, &template, &model, request, bound));
                contain(context.unless_stopped(asking)).instrument(context.trace.span()).await
            };
            match entry {
                Ok(Some(Ok(entry))) => context.record_step(entry),
                Ok(Some(Err(ending))) => context.record_step(Entry::Halted(ending)),
                Ok(None) => {}
                Err(panic) => context.record_step(Entry::Halted(Ending::error(format!("the model panicked: {panic}")))),
            }
        }));
    }
}

async fn call<N: SessionNode>(guard: TaskGuard<N>, key: CallKey, calls: Arc<[ToolCall]>) {
    let result = contain(guard.call(key, &calls[key.index as usize])).instrument(guard.context().trace.span()).await;
    let result = result.unwrap_or_else(|panic| Some(ToolResult::error(format!("the call panicked: {panic}"))));
    if let Some(result) = result {
        guard.context().record_step(Entry::Returned(key, result));
    }
}
