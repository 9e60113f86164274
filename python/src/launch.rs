//! The options of one run or map.

use std::collections::BTreeMap;

use depute::journal::{Labels, Settlement};
use depute::{Budget, CapabilitySet, Message, RunBuilder, RunId};
use serde::Deserialize;
use serde_json::Value;

use crate::call::Scope;
use crate::model::ModelSpec;
use crate::setup::Setup;
use crate::wire::{Limits, RunName, set};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Options {
    id: Option<RunName>,
    budget: Option<Limits>,
    /// The new totals of a run that is resumed.
    raise: Option<Limits>,
    labels: Labels,
    history: Option<Vec<Message>>,
    posture: Option<String>,
    capabilities: Option<CapabilitySet>,
    output_schema: Option<Value>,
    stored_account: Option<String>,
    note: Option<Value>,
    for_workers: Option<Value>,
    cache_scope: Option<String>,
    /// The result of each write that was cut off and did happen, or none if it is to run.
    settled: BTreeMap<String, Option<String>>,
}

impl Options {
    pub(crate) fn apply(self, mut run: RunBuilder) -> RunBuilder {
        run = match self.id.map(|name| (name.0.parse::<RunId>(), name.0)) {
            Some((Ok(id), _)) => run.id(id),
            Some((_, name)) => run.name(name),
            None => run,
        };
        set!(run:
            budget(self.budget.map(Budget::from)),
            raise(self.raise.map(Budget::from)),
            history(self.history),
            posture(self.posture),
            capabilities(self.capabilities),
            output_schema(self.output_schema),
            stored_account(self.stored_account),
            note(self.note),
            tell_workers(self.for_workers),
            cache_scope(self.cache_scope),
        );
        run = self
            .settled
            .into_iter()
            .fold(run, |run, (key, it)| run.settle(key, it.map_or(Settlement::Run, Settlement::Happened)));
        self.labels.into_iter().fold(run, |run, (key, value)| run.label(key, value))
    }
}

impl Setup {
    /// Has the Python functions of `run` called in `scope`.
    pub(crate) fn in_scope(&self, mut run: RunBuilder, scope: Scope) -> RunBuilder {
        let bound = |spec: &ModelSpec| spec.in_scope(&scope);
        set!(run: model(self.model.as_ref().and_then(bound)));
        for (role, model) in self.roles.iter().filter_map(|(role, spec)| Some((role, bound(spec)?))) {
            run = run.role(role, model);
        }
        run.data(scope)
    }
}
