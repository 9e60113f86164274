//! A model's call of one of the steering tools.

use std::sync::Arc;
use std::time::Duration;

use depute_actors::state::Fact;
use depute_messages::attachment;
use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::inbox::UserMessage;
use depute_messages::{CallKey, Delegation, Refusal, SessionId, arguments, text};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::catalog::delegate_tool;
use crate::catalog::steering_tools::{
    CANCEL, CANCEL_PARAMETERS, CONTINUE_PARAMETERS, SEND, SEND_SPEC, START, WAIT, WAIT_PARAMETERS,
};
use crate::tree::cache::Reuse;
use crate::tree::children::{self, Until};
use crate::tree::node::Node;

/// The result of a call of one of them, unless the node stops first.
///
/// Each returns once the children that it waits for have stopped, so a stop need not cut it short.
pub(super) async fn call(parent: &Arc<Node>, key: CallKey, call: &ToolCall) -> Option<ToolResult> {
    if parent.context.caller.is_stopping() {
        return None;
    }
    // What it reads depends on when its children end.
    parent.limit_reuse(Reuse::Never);
    let result = carry_out(parent, key, call).await.unwrap_or_else(|refusal| {
        parent.refused(&call.name, &refusal);
        let posture = if &*call.name == START { delegate_tool::posture_in(&call.arguments) } else { String::new() };
        parent.read_refusal(&posture, &refusal)
    });
    (!parent.context.caller.is_stopping()).then_some(result)
}

/// An error is in the arguments. What the gateway refuses, it has published already.
async fn carry_out(parent: &Arc<Node>, key: CallKey, call: &ToolCall) -> Result<ToolResult, Refusal> {
    let parse = |schema: &Value| arguments::parse(&call.arguments, schema).map_err(Refusal::BadArguments);
    match &*call.name {
        START => {
            let (posture, task, overrides) = delegate_tool::parse(&call.arguments)?;
            Ok(match children::start(parent, key, Delegation::new(&posture, task).budget(overrides)).await {
                Ok(id) => ToolResult::ok(json!({"SubSessionID": id}).to_string()),
                Err(refusal) => parent.read_refusal(&posture, &refusal),
            })
        }
        WAIT => {
            let arguments = parse(&WAIT_PARAMETERS)?;
            let ids = match &arguments["ids"] {
                Value::Null => Vec::new(),
                Value::Array(ids) => ids.iter().map(id).collect::<Result<_, _>>()?,
                one => vec![id(one)?],
            };
            let until = match arguments["mode"].as_str().map(str::to_ascii_lowercase).as_deref() {
                Some("any") => Until::Any,
                Some("all") | None => Until::All,
                _ => return Err(Refusal::BadArguments("the argument `mode` must be \"any\" or \"all\"".to_owned())),
            };
            let (context, patience) = (&parent.context, delegate_tool::overrides(&arguments)?.timeout);
            let told = context.run.pausing.until(|| context.read(|it| it.progress().log.has_message()).then_some(()));
            let cut_short = async { _ = timeout(patience.unwrap_or(Duration::MAX), told).await };
            let outputs = parent.children(key).wait(&ids, until, cut_short).await?;
            let outputs: Vec<String> = outputs.iter().map(|output| parent.read(key, output).content).collect();
            Ok(ToolResult::delegation(format!("[{}]", outputs.join(",")), false))
        }
        SEND => {
            let arguments = parse(&SEND_SPEC.parameters)?;
            let child = parent.children(key).running_session(id(&arguments["id"])?)?;
            let mut message = UserMessage::new(arguments["message"].as_str().unwrap_or_default()).to(child);
            // The same after a resume, so that the child reads it once.
            message.id = parent.context.caller.calling(key).item_id().unwrap_or(message.id);
            message.withdraws = arguments["withdraw"] == true;
            let given = parent.context.read(|session| session.progress().handles.named_in(&message.text));
            for (handle, text) in given.iter() {
                parent.run.state().record(child, Fact::Kept { handle, text });
            }
            attachment::mark(&mut message.text, given.iter().map(|(handle, _)| handle));
            Ok(parent.send(message).map_or_else(ToolResult::error, |()| ToolResult::ok("sent".to_owned())))
        }
        CANCEL => Ok(parent.read(key, &parent.children(key).cancel(id(&parse(&CANCEL_PARAMETERS)?["id"])?).await?)),
        _ => {
            let mut arguments = parse(&CONTINUE_PARAMETERS)?;
            let (task, overrides) = (delegate_tool::task(&mut arguments)?, delegate_tool::overrides(&arguments)?);
            let result = children::continue_child(parent, key, id(&arguments["id"])?, task, overrides).await;
            Ok(result.map_or_else(|refusal| parent.read_refusal("", &refusal), |output| parent.read(key, &output)))
        }
    }
}

fn id(given: &Value) -> Result<SessionId, Refusal> {
    given.as_str().and_then(|id| id.parse().ok()).ok_or_else(|| {
        let given = text::cut(&given.to_string(), 128).into_owned();
        Refusal::BadArguments(format!("you have no child {given}; use a SubSessionID that you were given"))
    })
}
