//! Hooks, middleware and approvers that are written in Python. An exception in one denies what it was asked about.

use depute::middleware::{Middleware, Next, Outcome};
use depute::{Approval, Approver, Caller, Hook, Message, Refusal, Reply, Request, Task, ToolCall, ToolResult, Veto};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::call::{Attempt, Function, Said, Scope};
use crate::wire::Seconds;

/// The methods that a hook has.
#[derive(Clone, Copy, Deserialize)]
pub(crate) struct PythonHook {
    before_request: Option<Function>,
    before_reply: Option<Function>,
    before_call: Option<Function>,
    before_result: Option<Function>,
}

/// What `function` has changed, if there is one and it has.
async fn change<T: DeserializeOwned>(
    function: Option<Function>,
    caller: &Caller,
    json: impl FnOnce() -> Value,
    request: Option<&Request>,
) -> Result<Option<T>, Veto> {
    let Some(function) = function else { return Ok(None) };
    Scope::call_for(caller, function, json(), request).result().await.map_err(|raised| raised.message.into())
}

impl Hook for PythonHook {
    async fn before_request(&self, caller: &Caller, request: &mut Request) -> Result<(), Veto> {
        let changed = change(self.before_request, caller, Value::default, Some(request)).await?;
        let (system, messages): (Option<String>, Option<Vec<Message>>) = changed.unwrap_or_default();
        system.into_iter().for_each(|system| request.set_system(system));
        messages.into_iter().for_each(|messages| *request.messages_mut() = messages);
        Ok(())
    }

    async fn before_reply(&self, caller: &Caller, request: &Request, reply: &mut Reply) -> Result<(), Veto> {
        let changed = change(self.before_reply, caller, || json!(reply), Some(request)).await?;
        changed.into_iter().for_each(|(text, calls)| (reply.turn.text, reply.turn.calls) = (text, calls));
        Ok(())
    }

    fn withholds_stream(&self) -> bool {
        self.before_reply.is_some()
    }

    async fn before_call(&self, caller: &Caller, call: &mut ToolCall) -> Result<(), Veto> {
        change(self.before_call, caller, || json!(call), None).await?.into_iter().for_each(|changed| *call = changed);
        Ok(())
    }

    async fn before_result(&self, caller: &Caller, call: &ToolCall, result: &mut ToolResult) -> Result<(), Veto> {
        let changed = change(self.before_result, caller, || json!([call, {"Tool": result}]), None).await?;
        changed.into_iter().for_each(|(content, is_error)| (result.content, result.is_error) = (content, is_error));
        Ok(())
    }
}

pub(crate) struct PythonMiddleware(pub(crate) Function);

impl Middleware for PythonMiddleware {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        let mut calling = Scope::call_for(next.caller(), self.0, json!([next.route(), task]), None);
        let mut attempts: Vec<Result<Outcome, Refusal>> = Vec::new();
        loop {
            match calling.next().await {
                Said::Next(Attempt { task: changed, despite_writes }, mut tell) => {
                    let (mut changed, next) =
                        (Task::from(changed), if despite_writes { next.despite_writes() } else { next });
                    changed.attachments.extend(task.attachments.iter().cloned());
                    let attempt = tokio::select! {
                        attempt = next.run(changed) => attempt,
                        () = tell.closed() => continue,
                    };
                    let _ = tell.send(attempt.as_deref().cloned().map_err(Clone::clone));
                    attempts.push(attempt);
                }
                Said::Returned(json) => {
                    let session = serde_json::from_slice(&json).ok();
                    let chosen = attempts.into_iter().flatten().rfind(|outcome| Some(outcome.session) == session);
                    return chosen.ok_or_else(|| {
                        Refusal::Denied("a middleware must return what `call_next` gave it".to_owned())
                    });
                }
                Said::Raised(raised) => {
                    let passed_on =
                        attempts.into_iter().filter_map(Result::err).rfind(|it| it.to_string() == raised.message);
                    return Err(passed_on.unwrap_or(Refusal::Denied(raised.message)));
                }
                Said::Text(_) => {}
            }
        }
    }
}

pub(crate) struct PythonApprover(pub(crate) Function);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Approve,
    Defer(Option<Seconds>),
    Edit(Value),
}

impl Approver for PythonApprover {
    async fn approve(&self, approval: &Approval) -> Result<(), Veto> {
        let json = json!([approval.tool, approval.arguments, approval.is_edit]);
        match Scope::call_for(&approval.caller, self.0, json, None).result().await.map_err(|raised| raised.message)? {
            Verdict::Approve => Ok(()),
            Verdict::Defer(None) => approval.defer(),
            Verdict::Defer(Some(time)) => approval.defer_for(time.0),
            Verdict::Edit(arguments) => approval.edit(arguments),
        }
    }
}
