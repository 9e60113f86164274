//! A broker in memory, whose links can lose frames, be cut, or hold frames back.

use std::collections::{HashMap, VecDeque};
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use depute_messages::remote::{Frame, Heard, Inbox, JobId, Offer, PoolError, Queue, Side, Transport};
use futures_util::future::BoxFuture;
use futures_util::stream::{BoxStream, once, unfold};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep, sleep_until, timeout};

/// How long a frame is under way.
const HOP: Duration = Duration::from_millis(2);

/// Takes what is heard, with the time at which it arrives.
type Listener = mpsc::UnboundedSender<(Instant, Heard)>;

/// Changes or loses a frame.
pub(crate) type Tamper = fn(Frame) -> Option<Frame>;

#[derive(Clone, Default)]
pub(crate) struct Broker(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    queues: HashMap<String, VecDeque<JobId>>,
    staff: Vec<(String, std::sync::Weak<()>, Line)>,
    listeners: HashMap<(JobId, Side), Vec<Listener>>,
    left: HashMap<JobId, Frame>,
    /// Loses so large a part of all frames.
    losses: Option<(fastrand::Rng, f64)>,
    /// Gives each job out so many more times.
    repeats: usize,
    frames: Vec<Frame>,
    tamper: Option<Tamper>,
    /// Rung at each offer.
    news: Arc<Notify>,
}

/// The condition of one process's connection.
#[derive(Clone, Default)]
struct Line(Arc<Mutex<Condition>>);

#[derive(Default)]
struct Condition {
    is_cut: bool,
    deaf_until: Option<Instant>,
}

/// One process's connection.
#[derive(Clone)]
pub(crate) struct Link(Broker, Line);

impl Broker {
    pub(crate) fn link(&self) -> Link {
        Link(self.clone(), Line::default())
    }

    pub(crate) fn lose(&self, part: f64, seed: u64) {
        self.0.lock().losses = Some((fastrand::Rng::with_seed(seed), part));
    }

    pub(crate) fn tamper(&self, tamper: Tamper) {
        self.0.lock().tamper = Some(tamper);
    }

    pub(crate) fn deliver_twice(&self) {
        self.0.lock().repeats = 1;
    }

    /// All that was sent.
    pub(crate) fn frames(&self) -> Vec<Frame> {
        self.0.lock().frames.clone()
    }

    /// All that was sent, as text.
    pub(crate) fn traffic(&self) -> String {
        format!("{:?}", self.0.lock().frames)
    }
}

impl Link {
    pub(crate) fn cut(&self, is_cut: bool) {
        self.1.0.lock().is_cut = is_cut;
    }

    /// Holds back what comes for it, as for a process that is frozen.
    pub(crate) fn deafen(&self, time: Duration) {
        self.1.0.lock().deaf_until = Some(Instant::now() + time);
    }

    fn with<T: Send + 'static>(&self, action: impl FnOnce(&mut State) -> T) -> BoxFuture<'_, Result<T, PoolError>> {
        let is_cut = self.1.0.lock().is_cut;
        ready(if is_cut { Err(PoolError::Unavailable("cut".to_owned())) } else { Ok(action(&mut self.0.0.lock())) })
            .boxed()
    }
}

struct Drawn(JobId);

impl Offer for Drawn {
    fn job(&self) -> JobId {
        self.0
    }

    fn settle(&self, _: bool) -> BoxFuture<'_, ()> {
        ready(()).boxed()
    }
}

struct Place(Link, String, #[expect(dead_code, reason = "it counts as staff while this lives")] Arc<()>);

impl Queue for Place {
    fn draw(&self, most: usize) -> BoxStream<'_, Box<dyn Offer>> {
        let drawn = async move {
            let news = self.0.0.0.lock().news.clone();
            let offered = news.notified();
            if self.0.with(|state| state.queues.get(&self.1).is_none_or(VecDeque::is_empty)).await != Ok(false) {
                let _ = timeout(Duration::from_secs(1), offered).await;
            }
            sleep(HOP * 5).await;
            let take = |state: &mut State| {
                let queue = state.queues.entry(self.1.clone()).or_default();
                queue.drain(..most.min(queue.len())).collect::<Vec<_>>()
            };
            futures_util::stream::iter(self.0.with(take).await.unwrap_or_default())
        };
        once(drawn).flatten().map(|job| Box::new(Drawn(job)) as _).boxed()
    }
}

impl Transport for Link {
    fn offer<'a>(&'a self, pool: &'a str, job: JobId) -> BoxFuture<'a, Result<(), PoolError>> {
        self.with(|state| {
            let queue = state.queues.entry(pool.to_owned()).or_default();
            if !queue.contains(&job) {
                queue.extend(std::iter::repeat_n(job, 1 + state.repeats));
                state.news.notify_waiters();
            }
        })
    }

    fn is_staffed<'a>(&'a self, pool: &'a str) -> BoxFuture<'a, bool> {
        let is_there = |(of, life, line): &(String, std::sync::Weak<()>, Line)| {
            of == pool && life.strong_count() > 0 && !line.0.lock().is_cut
        };
        self.with(|state| state.staff.iter().any(is_there)).map(|answer| answer == Ok(true)).boxed()
    }

    fn join<'a>(&'a self, pool: &'a str) -> BoxFuture<'a, Result<Box<dyn Queue>, PoolError>> {
        self.with(|state| {
            let life = Arc::new(());
            state.staff.push((pool.to_owned(), Arc::downgrade(&life), self.1.clone()));
            Box::new(Place(self.clone(), pool.to_owned(), life)) as _
        })
    }

    fn listen(&self, job: JobId, side: Side) -> BoxFuture<'_, Result<Inbox, PoolError>> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.0.0.lock().listeners.entry((job, side)).or_default().push(sender);
        let inbox = unfold((receiver, self.1.clone()), async |(mut receiver, line)| {
            loop {
                let (due, heard): (Instant, Heard) = receiver.recv().await?;
                sleep_until(due).await;
                let deaf_until = line.0.lock().deaf_until;
                sleep_until(deaf_until.unwrap_or(due)).await;
                if !line.0.lock().is_cut {
                    return Some((heard, (receiver, line)));
                }
            }
        });
        ready(Ok(inbox.boxed())).boxed()
    }

    fn send(&self, job: JobId, from: Side, frame: Frame) -> BoxFuture<'_, Result<(), PoolError>> {
        self.with(move |state| {
            state.frames.push(frame.clone());
            let Some(frame) = state.tamper.unwrap_or(Some)(frame) else { return };
            if state.losses.as_mut().is_some_and(|(dice, part)| dice.f64() < *part) {
                return;
            }
            let mut tell = |side, heard: &dyn Fn() -> Heard| {
                let listeners = state.listeners.entry((job, side)).or_default();
                listeners.retain(|listener| listener.send((Instant::now() + HOP, heard())).is_ok());
                !listeners.is_empty()
            };
            let to = if from == Side::Owner { Side::Worker } else { Side::Owner };
            if !tell(to, &|| Heard::Frame(frame.clone())) {
                tell(from, &|| Heard::Nobody);
            }
        })
    }

    fn leave(&self, job: JobId, frame: Frame) -> BoxFuture<'_, Result<(), PoolError>> {
        self.with(move |state| drop(state.left.insert(job, frame)))
    }

    fn collect(&self, job: JobId) -> BoxFuture<'_, Option<Frame>> {
        self.with(move |state| state.left.get(&job).cloned()).map(|left| left.ok().flatten()).boxed()
    }
}
