//! The node: one agent's place in the supervision tree.

mod actor;
mod exit;
mod guard;
mod mail;
mod wind_down;

use std::fmt::Display;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use depute_actors::budget::Payer;
use depute_actors::fault::{Checkpoint, Fault};
use depute_actors::node::{NodeContext, SessionNode};
use depute_actors::state::Ending;
use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::model::NamedModel;
use depute_messages::rule::Place;
use depute_messages::{CallKey, LongWork, Name, ProblemKind, Refusal};
use parking_lot::Mutex;
use ractor::ActorRef;

pub(crate) use self::actor::{NodeMessage, Start, spawn_root};
pub(crate) use self::exit::{Exit, Finished};
pub(crate) use self::guard::{Address, ChildGuard, Strays};
use super::cache::Reuse;
use super::children::{Children, InProgress};
use super::{RunContext, calls};
use crate::catalog::{DELEGATE, Resolved};

/// One node, as its tasks see it.
pub(crate) struct Node {
    pub(crate) context: NodeContext,
    pub(crate) resolved: Arc<Resolved>,
    pub(crate) run: Arc<RunContext>,
    pub(crate) body: Body,
    actor: ActorRef<NodeMessage>,
    /// The child nodes that have not yet terminated.
    child_nodes: AtomicUsize,
    /// Whether its result may be cached, as far as its own calls and its children's results decide.
    reuse: Mutex<Reuse>,
    /// The id and the tool of each call that waits for an approver.
    approvals: Mutex<Vec<(String, Name)>>,
    /// Where the calls of its latest turn work, so far as their tools can tell.
    pub(super) places: Mutex<Vec<(CallKey, Place)>>,
    /// The delegations that its model has in progress, if it can name them.
    in_progress: OnceLock<Box<InProgress>>,
}

/// What does a node's work.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Body {
    /// A session in this process.
    Session,
    /// The host, through a batch of delegations.
    Batch,
    /// The host, through a handle, until it closes the run.
    Open,
    /// A session on a worker of this pool.
    Job(Name),
}

impl Node {
    pub(crate) fn is_host(&self) -> bool {
        matches!(self.body, Body::Batch | Body::Open)
    }

    /// The model that serves it. The host has none.
    pub(super) fn model(&self) -> Option<&Arc<NamedModel>> {
        Some(self.run.models.serving(&self.resolved.model_of.as_ref().or(self.resolved.route.as_ref())?.posture))
    }

    pub(crate) fn address(&self) -> Address {
        Address(self.context.caller.clone(), self.actor.clone())
    }

    /// The host answers nobody, so it keeps no share back.
    pub(crate) fn childrens_payer(&self) -> Payer {
        self.context.member.payer.below(u32::from(!self.is_host()))
    }

    /// The children that whoever makes the call `by` can name: the host, or the model.
    pub(crate) fn children(&self, by: CallKey) -> Children<'_> {
        let in_progress =
            if by.is_hosts() { &self.run.hosts_children } else { &**self.in_progress.get_or_init(Box::default) };
        let NodeContext { caller, index, .. } = &self.context;
        Children { run: &self.run, resolved: &self.resolved, caller, parent: *index, in_progress, by }
    }

    pub(crate) fn limit_reuse(&self, limit: Reuse) {
        let reuse = &mut *self.reuse.lock();
        *reuse = limit.min(*reuse);
    }

    /// Notes that the call of this id waits for the approval of `tool`, or with `None`, that it no longer does.
    pub(crate) fn set_approval(&self, call_id: &str, tool: Option<&Name>) {
        let approvals = &mut *self.approvals.lock();
        approvals.retain(|(id, _)| id != call_id);
        approvals.extend(tool.map(|tool| (call_id.to_owned(), tool.clone())));
    }

    pub(super) fn awaited_approval(&self) -> Option<Name> {
        self.approvals.lock().last().map(|(_, tool)| tool.clone())
    }

    /// Publishes and records that the tool or route `name` was refused. An answer given without it is not cached.
    pub(crate) fn denied(&self, kind: ProblemKind, name: &str, reason: &dyn Display) {
        let catalog = &self.run.resolver.catalog;
        let is_known = catalog.postures.contains_key(name) || catalog.tools.contains_key(name) || self.is_route(name);
        self.limit_reuse(Reuse::Never);
        self.context.denied(kind, name, is_known, reason);
    }

    /// As [`denied`](Self::denied), for a delegation. To be stopping is no denial.
    pub(crate) fn refused(&self, name: &str, refusal: &Refusal) {
        match refusal {
            Refusal::Stopping => self.limit_reuse(Reuse::Never),
            _ => self.denied(ProblemKind::Refusal, name, refusal),
        }
    }

    pub(super) fn tell(&self, message: NodeMessage) {
        // A node that has ended has no use for news.
        let _ = self.actor.cast(message);
    }

    pub(super) fn fault_at(&self, checkpoint: Checkpoint) -> Option<Fault> {
        self.run.faults.as_ref()?(&self.context.caller, checkpoint)
    }
}

impl SessionNode for Node {
    fn context(&self) -> &NodeContext {
        &self.context
    }

    fn call(self: &Arc<Self>, key: CallKey, call: &ToolCall) -> impl Future<Output = Option<ToolResult>> + Send {
        calls::call(self, key, call, false)
    }

    fn is_route(&self, name: &str) -> bool {
        name == DELEGATE || self.resolved.steers_with(name) || self.resolved.child_route(name).is_some()
    }

    fn long_work(&self) -> LongWork {
        self.resolved.route.as_ref().map(|route| route.posture.long_work).unwrap_or_default().or(self.run.long_work)
    }

    fn running(&self) -> usize {
        if self.resolved.steers() { self.context.read(|session| session.progress().named.running.len()) } else { 0 }
    }

    async fn collect_messages(&self) {
        if self.context.run.pausing.has_inbox && !self.context.run.pausing.is_job {
            Box::pin(self.catch_up_on_mail()).await;
        }
    }

    fn forbid_caching(&self) {
        self.limit_reuse(Reuse::Never);
    }

    fn ended(&self, ending: Ending) {
        self.tell(NodeMessage::Ended(ending));
    }

    fn quiet(&self) {
        self.tell(NodeMessage::Quiet);
    }

    fn reached(&self, checkpoint: Checkpoint) {
        match self.fault_at(checkpoint) {
            // This runs in the session's handler, so it dies exactly here, and without a panic's noise.
            Some(Fault::KillSession) => std::panic::resume_unwind(Box::new("an injected fault")),
            Some(fault) => self.tell(NodeMessage::Inject(fault)),
            None => {}
        }
    }
}
