//! What a map has to do, in order: the items to run, and the results to give again. Both are read as they are needed.

use std::collections::{HashMap, HashSet};
use std::future::ready;
use std::sync::Arc;

use depute_messages::store::Store;
use depute_messages::{ResultHandle, RunId, text};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::MapItem;
use crate::durable::map::{Line, MapResult, MapState, Mark, lines};
use crate::error::StartError;

/// What earlier owners of a map left.
#[derive(Default)]
pub(super) struct Past {
    /// The store, the map and the number of its lines.
    stored: Option<(Arc<dyn Store>, RunId, u64)>,
    marks: Vec<Mark>,
    retaken: HashMap<u64, (u32, ResultHandle)>,
    /// The open items whose runs had stored nothing.
    unstarted: HashSet<u64>,
    retries_failed: bool,
}

#[allow(clippy::large_enum_variant, reason = "nearly each is an item")]
pub(super) enum Fed {
    Item(Attempt),
    /// Each item that an earlier owner took has been found unchanged.
    Verified,
    /// There were so many items.
    End(u64),
}

pub(super) struct Attempt {
    pub(super) index: u64,
    pub(super) number: u32,
    pub(super) item: MapItem,
}

impl MapItem {
    pub(super) fn digest(&self) -> ResultHandle {
        let work = self.delegation.as_ref().ok().map(|it| (&it.posture, it.task.prompt()));
        ResultHandle::of(&serde_json::json!([self.key, work]).to_string())
    }
}

impl Past {
    pub(super) fn new(stored: (Arc<dyn Store>, RunId, u64), state: &MapState, retries_failed: bool) -> Self {
        let unstarted =
            state.open.iter().filter(|(_, open)| open.records.is_empty()).map(|(&index, _)| index).collect();
        Self {
            stored: Some(stored),
            marks: state.marks.clone(),
            retaken: state.retaken.clone(),
            unstarted,
            retries_failed,
        }
    }

    fn lines(&self, variant: &'static str) -> BoxStream<'static, Result<Line, StartError>> {
        let of = move |(store, run, count)| lines(store, run, count, move |json| Line::is(json, variant)).err_into();
        stream::iter(self.stored.clone().map(of)).flatten().boxed()
    }

    fn is_retried(&self, index: u64) -> bool {
        self.retries_failed && matches!(self.marks.get(index as usize), Some(Mark::Failed { .. }))
    }

    fn attempt(&self, index: u64) -> u32 {
        self.retaken.get(&index).map_or(0, |&(attempt, _)| attempt)
    }

    /// The results that stand, each with whether it has been acknowledged.
    pub(super) fn results(self: Arc<Self>) -> BoxStream<'static, Result<(MapResult, bool), StartError>> {
        let results = self.lines("Ended").try_filter_map(move |line| {
            let Line::Ended(ended) = line else { return ready(Ok(None)) };
            let index = ended.result.index;
            ready(Ok(match self.marks.get(index as usize) {
                _ if ended.attempt != self.attempt(index) || self.is_retried(index) => None,
                Some(&(Mark::Succeeded { is_acknowledged } | Mark::Failed { is_acknowledged })) => {
                    Some((ended.result, is_acknowledged))
                }
                _ => None,
            }))
        });
        results.boxed()
    }

    /// Those of `items` that are to run. The others are compared with what was taken in their place.
    pub(super) fn feed(
        self: Arc<Self>,
        items: BoxStream<'static, MapItem>,
    ) -> BoxStream<'static, Result<Fed, StartError>> {
        let digests = self.lines("Taken").try_filter_map(|line| {
            ready(Ok(if let Line::Taken { attempt: 0, digest, index, .. } = line {
                Some((index, digest))
            } else {
                None
            }))
        });
        let digests =
            digests.try_filter(|&(index, _)| ready(index != crate::durable::map::REDUCE)).map_ok(|(_, digest)| digest);
        let feed = Feed { past: self, items, digests: digests.boxed(), next: 0, is_verified: false };
        let fed = stream::try_unfold(Some(feed), |feed| async move {
            let Some(mut feed) = feed else { return Ok(None) };
            let fed = feed.next().await?;
            let has_more = !matches!(fed, Fed::End(_));
            Ok(Some((fed, has_more.then_some(feed))))
        });
        fed.boxed()
    }
}

struct Feed {
    past: Arc<Past>,
    items: BoxStream<'static, MapItem>,
    digests: BoxStream<'static, Result<ResultHandle, StartError>>,
    next: u64,
    is_verified: bool,
}

impl Feed {
    async fn next(&mut self) -> Result<Fed, StartError> {
        let (past, taken) = (&*self.past, self.past.marks.len() as u64);
        let changed = |how: String| {
            StartError::BadSetting(format!(
                "the input has changed since this map began: {how}; give it the same, or another id"
            ))
        };
        while self.next < taken {
            let index = self.next;
            self.next += 1;
            let item = self
                .items
                .next()
                .await
                .ok_or_else(|| changed(format!("it has {index} items, and had {taken} or more")))?;
            let first = self.digests.try_next().await?;
            let is_same = past.retaken.get(&index).map(|&(_, digest)| digest).or(first) == Some(item.digest());
            if !is_same && !past.is_retried(index) {
                return Err(changed(format!(
                    "item {index}, now {}, or its task or posture",
                    text::cut(&item.key, 100)
                )));
            }
            if past.is_retried(index) || past.unstarted.contains(&index) {
                return Ok(Fed::Item(Attempt { index, number: past.attempt(index) + 1, item }));
            }
        }
        if !std::mem::replace(&mut self.is_verified, true) {
            return Ok(Fed::Verified);
        }
        let Some(item) = self.items.next().await else { return Ok(Fed::End(self.next)) };
        self.next += 1;
        Ok(Fed::Item(Attempt { index: self.next - 1, number: 0, item }))
    }
}
