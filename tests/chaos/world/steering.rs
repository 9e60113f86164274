//! The calls by which the model reaches its children. It names them by the ids that it has read.

use depute::{Message, Request, SessionId, ToolCall};
use serde_json::{Value, json};

use super::{Stage, own_part};
use crate::plan::{Steer, Whom};

/// The ids of the children that this session has been told of, in order.
fn known(request: &Request) -> Vec<SessionId> {
    let id = |message: &Message| match message {
        Message::Tool(result) => result.content.parse::<Value>().ok()?["SubSessionID"].as_str()?.parse().ok(),
        _ => None,
    };
    own_part(request).iter().filter_map(id).collect()
}

impl Stage {
    /// The arguments of `delegate`, for this agent.
    pub(super) fn delegation(&self, index: usize) -> Value {
        let agent = &self.0.plan.agents[index];
        json!({
            "posture": agent.role.name,
            "task": index.to_string(),
            "max_tokens": agent.budget.tokens.unwrap_or_default(),
            "max_tool_calls": agent.budget.tool_calls.unwrap_or_default(),
            "timeout_seconds": agent.budget.timeout.unwrap_or_default().as_secs(),
        })
    }

    pub(super) fn steer(&self, request: &Request, steer: Steer) -> ToolCall {
        let id = |whom| self.id_of(request, whom);
        match steer {
            Steer::Start(index) => ToolCall::new("delegate_start", self.delegation(index)),
            Steer::Wait { whom, mode, patience } => {
                let ids = whom.map(|whom| [id(whom)]);
                let arguments = json!({"ids": ids, "mode": mode, "timeout_seconds": patience.as_secs_f64()});
                ToolCall::new("delegate_wait", arguments)
            }
            Steer::Cancel(whom) => ToolCall::new("delegate_cancel", json!({"id": id(whom)})),
            Steer::Continue(whom, index) => {
                let mut arguments = self.delegation(index);
                arguments.as_object_mut().unwrap().remove("posture");
                arguments["id"] = json!(id(whom));
                ToolCall::new("delegate_continue", arguments)
            }
        }
    }

    fn id_of(&self, request: &Request, whom: Whom) -> SessionId {
        let known = known(request);
        if let (Whom::Child(nth), false) = (whom, known.is_empty()) {
            return known[nth % known.len()];
        }
        // A session that asked before this one did is no child of it.
        let trace = self.0.trace.lock();
        let earlier =
            trace.requests.iter().map(|sent| sent.request.session()).take_while(|&id| id != request.session());
        earlier.last().unwrap_or(request.session())
    }
}
