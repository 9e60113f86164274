//! One turn, from the step that asks for it to the entry that it comes to.
//!
//! That entry may be a compaction or the arrival of messages, after which the log asks for the same turn again.

use depute_messages::chat::Finish;
use depute_messages::inbox::ItemKind;
use depute_messages::model::Request;

use super::compaction::{self, Refused};
use super::request::{self, Served};
use super::retry::Failure;
use super::{SessionSetup, closing, flaw};
use crate::budget::Shortfall;
use crate::node::SessionNode;
use crate::state::{Ending, Entry, InputBound};

/// Makes room for `request`, whose input is within `bound`, or gets its reply.
///
/// The rare paths are boxed, because every waiting child pays for the size of this future.
pub(super) async fn take<N: SessionNode>(
    session: SessionSetup<N>,
    request: Request,
    mut bound: InputBound,
) -> Result<Entry, Ending> {
    let (node, turn, long_work) = (&*session.node, request.turn(), session.node.long_work());
    if node.context().read(|session| session.progress().log.has_message()) {
        return Ok(Entry::Heard(turn));
    }
    if compaction::may_be_due(&session)
        && let Some(entry) = Box::pin(compaction::attempt(&session, turn, None)).await
    {
        return Ok(entry);
    }
    if closing::may_be_early(long_work, &request)
        && let Some(ending) = Box::pin(closing::is_due_early(&session, &request, bound)).await
    {
        return Ok(Entry::Closing(ending));
    }
    bound.since += bound.counted.map_or(0, |_| session.uncounted());
    let served = loop {
        match request::serve(node, &session.template, &session.model, request.clone(), bound).await {
            Err(Failure::Down(Ending::Short(_, why)))
                if Box::pin(node.context().pause(ItemKind::Outage, why.clone(), None)).await => {}
            served => break served,
        }
    };
    let (refused, otherwise) = match served {
        Ok(served) if served.reply.finish != Finish::ContextFull => {
            if served.reply.turn.calls.is_empty() {
                node.collect_messages().await;
            }
            return Ok(entry(&session, served));
        }
        Ok(served) => (Refused::default(), Ok(entry(&session, served))),
        Err(Failure::Overflow(ending)) => (Refused::of(&ending), Err(ending)),
        Err(Failure::Unpaid(ending)) => return Ok(Entry::at_limit(ending, turn, long_work)),
        Err(failure) => return Err(failure.into()),
    };
    let Some(rescue) = Box::pin(compaction::attempt(&session, turn, Some(refused))).await else { return otherwise };
    if otherwise.is_ok() {
        node.context().withdrawn("the reply filled the context window".to_owned());
    }
    Ok(rescue)
}

/// What the log is to have of a reply.
fn entry<N: SessionNode>(
    session: &SessionSetup<N>,
    Served { prepared, mut reply, shortfall, is_counted }: Served,
) -> Entry {
    let (node, turn, cut_to) = (&session.node, prepared.request.turn(), prepared.cut_to);
    if let Some(flaw) = flaw::of(&reply, &prepared.request) {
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
    let objection = session.template.objection(&mut reply);
    Entry::Replied { turn, reply, counted, cut_to, objection, running: node.running(), limited_by }
}
