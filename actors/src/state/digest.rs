//! Short hashes of the parts of a request that a journal does not keep, by which a replay can tell that they have changed.

use depute_messages::ResultHandle;
use depute_messages::model::{Preamble, Request};
use serde::{Deserialize, Serialize};

/// The tool that a session is offered only while it holds a handle.
const READER: &str = "read_result";

/// A request as the hooks left it. Only hashes are stored, since what a hook adds may be a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestDigest {
    /// Of its system prompt.
    pub system: u32,
    /// Of its tools' names, descriptions and schemas.
    pub tools: u32,
    /// Of its messages, if a hook changed them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub messages: Option<u32>,
    /// Whether the run has hooks, which may also have changed the replies and results that it recorded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_hooks: bool,
}

impl RequestDigest {
    /// That of a request which no hook has seen.
    pub fn of(preamble: &Preamble) -> Self {
        let tools = Vec::from_iter(preamble.tools.iter().filter(|tool| &*tool.name != READER));
        Self { system: hash(&preamble.system), tools: hash(&tools), messages: None, has_hooks: false }
    }

    /// That of the request which hooks have made of `before`, whose digest this is.
    #[must_use]
    pub fn after_hooks(self, before: &Request, after: &Request) -> Self {
        let is_rewritten = after.is_rewritten();
        Self {
            system: if is_rewritten { hash(&after.system()) } else { self.system },
            messages: (is_rewritten && after.messages() != before.messages()).then(|| hash(&after.messages())),
            has_hooks: true,
            ..self
        }
    }
}

fn hash(value: &impl Serialize) -> u32 {
    let handle = ResultHandle::of(&serde_json::to_string(value).unwrap_or_default()).to_string();
    u32::from_str_radix(&handle[handle.len() - 8..], 16).unwrap_or_default()
}
