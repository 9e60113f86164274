//! The records of a map. Journals store them under the names of these variants and fields, so none is renamed.

use std::sync::Arc;

use depute_actors::state::Record;
use depute_messages::inbox::Item;
use depute_messages::output::{Output, Status};
use depute_messages::store::{Store, StoreError};
use depute_messages::{Budget, Name, Problems, ResultHandle, RunId, RunProblem, SessionId, Usage, Write};
use futures_util::{Stream, TryStreamExt, future, stream};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// The index under which the reduce step runs as one more item.
pub(crate) const REDUCE: u64 = u64::MAX;
const PAGE: usize = 256;

/// How one item of a map ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MapResult {
    /// Its place in the input, from 0.
    pub index: u64,
    /// The key that it was given.
    pub key: String,
    /// Its `Output`. One that was refused is an error with the reason.
    pub output: Output,
    /// The bill of its subtree.
    pub usage: Usage,
    /// The writes of its subtree.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<Write>,
}

/// What the host asked of a map.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct MapSpec {
    /// Stands for the host, in records that are about no item.
    pub(crate) root: SessionId,
    pub(crate) limits: Budget,
    pub(crate) account: Option<String>,
    pub(crate) note: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ended {
    pub(crate) attempt: u32,
    pub(crate) result: MapResult,
    pub(crate) problems: Problems,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) first_problems: Vec<RunProblem>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Line {
    /// An owner starts or goes on. It is the first line.
    Map(Box<MapSpec>),
    /// How many items there are in all, if that is known.
    Total(Option<u64>),
    /// The posture and the start of the task of the first item, to list the map by.
    Titled {
        posture: Name,
        task: Name,
    },
    /// An attempt at an item begins. First attempts are in the order of the input, and `digest` tells if that has changed.
    Taken {
        index: u64,
        attempt: u32,
        key: String,
        digest: ResultHandle,
    },
    /// Records of the item's own run.
    Facts {
        index: u64,
        records: Vec<Box<RawValue>>,
    },
    Ended(Box<Ended>),
    /// The host has the item's result, and is not to get it again.
    Acknowledged(u64),
    /// The whole map waits for this item.
    Paused(Box<Item>),
    /// The map has ended, unless a later owner reopens it.
    Closed {
        status: Status,
        why: String,
    },
    /// The running time in milliseconds.
    Clock(u64),
}

impl Line {
    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a line has no map with keys that are not strings")
    }

    pub(crate) fn parse(json: &str) -> Result<Self, StoreError> {
        // Between the lines are the records with which any writer keeps the time.
        serde_json::from_str(json).or_else(|_| Record::parse(json).map(|tick| Self::Clock(tick.at)))
    }

    /// The records of an item that it has.
    pub(crate) fn records(&self) -> Result<Vec<Record>, StoreError> {
        let Self::Facts { records, .. } = self else { return Ok(Vec::new()) };
        records.iter().map(|json| Record::parse(json.get())).collect()
    }

    /// Whether `json` is a line of this `variant`, without the work of parsing it.
    pub(crate) fn is(json: &str, variant: &str) -> bool {
        json.strip_prefix("{\"").is_some_and(|rest| rest.starts_with(variant))
    }
}

pub(crate) fn is_first_line(json: &str) -> bool {
    Line::is(json, "Map")
}

/// The first `count` records of any run, as they are stored.
pub(crate) fn pages(
    store: Arc<dyn Store>,
    run: RunId,
    count: u64,
) -> impl Stream<Item = Result<String, StoreError>> + Send {
    let pages = stream::try_unfold((store, Some(0)), move |(store, first)| async move {
        let Some(first) = first.filter(|&first| first < count) else { return Ok(None) };
        let mut page = store.read_page(run, first, PAGE).await?;
        let next = (page.len() == PAGE).then_some(first + PAGE as u64);
        page.truncate(usize::try_from(count - first).unwrap_or(usize::MAX));
        Ok::<_, StoreError>(Some((stream::iter(page.into_iter().map(Ok)), (store, next))))
    });
    pages.try_flatten()
}

/// Those of a map's first `count` lines whose text is `wanted`.
pub(crate) fn lines(
    store: Arc<dyn Store>,
    run: RunId,
    count: u64,
    wanted: impl Fn(&str) -> bool + Send,
) -> impl Stream<Item = Result<Line, StoreError>> + Send {
    pages(store, run, count)
        .try_filter_map(move |json| future::ready(wanted(&json).then(|| Line::parse(&json)).transpose()))
}
