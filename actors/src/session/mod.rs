//! The session actor.
//!
//! It owns no state that matters: it accepts each [`Step`] from its history and launches it as
//! tasks of its node, which record their results. If it dies, its successor is told the same
//! step, finds it in flight, and waits. So a crash repeats no request and no call.

mod afford;
mod attachments;
mod closing;
mod compaction;
mod exchange;
mod fit;
mod flaw;
mod reading;
mod request;
mod retry;
mod side;
mod template;
mod turn;

use std::marker::PhantomData;
use std::pin::pin;
use std::sync::Arc;

use depute_messages::CallKey;
use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::model::{NamedModel, Request};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tracing::Instrument;

use crate::fault::Checkpoint;
use crate::node::{SessionNode, TaskGuard};
use crate::state::{Ending, Entry, Step};
use crate::untrusted::contain;

pub use self::afford::USEFUL_OUTPUT;
pub use self::compaction::{earlier_messages, keep_ends, page_bytes, set_aside};
pub use self::template::RequestTemplate;

/// What a session is started with, the first time and every time after.
pub struct SessionSetup<N> {
    /// Its node.
    pub node: Arc<N>,
    /// Its prompt and tools.
    pub template: Arc<RequestTemplate>,
    /// Its model.
    pub model: Arc<NamedModel>,
    /// The model that writes its summaries, if that is another.
    pub summariser: Option<Arc<NamedModel>>,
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
            Step::Ask(..) | Step::Close(..) if context.caller.is_stopping() => {}
            Step::Ask(..) | Step::Close(..) | Step::Call(..) if context.is_draining() => {}
            Step::Ask(turn, ..) if turn >= self.max_turns => {
                let ending = Ending::partial(format!("the limit of {turn} turns is reached"));
                context.record_step(Entry::at_limit(ending, turn, node.long_work()));
            }
            Step::Ask(turn, transcript, bound) => {
                node.reached(Checkpoint::BeforeRequest);
                if context.claim(number) {
                    let id = context.caller.session();
                    self.launch(move |session| {
                        let request = Request::new(session.template.preamble.clone(), transcript, id, turn);
                        turn::take(session, request, bound)
                    });
                }
                node.reached(Checkpoint::DuringRequest);
            }
            Step::Close(turn, ending) => {
                node.reached(Checkpoint::BeforeRequest);
                if context.claim(number) {
                    self.launch(move |session| closing::ask(session, turn, ending));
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
            let reading = reading::of(context, &self.as_of_now().template, &self.model, results as u64);
            context.run.budget.keep(context.member.payer, reading);
        }
    }

    /// Runs `work`, which asks the model, as a task of the node, and records what it comes to.
    fn launch<F>(&self, work: impl FnOnce(Self) -> F + Send + 'static)
    where
        F: Future<Output = Result<Entry, Ending>> + Send,
    {
        let Some(guard) = TaskGuard::new(&self.node) else { return };
        let session = self.as_of_now();
        // Boxed, because tokio would copy so large a future several times.
        tokio::spawn(Box::pin(async move {
            let context = guard.context();
            let entry = {
                let asking = pin!(work(session));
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

    /// The session with the tools that it is offered now.
    fn as_of_now(&self) -> Self {
        let template = if reads_handles(&*self.node) { self.template.with_reader() } else { &self.template }.clone();
        let (node, model, summariser) = (self.node.clone(), self.model.clone(), self.summariser.clone());
        Self { node, template, model, summariser, max_turns: self.max_turns }
    }

    /// The tokens that the provider's last count may have missed, since it may be from before the last tool was added.
    fn uncounted(&self) -> u64 {
        if self.node.long_work().compacts() { 0 } else { self.template.reader_bound }
    }
}

/// Whether a session is offered the tool that reads handles. With compaction on it is from the start, so that its
/// tools never change and the provider's cache stays good. Otherwise it is from its first handle on.
pub fn reads_handles(node: &impl SessionNode) -> bool {
    node.long_work().compacts() || node.context().read(|session| !session.progress().handles.is_empty())
}

async fn call<N: SessionNode>(guard: TaskGuard<N>, key: CallKey, calls: Arc<[ToolCall]>) {
    let result = contain(guard.call(key, &calls[key.index as usize])).instrument(guard.context().trace.span()).await;
    let result = result.unwrap_or_else(|panic| Some(ToolResult::error(format!("the call panicked: {panic}"))));
    if let Some(result) = result {
        guard.context().returned(key, result);
    }
}
