//! Everything that can say no to a call, in order: authority, arguments, approval, its turn, the budget.

use depute_actors::node::{SessionNode, Waiting};
use depute_actors::state::{Ending, Entry};
use depute_actors::telemetry::Gauge;
use depute_messages::chat::ToolCall;
use depute_messages::event::EventKind;
use depute_messages::tool::Effect;
use depute_messages::{Approval, CallKey, Wait, arguments, text};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use crate::catalog::RegisteredTool;
use crate::tree::node::Node;

/// Shows in a snapshot that the call of this id waits for an approver, until it is dropped.
struct AwaitingApproval<'a>(&'a Node, &'a str);

impl Drop for AwaitingApproval<'_> {
    fn drop(&mut self) {
        self.0.set_approval(self.1, None);
    }
}

pub(super) async fn clear<'a>(
    node: &'a Node,
    key: CallKey,
    call: &ToolCall,
) -> Result<(&'a RegisteredTool, Value, Option<OwnedSemaphorePermit>), String> {
    let context = &node.context;
    let tool = node
        .run
        .resolver
        .catalog
        .tools
        .get(&*call.name)
        .filter(|_| node.resolved.authority.callable.contains(&call.name));
    let tool = tool.ok_or_else(|| {
        let offered = text::list(node.resolved.template.preamble.tools.iter().map(|tool| &tool.name));
        format!("the tool `{}` is not allowed here; the tools that you may call: {offered}", text::cut(&call.name, 128))
    })?;
    let name = &tool.parts.spec.name;
    let mut arguments = arguments::parse(&call.arguments, &tool.parts.spec.parameters)?;

    if tool.parts.effect != Effect::Read && node.run.approves() {
        let asked = context.emit(context.last_reply(), || {
            EventKind::approval_request(call.id.clone(), name.clone(), arguments.clone())
        });
        let approval = Approval::new(context.caller.calling(key), name.clone(), arguments);
        node.set_approval(&call.id, Some(name));
        let _shown = AwaitingApproval(node, &call.id);
        let _waiting = (Waiting::on(context, Wait::Approval), Gauge::wait(Wait::Approval));
        let verdict = node.run.approve(&approval, key).await;
        context.emit(asked, || EventKind::approval_result(call.id.clone(), verdict.is_ok()));
        verdict.map_err(|veto| format!("denied: {veto}"))?;
        arguments = approval.arguments;
    }

    // The permit comes first, so that a call that is stopped while it queues takes nothing from the budget.
    let permit = match &tool.permits {
        Some(permits) => {
            let _waiting = Waiting::on(context, Wait::Permit);
            Some(permits.acquire(context.caller.run(), 1).await)
        }
        None => None,
    };
    // A call that started before the run was resumed has been counted.
    if context.read(|session| session.has_started(key)) {
        return Ok((tool, arguments, permit));
    }
    match context.run.budget.call_tool(context.member.payer).await {
        Some(true) => Ok((tool, arguments, permit)),
        Some(false) => {
            let why = "the budget has no tool calls left";
            context.record_step(Entry::at_limit(Ending::partial(why), key.turn.saturating_add(1), node.long_work()));
            Err(why.to_owned())
        }
        None => Err("the run's budget actor died".to_owned()),
    }
}
