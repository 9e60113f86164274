//! The items of a list of tools, in each of the forms that people write one.

use serde_json::Value;

use super::entries::Entry;
use super::rule::bare_words;

const MAX_ITEMS: usize = 1024;

#[derive(Default)]
pub(super) struct List {
    pub(super) items: Vec<String>,
    /// The names that are set to `false`, where the list is a map.
    pub(super) switched_off: Vec<String>,
    /// Whether a part of it has a form with no meaning here.
    pub(super) has_odd_part: bool,
    pub(super) is_blank: bool,
}

impl List {
    /// The error is what follows the key's name in a message.
    pub(super) fn of(entry: &Entry) -> Result<Self, String> {
        let unreadable = || "cannot be read; write it on one line, as in `Read, Grep, Agent(a, b)`".to_owned();
        // To YAML, `!Write` is a tag, which it drops.
        let mut words = entry.raw.lines().flat_map(|line| uncommented(line).split([' ', '\t', '[', ',']));
        let value = entry.value.as_ref().filter(|_| !words.any(|word| word.starts_with('!')));
        let mut list = Self { is_blank: value == Some(&Value::Null), ..Self::default() };
        // The parts are joined again, since YAML cuts `[Agent(a, b)]` at its comma.
        let mut parts = Vec::new();
        match value {
            None => parts.push(from_raw(&entry.raw).ok_or_else(unreadable)?),
            Some(Value::Array(values)) => values.iter().for_each(|value| list.take(value, &mut parts)),
            Some(value) => list.take(value, &mut parts),
        }
        let joined = parts.join(",");
        let items = split(&joined, |letter| matches!(letter, ',' | '\n' | ';' | '，')).ok_or_else(unreadable)?;
        let words = items.iter().flat_map(|item| item.split(|letter| letter == ',' || is_joiner(letter)));
        let names = words.filter(|word| !word.is_empty()).map(|word| bare_words(word).count().max(1));
        if names.sum::<usize>() + list.switched_off.len() > MAX_ITEMS {
            return Err(format!("has over {MAX_ITEMS} names; use `mcp__<server>__*` for all of a server's tools"));
        }
        list.items = items.into_iter().map(str::to_owned).collect();
        Ok(list)
    }

    fn take(&mut self, value: &Value, parts: &mut Vec<String>) {
        match value {
            Value::Null => {}
            Value::String(text) => parts.push(text.clone()),
            Value::Object(switches) => {
                for (name, switch) in switches {
                    match switch {
                        Value::Bool(true) => parts.push(name.clone()),
                        Value::Bool(false) => self.switched_off.push(name.clone()),
                        _ => self.has_odd_part = true,
                    }
                }
            }
            _ => self.has_odd_part = true,
        }
    }
}

/// Whether it may stand between the names of one item.
pub(super) fn is_joiner(letter: char) -> bool {
    letter.is_whitespace() || "|&+、".contains(letter)
}

fn uncommented(line: &str) -> &str {
    line.split(" #").next().map(str::trim).filter(|line| !line.starts_with('#')).unwrap_or_default()
}

/// A list that is not YAML, such as a bare `*`, as names between commas. `None` if it may be something else.
fn from_raw(raw: &str) -> Option<String> {
    let mut lines: Vec<&str> = Vec::new();
    for (index, line) in raw.lines().enumerate() {
        let is_unindented = index > 0 && line.starts_with(char::is_alphabetic);
        let line = uncommented(line);
        let are_names =
            line.split(',').all(|item| item.split('(').next().is_some_and(|name| !name.trim().contains(' ')));
        let is_wrapped = are_names && lines.last().is_some_and(|above| above.ends_with([',', '[']));
        let is_prose = is_unindented && !is_wrapped;
        if is_prose || split(line, |letter| letter == ':').is_some_and(|parts| parts.len() > 1 && line.contains(": ")) {
            return None;
        }
        if !line.is_empty() {
            lines.push(line.strip_prefix("- ").unwrap_or(line));
        }
    }
    let text = lines.join("\n");
    let text = text.trim();
    let text = if let Some(opened) = text.strip_prefix('[') { opened.strip_suffix(']')? } else { text };
    let is_whole = text.matches('"').count() % 2 == 0 && !text.contains(['[', ']', '{', '}']);
    is_whole.then(|| text.to_owned())
}

/// Splits outside parentheses, and trims quotes. `None` if the parentheses do not pair.
pub(super) fn split(text: &str, is_gap: fn(char) -> bool) -> Option<Vec<&str>> {
    let (mut depth, mut paired) = (0_usize, true);
    let parts = text.split(|letter| {
        match letter {
            '(' => depth += 1,
            ')' if depth == 0 => paired = false,
            ')' => depth -= 1,
            _ => {}
        }
        depth == 0 && is_gap(letter)
    });
    let is_padding = |letter: char| letter.is_whitespace() || "\"'`“”‘’".contains(letter);
    let parts: Vec<&str> = parts.map(|part| part.trim_matches(is_padding)).filter(|part| !part.is_empty()).collect();
    (paired && depth == 0).then_some(parts)
}
