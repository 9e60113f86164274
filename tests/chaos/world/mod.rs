//! The scripted world: a model, tools and a host that do as the plan says, and write down what is done to them.

mod handles;
mod host;
mod model;
mod steering;
mod tools;

use std::future::pending;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use depute::{Message, Purpose, Request, SessionId};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::plan::{Act, Fate, Plan, Turn};
use crate::trace::{Moment, Span, Trace};

pub(crate) struct World {
    pub(crate) plan: Plan,
    pub(crate) trace: Mutex<Trace>,
    epoch: Instant,
    moments: AtomicU64,
}

/// The world, as the traits of depute take it.
#[derive(Clone)]
struct Stage(Arc<World>);

/// Runs when it is dropped, so that work that is cut off or panics also has an end.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Signs all that a session's model and tools say, so that it can be traced wherever it turns up.
pub(crate) fn signature(session: SessionId) -> String {
    format!("<{session}>")
}

/// A session's messages from its task on. Those before are of the sessions that it continues.
pub(crate) fn own_part(request: &Request) -> &[Message] {
    let is_task = |message: &Message| matches!(message, Message::User(text) if task_in(text).parse::<usize>().is_ok());
    &request.messages()[request.messages().iter().rposition(is_task).unwrap()..]
}

/// A prompt without its context.
pub(crate) fn task_in(prompt: &str) -> &str {
    prompt.lines().last().unwrap_or_default()
}

/// Even a sleep of no time would let other tasks go first, and work that is done at once is a case of its own.
pub(crate) async fn wait(time: Duration) {
    if !time.is_zero() {
        sleep(time).await;
    }
}

/// Panics without the panic hook, and so without its noise.
fn panic_quietly() -> ! {
    resume_unwind(Box::new("as planned"))
}

impl World {
    pub(crate) fn new(plan: &Plan) -> Arc<Self> {
        Arc::new(Self { plan: plan.clone(), trace: Mutex::default(), epoch: Instant::now(), moments: 1.into() })
    }

    pub(crate) fn now(&self) -> Moment {
        Moment { at: self.epoch.elapsed(), order: self.moments.fetch_add(1, Relaxed) }
    }

    pub(crate) fn note(&self, mishap: impl Into<String>) {
        self.trace.lock().mishaps.insert(mishap.into());
    }

    /// The part of the script that answers `request`.
    fn turn(&self, request: &Request) -> &Turn {
        if request.purpose() != Purpose::Turn {
            let replies = &self.plan.long_work.replies;
            return &replies[request.messages().len() % replies.len()];
        }
        let Message::User(task) = &own_part(request)[0] else { unreachable!() };
        self.plan.agent(task_in(task)).turn(request.turn() as usize)
    }

    fn begin(&self) -> Span {
        Span { from: self.now(), to: Moment::NEVER }
    }

    async fn perform(&self, who: &str, act: Act) -> Result<(), String> {
        wait(act.after).await;
        if act.then != Fate::Pass {
            self.note(format!("{who} {:?}", act.then));
        }
        match act.then {
            Fate::Pass => Ok(()),
            Fate::Fail => Err(format!("the {who} says no")),
            Fate::Panic => panic_quietly(),
            Fate::Hang => pending().await,
        }
    }
}
