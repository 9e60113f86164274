//! A posture as plain data, which journals store and versions hash.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{AgentDescriptor, Example};
use crate::model::ModelSettings;
use crate::rule::{self, PostureRules};
use crate::{Budget, CapabilitySet, LongWork, Name, PostureVersion};

/// All that a [`Posture`](super::Posture) says.
///
/// Journals store it and versions hash it. A field at its default is left out, so that to add one changes no version.
/// An unknown field is refused, since it may be a restriction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "each is documented at the method of `Posture` that sets it")]
pub struct Fields {
    #[serde(skip_serializing_if = "is_default")]
    pub name: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    #[serde(skip_serializing_if = "is_default")]
    pub system: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub allowed_tools: Allowed,
    #[serde(skip_serializing_if = "is_default")]
    pub grant_tools: CapabilitySet,
    #[serde(skip_serializing_if = "is_default")]
    pub denied: CapabilitySet,
    #[serde(skip_serializing_if = "is_default")]
    pub rules: PostureRules,
    /// The tools that its agent file counts on and a runtime may well lack, as the file spells them, each with the
    /// tools that stand for it.
    #[serde(skip_serializing_if = "is_default")]
    pub expected_tools: BTreeMap<Name, BTreeSet<Name>>,
    /// Whether a tool that it names and the runtime lacks is passed over, and not a cause for refusal.
    #[serde(skip_serializing_if = "is_default")]
    pub tools_are_optional: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub delegates: Delegates,
    #[serde(skip_serializing_if = "is_default")]
    pub children: Vec<ChildRoute>,
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub model_role: Option<Name>,
    /// Whether its parent's model serves it.
    #[serde(skip_serializing_if = "is_default")]
    pub inherits_model: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub temperature: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub model_settings: ModelSettings,
    #[serde(skip_serializing_if = "is_default", serialize_with = "set_limits")]
    pub default_budget: Budget,
    #[serde(skip_serializing_if = "is_default", serialize_with = "set_limits")]
    pub max_budget: Budget,
    #[serde(skip_serializing_if = "is_default")]
    pub max_depth: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub uncached: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub examples: Vec<Example>,
    #[serde(skip_serializing_if = "is_default")]
    pub output_schema: Option<OutputSchema>,
    #[serde(skip_serializing_if = "is_default")]
    pub background_children: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub message_children: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub long_work: LongWork,
    /// The file that it came from, which is no part of its version.
    #[serde(skip_serializing_if = "is_default", serialize_with = "lossily")]
    pub file: Option<PathBuf>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn set_limits<S: Serializer>(budget: &Budget, serializer: S) -> Result<S::Ok, S::Error> {
    let limits = serde_json::to_value(budget).map_err(serde::ser::Error::custom)?;
    serializer.collect_map(limits.as_object().into_iter().flatten().filter(|(_, limit)| !limit.is_null()))
}

fn lossily<S: Serializer>(file: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    file.as_deref().map(Path::to_string_lossy).serialize(serializer)
}

/// The tools that a posture may call. For the root, all but `Named` mean every tool of the run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Allowed {
    /// Those that a child route gives it, and otherwise none.
    #[default]
    Given,
    /// The read-only tools that its parent may call.
    ParentReads,
    /// All that its parent may call.
    Inherit,
    /// These.
    Named(CapabilitySet),
}

/// The postures that a posture reaches through the `delegate` tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Delegates {
    /// All for the root, and none for a child.
    #[default]
    Unset,
    /// All that its parent holds.
    All,
    /// These.
    Named(CapabilitySet),
}

/// The form of a posture's answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum OutputSchema {
    /// The schema that the runtime has under this name.
    Named(Name),
    /// This JSON Schema.
    Inline(Value),
}

/// A child that a model reaches as a tool of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChildRoute {
    /// What the model sees.
    pub descriptor: AgentDescriptor,
    /// The child's posture.
    pub posture: Fields,
    /// All that the child holds.
    pub capabilities: CapabilitySet,
}

impl Fields {
    /// Sets the tools that it may call, from names and rules.
    pub fn allow(&mut self, grants: &CapabilitySet) {
        let (tools, rules) = rule::split_grants(grants);
        (self.allowed_tools, self.rules.allowed) = (Allowed::Named(tools), rules);
    }

    /// Sets the tools that it passes on, from names and rules.
    pub fn grant(&mut self, grants: &CapabilitySet) {
        (self.grant_tools, self.rules.granted) = rule::split_grants(grants);
    }

    /// Sets its denials, from names and rules.
    pub fn deny(&mut self, denials: &CapabilitySet) {
        (self.denied, self.rules.denied) = rule::split_denials(denials);
    }

    /// The rules that limit its descendants: for each tool, all that it may call or pass on.
    pub fn rules_passed_on(&self) -> impl Iterator<Item = &Name> {
        let PostureRules { allowed, granted, .. } = &self.rules;
        let is_whole = |names: &CapabilitySet, rules: &BTreeSet<Name>, tool: &str| {
            names.covers(tool) && rules.iter().all(|rule| rule::parts(rule).0 != tool)
        };
        allowed.iter().chain(granted).filter(move |rule| {
            let tool = rule::parts(rule).0;
            let may_call = matches!(&self.allowed_tools, Allowed::Named(names) if is_whole(names, allowed, tool));
            !may_call && !is_whole(&self.grant_tools, granted, tool)
        })
    }

    /// The tools that it names, to call or to pass on.
    pub fn named_tools(&self) -> impl Iterator<Item = &Name> {
        let allowed = if let Allowed::Named(tools) = &self.allowed_tools { Some(tools) } else { None };
        allowed.into_iter().chain([&self.grant_tools]).flat_map(CapabilitySet::iter)
    }

    /// A hash of every field that is set.
    pub fn version(&self) -> PostureVersion {
        let mut json = serde_json::to_value(self).expect("a posture has no map with keys that are not strings");
        json.as_object_mut().map(|fields| fields.remove("file"));
        // Whether maps keep their order depends on the features that other crates turn on.
        json.sort_all_objects();
        let digest = Sha256::digest(json.to_string());
        PostureVersion(digest[..8].iter().fold(0, |version, &byte| version << 8 | u64::from(byte)))
    }
}
