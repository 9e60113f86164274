//! Refuses a run before any request, if a model could not serve a posture that the run may reach.

use std::collections::HashSet;
use std::sync::Arc;

use depute_actors::state::Work;
use depute_messages::Budget;
use depute_messages::model::{Caveat, NamedModel};
use depute_messages::posture::Delegates;

use super::{Launch, Plan};
use crate::api::runtime::Inner;
use crate::catalog::Route;
use crate::error::StartError;
use crate::tree::DEFAULT_TOKENS;

/// Which limits the host has set over a session. The built-in default does not count.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Limited {
    cost: bool,
    tokens: bool,
}

impl Limited {
    fn and(self, budget: Budget) -> Self {
        Self { cost: self.cost || budget.cost.is_some(), tokens: self.tokens || budget.tokens.is_some() }
    }
}

/// Checks the prices and the caveats of the models of `plan`. A run that `is_new` has its limits from the
/// host, and any other has them from its journal or its parent, with the default filled in.
pub(super) fn check_models(launch: &Launch, plan: &Plan, is_new: bool) -> Result<(), StartError> {
    let (catalog, models) = (&plan.resolver.catalog, &plan.models);
    let account = launch.options.account.as_ref().map(|account| account.balance());
    let limited = Limited {
        cost: plan.limits.cost.is_some() || account.is_some_and(|balance| balance.cost_left.is_some()),
        tokens: plan.limits.tokens.is_some_and(|tokens| tokens != DEFAULT_TOKENS)
            || is_new
                && (launch.options.budget.tokens.is_some()
                    || account.is_some()
                    || launch.options.stored_account.is_some()),
    };
    let may_lack_price = (limited.cost || catalog.limits_cost) && models.any(|model| !model.priced);
    let has_settings = catalog.has_model_settings || catalog.model_defaults.reasoning_effort.is_some();
    if !(may_lack_price || has_settings || models.any(|model| model.has_caveats)) {
        return Ok(());
    }
    for (route, model, limited) in reachable(plan, limited) {
        // A posture that runs in a pool is served by its worker's models, which the worker checks.
        let is_here =
            route.posture.pool.is_none() || plan.resolved.route.as_ref().is_some_and(|it| Arc::ptr_eq(it, route));
        for model in model.chain() {
            if limited.cost && !model.priced {
                return Err(StartError::Unpriced(model.name.clone()));
            }
            let caveats = if is_here { model.model.caveats(&catalog.model_settings(&route.posture)) } else { vec![] };
            for caveat in caveats {
                judge(&launch.runtime.0, route, model, &caveat, limited.cost || limited.tokens)?;
            }
        }
    }
    Ok(())
}

/// Refuses the run, warns, or lets `caveat` pass.
fn judge(runtime: &Inner, route: &Route, model: &NamedModel, caveat: &Caveat, limited: bool) -> Result<(), StartError> {
    let strict = runtime.services.strict;
    let refusal = match caveat {
        Caveat::Unsupported(_) => "",
        Caveat::Unbounded(_) | Caveat::Overruns(_) if strict => "; `strict` forbids that",
        Caveat::Unbounded(_) if limited => "; remove it, or run with no limit on tokens or cost",
        Caveat::Overruns(_) if !limited => return Ok(()),
        _ => {
            if runtime.warned.lock().insert((model.name.clone(), caveat.clone())) {
                tracing::warn!(model = %model.name, posture = %route.posture.name, "{caveat}");
            }
            return Ok(());
        }
    };
    let (model, posture) = (&model.name, &route.posture.name);
    Err(StartError::BadSetting(format!("`{model}` cannot serve the posture `{posture}`: {caveat}{refusal}")))
}

/// Each posture that the run could start, with the model that would serve it and the limits over it.
fn reachable(plan: &Plan, limited: Limited) -> Vec<(&Arc<Route>, &Arc<NamedModel>, Limited)> {
    let (catalog, root, models) = (&plan.resolver.catalog, &plan.resolved, &plan.models);
    let roots_model = root.route.as_ref().map(|route| models.serving(&route.posture));
    let mut pending: Vec<_> = match &plan.work {
        Work::Session(_) | Work::Open => {
            let reachable = root.authority.reachable.iter().filter_map(|name| catalog.postures.get(name));
            reachable.chain(&root.route).map(|route| (route, roots_model, limited)).collect()
        }
        Work::Host(delegations) => (delegations.iter())
            .filter_map(|it| Some((catalog.postures.get(&*it.posture)?, roots_model, limited.and(it.budget))))
            .collect(),
    };
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    while let Some((route, parents_model, limited)) = pending.pop() {
        let posture = &route.posture;
        let model = parents_model.filter(|_| posture.inherits_model).unwrap_or_else(|| models.serving(posture));
        let limited = limited.and(posture.default_budget.or(posture.max_budget));
        if !seen.insert((Arc::as_ptr(route), Arc::as_ptr(model), limited)) {
            continue;
        }
        found.push((route, model, limited));
        let delegates = match &posture.delegates {
            Delegates::Named(postures) => Some(postures),
            Delegates::All => Some(&root.authority.held),
            Delegates::Unset => None,
        };
        let delegates =
            delegates.into_iter().flat_map(|names| names.iter()).filter_map(|name| catalog.postures.get(name));
        let onward = delegates.chain(route.children.values()).filter(|next| root.authority.held.contains(&next.name));
        pending.extend(onward.map(|next| (next, Some(model), limited)));
    }
    found
}
