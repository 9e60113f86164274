//! Splits front matter into its keys by the look of each line, which works where YAML does not.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Key {
    Name,
    Description,
    Model,
    Effort,
    MaxTurns,
    Compaction,
    Tools,
    /// What commands and skills call it, and so do agents that were copied from one.
    AllowedTools,
    DisallowedTools,
    GrantTools,
    /// Claude Code's `permissionMode`, and other programs' switches for an agent that only reads.
    Mode,
    /// opencode's rules.
    Permissions,
    OutputSchema,
    DefaultBudget,
    MaxBudget,
    Other,
}

impl Key {
    pub(super) fn of(written: &str) -> Self {
        match &*folded(written) {
            "name" => Self::Name,
            "description" => Self::Description,
            "model" => Self::Model,
            "effort" | "reasoningeffort" => Self::Effort,
            "maxturns" => Self::MaxTurns,
            "compaction" => Self::Compaction,
            "tools" => Self::Tools,
            "allowedtools" | "toolsallowed" => Self::AllowedTools,
            "disallowedtools" => Self::DisallowedTools,
            "granttools" => Self::GrantTools,
            "permissionmode" | "readonly" | "sandboxmode" => Self::Mode,
            "permission" | "permissions" => Self::Permissions,
            "outputschema" => Self::OutputSchema,
            "defaultbudget" => Self::DefaultBudget,
            "maxbudget" => Self::MaxBudget,
            _ => Self::Other,
        }
    }

    /// Whether it lists the tools that the agent may call.
    pub(super) fn allows(self) -> bool {
        matches!(self, Self::Tools | Self::AllowedTools)
    }

    /// Whether a file that has it is taken for an agent. Other pages of Markdown have keys such as `permissions`.
    pub(super) fn marks_agent(self) -> bool {
        use Key::*;
        self.is_list() || matches!(self, Name | Description | Model | MaxTurns | Compaction)
    }

    pub(super) fn is_list(self) -> bool {
        matches!(self, Self::Tools | Self::AllowedTools | Self::DisallowedTools | Self::GrantTools)
    }
}

/// `maxTurns`, `max_turns` and `Max-Turns` are one key.
pub(super) fn folded(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

pub(super) fn is_speaker(key: &str) -> bool {
    matches!(&*folded(key), "user" | "assistant" | "commentary")
}

pub(super) struct Entry {
    pub(super) key: Key,
    pub(super) written: String,
    pub(super) line: u64,
    /// All that follows the colon, up to the next key.
    pub(super) raw: String,
    /// `None` if `raw` is not YAML.
    pub(super) value: Option<Value>,
}

impl Entry {
    pub(super) fn new(written: &str, line: u64, raw: &str) -> Self {
        Self { key: Key::of(written), written: written.to_owned(), line, raw: raw.to_owned(), value: None }
    }

    /// The value as text, whatever YAML would make of it.
    pub(super) fn text(&self) -> String {
        match &self.value {
            Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text.trim().to_owned(),
            Some(Value::Number(number)) if self.key == Key::MaxTurns => number.to_string(),
            _ => {
                let mut lines: Vec<&str> = self.raw.trim().lines().map(str::trim).collect();
                if lines.first().is_some_and(|first| first.len() <= 3 && first.starts_with(['|', '>'])) {
                    lines.remove(0);
                }
                if self.key != Key::Description {
                    lines.truncate(1);
                }
                let text = lines.join("\n");
                let unquoted = ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote));
                // Generated files have `\n` for a line break, quoted or not.
                unquoted.unwrap_or(&text).replace("\\n", "\n").replace("\\\"", "\"").trim().to_owned()
            }
        }
    }
}

pub(super) fn split<'a>(lines: impl Iterator<Item = (u64, &'a str)>) -> Vec<Entry> {
    let lines: Vec<_> = lines.collect();
    // Keys that are all indented alike are as good as unindented.
    let first = lines.iter().map(|(_, line)| *line).find(|line| key_in(line.trim_start()).is_some());
    let margin = first.map_or("", |line| &line[..line.len() - line.trim_start().len()]);
    let last_example_end = lines.iter().rposition(|(_, line)| line.contains("</example>"));
    let mut keys = lines.iter().filter_map(|(_, line)| key_in(line.strip_prefix(margin)?));
    let has_allowed = keys.any(|(key, _)| !is_capital(key) && Key::of(key).allows());

    let mut entries: Vec<Entry> = Vec::new();
    let (mut open, mut description, mut in_example) = (None::<usize>, None, false);
    for (index, &(number, line)) in lines.iter().enumerate() {
        let line = line.strip_prefix(margin).unwrap_or(line);
        in_example &= last_example_end.is_some_and(|end| index <= end);
        let prose = open.filter(|_| open == description).map(|open| &entries[open]);
        match key_in(line)
            .filter(|(key, _)| prose.is_none_or(|prose| !in_example && ends_prose(key, prose, has_allowed)))
        {
            Some((key, rest)) => {
                open = Some(entries.len());
                description = description.or(open.filter(|_| Key::of(key) == Key::Description));
                entries.push(Entry::new(key, number, rest));
            }
            None => {
                // Examples are also put after the last key. Other words after a list stay in it, to be refused there.
                let is_loose = |entry: &Entry| {
                    line.starts_with(|first: char| first == '<' || first.is_alphabetic() && !entry.key.is_list())
                };
                if description.is_some() && open.is_some_and(|open| is_loose(&entries[open])) {
                    open = description;
                }
                if let Some(open) = open {
                    entries[open].raw.extend(["\n", line]);
                }
            }
        }
        if let Some(last_tag) = [line.rfind("<example>"), line.rfind("</example>")].into_iter().flatten().max() {
            in_example = line[last_tag..].starts_with("<example>");
        }
    }
    entries
}

/// The key that starts `line`, and what follows its colon.
fn key_in(line: &str) -> Option<(&str, &str)> {
    let (key, rest) = line.split_once([':', '：'])?;
    let key = key.trim_end().trim_matches(['"', '\'']);
    let is_word = key.starts_with(|first: char| first.is_ascii_alphabetic())
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-');
    let is_spaced = rest.chars().next().is_none_or(char::is_whitespace);
    (is_word && (is_spaced || Key::of(key) != Key::Other)).then(|| (key, rest.trim_start()))
}

fn is_capital(key: &str) -> bool {
    key.starts_with(|first: char| first.is_ascii_uppercase())
}

/// After `description:`, `color:` is a key, and `Context:` and `user:` are more of the description.
///
/// `Tools:` is a key unless the file has its list under a lower-case one.
fn ends_prose(key: &str, description: &Entry, has_allowed: bool) -> bool {
    match Key::of(key) {
        _ if !is_capital(key) => !is_speaker(key),
        Key::Other => false,
        Key::DisallowedTools | Key::MaxTurns => true,
        Key::Mode if folded(key) == "permissionmode" => true,
        key => is_capital(&description.written) || key.allows() && !has_allowed,
    }
}
