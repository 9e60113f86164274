//! One request, from the record of its hold to its bill. However it ends, it is billed and its response is published.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use depute_messages::Usage;
use depute_messages::chat::Reply;
use depute_messages::event::EventKind;
use depute_messages::model::{Listener, ModelError, NamedModel, Progress, Purpose, Request};
use tracing::Instrument;

use crate::budget::{Hold, Outcome, Reported, Want};
use crate::limits::Quota;
use crate::node::{NodeContext, Streamed};
use crate::state::{Fact, RequestDigest};
use crate::telemetry::Chat;

/// A hold that is on record. If it is dropped unsent, the request is free.
pub(super) struct Exchange<'a> {
    context: &'a NodeContext,
    /// What the hold covers.
    want: Want,
    hold: Option<Hold<'a>>,
    sent: Option<Sent<'a>>,
    /// The bytes of output so far.
    streamed: AtomicU64,
    /// Whether the provider has said that it makes no more.
    is_given_up: AtomicBool,
    /// Whether its stream was cut without that.
    is_lost: bool,
}

struct Sent<'a> {
    event: Option<u64>,
    quota: Option<Box<Quota>>,
    chat: Chat<'a>,
    /// Whether its text is for the user, as that of a summary is not.
    is_shown: bool,
}

impl<'a> Exchange<'a> {
    /// Records the hold, which a crash from now on turns into a bill.
    pub(super) fn open(
        context: &'a NodeContext,
        model: &NamedModel,
        hold: Hold<'a>,
        want: Want,
        digest: Option<RequestDigest>,
    ) -> Self {
        context.record(Fact::Held { model: model.name.clone(), worst: want.worst_bill(), digest });
        Self {
            context,
            want,
            hold: Some(hold),
            sent: None,
            streamed: AtomicU64::new(0),
            is_given_up: AtomicBool::new(false),
            is_lost: false,
        }
    }

    pub(super) async fn send(
        &mut self,
        quota: Option<Box<Quota>>,
        model: &NamedModel,
        request: &Request,
    ) -> Result<Reply, ModelError> {
        let (context, Want { input, output, .. }) = (self.context, self.want);
        let Streamed { flaw, .. } = std::mem::take(&mut *context.streamed.lock());
        flaw.into_iter().for_each(|why| context.withdrawn(why));
        let event = context.emit(context.last_reply().or(context.origin), || {
            let held = input.saturating_add(output).into();
            EventKind::llm_request(model.name.clone(), request.turn(), held, output.into())
        });
        let chat = Chat::open(&context.trace, model, request);
        let span = chat.span.clone();
        self.sent = Some(Sent {
            event,
            quota: quota.map(Quota::start),
            chat,
            is_shown: request.purpose != Purpose::Summary && !context.run.services.withholds_stream,
        });
        let result = model.model.complete(request, Progress(&*self)).instrument(span).await;
        self.sent.iter_mut().for_each(|sent| sent.chat.ended(&result));
        let reported = match &result {
            Ok(Reply { turn, usage, cost, .. }) => {
                self.streamed.fetch_max(if usage.is_none() { turn.token_bound() } else { 0 }, Relaxed);
                let price = usage.and_then(|usage| model.model.price(usage.input));
                // Before the hold is released, so that whoever gets it next sees the higher price.
                if let (Some(price), Some(usage), Some(cost)) = (price, usage, cost) {
                    context.run.services.surcharges.learn(model, price, usage, *cost);
                }
                Some(Reported { usage: *usage, price, cost: *cost })
            }
            Err(ModelError::Interrupted(_)) if !self.is_given_up.load(Relaxed) => {
                self.is_lost = true;
                self.unseen();
                Some(Reported::default())
            }
            Err(ModelError::Interrupted(_) | ModelError::Unreadable(_)) => Some(Reported::default()),
            Err(_) => None,
        };
        if result.is_ok() || reported.is_none() {
            *context.streamed.lock() = Streamed::default();
        }
        self.close(reported, result.as_ref().map_err(|error| error as &dyn Display));
        result
    }

    /// Bills the request. One of which nothing is `reported` was not served, and is free.
    fn close(&mut self, reported: Option<Reported>, result: Result<&Reply, &dyn Display>) {
        let (context, Some(mut hold)) = (self.context, self.hold.take()) else { return };
        let bill = reported.map_or_else(Usage::default, |it| self.want.bill(it, self.streamed.load(Relaxed)));
        // The bill is recorded before the hold is released, since a stored account is set from the journal.
        context.record(Fact::Billed(bill));
        let failed = if self.is_lost { Outcome::Lost } else { Outcome::Other };
        hold.charge(&bill, result.map_or(failed, |_| Outcome::Replied(bill.output_tokens.get())));
        drop(hold);
        let Some(Sent { event, quota, chat, .. }) = self.sent.take() else { return };
        chat.billed(&bill, reported.and_then(|it| it.usage).as_ref());
        if let Some(quota) = quota {
            quota.spend(bill.tokens.get());
        }
        if bill.overrun_tokens > 0 || bill.overrun_cost.micros() > 0 {
            let (session, tokens, cost) = (context.caller.session(), bill.overrun_tokens, bill.overrun_cost);
            tracing::warn!(%session, %tokens, %cost, "the provider billed past the hold");
        }
        let replied = context.emit(event, || {
            let (text, calls) =
                result.map(|reply| (reply.turn.text.clone(), reply.turn.calls.len())).unwrap_or_default();
            let text = if context.run.services.withholds_stream { String::new() } else { text };
            EventKind::llm_response(text, calls, bill.tokens, bill.cost, result.err().map(ToString::to_string))
        });
        context.last_reply.store(replied.unwrap_or(0), Relaxed);
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        self.close(self.sent.is_some().then(Reported::default), Err(&"the request was cut off"));
    }
}

impl Listener for Exchange<'_> {
    fn unseen(&self) {
        self.streamed.fetch_max(self.want.output, Relaxed);
    }

    fn given_up(&self) {
        self.is_given_up.store(true, Relaxed);
    }

    fn heard(&self, text: &str, bytes: usize) {
        let _ = self.streamed.fetch_update(Relaxed, Relaxed, |so_far| Some(so_far.saturating_add(bytes as u64)));
        if let Some(sent) = self.sent.as_ref().filter(|sent| sent.is_shown && !text.is_empty()) {
            self.context.streamed.lock().text.push_str(text);
            self.context.emit(sent.event, || EventKind::llm_delta(text.to_owned()));
        }
    }
}
