//! What a crash costs: sessions, histories, the ledger, models and tools are made to fail, on a paused clock.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use depute::testing::{Checkpoint, Fault, RecordedTool, ScriptedModel};
use depute::{
    Account, Budget, Caller, Effect, Posture, Reply, Report, Request, RestartPolicy, RunBuilder, Runtime,
    RuntimeBuilder, SessionReport, Status, Tool, ToolCall, ToolError, WriteOutcome,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

const SECOND: Duration = Duration::from_secs(1);

/// A lead that looks and delegates to a worker, which calls a tool of each effect. Each step takes a second.
struct Team {
    model: ScriptedModel,
    look: RecordedTool,
    set: RecordedTool,
    send: RecordedTool,
}

fn script(request: &Request) -> Reply {
    let call = |tool| ToolCall::new(tool, json!({}));
    match (request.posture(), request.turn()) {
        ("lead", 0) => Reply::calls([call("look"), ToolCall::delegate("worker", "work")]),
        ("worker", 0) => Reply::text("working").and_calls([call("look"), call("set"), call("send")]),
        (posture, _) => Reply::text(format!("{posture} is done")),
    }
}

fn slow_model(script: fn(&Request) -> Reply) -> ScriptedModel {
    ScriptedModel::from_async(move |request| async move {
        sleep(SECOND).await;
        Ok(script(&request))
    })
}

fn slow_tool(name: &str, effect: Effect) -> RecordedTool {
    let run = |_: Value| async {
        sleep(SECOND).await;
        Ok("fine")
    };
    RecordedTool::wrap(Tool::new(name, "", run).effect(effect))
}

impl Team {
    fn new() -> Self {
        Self {
            model: slow_model(script),
            look: slow_tool("look", Effect::Read),
            set: slow_tool("set", Effect::Idempotent),
            send: slow_tool("send", Effect::Write),
        }
    }

    fn builder(&self) -> RuntimeBuilder {
        Runtime::builder()
            .model(self.model.clone())
            .tools([self.look.tool(), self.set.tool(), self.send.tool()])
            .postures([Posture::new("lead"), Posture::new("worker").inherit_tools()])
    }

    fn run(&self) -> RunBuilder {
        self.builder().build().unwrap().run("lead", "go")
    }

    /// How often `look`, `set` and `send` ran.
    fn calls(&self) -> [usize; 3] {
        [&self.look, &self.set, &self.send].map(|tool| tool.calls().len())
    }

    /// The results that the model of `posture` read last.
    fn read_by(&self, posture: &str) -> Vec<String> {
        self.model.requests_from(posture).last().unwrap().results().map(str::to_owned).collect()
    }
}

/// Strikes `posture` on those of its visits to `checkpoint`, counted from 0, that `when` picks.
fn strike(
    fault: Fault,
    posture: &'static str,
    checkpoint: Checkpoint,
    when: impl Fn(usize) -> bool + Send + Sync,
) -> impl Fn(&Caller, Checkpoint) -> Option<Fault> + Send + Sync {
    let visits = AtomicUsize::new(0);
    move |caller, at| {
        (caller.posture() == posture && at == checkpoint && when(visits.fetch_add(1, SeqCst))).then_some(fault)
    }
}

fn session<'a>(report: &'a Report, posture: &str) -> &'a SessionReport {
    report.sessions.iter().find(|session| &*session.posture == posture).unwrap()
}

/// The whole report and every transcript, less the random ids and the counts of restarts.
fn comparable(report: &Report, team: &Team) -> String {
    let mut report = report.clone();
    report.sessions.iter_mut().for_each(|session| session.restarts = 0);
    let requests = team.model.requests();
    let transcripts: Vec<_> = requests.iter().map(Request::messages).collect();
    let text = format!("{report:#?}{transcripts:#?}").replace(&report.run_id.to_string(), "run");
    report.sessions.iter().fold(text, |text, session| text.replace(&session.id.to_string(), &session.posture))
}

