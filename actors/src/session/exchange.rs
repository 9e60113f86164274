//! One request on the wire. However it ends, it is settled and its response is published.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;

use depute_messages::Activity;
use depute_messages::chat::Reply;
use depute_messages::event::EventKind;
use depute_messages::model::{Listener, ModelError, NamedModel, Progress, Request};
use tracing::Instrument;

use super::afford::Afforded;
use crate::Desk;
use crate::budget::Hold;
use crate::meter::Reported;
use crate::quotas::Quota;
use crate::telemetry::Chat;

struct Exchange<'a> {
    desk: &'a Desk,
    sent: Option<u64>,
    hold: Option<Hold<'a>>,
    quota: Option<Box<Quota>>,
    chat: Chat<'a>,
}

pub(super) async fn send(
    desk: &Desk,
    hold: Hold<'_>,
    quota: Option<Box<Quota>>,
    model: &NamedModel,
    request: &Request,
    Afforded { input, price, .. }: Afforded,
) -> Result<Reply, ModelError> {
    let output = request.output_limit;
    let sent = desk.emit(desk.last_reply().or(desk.origin), || {
        EventKind::llm_request(model.name.clone(), request.turn(), input.saturating_add(output).into(), output.into())
    });
    *desk.activity.lock() = Activity::Asking;
    desk.meter.lock().open(input, output, price);
    let chat = Chat::open(&desk.trace, model, request);
    let mut exchange = Exchange { desk, sent, hold: Some(hold), quota: quota.map(Quota::start), chat };
    let result = model.model.complete(request, Progress(&exchange)).instrument(exchange.chat.span.clone()).await;
    exchange.chat.ended(&result);
    let reported = match &result {
        Ok(Reply { turn, usage, cost, .. }) => {
            desk.meter.lock().replied(&turn.text, if usage.is_none() { turn.token_bound() } else { 0 });
            // Before the hold is released, so that whoever gets it next sees the higher price.
            if let (Some(price), Some(usage), Some(cost)) = (price, usage, cost) {
                desk.run.services.surcharges.learn(model, price, usage, *cost);
            }
            Reported { usage: *usage, price: usage.and_then(|usage| model.model.price(usage.input)), cost: *cost }
        }
        Err(ModelError::Interrupted(_)) => Reported::default(),
        Err(_) => {
            desk.meter.lock().void();
            Reported::default()
        }
    };
    exchange.close(reported, result.as_ref().map_err(|error| error as &dyn Display));
    result
}

impl Exchange<'_> {
    fn close(&mut self, reported: Reported, result: Result<&Reply, &dyn Display>) {
        let Some(bill) = self.hold.take().map(|mut hold| hold.settle(reported)) else { return };
        self.chat.billed(&bill, reported.usage.as_ref());
        if let Some(quota) = self.quota.take() {
            quota.spend(bill.tokens.get());
        }
        if bill.overrun_tokens > 0 || bill.overrun_cost.micros() > 0 {
            let (session, tokens, cost) = (self.desk.caller.session(), bill.overrun_tokens, bill.overrun_cost);
            tracing::warn!(%session, %tokens, %cost, "the provider billed past the hold");
        }
        let replied = self.desk.emit(self.sent, || {
            let (text, calls) =
                result.map(|reply| (reply.turn.text.clone(), reply.turn.calls.len())).unwrap_or_default();
            EventKind::llm_response(text, calls, bill.tokens, bill.cost, result.err().map(ToString::to_string))
        });
        self.desk.last_reply.store(replied.unwrap_or(0), Relaxed);
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        self.close(Reported::default(), Err(&"the request was cut off"));
    }
}

impl Listener for Exchange<'_> {
    fn unseen(&self) {
        self.desk.meter.lock().unseen();
    }

    fn heard(&self, text: &str, bytes: usize) {
        self.desk.meter.lock().heard(text, bytes);
        if !text.is_empty() {
            self.desk.emit(self.sent, || EventKind::llm_delta(text.to_owned()));
        }
    }
}
