//! Turns the tools that a server lists into ours: their names, their effects and their results.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use depute_messages::tool::{Effect, Tool, ToolError};
use depute_messages::{Attachment, Caller, text};
use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock, JsonObject, ResourceContents};
use serde_json::Value;

use super::config::Entry;
use super::server::Server;
use super::{ConfigError, Warning};
use crate::fingerprint::fingerprint;
use crate::mcp_names::{KEPT_BEFORE_HASH, MAX_NAME, plain};

const MAX_SERVER_NAME: usize = 40;
const MAX_DESCRIPTION_BYTES: usize = 4096;
/// In `effects` and `prices`, each tool that is not named.
const OTHERS: &str = "*";

fn prefix(server: &str) -> String {
    format!("mcp__{}__", plain(server))
}

/// Makes sure that `mcp__<server>__*` can match the tools of no other server.
pub(super) fn check_prefixes<'a>(servers: impl Iterator<Item = &'a str>) -> Result<(), ConfigError> {
    let mut prefixes: Vec<_> = servers.map(|server| (prefix(server), server)).collect();
    prefixes.sort();
    for (index, (prefix, server)) in prefixes.iter().enumerate() {
        let why = match prefixes.get(index + 1) {
            _ if !(1..=MAX_SERVER_NAME).contains(&server.chars().count()) => {
                format!("give it a name of 1 to {MAX_SERVER_NAME} characters")
            }
            Some((next, other)) if next.starts_with(prefix) => {
                format!("`{prefix}*` would also grant the tools of `{}`; rename one", other.escape_debug())
            }
            _ => continue,
        };
        return Err(ConfigError::Entry { server: (*server).to_owned(), why });
    }
    Ok(())
}

/// Our name for `tool`, which does not depend on the order of `all`.
fn name(server: &str, tool: &str, all: &BTreeSet<&str>) -> String {
    let stem = plain(tool);
    let mut name = prefix(server) + &stem;
    if name.len() > MAX_NAME || (stem != tool && all.iter().any(|&other| other != tool && plain(other) == stem)) {
        name.truncate(KEPT_BEFORE_HASH);
        name = format!("{name}_{}", &fingerprint(tool)[..8]);
    }
    name
}

/// A warning for each of the entry's two filters that names what the server does not list.
pub(super) fn unmatched(server: &Server, entry: &Entry, listed: &[rmcp::model::Tool]) -> Vec<Warning> {
    let all: BTreeSet<&str> = listed.iter().map(|tool| &*tool.name).collect();
    let filters = [("includeTools", &entry.include_tools), ("excludeTools", &entry.exclude_tools)];
    let warnings = filters.into_iter().filter_map(|(key, names)| {
        let unknown: BTreeSet<&str> =
            names.iter().flatten().map(String::as_str).filter(|it| !all.contains(it)).collect();
        let why = format!("`{key}` names {} to no effect; its tools are: {}", text::list(&unknown), text::list(&all));
        let (server, why) = (server.launch.name.clone(), server.launch.secrets.quote(&why));
        (!unknown.is_empty()).then_some(Warning::UnknownTools { server, why })
    });
    warnings.collect()
}

pub(super) fn adopt(server: &Server, entry: &Entry, listed: Vec<rmcp::model::Tool>) -> Result<Vec<Tool>, String> {
    let all: BTreeSet<&str> = listed.iter().map(|tool| &*tool.name).collect();
    let effects = entry.effects.clone().unwrap_or_default();
    // A misspelt name would leave a tool that the host distrusts running as a read, with nobody asked, or one that costs money free.
    let prices = entry.prices.clone().unwrap_or_default();
    let mut named = effects.keys().map(|name| ("effects", name)).chain(prices.keys().map(|name| ("prices", name)));
    if let Some((key, unknown)) = named.find(|(_, name)| *name != OTHERS && !all.contains(name.as_str())) {
        let why = format!("`{key}` names `{unknown}`, and its tools are: {}", text::list(&all));
        return Err(server.launch.secrets.quote(&why));
    }
    let mut tools = BTreeMap::new();
    for tool in &listed {
        let is_in = |names: &Vec<String>| names.iter().any(|name| *name == tool.name);
        if entry.include_tools.as_ref().is_none_or(is_in) && !entry.exclude_tools.as_ref().is_some_and(is_in) {
            let is_read = tool.annotations.as_ref().and_then(|hints| hints.read_only_hint) == Some(true);
            let hinted = if is_read { Effect::Read } else { Effect::Write };
            let effect = effects.get(&*tool.name).or(effects.get(OTHERS)).copied().unwrap_or(hinted);
            let name = name(&server.launch.name, &tool.name, &all);
            let price = prices.get(&*tool.name).or(prices.get(OTHERS)).map(|price| price.0).unwrap_or_default();
            if tools.insert(name.clone(), wrap(server, &name, tool).effect(effect).price(price)).is_some() {
                return Err(format!("it lists two tools that would be named `{name}`"));
            }
        }
    }
    Ok(tools.into_values().collect())
}

