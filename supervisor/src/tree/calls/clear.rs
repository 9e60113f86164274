//! Everything that can say no to a call, in order: authority, arguments, rules, approval, its turn, the budget.

use depute_actors::budget::Limit;
use depute_actors::node::{SessionNode, Spending, Waiting};
use depute_actors::state::{Ending, Entry};
use depute_actors::telemetry::Gauge;
use depute_messages::event::EventKind;
use depute_messages::inbox::ItemKind;
use depute_messages::tool::Effect;
use depute_messages::{Approval, Wait, arguments, rule, text};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::{Made, order};
use crate::catalog::RegisteredTool;
use crate::tree::approval::{Waived, approve};
use crate::tree::node::Node;

/// Shows in a snapshot that the call of this id waits for an approver, until it is dropped.
struct AwaitingApproval<'a>(&'a Node, &'a str);

impl Drop for AwaitingApproval<'_> {
    fn drop(&mut self) {
        self.0.set_approval(self.1, None);
    }
}

/// A call that may start.
pub(super) struct Cleared<'a> {
    pub(super) tool: &'a RegisteredTool,
    /// What the tool does when this session calls it.
    pub(super) effect: Effect,
    pub(super) arguments: Value,
    pub(super) permit: Option<OwnedSemaphorePermit>,
    /// The hold of the tool's price.
    pub(super) price: Option<Spending<'a>>,
}

/// Why a call does not run as it is.
pub(super) enum Stopped {
    Denied(String),
    /// It is to be made again, with these arguments.
    Edited(Value),
}

impl From<String> for Stopped {
    fn from(reason: String) -> Self {
        Self::Denied(reason)
    }
}

pub(super) async fn clear<'a>(
    node: &'a Node,
    Made { key, call, asked, is_edit }: Made<'_>,
) -> Result<Cleared<'a>, Stopped> {
    let context = &node.context;
    order::wait_for_earlier(node, key).await;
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
    let (access, scoping) = (&node.resolved.access, tool.parts.scoping.as_deref());
    let effect = tool.parts.effect_under(access);
    if let Some(objection) = access.rules.objection(name, scoping, &arguments) {
        return Err(format!("denied: {objection}").into());
    }
    if access.rules.read_only && effect != Effect::Read {
        return Err("denied: this session may change nothing".to_owned().into());
    }
    let needs_approval = effect != Effect::Read && node.run.approves();
    let covered_by = |rules| needs_approval && rule::cover(rules, name, scoping, &arguments);
    let waived = Waived {
        here: covered_by(&node.run.resolver.catalog.approved),
        by_host: covered_by(node.run.approved_by_host()),
    };

    // An item holds its call back also in a process that would not have raised it.
    let has_item = || node.run.state().item_of(context.index, key, ItemKind::Approval).is_some();
    if (needs_approval && !(waived.here && waived.by_host)) || has_item() {
        let request = context.emit(context.last_reply(), || {
            EventKind::approval_request(call.id.clone(), name.clone(), arguments.clone())
        });
        let mut approval = Approval::new(context.caller.calling(key), name.clone(), arguments);
        approval.is_edit = is_edit;
        node.set_approval(&call.id, Some(name));
        let _shown = AwaitingApproval(node, &call.id);
        let _waiting = (Waiting::on(context, Wait::Approval), Gauge::wait(Wait::Approval));
        let asked = arguments::parse(&asked.arguments, &Value::Null).unwrap_or_default();
        let verdict = Box::pin(approve(node, &approval, key, &asked, waived)).await;
        context.emit(request, || EventKind::approval_result(call.id.clone(), verdict.is_ok()));
        if let Some(edited) = verdict.map_err(|veto| format!("denied: {veto}"))? {
            return Err(Stopped::Edited(edited));
        }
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
    let price = match tool.parts.price {
        Some(price) => Some(
            Box::pin(context.spend(key, price, true)).await.map_err(|why| format!("the call was not made: {why}"))?,
        ),
        None => None,
    };
    let cleared = Cleared { tool, effect, arguments, permit, price };
    // A correction that is in the store by now is in time to withdraw a write.
    if effect != Effect::Read {
        node.collect_messages().await;
    }
    // A call that started before the run was resumed has been counted.
    if context.read(|session| session.has_started(key)) {
        return Ok(cleared);
    }
    let counted = loop {
        match context.run.budget.call_tool(context.member.payer).await {
            Some(false) if Box::pin(context.pause_at(Limit::ToolCalls)).await => {}
            counted => break counted,
        }
    };
    match counted {
        Some(true) => Ok(cleared),
        Some(false) => {
            let why = "the budget has no tool calls left";
            context.record_step(Entry::at_limit(Ending::partial(why), key.turn.saturating_add(1), node.long_work()));
            Err(why.to_owned().into())
        }
        None => Err("the run's budget actor died".to_owned().into()),
    }
}
