//! One ordered stream of events, which a slow subscriber can neither stall nor grow.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use depute_messages::event::{Event, EventKind};
use futures_util::Stream;
use parking_lot::Mutex;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{Semaphore, mpsc};

/// The sending end.
#[derive(Default)]
pub struct Bus {
    shared: Arc<Shared>,
    /// Whether it is one of several ways into a stream, and so does not end that.
    is_branch: bool,
}

#[derive(Default)]
struct Shared {
    listening: AtomicBool,
    is_closed: AtomicBool,
    audience: Mutex<Option<Audience>>,
}

#[derive(Default)]
struct Audience {
    subscribers: Vec<mpsc::Sender<Event>>,
    /// The last sequence number. It stays locked until that event has been offered to every subscriber.
    last: Arc<Mutex<u64>>,
}

impl Bus {
    /// Another way into the same streams, which they outlast.
    pub fn branch(&self) -> Self {
        Self { shared: self.shared.clone(), is_branch: true }
    }

    /// A stream of the events from now on, which keeps at most `capacity` unread.
    pub fn subscribe(&self, capacity: usize) -> Events {
        let (sender, receiver) = mpsc::channel(capacity.clamp(1, Semaphore::MAX_PERMITS));
        let mut audience = self.shared.audience.lock();
        let audience = audience.get_or_insert_default();
        audience.subscribers.extend((!self.shared.is_closed.load(Relaxed)).then_some(sender));
        self.shared.listening.store(true, Relaxed);
        let seen = *audience.last.lock();
        Events { receiver, seen, last: audience.last.clone(), after_gap: None }
    }

    /// Whether anybody listens.
    pub fn is_heard(&self) -> bool {
        self.shared.listening.load(Relaxed)
    }

    /// Builds and publishes an event if someone listens, and returns its place in the stream.
    pub fn emit(&self, event: impl FnOnce() -> Event) -> Option<u64> {
        self.shared.listening.load(Relaxed).then(|| self.publish(event())).flatten()
    }

    fn publish(&self, mut event: Event) -> Option<u64> {
        let mut audience = self.shared.audience.lock();
        let Audience { subscribers, last } = audience.as_mut()?;
        let mut last = last.lock();
        *last += 1;
        event.sequence = *last;
        let mut copies = std::iter::repeat_n(event, subscribers.len());
        subscribers.retain(|subscriber| {
            copies.next().is_some_and(|event| !matches!(subscriber.try_send(event), Err(TrySendError::Closed(_))))
        });
        self.shared.listening.store(!subscribers.is_empty(), Relaxed);
        Some(*last)
    }

    /// Ends every stream, also those that are asked for later.
    pub fn close(&self) {
        if !self.is_branch {
            self.shared.is_closed.store(true, Relaxed);
            *self.shared.audience.lock() = None;
        }
    }
}

/// Events in the order that they happened. It is also a `futures` [`Stream`].
///
/// A reader that falls behind loses events, and gets an [`EventKind::Missed`] in their place.
#[derive(Debug)]
pub struct Events {
    receiver: mpsc::Receiver<Event>,
    seen: u64,
    last: Arc<Mutex<u64>>,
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
        let polled = match self.after_gap.take() {
            Some(event) => Poll::Ready(Some(event)),
            None => self.receiver.poll_recv(context),
        };
        let before = match &polled {
            Poll::Ready(Some(event)) => event.sequence - 1,
            // With nothing left to read, all that it has not seen is lost, and it hears so now.
            _ => {
                let last = self.last.lock();
                if self.receiver.is_empty() { *last } else { self.seen }
            }
        };
        if before <= self.seen {
            self.seen += u64::from(matches!(polled, Poll::Ready(Some(_))));
            return polled;
        }
        let mut missed = Event::new(None, None, EventKind::missed(before - self.seen));
        missed.sequence = before;
        self.seen = before;
        if let Poll::Ready(next) = polled {
            self.after_gap = next;
        }
        Poll::Ready(Some(missed))
    }
}
