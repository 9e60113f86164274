//! What an agent file's `permissionMode` and `permission` take away. They never add a tool, and never spare an approval.

use std::collections::BTreeSet;

use depute_messages::posture::{Allowed, Delegates, Fields};
use depute_messages::{CapabilitySet, Name, rule, stands_for};
use serde_json::Value;

use super::Diagnostics;
use super::entries::{Entry, Key, folded};
use crate::mcp_names;
use crate::postures::aliases::{Aliases, RUN, takes_scope, with_scope};

/// What opencode can allow or deny, and depute has no tool for.
const ELSEWHERE: [&str; 11] = [
    "codesearch",
    "doomloop",
    "externaldirectory",
    "lsp",
    "planenter",
    "planexit",
    "skill",
    "todoread",
    "todowrite",
    "webfetch",
    "websearch",
];
/// A denial that is one slip away from one of these counts as that.
const MISSPELT: [&str; 4] = ["edit", "write", "bash", "read"];
const READERS: [&str; 4] = ["read_file", "search_files", "find_files", "list_dir"];
const WRITERS: [&str; 2] = ["write_file", "edit_file"];
/// Stands for the agents that it may start.
const AGENTS: &str = "delegate";
const ANY: &str = "*";

/// One rule, in whichever form it was written.
struct Permission {
    /// A tool or a pattern.
    tool: Name,
    scope: Option<String>,
    allows: bool,
}

pub(super) fn narrow(fields: &mut Fields, entries: &[Entry], aliases: &Aliases, notes: &mut Diagnostics) {
    for entry in entries {
        match entry.key {
            Key::Mode => fields.rules.read_only |= is_read_only(entry, notes),
            Key::Permissions => {
                let mut reader = Reader { aliases, permissions: Vec::new() };
                if entry.value.as_ref().and_then(|value| reader.read(value)).is_some() {
                    apply(fields, &reader.permissions);
                } else {
                    let way_out = "write lines such as `edit: deny` under it";
                    notes.warn(
                        entry.line,
                        format!("`{}` cannot be read, so the agent gets no tools; {way_out}", entry.written),
                    );
                    apply(fields, &[Permission { tool: ANY.into(), scope: None, allows: false }]);
                }
            }
            _ => {}
        }
    }
}

fn is_read_only(entry: &Entry, notes: &mut Diagnostics) -> bool {
    let (text, key) = (entry.text(), &entry.written);
    match &*folded(text.split(" #").next().unwrap_or_default()) {
        "plan" | "readonly" | "true" | "yes" => true,
        "" | "default" | "false" | "no" | "workspacewrite" => false,
        "acceptedits" | "auto" | "bypasspermissions" | "dangerfullaccess" | "delegate" | "dontask" | "manual" => {
            notes.warn(entry.line, format!("`{key}` has no effect: only the host sets approvals"));
            false
        }
        _ => {
            notes.warn(entry.line, format!("`{key}: {text}` is unknown, so the agent may only read"));
            true
        }
    }
}

struct Reader<'a> {
    aliases: &'a Aliases,
    permissions: Vec<Permission>,
}

impl Reader<'_> {
    /// `None` if any part of `value` has no known form.
    fn read(&mut self, value: &Value) -> Option<()> {
        match value {
            // Its lines may have lost their indentation.
            Value::Null => None,
            Value::Array(rules) => rules.iter().try_for_each(|rule| self.listed(rule)),
            Value::Object(keys) => keys.iter().try_for_each(|(key, value)| match value {
                // As in Claude Code's settings: `deny: [Bash(rm:*)]`.
                Value::Array(rules) => rules.iter().try_for_each(|rule| {
                    let (tool, scope) = rule::parts(rule.as_str()?);
                    self.add(tool, scope.unwrap_or(ANY), &key.as_str().into())
                }),
                Value::Object(scopes) => scopes.iter().try_for_each(|(scope, effect)| self.add(key, scope, effect)),
                effect => self.add(key, ANY, effect),
            }),
            effect => self.add(ANY, ANY, effect),
        }
    }

    /// `{action: edit, resource: "*", effect: deny}`, or `{permission: edit, pattern: "*", action: deny}`.
    fn listed(&mut self, rule: &Value) -> Option<()> {
        let keys = rule.as_object()?;
        let [tool, scope, effect] = if keys.contains_key("effect") {
            ["action", "resource", "effect"]
        } else {
            ["permission", "pattern", "action"]
        };
        keys.keys().all(|key| [tool, scope, effect].contains(&key.as_str())).then_some(())?;
        self.add(keys.get(tool)?.as_str()?, keys.get(scope).map_or(Some(ANY), Value::as_str)?, keys.get(effect)?)
    }

    fn add(&mut self, name: &str, scope: &str, effect: &Value) -> Option<()> {
        let effect = effect.as_bool().map(|allows| if allows { "allow" } else { "deny" }).or(effect.as_str())?;
        let effect = ["allow", "ask", "deny"].into_iter().find(|known| effect.trim().eq_ignore_ascii_case(known))?;
        let scope = Some(scope.trim()).filter(|scope| ![ANY, "**"].contains(scope));
        for tool in self.tools(name, effect == "deny") {
            // The host is asked about a write as its policy says. Nobody is ever asked about a read.
            let allows = effect == "allow" || (effect == "ask" && !READERS.contains(&&*tool));
            let is_path = takes_scope(&tool) && &*tool != RUN;
            let scope = scope.map(|scope| if is_path { as_glob(scope) } else { scope.to_owned() });
            self.permissions.push(Permission { tool, scope, allows });
        }
        Some(())
    }

    fn tools(&self, name: &str, is_denial: bool) -> Vec<Name> {
        let mut tools = self.aliases.in_agent(name).unwrap_or_default();
        match &*folded(name) {
            "" => tools.push(ANY.into()),
            "edit" | "multiedit" | "patch" => tools.extend(WRITERS.map(Name::from)),
            "task" | "agent" | "subagent" => tools.push(AGENTS.into()),
            "question" => tools.push("ask_user".into()),
            key if ELSEWHERE.contains(&key) => {}
            key if is_denial
                && tools.is_empty()
                && let Some(meant) = MISSPELT.iter().find(|it| strsim::damerau_levenshtein(key, it) == 1) =>
            {
                return self.tools(meant, true);
            }
            // opencode names an MCP tool `server_tool`, and there is no telling where the server's name ends.
            _ if tools.is_empty() && is_denial => {
                let server = mcp_names::plain(name.split(['_', '*']).next().unwrap_or_default());
                tools.extend([name.into(), format!("mcp__{server}*").into()]);
            }
            _ => {}
        }
        tools
    }
}

