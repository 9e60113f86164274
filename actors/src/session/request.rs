//! One turn's request: hooks, hold, permit, send, settle, and again only if the provider never took it.

use std::fmt::Display;
use std::future::pending;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use depute_messages::chat::{self, Message, Reply};
use depute_messages::event::EventKind;
use depute_messages::hook::Subject;
use depute_messages::model::{Listener, ModelError, NamedModel, Progress, Request};
use depute_messages::output::Status;
use depute_messages::{Price, TokenUsage};
use tokio::time::{Instant, sleep_until};

use super::afford::{self, Afforded};
use crate::budget::Hold;
use crate::history::{Ending, Entry};
use crate::{Desk, run_hooks};

const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(16);

/// Gets the model's reply to `request`, whose input is at most `bound`.
///
/// The rare paths are boxed, because every waiting child pays for the size of this future.
pub(super) async fn ask(
    desk: &Desk,
    model: &NamedModel,
    mut request: Request,
    mut bound: u64,
) -> Result<Entry, Ending> {
    let services = &desk.run.services;
    if !services.hooks.is_empty() {
        bound = Box::pin(consult_hooks(desk, &mut request)).await?.unwrap_or(bound);
    }
    let (output, mut cut_to, mut failures) = (request.output_limit, None, 0);
    loop {
        if let Some(until) = services.pauses.until(&model.group) {
            Box::pin(wait(desk, until, "the provider is rate-limited")).await?;
        }
        request.output_limit = output;
        let mut hold = Hold::new(desk);
        let afforded = afford::reserve(desk, &mut hold, model, &mut request, bound, &mut cut_to).await?;
        // The request may have been cut, and another try sends it as it now is.
        bound = afforded.input;
        let permit = services.permits.acquire(desk.caller.run()).await;
        if desk.is_stopping() {
            drop((hold, permit));
            return pending().await;
        }
        if services.pauses.until(&model.group).is_some() {
            continue;
        }
        let error = match send(desk, hold, model, &request, afforded).await {
            Ok(reply) => {
                let counted =
                    reply.usage.map(|usage| usage.input.get()).filter(|&input| input > 0 && !request.is_rewritten());
                return Ok(Entry::Replied { turn: request.turn(), reply, counted, cut_to });
            }
            Err(error) => error,
        };
        let back_off = back_off(failures);
        failures += 1;
        let delay = match error {
            // The pause is set before the permit is free, so that whoever gets it next sees the pause.
            ModelError::RateLimited(_, asked) => {
                services.pauses.pause(&model.group, asked.unwrap_or(back_off));
                Duration::ZERO
            }
            ModelError::Unavailable(_) => back_off,
            _ => return Err(Ending::error(error.to_string())),
        };
        drop(permit);
        if failures > services.retries {
            return Err(Ending::error(format!("{error} (tried {failures} times)")));
        }
        Box::pin(wait(desk, Instant::now() + delay, &error.to_string())).await?;
    }
}

/// Returns a new bound of the input if a hook rewrote the request.
async fn consult_hooks(desk: &Desk, request: &mut Request) -> Result<Option<u64>, Ending> {
    let mut verdict = run_hooks(&desk.run.services.hooks, &desk.caller, Subject::Request(request)).await;
    if verdict.is_ok() && request.is_rewritten() && !chat::is_valid(request.messages()) {
        verdict = Err("a hook left a transcript that no provider takes; keep each call's result next to it".into());
    }
    if let Err(veto) = verdict {
        desk.emit(desk.origin, || EventKind::denied("llm.request".to_owned(), veto.to_string()));
        return Err(Ending::error(format!("the request was denied: {veto}")));
    }
    Ok(request.is_rewritten().then(|| afford::byte_bound(request)))
}

async fn wait(desk: &Desk, until: Instant, why: &str) -> Result<(), Ending> {
    if desk.deadline.is_some_and(|deadline| until >= deadline) {
        return Err(Ending::Short(Status::Timeout, format!("{why}, and the next try would be past the deadline")));
    }
    sleep_until(until).await;
    Ok(())
}

/// Doubles with each failure, less up to a half at random, so that siblings do not return together.
fn back_off(failures: u32) -> Duration {
    let longest = FIRST_BACK_OFF.saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_BACK_OFF);
    longest.mul_f64(1.0 - fastrand::f64() / 2.0)
}

async fn send(
    desk: &Desk,
    hold: Hold<'_>,
    model: &NamedModel,
    request: &Request,
    Afforded { input, price }: Afforded,
) -> Result<Reply, ModelError> {
    let output = request.output_limit;
    let sent = desk.emit(desk.last_reply().or(desk.origin), || {
        EventKind::llm_request(model.name.clone(), request.turn(), input.saturating_add(output).into(), output.into())
    });
    desk.meter.lock().open(input, output, price);
    let mut exchange = Exchange { desk, sent, hold: Some(hold) };
    let result = model.model.complete(request, Progress(&exchange)).await;
    let usage = match &result {
        Ok(reply) => {
            let bytes = if reply.usage.is_none() { Message::Assistant(reply.turn.clone()).token_bound() } else { 0 };
            desk.meter.lock().replied(&reply.turn.text, bytes);
            reply.usage.map(|usage| (usage, model.model.price(usage.input).or(price)))
        }
        Err(ModelError::RateLimited(..) | ModelError::Unavailable(_) | ModelError::Rejected(_)) => {
            desk.meter.lock().void();
            None
        }
        Err(_) => None,
    };
    exchange.close(usage, result.as_ref().map_err(|error| error as &dyn Display));
    result
}

/// A request that has been sent. However it ends, it is settled and its response is published.
struct Exchange<'a> {
    desk: &'a Desk,
    sent: Option<u64>,
    hold: Option<Hold<'a>>,
}

impl Exchange<'_> {
    fn close(&mut self, usage: Option<(TokenUsage, Option<Price>)>, result: Result<&Reply, &dyn Display>) {
        let Some(bill) = self.hold.take().map(|mut hold| hold.settle(usage)) else { return };
        if bill.overrun_tokens > 0 {
            let session = self.desk.caller.session();
            tracing::warn!(%session, tokens = %bill.overrun_tokens, "the provider billed past the hold");
        }
        let replied = self.desk.emit(self.sent, || match result {
            Ok(reply) => EventKind::llm_response(reply.turn.text.clone(), reply.turn.calls.len(), bill.tokens, None),
            Err(error) => EventKind::llm_response(String::new(), 0, bill.tokens, Some(error.to_string())),
        });
        self.desk.last_reply.store(replied.unwrap_or(0), Relaxed);
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        self.close(None, Err(&"the request was cut off"));
    }
}

impl Listener for Exchange<'_> {
    fn heard(&self, text: &str, bytes: usize) {
        self.desk.meter.lock().heard(text, bytes);
        if !text.is_empty() {
            self.desk.emit(self.sent, || EventKind::llm_delta(text.to_owned()));
        }
    }
}
