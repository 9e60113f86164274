//! The admission check: route held, child within parent, depth. No I/O and no clock.

use std::collections::BTreeSet;

use depute_messages::posture::{Allowed, Delegates, Fields};
use depute_messages::rule::{Access, Rules};
use depute_messages::tool::Effect;
use depute_messages::{CapabilitySet, Name, Refusal, stands_for};

use super::{Catalog, Route};

/// What a session may do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Authority {
    /// The tools and routes that it holds, to use or to pass on.
    pub(crate) held: CapabilitySet,
    /// The tools that it may call.
    pub(crate) callable: CapabilitySet,
    /// The postures that it may name to `delegate`.
    pub(crate) reachable: CapabilitySet,
    pub(crate) depth: u32,
    /// The least depth cap along its ancestry.
    pub(crate) depth_cap: u32,
    /// The rules on arguments that hold for it and for all below it.
    pub(crate) rules: Rules,
}

/// Whether a session is admitted for the first time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Admission {
    /// A new session, which is refused unless it can have all that its posture names.
    New,
    /// One that was admitted before a resume. It goes on with what is left of that.
    Resumed,
}

fn among<'a>(names: impl Iterator<Item = &'a Name>, held: &CapabilitySet) -> CapabilitySet {
    names.filter(|name| held.contains(name)).cloned().collect()
}

fn except(names: &CapabilitySet, denied: &CapabilitySet) -> CapabilitySet {
    // A pattern is left only for a pool's tools. It cannot be held in part.
    let overlaps = |name: &Name| denied.iter().any(|tool| stands_for(name, tool));
    names.iter().filter(|name| !denied.covers(name) && !overlaps(name)).cloned().collect()
}

impl Authority {
    /// The host's authority over a run that holds `held`.
    pub(crate) fn host(catalog: &Catalog, held: CapabilitySet, depth_cap: u32) -> Self {
        let (callable, reachable) = (among(catalog.tools.keys(), &held), among(catalog.postures.keys(), &held));
        Self { held, callable, reachable, depth: 0, depth_cap, rules: catalog.rules.clone() }
    }

    /// The root holds all that the host gave the run but what it denies, and uses what its posture names of that.
    pub(crate) fn root(mut self, catalog: &Catalog, route: &Route, admission: Admission) -> Result<Self, Refusal> {
        let posture = &route.posture;
        if let Allowed::Named(tools) = &posture.allowed_tools {
            self.callable = among(registered(catalog, route, tools, admission)?.iter(), &self.callable);
        } else {
            self.callable = self.unnamed(catalog).cloned().collect();
        }
        if let Delegates::Named(postures) = &posture.delegates {
            self.reachable = among(postures.iter(), &self.reachable);
        }
        self.depth_cap = self.depth_cap.min(posture.max_depth.unwrap_or(u32::MAX));
        self.rules = narrowed(&self.rules, posture);
        self.callable = usable(catalog, &self.callable, &self.rules);
        Ok(self.without(&posture.denied))
    }

    /// What its tools see of it, if it is the authority of `posture`.
    pub(crate) fn access(&self, posture: Option<&Fields>) -> Access {
        let mut rules = self.rules.clone();
        rules.limit(posture.iter().flat_map(|posture| &posture.rules.allowed));
        Access { callable: self.callable.clone(), rules }
    }

