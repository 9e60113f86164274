//! The model, tools and postures with which the files in `v1/` were recorded. To change them is to change the files.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use depute::testing::ScriptedModel;
use depute::*;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::broker::Broker;
use crate::cast::{call, secs, to};

/// A model, the tools and a broker, with a record of what was done to them.
pub(crate) struct World {
    pub(crate) model: ScriptedModel,
    pub(crate) broker: Broker,
    /// The name of each tool that is not read-only, whenever it starts.
    pub(crate) writes: Arc<Mutex<Vec<&'static str>>>,
}

impl World {
    pub(crate) fn new() -> Self {
        // Each reply states its usage, so that no bill depends on how depute words the description of a tool.
        let model = ScriptedModel::from_async(async |request| {
            sleep(Duration::from_millis(if request.posture() == "lead" { 300 } else { 70 })).await;
            let usage = if is_correction(&request) { TokenUsage::new(0, 0) } else { TokenUsage::new(100, 10) };
            Ok(reply(&request)?.usage(usage))
        });
        Self { model: model.priced(Price::per_million(3.0, 15.0)), broker: Broker::default(), writes: Arc::default() }
    }

    /// A runtime that asks for no closing answer, as the release did not.
    pub(crate) fn runtime(&self) -> RuntimeBuilder {
        self.runtime_with_defaults().closing_answer(ClosingAnswer::Off)
    }

    pub(crate) fn runtime_with_defaults(&self) -> RuntimeBuilder {
        let approver = async |_: Approval| {
            sleep(Duration::from_millis(20)).await;
            Ok(())
        };
        let runtime = Runtime::builder().model(self.model.clone()).postures(postures()).tools(self.tools());
        runtime.approver(approver).pools(self.broker.link())
    }

    /// Starts a worker of the pool `gpu`.
    pub(crate) fn start_worker(&self) {
        let worker = self.runtime().build().unwrap().worker("gpu");
        tokio::spawn(async { worker.run_until(pending()).await.unwrap() });
    }

    fn tools(&self) -> [Tool; 5] {
        let write = |name: &'static str, result: Result<&'static str, &'static str>| {
            let writes = self.writes.clone();
            Tool::new(name, "", move |_: Value| {
                writes.lock().push(name);
                async move {
                    sleep(secs(2)).await;
                    Ok(result?)
                }
            })
        };
        [
            Tool::new("read", "", async |_: Value| Ok("contents")).read_only(),
            Tool::new("hang", "", |_: Value| pending::<Result<(), ToolError>>()).read_only(),
            write("pay", Ok("paid")),
            write("put", Ok("stored")).effect(Effect::Idempotent),
            write("jam", Err("out of paper")),
        ]
    }
}

fn postures() -> [Posture; 4] {
    let posture = |name| Posture::new(name).max_output_tokens(2000);
    let scout = AgentDescriptor::new("scout", "Looks around");
    let schema = json!({"type": "object", "required": ["total"]});
    [
        posture("lead").system("You lead.").background_children(true).child(scout, posture("scouting"), ["read"]),
        posture("worker").inherit_tools().example(Example::new("ping", "pong")),
        posture("typed").output_schema(schema),
        posture("far").pool("gpu").allowed_tools(["pay", "read"]).delegates(["worker"]),
    ]
}

/// Whether the model is asked again after an empty reply. The release, which wrote the expectations, did not do that,
/// so these requests are free and are not compared.
pub(crate) fn is_correction(request: &Request) -> bool {
    request.task() == "say nothing" && request.turn() > 0
}

/// The script: what a session says, by its first task and its turn.
fn reply(request: &Request) -> Result<Reply, ModelError> {
    if matches!(request.messages().last(), Some(Message::User(task)) if task == "more") {
        return Ok(Reply::text(format!("more after {} messages", request.messages().len())));
    }
    let start = |task| ToolCall::new("delegate_start", json!({"posture": "worker", "task": task}));
    let carry_on = |child| ToolCall::new("delegate_continue", json!({"id": child_id(request, child), "task": "more"}));
    let pay = || ToolCall::new("pay", json!({"amount": 7}));
    let task = request.task().lines().last().unwrap_or_default();
    Ok(match (task, request.turn()) {
        // The second call repeats the id of the first, and the last names a tool that there is not.
        ("delegate", 0) => Reply::text("I will ask.")
            .and_calls([to("worker", "write").id("same"), call("missing").id("same")])
            .replay("scripted", "signature"),
        ("delegate", 1) => Reply::calls([ToolCall::new("scout", json!({"task": "look"}))]),
        ("write", 0) => Reply::text("Paying.").and_calls([call("read"), pay()]),
        ("write", 1) => Reply::calls([call("put")]),
        ("write", 2) => Reply::calls([call("jam")]),
        ("pay", 0) => Reply::calls([pay()]),
        ("hang", 0) => Reply::text("Waiting.").and_calls([call("hang")]),
        ("loop", _) => Reply::calls([call("read")]),

        ("steer", 0) => Reply::calls([start("pay")]),
        ("steer", 1) => Reply::calls([start("hang")]),
        ("steer" | "abandon", 2) => Reply::text("too early"),
        ("steer", 3) => Reply::calls([ToolCall::new("delegate_cancel", json!({"id": child_id(request, 1)}))]),
        ("steer", 4) => Reply::calls([ToolCall::new("delegate_wait", json!({"mode": "all"}))]),
        ("steer", 5) => Reply::calls([carry_on(0)]),
        ("abandon", 0) => Reply::calls([start("hang")]),
        ("repeat", 0 | 1) => Reply::calls([to("worker", "look")]),
        ("repeat", 2) => Reply::calls([carry_on(1)]),

        ("repair", 0) => Reply::calls([to("typed", "mend")]),
        ("repair", 1) => Reply::calls([to("typed", "insist")]),
        ("mend", 2) => Reply::text(r#"{"total": 3}"#),
        ("mend" | "insist", _) => Reply::text("{}"),

        ("cut", 0) => Reply::calls([to("worker", "ramble")]),
        ("cut", 1) => Reply::calls([call("read")]),
        ("ramble", _) => Reply::text("and so on, ".repeat(150)),

        ("send away", 0) => Reply::calls([to("far", "work there")]),
        ("work there", 0) => Reply::calls([to("worker", "pay")]),

        ("fail", _) => return Err(ModelError::Rejected("400 bad request".to_owned())),
        ("say nothing", _) => Reply::text(""),
        ("run on", _) => Reply::text("half a").finish(Finish::Length),
        ("overflow", _) => Reply::text("half a").finish(Finish::ContextFull),
        ("refuse", _) => Reply::text("").finish(Finish::Refused("policy".to_owned())),
        _ => Reply::text(format!("{task} done")),
    })
}

/// The `SubSessionID` in the tool result with this index.
fn child_id(request: &Request, index: usize) -> Value {
    let mut results = request.messages().iter().filter_map(|message| match message {
        Message::Tool(result) => Some(&result.content),
        _ => None,
    });
    results.nth(index).unwrap().parse::<Value>().unwrap()["SubSessionID"].take()
}
