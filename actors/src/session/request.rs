//! One turn's request: hooks, rate, hold, permit, send, settle, and again only if the provider never took it.

use std::future::pending;
use std::time::Duration;

use depute_messages::Tokens;
use depute_messages::chat::{self, Reply};
use depute_messages::hook::Subject;
use depute_messages::model::{ModelError, NamedModel, RateLimits, Request, TokenCount};
use depute_messages::output::Status;
use tokio::time::{Instant, sleep_until};

use super::exchange::Exchange;
use super::{RequestTemplate, afford};
use crate::budget::Hold;
use crate::node::{NodeContext, SessionNode, Waiting};
use crate::state::{Ending, Entry, Wait};
use crate::telemetry::Gauge;
use crate::untrusted::run_hooks;

const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(16);

/// Why a model gave no reply.
enum Failure {
    /// It took nothing, so another model may be asked.
    Declined(Ending),
    Final(Ending),
}

/// Gets a reply to `request`, whose input is at most `bound`, from `first` or else from its fallback.
///
/// The rare paths are boxed, because every waiting child pays for the size of this future.
pub(super) async fn ask(
    node: &impl SessionNode,
    template: &RequestTemplate,
    first: &NamedModel,
    mut request: Request,
    mut bound: u64,
) -> Result<Entry, Ending> {
    let context = node.context();
    if !context.run.services.hooks.is_empty() {
        // A hook may read the limit.
        request.output_limit = template.output_limit(first);
        bound = Box::pin(consult_hooks(context, &mut request)).await?.unwrap_or(bound);
        // The cache's key has the posture's own prompt, and a hook's may differ the next time.
        if request.is_rewritten() {
            node.forbid_caching();
        }
    }
    let (mut model, mut cut_to) = (first, None);
    let mut reply = loop {
        request.output_limit = template.output_limit(model);
        match (persist(context, model, &mut request, bound, &mut cut_to).await, &model.fallback) {
            (Ok(reply), _) => break reply,
            (Err(Failure::Declined(why)), Some(fallback)) => {
                tracing::warn!(model = %model.name, fallback = %fallback.name, ?why, "asking the fallback");
                // One model's count says nothing of another's.
                (model, bound) = (fallback, afford::byte_bound(&request));
            }
            (Err(Failure::Declined(ending) | Failure::Final(ending)), _) => return Err(ending),
        }
    };
    let is_the_logs = std::ptr::eq(model, first) && !request.is_rewritten();
    let counted =
        reply.usage.map(|usage| usage.input.get()).filter(|&input| input > 0 && is_the_logs && model.only_appends);
    let objection = template.objection(&mut reply);
    Ok(Entry::Replied { turn: request.turn(), reply, counted, cut_to, objection, running: node.running() })
}

/// Asks one model, and again for as long as that is free and allowed.
async fn persist(
    context: &NodeContext,
    model: &NamedModel,
    request: &mut Request,
    mut bound: u64,
    cut_to: &mut Option<usize>,
) -> Result<Reply, Failure> {
    let services = &context.run.services;
    if let Some(window) = request.settings().context_window.filter(|&window| window < bound) {
        Box::pin(check_window(model, request, window)).await?;
    }
    let (output, mut failures) = (request.output_limit, 0);
    loop {
        if let Some(until) = services.pauses.until(&model.group) {
            let why = "the provider is rate-limited";
            if model.fallback.is_some() {
                return Err(Failure::Declined(Ending::error(why)));
            }
            Box::pin(wait(context, Wait::RateLimit, until, why)).await?;
        }
        request.output_limit = output;
        let mut quota = None;
        if model.rate_limits != RateLimits::default() {
            let _waiting = Waiting::on(context, Wait::RateLimit);
            quota =
                Some(Box::pin(services.quotas.take(model, context.caller.run(), bound.saturating_add(output))).await);
        }
        let mut hold = Hold::new(&context.run.budget);
        let afforded = {
            let _waiting = Waiting::on(context, Wait::Budget);
            afford::reserve(context, &mut hold, model, request, bound, cut_to).await.map_err(Failure::Final)?
        };
        // The request may have been cut, and another try sends it as it now is.
        bound = afforded.bound;
        let permit = {
            let _waiting = Waiting::on(context, Wait::Permit);
            services.permits.acquire(context.caller.run(), 1).await
        };
        // While this request waited, a sibling's bill may have shown that the hold is too small.
        let raised = afforded.listed.map(|listed| services.surcharges.raise(model, listed, afforded.want.input));
        if raised != afforded.want.price {
            continue;
        }
        // The hold is recorded after the permit, or a crash would charge for all that only waited.
        let mut exchange =
            (!context.is_stopping_or_late()).then(move || Exchange::open(context, model, hold, afforded.want));
        if exchange.is_some() {
            context.run.recorder.stored().await;
        }
        let Some(open) = exchange.as_mut().filter(|_| !context.is_stopping_or_late()) else {
            drop((exchange, permit, quota));
            return pending().await;
        };
        if services.pauses.until(&model.group).is_some() {
            continue;
        }
        let error = match open.send(quota, model, request).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        let back_off = back_off(failures);
        failures += 1;
        let delay = match error {
            // The pause is set before the permit is free, so that whoever gets it next sees the pause.
            ModelError::RateLimited(_, asked) => {
                services.pauses.pause(&model.group, asked.unwrap_or_default().max(back_off));
                Duration::ZERO
            }
            ModelError::Unavailable(_) => back_off,
            ModelError::Rejected(why) => return Err(Failure::Declined(Ending::error(why))),
            ModelError::ContextFull(why) => return Err(Failure::Declined(Ending::partial(why))),
            _ => return Err(Failure::Final(Ending::error(error.to_string()))),
        };
        drop(permit);
        if failures > services.retries {
            return Err(Failure::Declined(Ending::error(format!("{error} (tried {failures} times)"))));
        }
        Box::pin(wait(context, Wait::Retry, Instant::now() + delay, &error.to_string())).await?;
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
    Err(Failure::Declined(Ending::partial(format!("the context window is full: `context_window` is {window}"))))
}

/// Returns a new bound of the input if a hook rewrote the request.
async fn consult_hooks(context: &NodeContext, request: &mut Request) -> Result<Option<u64>, Ending> {
    let mut verdict = run_hooks(&context.run.services.hooks, &context.caller, Subject::Request(request)).await;
    if verdict.is_ok() && request.is_rewritten() && !chat::is_valid(request.messages()) {
        verdict = Err("a hook left a transcript that no provider takes; keep each call's result next to it".into());
    }
    if let Err(veto) = verdict {
        context.denied("llm.request", true, &veto);
        return Err(Ending::error(format!("the request was denied: {veto}")));
    }
    Ok(request.is_rewritten().then(|| afford::byte_bound(request)))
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
fn back_off(failures: u32) -> Duration {
    let longest = FIRST_BACK_OFF.saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_BACK_OFF);
    longest.mul_f64(1.0 - fastrand::f64() / 2.0)
}