fn wrap(server: &Server, name: &str, tool: &rmcp::model::Tool) -> Tool {
    let description = tool.description.as_deref().or(tool.title.as_deref()).unwrap_or_default();
    // Providers want both keys, even of a tool that takes nothing.
    let mut schema = JsonObject::clone(&tool.input_schema);
    schema.entry("type").or_insert("object".into());
    schema.entry("properties").or_insert(JsonObject::new().into());
    let mut schema = Value::from(schema);
    mend_required(&mut schema);

    let (limit, server, remote) = (server.launch.call, server.clone(), tool.name.clone());
    let run = move |arguments: JsonObject, caller: Caller| {
        let (server, call) = (server.clone(), CallToolRequestParams::new(remote.clone()).with_arguments(arguments));
        async move {
            let result = server.call(call).await?;
            match result.is_error {
                Some(true) => Err(ToolError::from(server.launch.secrets.hide(&text_of(result, &caller)))),
                _ => Ok(text_of(result, &caller)),
            }
        }
    };
    Tool::with_caller(name, &text::cut(description, MAX_DESCRIPTION_BYTES), run).parameters(schema).timeout(limit)
}

/// Some servers write an empty list as `{}`, for which a provider refuses the whole request.
fn mend_required(schema: &mut Value) {
    let Some(keys) = schema.as_object_mut() else { return };
    keys.retain(|key, value| key != "required" || value.is_array());
    for (key, value) in keys {
        match (key.as_str(), value) {
            // The keys of these are names, and one may well be `required`.
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(mend_required);
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(parts)) => {
                parts.iter_mut().for_each(mend_required)
            }
            ("items" | "additionalProperties" | "not", part) => mend_required(part),
            _ => {}
        }
    }
}

/// Whether `json` has the keys of MCP's own blocks of media.
fn has_file(json: &str) -> bool {
    json.contains(r#""mimeType":"#) && (json.contains(r#""data":"#) || json.contains(r#""blob":"#))
}

/// Whether `texts` say all that `structured` does, as the protocol asks of a server.
fn repeat(texts: &[String], structured: &Value) -> bool {
    let is = |text: &String, value: &Value| {
        value.as_str() == Some(text) || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
    };
    // The official SDKs wrap what is no object under one key, and give a list as one text for each item.
    let wrapped = structured.as_object().filter(|keys| keys.len() == 1).and_then(|keys| keys.values().next());
    let are_items =
        |items: &Vec<Value>| items.len() == texts.len() && texts.iter().zip(items).all(|(text, it)| is(text, it));
    texts.iter().any(|text| is(text, structured) || wrapped.is_some_and(|value| is(text, value)))
        || wrapped.and_then(Value::as_array).is_some_and(are_items)
}

/// Images and PDFs are attached, and anything else that is no text is named and left out.
fn text_of(result: CallToolResult, caller: &Caller) -> String {
    let attach = |base64: &str, name: &str| match BASE64_STANDARD_NO_PAD
        .decode(base64.replace(['\r', '\n', '='], ""))
        .map(Attachment::new)
    {
        Ok(Ok(attachment)) => caller.attach(attachment),
        Ok(Err(why)) => format!("[{name} not shown: {why}]"),
        Err(_) => format!("[{name} not shown: it is not in base64]"),
    };
    if result.content.is_empty() {
        return result.structured_content.as_ref().map_or_else(|| "(no content)".to_owned(), Value::to_string);
    }
    // With media, it would be the same again in base64.
    let is_all_text =
        result.content.iter().all(|block| matches!(block, ContentBlock::Text(_) | ContentBlock::ResourceLink(_)));
    let blocks = result.content.into_iter().map(|block| match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::Image(block) => attach(&block.data, &block.mime_type),
        ContentBlock::Audio(block) => format!("[{} not shown]", block.mime_type),
        ContentBlock::ResourceLink(link) => format!("[link to {}]", link.uri),
        ContentBlock::Resource(block) => match block.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            ResourceContents::BlobResourceContents { uri, blob, .. } => attach(&blob, &uri),
            _ => "[a resource, not shown]".to_owned(),
        },
        _ => "[content of an unknown kind, not shown]".to_owned(),
    });
    let mut texts: Vec<String> = blocks.collect();
    let structured = result.structured_content.map(|it| (repeat(&texts, &it), it.to_string()));
    let is_new =
        |(is_repeated, json): &(bool, String)| !is_repeated && json != "{}" && (is_all_text || !has_file(json));
    texts.extend(structured.filter(is_new).map(|(_, json)| json));
    texts.join("\n")
}
