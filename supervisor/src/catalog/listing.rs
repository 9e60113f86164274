//! The postures as a model learns of them: the list in the `delegate` tool, and a search for what it leaves out.
//!
//! The list goes out with every request, so its size must not follow the number of postures.

use std::fmt::Write as _;
use std::sync::LazyLock;

use depute_messages::chat::ToolResult;
use depute_messages::tool::ToolSpec;
use depute_messages::{arguments, text};
use serde_json::{Value, json};

use super::delegate_tool::PARAMETERS;
use super::{Catalog, DELEGATE, Route, missing_tools};

/// The name of the tool that searches the postures.
pub(crate) const FIND: &str = "find_postures";

/// For the description and parameters as JSON. The rest of 8 KiB is for what a provider wraps them in.
const TOOL_BYTES: usize = 7680;
const DESCRIPTION_BYTES: usize = 1024;
/// What descriptions are cut to, in turn, before they are left out.
const SHORTER: [usize; 2] = [256, 96];
const PURPOSE: &str = "Hands a task to a child agent and returns its Output. Calls in one turn run together.";

const PAGE: usize = 15;
const FOUND_BYTES: usize = 384;
const QUERY_WORDS: usize = 16;

static FIND_PARAMETERS: LazyLock<Value> = LazyLock::new(|| {
    json!({"type": "object", "properties": {
        "query": {"type": "string", "description": "A few key words, or a name; leave out to list all"},
        "offset": {"type": "integer", "description": "How many matches to skip"},
    }})
});

/// The `delegate` tool, and `find_postures` if the list had to be cut.
pub(crate) fn specs(catalog: &Catalog, reachable: &[&Route]) -> (ToolSpec, Option<ToolSpec>) {
    if let Some(whole) = described(catalog, reachable, "Postures:", DESCRIPTION_BYTES) {
        return (whole, None);
    }
    let heading = format!("Postures ({FIND} tells more of each):");
    let cut = SHORTER.iter().find_map(|&bytes| described(catalog, reachable, &heading, bytes));
    let purpose = "Searches the postures that delegate accepts, by name and description. The best match comes first.";
    (cut.unwrap_or_else(|| named(reachable)), Some(ToolSpec::new(FIND, purpose, FIND_PARAMETERS.clone())))
}

/// Every posture with so many `bytes` of its description, if that fits.
fn described(catalog: &Catalog, reachable: &[&Route], heading: &str, bytes: usize) -> Option<ToolSpec> {
    let mut description = format!("{PURPOSE} {heading}");
    for route in reachable {
        description += &entry(catalog, route, bytes);
        if description.len() > TOOL_BYTES {
            return None;
        }
    }
    let mut parameters = PARAMETERS.clone();
    parameters["properties"]["posture"]["enum"] = reachable.iter().map(|route| &*route.name).collect();
    let fits = json_bytes(&description) + parameters.to_string().len() <= TOOL_BYTES;
    fits.then(|| ToolSpec::new(DELEGATE, description, parameters))
}

/// As many names as fit. There is no `enum`, since it would forbid the rest.
fn named(reachable: &[&Route]) -> ToolSpec {
    let count = reachable.len();
    let mut description = format!("{PURPOSE} There are {count} postures; call {FIND} to choose one. Among them:");
    let mut size = json_bytes(&description) + PARAMETERS.to_string().len();
    for (index, route) in reachable.iter().enumerate() {
        // The two quotes that are counted stand for the separator.
        size += json_bytes(&route.name);
        if size > TOOL_BYTES {
            break;
        }
        description.extend([if index == 0 { " " } else { ", " }, &route.name]);
    }
    ToolSpec::new(DELEGATE, description, PARAMETERS.clone())
}

fn json_bytes(text: &str) -> usize {
    Value::from(text).to_string().len()
}

fn entry(catalog: &Catalog, route: &Route, bytes: usize) -> String {
    let one_line = missing_tools::for_parent(route, catalog).split_whitespace().collect::<Vec<_>>().join(" ");
    format!("\n- {}: {}", route.name, text::cut(&one_line, bytes))
}

/// The result of a call of `find_postures`.
pub(crate) fn find(catalog: &Catalog, reachable: &[&Route], raw: &str) -> ToolResult {
    let arguments = match arguments::parse(raw, &FIND_PARAMETERS) {
        Ok(arguments) => arguments,
        Err(problem) => return ToolResult::error(problem),
    };
    let (query, offset) = (&arguments["query"], &arguments["offset"]);
    let Some(query) = query.as_str().or(query.is_null().then_some("")) else {
        return ToolResult::error("the argument `query` must be a string");
    };
    let Some(offset) = offset.as_u64().or(offset.is_null().then_some(0)) else {
        return ToolResult::error("the argument `offset` must be a whole number, or be left out");
    };
    let (found, offset) = (ranked(reachable, query), usize::try_from(offset).unwrap_or(usize::MAX));
    let mut page = format!("{} of {} postures match.", found.len(), reachable.len());
    page.extend(found.iter().skip(offset).take(PAGE).map(|route| entry(catalog, route, FOUND_BYTES)));
    let next = offset.saturating_add(PAGE);
    if found.is_empty() {
        page += " Try other words, or leave out the query to list all.";
    } else if next < found.len() {
        let _ = write!(page, "\nFor more, call again with offset {next}.");
    }
    ToolResult::ok(page)
}

/// Those that have a word of `query`, best first. A rare word counts for more, and so does one in a name.
fn ranked<'a>(routes: &[&'a Route], query: &str) -> Vec<&'a Route> {
    let query = query.trim().to_lowercase();
    let words = query.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty());
    let words: Vec<&str> = words.take(QUERY_WORDS).collect();
    if words.is_empty() {
        return routes.to_vec();
    }
    let texts: Vec<_> = routes.iter().map(|it| (it.name.to_lowercase(), it.description.to_lowercase())).collect();
    let mut scores: Vec<f64> = texts.iter().map(|(name, _)| if *name == query { f64::INFINITY } else { 0.0 }).collect();
    for word in words {
        let weight = |(name, about): &(String, String)| 2 * u8::from(has(name, word)) + u8::from(has(about, word));
        let weights: Vec<u8> = texts.iter().map(weight).collect();
        let holders = weights.iter().filter(|&&weight| weight > 0).count().max(1);
        let rarity = (routes.len() as f64 / holders as f64).ln() + 0.01;
        scores.iter_mut().zip(weights).for_each(|(score, weight)| *score += rarity * f64::from(weight));
    }
    let mut found: Vec<_> = scores.into_iter().zip(routes).filter(|(score, _)| *score > 0.0).collect();
    found.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    found.into_iter().map(|(_, &route)| route).collect()
}

/// A short word must stand alone, or `go` would find `django`. Scripts without spaces have no such edges.
fn has(text: &str, word: &str) -> bool {
    let stands_alone = || text.split(|it: char| !it.is_ascii_alphanumeric()).any(|other| other == word);
    text.contains(word) && (word.len() > 2 || !word.is_ascii() || stands_alone())
}
