//! Why the gateway started no child.

use serde::{Deserialize, Serialize};

use crate::{Name, SessionId, text};

/// Why a delegation was refused. Its message says what would work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The arguments make no delegation.
    #[error("{0}")]
    BadArguments(String),
    /// No posture has this name.
    #[error("there is no posture `{}`; choose one of: {}", text::cut(name, 128), text::list(reachable))]
    #[non_exhaustive]
    UnknownPosture {
        /// The name that was asked for.
        name: String,
        /// The postures that the caller may reach.
        reachable: Vec<Name>,
    },
    /// The caller does not hold the route.
    #[error("you may not delegate to `{route}`; the postures that you may reach: {}", text::list(reachable))]
    #[non_exhaustive]
    RouteNotHeld {
        /// The route that was asked for.
        route: Name,
        /// The postures that the caller may reach.
        reachable: Vec<Name>,
    },
    /// The posture names tools that the runtime does not have.
    #[error("`{posture}` needs tools that are not registered: {}", text::list(tools))]
    #[non_exhaustive]
    UnknownTools {
        /// The posture.
        posture: Name,
        /// The tools.
        tools: Vec<Name>,
    },
    /// The posture's `output_schema` names a schema that the runtime does not have.
    #[error("`{posture}` needs the output schema `{schema}`, which is not registered")]
    #[non_exhaustive]
    UnknownSchema {
        /// The posture.
        posture: Name,
        /// The schema.
        schema: Name,
    },
    /// The child would hold more than its parent does.
    #[error("`{posture}` needs {}, which you do not hold; choose another posture", text::list(missing))]
    #[non_exhaustive]
    ExceedsParent {
        /// The child's posture.
        posture: Name,
        /// What the parent lacks.
        missing: Vec<Name>,
    },
    /// The child would be deeper than the cap.
    #[error("a child at depth {depth} would pass the depth cap of {cap}; do the task yourself")]
    #[non_exhaustive]
    TooDeep {
        /// The child's depth.
        depth: u32,
        /// The least cap along its ancestry.
        cap: u32,
    },
    /// The posture runs in a pool, and the runtime has no way to one.
    #[error("`{posture}` runs in the pool `{pool}`, and this host is connected to no pools; choose another posture")]
    #[non_exhaustive]
    NoPools {
        /// The posture.
        posture: Name,
        /// Its pool.
        pool: Name,
    },
    /// A budget has no delegation left.
    #[error("the budget has no delegations left; finish with what you have")]
    NoDelegationsLeft,
    /// The caller was cancelled, has passed its deadline or has failed.
    #[error("the caller is stopping, so nothing new starts")]
    Stopping,
    /// Middleware denied it, or panicked.
    #[error("denied: {0}")]
    Denied(String),
    /// Middleware tried again after an attempt that may have written.
    #[error("not tried again, because an earlier attempt may have written")]
    MayHaveWritten,
    /// The caller has no child of this id, to wait for, cancel or continue.
    #[error("you have no child `{0}`; use a SubSessionID that you were given")]
    UnknownChild(SessionId),
    /// This child cannot be continued until it has ended.
    #[error("the child `{0}` is still running; wait for it, or cancel it")]
    StillRunning(SessionId),
    /// This child cannot be continued, because it never started or its history died.
    #[error("the child `{0}` never started or lost its history, so it cannot go on; delegate anew")]
    NoHistory(SessionId),
    /// The handle only attached to the run.
    #[error("only the handle that started a run can steer it")]
    OnlyAttached,
    /// A further attempt was refused after earlier ones had written.
    #[error("{cause}.{warning}")]
    #[non_exhaustive]
    AfterWrites {
        /// Why it was refused.
        cause: Box<Refusal>,
        /// A sentence that names the writes.
        warning: String,
    },
}

impl Refusal {
    /// The refusal to match on: this one, or the cause of an [`AfterWrites`](Self::AfterWrites).
    pub fn cause(&self) -> &Self {
        if let Self::AfterWrites { cause, .. } = self { cause.cause() } else { self }
    }
}

#[doc(hidden)]
impl Refusal {
    pub fn unknown_posture(name: &str, reachable: Vec<Name>) -> Self {
        Self::UnknownPosture { name: name.to_owned(), reachable }
    }

    pub fn route_not_held(route: Name, reachable: Vec<Name>) -> Self {
        Self::RouteNotHeld { route, reachable }
    }

    pub fn unknown_tools(posture: Name, tools: Vec<Name>) -> Self {
        Self::UnknownTools { posture, tools }
    }

    pub fn unknown_schema(posture: Name, schema: Name) -> Self {
        Self::UnknownSchema { posture, schema }
    }

    pub fn exceeds_parent(posture: Name, missing: Vec<Name>) -> Self {
        Self::ExceedsParent { posture, missing }
    }

    pub fn no_pools(posture: Name, pool: Name) -> Self {
        Self::NoPools { posture, pool }
    }

    pub fn after_writes(self, warning: String) -> Self {
        Self::AfterWrites { cause: Box::new(self), warning }
    }

    pub fn too_deep(depth: u32, cap: u32) -> Self {
        Self::TooDeep { depth, cap }
    }
}