    /// The tools that it may call, and that a posture gets without naming them.
    fn unnamed<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = &'a Name> {
        self.callable.iter().filter(|name| catalog.tools.get(*name).is_none_or(|tool| !tool.parts.only_if_named))
    }

    fn without(mut self, denied: &CapabilitySet) -> Self {
        for names in [&mut self.held, &mut self.callable, &mut self.reachable] {
            *names = except(names, denied);
        }
        self
    }

    /// The authority of a child started through `route`, or why there is to be none.
    pub(crate) fn admit(&self, catalog: &Catalog, route: &Route) -> Result<Self, Refusal> {
        self.admit_as(Admission::New, catalog, route)
    }

    pub(crate) fn admit_as(&self, admission: Admission, catalog: &Catalog, route: &Route) -> Result<Self, Refusal> {
        let posture = &route.posture;
        let routes = if route.given.is_some() { &self.held } else { &self.reachable };
        if admission == Admission::New && !routes.contains(&route.name) {
            return Err(Refusal::route_not_held(route.name.clone(), self.reachable.iter().cloned().collect()));
        }

        let is_read = |name: &&Name| catalog.tools.get(*name).is_some_and(|tool| tool.parts.effect == Effect::Read);
        let given = route.given.as_ref().map(|given| catalog.expand(given));
        let wanted = match (&posture.allowed_tools, &given) {
            (Allowed::Named(tools), _) => catalog.expand(tools),
            (Allowed::Inherit, _) => self.unnamed(catalog).cloned().collect(),
            (Allowed::ParentReads, _) => self.unnamed(catalog).filter(is_read).cloned().collect(),
            (Allowed::Given, Some(given)) => among(catalog.tools.keys(), given),
            (Allowed::Given, None) => CapabilitySet::new(),
        };
        let held = match given {
            Some(given) => given,
            None => {
                let named = wanted.iter().chain(posture.grant_tools.iter()).cloned().collect();
                let mut held = registered(catalog, route, &named, admission)?;
                held.extend(self.routes_onward(catalog, route));
                held
            }
        };
        let rules = narrowed(&self.rules, posture);
        let mut held = usable(catalog, &except(&held, &posture.denied), &rules);
        if admission == Admission::Resumed {
            held = among(held.iter(), &self.held);
        }
        let missing: Vec<Name> = held.iter().filter(|name| !self.held.contains(name)).cloned().collect();
        if !missing.is_empty() {
            return Err(Refusal::exceeds_parent(posture.name.clone(), missing));
        }

        let (depth, depth_cap) = (self.depth + 1, self.depth_cap.min(posture.max_depth.unwrap_or(u32::MAX)));
        if depth > depth_cap {
            return Err(Refusal::too_deep(depth, depth_cap));
        }

        let is_posture = |name: &&Name| catalog.postures.contains_key(*name);
        let reachable = match &posture.delegates {
            Delegates::Unset => CapabilitySet::new(),
            Delegates::All => held.iter().filter(is_posture).cloned().collect(),
            Delegates::Named(postures) => among(postures.iter().filter(is_posture), &held),
        };
        let callable = among(wanted.iter().filter(|name| is_tool_for(catalog, route, name)), &held);
        Ok(Self { held, callable, reachable, depth, depth_cap, rules })
    }

    /// The routes that `start` leads on to, so far as this parent holds them.
    fn routes_onward(&self, catalog: &Catalog, start: &Route) -> Vec<Name> {
        let (mut names, mut seen, mut to_visit) = (Vec::new(), BTreeSet::new(), vec![start]);
        let is_route = |name: &&Name| !catalog.tools.contains_key(*name) && !catalog.in_pools.contains(*name);
        while let Some(route) = to_visit.pop() {
            let named = match &route.posture.delegates {
                Delegates::All => {
                    return self.held.iter().filter(is_route).cloned().collect();
                }
                Delegates::Named(postures) => Some(postures.iter().filter_map(|name| catalog.postures.get(name))),
                Delegates::Unset => None,
            };
            for next in named.into_iter().flatten().chain(route.children.values()) {
                // By address, since two postures may each have a child route of one name.
                if self.held.contains(&next.name) && seen.insert(std::sync::Arc::as_ptr(next)) {
                    names.push(next.name.clone());
                    to_visit.push(next);
                }
            }
        }
        names
    }
}

/// `inherited`, with what `posture` adds for itself and its descendants.
fn narrowed(inherited: &Rules, posture: &Fields) -> Rules {
    let mut rules = inherited.clone();
    rules.limit(posture.rules_passed_on());
    rules.limit(&posture.rules.given);
    rules.deny(&posture.rules.denied);
    rules.read_only |= posture.rules.read_only;
    rules
}

/// `names`, less the tools that only write, if `rules` allow only reads.
fn usable(catalog: &Catalog, names: &CapabilitySet, rules: &Rules) -> CapabilitySet {
    if !rules.read_only {
        return names.clone();
    }
    let access = Access { callable: CapabilitySet::new(), rules: rules.clone() };
    let reads = |name: &&Name| catalog.tools.get(*name).is_none_or(|it| it.parts.effect_under(&access) == Effect::Read);
    names.iter().filter(reads).cloned().collect()
}

/// Whether a session of `route` could call `name`, so far as this machine knows.
fn is_tool_for(catalog: &Catalog, route: &Route, name: &Name) -> bool {
    catalog.tools.contains_key(name) || (route.posture.pool.is_some() && catalog.in_pools.contains(name))
}

/// The registered tools that `names` stand for.
fn registered(
    catalog: &Catalog,
    route: &Route,
    names: &CapabilitySet,
    admission: Admission,
) -> Result<CapabilitySet, Refusal> {
    let passes_on = |name: &Name| catalog.in_pools.contains(name) && route.posture.grant_tools.covers(name);
    let (tools, unknown): (Vec<Name>, Vec<Name>) =
        catalog.expand(names).iter().cloned().partition(|name| is_tool_for(catalog, route, name) || passes_on(name));
    if unknown.is_empty() || route.posture.tools_are_optional || admission == Admission::Resumed {
        Ok(tools.into())
    } else {
        Err(Refusal::unknown_tools(route.posture.name.clone(), unknown))
    }
}
