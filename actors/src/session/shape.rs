//! The form that an answer must have, and the check of it. No I/O and no clock.

use std::sync::Arc;

use depute_messages::text;
use jsonschema::Validator;
use serde_json::Value;

/// So many faults are named at once, so that one repair can mend them all.
const FAULTS_NAMED: usize = 8;

/// A further check of the JSON text, for what a Rust type demands and its schema does not say.
pub type Decoder = fn(&str) -> Result<(), String>;

/// A JSON Schema, compiled.
pub struct Shape {
    schema: Arc<Value>,
    validator: Validator,
    decoder: Decoder,
}

impl Shape {
    /// Compiles `schema`, or says what is wrong with it. A `$ref` is never fetched.
    pub fn new(schema: Value, decoder: Option<Decoder>) -> Result<Arc<Self>, String> {
        let validator = jsonschema::validator_for(&schema).map_err(|error| error.to_string())?;
        Ok(Arc::new(Self { schema: Arc::new(schema), validator, decoder: decoder.unwrap_or(|_| Ok(())) }))
    }

    /// The schema.
    pub fn schema(&self) -> &Arc<Value> {
        &self.schema
    }

    /// The JSON in `answer`, or what is wrong with it. Models like to put it in a code fence.
    pub(super) fn check<'a>(&self, answer: &'a str) -> Result<&'a str, String> {
        let (json, value) = match serde_json::from_str::<Value>(answer) {
            Ok(value) => (answer.trim(), value),
            Err(error) => {
                let parsed = fenced(answer).and_then(|json| Some((json, serde_json::from_str(json).ok()?)));
                parsed.ok_or_else(|| format!("it is not JSON ({error})"))?
            }
        };
        let faults: Vec<String> = (self.validator.iter_errors(&value).take(FAULTS_NAMED))
            .map(|fault| text::cut(&format!("at `{}`: {}", fault.instance_path(), fault.masked()), 256).into_owned())
            .collect();
        if !faults.is_empty() {
            return Err(faults.join("; "));
        }
        (self.decoder)(json).map(|()| json)
    }
}

/// All between the first code fence and the last.
fn fenced(text: &str) -> Option<&str> {
    let (inside, _) = text.split_once("```")?.1.rsplit_once("```")?;
    Some(inside.strip_prefix("json").or_else(|| inside.strip_prefix("JSON")).unwrap_or(inside).trim())
}
