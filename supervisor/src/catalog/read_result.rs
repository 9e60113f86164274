//! The tool with which a model reads and searches a text that was set aside. It has no I/O.

use std::fmt::Write as _;
use std::sync::{Arc, LazyLock};

use depute_messages::tool::ToolSpec;
use depute_messages::{ResultHandle, arguments, text};
use regex::{Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::json;

const NAME: &str = "read_result";
const MAX_PATTERN_BYTES: usize = 1024;
const MAX_REGEX_BYTES: usize = 1 << 20;
/// How much of a long line is shown on each side of the place where a match starts.
const AROUND_MATCH: usize = 300;

static SPEC: LazyLock<Arc<ToolSpec>> = LazyLock::new(|| {
    let purpose = "Reads or searches a text that was set aside as res_…. To give it to another agent, write its \
                   handle in the task or the answer.";
    let parameters = json!({"type": "object", "required": ["handle"], "properties": {
        "handle": {"type": "string"},
        "offset": {"type": "integer", "description": "The byte to start at"},
        "pattern": {"type": "string", "description": "A regular expression, to get only the lines that match"},
    }});
    Arc::new(ToolSpec::new(NAME, purpose, parameters))
});

/// The tool, under a name that none of the `others` has. A host may have a `read_result` of its own.
pub(super) fn spec(others: &[Arc<ToolSpec>]) -> Arc<ToolSpec> {
    let mut spec = SPEC.clone();
    while others.iter().any(|tool| tool.name == spec.name) {
        Arc::make_mut(&mut spec).name = format!("{}_", spec.name).into();
    }
    spec
}

/// The arguments of one call.
#[derive(Deserialize)]
pub(crate) struct Query {
    pub(crate) handle: ResultHandle,
    #[serde(default)]
    offset: usize,
    #[serde(default)]
    pattern: String,
}

impl Query {
    pub(crate) fn parse(raw: &str) -> Result<Self, String> {
        let query = Self::deserialize(arguments::parse(raw, &SPEC.parameters)?);
        query.map_err(|error| format!("an argument is wrong: {}", text::cut(&error.to_string(), 256)))
    }

    /// The same search, from the start of the text of another `handle`. `None` if this query is no search.
    pub(crate) fn continued_in(self, handle: ResultHandle) -> Option<Self> {
        (!self.pattern.is_empty()).then_some(Self { handle, offset: 0, ..self })
    }

    /// What the query asks of `text`, in about `page` bytes. It is empty if no line matches.
    pub(crate) fn answer(&self, text: &str, page: usize) -> Result<String, String> {
        if self.offset > text.len() {
            return Err(format!("the offset is past the end; the text has {} bytes", text.len()));
        }
        let start = text.floor_char_boundary(self.offset);
        let (mut answer, end) = match self.pattern.as_str() {
            "" => {
                let end = text.floor_char_boundary(start.saturating_add(page));
                (text[start..end].to_owned(), end)
            }
            pattern => matching_lines(text, &regex(pattern)?, start, page),
        };
        if end < text.len() {
            let _ = write!(answer, "\n[The text has {} bytes. For more, call again with offset {end}.]", text.len());
        }
        Ok(answer)
    }
}

/// Matches `pattern` in any letter case, both as it is written and as a regular expression, if it is one.
fn regex(pattern: &str) -> Result<Regex, String> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(format!("the pattern is over {MAX_PATTERN_BYTES} bytes; search for a part of it"));
    }
    let build = |source: &str| {
        RegexBuilder::new(source).case_insensitive(true).multi_line(true).crlf(true).size_limit(MAX_REGEX_BYTES).build()
    };
    let literal = regex::escape(pattern);
    build(&format!("{literal}|{pattern}")).or_else(|_| build(&literal)).map_err(|error| error.to_string())
}

/// The lines from the byte `next` on that match, each after its offset, and the offset at which the search stopped.
fn matching_lines(text: &str, regex: &Regex, mut next: usize, page: usize) -> (String, usize) {
    let mut lines = String::new();
    while next < text.len() {
        let Some(at) = regex.find_at(text, next).map(|found| found.start()) else { break };
        if lines.len() >= page {
            return (lines, next);
        }
        let first = text.floor_char_boundary(at.saturating_sub(AROUND_MATCH)).max(next);
        let last = text.floor_char_boundary(at + AROUND_MATCH);
        let start = text[first..at].rfind('\n').map_or(first, |end| first + end + 1);
        next = text[at..last].find('\n').map_or(last, |end| at + end + 1);
        let _ = writeln!(lines, "{start}: {}", text[start..next].trim_end());
    }
    (lines, text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(text: &str, offset: usize, pattern: &str, page: usize) -> Result<String, String> {
        Query { handle: ResultHandle::of(text), offset, pattern: pattern.to_owned() }.answer(text, page)
    }

    /// Each answer, without the note that leads to the next.
    fn pages(text: &str, pattern: &str, page: usize) -> String {
        let (mut all, mut offset) = (String::new(), Some(0));
        while let Some(answer) = offset.map(|offset| ask(text, offset, pattern, page).unwrap()) {
            let (body, note) = answer.split_once("\n[The text has").unwrap_or((&answer, ""));
            offset = note.rsplit_once(' ').map(|(_, number)| number.trim_end_matches(".]").parse().unwrap());
            all += body;
        }
        all
    }

    #[test]
    fn paging_gives_all_of_a_text_and_each_match_once() {
        let text: String = (0..300).map(|line| format!("é🦀 line {line}\r\n")).collect();
        for page in [5, 64, 1001] {
            assert_eq!(pages(&text, "", page), text);
            assert_eq!(pages(&text, "LINE .*7$", page).lines().count(), 30);
            assert_eq!(pages(&text, "x*", page).lines().count(), 300);
        }
        assert!(ask(&text, text.len() + 1, "", 64).unwrap_err().contains("past the end"));
    }

    #[test]
    fn a_pattern_is_also_found_as_it_is_written_and_in_a_text_of_one_long_line() {
        assert_eq!(ask("a\nf(x) costs $3\nb", 0, "F(x) costs $3", 99).unwrap(), "2: f(x) costs $3\n");
        assert_eq!(ask("a\nf(x\nb", 0, "f(", 99).unwrap(), "2: f(x\n");
        assert_eq!(ask("a", 0, "b", 99).unwrap(), "");
        let found = ask(&format!("{0}needle{0}", "é".repeat(50_000)), 0, "needle", 99).unwrap();
        assert!(found.starts_with("99700: é") && found.contains("needle") && found.len() < 700, "{found}");
    }
}
