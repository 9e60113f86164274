//! What an owner asks of a worker, and how much of that the worker grants.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use depute_messages::chat::Message;
use depute_messages::inbox::ItemKind;
use depute_messages::posture::Allowed;
use depute_messages::remote::Lineage;
use depute_messages::rule::Rules;
use depute_messages::tool::Effect;
use depute_messages::{Budget, CapabilitySet, LongWork, Name, PostureVersion, Refusal};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;

use super::recall::Start;
use crate::catalog::{Authority, Catalog, Route};
use crate::tree::node::Node;

/// The one piece of host data that travels.
pub(crate) struct ForWorkers(pub(crate) Value);

/// A job. Its limits on tokens, cost and counts stay with the owner, who is asked each time.
///
/// An unknown field is refused, since it may be a restriction.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Terms {
    /// From the run's root to the child.
    pub(crate) lineage: Lineage,
    version: PostureVersion,
    pub(crate) opening: Vec<Message>,
    held: CapabilitySet,
    callable: CapabilitySet,
    reachable: CapabilitySet,
    /// The postures among `held`.
    versions: BTreeMap<Name, PostureVersion>,
    depth_cap: u32,
    time_left: Option<Duration>,
    turns: Option<u32>,
    /// The host's own limit on the turns of every session.
    pub(crate) max_turns: Option<u32>,
    /// The form of answer that the host asked for.
    pub(crate) schema: Option<Value>,
    /// Whether there is an approver to ask.
    pub(crate) approves: bool,
    pub(crate) note: Value,
    #[serde(rename = "lease")]
    pub(crate) worker_timeout: Duration,
    /// The texts of the child's handles. Like the fields after it, it is left out when empty, for a worker that predates it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) texts: Vec<Arc<str>>,
    /// What the host has set for postures that do not say.
    #[serde(default, skip_serializing_if = "LongWork::is_unset")]
    pub(crate) long_work: LongWork,
    /// What the run pauses for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) pause_on: Vec<ItemKind>,
    /// What the job had done when it was recalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) records: Vec<String>,
    #[serde(default, skip_serializing_if = "Rules::is_empty")]
    rules: Rules,
    /// The rules for the calls about which the owner need not be asked.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) approved: BTreeSet<Name>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub(crate) instructions: Name,
}

impl Terms {
    /// The job of `node`, as of now.
    pub(super) fn of(node: &Node, Start { opening, texts, records }: Start, worker_timeout: Duration) -> Self {
        let (caller, run) = (&node.context.caller, &node.run);
        let Authority { held, callable, reachable, depth_cap, rules, .. } = node.resolved.authority.clone();
        let version_of = |name: &Name| Some((name.clone(), run.resolver.catalog.postures.get(name)?.version));
        let shape = run.shape.as_ref().filter(|_| caller.parent_session().is_none());
        let turns = node.context.read(|it| it.progress().limits.turns);
        Self {
            lineage: caller.lineage(0),
            version: node.resolved.version(),
            opening,
            versions: held.iter().filter_map(version_of).collect(),
            held,
            callable,
            reachable,
            depth_cap,
            time_left: node.context.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())),
            turns: turns.into_iter().chain(run.max_turns).min(),
            max_turns: run.max_turns,
            schema: shape.map(|shape| (**shape.schema()).clone()),
            approves: run.approves(),
            note: caller.data::<ForWorkers>().map(|note| note.0.clone()).unwrap_or_default(),
            worker_timeout,
            texts,
            long_work: run.long_work,
            pause_on: run.shared.pausing.kinds.clone(),
            records,
            rules,
            approved: run.approved_by_host().clone(),
            instructions: node.resolved.instructions.clone(),
        }
    }

    /// The limits that the worker keeps by itself.
    pub(crate) fn limits(&self) -> Budget {
        let mut limits = Budget::new();
        (limits.timeout, limits.turns) = (self.time_left, self.turns);
        limits
    }

    /// The worker's own copy of the child's posture. Each posture that the child holds must be the owner's too.
    pub(crate) fn route<'a>(&self, catalog: &'a Catalog) -> Result<&'a Arc<Route>, String> {
        let name = self.lineage.last().map(|(_, name)| name).ok_or("the job names no posture")?;
        let other = |name: &Name, wanted: PostureVersion| {
            let route = catalog.postures.get(name).filter(|route| route.version != wanted)?;
            Some(format!("it has version {} of the posture `{name}`, not {wanted}; give both the same", route.version))
        };
        let route = catalog.version_of(name, self.version).ok_or_else(|| {
            other(name, self.version)
                .unwrap_or_else(|| format!("it has no posture `{name}` of version {}", self.version))
        })?;
        self.versions.iter().find_map(|(name, &version)| other(name, version)).map_or(Ok(route), Err)
    }

    /// What both the job and the worker allow, if the worker has `catalog` and gives jobs `most`.
    pub(crate) fn authority(
        &self,
        catalog: &Catalog,
        route: &Route,
        most: Option<&CapabilitySet>,
        depth_cap: u32,
    ) -> Result<Authority, Refusal> {
        let posture = &route.posture;
        let lacks = |name: &&Name| catalog.tools_under(name).next().is_none();
        let missing: Vec<Name> = self.callable.iter().filter(lacks).cloned().collect();
        if matches!(posture.allowed_tools, Allowed::Named(_)) && !posture.tools_are_optional && !missing.is_empty() {
            return Err(Refusal::unknown_tools(posture.name.clone(), missing));
        }
        let is_held = |name: &&Name| {
            // A name that is a posture on one machine and a tool on the other is neither.
            catalog.postures.contains_key(*name) == self.versions.contains_key(*name)
                && self.held.covers(name)
                && most.is_none_or(|most| most.covers(name))
        };
        let held: CapabilitySet = catalog.everything().iter().filter(is_held).cloned().collect();
        let is_callable = |name: &&Name| {
            let effect = catalog.tools.get(*name).map(|tool| tool.parts.effect);
            let suits = |effect| effect == Effect::Read || posture.allowed_tools != Allowed::ParentReads;
            effect.is_some_and(suits) && self.callable.covers(name)
        };
        let mut rules = self.rules.clone();
        rules.deny(catalog.rules.denials());
        Ok(Authority {
            rules,
            callable: held.iter().filter(is_callable).cloned().collect(),
            reachable: self.reachable.iter().filter(|name| held.contains(name)).cloned().collect(),
            held,
            depth: u32::try_from(self.lineage.len() - 1).unwrap_or(u32::MAX),
            depth_cap: self.depth_cap.min(depth_cap),
        })
    }
}
