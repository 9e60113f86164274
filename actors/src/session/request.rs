//! One request, from the hooks to its reply.
//!
//! A request that was paid for and gave no whole reply starts again from the hooks, as any other request does.

use depute_messages::Wait;
use depute_messages::chat::{self, Finish, Reply};
use depute_messages::hook::Subject;
use depute_messages::inbox::ItemKind;
use depute_messages::model::{NamedModel, Purpose, Request};
use tokio::time::sleep;

use super::RequestTemplate;
use super::afford::Prepared;
use super::attachments::{self, Showing};
use super::retry::{self, Failure};
use crate::budget::{Limit, Shortfall};
use crate::node::{NodeContext, SessionNode, Streamed, Waiting};
use crate::state::{Ending, InputBound};
use crate::untrusted::run_hooks;

/// A reply, with the request as it was sent.
pub(super) struct Served {
    pub(super) prepared: Prepared,
    pub(super) reply: Reply,
    pub(super) shortfall: Option<Shortfall>,
    /// Whether the provider's count is of the request as it was given, by the model that was asked first.
    pub(super) is_counted: bool,
}

/// Gets a reply to `request`, whose input is within `bound`, from `first` or else from its fallback.
///
/// The rare paths are boxed, because every waiting child pays for the size of this future.
pub(super) async fn serve(
    node: &impl SessionNode,
    template: &RequestTemplate,
    first: &NamedModel,
    request: Request,
    InputBound { counted, since }: InputBound,
) -> Result<Served, Failure> {
    let (context, bound) = (node.context(), counted.unwrap_or(template.preamble_bound).saturating_add(since));
    let (mut may_lower, mut needs_whole_limit, mut cuts) = (template.max_output_tokens.is_none(), false, 0);
    // A session that was resumed has had answers, though this process has seen none.
    let is_optional = template.is_optional;
    if request.turn() > 0 && !is_optional {
        context.run.services.outages.trust(first);
    }
    let mut showing: Option<Box<Showing>> = None;
    loop {
        let mut prepared = Prepared {
            request: request.clone(),
            bound,
            counted: counted.unwrap_or(0),
            attached: attachments::Bound::default(),
            cut_to: None,
            may_lower,
            needs_whole_limit,
            is_optional,
            digest: (request.purpose == Purpose::Turn && context.run.recorder.sink.is_some())
                .then(|| template.digest()),
        };
        if !context.run.services.hooks.is_empty() {
            // A hook may read the limit.
            prepared.request.output_limit = template.output_limit(first);
            Box::pin(consult_hooks(node, &mut prepared)).await.map_err(Failure::Final)?;
            prepared.digest = prepared.digest.map(|digest| digest.after_hooks(&request, &prepared.request));
        }
        let has_attachments =
            prepared.request.is_rewritten() || context.read(|it| it.progress().log.view().has_attachments);
        let (mut model, unshown) = (first, has_attachments.then(|| Box::new(prepared.request.clone())));
        let served = loop {
            if let Some(unshown) = &unshown {
                Box::pin(show(context, model, &mut prepared, unshown, showing.get_or_insert_default())).await?;
            }
            prepared.request.output_limit = template.output_limit(model);
            match (retry::persist(context, model, &mut prepared).await, &model.fallback) {
                (Err(Failure::Declined(why) | Failure::Down(why) | Failure::Overflow(why)), Some(fallback)) => {
                    tracing::warn!(model = %model.name, fallback = %fallback.name, ?why, "asking the fallback");
                    model = fallback;
                    prepared.recount();
                }
                (served, _) => break served,
            }
        };
        match served {
            Ok((reply, Some(shortfall)))
                if was_cut(&reply, &prepared.request)
                    && (shortfall == Shortfall::Lowered
                        || (!needs_whole_limit && !is_optional && Box::pin(would_pause(context, shortfall)).await)) =>
            {
                (may_lower, needs_whole_limit) = (false, shortfall != Shortfall::Lowered);
                let flaw = Some("the reply needs more room than it was given".to_owned());
                let text = if request.purpose == Purpose::Summary || context.run.services.withholds_stream {
                    String::new()
                } else {
                    reply.turn.text
                };
                *context.streamed.lock() = Streamed { text, flaw };
            }
            Ok((mut reply, shortfall)) => {
                if showing.is_some_and(|showing| showing.succeeded(context, &request)) {
                    node.forbid_caching();
                }
                if !context.run.services.hooks.is_empty() {
                    Box::pin(review(node, &prepared.request, &mut reply)).await.map_err(Failure::Final)?;
                }
                let is_counted = std::ptr::eq(model, first) && model.only_appends && !prepared.request.is_rewritten();
                return Ok(Served { prepared, reply, shortfall, is_counted });
            }
            Err(Failure::Cut(why)) if cuts < retry::retries(context, is_optional) => {
                context.streamed.lock().flaw = Some(why);
                let _waiting = Waiting::on(context, Wait::Retry);
                Box::pin(sleep(retry::back_off(cuts))).await;
                cuts += 1;
            }
            Err(Failure::Cut(why)) if cuts > 0 => {
                return Err(Failure::Down(Ending::error(format!("{why} (tried {} times)", cuts + 1))));
            }
            // One bad or dear file must not end a session.
            Err(failure) if showing.as_mut().is_some_and(|it| it.withhold_after(context, &request, &failure)) => {}
            Err(failure) => return Err(failure),
        }
    }
}

