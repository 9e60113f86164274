//! Who decides on a call that is not read-only: the approver, then the inbox, and on a worker, then the job's owner.

use depute_actors::contain;
use depute_messages::hook::{Instead, Veto};
use depute_messages::inbox::{Decision, Item, ItemKind};
use depute_messages::{Approval, CallKey};
use serde_json::Value;

use super::node::Node;

/// The call may run, is to be made again with other arguments, or is denied for a reason.
pub(crate) type Verdict = Result<Option<Value>, String>;

/// Who need not be asked about a call, since a rule of theirs allows it. The two differ only on a worker.
#[derive(Clone, Copy, Default)]
pub(crate) struct Waived {
    pub(crate) here: bool,
    pub(crate) by_host: bool,
}

/// Decides on the call `key` of a session, which is that of `node` or one in its job.
///
/// The call's arguments were `asked` before the hooks. An item has those, since what a hook adds may be a secret.
pub(crate) async fn approve(node: &Node, approval: &Approval, key: CallKey, asked: &Value, waived: Waived) -> Verdict {
    let (run, session) = (&node.run, approval.caller.session());
    let raised = {
        let state = run.state();
        state
            .index_of(session)
            .and_then(|index| state.item_of(index, key, ItemKind::Approval))
            .map(|it| it.item.clone())
    };
    let verdict = match &run.settings.approver {
        // The approver has had its say, before a resume.
        _ if raised.is_some() && !approval.is_edit => approval.defer(),
        _ if waived.here => Ok(()),
        Some(approver) => {
            let verdict = contain(approver.approve(approval)).await;
            verdict.unwrap_or_else(|panic| Err(Veto::from(format!("the approver panicked: {panic}"))))
        }
        None if run.owner.is_none() => approval.defer(),
        None => Ok(()),
    };
    let arguments = match verdict.as_ref().map_err(|veto| (veto, veto.instead())) {
        Ok(()) => asked.clone(),
        Err((_, Some(Instead::Edit(edited)))) if *edited == approval.arguments => asked.clone(),
        Err((_, Some(Instead::Edit(edited)))) if !approval.is_edit => with_changes(asked, &approval.arguments, edited),
        Err((_, Some(&Instead::Defer(expiry)))) if node.context.run.pausing.has_inbox => {
            let item = raised.unwrap_or_else(|| {
                let mut item = Item::new(ItemKind::Approval, &approval.caller);
                (item.tool, item.arguments) = (Some(approval.tool.clone()), Some(asked.clone()));
                item.expire_after(expiry);
                item
            });
            from_inbox(node, key, item, approval).await?
        }
        Err((veto, _)) => return Err(veto.to_string()),
    };
    match run.owner.as_ref().filter(|owner| owner.approves() && !waived.by_host) {
        _ if arguments != *asked => Ok(Some(arguments)),
        Some(owner) => owner.approve(approval, key, asked).await,
        None => Ok(None),
    }
}

/// The arguments that the answer to `item` allows.
async fn from_inbox(node: &Node, key: CallKey, item: Item, approval: &Approval) -> Result<Value, String> {
    if item.tool.as_ref() != Some(&approval.tool) {
        return Err("a hook has sent the call to another tool since its approval was asked for".to_owned());
    }
    let shown = item.arguments.clone().unwrap_or_default();
    match node.context.ask(Some(key), item).await {
        Decision::Approve => Ok(shown),
        Decision::ApproveWith(edited) => Ok(edited),
        Decision::Deny(reason) if !reason.trim().is_empty() => Err(reason),
        _ => Err("the user said no to this call, so do not repeat it".to_owned()),
    }
}

/// `asked`, with the fields in which `edited` differs from what the approver was `shown`. So what only a hook
/// added reaches neither the journal nor the model.
fn with_changes(asked: &Value, shown: &Value, edited: &Value) -> Value {
    let (Some(mut fields), Some(edits)) = (asked.as_object().cloned(), edited.as_object()) else {
        return edited.clone();
    };
    fields.retain(|name, _| edits.contains_key(name) || shown.get(name).is_none());
    fields.extend(
        edits
            .iter()
            .filter(|&(name, value)| shown.get(name) != Some(value))
            .map(|(name, value)| (name.clone(), value.clone())),
    );
    fields.into()
}
