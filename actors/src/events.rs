//! One ordered stream of events, which a slow subscriber can neither stall nor grow.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll, ready};

use depute_messages::event::{Event, EventKind};
use futures_util::Stream;
use parking_lot::Mutex;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{Semaphore, mpsc};

/// The sending end.
#[derive(Default)]
pub struct Bus {
    listening: AtomicBool,
    audience: Mutex<Option<Audience>>,
}

#[derive(Default)]
struct Audience {
    subscribers: Vec<mpsc::Sender<Event>>,
    last: Arc<AtomicU64>,
}

impl Bus {
    /// A stream of the events from now on, which keeps at most `capacity` unread.
    pub fn subscribe(&self, capacity: usize) -> Events {
        let (sender, receiver) = mpsc::channel(capacity.clamp(1, Semaphore::MAX_PERMITS));
        let mut audience = self.audience.lock();
        let audience = audience.get_or_insert_default();
        audience.subscribers.push(sender);
        self.listening.store(true, Relaxed);
        Events { receiver, seen: audience.last.load(SeqCst), last: audience.last.clone(), after_gap: None }
    }

    /// Builds and publishes an event if someone listens, and returns its place in the stream.
    pub fn emit(&self, event: impl FnOnce() -> Event) -> Option<u64> {
        self.listening.load(Relaxed).then(|| self.publish(event())).flatten()
    }

    fn publish(&self, mut event: Event) -> Option<u64> {
        let mut audience = self.audience.lock();
        let Audience { subscribers, last } = audience.as_mut()?;
        let sequence = last.fetch_add(1, SeqCst) + 1;
        event.sequence = sequence;
        let mut copies = std::iter::repeat_n(event, subscribers.len());
        subscribers.retain(|subscriber| {
            copies.next().is_some_and(|event| !matches!(subscriber.try_send(event), Err(TrySendError::Closed(_))))
        });
        self.listening.store(!subscribers.is_empty(), Relaxed);
        Some(sequence)
    }

    /// Ends every stream.
    pub fn close(&self) {
        *self.audience.lock() = None;
    }
}

/// Events in the order that they happened. It is also a `futures` [`Stream`].
///
/// A reader that falls behind loses events, and gets an [`EventKind::Missed`] in their place.
#[derive(Debug)]
pub struct Events {
    receiver: mpsc::Receiver<Event>,
    seen: u64,
    last: Arc<AtomicU64>,
    after_gap: Option<Event>,
}

impl Events {
    /// The next event, or `None` once the run or the runtime has ended. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Event> {
        poll_fn(|context| Pin::new(&mut *self).poll_next(context)).await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        let next = match self.after_gap.take() {
            Some(event) => Some(event),
            None => ready!(self.receiver.poll_recv(context)),
        };
        let before = next.as_ref().map_or_else(|| self.last.load(SeqCst), |event| event.sequence - 1);
        if before <= self.seen {
            self.seen += u64::from(next.is_some());
            return Poll::Ready(next);
        }
        let mut missed = Event::new(None, None, EventKind::missed(before - self.seen));
        missed.sequence = before;
        self.seen = before;
        self.after_gap = next;
        Poll::Ready(Some(missed))
    }
}
