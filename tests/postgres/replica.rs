//! One replica of a service, which tells of each thing that it does in a line on stderr.
//!
//! A run is a lead with two workers. Each worker asks its model three times, and pays twice between.
//! No effect returns until the replica is told to begin.

use std::future::ready;
use std::io::Write as _;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use depute::journal::{Journal, Postgres};
use depute::{Model, ModelError, Posture, Progress, Reply, Request, RunId, Runtime, TokenUsage, Tool, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::watch;

pub(crate) const ACCOUNT: &str = "acme";
/// What a request is billed, unless its output limit is lowered. It dwarfs the input, so a hold is about its bill.
pub(crate) const BILL: u64 = 20_000;
pub(crate) const SETTINGS: &str = "DEPUTE_BE_A_REPLICA";

#[derive(Serialize, Deserialize)]
pub(crate) struct Settings {
    pub(crate) url: String,
    pub(crate) lease: Duration,
    /// The tasks of the runs that it starts.
    pub(crate) tasks: Vec<String>,
    pub(crate) quirk: Quirk,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Quirk {
    None,
    /// Each worker stalls in one of its five effects, until it is told to go on.
    WorkersStall,
    /// Each lead stalls in its last request, until it is told to go on.
    LeadsStall,
    /// It sends itself this signal at its nth effect, while the rest of it is busy.
    Signals(String, u32),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Told {
    Stalled,
    Asked { task: String, turn: u32, tokens: u64 },
    Paid(String),
    Finished { task: String, success: bool, tokens: u64 },
}

/// In one write, which neither a signal nor another thread can split.
fn tell(told: &Told) {
    std::io::stderr().write_all(format!("{}\n", json!(told)).as_bytes()).unwrap();
}

pub(crate) fn signal(name: &str, process: u32) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}

struct Effects {
    quirk: Quirk,
    count: AtomicU32,
    may_begin: watch::Sender<bool>,
    may_go_on: watch::Sender<bool>,
}

impl Effects {
    /// Has the effect `told`, which is the `step` of the session that does `task`.
    async fn have(&self, told: Told, task: &str, step: u32) {
        tell(&told);
        self.may_begin.subscribe().wait_for(|may| *may).await.unwrap();
        let (is_worker, count) = (task.contains('/'), self.count.fetch_add(1, Relaxed) + 1);
        let stalls = match &self.quirk {
            Quirk::WorkersStall => is_worker && step == task.bytes().map(u32::from).sum::<u32>() % 5,
            Quirk::LeadsStall => !is_worker && step > 0,
            Quirk::Signals(name, at) if *at == count => {
                signal(name, std::process::id());
                false
            }
            _ => false,
        };
        if stalls {
            tell(&Told::Stalled);
            self.may_go_on.subscribe().wait_for(|may| *may).await.unwrap();
        }
    }
}

async fn answer(effects: &Effects, request: &Request) -> Reply {
    let (task, turn, tokens) = (request.task(), request.turn(), request.max_output_tokens().get());
    effects.have(Told::Asked { task: task.to_owned(), turn, tokens }, task, turn * 2).await;
    let reply = match (request.posture(), turn) {
        ("lead", 0) => Reply::calls(["x", "y"].map(|name| ToolCall::delegate("worker", &format!("{task}/{name}")))),
        ("worker", 0 | 1) => Reply::calls([ToolCall::new("pay", json!({"task": task, "step": turn * 2 + 1}))]),
        _ => Reply::text("done"),
    };
    reply.usage(TokenUsage::new(1, tokens - 1))
}

struct Provider(Arc<Effects>);

impl Model for Provider {
    fn name(&self) -> &str {
        "provider"
    }

    async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
        // It bills in full for a request that is dropped.
        progress.unseen();
        Ok(answer(&self.0, request).await)
    }
}

#[tokio::main(worker_threads = 2)]
async fn serve(Settings { url, lease, tasks, quirk }: Settings) {
    let journal = Journal::new(Postgres::connect(&url).await.unwrap().lease(lease));
    let effects =
        Arc::new(Effects { quirk, count: 0.into(), may_begin: Default::default(), may_go_on: Default::default() });
    let (model, of_tool) = (Provider(effects.clone()), effects.clone());
    let pay = Tool::new("pay", "Pays.", move |order: Value| {
        let effects = of_tool.clone();
        async move {
            let (task, step) = (order["task"].as_str().unwrap(), order["step"].as_u64().unwrap() as u32);
            effects.have(Told::Paid(format!("{task}/{step}")), task, step).await;
            Ok("paid")
        }
    });
    let posture = |name| Posture::new(name).inherit_tools().max_output_tokens(BILL);
    let runtime = Runtime::builder().model(model).tool(pay).posture(posture("lead")).posture(posture("worker"));
    let runtime = runtime.journal(journal).on_finish(|report| {
        let success = report.sessions.iter().all(|session| session.status == depute::Status::Success);
        let (task, tokens) = (report.sessions[0].task.to_string(), report.usage.tokens.get());
        tell(&Told::Finished { task, success, tokens });
        ready(())
    });
    let runtime = runtime.build().unwrap();
    let heir = runtime.clone();
    tokio::spawn(async move { heir.take_over(async |_, run| Some(run)).await });

    for task in tasks {
        let run = runtime.run("lead", task.as_str()).id(RunId::from_key(&task)).stored_account(ACCOUNT);
        tokio::spawn(run.start().await.unwrap());
    }
    let mut orders = BufReader::new(tokio::io::stdin()).lines();
    while let Some(order) = orders.next_line().await.unwrap() {
        match &*order {
            "begin" => _ = effects.may_begin.send_replace(true),
            "go on" => _ = effects.may_go_on.send_replace(true),
            "hand over" => return runtime.hand_over(Duration::ZERO).await,
            _ => return runtime.shutdown(Duration::from_secs(3600)).await,
        }
    }
}

#[test]
#[ignore = "other tests run it as a process"]
fn main() {
    if let Ok(settings) = std::env::var(SETTINGS) {
        serve(serde_json::from_str(&settings).unwrap());
    }
}
