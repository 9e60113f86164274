//! What will not work as the author of a posture meant. `run`, `check` and a reload all learn it here.

use std::collections::{BTreeMap, BTreeSet};

use depute::postures::Loaded;
use depute::{Budget, CapabilitySet, Posture, Runtime};

use crate::config::Config;
use crate::findings::Finding;
use crate::models;
use crate::tools::RUN_COMMAND;

/// A session whose tools take more of each request than this gets a warning.
const MANY_TOKENS: usize = 10_000;
const BYTES_A_TOKEN: usize = 4;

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
            let way_out = if tool == RUN_COMMAND { "; pass --commands sandbox to have it" } else { "" };
            let also = if tool == RUN_COMMAND { " (Bash)" } else { "" };
            warn(format!("there is no tool `{tool}`{also}, so {outcome}{way_out}"));
        }
        for name in posture.denied().filter(|name| !exists(name) && !names.contains(name) && *name != RUN_COMMAND) {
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

/// A warning for each posture in a run of `root` whose tools are a large part of every request.
pub(crate) fn large_tool_lists(runtime: &Runtime, root: &str) -> Vec<Finding> {
    let size = |tool| serde_json::to_string(tool).map_or(0, |json| json.len() / BYTES_A_TOKEN);
    let tools = runtime.tools();
    let sizes: BTreeMap<&str, usize> = tools.iter().map(|tool| (&*tool.name, size(tool))).collect();
    let survey =
        (sizes.values().sum::<usize>() > MANY_TOKENS).then(|| runtime.survey(root, Budget::new()).ok()).flatten();
    let Some(survey) = survey else { return Vec::new() };
    let children = survey.postures.iter().filter(|it| it.depth.is_some() && it.name != survey.root.name);
    let warning = |standing: &depute::survey::Standing| {
        let tokens: usize = standing.tools.iter().filter_map(|tool| sizes.get(&**tool)).sum();
        let way_out = "name fewer in its `allowed_tools`, or in a server's `includeTools`";
        let message = format!("its tools take about {tokens} tokens of every request; {way_out}");
        (tokens > MANY_TOKENS).then(|| Finding::new(&standing.name, message))
    };
    [&survey.root].into_iter().chain(children).filter_map(warning).collect()
}
