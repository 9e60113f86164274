//! Everything that can say no to a call, in order: authority, arguments, approval, its turn, the budget.

use depute_actors::history::{Ending, Entry};
use depute_actors::journal::{Wait, Waiting};
use depute_actors::telemetry::Level;
use depute_messages::chat::ToolCall;
use depute_messages::event::EventKind;
use depute_messages::tool::Effect;
use depute_messages::{Activity, Approval, CallKey, arguments, text};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::is_rerun;
use crate::catalog::RegisteredTool;
use crate::node::Context;
use crate::node::doing::Doing;

pub(super) async fn clear<'a>(
    node: &'a Context,
    key: CallKey,
    call: &ToolCall,
) -> Result<(&'a RegisteredTool, Value, Option<OwnedSemaphorePermit>), String> {
    let desk = &node.desk;
    let tool =
        node.run.seating.catalog.tools.get(&*call.name).filter(|_| node.seat.authority.callable.contains(&call.name));
    let tool = tool.ok_or_else(|| {
        let offered = text::list(node.seat.brief.preamble.tools.iter().map(|tool| &tool.name));
        format!("the tool `{}` is not allowed here; the tools that you may call: {offered}", text::cut(&call.name, 128))
    })?;
    let name = &tool.parts.spec.name;
    let mut arguments = arguments::parse(&call.arguments, &tool.parts.spec.parameters)?;

    if tool.parts.effect != Effect::Read && node.run.approves() {
        let asked = desk
            .emit(desk.last_reply(), || EventKind::approval_request(call.id.clone(), name.clone(), arguments.clone()));
        let approval = Approval::new(desk.caller.calling(key), name.clone(), arguments);
        let _doing = Doing::new(node, key, Activity::Approval(name.clone()));
        let _waiting = (Waiting::on(desk, Wait::Approval), Level::wait(Wait::Approval));
        let verdict = node.run.approve(&approval, key).await;
        desk.emit(asked, || EventKind::approval_result(call.id.clone(), verdict.is_ok()));
        verdict.map_err(|veto| format!("denied: {veto}"))?;
        arguments = approval.arguments;
    }

    // The permit comes first, so that a call that is stopped while it queues takes nothing from the budget.
    let permit = match &tool.permits {
        Some(permits) => {
            let _waiting = Waiting::on(desk, Wait::Permit);
            Some(permits.acquire(desk.caller.run(), 1).await)
        }
        None => None,
    };
    if is_rerun(node, key) {
        return Ok((tool, arguments, permit));
    }
    match desk.run.treasury.call_tool(desk.payer).await {
        Some(true) => Ok((tool, arguments, permit)),
        Some(false) => {
            let why = "the budget has no tool calls left";
            desk.commit(Entry::Halted(Ending::partial(why)));
            Err(why.to_owned())
        }
        None => Err("the run's budget actor died".to_owned()),
    }
}
