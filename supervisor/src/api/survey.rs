//! Surveys what a run could do, without starting it.

use std::collections::HashSet;
use std::sync::Arc;

use depute_messages::posture::Allowed;
use depute_messages::{Budget, CapabilitySet};

use super::Runtime;
use crate::catalog::survey::{Standing, Survey, walk};
use crate::catalog::{Admission, Authority, Catalog, Route};
use crate::error::StartError;

impl Runtime {
    /// Works out what a run of the posture `root` could do under `budget`, if it held all that is registered.
    ///
    /// It needs no model. It follows the routes of the `delegate` tool and not child routes, and
    /// does not ask middleware, hooks or the approver, which can only refuse more.
    pub fn survey(&self, root: &str, budget: Budget) -> Result<Survey, StartError> {
        let (resolver, settings) = (self.0.resolver.read().clone(), &self.0.settings);
        let (catalog, resolved) = (&resolver.catalog, resolver.root(Some(root), None, Admission::New)?);
        let route = &catalog.postures[root];
        let most = settings.run_limits(budget, Some(&route.posture));
        let root = Standing { depth: Some(0), max_budget: most, ..standing(route, &resolved.authority) };

        let (host, mut reaches) = (Authority::host(catalog, catalog.everything(), u32::MAX), HashSet::new());
        let mut stand = |route: &Route| {
            let mut standing = under_host(catalog, &host, route);
            let held = standing.delegates.iter().filter(|name| resolved.authority.held.contains(name));
            standing.delegates = Arc::new(held.cloned().collect());
            standing.max_budget = most.within(route.posture.max_budget);
            standing.max_budget.turns = settings.child_limits(Budget::new(), &route.posture, budget.turns).turns;
            // Equal sets become one, so that the walk can tell them by their address.
            reaches.insert(standing.delegates.clone());
            standing.delegates = reaches.get(&standing.delegates).cloned().unwrap_or_default();
            standing
        };
        let mut postures = catalog.postures.iter().map(|(name, route)| (name.clone(), stand(route))).collect();
        let refused = walk(catalog, &root, &resolved.authority, &mut postures);
        let max_depth = resolved.authority.depth_cap;
        Ok(Survey { root, max_depth, postures: postures.into_values().collect(), refused })
    }
}

fn under_host(catalog: &Catalog, host: &Authority, route: &Route) -> Standing {
    let admitted = host.admit(catalog, route).and_then(|authority| catalog.shape_of(route).map(|_| authority));
    admitted.map(|authority| standing(route, &authority)).unwrap_or_else(|refusal| {
        let callable =
            if let Allowed::Named(tools) = &route.posture.allowed_tools { tools.clone() } else { CapabilitySet::new() };
        let named = Authority { callable, reachable: CapabilitySet::new(), ..host.clone() };
        Standing { refusal: Some(refusal), ..standing(route, &named) }
    })
}

fn standing(route: &Route, authority: &Authority) -> Standing {
    Standing {
        name: route.name.clone(),
        depth: None,
        refusal: None,
        tools: authority.callable.clone(),
        allowed_rules: route.posture.rules.allowed.union(&route.posture.rules.given).cloned().collect(),
        denied_rules: authority.rules.denials().cloned().collect(),
        delegates: Arc::new(authority.reachable.clone()),
        max_budget: Budget::new(),
    }
}
