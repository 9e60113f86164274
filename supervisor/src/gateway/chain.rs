//! Runs the host's middleware around the attempts of one delegation, and keeps it from repeating a write.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use depute_actors::contain;
use depute_messages::middleware::{Gate, Next, Outcome};
use depute_messages::output::Output;
use depute_messages::tool::Effect;
use depute_messages::{Caller, Name, Refusal, SessionId, Task};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::attempt::attempt;
use super::{Entrant, Order};
use crate::node::Strays;

struct Attempts<'a> {
    order: &'a Order<'a>,
    state: Mutex<State>,
    strays: Strays,
}

#[derive(Default)]
struct State {
    running: usize,
    /// Attempts that are running or were dropped, of which nobody can tell what they write.
    unaccounted: usize,
    /// The session of each attempt that ended.
    ended: Vec<SessionId>,
    /// The writes of the attempts that ended, with the session of each attempt.
    writes: Vec<(SessionId, usize)>,
}

struct Running<'a>(&'a Mutex<State>);

pub(super) async fn run(order: &Order<'_>, task: Task) -> Result<Output, Refusal> {
    let (desk, run) = (&order.parent.desk, &order.parent.run);
    let attempts = Attempts { order, state: Mutex::default(), strays: Strays::default() };
    let result = {
        let mut chain = pin!(contain(Next::new(&run.runtime.middleware, &attempts).run(task)));
        match desk.unless_stopped(chain.as_mut()).await {
            Some(result) => result,
            // Middleware may see how a stopped child ended, but is not waited for beyond that.
            None => {
                let is_running = || attempts.state.lock().running > 0;
                poll_fn(|context| match is_running().then(|| chain.as_mut().poll(context)) {
                    Some(Poll::Ready(result)) => Poll::Ready(result),
                    _ if is_running() => Poll::Pending,
                    _ => Poll::Ready(Ok(Err(Refusal::Stopping))),
                })
                .await
            }
        }
    };
    let result = result.unwrap_or_else(|panic| Err(Refusal::Denied(format!("a middleware panicked: {panic}"))));
    let result = result.and_then(|outcome| match attempts.state.lock().ended.contains(&outcome.session) {
        true => Ok(outcome),
        false => Err(Refusal::Denied("a middleware returned the outcome of another delegation".to_owned())),
    });

    // Whatever the middleware made of the attempts, a parent that is told of no success hears of all their writes.
    let returned = result.as_ref().ok().map(|outcome| outcome.session);
    let mut untold: Vec<usize> =
        attempts.state.lock().writes.iter().filter(|(id, _)| Some(*id) != returned).map(|(_, write)| *write).collect();
    // The delegation is over only once the attempts that the middleware dropped have stopped.
    for stray in attempts.strays.into_inner() {
        untold.extend(stray.await.into_iter().flat_map(|finished| finished.writes));
    }
    let result = result.map(Outcome::into_output).or_else(|refusal| match refusal {
        // It is the gate that refused a further attempt, and not the middleware that withheld the last.
        Refusal::Stopping | Refusal::MayHaveWritten => order.brood.and_then(|it| it.salvage(order.key)).ok_or(refusal),
        _ => Err(refusal),
    });
    super::warned(order.parent, result, &untold)
}

impl Attempts<'_> {
    /// Whether an attempt that has not reported back holds a tool that writes.
    fn unknown_writes(&self, state: &State) -> bool {
        let (parent, seating) = (self.order.parent, &self.order.parent.run.seating);
        let writes = |name: &Name| match seating.catalog.tools.get(name) {
            Some(tool) => tool.parts.effect != Effect::Read,
            None => seating.catalog.in_pools.contains(name),
        };
        // A resumed attempt may have a seat where a new one would be refused.
        let entrant = if parent.past().is_some() { Entrant::Resumed } else { Entrant::New };
        state.unaccounted > 0
            && seating
                .child(&parent.seat, self.order.route, entrant)
                .is_ok_and(|seat| seat.authority.held.iter().any(writes))
    }
}

impl Gate for Attempts<'_> {
    fn caller(&self) -> &Caller {
        &self.order.parent.desk.caller
    }

    fn route(&self) -> &str {
        &self.order.route.name
    }

    fn attempt(&self, task: Task, despite_writes: bool) -> BoxFuture<'_, Result<Outcome, Refusal>> {
        Box::pin(async move {
            let _running = {
                let mut state = self.state.lock();
                if !despite_writes && (!state.writes.is_empty() || self.unknown_writes(&state)) {
                    return Err(Refusal::MayHaveWritten);
                }
                state.running += 1;
                state.unaccounted += 1;
                Running(&self.state)
            };
            let finished = attempt(self.order, task, Some(&self.strays)).await;
            if let (Some(brood), Ok(finished)) = (self.order.brood, &finished) {
                brood.attempted(self.order.key, finished.output.clone());
            }
            let mut state = self.state.lock();
            state.unaccounted -= 1;
            let finished = finished?;
            state.ended.push(finished.output.session);
            state.writes.extend(finished.writes.iter().map(|&write| (finished.output.session, write)));
            Ok(Outcome::new(finished.output, !finished.writes.is_empty()))
        })
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.lock().running -= 1;
    }
}
