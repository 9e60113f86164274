//! A `lead` that steers by a script, and the workers that it starts.

use std::future::pending;

use depute::middleware::{Middleware, Next, Outcome};
use depute::testing::ScriptedModel;
use depute::*;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cast::*;

/// A model whose `lead` makes these calls, turn by turn, and answers in a turn that has none.
///
/// `$0` in an argument is the first `SubSessionID` that it has read, and so on. Other postures [`work`].
pub(crate) fn steer<const N: usize>(turns: [Vec<ToolCall>; N]) -> ScriptedModel {
    ScriptedModel::from_async(move |request| {
        let calls = turns.get(request.turn() as usize).cloned().unwrap_or_default();
        async move {
            match request.posture() {
                "lead" if calls.is_empty() => Ok(Reply::text(format!("answer {}", request.turn()))),
                "lead" => Ok(Reply::calls(calls.into_iter().map(|call| with_ids(call, &request)))),
                _ => work(&request).await,
            }
        }
    })
}

/// Calls the tool that its latest task names after `use`. Once continued, it recites its tasks. Otherwise it [`act`]s.
async fn work(request: &Request) -> Result<Reply, ModelError> {
    let tasks = said_by_user(request);
    let latest = tasks[tasks.len() - 1];
    match latest.strip_prefix("use ") {
        Some(tool) if request.turn() == 0 => Ok(Reply::calls([call(tool)])),
        _ if latest == "hang" => pending().await,
        _ if tasks.len() > 1 => Ok(Reply::text(tasks.join(", "))),
        _ => act(request).await,
    }
}

pub(crate) fn said_by_user(request: &Request) -> Vec<&str> {
    let messages = request.messages().iter();
    messages.filter_map(|message| if let Message::User(text) = message { Some(&**text) } else { None }).collect()
}

fn with_ids(mut call: ToolCall, request: &Request) -> ToolCall {
    let mut ids = Vec::new();
    for message in request.messages() {
        let Message::Tool(result) = message else { continue };
        let result: Value = result.content.parse().unwrap_or_default();
        ids.extend(result["SubSessionID"].as_str().filter(|id| !id.is_empty()).map(str::to_owned));
    }
    for (index, id) in ids.iter().enumerate() {
        call.arguments = call.arguments.replace(&format!("\"${index}\""), &format!("\"{id}\""));
    }
    call
}

/// A runtime with a `lead` that steers, this `worker`, and a `nap` of five seconds.
pub(crate) fn crew_with(model: &ScriptedModel, worker: Posture) -> RuntimeBuilder {
    team(model, [Posture::new("lead").background_children(true), worker]).tool(slow("nap", 5).read_only())
}

pub(crate) fn crew(model: &ScriptedModel) -> RuntimeBuilder {
    crew_with(model, Posture::new("worker").inherit_tools())
}

pub(crate) async fn lead(runtime: RuntimeBuilder) -> Report {
    runtime.build().unwrap().run("lead", "go").await.unwrap()
}

pub(crate) fn start(task: &str) -> ToolCall {
    ToolCall::new("delegate_start", json!({"posture": "worker", "task": task}))
}

pub(crate) fn wait(mode: &str) -> ToolCall {
    wait_with(json!({"mode": mode}))
}

pub(crate) fn wait_with(arguments: Value) -> ToolCall {
    ToolCall::new("delegate_wait", arguments)
}

pub(crate) fn cancel(id: &str) -> ToolCall {
    ToolCall::new("delegate_cancel", json!({"id": id}))
}

pub(crate) fn carry_on(id: &str, task: &str) -> ToolCall {
    ToolCall::new("delegate_continue", json!({"id": id, "task": task}))
}

/// The results of the calls that the lead made in `turn`.
#[track_caller]
pub(crate) fn read(model: &ScriptedModel, turn: u32) -> Vec<Value> {
    let requests = model.requests_from("lead");
    let next = requests.iter().rfind(|request| request.turn() == turn + 1).expect("the lead did not get so far");
    next.results().map(|result| result.parse().unwrap_or_else(|_| result.into())).collect()
}

/// One field of each `Output` in a list.
#[track_caller]
pub(crate) fn each<'a>(outputs: &'a Value, field: &str) -> Vec<&'a str> {
    outputs.as_array().expect("it is no list").iter().map(|output| output[field].as_str().unwrap()).collect()
}

/// Middleware that takes so many seconds over each delegation, and then denies the task `forbidden`.
pub(crate) struct Doorman(pub(crate) u64);

impl Middleware for Doorman {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        sleep(secs(self.0)).await;
        match &*task.text {
            "forbidden" => Err(Refusal::Denied("not that".to_owned())),
            _ => next.run(task).await,
        }
    }
}
