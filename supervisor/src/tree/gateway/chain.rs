//! Runs the host's middleware around the attempts of one delegation, and keeps it from repeating a write.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use depute_actors::contain;
use depute_messages::middleware::{Gate, Next, Outcome};
use depute_messages::output::{Output, Status};
use depute_messages::tool::Effect;
use depute_messages::{Caller, Name, Refusal, SessionId, Task};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::Order;
use super::attempt::attempt;
use crate::catalog::Admission;
use crate::tree::cache::Reuse;
use crate::tree::node::Strays;

struct Attempts<'a> {
    order: &'a Order<'a>,
    state: Mutex<State>,
    strays: &'a Strays,
}

#[derive(Default)]
struct State {
    running: usize,
    /// Attempts that are running or were dropped, of which nobody can tell what they write.
    unaccounted: usize,
    /// The session of each attempt that ended.
    ended: Vec<SessionId>,
    /// The `Output` of the last of them, if the parent can cancel the delegation.
    last: Option<Output>,
    /// The writes of the attempts that ended, with the session of each attempt.
    writes: Vec<(SessionId, usize)>,
}

struct Running<'a>(&'a Mutex<State>);

pub(super) async fn run(order: &Order<'_>, task: Task) -> Result<Output, Refusal> {
    let (context, run) = (&order.parent.context, &order.parent.run);
    let own_strays = Strays::default();
    let attempts = Attempts { order, state: Mutex::default(), strays: order.strays.unwrap_or(&own_strays) };
    let result = {
        let mut chain = pin!(contain(Next::new(&run.settings.middleware, &attempts).run(task)));
        match context.unless_stopped(chain.as_mut()).await {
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
    let strays = std::mem::take(&mut *attempts.strays.lock());
    for stray in strays {
        order.parent.limit_reuse(Reuse::Never);
        untold.extend(stray.await.into_iter().flat_map(|finished| finished.writes));
    }
    let result = result.map(Outcome::into_output).or_else(|refusal| match refusal {
        // It is the gate that refused a further attempt, and not the middleware that withheld the last.
        Refusal::Stopping | Refusal::MayHaveWritten if order.named().is_some_and(|it| it.is_cancelled()) => {
            let mut last = attempts.state.lock().last.take().ok_or(refusal)?;
            (last.status, last.error) = (Status::Cancelled, "it was cancelled.".to_owned());
            Ok(last)
        }
        _ => Err(refusal),
    });
    super::warned(order.parent, result, &untold)
}

impl Attempts<'_> {
    /// Whether an attempt that has not reported back holds a tool that writes.
    fn unknown_writes(&self, state: &State) -> bool {
        let (parent, resolver) = (self.order.parent, &self.order.parent.run.resolver);
        let writes = |name: &Name| match resolver.catalog.tools.get(name) {
            Some(tool) => tool.parts.effect != Effect::Read,
            None => resolver.catalog.in_pools.contains(name),
        };
        // A resumed attempt may be admitted where a new one would be refused.
        let admission = if self.order.resumable.lock().is_empty() { Admission::New } else { Admission::Resumed };
        state.unaccounted > 0
            && resolver
                .child(&parent.resolved, self.order.route, admission)
                .is_ok_and(|resolved| resolved.authority.held.iter().any(writes))
    }
}

impl Gate for Attempts<'_> {
    fn caller(&self) -> &Caller {
        &self.order.parent.context.caller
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
            let finished = attempt(self.order, task, Some(self.strays)).await;
            let mut state = self.state.lock();
            state.unaccounted -= 1;
            let finished = finished?;
            state.last = self.order.is_named.then(|| finished.output.clone());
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
