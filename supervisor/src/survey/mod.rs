//! What a run could do, found by putting each route to the admission check. Nothing starts.

mod walk;

use std::collections::HashSet;
use std::sync::Arc;

use depute_messages::posture::Allowed;
use depute_messages::{Budget, CapabilitySet, Name, Refusal};

use crate::catalog::{Catalog, Route};
use crate::gateway::{Authority, Entrant};
use crate::{Runtime, StartError};

/// What a run could do: see [`Runtime::survey`].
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

impl Runtime {
    /// Works out what a run of the posture `root` could do under `budget`, if it held all that is registered.
    ///
    /// It needs no model. It follows the routes of the `delegate` tool and not child routes, and
    /// does not ask middleware, hooks or the approver, which can only refuse more.
    pub fn survey(&self, root: &str, budget: Budget) -> Result<Survey, StartError> {
        let (seating, settings) = (self.0.seating.read().clone(), &self.0.settings);
        let (catalog, seat) = (&seating.catalog, seating.root(Some(root), None, Entrant::New)?);
        let route = &catalog.postures[root];
        let most = settings.run_limits(budget, Some(&route.posture));
        let root = Standing {
            name: route.name.clone(),
            depth: Some(0),
            refusal: None,
            tools: seat.authority.callable.clone(),
            delegates: Arc::new(seat.authority.reachable.clone()),
            max_budget: most,
        };

        let (host, mut reaches) = (Authority::host(catalog, catalog.everything(), u32::MAX), HashSet::new());
        let mut stand = |route: &Route| {
            let mut standing = under_host(catalog, &host, route);
            let held = standing.delegates.iter().filter(|name| seat.authority.held.contains(name));
            standing.delegates = Arc::new(held.cloned().collect());
            standing.max_budget = most.within(route.posture.max_budget);
            standing.max_budget.turns = settings.child_limits(Budget::new(), &route.posture, budget.turns).turns;
            // Equal sets become one, so that the walk can tell them by their address.
            reaches.insert(standing.delegates.clone());
            standing.delegates = reaches.get(&standing.delegates).cloned().unwrap_or_default();
            standing
        };
        let mut postures = catalog.postures.iter().map(|(name, route)| (name.clone(), stand(route))).collect();
        let refused = walk::walk(catalog, &root, &seat.authority, &mut postures);
        Ok(Survey { root, max_depth: seat.authority.depth_cap, postures: postures.into_values().collect(), refused })
    }
}

fn under_host(catalog: &Catalog, host: &Authority, route: &Route) -> Standing {
    let admitted = host.admit(catalog, route).and_then(|authority| catalog.shape_of(route).map(|_| authority));
    let (tools, delegates, refusal) = match (admitted, &route.posture.allowed_tools) {
        (Ok(authority), _) => (authority.callable, authority.reachable, None),
        (Err(refusal), Allowed::Named(tools)) => (tools.clone(), CapabilitySet::new(), Some(refusal)),
        (Err(refusal), _) => (CapabilitySet::new(), CapabilitySet::new(), Some(refusal)),
    };
    let (name, delegates) = (route.name.clone(), Arc::new(delegates));
    Standing { name, depth: None, refusal, tools, delegates, max_budget: Budget::new() }
}
