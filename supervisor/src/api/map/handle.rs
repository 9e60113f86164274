//! A map in progress, as its host holds it.

use std::fmt;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use depute_actors::budget::Account;
use depute_actors::state::FactSink;
use depute_messages::{Caller, Funds, MapCounts, Report, RunId, Stop};
use futures_util::Stream;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot, watch};

use crate::api::run::lost;
use crate::durable::Writer;
use crate::durable::map::{Line, MapResult, MapState};

/// A result, and its item's place among those that may be at work or unread.
pub(super) type Unread = (MapResult, OwnedSemaphorePermit);

/// What all the items of a map are to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Work,
    Drain(Duration),
    Stop(Stop),
}

/// What a map's driver, its items and its handles share.
pub(super) struct Shared {
    /// The host, without its data.
    pub(super) host: Caller,
    pub(super) state: Arc<Mutex<MapState>>,
    /// Weak, so that a handle does not keep the store open.
    pub(super) writer: Weak<Writer>,
    pub(super) budget: Account,
    pub(super) order: watch::Sender<Order>,
}

impl Shared {
    /// Applies and journals `line` in one step.
    pub(super) fn record(&self, line: Line) {
        let state = &mut *self.state.lock();
        self.writer.upgrade().inspect(|writer| writer.append(vec![line.to_json()]));
        state.apply(line);
    }

    /// The first cause stands.
    pub(super) fn stop(&self, cause: Stop) {
        self.order.send_if_modified(|order| {
            !matches!(order, Order::Stop(_)) && std::mem::replace(order, Order::Stop(cause)) != *order
        });
    }
}

/// A map in progress. It is a `futures` [`Stream`] of results, and dereferences to a [`MapHandle`].
///
/// Dropping it [suspends](MapHandle::suspend) the map.
#[must_use = "dropping a map stops it"]
pub struct Map {
    pub(super) handle: MapHandle,
    pub(super) results: mpsc::UnboundedReceiver<Unread>,
    /// Dropped once the host has asked for a result past the last, or has gone. Until then it may still acknowledge one.
    pub(super) is_reading: Option<oneshot::Sender<()>>,
    pub(super) report: oneshot::Receiver<Report>,
}

impl Map {
    /// The next result, or `None` once the map has ended, paused or stopped. It is safe to cancel.
    pub async fn next(&mut self) -> Option<MapResult> {
        poll_fn(|context| Pin::new(&mut *self).poll_next(context)).await
    }

    /// Waits for the map's report, and passes over the results that have not been read. A map with a failed item is no success.
    pub async fn finish(mut self) -> Report {
        while self.next().await.is_some() {}
        let why = || "the tokio runtime shut down under the map, and its bill is lost".to_owned();
        (&mut self.report).await.unwrap_or_else(|_| lost(&self.handle.0.host, why()))
    }

    /// A handle for another task, which does not keep the map going.
    pub fn handle(&self) -> MapHandle {
        self.handle.clone()
    }
}

impl Stream for Map {
    type Item = MapResult;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<MapResult>> {
        let polled = self.results.poll_recv(context).map(|unread| unread.map(|(result, _place)| result));
        self.is_reading.take_if(|_| matches!(polled, Poll::Ready(None)));
        polled
    }
}

impl Deref for Map {
    type Target = MapHandle;

    fn deref(&self) -> &MapHandle {
        &self.handle
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        self.suspend();
    }
}

/// Watches and stops a map, from any task.
#[derive(Clone)]
pub struct MapHandle(pub(super) Arc<Shared>);

/// How far a map has got, over all the times that it was started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MapProgress {
    /// Its items.
    pub items: MapCounts,
    /// What it has spent.
    pub spent: Funds,
}

impl MapHandle {
    /// The map's id.
    pub fn id(&self) -> RunId {
        self.0.host.run()
    }

    /// Says that the result with this [`index`](MapResult::index) is safe with the host, so that the map does not give it again.
    ///
    /// It is durable with the next commit, so a crash can still repeat a few. It has no effect once the stream has ended.
    pub fn acknowledge(&self, index: u64) {
        self.0.record(Line::Acknowledged(index));
    }

    /// How far it has got.
    pub fn progress(&self) -> MapProgress {
        let (items, balance) = (self.0.state.lock().counts(), self.0.budget.balance());
        MapProgress { items, spent: Funds::new(balance.tokens_spent, balance.cost_spent) }
    }

    /// Cancels the items that are at work, which then count as failed, and ends the map.
    pub fn cancel(&self) {
        self.0.stop(Stop::Cancelled);
    }

    /// Stops the map, and leaves it in the journal to be started again. With no journal, this cancels it.
    pub fn suspend(&self) {
        self.0.stop(Stop::Suspended);
    }

    /// Starts no more items, requests or calls, and suspends the map once those in flight have finished, or after `limit`.
    pub fn drain(&self, limit: Duration) {
        self.0
            .order
            .send_if_modified(|order| *order == Order::Work && std::mem::replace(order, Order::Drain(limit)) != *order);
    }
}

impl fmt::Debug for MapHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MapHandle").field("id", &self.id()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Map").field("id", &self.id()).finish_non_exhaustive()
    }
}
