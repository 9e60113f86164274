//! Compares a recorded request with the one that its session would make today.

use std::fmt::Write;
use std::sync::Arc;

use depute_actors::run_hooks;
use depute_actors::state::RequestDigest;
use depute_messages::Caller;
use depute_messages::chat::Message;
use depute_messages::hook::Subject;
use depute_messages::model::Request;
use serde_json::json;

use super::{Change, Replay};
use crate::catalog::Resolved;

/// Fails if what a posture puts into each request has changed.
pub(super) fn compare_postures(recorded: &Resolved, today: &Resolved) -> Result<(), Change> {
    match std::ptr::eq(recorded, today) {
        true => Ok(()),
        false => Change::between("the request differs", &as_text(recorded), &as_text(today)),
    }
}

fn as_text(resolved: &Resolved) -> String {
    let (preamble, posture) = (&resolved.template.preamble, resolved.model_of.as_ref().map(|route| &route.posture));
    let mut text = format!("[system]\n{}\n", preamble.system);
    for tool in &preamble.tools {
        let _ = writeln!(text, "[tool {}]\n{}\n{}", tool.name, tool.description, tool.parameters);
    }
    let long_work = resolved.route.as_ref().map(|route| route.posture.long_work).unwrap_or_default();
    let settings = json!({
        "model": posture.map(|posture| &posture.model),
        "model_role": posture.map(|posture| &posture.model_role),
        "compaction": long_work.compaction,
        "working_size": long_work.working_size,
        "max_output_tokens": resolved.template.max_output_tokens,
        "temperature": preamble.temperature,
        "settings": preamble.settings,
    });
    text + &format!("[examples]\n{}[settings]\n{settings:#}\n", lines(&preamble.examples))
}

fn lines(messages: &[Message]) -> String {
    messages.iter().map(|message| format!("{}\n", json!(message))).collect()
}

/// Passes the request of `turn` through today's hooks, and compares it with the `recorded` digest. A journal of depute 0.1.0
/// and a child in a pool have none.
pub(super) async fn compare(
    replay: &Replay<'_>,
    (caller, today): (&Caller, &Resolved),
    (turn, transcript): (u32, Arc<Vec<Message>>),
    recorded: Option<RequestDigest>,
) -> Result<Request, Change> {
    let mut plain = Request::new(today.template.preamble.clone(), transcript, caller.session(), turn);
    plain.output_limit = today.template.max_output_tokens.unwrap_or(plain.output_limit);
    let mut request = plain.clone();
    let verdict = run_hooks(&replay.runtime.0.services.hooks, caller, Subject::Request(&mut request)).await;
    verdict.map_err(|veto| Change::new(format_args!("a hook denies the request: {veto}")))?;
    let (Some(recorded), digest) = (recorded, today.template.digest().after_hooks(&plain, &request)) else {
        return Ok(request);
    };
    if digest.system != recorded.system {
        let reason = "the system prompt differs in what instructions or hooks add; today it is:";
        return Err(Change { reason: reason.to_owned(), diff: request.system().to_owned() });
    }
    if digest.messages != recorded.messages {
        let reason = "hooks change the messages in another way; the recording has them as they were before any hook";
        Change::between(reason, &lines(plain.messages()), &lines(request.messages())).and(Err(Change::new(reason)))?;
    }
    if replay.compares_tools && digest.tools != recorded.tools {
        let names = depute_messages::text::list(request.tools().map(|tool| &tool.name));
        return Err(Change::new(format_args!(
            "a tool has come or gone, as `delegate` does at the limit on depth, or its description or schema differs; today's are: {names}"
        )));
    }
    Ok(request)
}