/// In opencode, `*` crosses folders.
fn as_glob(pattern: &str) -> String {
    let is_path = pattern.contains('/');
    let steps = pattern.split('/').map(|step| match step {
        "*" if is_path => "**".to_owned(),
        _ if is_path && step.starts_with('*') && step != "**" => format!("**/{step}"),
        _ => step.to_owned(),
    });
    steps.collect::<Vec<_>>().join("/")
}

/// A rule for one tool or scope is an exception to one for all, in whatever order they stand. Of two alike, the denial wins.
fn apply(fields: &mut Fields, permissions: &[Permission]) {
    let whole = |tool: &str| {
        let rules = permissions.iter().filter(|it| &*it.tool == tool && it.scope.is_none());
        rules.map(|it| it.allows).reduce(|one, other| one && other)
    };
    let by_default = whole(ANY).unwrap_or(true) && permissions.iter().all(|it| &*it.tool != ANY || it.allows);
    let mut tools: BTreeSet<&str> = permissions.iter().map(|it| &*it.tool).filter(|tool| *tool != ANY).collect();
    tools.insert(AGENTS);
    let mut allowed = CapabilitySet::new();
    for tool in tools {
        let scopes = |allows| {
            let rules = permissions.iter().filter(move |it| &*it.tool == tool && it.allows == allows);
            rules.filter_map(|it| it.scope.as_deref()).collect::<Vec<_>>()
        };
        let (is_open, only, never) = (whole(tool).unwrap_or(by_default), scopes(true), scopes(false));
        if tool == AGENTS {
            limit_agents(fields, is_open, &only, &never);
        } else if (!is_open && only.is_empty()) || (!takes_scope(tool) && (!is_open || !never.is_empty())) {
            fields.denied.extend([tool]);
        } else {
            allowed.extend([tool]);
            fields.rules.denied.extend(never.into_iter().map(|scope| with_scope(tool, Some(scope))));
            fields.rules.given.extend(only.into_iter().filter(|_| !is_open).map(|scope| with_scope(tool, Some(scope))));
        }
    }
    let is_kept = |tool: &&Name| (by_default || allowed.covers(tool)) && !fields.denied.covers(tool);
    let kept = |tools: &CapabilitySet| tools.iter().filter(is_kept).cloned().collect::<CapabilitySet>();
    fields.grant_tools = kept(&fields.grant_tools);
    match &fields.allowed_tools {
        Allowed::Named(tools) => fields.allowed_tools = Allowed::Named(kept(tools)),
        _ if !by_default => fields.allowed_tools = Allowed::Named(kept(&allowed)),
        _ => {}
    }
    fields.expected_tools.retain(|_, _| by_default);
}

fn limit_agents(fields: &mut Fields, is_open: bool, only: &[&str], never: &[&str]) {
    fields.denied.extend(never.iter().copied());
    fields.delegates = match &fields.delegates {
        Delegates::All if !is_open => Delegates::Named(only.iter().copied().collect()),
        Delegates::Named(agents) if !is_open => Delegates::Named(
            agents.iter().filter(|agent| only.iter().any(|it| stands_for(it, agent))).cloned().collect(),
        ),
        Delegates::Unset if !is_open => Delegates::Named(CapabilitySet::new()),
        other => other.clone(),
    };
}
