//! The authority that an agent file asks for: its tools, and the agents that it may start.

use std::collections::{BTreeMap, BTreeSet};

use depute_messages::posture::{Allowed, Delegates, Fields};
use depute_messages::{CapabilitySet, Name, rule};

use super::entries::{Entry, Key};
use super::front_matter::Document;
use super::list::{List, is_joiner, split};
use super::rule::{FOREIGN, Rule, bare_words, is_tool_word};
use super::{Diagnostics, Problem, missed, permissions};
use crate::mcp_names;
use crate::postures::aliases::{Aliases, RUN, built_in, takes_scope, with_scope};

/// What a list grants.
#[derive(Default)]
struct Grant {
    inherits: bool,
    /// Names and rules.
    tools: CapabilitySet,
    expected: BTreeMap<Name, BTreeSet<Name>>,
    all_agents: bool,
    agents: Option<CapabilitySet>,
}

pub(super) fn authorise(
    fields: &mut Fields,
    document: &Document,
    entries: &[Entry],
    aliases: &Aliases,
    notes: &mut Diagnostics,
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
        fields.grant(&self::grant(*line, list, aliases, notes).tools);
    }
    if let Some(line) = missed::limit(document, entries, aliases) {
        let way_out = "give it an unindented line of the front matter, as `tools:` or `disallowedTools:`";
        notes.warn(line, format!("this line may be meant to limit the tools, so the agent gets none; {way_out}"));
        grant = Grant::default();
        fields.grant(&CapabilitySet::new());
    }
    if let Some((line, List { has_odd_part: true, .. })) = disallowed {
        return Err(notes.problem(line, "`disallowedTools` must be names, as in `Write, Edit`"));
    }
    let mut denied = CapabilitySet::new();
    let switched_off = allowed.iter().map(|(line, list)| (line, &list.switched_off));
    for (line, items) in disallowed.iter().map(|(line, list)| (line, &list.items)).chain(switched_off) {
        for item in items.iter().flat_map(|item| denials(item, aliases)) {
            deny(*line, &Rule::of(item), &mut grant, &mut denied, aliases, notes);
        }
    }

    fields.tools_are_optional = true;
    fields.deny(&denied);
    if grant.inherits {
        fields.allowed_tools = Allowed::Inherit;
    } else {
        let tools = grant.tools.iter().filter(|rule| !fields.denied.covers(rule::parts(rule).0)).cloned().collect();
        fields.allow(&tools);
    }
    fields.expected_tools = grant.expected;
    fields.delegates = match grant.agents {
        _ if grant.all_agents => Delegates::All,
        None if grant.inherits => Delegates::Unset,
        agents => Delegates::Named(agents.unwrap_or_default()),
    };
    permissions::narrow(fields, entries, aliases, notes);
    Ok(())
}

/// The list under `key`, and its line.
fn list(entries: &[Entry], key: Key, notes: &Diagnostics) -> Result<Option<(u64, List)>, Problem> {
    let mut given = entries.iter().filter(|entry| entry.key == key);
    let Some(entry) = given.next() else { return Ok(None) };
    if let Some(again) = given.find(|again| again.raw.trim() != entry.raw.trim()) {
        return Err(notes.problem(again.line, format!("`{}` is also on line {}; keep one", again.written, entry.line)));
    }
    let list = List::of(entry).map_err(|why| notes.problem(entry.line, format!("`{}` {why}", entry.written)))?;
    Ok(Some((entry.line, list)))
}

/// The rules in one item of a denial, such as `Write|Edit`.
fn denials<'a>(item: &'a str, aliases: &Aliases) -> Vec<&'a str> {
    if aliases.has(Rule::of(item).name) {
        return vec![item];
    }
    split(item, is_joiner).unwrap_or_default()
}

fn grant(line: u64, list: &List, aliases: &Aliases, notes: &mut Diagnostics) -> Grant {
    let are_names = |words: &Vec<&str>| words.iter().all(|word| Rule::of(word).is_known(aliases));
    let spaced = |item| split(item, char::is_whitespace).filter(are_names).unwrap_or_else(|| vec![item]);
    let items: Vec<&str> = list.items.iter().map(String::as_str).flat_map(spaced).collect();
    let mut grant = Grant::default();
    // There is no telling how far an exclusion reaches: to `Edit` too, in `no Write, Edit`?
    let exclusion = items.iter().find(|item| Rule::of(item).may_exclude(aliases));
    let doubt = exclusion.map(|item| format!("`{item}` may be meant to exclude tools"));
    if let Some(doubt) = doubt.or(list.has_odd_part.then(|| "a part of it is not a name".to_owned())) {
        let way_out = "write names alone, as in `Read, Grep`, and exclude with `disallowedTools`";
        notes.warn(line, format!("this list grants nothing, since {doubt}; {way_out}"));
        return grant;
    }
    if list.is_blank {
        notes.warn(line, "this list is blank, so it grants nothing; write `[]` for none, or `*` for all");
    }
    for item in items {
        let rule = Rule::of(item);
        let tools = aliases.in_agent(rule.name);
        let may_be_missing = match &tools {
            Some(tools) => tools.iter().any(|tool| &**tool == RUN),
            None => !rule.is_everything() && !rule.is_about_agents(),
        };
        if may_be_missing {
            grant.expected.insert(rule.name.into(), tools.iter().flatten().cloned().collect());
        }
        match (tools, rule.scope) {
            (Some(tools), scope) if scope.is_none() || tools.iter().all(|tool| takes_scope(tool)) => {
                grant
                    .tools
                    .extend(tools.iter().flat_map(|tool| rule.scopes(tool).into_iter().map(|it| with_scope(tool, it))));
            }
            (Some(_), _) => notes.warn(line, format!("`{item}` cannot be enforced, so it grants nothing")),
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

fn deny(
    line: u64,
    rule: &Rule,
    grant: &mut Grant,
    denied: &mut CapabilitySet,
    aliases: &Aliases,
    notes: &mut Diagnostics,
) {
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
        for tool in tools.iter().map(|tool| mcp_names::covering(tool)).chain(built_in(name).map(Into::into)) {
            if takes_scope(&tool) {
                denied.extend(rule.scopes(&tool).into_iter().map(|scope| with_scope(&tool, scope)));
                continue;
            }
            if let Some(scope) = rule.scope {
                notes.warn(line, format!("`{name}({scope})` cannot be enforced, so all of `{tool}` is denied"));
            }
            denied.extend([tool]);
        }
    } else if bare_words(name).any(|word| word != name && is_tool_word(word, aliases)) {
        // As in `Write/Edit` and `!Write`.
        bare_words(name).for_each(|word| deny(line, &Rule::of(word), grant, denied, aliases, notes));
    } else {
        denied.extend([name]);
        if !rule.is_one_of(&FOREIGN) {
            notes.warn(line, format!("`{name}` has no counterpart, so it denies only a tool of that very name"));
        }
    }
}
