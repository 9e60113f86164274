//! Steering as a model sees it: four tools beside `delegate`.

use std::sync::{Arc, LazyLock};

use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::tool::ToolSpec;
use depute_messages::{CallKey, Delegation, Refusal, SessionId, arguments, text};
use serde_json::{Value, json};

use super::Until;
use crate::cache::Reuse;
use crate::gateway::{self, delegate_tool};
use crate::node::Context;

pub(crate) const START: &str = "delegate_start";
const WAIT: &str = "delegate_wait";
const CANCEL: &str = "delegate_cancel";
const CONTINUE: &str = "delegate_continue";

static WAIT_PARAMETERS: LazyLock<Value> = LazyLock::new(|| {
    json!({"type": "object", "properties": {
        "ids": {"type": "array", "items": {"type": "string"}, "description": "SubSessionIDs; leave out for all"},
        "mode": {"type": "string", "enum": ["any", "all"], "description": "Return when any has ended, or when all have"},
        "timeout_seconds": {"type": "integer", "description": "Then return those that have ended; the rest go on"},
    }})
});

static CANCEL_PARAMETERS: LazyLock<Value> =
    LazyLock::new(|| json!({"type": "object", "required": ["id"], "properties": {"id": {"type": "string"}}}));

static CONTINUE_PARAMETERS: LazyLock<Value> = LazyLock::new(|| {
    let mut properties = delegate_tool::PARAMETERS["properties"].clone();
    properties.as_object_mut().map(|properties| properties.remove("posture"));
    properties["id"] = json!({"type": "string"});
    properties["task"] = json!({"type": "string", "description": "What to do next; it remembers all that it did"});
    json!({"type": "object", "required": ["id", "task"], "properties": properties})
});

pub(crate) fn is_tool(name: &str) -> bool {
    [START, WAIT, CANCEL, CONTINUE].contains(&name)
}

/// The four tools of a session that is offered `delegate`.
pub(crate) fn specs(delegate: &ToolSpec) -> [ToolSpec; 4] {
    let wait =
        "Waits for background children, and returns a list of their Outputs, each once. It is empty when none is left.";
    let resume = "Takes up a child that has ended, with its history, on a fresh budget. Use it after a partial Output.";
    // A model is asked for the mode, but one that leaves it out means all.
    let mut wait_parameters = WAIT_PARAMETERS.clone();
    wait_parameters["required"] = json!(["mode"]);
    [
        ToolSpec::new(
            START,
            "As delegate, but the child runs in the background. Returns its SubSessionID.",
            delegate.parameters.clone(),
        ),
        ToolSpec::new(WAIT, wait, wait_parameters),
        ToolSpec::new(CANCEL, "Cancels a background child, and returns its Output.", CANCEL_PARAMETERS.clone()),
        ToolSpec::new(CONTINUE, resume, CONTINUE_PARAMETERS.clone()),
    ]
}

/// The result of a call of one of the four, unless the node stops first.
///
/// Each returns once the children that it waits for have stopped, so a stop need not cut it short.
pub(crate) async fn call(parent: &Arc<Context>, key: CallKey, call: &ToolCall) -> Option<ToolResult> {
    if parent.desk.caller.is_stopping() {
        return None;
    }
    // What it reads depends on when its children end.
    parent.tally.lock().limit_reuse(Reuse::Never);
    let result = carry_out(parent, key, call).await.unwrap_or_else(|refusal| {
        gateway::refused(parent, &call.name, &refusal);
        let posture = if &*call.name == START { delegate_tool::posture_in(&call.arguments) } else { String::new() };
        parent.read_refusal(&posture, &refusal)
    });
    (!parent.desk.caller.is_stopping()).then_some(result)
}

/// An error is in the arguments. What the gateway refuses, it has published already.
async fn carry_out(parent: &Arc<Context>, key: CallKey, call: &ToolCall) -> Result<ToolResult, Refusal> {
    let parse = |schema: &Value| arguments::parse(&call.arguments, schema).map_err(Refusal::BadArguments);
    match &*call.name {
        START => {
            let (posture, task, overrides) = delegate_tool::parse(&call.arguments)?;
            Ok(match super::start(parent, key, Delegation::new(&posture, task).budget(overrides)).await {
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
            let outputs = super::wait(parent, key, &ids, until, delegate_tool::overrides(&arguments)?.timeout).await?;
            let outputs: Vec<String> = outputs.iter().map(|output| parent.read(output).content).collect();
            Ok(ToolResult::delegation(format!("[{}]", outputs.join(",")), false))
        }
        CANCEL => Ok(parent.read(&super::cancel(parent, key, id(&parse(&CANCEL_PARAMETERS)?["id"])?).await?)),
        _ => {
            let mut arguments = parse(&CONTINUE_PARAMETERS)?;
            let (task, overrides) = (delegate_tool::task(&mut arguments)?, delegate_tool::overrides(&arguments)?);
            let result = super::take_up(parent, key, id(&arguments["id"])?, task, overrides).await;
            Ok(result.map_or_else(|refusal| parent.read_refusal("", &refusal), |output| parent.read(&output)))
        }
    }
}

fn id(given: &Value) -> Result<SessionId, Refusal> {
    given.as_str().and_then(|id| id.parse().ok()).ok_or_else(|| {
        let given = text::cut(&given.to_string(), 128).into_owned();
        Refusal::BadArguments(format!("you have no child {given}; use a SubSessionID that you were given"))
    })
}
