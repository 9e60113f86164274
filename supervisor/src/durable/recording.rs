//! A whole run as one JSON document.

use std::collections::{BTreeMap, BTreeSet};
use std::future::ready;
use std::str::FromStr;

use depute_actors::state::{Fact, Record};
use depute_messages::store::{Labels, StoreError};
use depute_messages::{Report, ResultHandle, RunId};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Journal, history};

const FORMAT: u32 = 1;

/// All that a journal has of one run, to keep as a file and to [replay](crate::Runtime::replay).
///
/// `to_string` gives it as JSON, which every later depute can `parse`. It has the run's tasks, transcripts and attachments, and no key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Recording {
    #[serde(deserialize_with = "known_format")]
    format: u32,
    /// The name that the run was given.
    pub name: Option<String>,
    /// Its labels.
    pub labels: Labels,
    /// Its [note](crate::RunBuilder::note).
    pub note: Value,
    /// Its report, when it was exported.
    pub report: Report,
    /// The tools and postures that it held.
    pub capabilities: depute_messages::CapabilitySet,
    records: Vec<Box<RawValue>>,
    /// Attachments, what was set aside, and the conversation that it went on from.
    blobs: BTreeMap<ResultHandle, String>,
}

impl Journal {
    /// The whole of `run`, whether it has ended or not. A map cannot be exported.
    pub async fn export(&self, run: RunId) -> Result<Option<Recording>, StoreError> {
        let Some(stored) = self.read(run).await? else { return Ok(None) };
        if stored.summary.items.is_some() {
            return Err(StoreError::Failed(format!("run {run} is a map, and only a single run can be exported")));
        }
        let lines = self.0.read(run).await?;
        let mut records = lines.iter().map(|json| Record::parse(json)).collect::<Result<Vec<_>, _>>()?;
        let (mut handles, mut capabilities) = (BTreeSet::new(), Default::default());
        history::restore(&mut records, |part| {
            handles.insert(part);
            self.0.read_blob(part)
        })
        .await?;
        for record in records {
            match record.fact {
                Fact::Kept { handle, text: None } => _ = handles.insert(handle),
                Fact::Opened(spec) => {
                    handles.extend(spec.earlier.handles);
                    capabilities = spec.held;
                }
                _ => {}
            }
        }
        let mut blobs = BTreeMap::new();
        for handle in handles {
            blobs.extend(self.0.read_blob(handle).await?.map(|text| (handle, text)));
        }
        let records = lines.into_iter().map(RawValue::from_string).collect::<Result<_, _>>().map_err(unreadable)?;
        let (name, labels) = (stored.summary.name, stored.summary.labels);
        Ok(Some(Recording {
            format: FORMAT,
            name,
            labels,
            note: stored.note,
            report: stored.report,
            capabilities,
            records,
            blobs,
        }))
    }
}

impl Recording {
    /// Its records, with the conversation that it follows in the first.
    pub(crate) async fn records(&self) -> Result<Vec<Record>, StoreError> {
        let mut records = self.records.iter().map(|json| Record::parse(json.get())).collect::<Result<Vec<_>, _>>()?;
        history::restore(&mut records, |part| ready(Ok(self.blobs.get(&part).cloned()))).await?;
        Ok(records)
    }
}

impl std::fmt::Display for Recording {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| std::fmt::Error)?)
    }
}

impl FromStr for Recording {
    type Err = StoreError;

    fn from_str(json: &str) -> Result<Self, StoreError> {
        #[derive(Deserialize)]
        struct Format {
            #[serde(deserialize_with = "known_format", rename = "format")]
            _known: u32,
        }
        // First, since a later format may differ in any other field.
        let json = json.trim_start_matches('\u{feff}');
        serde_json::from_str::<Format>(json).and_then(|_| serde_json::from_str(json)).map_err(unreadable)
    }
}

fn known_format<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        FORMAT => Ok(FORMAT),
        other => Err(D::Error::custom(format!(
            "upgrade depute, since this version reads only format {FORMAT}, and found format {other}"
        ))),
    }
}

fn unreadable(error: serde_json::Error) -> StoreError {
    StoreError::Unreadable(format!("it is no recording of a run that can be read: {error}"))
}
