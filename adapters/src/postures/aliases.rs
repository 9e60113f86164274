//! What the names of tools in a file stand for.

use std::collections::BTreeMap;

use depute_messages::{CapabilitySet, Name, rule};

use crate::mcp_names;

const READ: &str = "read_file";
const SEARCH: &str = "search_files";
const FIND: &str = "find_files";
const LIST: &str = "list_dir";
const WRITE: &str = "write_file";
const EDIT: &str = "edit_file";
pub(super) const RUN: &str = "run_command";

/// Each built-in tool, and what Claude Code and then Gemini CLI, Copilot and opencode call it.
const BUILT_IN: [(&str, &[&str]); 7] = [
    (READ, &["Read", "read_many_files", "read/readFile", "readFile", "search/readFile", "view"]),
    (
        SEARCH,
        &[
            "Grep",
            "grep_search",
            "search_file_content",
            "search",
            "codebase",
            "search/codebase",
            "search/textSearch",
            "textSearch",
        ],
    ),
    (FIND, &["Glob", "search", "search/fileSearch", "fileSearch"]),
    (LIST, &["LS", "list", "list_directory", "search/listDirectory", "listDirectory"]),
    (WRITE, &["Write", "edit/createFile", "createFile", "edit/editFiles", "editFiles"]),
    (EDIT, &["Edit", "replace", "edit/editFiles", "editFiles"]),
    (
        RUN,
        &[
            "Bash",
            "run_shell_command",
            "execute",
            "shell",
            "execute/runInTerminal",
            "runInTerminal",
            "runCommands",
            "runCommands/runInTerminal",
        ],
    ),
];

/// The host's aliases, by their lower-case names.
#[derive(Clone, Debug, Default)]
pub(super) struct Aliases {
    given: BTreeMap<String, Vec<Name>>,
    /// Whether a YAML posture may use other programs' names for the built-in tools.
    pub(super) in_yaml: bool,
}

impl Aliases {
    pub(super) fn add(&mut self, from: &str, to: &str) {
        self.given.entry(from.trim().to_lowercase()).or_default().push(to.trim().into());
    }

    /// In a YAML posture, a name with no alias is that of a tool. A rule keeps its scope.
    pub(super) fn in_posture(&self, rules: Vec<String>) -> CapabilitySet {
        let translate = |rule: String| {
            let (name, scope) = rule::parts(&rule);
            let built_in =
                || Some(built_in(name).map(Name::from).collect::<Vec<_>>()).filter(|it| self.in_yaml && !it.is_empty());
            let with_scopes =
                |tool: &str| Vec::from_iter(scopes(tool, scope).into_iter().map(|it| with_scope(tool, it)));
            match self.given(name).or_else(built_in) {
                Some(tools) => tools.iter().flat_map(|tool| with_scopes(tool)).collect(),
                None if takes_scope(name) => with_scopes(name),
                None => vec![rule.into()],
            }
        };
        rules.into_iter().flat_map(translate).collect()
    }

    /// An agent file was written for another program, so a name that is not known here stands for nothing.
    pub(super) fn in_agent(&self, name: &str) -> Option<Vec<Name>> {
        let of_server = name.starts_with("mcp__") && !name.contains(char::is_whitespace);
        let tools = built_in(name).map(Name::from).chain(of_server.then(|| mcp_names::with_our_prefix(name).into()));
        self.given(name).or_else(|| Some(tools.collect::<Vec<_>>()).filter(|tools| !tools.is_empty()))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.given(name).is_some()
    }

    fn given(&self, name: &str) -> Option<Vec<Name>> {
        self.given.get(&name.to_lowercase()).cloned()
    }
}

/// The built-in tools that `name` stands for.
pub(super) fn built_in(name: &str) -> impl Iterator<Item = &'static str> {
    let is_named =
        move |(ours, theirs): &(&str, &[&str])| name == *ours || theirs.iter().any(|it| name.eq_ignore_ascii_case(it));
    BUILT_IN.into_iter().filter(is_named).map(|(ours, _)| ours)
}

/// Whether `word` stands for a built-in tool only by one of its rarer names, such as `search`, which prose has too.
pub(super) fn is_rare_name(word: &str) -> bool {
    let is_usual = BUILT_IN.iter().any(|(ours, theirs)| word == *ours || word.eq_ignore_ascii_case(theirs[0]));
    !is_usual && built_in(word).next().is_some()
}

/// Only the built-in tools give a scope a meaning.
pub(super) fn takes_scope(tool: &str) -> bool {
    BUILT_IN.iter().any(|(ours, _)| *ours == tool)
}

/// The scopes in `written`, or one `None`. People list several, as in `Bash(git diff:*, git log:*)`, and put a path in quotes.
pub(super) fn scopes<'a>(tool: &str, written: Option<&'a str>) -> Vec<Option<&'a str>> {
    let Some(written) = written else { return vec![None] };
    let bare = |scope: &'a str| if tool == RUN { scope.trim() } else { scope.trim().trim_matches(['"', '\'']) };
    // A path's glob has commas of its own in braces.
    written.split(|letter| letter == ',' && (tool == RUN || !written.contains('{'))).map(bare).map(Some).collect()
}

pub(super) fn with_scope(tool: &str, scope: Option<&str>) -> Name {
    scope.map_or_else(|| tool.into(), |scope| format!("{tool}({scope})").into())
}
