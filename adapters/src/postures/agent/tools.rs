//! The authority that an agent file asks for: its tools, and the agents that it may start.

use depute_messages::CapabilitySet;
use depute_messages::posture::{Allowed, Delegates, Fields};

use super::entries::{Entry, Key, folded};
use super::front_matter::Document;
use super::list::{List, split};
use super::{Notes, Problem};
use crate::postures::aliases::{Aliases, built_in};

/// Common tools with no counterpart. They tell `Read Bash` from a sentence such as `Read not Write`.
const FOREIGN: [&str; 7] = ["Bash", "MultiEdit", "NotebookEdit", "Skill", "TodoWrite", "WebFetch", "WebSearch"];

/// One item, such as `Read`, `Bash(git:*)` or `Agent(a, b)`.
struct Rule<'a> {
    name: &'a str,
    /// What narrows it. `(*)` does not.
    scope: Option<&'a str>,
}

impl<'a> Rule<'a> {
    fn of(item: &'a str) -> Self {
        match item.strip_suffix(')').and_then(|item| item.split_once('(')) {
            Some((name, scope)) => Self { name: name.trim(), scope: Some(scope.trim()).filter(|scope| *scope != "*") },
            None => Self { name: item, scope: None },
        }
    }

    fn is_one_of(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.name.eq_ignore_ascii_case(name))
    }

    fn is_about_agents(&self) -> bool {
        self.is_one_of(&["Agent", "Task", "delegate"])
    }

    fn is_everything(&self) -> bool {
        self.scope.is_none() && self.is_one_of(&["*", "all", "all tools", "inherit"])
    }

    /// `None` for all.
    fn agents(&self) -> Option<Vec<&'a str>> {
        let names = split(self.scope?, |letter| letter == ',').unwrap_or_default();
        Some(names.into_iter().map(|name| name.strip_suffix(":*").unwrap_or(name)).collect())
    }
}

/// What a list grants.
#[derive(Default)]
struct Grant {
    inherits: bool,
    tools: CapabilitySet,
    all_agents: bool,
    agents: Option<CapabilitySet>,
}

pub(super) fn authorise(
    fields: &mut Fields,
    document: &Document,
    entries: &[Entry],
    aliases: &Aliases,
    notes: &mut Notes,
) -> Result<(), Problem> {
    let allowed = match (list(entries, Key::Tools, notes)?, list(entries, Key::AllowedTools, notes)?) {
        (Some(tools), Some((line, _))) => {
            notes.warn(line, "`allowed-tools` has no effect beside `tools`");
            Some(tools)
        }
        (tools, allowed_tools) => tools.or(allowed_tools),
    };
    let disallowed = list(entries, Key::DisallowedTools, notes)?;
    let passed_on = list(entries, Key::GrantTools, notes)?;

    let mut grant = match &allowed {
        Some((line, list)) => grant(*line, list, aliases, notes),
        None => Grant { inherits: true, ..Grant::default() },
    };
    if let Some((line, list)) = &passed_on {
        fields.grant_tools = self::grant(*line, list, aliases, notes).tools;
    }
    if let Some(line) = missed_limit(document, allowed.is_some(), disallowed.is_some()).filter(|_| grant.inherits) {
        let way_out = "write it unindented in the front matter, as `tools:` or `disallowedTools:`";
        notes.warn(line, format!("this line may be meant to limit the tools, so the agent gets none; {way_out}"));
        grant = Grant::default();
    }
    if let Some((line, List { has_odd_part: true, .. })) = disallowed {
        return Err(notes.problem(line, "`disallowedTools` must be names, as in `Write, Edit`"));
    }
    let switched_off = allowed.iter().map(|(line, list)| (line, &list.switched_off));
    for (line, items) in disallowed.iter().map(|(line, list)| (line, &list.items)).chain(switched_off) {
        for item in items.iter().flat_map(|item| words(item)) {
            deny(*line, &Rule::of(item), &mut grant, &mut fields.denied, aliases, notes);
        }
    }

    fields.tools_are_optional = true;
    fields.allowed_tools = if grant.inherits {
        Allowed::Inherit
    } else {
        Allowed::Named(grant.tools.iter().filter(|tool| !fields.denied.covers(tool)).cloned().collect())
    };
    fields.delegates = match grant.agents {
        _ if grant.all_agents => Delegates::All,
        None if grant.inherits => Delegates::Unset,
        agents => Delegates::Named(agents.unwrap_or_default()),
    };
    Ok(())
}

