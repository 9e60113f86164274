//! Finds a limit on tools that was not read as one: misspelt, nested, or lost in a description.

use super::entries::{Entry, Key, folded};
use super::front_matter::Document;
use super::rule::{bare_words, is_tool_word};
use crate::postures::aliases::Aliases;

const COLONS: [char; 3] = [':', '：', '='];
const MAX_KEY_BYTES: usize = 40;
const DENYING: [&str; 12] = [
    "disal",
    "disab",
    "deny",
    "denie",
    "blocked",
    "blocklist",
    "blocktool",
    "blacklist",
    "forbid",
    "exclu",
    "banned",
    "notallow",
];

/// The line of the first. A lost list of grants does not count beside one that was read, but a lost denial does.
pub(super) fn limit(document: &Document, entries: &[Entry], aliases: &Aliases) -> Option<u64> {
    let has_allowed = entries.iter().any(|entry| entry.key.allows());
    let is_read = |number| entries.iter().any(|entry| entry.line == number && entry.key.is_list());
    // The body is prose, so only what is spelt as a key counts there.
    let overflow = document.overflow().filter(|(_, line)| {
        line.starts_with(|first: char| first.is_ascii_lowercase()) || line.starts_with("DisallowedTools")
    });
    // What stands under one of these keys is no limit of its own, or is read as that key's.
    let is_nested = |number| {
        let above = entries.iter().rfind(|entry| entry.line <= number);
        above.is_some_and(|it| matches!(it.key, Key::Permissions | Key::OutputSchema) && it.value.is_some())
    };
    let lines: Vec<_> = document.head().filter(|&(number, _)| !is_nested(number)).chain(overflow).collect();
    lines.iter().enumerate().find_map(|(index, &(number, line))| {
        let is_comment = line.trim_start().starts_with('#');
        let below = lines.get(index + 1).map_or("", |(_, line)| line);
        let starts_list = |rest: &str| starts_list(if rest.trim().is_empty() { below } else { rest }, aliases);
        let is_missed = |(key, rest, is_own_line): (&str, &str, bool)| {
            let key = folded(key);
            let is_near = |word: &str| {
                let slips = word.len() / 5;
                key.len().abs_diff(word.len()) <= slips && strsim::damerau_levenshtein(&key, word) <= slips
            };
            let denies = DENYING.iter().any(|part| key.contains(part))
                || is_near("disallowedtools") && !key.starts_with("allow");
            let is_about_tools =
                key.contains("tools") || ["tools", "allowedtools", "disallowedtools"].into_iter().any(is_near);
            let is_limit = is_own_line && is_about_tools || (denies || key.contains("tool")) && starts_list(rest);
            let is_stray = is_own_line && entries.iter().all(|entry| entry.line != number);
            let restricts = match Key::of(&key) {
                Key::Mode => ["plan", "readonly", "true"].contains(&&*folded(rest)),
                Key::Permissions => {
                    rest.contains("deny")
                        || (rest.trim().is_empty() && below.contains(':') && line.contains("permission"))
                }
                _ => false,
            };
            (is_stray && restricts) || is_limit && (denies || !has_allowed) && Key::of(&key) != Key::GrantTools
        };
        let may_count = |(key, ..): &(&str, &str, bool)| key.len() <= MAX_KEY_BYTES;
        (!is_comment && !is_read(number) && keys(line).filter(may_count).any(is_missed)).then_some(number)
    })
}

/// Each part of `line` that could be a key, what follows it, and whether it starts the line and has a colon.
fn keys(line: &str) -> impl Iterator<Item = (&str, &str, bool)> {
    let first = line.split_once(COLONS).filter(|(key, _)| key.split_whitespace().count() <= 2);
    let (word, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((line, ""));
    let within = line.match_indices(COLONS).filter_map(|(at, colon)| {
        let key =
            line[..at].trim_end().rsplit(|letter: char| letter.is_whitespace() || COLONS.contains(&letter)).next();
        Some((key?, &line[at + colon.len()..], false))
    });
    first.map(|(key, rest)| (key, rest, true)).into_iter().chain([(word, rest, false)]).chain(within)
}

/// Whether `text` starts with the name of a tool, or with an empty list.
fn starts_list(text: &str, aliases: &Aliases) -> bool {
    let start = &text[..text.floor_char_boundary(MAX_KEY_BYTES)];
    start.trim_start().starts_with("[]") || bare_words(start).next().is_some_and(|word| is_tool_word(word, aliases))
}
