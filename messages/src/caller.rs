//! What tools, hooks and middleware know of the session that they work for.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::call::CallServices;
use crate::inbox::ItemId;
use crate::remote::Lineage;
use crate::{CallKey, Name, RunId, SessionId};

/// Values that the host put on a run, one of each type.
#[derive(Clone, Default)]
pub struct HostData(Option<Arc<Vec<Arc<dyn Any + Send + Sync>>>>);

impl HostData {
    /// Adds `value`, in place of any other of its type.
    pub fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        let values = Arc::make_mut(self.0.get_or_insert_default());
        values.retain(|other| !other.is::<T>());
        values.push(Arc::new(value));
    }

    /// The value of this type.
    pub fn get<T: 'static>(&self) -> Option<&T> {
        self.0.as_deref()?.iter().find_map(|value| value.downcast_ref())
    }

    /// Whether the run carries nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

/// Shows no value, since one may be a secret.
impl fmt::Debug for HostData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostData").finish_non_exhaustive()
    }
}

/// Why a subtree is stopping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    /// The host or a middleware cancelled it.
    Cancelled,
    /// A deadline passed.
    Deadline,
    /// Its top session ended.
    Ended,
    /// The run's ledger died, so nothing more can be paid for.
    LedgerLost,
    /// The host set the run aside, to be resumed.
    Suspended,
    /// The journal failed, or has given the run to another owner.
    JournalLost,
    /// This worker has lost touch with the owner of its job.
    Orphaned,
}

impl Stop {
    /// Whether it is only for now, and so is not to be recorded.
    pub fn sets_aside(self) -> bool {
        matches!(self, Self::Suspended | Self::JournalLost)
    }
}

/// The session on whose behalf a tool, a hook or a middleware runs. It is cheap to clone.
///
/// It leads to no history, so nothing that is handed a `Caller` can read a transcript or write to one.
#[derive(Clone, Debug)]
pub struct Caller(Arc<Inner>, Option<CallKey>, HostData, Option<Arc<dyn CallServices>>);

#[derive(Debug)]
struct Inner {
    run: RunId,
    session: SessionId,
    posture: Name,
    depth: u32,
    parent: Option<Caller>,
    stop: OnceLock<Stop>,
}

impl Caller {
    /// The run.
    pub fn run(&self) -> RunId {
        self.0.run
    }

    /// The session.
    pub fn session(&self) -> SessionId {
        self.0.session
    }

    /// The name of the session's posture, which is empty when the host itself delegates.
    pub fn posture(&self) -> &str {
        &self.0.posture
    }

    /// The session's depth; the root is 0.
    pub fn depth(&self) -> u32 {
        self.0.depth
    }

    /// Who delegated to this session.
    pub fn parent(&self) -> Option<&Caller> {
        self.0.parent.as_ref()
    }

    /// The value of this type that the host put on the run. No model can see or set it.
    pub fn data<T: 'static>(&self) -> Option<&T> {
        self.2.get()
    }

    /// For a tool, an approver or a hook on a call: a name of this call that no other call has, and that is the same
    /// after a restart or a resume. Pass it to a service that can drop a repeated request.
    pub fn idempotency_key(&self) -> Option<String> {
        self.1.map(|call| call.among_all(self.0.run, self.0.session))
    }

    /// For a tool: the id that its item will have, if it says that its result is [pending](crate::tool::ToolError::pending).
    pub fn item_id(&self) -> Option<ItemId> {
        self.idempotency_key().as_deref().map(ItemId::of)
    }

    /// Whether the session is stopping or has ended. A tool that blocks a thread should poll this.
    pub fn is_stopping(&self) -> bool {
        self.stop_cause().is_some()
    }
}

#[doc(hidden)]
impl Caller {
    pub fn root(run: RunId, session: SessionId, posture: Name, data: HostData) -> Self {
        Self(Arc::new(Inner { run, session, posture, depth: 0, parent: None, stop: OnceLock::new() }), None, data, None)
    }

    pub fn child(&self, session: SessionId, posture: Name) -> Self {
        let (run, depth) = (self.0.run, self.0.depth + 1);
        let inner = Inner { run, session, posture, depth, parent: Some(self.clone()), stop: OnceLock::new() };
        Self(Arc::new(inner), None, self.2.clone(), None)
    }

    /// The same root without the host's data, for whatever that data may itself hold.
    pub fn without_data(&self) -> Self {
        Self(self.0.clone(), None, HostData::default(), None)
    }

    /// [`posture`](Self::posture), shared and not copied.
    pub fn posture_name(&self) -> Name {
        self.0.posture.clone()
    }

    /// Itself, and then each of its ancestors.
    pub(crate) fn upwards(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |caller| caller.parent())
    }

    /// Its line of descent from `depth` down, with itself last.
    pub fn lineage(&self, depth: u32) -> Lineage {
        let upwards = self.upwards().filter(|it| it.depth() >= depth);
        let mut lineage: Lineage = upwards.map(|caller| (caller.session(), caller.posture_name())).collect();
        lineage.reverse();
        lineage
    }

    /// The session at the end of the line `below` it.
    pub fn descendant(&self, below: impl IntoIterator<Item = (SessionId, Name)>) -> Self {
        below.into_iter().fold(self.clone(), |parent, (session, posture)| parent.child(session, posture))
    }

    /// The host is no session.
    pub fn parent_session(&self) -> Option<SessionId> {
        self.parent().filter(|parent| !parent.posture().is_empty()).map(Caller::session)
    }

    pub fn calling(&self, call: CallKey) -> Self {
        Self(self.0.clone(), Some(call), self.2.clone(), None)
    }

    /// As the tool of a call that is under way gets it.
    pub fn served_by(self, services: Arc<dyn CallServices>) -> Self {
        Self(self.0, self.1, self.2, Some(services))
    }

    pub(crate) fn services(&self) -> Option<&dyn CallServices> {
        self.3.as_deref()
    }

    /// Whether it is stopping only for now, so that the stop is not to be recorded.
    pub fn is_set_aside(&self) -> bool {
        self.stop_cause().is_some_and(Stop::sets_aside)
    }

    pub fn host_data(&self) -> &HostData {
        &self.2
    }

    /// Marks the subtree as stopping, at once for all of it. The first cause stands.
    pub fn mark(&self, cause: Stop) {
        self.0.stop.get_or_init(|| cause);
    }

    pub fn stop_cause(&self) -> Option<Stop> {
        self.upwards().find_map(|caller| caller.0.stop.get().copied())
    }
}
