//! What a run could do, found by putting each route to the admission check. Nothing starts.

mod walk;

use std::sync::Arc;

use depute_messages::{Budget, CapabilitySet, Name, Refusal};

pub(crate) use self::walk::walk;

/// What a run could do: see [`Runtime::survey`](crate::Runtime::survey).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Survey {
    /// The run's root.
    pub root: Standing,
    /// The depth that no session can pass.
    pub max_depth: u32,
    /// Each posture as a child, in the order of their names.
    pub postures: Vec<Standing>,
    /// The routes that the gateway would refuse, on at least one path from the root.
    pub refused: Vec<RefusedRoutes>,
}

/// What a posture may do in a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Standing {
    /// Its name.
    pub name: Name,
    /// The least depth at which it can start. If there is none, the other fields tell what it would get from the host.
    pub depth: Option<u32>,
    /// Why it is refused, whoever asks for it. Its `tools` are then those that it names.
    pub refusal: Option<Refusal>,
    /// The tools that it may call, under one parent or another.
    pub tools: CapabilitySet,
    /// The rules with a scope, such as `write_file(docs/**)`, to which its posture limits it. Each ancestor's apply too.
    pub allowed_rules: Vec<Name>,
    /// The rules that its posture and the runtime deny it. Each ancestor's apply too.
    pub denied_rules: Vec<Name>,
    /// The postures that it may name to `delegate`.
    pub delegates: Arc<CapabilitySet>,
    /// The most that it may spend with its subtree, whatever its caller asks for.
    pub max_budget: Budget,
}

/// The routes from each of some postures to each of some others, all refused for one cause.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RefusedRoutes {
    /// The parents.
    pub from: Vec<Name>,
    /// The children.
    pub to: Vec<Name>,
    /// The cause.
    pub obstacle: Obstacle,
}

/// Why a parent cannot start a child that it may name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Obstacle {
    /// The child needs these tools, which the parent does not hold.
    Lacks(Vec<Name>),
    /// The child would be deeper than this cap.
    DepthCap(u32),
}
