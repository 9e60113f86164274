//! A fact as a line of a journal.

use depute_messages::store::StoreError;
use depute_messages::{Refusal, SessionId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Fact;

const FORMAT: u32 = 1;
/// serde_json writes any depth but reads 127 levels, of which a record takes a few for itself.
const MAX_NESTING: usize = 100;

/// Refuses a `value` with which a record could not be read back.
pub fn check_nesting(what: &str, value: &Value) -> Result<(), Refusal> {
    fn fits(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
            Value::Object(fields) => levels > 0 && fields.values().all(|field| fits(field, levels - 1)),
            _ => true,
        }
    }
    let why = || format!("{what} nests more than {MAX_NESTING} levels, which a journal cannot keep; flatten it");
    fits(value, MAX_NESTING).then_some(()).ok_or_else(|| Refusal::BadArguments(why()))
}

/// One line of a journal.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    v: u32,
    /// Milliseconds of the run's running time, which stands still while nobody owns the run.
    pub at: u64,
    /// The session that it is about.
    pub of: SessionId,
    /// What happened.
    pub fact: Fact,
}

impl Record {
    /// A record in the current format.
    pub fn new(at: u64, of: SessionId, fact: Fact) -> Self {
        Self { v: FORMAT, at, of, fact }
    }

    /// The line that is stored.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a record has no map with keys that are not strings")
    }

    /// Reads one record, or says why it cannot.
    pub fn parse(json: &str) -> Result<Self, StoreError> {
        #[derive(Deserialize)]
        struct Version {
            v: u32,
        }
        let parsed = serde_json::from_str::<Self>(json);
        let format =
            parsed.as_ref().map(|record| record.v).or_else(|_| serde_json::from_str(json).map(|Version { v }| v));
        if let Ok(newer @ 2..) = format {
            let why =
                format!("it has a record of format {newer}, and this depute reads format {FORMAT}; upgrade depute");
            return Err(StoreError::Unreadable(why));
        }
        let why = |error| format!("it has a record that is damaged, or that a newer depute wrote ({error})");
        parsed.map_err(|error| StoreError::Unreadable(why(error)))
    }
}
