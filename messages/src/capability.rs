//! Authority: the tools and routes that a session holds.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Name;

/// The names of tools and routes, which share one namespace. An array of names converts into one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CapabilitySet(BTreeSet<Name>);

impl CapabilitySet {
    /// A set that holds nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether it holds the tool or route.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// Whether it holds the tool by name or through a pattern.
    ///
    /// A name that ends in `*`, such as `mcp__files__*`, stands for each tool whose name starts with the rest.
    /// `mcp__files` is short for `mcp__files__*`.
    pub fn covers(&self, tool: &str) -> bool {
        self.0.iter().any(|name| stands_for(name, tool))
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The names, in order.
    pub fn iter(&self) -> impl Iterator<Item = &Name> + Clone {
        self.0.iter()
    }
}

/// Whether `name` is that of `tool`, or a pattern that covers it.
pub fn stands_for(name: &str, tool: &str) -> bool {
    if let Some(start) = name.strip_suffix('*') {
        return tool.starts_with(start);
    }
    let is_server = name.strip_prefix("mcp__").is_some_and(|server| !server.contains("__"));
    tool.strip_prefix(name).is_some_and(|rest| rest.is_empty() || is_server && rest.starts_with("__"))
}

impl<T: Into<Name>> FromIterator<T> for CapabilitySet {
    fn from_iter<I: IntoIterator<Item = T>>(names: I) -> Self {
        Self(names.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Name>> Extend<T> for CapabilitySet {
    fn extend<I: IntoIterator<Item = T>>(&mut self, names: I) {
        self.0.extend(names.into_iter().map(Into::into));
    }
}

impl<const N: usize> From<[&str; N]> for CapabilitySet {
    fn from(names: [&str; N]) -> Self {
        names.into_iter().collect()
    }
}

impl<T: Into<Name>> From<Vec<T>> for CapabilitySet {
    fn from(names: Vec<T>) -> Self {
        names.into_iter().collect()
    }
}
