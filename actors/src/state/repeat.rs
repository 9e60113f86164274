//! Notices a call that keeps failing in the same way, and says so in its result.

use std::borrow::Cow;

use depute_messages::chat::{Message, ToolCall, ToolResult};
use depute_messages::output::{Status, Wire};
use serde_json::Value;

use super::Log;

const NOTICE: &str = "\n\nThis same call has now failed in the same way at least three times running. \
                      Repeating it will not help: change the call, do something else, or answer with what you have.";
/// How many calls of an earlier turn, either side of a call's own place, are compared with it.
const NEARBY: usize = 32;

impl Log {
    /// Adds a notice to `result`, of the open turn's call at `index`, if that call failed so in the last two turns too.
    pub fn note_repeat(&self, index: usize, result: &mut ToolResult) {
        let Some([(calls, _), earlier @ ..]) = self.last_calls() else { return };
        let (Some(call), Some(why)) = (calls.get(index), failure(result)) else { return };
        let is_same = |(other, result): (&ToolCall, &Message)| {
            is_same_call(call, other) && matches!(result, Message::Tool(it) if failure(it).is_some_and(|it| it == why))
        };
        let had_it = |(calls, results): (&[ToolCall], &[Message])| {
            calls.iter().zip(results).skip(index.saturating_sub(NEARBY)).take(2 * NEARBY).any(is_same)
        };
        if !earlier.into_iter().all(had_it) {
            return;
        }
        match delegation(result) {
            Some(mut output) => {
                output.error.to_mut().push_str(NOTICE);
                result.content = output.to_json();
            }
            None => result.content.push_str(NOTICE),
        }
    }
}

fn is_same_call(one: &ToolCall, other: &ToolCall) -> bool {
    let parsed = |call: &ToolCall| serde_json::from_str::<Value>(&call.arguments).ok();
    one.name == other.name
        && (one.arguments == other.arguments || parsed(one).is_some_and(|it| Some(it) == parsed(other)))
}

fn delegation(result: &ToolResult) -> Option<Wire<'static>> {
    result.is_delegation.then(|| serde_json::from_str(&result.content).ok()).flatten()
}

/// Why a call failed, without any notice.
fn failure(result: &ToolResult) -> Option<Cow<'_, str>> {
    match delegation(result) {
        Some(output) => {
            (output.status == Status::Error).then(|| output.error.trim_end_matches(NOTICE).to_owned().into())
        }
        None => result.is_error.then(|| result.content.trim_end_matches(NOTICE).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_its_reason_without_the_notice_and_a_success_is_none() {
        let noticed = ToolResult::error(format!("no such file{NOTICE}"));
        assert_eq!(failure(&noticed).as_deref(), Some("error: no such file"));
        assert_eq!(failure(&ToolResult::ok("no such file".to_owned())), None);
    }
}
