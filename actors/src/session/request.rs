//! One turn's request, from the hooks to the entry that it comes to.
//!
//! A request that was paid for and gave no whole reply starts again from the hooks, as any other request does.

use depute_messages::Wait;
use depute_messages::chat::{self, Finish, Reply};
use depute_messages::hook::Subject;
use depute_messages::model::{NamedModel, Request};
use tokio::time::sleep;

use super::afford::Prepared;
use super::retry::{self, Failure};
use super::{RequestTemplate, flaw};
use crate::budget::Shortfall;
use crate::node::{SessionNode, Streamed, Waiting};
use crate::state::{Ending, Entry, InputBound};
use crate::untrusted::run_hooks;

/// Gets a reply to `request`, whose input is within `bound`, from `first` or else from its fallback.
///
/// The rare paths are boxed, because every waiting child pays for the size of this future.
pub(super) async fn ask(
    node: &impl SessionNode,
    template: &RequestTemplate,
    first: &NamedModel,
    request: Request,
    InputBound { counted, since }: InputBound,
) -> Result<Entry, Ending> {
    let (context, bound) = (node.context(), counted.unwrap_or(template.preamble_bound).saturating_add(since));
    let (mut may_lower, mut cuts) = (template.max_output_tokens.is_none(), 0);
    // A session that was resumed has had answers, though this process has seen none.
    if request.turn() > 0 {
        context.run.services.outages.trust(first);
    }
    loop {
        let mut prepared =
            Prepared { request: request.clone(), bound, counted: counted.unwrap_or(0), cut_to: None, may_lower };
        if !context.run.services.hooks.is_empty() {
            // A hook may read the limit.
            prepared.request.output_limit = template.output_limit(first);
            Box::pin(consult_hooks(node, &mut prepared)).await?;
        }
        let mut model = first;
        let served = loop {
            prepared.request.output_limit = template.output_limit(model);
            match (retry::persist(context, model, &mut prepared).await, &model.fallback) {
                (Err(Failure::Declined(why)), Some(fallback)) => {
                    tracing::warn!(model = %model.name, fallback = %fallback.name, ?why, "asking the fallback");
                    model = fallback;
                    prepared.recount();
                }
                (served, _) => break served,
            }
        };
        match served {
            Ok((reply, Some(Shortfall::Lowered))) if was_cut(&reply, &prepared.request) => {
                may_lower = false;
                let flaw = Some("the reply needs more room than it was given".to_owned());
                *context.streamed.lock() = Streamed { text: reply.turn.text, flaw };
            }
            Ok((reply, shortfall)) => {
                let is_counted = std::ptr::eq(model, first) && model.only_appends && !prepared.request.is_rewritten();
                return Ok(entry(node, template, &prepared, reply, shortfall, is_counted));
            }
            Err(Failure::Cut(why)) if cuts < retry::retries(context) => {
                context.streamed.lock().flaw = Some(why);
                let _waiting = Waiting::on(context, Wait::Retry);
                Box::pin(sleep(retry::back_off(cuts))).await;
                cuts += 1;
            }
            Err(Failure::Cut(why)) if cuts > 0 => {
                return Err(Ending::error(format!("{why} (tried {} times)", cuts + 1)));
            }
            Err(Failure::Cut(why)) => return Err(Ending::error(why)),
            Err(Failure::Declined(ending) | Failure::Final(ending)) => return Err(ending),
        }
    }
}

/// Some servers report a call that the limit cut as if it were whole, so the count is believed too.
fn was_cut(reply: &Reply, request: &Request) -> bool {
    reply.finish == Finish::Length || reply.usage.is_some_and(|usage| usage.output >= request.output_limit)
}

/// What the log is to have of `reply`. With `is_counted`, its input was the log's own transcript.
fn entry(
    node: &impl SessionNode,
    template: &RequestTemplate,
    &Prepared { ref request, cut_to, .. }: &Prepared,
    mut reply: Reply,
    shortfall: Option<Shortfall>,
    is_counted: bool,
) -> Entry {
    let turn = request.turn();
    if let Some(flaw) = flaw::of(&reply, request) {
        node.context().withdrawn(flaw.error.clone());
        let said = Some(reply.turn.text).filter(|text| !text.trim().is_empty());
        return Entry::Corrected { turn, said: said.unwrap_or_else(|| flaw::NOTHING.to_owned()), flaw, cut_to };
    }
    let counted = reply.usage.map(|usage| usage.input.get()).filter(|&input| input > 0 && is_counted);
    let limited_by = shortfall.filter(|_| reply.finish == Finish::Length).map(|shortfall| match shortfall {
        Shortfall::Budget(dimension) => format!("the {dimension} budget"),
        Shortfall::Backer(name) => name.to_owned(),
        Shortfall::Lowered => "its share of the budget".to_owned(),
    });
    let objection = template.objection(&mut reply);
    Entry::Replied { turn, reply, counted, cut_to, objection, running: node.running(), limited_by }
}

async fn consult_hooks(node: &impl SessionNode, prepared: &mut Prepared) -> Result<(), Ending> {
    let (context, request) = (node.context(), &mut prepared.request);
    let mut verdict = run_hooks(&context.run.services.hooks, &context.caller, Subject::Request(request)).await;
    if verdict.is_ok() && request.is_rewritten() && !chat::is_valid(request.messages()) {
        verdict = Err("a hook left a transcript that no provider takes; keep each call's result next to it".into());
    }
    if let Err(veto) = verdict {
        context.denied("llm.request", true, &veto);
        return Err(Ending::error(format!("the request was denied: {veto}")));
    }
    if request.is_rewritten() {
        prepared.recount();
        // The cache's key has the posture's own prompt, and a hook's may differ the next time.
        node.forbid_caching();
    }
    Ok(())
}
