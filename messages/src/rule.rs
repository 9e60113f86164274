//! Rules on the arguments of calls, such as `write_file(docs/**)`. What a scope means is up to the tool.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::tool::Effect;
use crate::{CapabilitySet, Name, stands_for};

/// The tool that `rule` is about, and its scope. `(*)` and `(**)` are no scope.
pub fn parts(rule: &str) -> (&str, Option<&str>) {
    match rule.trim().strip_suffix(')').and_then(|rule| rule.split_once('(')) {
        Some((tool, scope)) => (tool.trim(), Some(scope.trim()).filter(|scope| !["*", "**"].contains(scope))),
        None => (rule, None),
    }
}

/// The tools that a list of `grants` names, and its rules for those that it does not also grant whole.
pub fn split_grants(grants: &CapabilitySet) -> (CapabilitySet, BTreeSet<Name>) {
    let (whole, mut scoped) = split_denials(grants);
    scoped.retain(|rule| !whole.covers(parts(rule).0));
    (grants.iter().map(|rule| parts(rule).0).collect(), scoped)
}

/// The names that a list of `denials` denies whole, and its rules with a scope.
pub fn split_denials(denials: &CapabilitySet) -> (CapabilitySet, BTreeSet<Name>) {
    let (scoped, whole): (Vec<&Name>, Vec<&Name>) = denials.iter().partition(|rule| parts(rule).1.is_some());
    (whole.into_iter().map(|rule| parts(rule).0).collect(), scoped.into_iter().cloned().collect())
}

/// The rules with a scope that one posture has. The lists of its [`Fields`](crate::posture::Fields) have only names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PostureRules {
    /// From its `allowed_tools`.
    pub allowed: BTreeSet<Name>,
    /// From its `grant_tools`.
    pub granted: BTreeSet<Name>,
    /// From the child route that leads to it, or its agent file's `permission`.
    pub given: BTreeSet<Name>,
    /// From its denials.
    pub denied: BTreeSet<Name>,
    /// Whether neither it nor a descendant may change anything.
    pub read_only: bool,
}

impl PostureRules {
    /// Each of them.
    pub fn all(&self) -> impl Iterator<Item = &Name> {
        [&self.allowed, &self.granted, &self.given, &self.denied].into_iter().flatten()
    }
}

/// All that a call must pass. Rules are only ever added, so they narrow down the tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// A tool, and the scopes within which each call of it must stay. A tool has one entry for each posture that limits it.
    limits: BTreeSet<(Name, BTreeSet<Name>)>,
    denied: BTreeSet<Name>,
    /// Whether each call that is not a read is denied.
    pub read_only: bool,
}

impl Rules {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Limits each tool that `grants` names to the scopes that they give it.
    pub fn limit<'a>(&mut self, grants: impl IntoIterator<Item = &'a Name>) {
        let mut by_tool: BTreeMap<Name, BTreeSet<Name>> = BTreeMap::new();
        for (tool, scope) in grants.into_iter().map(|rule| parts(rule)) {
            by_tool.entry(tool.into()).or_default().extend(scope.map(Name::from));
        }
        self.limits.extend(by_tool);
    }

    /// Adds denials, with a scope or without.
    pub fn deny<'a>(&mut self, denials: impl IntoIterator<Item = &'a Name>) {
        self.denied.extend(denials.into_iter().cloned());
    }

    /// Each denial.
    pub fn denials(&self) -> impl Iterator<Item = &Name> {
        self.denied.iter()
    }

    /// Each list of scopes within which a call of `tool` must stay.
    pub fn limits_of<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = Vec<&'a str>> {
        let of_tool = self.limits.iter().filter(move |(name, _)| stands_for(name, tool));
        of_tool.map(|(_, scopes)| scopes.iter().map(AsRef::as_ref).collect())
    }

    /// The scope of each denial of `tool`, which is `None` for one of the whole tool.
    pub fn denials_of<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = Option<&'a str>> {
        scopes_of(&self.denied, tool)
    }

    /// Why a call of `tool` may not be made, if so. Of a tool with no `scoping`, a rule with a scope forbids each call.
    pub fn objection(&self, tool: &str, scoping: Option<&dyn Scoping>, arguments: &Value) -> Option<String> {
        if self.denials_of(tool).any(|scope| scope.is_none() || scoping.is_none()) {
            return Some(format!("a rule denies `{tool}`"));
        }
        if let Some(rule) = scoping.and_then(|scoping| scoping.denial(arguments, self)) {
            return Some(format!("the rule `{rule}` denies this call"));
        }
        let is_outside = |scopes: &Vec<&str>| !scoping.is_some_and(|scoping| scoping.may_start(arguments, scopes));
        let scopes = self.limits_of(tool).find(is_outside)?;
        let advice = scoping.map_or("; this tool takes no rule on its arguments", Scoping::advice);
        Some(format!("`{tool}` is allowed here only for: {}{advice}", crate::text::list(scopes)))
    }
}

