//! The form that an answer must have, and the check of it. No I/O and no clock.

mod metered;

use std::sync::Arc;

use crate::text;
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;

use self::metered::{Meter, Metered};

/// So many faults are named at once, so that one repair can mend them all.
const FAULTS_NAMED: usize = 8;
/// The work that a verdict may take for each byte of the answer, besides one unit for each byte of the schema.
const WORK_PER_BYTE: usize = 4096;
/// A shorter answer is allowed the work of one of this length.
const SHORT_ANSWER_BYTES: usize = 1024;
/// The work that naming the faults may take. The validator keeps all that it finds, so this bounds its memory too.
const WORK_FOR_FAULTS: usize = 32 << 20;
/// How often one match of a pattern with look-around or back-references may backtrack.
const BACKTRACKS: usize = 100_000;

/// A further check of the JSON text, for what a Rust type demands and its schema does not say.
pub type Decoder = fn(&str) -> Result<(), String>;

/// A JSON Schema, compiled.
pub struct Shape {
    schema: Arc<Value>,
    validator: Validator<Metered<()>>,
    /// The charges for this schema. Its allowance is that for one byte of an answer.
    meter: Meter,
    decoder: Decoder,
}

impl Shape {
    /// Compiles `schema`, or says what is wrong with it. A `$ref` is never fetched.
    pub fn new(schema: Value, decoder: Option<Decoder>) -> Result<Arc<Self>, String> {
        let options = jsonschema::options_for::<Metered<()>>;
        // Patterns match in linear time, unless one of them needs the engine that backtracks.
        let (validator, per_text) = match options().with_pattern_options(PatternOptions::regex()).build(&schema) {
            Ok(validator) => (validator, 0),
            Err(_) => {
                let patterns = PatternOptions::fancy_regex().backtrack_limit(BACKTRACKS);
                let validator = options().with_pattern_options(patterns).build(&schema);
                (validator.map_err(|error| error.to_string())?, WORK_PER_BYTE)
            }
        };
        let meter = Meter { left: WORK_PER_BYTE + schema.to_string().len(), per_text, per_error: largest_not(&schema) };
        Ok(Arc::new(Self { schema: Arc::new(schema), validator, meter, decoder: decoder.unwrap_or(|_| Ok(())) }))
    }

    /// The schema.
    pub fn schema(&self) -> &Arc<Value> {
        &self.schema
    }

    /// The JSON in `answer`, or what is wrong with it. Models like to put it in a code fence.
    pub fn check<'a>(&self, answer: &'a str) -> Result<&'a str, String> {
        let (json, value) = match serde_json::from_str::<Value>(answer) {
            Ok(value) => (answer.trim(), value),
            Err(error) => {
                let parsed = fenced(answer).and_then(|json| Some((json, serde_json::from_str(json).ok()?)));
                parsed.ok_or_else(|| format!("it is not JSON ({error})"))?
            }
        };
        let left = self.meter.left.saturating_mul(json.len().max(SHORT_ANSWER_BYTES));
        match (Meter { left, ..self.meter }).run(&value, |value| self.validator.is_valid(value)) {
            Some(true) => (self.decoder)(json).map(|()| json),
            Some(false) => Err(self.faults(&value)),
            None => Err("it takes too much work to check against the schema; nest it less deeply".to_owned()),
        }
    }

    /// The first faults of a `value` that is not valid, or as much of that as can be found within the allowance.
    fn faults(&self, value: &Value) -> String {
        let meter = Meter { left: WORK_FOR_FAULTS, ..self.meter };
        let named = |fault: ValidationError<'_>| {
            text::cut(&format!("at `{}`: {}", fault.instance_path(), fault.masked()), 256).into_owned()
        };
        let all = |value| Vec::from_iter(self.validator.iter_errors(value).take(FAULTS_NAMED).map(named)).join("; ");
        (meter.run(value, all))
            .or_else(|| meter.run(value, |value| self.validator.validate(value).err().map(named))?)
            .unwrap_or_else(|| "it does not match the schema, and is too large or too deep to say where".to_owned())
    }
}

/// The size of the largest `not` in `schema`. Each error of a `not` has a copy of it.
fn largest_not(schema: &Value) -> usize {
    let members = schema.as_object().into_iter().flat_map(|members| members.values());
    let parts = members.chain(schema.as_array().into_iter().flatten());
    parts.map(largest_not).fold(schema.get("not").map_or(0, metered::size), usize::max)
}

/// All between the first code fence and the last.
fn fenced(text: &str) -> Option<&str> {
    let (inside, _) = text.split_once("```")?.1.rsplit_once("```")?;
    Some(inside.strip_prefix("json").or_else(|| inside.strip_prefix("JSON")).unwrap_or(inside).trim())
}