/// Makes `prepared` the request `unshown`, with the attachments that `model` is to see.
async fn show(
    context: &NodeContext,
    model: &NamedModel,
    prepared: &mut Prepared,
    unshown: &Request,
    showing: &mut Showing,
) -> Result<(), Failure> {
    (prepared.request, prepared.cut_to) = (unshown.clone(), None);
    let counted = match prepared.counted {
        0 => {
            prepared.recount();
            0
        }
        _ => context.read(|it| it.progress().log.view().counted_messages),
    };
    let shown = showing.show(context, model, &mut prepared.request, counted).await;
    let (attached, notes) = shown.map_err(|why| Failure::Final(Ending::error(why)))?;
    (prepared.attached, prepared.bound) = (attached, prepared.bound.saturating_add(notes));
    Ok(())
}

/// Passes `reply` through the hooks. Its bill stays as it was.
async fn review(node: &impl SessionNode, request: &Request, reply: &mut Reply) -> Result<(), Ending> {
    let (context, before) = (node.context(), reply.clone());
    let verdict = run_hooks(&context.run.services.hooks, &context.caller, Subject::Reply(request, reply)).await;
    (reply.usage, reply.cost) = (before.usage, before.cost);
    if *reply != before {
        node.forbid_caching();
    }
    if (verdict.is_err() || reply.turn.text != before.turn.text) && request.purpose != Purpose::Summary {
        context.withdrawn("a hook has changed or refused the reply".to_owned());
    }
    verdict.map_err(|veto| {
        context.denied(depute_messages::ProblemKind::Denial, "llm.response", true, &veto);
        Ending::error(format!("the reply was refused: {veto}"))
    })
}

/// Whether the run would rather pause than lose a reply to `shortfall`.
async fn would_pause(context: &NodeContext, shortfall: Shortfall) -> bool {
    match shortfall {
        Shortfall::Budget(dimension) => context.pauses_at(Limit::Spending(dimension)).await,
        _ => context.pauses_on(ItemKind::Budget),
    }
}

/// Some servers report a call that the limit cut as if it were whole, so the count is believed too.
fn was_cut(reply: &Reply, request: &Request) -> bool {
    reply.finish == Finish::Length || reply.usage.is_some_and(|usage| usage.output >= request.output_limit)
}

async fn consult_hooks(node: &impl SessionNode, prepared: &mut Prepared) -> Result<(), Ending> {
    let (context, request) = (node.context(), &mut prepared.request);
    let mut verdict = run_hooks(&context.run.services.hooks, &context.caller, Subject::Request(request)).await;
    if verdict.is_ok() && request.is_rewritten() && !chat::is_valid(request.messages()) {
        verdict = Err("a hook left a transcript that no provider takes; keep each call's result next to it".into());
    }
    if let Err(veto) = verdict {
        context.denied(depute_messages::ProblemKind::Denial, "llm.request", true, &veto);
        return Err(Ending::error(format!("the request was denied: {veto}")));
    }
    if request.is_rewritten() {
        prepared.recount();
        // The cache's key has the posture's own prompt, and a hook's may differ the next time.
        node.forbid_caching();
    }
    Ok(())
}
