//! What went wrong below a run's root, which may have succeeded all the same.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Name, text};

/// How many problems of each kind are named.
const NAMED: usize = 3;
const MAX_REASON_BYTES: usize = 300;

/// How many problems of each kind a run has had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Problems {
    /// Children, at any depth, that ended and did not succeed.
    pub child: u64,
    /// Delegations that were refused.
    pub refusal: u64,
    /// Calls that were denied, and requests or replies that a hook vetoed.
    pub denial: u64,
}

impl Problems {
    /// The count of one kind.
    pub fn of(mut self, kind: ProblemKind) -> u64 {
        *self.count(kind)
    }

    fn count(&mut self, kind: ProblemKind) -> &mut u64 {
        match kind {
            ProblemKind::Child => &mut self.child,
            ProblemKind::Refusal => &mut self.refusal,
            ProblemKind::Denial => &mut self.denial,
        }
    }

    #[doc(hidden)]
    pub fn add(&mut self, kind: ProblemKind, count: u64) {
        *self.count(kind) += count;
    }
}

/// One of the kinds that [`Problems`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is the field of `Problems`")]
pub enum ProblemKind {
    Child,
    Refusal,
    Denial,
}

impl fmt::Display for ProblemKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One problem, by name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunProblem {
    /// Its kind.
    pub kind: ProblemKind,
    /// The child's posture, or the route or the tool that was asked for.
    pub name: Name,
    /// The start of the child's error, or of the reason.
    pub reason: String,
}

#[doc(hidden)]
impl RunProblem {
    pub fn new(kind: ProblemKind, name: &str, reason: &str) -> Self {
        Self { kind, name: name.into(), reason: text::cut(reason, MAX_REASON_BYTES).into_owned() }
    }

    /// Whether it is worth naming after the `earlier` ones, of which it repeats none.
    pub fn is_news<'a>(&self, earlier: impl Iterator<Item = &'a Self> + Clone) -> bool {
        earlier.clone().filter(|other| other.kind == self.kind).count() < NAMED
            && !earlier.into_iter().any(|it| it == self)
    }
}
