//! One item of a list of tools.

use super::list::split;
use crate::postures::aliases::{Aliases, is_rare_name, scopes};

/// Common tools with no counterpart. They tell `Read WebFetch` from a sentence such as `Read not Write`.
pub(super) const FOREIGN: [&str; 6] = ["MultiEdit", "NotebookEdit", "Skill", "TodoWrite", "WebFetch", "WebSearch"];

const NEGATIONS: [&str; 10] =
    ["but", "except", "exclude", "excluding", "minus", "never", "no", "nor", "not", "without"];

/// One item, such as `Read`, `Bash(git:*)` or `Agent(a, b)`.
pub(super) struct Rule<'a> {
    pub(super) name: &'a str,
    /// What narrows it. `(*)` does not.
    pub(super) scope: Option<&'a str>,
}

impl<'a> Rule<'a> {
    pub(super) fn of(item: &'a str) -> Self {
        match item.strip_suffix(')').and_then(|item| item.split_once('(')) {
            Some((name, scope)) => Self { name: name.trim(), scope: Some(scope.trim()).filter(|scope| *scope != "*") },
            None => Self { name: item, scope: None },
        }
    }

    pub(super) fn is_one_of(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.name.eq_ignore_ascii_case(name))
    }

    pub(super) fn is_about_agents(&self) -> bool {
        self.is_one_of(&["Agent", "Task", "delegate"])
    }

    pub(super) fn is_everything(&self) -> bool {
        self.scope.is_none() && self.is_one_of(&["*", "all", "all tools", "inherit"])
    }

    /// Whether it is about agents, or a tool that is known here or elsewhere.
    pub(super) fn is_known(&self, aliases: &Aliases) -> bool {
        self.is_about_agents() || self.is_one_of(&FOREIGN) || aliases.in_agent(self.name).is_some()
    }

    /// Whether it may take tools away from the rest of its list, as `!Write` and `all but Write` do.
    pub(super) fn may_exclude(&self, aliases: &Aliases) -> bool {
        let is_telling = |word| is_tool_word(word, aliases) || Rule::of(word).is_one_of(&NEGATIONS);
        let is_signed = self.name.is_empty() || self.name.starts_with(['!', '-', '–', '~', '^']);
        !self.is_known(aliases) && (is_signed || bare_words(self.name).any(is_telling))
    }

    pub(super) fn scopes(&self, tool: &str) -> Vec<Option<&'a str>> {
        scopes(tool, self.scope)
    }

    /// `None` for all.
    pub(super) fn agents(&self) -> Option<Vec<&'a str>> {
        let names = split(self.scope?, |letter| letter == ',').unwrap_or_default();
        Some(names.into_iter().map(|name| name.strip_suffix(":*").unwrap_or(name)).collect())
    }
}

/// Whether `word`, from a phrase, is sure to mean a tool.
pub(super) fn is_tool_word(word: &str, aliases: &Aliases) -> bool {
    Rule::of(word).is_known(aliases) && (aliases.has(word) || !is_rare_name(word))
}

/// The words of `text` that could be names, without the signs around them.
pub(super) fn bare_words(text: &str) -> impl Iterator<Item = &str> {
    let is_sign = |letter: char| !letter.is_ascii_alphanumeric();
    let words = text.split(move |letter| is_sign(letter) && !"_-.*".contains(letter));
    let words = words.map(move |word| match word.trim_start_matches(is_sign) {
        pattern if pattern.starts_with("mcp__") => pattern,
        word => word.trim_end_matches(is_sign),
    });
    words.filter(|word| !word.is_empty())
}
