//! The tools beside `delegate` with which a model steers its children, as it sees them.

use std::sync::LazyLock;

use depute_messages::tool::ToolSpec;
use serde_json::{Value, json};

use super::delegate_tool;

pub(crate) const START: &str = "delegate_start";
pub(crate) const WAIT: &str = "delegate_wait";
pub(crate) const CANCEL: &str = "delegate_cancel";
pub(crate) const CONTINUE: &str = "delegate_continue";

/// Only a posture that asks for it has this one, so its name is free for others.
pub(crate) const SEND: &str = "delegate_send";

pub(crate) static SEND_SPEC: LazyLock<ToolSpec> = LazyLock::new(|| {
    let parameters = json!({"type": "object", "required": ["id", "message"], "properties": {
        "id": {"type": "string"},
        "message": {"type": "string"},
        "withdraw": {"type": "boolean", "description": "Drop its calls that have not started"},
    }});
    ToolSpec::new(SEND, "Sends a message to a background child that runs. It reads it at its next turn.", parameters)
});

pub(crate) static WAIT_PARAMETERS: LazyLock<Value> = LazyLock::new(|| {
    json!({"type": "object", "properties": {
        "ids": {"type": "array", "items": {"type": "string"}, "description": "SubSessionIDs; leave out for all"},
        "mode": {"type": "string", "enum": ["any", "all"], "description": "Return when any has ended, or when all have"},
        "timeout_seconds": {"type": "integer", "description": "Then return those that have ended; the rest go on"},
    }})
});

pub(crate) static CANCEL_PARAMETERS: LazyLock<Value> =
    LazyLock::new(|| json!({"type": "object", "required": ["id"], "properties": {"id": {"type": "string"}}}));

pub(crate) static CONTINUE_PARAMETERS: LazyLock<Value> = LazyLock::new(|| {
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
