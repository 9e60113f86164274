//! One model's tries at a request: pause, outage, rate, hold, permit, send, and again if the provider never took it.

use std::future::pending;
use std::time::Duration;

use depute_messages::chat::Reply;
use depute_messages::model::{ModelError, NamedModel, RateLimits, Request, TokenCount};
use depute_messages::output::Status;
use depute_messages::{Tokens, Wait};
use tokio::time::{Instant, sleep_until};

use super::afford::Prepared;
use super::exchange::Exchange;
use crate::budget::{Hold, Shortfall};
use crate::limits::Passage;
use crate::node::{NodeContext, Waiting};
use crate::state::Ending;
use crate::telemetry::Gauge;

const DEFAULT_RETRIES: u32 = 4;
/// For a request that the session can do without.
const OPTIONAL_RETRIES: u32 = 2;
const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(16);

/// Why a model gave no reply.
pub(super) enum Failure {
    /// It took nothing, so another model may be asked.
    Declined(Ending),
    /// As `Declined`, since the provider is down or rate-limited, and has been tried or waited for enough.
    Down(Ending),
    /// It took the request, which has been paid for, and the reply was lost.
    Cut(String),
    /// As `Declined`, since the request does not fit the context window.
    Overflow(Ending),
    /// The budget cannot pay for the request.
    Unpaid(Ending),
    Final(Ending),
}

impl From<Failure> for Ending {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Cut(why) => Self::error(why),
            Failure::Declined(ending)
            | Failure::Down(ending)
            | Failure::Overflow(ending)
            | Failure::Unpaid(ending)
            | Failure::Final(ending) => ending,
        }
    }
}

/// The failures of one request that cost nothing.
#[derive(Default)]
struct Failures {
    count: u32,
    first: Option<Instant>,
    /// Whether the session can do without the request. Its failures then begin no outage.
    is_optional: bool,
}

/// How often a request that failed is sent again, unless an outage is being waited out.
pub(super) fn retries(context: &NodeContext, is_optional: bool) -> u32 {
    let retries = context.run.services.retries.unwrap_or(DEFAULT_RETRIES);
    if is_optional { retries.min(OPTIONAL_RETRIES) } else { retries }
}

/// Asks one model, and again for as long as that is free and allowed.
pub(super) async fn persist(
    context: &NodeContext,
    model: &NamedModel,
    prepared: &mut Prepared,
) -> Result<(Reply, Option<Shortfall>), Failure> {
    let (services, group) = (&context.run.services, &model.group);
    if let Some(window) = prepared.request.settings().context_window.filter(|&window| window < prepared.bound) {
        Box::pin(check_window(model, &prepared.request, window)).await?;
    }
    let (output, mut failures) =
        (prepared.request.output_limit, Failures { is_optional: prepared.is_optional, ..Failures::default() });
    loop {
        let mut passage = Passage::Open;
        if services.pauses.until(group).is_some() || services.outages.has_line(model) {
            passage = Box::pin(await_provider(context, model, failures.count > 0)).await?;
        }
        prepared.request.output_limit = output;
        let mut quota = None;
        if model.rate_limits != RateLimits::default() {
            let (_waiting, tokens) = (Waiting::on(context, Wait::RateLimit), prepared.bound.saturating_add(output));
            quota = Some(Box::pin(services.quotas.take(model, context.caller.run(), tokens)).await);
        }
        let mut hold = Hold::new(&context.run.budget);
        let afforded = {
            let _waiting = Waiting::on(context, Wait::Budget);
            prepared.reserve(context, &mut hold, model).await?
        };
        let permit = {
            let _waiting = Waiting::on(context, Wait::Permit);
            services.permits.acquire(context.caller.run(), 1).await
        };
        // While this request waited, a sibling's bill may have shown that the hold is too small.
        let raised = afforded.listed.map(|listed| services.surcharges.raise(model, listed, afforded.want.input));
        if raised != afforded.want.price || (passage != Passage::Probe && services.outages.is_down(model)) {
            continue;
        }
        // The hold is recorded after the permit, or a crash would charge for all that only waited.
        let may_start = || !context.is_stopping_or_late() && !context.is_draining();
        let digest = prepared.digest;
        let mut exchange = may_start().then(move || Exchange::open(context, model, hold, afforded.want, digest));
        if exchange.is_some() {
            context.run.recorder.stored().await;
        }
        let Some(open) = exchange.as_mut().filter(|_| may_start()) else {
            drop((exchange, permit, quota));
            return pending().await;
        };
        if services.pauses.until(group).is_some() {
            continue;
        }
        let error = match open.send(quota, model, &prepared.request).await {
            Ok(reply) => {
                services.outages.answered(model);
                return Ok((reply, afforded.shortfall));
            }
            // The limit may be too low for a setting that only the provider knows, such as a budget for thinking.
            Err(ModelError::Rejected(_)) if afforded.shortfall == Some(Shortfall::Lowered) => {
                prepared.may_lower = false;
                continue;
            }
            Err(error) => error,
        };
        // A pause or an outage is noted before the permit is free, so that whoever gets it next sees that.
        let (next_try, why) = failures.note(context, model, error)?;
        drop(permit);
        Box::pin(wait(context, Wait::Retry, next_try, &why)).await?;
    }
}

