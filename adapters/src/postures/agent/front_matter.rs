//! Finds the front matter of a Markdown file, and reads it: as YAML if it is, and else key by key.

use std::collections::BTreeMap;

use serde_json::Value;

use super::entries::{self, Entry, Key};
use super::{Diagnostics, Problem};
use crate::postures::yaml;

const MAX_KEYS: usize = 256;

pub(super) struct Document<'a> {
    /// The line of the opening `---`.
    opened: u64,
    head: &'a str,
    closed: bool,
    pub(super) body: &'a str,
}

impl<'a> Document<'a> {
    /// `None` if `text` does not start with front matter, after any HTML comments.
    pub(super) fn find(text: &'a str) -> Option<Self> {
        let is_fence = |line: &str| line.trim_end().len() >= 3 && line.trim_end().bytes().all(|byte| byte == b'-');
        let mut start = text.trim_start();
        while let Some(comment) = start.strip_prefix("<!--") {
            start = comment.split_once("-->")?.1.trim_start();
        }
        let (_, rest) = start.split_once('\n').filter(|(first, _)| is_fence(first))?;
        let opened = text[..text.len() - start.len()].matches('\n').count() as u64 + 1;
        let mut at = 0;
        for line in rest.split_inclusive('\n') {
            if is_fence(line) {
                return Some(Self { opened, head: &rest[..at], closed: true, body: &rest[at + line.len()..] });
            }
            at += line.len();
        }
        Some(Self { opened, head: rest, closed: false, body: "" })
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed
    }

    /// The lines of the front matter, with their numbers in the file.
    pub(super) fn head(&self) -> impl Iterator<Item = (u64, &'a str)> {
        (self.opened + 1..).zip(self.head.lines())
    }

    /// The lines of the body that would be front matter, had a `---` in the description not closed it early.
    pub(super) fn overflow(&self) -> impl Iterator<Item = (u64, &'a str)> {
        let lines = (self.opened + self.head.lines().count() as u64 + 2..).zip(self.body.lines());
        let lines: Vec<_> = lines.take_while(|(_, line)| !line.starts_with("```")).collect();
        let last_fence = lines.iter().rposition(|(_, line)| line.trim_end() == "---");
        lines.into_iter().take(last_fence.unwrap_or(0))
    }

    pub(super) fn entries(&self, notes: &Diagnostics) -> Result<Vec<Entry>, Problem> {
        let mut by_line = entries::split(self.head());
        if !self.closed {
            // A rule at the top of a page opens nothing.
            if by_line.iter().all(|entry| entry.key == Key::Other) {
                return Ok(Vec::new());
            }
            return Err(notes.problem(self.opened, "the front matter never ends; put a line of `---` after it"));
        }
        let too_many = || notes.problem(self.opened, format!("the front matter has over {MAX_KEYS} keys; remove some"));
        if by_line.len() > MAX_KEYS {
            return Err(too_many());
        }
        match yaml::attempt::<BTreeMap<String, Value>>(notes.file, self.opened, self.head)? {
            Some(map) if map.len() > MAX_KEYS => return Err(too_many()),
            // One unindented example is valid YAML by chance, with its speakers as keys.
            Some(map) if !map.keys().any(|key| entries::is_speaker(key)) => return Ok(self.located(map, by_line)),
            _ => {}
        }
        for entry in by_line.iter_mut().filter(|entry| entry.key != Key::Other) {
            let alone = format!("key: {}\n", entry.raw);
            let map = yaml::attempt::<BTreeMap<String, Value>>(notes.file, entry.line - 1, &alone)?;
            entry.value = map.filter(|map| map.len() == 1).and_then(|mut map| map.remove("key"));
        }
        Ok(by_line)
    }

    /// The entries of valid YAML, each with the line and the text that it has in `by_line`.
    fn located(&self, map: BTreeMap<String, Value>, mut by_line: Vec<Entry>) -> Vec<Entry> {
        let locate = |(key, value): (String, Value)| {
            let found = by_line.iter().position(|entry| entry.written == key).map(|at| by_line.remove(at));
            let line = || self.head().find(|(_, line)| line.starts_with(&key)).map_or(self.opened, |(line, _)| line);
            Entry { value: Some(value), ..found.unwrap_or_else(|| Entry::new(&key, line(), "")) }
        };
        let mut entries: Vec<Entry> = map.into_iter().map(locate).collect();
        entries.sort_by_key(|entry| entry.line);
        entries
    }
}
