//! The last word on a call that changes something.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::hook::{Instead, Veto};
use crate::{Caller, Name};

/// A call that waits for approval.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Approval {
    /// The session that wants to make it.
    pub caller: Caller,
    /// The tool.
    pub tool: Name,
    /// Exactly the arguments that the tool will get.
    pub arguments: Value,
    /// Whether the approver, or an answer in the inbox, put these arguments in place of the model's.
    pub is_edit: bool,
}

impl Approval {
    #[doc(hidden)]
    pub fn new(caller: Caller, tool: Name, arguments: Value) -> Self {
        Self { caller, tool, arguments, is_edit: false }
    }

    /// The approver's answer that puts the call into the journal's inbox. With no journal, the call is denied.
    pub fn defer(&self) -> Result<(), Veto> {
        Err(Veto::with("the call needs an approval that cannot be waited for", Instead::Defer(None)))
    }

    /// As [`defer`](Self::defer), and the call counts as denied if nobody has answered after `time`.
    pub fn defer_for(&self, time: Duration) -> Result<(), Veto> {
        Err(Veto::with("the call needs an approval that cannot be waited for", Instead::Defer(Some(time))))
    }

    /// The approver's answer that gives the call other `arguments`. They pass every check again, the approver's too.
    pub fn edit(&self, arguments: Value) -> Result<(), Veto> {
        Err(Veto::with("the arguments were edited more than once", Instead::Edit(arguments)))
    }

    /// The postures from the root down to the session that asks. The host is not among them.
    pub fn path(&self) -> Vec<&str> {
        let upwards = self.caller.upwards();
        let mut path: Vec<_> = upwards.map(Caller::posture).filter(|name| !name.is_empty()).collect();
        path.reverse();
        path
    }
}

/// Decides on each call of a tool that is not read-only. An answer applies to that call alone.
///
/// While it thinks, the session holds no budget and no permit. Cancel and deadlines drop its future.
///
/// An async function of an [`Approval`] is one: `|approval: Approval| async move { … }`.
pub trait Approver: Send + Sync + 'static {
    /// Allows the call, says why not, or answers with [`Approval::defer`] or [`Approval::edit`]. A panic denies it.
    fn approve(&self, approval: &Approval) -> impl Future<Output = Result<(), Veto>> + Send;
}

impl<A, F> Approver for A
where
    A: Fn(Approval) -> F + Send + Sync + 'static,
    F: Future<Output = Result<(), Veto>> + Send,
{
    fn approve(&self, approval: &Approval) -> impl Future<Output = Result<(), Veto>> + Send {
        self(approval.clone())
    }
}

/// [`Approver`], as a trait object.
pub trait DynApprover: Send + Sync {
    /// [`Approver::approve`], called from inside the future.
    fn approve<'a>(&'a self, approval: &'a Approval) -> BoxFuture<'a, Result<(), Veto>>;
}

impl<A: Approver> DynApprover for A {
    fn approve<'a>(&'a self, approval: &'a Approval) -> BoxFuture<'a, Result<(), Veto>> {
        Box::pin(async move { Approver::approve(self, approval).await })
    }
}
