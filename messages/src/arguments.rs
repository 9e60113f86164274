//! Reads a model's arguments the way it meant them, where that is plain.

use serde_json::{Map, Value};

use crate::text;

/// Parses `raw` as the arguments that `schema` describes, or says what would work.
pub fn parse(raw: &str, schema: &Value) -> Result<Value, String> {
    let parsed = match raw.trim() {
        "" | "null" => Ok(Value::Object(Map::new())),
        raw => serde_json::from_str(raw),
    };
    let problem = match parsed {
        Ok(mut arguments) => {
            coerce(&mut arguments, schema);
            let absent = |name: &&str| arguments.get(name).is_none();
            match required(schema).find(absent) {
                _ if !arguments.is_object() => "the arguments are not an object".to_owned(),
                Some(name) => format!("the argument `{name}` is missing"),
                None => return Ok(arguments),
            }
        }
        Err(error) => format!("the arguments are not valid JSON ({error})"),
    };
    Err(format!("{problem}; send one JSON object with {}", usage(schema)))
}

/// `arguments` in a line, shortest first and with long strings cut, so that one does not hide the others.
pub fn summary(arguments: &Value) -> String {
    let short = |(name, value): (&String, &Value)| match value {
        Value::String(string) => format!("{}:{}", Value::from(&**name), Value::from(text::cut(string, 160))),
        other => format!("{}:{other}", Value::from(&**name)),
    };
    let mut fields: Vec<String> = arguments.as_object().into_iter().flatten().map(short).collect();
    fields.sort_by_key(String::len);
    text::cut(&format!("{{{}}}", fields.join(",")), 512).into_owned()
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn usage(schema: &Value) -> String {
    let names = schema["properties"].as_object().into_iter().flat_map(Map::keys);
    let optional = names.filter(|name| !required(schema).any(|needed| needed == *name));
    format!("the required keys ({}) and any optional ones ({})", text::list(required(schema)), text::list(optional))
}

fn allows(schema: &Value, kind: &str) -> bool {
    match &schema["type"] {
        Value::Array(kinds) => kinds.iter().any(|allowed| allowed == kind),
        allowed => allowed == kind,
    }
}

/// Changes only what the schema would reject as it stands.
fn coerce(value: &mut Value, schema: &Value) {
    if let Value::String(string) = value
        && !allows(schema, "string")
        && let Ok(inner) = serde_json::from_str::<Value>(string)
    {
        let fits = match inner {
            Value::Number(_) => allows(schema, "number") || allows(schema, "integer"),
            Value::Bool(_) => allows(schema, "boolean"),
            Value::Array(_) => allows(schema, "array"),
            Value::Object(_) => allows(schema, "object"),
            _ => false,
        };
        if fits {
            *value = inner;
        }
    }
    match value {
        Value::Number(number) if allows(schema, "integer") || allows(schema, "number") => {
            const EXACT: f64 = (1_u64 << 53) as f64;
            if let Some(float) = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < EXACT) {
                *number = (float as i64).into();
            }
        }
        Value::Number(number) if allows(schema, "string") => *value = number.to_string().into(),
        Value::Array(items) => items.iter_mut().for_each(|item| coerce(item, &schema["items"])),
        Value::Object(fields) => fields.retain(|name, field| {
            let schema = &schema["properties"][name];
            coerce(field, schema);
            !field.is_null() || schema["type"].is_null() || allows(schema, "null")
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema() -> Value {
        json!({"type": "object", "required": ["path"], "properties": {
            "path": {"type": "string"}, "line": {"type": "integer"}, "all": {"type": ["boolean", "null"]},
            "tags": {"type": "array", "items": {"type": "integer"}}}})
    }

    #[test]
    fn what_is_plainly_meant_is_accepted() {
        for (raw, meant) in [
            (r#"{"path": "7", "line": "7"}"#, json!({"path": "7", "line": 7})),
            (r#"{"path": 2024, "line": 7.0, "all": "true"}"#, json!({"path": "2024", "line": 7, "all": true})),
            (r#"{"path": "a", "line": null, "tags": "[\"1\"]"}"#, json!({"path": "a", "tags": [1]})),
            (r#""{\"path\": \"a\"}""#, json!({"path": "a"})),
        ] {
            assert_eq!(parse(raw, &schema()), Ok(meant));
        }
    }

    #[test]
    fn an_error_says_what_would_work() {
        for (raw, cause) in [(r#"{"path": "a"#, "not valid JSON"), ("", "`path` is missing"), ("[1]", "not an object")]
        {
            let error = parse(raw, &schema()).unwrap_err();
            assert!(error.contains(cause) && error.contains("required keys (path)"), "{error}");
        }
    }
}
