//! What the names of tools in a file stand for.

use std::collections::BTreeMap;

use depute_messages::{CapabilitySet, Name};

use crate::mcp_names;

const BUILT_IN: [(&str, &str); 6] = [
    ("Read", "read_file"),
    ("Grep", "search_files"),
    ("Glob", "find_files"),
    ("LS", "list_dir"),
    ("Write", "write_file"),
    ("Edit", "edit_file"),
];

/// The host's aliases, by their lower-case names.
#[derive(Clone, Debug, Default)]
pub(super) struct Aliases(BTreeMap<String, Vec<Name>>);

impl Aliases {
    pub(super) fn add(&mut self, from: &str, to: &str) {
        self.0.entry(from.trim().to_lowercase()).or_default().push(to.trim().into());
    }

    /// In a YAML posture, a name with no alias is that of a tool.
    pub(super) fn in_posture(&self, names: Vec<String>) -> CapabilitySet {
        names.into_iter().flat_map(|name| self.given(&name).unwrap_or_else(|| vec![name.into()])).collect()
    }

    /// An agent file was written for another program, so a name that is not known here stands for nothing.
    pub(super) fn in_agent(&self, name: &str) -> Option<Vec<Name>> {
        let of_server = name.starts_with("mcp__") && !name.contains(char::is_whitespace);
        let tool =
            || built_in(name).map(Name::from).or_else(|| of_server.then(|| mcp_names::with_our_prefix(name).into()));
        self.given(name).or_else(|| Some(vec![tool()?]))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.given(name).is_some()
    }

    fn given(&self, name: &str) -> Option<Vec<Name>> {
        self.0.get(&name.to_lowercase()).cloned()
    }
}

pub(super) fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.into_iter().find(|&(theirs, ours)| name.eq_ignore_ascii_case(theirs) || name == ours).map(|(_, ours)| ours)
}
