//! A map: many delegations from a stream, with no model above them, under one budget and in constant memory.

mod budget;
mod driver;
mod feed;
mod forecast;
mod handle;
mod item;
mod reduce;
mod start;

use std::fmt;

use depute_actors::Events;
use depute_actors::state::Work;
use depute_messages::{Blob, Budget, Delegation, RunId};
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use self::handle::{Map, MapHandle, MapProgress};
use super::launch::Origin;
use super::{RunBuilder, Runtime};
use crate::error::StartError;

/// One item of a map. A pair of a key and a [`Delegation`] converts into one.
#[derive(Clone, Debug)]
pub struct MapItem {
    key: String,
    delegation: Result<Delegation, String>,
    texts: Vec<Blob>,
}

impl MapItem {
    /// An item whose result comes back with `key`, which need not be unique.
    pub fn new(key: impl Into<String>, delegation: Delegation) -> Self {
        Self { key: key.into(), delegation: Ok(delegation), texts: Vec::new() }
    }

    /// An item that could not be read, such as a bad line. It fails with this reason, and costs only itself.
    pub fn invalid(key: impl Into<String>, why: impl fmt::Display) -> Self {
        Self { key: key.into(), delegation: Err(why.to_string()), texts: Vec::new() }
    }

    /// Lets the item read a long `text`, if its task names [that text's handle](depute_messages::ResultHandle::of).
    #[must_use]
    pub fn set_aside(mut self, text: impl Into<String>) -> Self {
        self.texts.push(Blob::new(text.into()));
        self
    }
}

impl<K: Into<String>> From<(K, Delegation)> for MapItem {
    fn from((key, delegation): (K, Delegation)) -> Self {
        Self::new(key, delegation)
    }
}

impl Runtime {
    /// Delegates each of `items`, a few at a time, and gives their results as they finish. It reads them only as it needs them.
    ///
    /// With a journal, a map that is started again under its [`id`](MapBuilder::id) goes on where it was. It must get the
    /// same items in the same order, and may get more after them. It gives each result again until that is
    /// [acknowledged](MapHandle::acknowledge).
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # use depute::*;
    /// # let model = testing::ScriptedModel::new(|_| Reply::text("billing"));
    /// # let runtime = Runtime::builder().model(model).posture(Posture::new("triage")).build()?;
    /// let tickets = (0..300).map(|id| (id.to_string(), Delegation::new("triage", format!("Sort ticket {id}"))));
    /// let mut map = runtime.map(futures_util::stream::iter(tickets)).budget(Budget::new().tokens(500_000)).start().await?;
    /// while let Some(result) = map.next().await {
    ///     println!("{}: {}", result.key, result.output.result);
    ///     map.acknowledge(result.index);
    /// }
    /// assert_eq!(map.finish().await.items.unwrap().succeeded, 300);
    /// # Ok(()) }
    /// ```
    pub fn map(&self, items: impl Stream<Item = impl Into<MapItem> + 'static> + Send + 'static) -> MapBuilder {
        let (least, most) = items.size_hint();
        MapBuilder {
            run: RunBuilder::new(self.clone(), Origin::New(None, Work::Open)),
            total: most.filter(|&most| most == least).map(|total| total as u64),
            items: items.map(Into::into).boxed(),
            concurrency: None,
            retries_failed: false,
            reduce: None,
            fault: None,
        }
    }
}

/// A map that has not started.
#[must_use = "a map does nothing until it is started"]
pub struct MapBuilder {
    run: RunBuilder,
    items: BoxStream<'static, MapItem>,
    total: Option<u64>,
    concurrency: Option<usize>,
    retries_failed: bool,
    reduce: Option<Delegation>,
    fault: Option<StartError>,
}

impl MapBuilder {
    /// Gives the map the id under which it can be started again.
    pub fn id(self, id: RunId) -> Self {
        self.with(|run| run.id(id))
    }

    /// Limits the whole map (default: no limit). When it is started again, these are its new totals.
    ///
    /// Each item also has the limits of its delegation, or else its posture's defaults, or else those of a run.
    /// When the map's tokens, money or delegations run out, it takes no more items, and with a journal it pauses.
    pub fn budget(self, budget: Budget) -> Self {
        self.with(|run| run.budget(budget))
    }

    /// Sets what a run can be given too: a name, labels, a note, host data, models, capabilities, an account, a scope
    /// for the cache, faults to inject, and an output schema for each item. What belongs to one conversation, such as a
    /// history, is refused at the start.
    pub fn with(self, options: impl FnOnce(RunBuilder) -> RunBuilder) -> Self {
        Self { run: options(self.run), ..self }
    }

    /// Has each item answer in JSON of the type `T`, which [`Output::parse`](depute_messages::output::Output::parse) then gives.
    pub fn output<T: DeserializeOwned + JsonSchema + 'static>(mut self) -> Self {
        match self.run.launch.runtime.0.shapes.of::<T>() {
            Ok(shape) => self.run.launch.options.shape = Some(shape),
            Err(error) => self.fault = Some(error),
        }
        self
    }

    /// Sets how many items may be at work or unread at once (default: twice the runtime's `max_concurrency`).
    pub fn concurrency(self, items: usize) -> Self {
        Self { concurrency: Some(items), ..self }
    }

    /// Says how many items there are, if their stream cannot, so that the map can tell how many are left.
    pub fn total(self, items: u64) -> Self {
        Self { total: Some(items), ..self }
    }

    /// When the map is started again, runs the items that failed once more (default: no). Those may have changed.
    pub fn retry_failed(self, retries_failed: bool) -> Self {
        Self { retries_failed, ..self }
    }

    /// Adds a last delegation, under the same budget, whose result is that of the map's report.
    ///
    /// It gets a handle for the items' results, which may have 64 MiB together. It runs again only if they have changed.
    pub fn reduce(self, delegation: Delegation) -> Self {
        Self { reduce: Some(delegation), ..self }
    }

    /// A stream of the events of all its items.
    pub fn events(&self) -> Events {
        self.run.events()
    }

    /// Starts the map, or goes on with it. It fails if an item differs from the one that was in its place before.
    pub async fn start(self) -> Result<Map, StartError> {
        Box::pin(start::start(self)).await
    }
}

impl fmt::Debug for MapBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MapBuilder").field("run", &self.run).finish_non_exhaustive()
    }
}