impl Failures {
    /// When to try again after `error`, with its message, or else the failure that it is.
    fn note(
        &mut self,
        context: &NodeContext,
        model: &NamedModel,
        error: ModelError,
    ) -> Result<(Instant, String), Failure> {
        let (services, now, back_off) = (&context.run.services, Instant::now(), back_off(self.count));
        let (why, delay) = match error {
            ModelError::RateLimited(why, asked) => {
                services.pauses.pause(&model.group, asked.unwrap_or_default().max(back_off));
                (why, Duration::ZERO)
            }
            ModelError::Unavailable(why) => (why, back_off),
            ModelError::Rejected(why) => return Err(Failure::Declined(Ending::error(why))),
            ModelError::ContextFull(why) => return Err(Failure::Overflow(Ending::partial(why))),
            // Each cut is paid for, so in an outage that cuts streams it matters all the more that only one probes.
            ModelError::Interrupted(why) => {
                if !self.is_optional {
                    services.outages.failed(model, now, &why);
                }
                return Err(Failure::Cut(why));
            }
            _ => return Err(Failure::Final(Ending::error(error.to_string()))),
        };
        self.count += 1;
        let is_patient = !self.is_optional && services.outages.failed(model, *self.first.get_or_insert(now), &why);
        if self.count > retries(context, self.is_optional) && !(is_patient && services.retries.is_none()) {
            return Err(Failure::Down(Ending::error(format!("{why} (tried {} times)", self.count))));
        }
        Ok((if services.outages.is_down(model) { now } else { now + delay }, why))
    }
}

/// Waits out the provider's pause, and then its outage. A model that has a fallback waits for neither.
async fn await_provider(context: &NodeContext, model: &NamedModel, has_tried: bool) -> Result<Passage, Failure> {
    let (services, group) = (&context.run.services, &model.group);
    let declined = |why: String| Err(Failure::Down(Ending::error(why)));
    if let Some(until) = services.pauses.until(group) {
        let why = "the provider is rate-limited";
        if model.fallback.is_some() {
            return declined(why.to_owned());
        }
        wait(context, Wait::RateLimit, until, why).await?;
    }
    if !services.outages.has_line(model) {
        return Ok(Passage::Open);
    }
    let _waiting = (Waiting::on(context, Wait::Retry), Gauge::wait(Wait::Retry));
    match services.outages.wait(model).await {
        Passage::Expired if has_tried => declined(services.outages.describe(model)),
        // No request is given up unsent, since the failures may all have been another's own.
        Passage::Expired => Ok(Passage::Open),
        passage => Ok(passage),
    }
}

/// Refuses a request whose input is counted above the context window that its posture states.
async fn check_window(model: &NamedModel, request: &Request, window: Tokens) -> Result<(), Failure> {
    match model.model.count_tokens(request).await {
        Some(TokenCount::Exact(input)) if input > window => {}
        // An estimate errs on the high side, so it must be above the window by half.
        Some(TokenCount::Estimate(input)) if input.get() / 3 * 2 > window.get() => {}
        _ => return Ok(()),
    }
    Err(Failure::Overflow(Ending::partial(format!("the context window is full: `context_window` is {window}"))))
}

async fn wait(context: &NodeContext, on: Wait, until: Instant, why: &str) -> Result<(), Failure> {
    if context.deadline.is_some_and(|deadline| until >= deadline) {
        let why = format!("{why}, and the next try would be past the deadline");
        return Err(Failure::Declined(Ending::Short(Status::Timeout, why)));
    }
    let _waiting = (Waiting::on(context, on), (until > Instant::now()).then(|| Gauge::wait(on)));
    sleep_until(until).await;
    Ok(())
}

/// Doubles with each failure, less up to a half at random, so that siblings do not return together.
pub(super) fn back_off(failures: u32) -> Duration {
    let longest = FIRST_BACK_OFF.saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_BACK_OFF);
    longest.mul_f64(1.0 - fastrand::f64() / 2.0)
}
