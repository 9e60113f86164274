//! What will not work as the author of a posture meant. `run`, `check` and a reload all learn it here.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::path::Path;

use depute::postures::{Loaded, Problem};
use depute::{CapabilitySet, Posture};
use serde::Serialize;

use crate::config::Config;
use crate::exit::SetupError;
use crate::{models, print};

/// How many kinds of warning a command shows that has other work to do.
const SHOWN: usize = 10;

/// A warning or an error, and where it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, thiserror::Error)]
pub(crate) struct Finding {
    /// Empty if no file is at fault.
    file: String,
    line: Option<u64>,
    message: String,
}

impl Finding {
    pub(crate) fn new(file: impl Display, message: impl Display) -> Self {
        Self { file: file.to_string(), line: None, message: message.to_string() }
    }

    pub(crate) fn about(posture: &Posture, message: impl Display) -> Self {
        Self::new(posture.file().map_or_else(|| posture.name().into(), Path::to_string_lossy), message)
    }

    pub(crate) fn on_line(self, line: Option<u64>) -> Self {
        Self { line, ..self }
    }
}

impl From<&Problem> for Finding {
    fn from(problem: &Problem) -> Self {
        Self::new(problem.file().display(), problem.message()).on_line(problem.line())
    }
}

impl From<SetupError> for Finding {
    fn from(error: SetupError) -> Self {
        match error {
            SetupError::Found(finding) => finding,
            other => Self::new("", other),
        }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, message } = self;
        f.write_str(&print::one_line(&match line {
            Some(line) => format!("{file}:{line}: {message}"),
            None if file.is_empty() => message.clone(),
            None => format!("{file}: {message}"),
        }))
    }
}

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

/// Prints each warning once, since a collection repeats it in most of its files.
pub(crate) fn summarise(warnings: &[Finding]) {
    let mut alike = BTreeMap::new();
    for warning in warnings {
        alike.entry(&warning.message).and_modify(|(others, _)| *others += 1).or_insert((0, warning));
    }
    let mut alike: Vec<_> = alike.into_values().collect();
    alike.sort_by_key(|&(others, _)| Reverse(others));
    for (others, first) in alike.iter().take(SHOWN) {
        let more = if *others > 0 { format!(" (and {others} more like it)") } else { String::new() };
        print::warning(format_args!("{first}{more}"));
    }
    if alike.len() > SHOWN {
        print::warning(format_args!("{} other warnings; `depute check` lists them all", alike.len() - SHOWN));
    }
}