/// The list under `key`, and its line.
fn list(entries: &[Entry], key: Key, notes: &Notes) -> Result<Option<(u64, List)>, Problem> {
    let mut given = entries.iter().filter(|entry| entry.key == key);
    let Some(entry) = given.next() else { return Ok(None) };
    if let Some(again) = given.find(|again| again.raw.trim() != entry.raw.trim()) {
        return Err(notes.problem(again.line, format!("`{}` is also on line {}; keep one", again.written, entry.line)));
    }
    let list = List::of(entry).map_err(|why| notes.problem(entry.line, format!("`{}` {why}", entry.written)))?;
    Ok(Some((entry.line, list)))
}

fn words(item: &str) -> Vec<&str> {
    split(item, char::is_whitespace).unwrap_or_default()
}

fn grant(line: u64, list: &List, aliases: &Aliases, notes: &mut Notes) -> Grant {
    if list.has_odd_part {
        notes.warn(line, "a part of this list is not a name, and grants nothing; write it as in `Read, Grep`");
    } else if list.is_blank {
        notes.warn(line, "this list is blank, so it grants nothing; write `[]` for none, or `*` for all");
    }
    let is_name = |word: &&str| {
        let rule = Rule::of(word);
        rule.is_about_agents() || rule.is_one_of(&FOREIGN) || aliases.in_agent(rule.name).is_some()
    };
    let mut grant = Grant::default();
    let spaced = |item| Some(words(item)).filter(|words| words.iter().all(is_name)).unwrap_or_else(|| vec![item]);
    for item in list.items.iter().map(String::as_str).flat_map(spaced) {
        let rule = Rule::of(item);
        match (aliases.in_agent(rule.name), rule.scope) {
            (Some(tools), None) => grant.tools.extend(tools),
            (Some(_), Some(_)) => notes.warn(line, format!("`{item}` cannot be enforced, so it grants nothing")),
            _ if rule.is_everything() => grant.inherits = true,
            _ if rule.is_about_agents() => match rule.agents() {
                Some(agents) => grant.agents.get_or_insert_default().extend(agents),
                None => grant.all_agents = true,
            },
            _ => {
                notes.warn(line, format!("`{item}` has no counterpart, and grants nothing; `tool_aliases` can map it"))
            }
        }
    }
    grant
}

fn deny(line: u64, rule: &Rule, grant: &mut Grant, denied: &mut CapabilitySet, aliases: &Aliases, notes: &mut Notes) {
    let name = rule.name;
    if rule.is_everything() {
        *grant = Grant::default();
    } else if rule.is_about_agents() {
        match rule.agents() {
            Some(agents) => denied.extend(agents),
            None => (grant.all_agents, grant.agents) = (false, Some(CapabilitySet::new())),
        }
    } else if let Some(tools) = aliases.in_agent(name) {
        // An alias for `Write` does not make the built-in one any more welcome.
        denied.extend(tools.into_iter().chain(built_in(name).map(Into::into)));
        if let Some(scope) = rule.scope {
            notes.warn(line, format!("`{name}({scope})` cannot be enforced, so all of `{name}` is denied"));
        }
    } else {
        denied.extend([name]);
        if !rule.is_one_of(&FOREIGN) {
            notes.warn(line, format!("`{name}` has no counterpart, so it denies only a tool of that very name"));
        }
    }
}

/// A line that looks like a limit on tools but was not read as one: misspelt, nested, or lost in a description.
fn missed_limit(document: &Document, has_allowed: bool, has_disallowed: bool) -> Option<u64> {
    let is_missed = |line: &str| {
        let Some((key, _)) = line.split_once([':', '：', '=']).filter(|(key, _)| key.len() <= 40) else {
            return false;
        };
        let is_prose = key.trim_start().starts_with('#') || key.split_whitespace().count() > 2;
        let key = folded(key);
        let is_near = |word: &str| strsim::damerau_levenshtein(&key, word) <= word.len() / 5;
        let denies = ["dis", "den", "block", "forbid", "exclu"].iter().any(|start| key.starts_with(start));
        let about_tools =
            key.ends_with("tools") || ["tools", "allowedtools", "disallowedtools"].into_iter().any(is_near);
        let is_read = if denies { has_disallowed } else { has_allowed };
        about_tools && !is_read && !is_prose && Key::of(&key) != Key::GrantTools
    };
    let overflow = document.overflow().filter(|(_, line)| line.starts_with(|first: char| first.is_ascii_lowercase()));
    document.head().chain(overflow).find_map(|(number, line)| is_missed(line).then_some(number))
}
