//! What a tool can ask of the run while its call is under way: to spend, to delegate, to tell its progress and to attach a file.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::output::Output;
use crate::rule::Access;
use crate::{Attachment, Caller, Delegation, Funds, Name, Refusal};

/// What stands behind the [`Caller`] of a tool.
#[expect(missing_docs, reason = "each method is that of `Caller`")]
pub trait CallServices: fmt::Debug + Send + Sync {
    fn hold(&self, most: Funds) -> BoxFuture<'_, Result<Hold, SpendError>>;
    fn delegate(&self, delegation: Delegation) -> BoxFuture<'_, Result<Output, Refusal>>;
    fn progress(&self, message: String);
    fn attach(&self, attachment: Attachment);
    fn access(&self) -> Arc<Access>;
    fn last_seen(&self, file: &str) -> Option<u64>;
    fn saw(&self, file: Name, version: u64);
}

/// Tokens and money that a tool may spend. Unless it is settled before its call ends, all of it is charged.
#[must_use = "settle it with what was spent, or all of it is charged"]
pub struct Hold(Box<dyn FnOnce(Funds) + Send + Sync>);

impl Hold {
    #[doc(hidden)]
    pub fn new(settle: impl FnOnce(Funds) + Send + Sync + 'static) -> Self {
        Self(Box::new(settle))
    }

    /// Charges what was `spent`, and frees the rest. Any more than was held is charged too, and reported as an overrun.
    pub fn settle(self, spent: impl Into<Funds>) {
        (self.0)(spent.into());
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hold").finish_non_exhaustive()
    }
}

/// Why a tool may not spend.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SpendError {
    /// A budget or the account has too little left. It says which.
    #[error("{0}")]
    Exhausted(String),
    /// The call has a hold or a child, which this hold might wait for for ever.
    #[error("a call that has a hold or a child cannot take a hold; settle the one, or wait for the other")]
    Busy,
    /// The call has ended, its session is stopping, or the `Caller` is not that of a tool.
    #[error("only a tool whose call is under way can spend")]
    NoCall,
}

impl Caller {
    /// For a tool: waits until the `most` that it is about to spend is held against its session's budget, each ancestor's
    /// and the account, as a request's worst case is. With a journal, the hold is durable once this returns.
    ///
    /// A call has either one hold, or any number of children, at a time.
    pub async fn hold(&self, most: impl Into<Funds>) -> Result<Hold, SpendError> {
        self.services().ok_or(SpendError::NoCall)?.hold(most.into()).await
    }

    /// For a tool: delegates as its session's model would, through the gateway and within that session's authority and limits.
    ///
    /// The child is cancelled if this future is dropped or the call ends. If the call is made again, as after a resume, the
    /// same delegation goes on with the same child, or gives its `Output`.
    pub async fn delegate(&self, delegation: Delegation) -> Result<Output, Refusal> {
        self.services().ok_or(Refusal::Stopping)?.delegate(delegation).await
    }

    /// For a tool: says how far it has got, in up to 200 bytes. The latest is published, at most once a second.
    pub fn progress(&self, message: impl fmt::Display) {
        self.services().inspect(|services| services.progress(message.to_string()));
    }

    /// For a tool: returns the marker of `attachment`. If the call's result has that, the model sees the attachment.
    #[must_use = "the result must have the marker"]
    pub fn attach(&self, attachment: Attachment) -> String {
        let marker = attachment.to_string();
        self.services().inspect(|services| services.attach(attachment));
        marker
    }
}

#[doc(hidden)]
impl Caller {
    /// What the session of a tool's call may do.
    pub fn access(&self) -> Arc<Access> {
        self.services().map(CallServices::access).unwrap_or_default()
    }

    /// The version of `file` that an earlier call of this session [saw](Self::saw).
    pub fn last_seen(&self, file: &str) -> Option<u64> {
        self.services()?.last_seen(file)
    }

    /// Notes that the result of this call shows the session this `version` of `file`.
    pub fn saw(&self, file: &str, version: u64) {
        self.services().inspect(|services| services.saw(file.into(), version));
    }
}
