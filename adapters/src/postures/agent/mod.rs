//! Agent files: Markdown whose front matter describes an agent, and whose body is its prompt.
//!
//! They were written for other programs, so what has no meaning here is a warning. Doubt about
//! tools never ends in more of them: it ends in none, or in an error.

mod entries;
mod front_matter;
mod list;
mod missed;
mod permissions;
mod rule;
mod tools;

use std::path::Path;

use depute_messages::Budget;
use depute_messages::model::ReasoningEffort;
use depute_messages::posture::Fields;

use self::entries::{Entry, Key};
use self::front_matter::Document;
use super::aliases::Aliases;
use super::schema::{SharedKeys, is_on};
use super::{Problem, within_limit, yaml};

/// How people write that `maxTurns` is to be no limit.
const NO_LIMIT: [&str; 7] = ["unlimited", "no limit", "none", "infinite", "infinity", "inf", "-1"];

/// Keys that only tell another program how to show the agent, or say who made it.
const COSMETIC: [&str; 18] = [
    "argumenthint",
    "author",
    "avatar",
    "category",
    "color",
    "colour",
    "displayname",
    "emoji",
    "hidden",
    "icon",
    "kind",
    "license",
    "metadata",
    "mode",
    "tags",
    "title",
    "userinvocable",
    "version",
];

/// Where the problems of one file go.
struct Diagnostics<'a> {
    file: &'a Path,
    warnings: &'a mut Vec<Problem>,
}

impl Diagnostics<'_> {
    fn warn(&mut self, line: u64, message: impl AsRef<str>) {
        self.warnings.push(self.problem(line, message));
    }

    fn problem(&self, line: u64, message: impl AsRef<str>) -> Problem {
        Problem::new(self.file, Some(line), message)
    }
}

/// The agent in `bytes`, if they hold one.
pub(super) fn read(
    file: &Path,
    bytes: &[u8],
    aliases: &Aliases,
    warnings: &mut Vec<Problem>,
) -> Result<Option<Fields>, Problem> {
    let notes = &mut Diagnostics { file, warnings };
    let (text, _, damaged) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let Some(document) = Document::find(&text) else { return Ok(None) };
    within_limit(file, bytes)?;
    let entries = document.entries(notes)?;
    if entries.iter().all(|entry| !entry.key.marks_agent()) {
        if document.is_closed() {
            notes.warn(1, "its front matter has no `name` or `description`, so it is skipped as no agent");
        }
        return Ok(None);
    }
    if let Some(at) = text.find(char::REPLACEMENT_CHARACTER).filter(|_| damaged) {
        let line = text[..at].matches('\n').count() as u64 + 1;
        notes.warn(line, "some characters cannot be read; save the file as UTF-8");
    }
    warn_of_unused(&entries, notes);

    let get = |key| entries.iter().find(|entry| entry.key == key);
    let text_of = |key| get(key).map(Entry::text).filter(|text| !text.is_empty());
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let model = text_of(Key::Model);
    let inherits_model = model.as_ref().is_some_and(|model| model.eq_ignore_ascii_case("inherit"));
    let mut fields = Fields {
        name: text_of(Key::Name).as_deref().unwrap_or(&stem).into(),
        description: text_of(Key::Description).unwrap_or_default(),
        system: document.body.trim().into(),
        model_role: model.filter(|_| !inherits_model).map(|role| role_of(role).into()),
        inherits_model,
        default_budget: get(Key::MaxTurns).map(|entry| turns(entry, notes)).transpose()?.unwrap_or_default(),
        file: Some(file.to_owned()),
        ..Fields::default()
    };
    fields.model_settings.reasoning_effort = get(Key::Effort).and_then(|entry| effort(entry, notes));
    fields.long_work.compaction = get(Key::Compaction).and_then(|entry| compaction(entry, notes));
    shared_keys(file, &entries)?.map(|keys| keys.apply(file, &mut fields)).transpose()?;
    tools::authorise(&mut fields, &document, &entries, aliases, notes)?;
    Ok(Some(fields))
}

/// The budgets and the schema, read as those of a YAML posture. Each keeps its line, for errors.
fn shared_keys(file: &Path, entries: &[Entry]) -> Result<Option<SharedKeys>, Problem> {
    let (mut text, mut line) = (String::new(), 1);
    for entry in entries {
        let name = match entry.key {
            Key::OutputSchema => "output_schema",
            Key::DefaultBudget => "default_budget",
            Key::MaxBudget => "max_budget",
            _ => continue,
        };
        text += &"\n".repeat(entry.line.saturating_sub(line) as usize);
        text += &format!("{name}: {}\n", entry.raw);
        line = text.lines().count() as u64 + 1;
    }
    (!text.is_empty()).then(|| yaml::parse(file, text.as_bytes())).transpose()
}

/// `Sonnet` is the role `sonnet`, but the full name of a model keeps its letter case.
fn role_of(model: String) -> String {
    if model.chars().all(char::is_alphabetic) { model.to_lowercase() } else { model }
}

/// Other programs have levels that depute lacks, such as a number, and the agent must still load.
fn effort(entry: &Entry, notes: &mut Diagnostics) -> Option<ReasoningEffort> {
    let text = Some(entry.text()).filter(|text| !text.is_empty() && !text.eq_ignore_ascii_case("inherit"))?;
    text.parse().inspect_err(|why| notes.warn(entry.line, format!("`{}` has no effect: {why}", entry.written))).ok()
}

fn compaction(entry: &Entry, notes: &mut Diagnostics) -> Option<bool> {
    let is_on = is_on(&entry.text());
    if is_on.is_none() {
        notes.warn(entry.line, format!("`{}` has no effect: expected on or off", entry.written));
    }
    is_on
}

fn turns(entry: &Entry, notes: &mut Diagnostics) -> Result<Budget, Problem> {
    let text = entry.text();
    match text.parse() {
        Ok(turns @ 1..) => Ok(Budget::new().turns(turns)),
        Err(_) if NO_LIMIT.contains(&&*text.to_lowercase()) => {
            notes.warn(entry.line, "a session always has a limit on turns, so the default applies; give a number");
            Ok(Budget::new())
        }
        Err(_) if !text.is_empty() => Err(notes.problem(entry.line, "`maxTurns` must be a whole number such as 20")),
        _ => Ok(Budget::new()),
    }
}

fn warn_of_unused(entries: &[Entry], notes: &mut Diagnostics) {
    for (index, Entry { key, written, line, .. }) in entries.iter().enumerate() {
        let why = match (key, &*entries::folded(written)) {
            (Key::Other, "hooks" | "mcpservers") => "has no effect: a file never starts a process",
            (Key::Other, key) if COSMETIC.contains(&key) => continue,
            (Key::Mode | Key::Permissions, _) => continue,
            (Key::Other, _) => "is an unknown key, and has no effect",
            _ if entries[..index].iter().any(|earlier| earlier.key == *key) => "is given again; the first counts",
            _ => continue,
        };
        notes.warn(*line, format!("`{written}` {why}"));
    }
}