fn scopes_of<'a>(rules: &'a BTreeSet<Name>, tool: &'a str) -> impl Iterator<Item = Option<&'a str>> {
    rules.iter().map(|rule| parts(rule)).filter(move |(name, _)| stands_for(name, tool)).map(|(_, scope)| scope)
}

/// Whether `rules` cover all of a call of `tool`.
pub fn cover(rules: &BTreeSet<Name>, tool: &str, scoping: Option<&dyn Scoping>, arguments: &Value) -> bool {
    match scopes_of(rules, tool).collect::<Option<Vec<&str>>>() {
        Some(scopes) => !scopes.is_empty() && scoping.is_some_and(|scoping| scoping.is_within(arguments, &scopes)),
        None => true,
    }
}

/// What a session may do, as its tools see it.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// The tools that it may call.
    pub callable: CapabilitySet,
    /// Its own rules, and those of each ancestor and of the host.
    pub rules: Rules,
}

/// The file or folder that a call works on. Calls of one turn whose places overlap are made in order.
#[derive(Clone, Debug)]
pub struct Place {
    /// With `..` and symlinks resolved.
    pub path: PathBuf,
    /// Whether the call may change something there.
    pub changes: bool,
}

impl Place {
    /// Whether it matters which of two calls comes first.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.changes || other.changes) && (self.path.starts_with(&other.path) || other.path.starts_with(&self.path))
    }
}

/// What a tool knows of a call before it runs. The file tools and `run_command` have one.
pub trait Scoping: Send + Sync {
    /// Says why `scope` means nothing to this tool.
    fn check(&self, scope: &str) -> Result<(), String>;

    /// Whether all that the call does is within `scopes`. In doubt, it is not.
    fn is_within(&self, arguments: &Value, scopes: &[&str]) -> bool;

    /// As `is_within`, but a tool that leaves out by itself what is beyond its session's limits may always start.
    fn may_start(&self, arguments: &Value, scopes: &[&str]) -> bool {
        self.is_within(arguments, scopes)
    }

    /// The denial among `rules` that the call falls under. In doubt, it does.
    fn denial(&self, arguments: &Value, rules: &Rules) -> Option<String>;

    /// What follows the list of scopes, for a model whose call was outside them.
    fn advice(&self) -> &'static str {
        ""
    }

    /// Where the call works.
    fn place(&self, arguments: &Value, access: &Access) -> Option<Place>;

    /// The effect of a call by a session with `access`, if that is not the tool's own.
    fn effect(&self, _access: &Access) -> Option<Effect> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_with_a_scope_forbids_each_call_of_a_tool_that_takes_no_scopes() {
        let mut rules = Rules::default();
        rules.deny(&["pay(large)".into()]);
        assert_eq!(rules.objection("pay", None, &Value::Null).as_deref(), Some("a rule denies `pay`"));
        assert_eq!(rules.objection("read", None, &Value::Null), None);
    }

    #[test]
    fn two_places_conflict_if_one_is_within_the_other_and_either_changes() {
        let place = |path: &str, changes| Place { path: path.into(), changes };
        for (one, other, expected) in [
            (place("/a", false), place("/a/b", true), true),
            (place("/a", false), place("/a/b", false), false),
            (place("/a", true), place("/ab", true), false),
        ] {
            assert_eq!([one.conflicts_with(&other), other.conflicts_with(&one)], [expected; 2]);
        }
    }
}