#[tokio::test(start_paused = true)]
async fn a_session_killed_at_any_step_gives_the_report_of_a_run_with_no_fault() {
    let (clean, steps) = (Team::new(), Arc::new(Mutex::new(Vec::new())));
    let seen = steps.clone();
    let watch = move |caller: &Caller, checkpoint| {
        seen.lock().push((caller.posture().to_owned(), checkpoint));
        None
    };
    let expected = clean.run().inject_faults(watch).await.unwrap();
    assert_eq!(expected.output.status, Status::Success);
    let steps = steps.lock().clone();
    assert_eq!(steps.len(), 18, "seven steps of each session, and four tools");

    for (step, (posture, checkpoint)) in steps.into_iter().enumerate() {
        let (team, visits) = (Team::new(), AtomicUsize::new(0));
        let kill = move |_: &Caller, _| (visits.fetch_add(1, SeqCst) == step).then_some(Fault::KillSession);
        let report = team.run().inject_faults(kill).await.unwrap();

        let at = format!("{posture} killed at step {step}, {checkpoint:?}");
        assert_eq!(comparable(&report, &team), comparable(&expected, &clean), "{at}");
        assert_eq!(team.calls(), clean.calls(), "{at}");
        for session in &report.sessions {
            assert_eq!(session.restarts, u32::from(*session.posture == *posture), "{at}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_keeps_running_while_its_parent_restarts() {
    let team = Team::new();
    let kill = strike(Fault::KillSession, "lead", Checkpoint::InTool, |_| true);
    let (run, mut events) = team.run().inject_faults(kill).watch().await.unwrap();

    let mut story = Vec::new();
    while let Some(event) = events.next().await {
        story.extend(Some(event.kind.name()).filter(|name| !name.starts_with("llm.") && !name.starts_with("tool.")));
    }
    assert_eq!(story, ["delegate.start", "session.restart", "delegate.complete"]);
    assert_eq!(session(&run.await, "worker").status, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn a_restart_keeps_the_deadline() {
    let kill = strike(Fault::KillSession, "lead", Checkpoint::DuringCalls, |visit| visit == 0);
    let deadline = Duration::from_millis(1500);
    let report = Team::new().run().budget(Budget::new().timeout(deadline)).inject_faults(kill).await.unwrap();

    assert_eq!(session(&report, "lead").restarts, 1);
    assert_eq!((report.output.status, report.output.elapsed), (Status::Timeout, deadline));
    assert_eq!(session(&report, "worker").status, Status::Timeout);
}

#[tokio::test(start_paused = true)]
async fn a_crash_after_three_restarts_without_progress_ends_that_session_alone() {
    let team = Team::new();
    let kill = strike(Fault::KillSession, "worker", Checkpoint::BeforeRequest, |visit| visit > 0);
    let report = team.run().inject_faults(kill).await.unwrap();

    let worker = session(&report, "worker");
    assert_eq!((worker.status, worker.restarts, &*worker.result), (Status::Error, 3, "working"));
    assert!(worker.error.contains("kept crashing") && worker.error.contains("send {} (done)"), "{}", worker.error);
    assert_eq!(report.usage.tokens, team.model.billed());
    assert_eq!(report.output.status, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn progress_earns_three_more_restarts() {
    let kill = strike(Fault::KillSession, "worker", Checkpoint::BeforeRequest, |visit| visit % 4 < 3);
    let report = Team::new().run().inject_faults(kill).await.unwrap();

    let worker = session(&report, "worker");
    assert_eq!((worker.status, worker.restarts), (Status::Success, 6));
}

#[tokio::test(start_paused = true)]
async fn a_policy_of_no_restarts_makes_the_first_crash_final_and_stops_the_children() {
    let runtime = Team::new().builder().restart_policy(RestartPolicy::default().max_restarts(0)).build().unwrap();
    let kill = strike(Fault::KillSession, "lead", Checkpoint::InTool, |_| true);
    let report = runtime.run("lead", "go").inject_faults(kill).await.unwrap();

    assert_eq!((report.output.status, session(&report, "lead").restarts), (Status::Error, 0));
    assert_eq!(session(&report, "worker").status, Status::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_read_or_idempotent_call_runs_again() {
    let clean = Team::new();
    let expected = clean.run().await.unwrap();

    for (call, runs) in [(0, [3, 1, 1]), (1, [2, 2, 1])] {
        let team = Team::new();
        let interrupt = strike(Fault::InterruptTool, "worker", Checkpoint::InTool, move |visit| visit == call);
        let report = team.run().inject_faults(interrupt).await.unwrap();

        assert_eq!(team.calls(), runs);
        assert_eq!(team.read_by("worker"), ["fine"; 3]);
        assert_eq!(report.usage, expected.usage);
        assert_eq!(report.writes.iter().map(|write| write.outcome).collect::<Vec<_>>(), [WriteOutcome::Done; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_is_always_interrupted_is_given_up() {
    let team = Team::new();
    team.run().inject_faults(strike(Fault::InterruptTool, "lead", Checkpoint::InTool, |_| true)).await.unwrap();

    assert_eq!(team.look.calls().len(), 4 + 1, "the lead's four tries, and the worker's call");
    assert_eq!(team.read_by("lead")[0], "error: the call was interrupted");
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_write_is_not_repeated_and_its_outcome_is_unknown() {
    for send in [slow_tool("send", Effect::Write), RecordedTool::returning("send", "at once")] {
        let team = Team { send, ..Team::new() };
        let interrupt = strike(Fault::InterruptTool, "worker", Checkpoint::InTool, |visit| visit == 2);
        let report = team.run().inject_faults(interrupt).await.unwrap();

        assert_eq!(team.calls(), [2, 1, 1]);
        assert!(team.read_by("worker")[2].contains("outcome unknown"), "{:?}", team.read_by("worker"));
        let writes: Vec<_> = report.writes.iter().map(|write| (&*write.tool, write.outcome)).collect();
        assert_eq!(writes, [("set", WriteOutcome::Done), ("send", WriteOutcome::Unknown)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_history_ends_its_node_as_an_error_and_lets_its_writes_finish() {
    let team = Team::new();
    let kill = strike(Fault::KillHistory, "worker", Checkpoint::InTool, |visit| visit == 2);
    let report = team.run().inject_faults(kill).await.unwrap();

    let told: Value = serde_json::from_str(&team.read_by("lead")[1]).unwrap();
    let error = told["Error"].as_str().unwrap();
    assert_eq!(told["Status"], "error");
    assert!(error.contains("history died") && error.contains("send {} (done)"), "{error}");
    assert_eq!(team.model.requests_from("worker").len(), 1);
    assert_eq!(report.output.status, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn a_dead_ledger_fails_the_run_closed_and_keeps_its_bill() {
    let (team, account) = (Team::new(), Account::with_tokens(100_000));
    let kill = strike(Fault::KillLedger, "worker", Checkpoint::InTool, |visit| visit == 2);
    let report = team.run().account(&account).inject_faults(kill).await.unwrap();

    assert_eq!(team.model.requests().len(), 2, "nothing is sent once the ledger is dead");
    for session in &report.sessions {
        assert_eq!(session.status, Status::Error);
        assert!(session.error.contains("budget actor died"), "{}", session.error);
    }
    assert_eq!(report.usage.tokens, team.model.billed());
    assert_eq!((account.balance().tokens_spent, account.balance().tokens_held.get()), (report.usage.tokens, 0));
}

#[tokio::test(start_paused = true)]
async fn a_model_that_panics_costs_its_session_alone_and_is_not_asked_again() {
    let model = slow_model(|request| match request.posture() {
        "worker" => resume_unwind(Box::new("out of cheese")),
        _ => script(request),
    });
    let team = Team { model, ..Team::new() };
    let report = team.run().await.unwrap();

    let worker = session(&report, "worker");
    assert_eq!((worker.status, &*worker.error), (Status::Error, "the model panicked: out of cheese"));
    assert!(worker.usage.estimated_tokens > 0, "the request may have been billed");
    assert_eq!(team.model.requests_from("worker").len(), 1);
    assert_eq!(report.output.status, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_panics_gives_a_result_and_its_write_is_unknown() {
    fn fail() -> Result<(), ToolError> {
        resume_unwind(Box::new("out of stamps"))
    }
    for send in [Tool::new("send", "", |_: Value| async { fail() }), Tool::blocking("send", "", |_: Value, _| fail())] {
        let team = Team { send: RecordedTool::wrap(send), ..Team::new() };
        let report = team.run().await.unwrap();

        let told = &team.read_by("worker")[2];
        assert!(told.contains("panicked: out of stamps") && told.contains("outcome unknown"), "{told}");
        assert_eq!((team.calls(), report.writes[1].outcome), ([2, 1, 1], WriteOutcome::Unknown));
        assert!(report.sessions.iter().all(|session| session.status == Status::Success && session.restarts == 0));
    }
}
