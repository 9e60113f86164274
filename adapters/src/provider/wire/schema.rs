//! JSON Schemas in the forms that providers accept.
//!
//! The core checks arguments and answers against the originals, so a rule may be lost here.

use serde_json::{Map, Value, json};

use super::items;

const BRANCHES: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// OpenAI's limit on the nesting of an enforced schema.
const DEEPEST: usize = 10;

/// A tool's schema with a plain object at the top, which is all that OpenAI and Anthropic take there.
pub(super) fn of_arguments(schema: &Value) -> Value {
    let mut top = schema.as_object().cloned().unwrap_or_default();
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut required: Vec<_> = items(&schema["required"]).cloned().collect();
    for keyword in BRANCHES {
        for branch in items(&schema[keyword]) {
            let target = branch["$ref"].as_str().and_then(|path| schema.pointer(path.strip_prefix('#')?));
            let branch = target.unwrap_or(branch);
            for (name, property) in branch["properties"].as_object().into_iter().flatten() {
                let known = properties.entry(name).or_insert_with(|| property.clone());
                match known.get_mut("anyOf").and_then(Value::as_array_mut) {
                    Some(choices) if property.get("anyOf").is_none() => choices.push(property.clone()),
                    _ => {
                        if known != property {
                            *known = json!({ "anyOf": [known.take(), property] });
                        }
                    }
                }
            }
            for name in items(&branch["required"]).filter(|_| keyword == "allOf") {
                if !required.contains(name) {
                    required.push(name.clone());
                }
            }
        }
    }
    top.retain(|key, _| !BRANCHES.contains(&key.as_str()) && !["$schema", "enum", "not"].contains(&key.as_str()));
    top.insert("type".into(), "object".into());
    top.insert("properties".into(), properties.into());
    if !required.is_empty() {
        top.insert("required".into(), required.into());
    }
    let mut top = Value::Object(top);
    spell_out(&mut top);
    top
}

/// Writes `true` as `{}`, and gives every array its `items`.
fn spell_out(schema: &mut Value) {
    if *schema == true {
        *schema = json!({});
    }
    if has_type(schema, "array") && schema.get("items").is_none() {
        schema["items"] = json!({});
    }
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => named.values_mut().for_each(spell_out),
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(list)) => list.iter_mut().for_each(spell_out),
            ("items", inner) | ("additionalProperties", inner @ Value::Object(_)) => spell_out(inner),
            _ => {}
        }
    }
}

/// What a provider does with a property that is not required.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Optional {
    Allowed,
    /// It has to be made required, which is harmless only if it may be null.
    Refused,
}

/// An answer's schema in the subset that providers enforce, unless that would rule out a sound answer.
pub(super) fn of_answer(schema: &Value, optional: Optional) -> Option<Value> {
    (schema["type"] == "object" && schema.get("anyOf").is_none()).then(|| closed(schema, optional, 0))?
}

fn closed(schema: &Value, optional: Optional, depth: usize) -> Option<Value> {
    let beyond = ["$ref", "allOf", "prefixItems", "patternProperties", "if"];
    if depth > DEEPEST || beyond.iter().any(|keyword| schema.get(keyword).is_some()) {
        return None;
    }
    let inner = |schema: &Value| closed(schema, optional, depth + 1);
    let kept = ["type", "description", "enum"].into_iter();
    let mut result: Map<_, _> = kept.filter_map(|key| Some((key.to_owned(), schema.get(key)?.clone()))).collect();
    if let Some(only) = schema.get("const") {
        result.insert("enum".into(), json!([only]));
    }
    if let Some(choices) = schema.get("anyOf").or(schema.get("oneOf")) {
        result.insert("anyOf".into(), items(choices).map(inner).collect::<Option<_>>()?);
        return schema.get("type").is_none().then(|| result.into());
    }
    if !result.contains_key("type") {
        let all_text = result.get("enum")?.as_array()?.iter().all(Value::is_string);
        result.insert("type".into(), all_text.then_some("string")?.into());
    }
    if has_type(schema, "array") {
        result.insert("items".into(), inner(schema.get("items")?)?);
    }
    if has_type(schema, "object") {
        // A map, whose keys are not known, cannot be closed.
        if schema.get("additionalProperties").is_some_and(|others| *others != false) {
            return None;
        }
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for (name, property) in schema["properties"].as_object()? {
            let is_required = items(&schema["required"]).any(|listed| listed == name);
            if is_required || optional == Optional::Refused {
                required.push((is_required || may_be_null(property)).then(|| name.clone())?);
            }
            properties.insert(name.clone(), inner(property)?);
        }
        if !items(&schema["required"]).all(|name| name.as_str().is_some_and(|name| properties.contains_key(name))) {
            return None;
        }
        result.insert("properties".into(), properties.into());
        result.insert("required".into(), required.into());
        result.insert("additionalProperties".into(), false.into());
    }
    Some(result.into())
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || items(&schema["type"]).any(|listed| listed == name)
}

fn may_be_null(schema: &Value) -> bool {
    has_type(schema, "null") || items(&schema["anyOf"]).chain(items(&schema["oneOf"])).any(may_be_null)
}
