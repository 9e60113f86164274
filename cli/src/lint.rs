//! What will not work as the author of a posture meant. `run`, `check` and a reload all learn it here.

use std::collections::{BTreeMap, BTreeSet};

use depute::postures::Loaded;
use depute::{CapabilitySet, Posture};

use crate::config::Config;
use crate::findings::Finding;
use crate::models;

/// The loader's warnings, and those of [`unknown_names`].
pub(crate) fn warnings(loaded: &Loaded, tools: &[String], config: &Config) -> Vec<Finding> {
    let nobody = "the posture folders hold no YAML posture or Markdown agent, so there is nobody to delegate to";
    let nobody = (loaded.postures.is_empty() && loaded.errors.is_empty()).then(|| Finding::new("", nobody));
    loaded
        .warnings
        .iter()
        .map(Finding::from)
        .chain(unknown_names(&loaded.postures, tools, config))
        .chain(nobody)
        .collect()
}

/// A warning for each name in `postures` that stands for nothing, given these `tools`.
pub(crate) fn unknown_names(postures: &[Posture], tools: &[String], config: &Config) -> Vec<Finding> {
    let names: BTreeSet<&str> = postures.iter().map(Posture::name).collect();
    let default = config.model.as_deref().unwrap_or("the default model");
    let specs: BTreeSet<&str> = postures.iter().filter_map(Posture::named_model).collect();
    let faults: BTreeMap<_, _> = specs.into_iter().filter_map(|it| Some((it, models::fault(it, config)?))).collect();
    let in_pools = postures.iter().filter(|posture| posture.named_pool().is_some());
    let in_pools: CapabilitySet = in_pools.flat_map(Posture::named_tools).collect();
    let mut warnings = Vec::new();
    for posture in postures {
        let mut warn = |message: String| warnings.push(Finding::about(posture, message));
        // Only its workers can tell what a pool has.
        let exists =
            |name: &&str| in_pools.covers(name) || tools.iter().any(|tool| CapabilitySet::from([*name]).covers(tool));
        if let Some(pool) = posture.named_pool().filter(|_| config.nats.is_unset()) {
            warn(format!("it runs in the pool `{pool}`, so without --nats delegations to it are refused"));
        }
        for tool in posture.named_tools().filter(|name| !exists(name)) {
            let outcome = if posture.tools_are_optional() {
                "the agent runs without it".to_owned()
            } else {
                format!("delegations to this posture are refused; the tools are {}", tools.join(", "))
            };
            warn(format!("there is no tool `{tool}`, so {outcome}"));
        }
        for name in posture.denied().filter(|name| !exists(name) && !names.contains(name)) {
            warn(format!("there is no tool or posture `{name}`, so to deny it has no effect"));
        }
        if let Some(name) = posture.named_schema().filter(|name| !config.schemas.contains_key(*name)) {
            warn(format!(
                "there is no schema `{name}`, so delegations to this posture are refused; add it to `schemas`"
            ));
        }
        for name in posture.named_delegates().filter(|name| !names.contains(name)) {
            warn(format!("there is no posture `{name}`; add it, or remove it from `delegates`"));
        }
        match (posture.named_model(), posture.named_role()) {
            (Some(spec), _) if faults.contains_key(spec) => {
                warn(format!("{default} serves in place of {spec}: {}", faults[spec]));
            }
            (None, Some(role)) if !config.roles.contains_key(role) => {
                warn(format!("there is no role `{role}`, so {default} serves; add it to `roles`"));
            }
            _ => {}
        }
    }
    warnings
}
