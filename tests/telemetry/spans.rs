//! How spans nest, and what they hold.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use depute::testing::{Checkpoint, Fault, ScriptedModel};
use depute::*;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cast::*;
use crate::subscriber::traced;

const LEAD: &str = "invoke_agent lead";
const WORKER: &str = "invoke_agent lead > invoke_agent worker";

/// Kills the first session that has calls in flight.
pub(crate) fn crash_once() -> impl Fn(&Caller, Checkpoint) -> Option<Fault> {
    let struck = AtomicBool::new(false);
    move |_, at| (at == Checkpoint::DuringCalls && !struck.swap(true, SeqCst)).then_some(Fault::KillSession)
}

#[tokio::test(start_paused = true)]
async fn a_tree_nests_under_the_callers_span_with_what_its_models_and_tools_log() {
    let model = ScriptedModel::new(|request| match (request.posture(), request.turn()) {
        ("lead", 0) => Reply::calls([to("mid", "go")]),
        ("mid", 0) => Reply::calls([to("worker", "go")]),
        ("worker", 0) => {
            tracing::info!("thinking");
            Reply::calls([call("look"), call("grind")])
        }
        _ => Reply::text("done"),
    });
    let look = Tool::new("look", "", |_: Value| async {
        sleep(secs(1)).await;
        tracing::info!("looking");
        Ok("seen")
    });
    let grind = Tool::blocking("grind", "", |_: Value, _| {
        tracing::info!("grinding");
        Ok("ground")
    });
    let (_, tree) = traced(trio(&model).tools([look, grind]).build().unwrap().run("lead", "go")).await;
    let worker = "invoke_agent lead > invoke_agent mid > invoke_agent worker";
    let below = [
        "",
        " > chat scripted > thinking",
        " > execute_tool grind",
        " > execute_tool grind > grinding",
        " > execute_tool look",
        " > execute_tool look > looking",
    ];
    assert_eq!(tree.outline()[..2], [LEAD, "invoke_agent lead > invoke_agent mid"]);
    assert_eq!(tree.outline()[2..], below.map(|below| format!("{worker}{below}")));
    let finishes = tree.values("mid > chat scripted", "gen_ai.response.finish_reasons");
    assert_eq!(finishes, [r#"["tool_call"]"#, r#"["stop"]"#]);
}

#[tokio::test(start_paused = true)]
async fn a_request_has_its_usage_and_an_agent_the_sum_of_its_own() {
    let model = ScriptedModel::new(|request| {
        let delegates = (request.posture(), request.turn()) == ("lead", 0);
        if delegates { Reply::calls([to("worker", "go")]) } else { Reply::text("done") }.usage(TokenUsage::new(30, 4))
    });
    let (_, tree) = traced(trio(&model).build().unwrap().run("lead", "go")).await;
    assert_eq!(tree.values("chat scripted", "gen_ai.usage.input_tokens"), ["30"; 3]);
    assert_eq!(tree.values("chat scripted", "otel.kind"), ["client"; 3]);
    let lead = ["gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens", "depute.subtree.tokens", "error.type"];
    assert_eq!(lead.map(|field| tree.values(LEAD, field)[0]), ["60", "8", "102", ""]);
}

#[tokio::test(start_paused = true)]
async fn each_failure_marks_its_own_span_with_its_kind() {
    let calls = vec![to("worker", "fail"), to("mid", "panic"), call("broken")];
    let broken = Tool::new("broken", "", |_: Value| async { Err::<(), _>(ToolError::rejected("no")) });
    let (_, tree) = traced(trio(&play([("lead", calls)])).tool(broken).build().unwrap().run("lead", "go")).await;
    let spans = ["worker > chat scripted", "mid > chat scripted", "execute_tool broken", WORKER, LEAD];
    assert_eq!(spans.map(|span| tree.values(span, "error.type")[0]), ["rejected", "panic", "tool_error", "error", ""]);
    assert_eq!(spans.map(|span| tree.values(span, "otel.status_code")[0]), ["ERROR", "ERROR", "ERROR", "ERROR", ""]);
}

#[tokio::test(start_paused = true)]
async fn content_is_left_out_unless_the_host_asks() {
    let watch = async |content| {
        let calls = vec![to("worker", "fail SECRET"), ToolCall::new("read", json!({"path": "SECRET"})), call("nope")];
        let lead = Posture::new("lead").system("SECRET");
        let runtime = team(&play([("lead", calls)]), [lead, Posture::new("worker")]).tool(reader("read").tool());
        traced(runtime.trace_content(content).build().unwrap().run("lead", "SECRET")).await.1
    };
    let (without, with) = (format!("{:?}", watch(false).await), watch(true).await);
    for content in ["SECRET", "contents", "400 bad request", "not allowed"] {
        assert!(!without.contains(content), "{without}");
        assert_says(&format!("{with:?}"), content);
    }
    let input: Value = serde_json::from_str(with.values("lead > chat scripted", "gen_ai.input.messages")[1]).unwrap();
    assert_eq!(input[0], json!({"role": "user", "parts": [{"type": "text", "content": "SECRET"}]}));
    assert_eq!(input[1]["parts"][1]["arguments"], json!({"path": "SECRET"}));
    assert_eq!(input[3]["parts"][0]["response"], "contents");
    assert_eq!(with.values("execute_tool read", "gen_ai.tool.call.result"), ["contents"]);
}

#[tokio::test(start_paused = true)]
async fn a_name_that_a_model_made_up_is_content() {
    for (content, names) in [(false, ["", "", "worker"]), (true, ["SECRET", "HIDDEN", "worker"])] {
        let model = play([("lead", vec![to("SECRET", "go"), call("HIDDEN"), to("worker", " ")])]);
        let (_, tree) = traced(trio(&model).trace_content(content).build().unwrap().run("lead", "go")).await;
        assert_eq!(tree.values("denied", "name"), names);
    }
}

#[tokio::test(start_paused = true)]
async fn a_restarted_session_keeps_its_span() {
    let runtime = trio(&play([("lead", vec![to("worker", "sleep 5")])])).build().unwrap();
    let (_, tree) = traced(runtime.run("lead", "go").inject_faults(crash_once())).await;
    assert_eq!(tree.outline(), [LEAD, WORKER, "invoke_agent lead > restarting a session that crashed"]);
    assert_eq!(tree.values(LEAD, "depute.restarts"), ["1"]);
    assert_eq!(tree.values("lead > chat scripted", "depute.turn"), ["0", "1"]);
}

#[tokio::test(start_paused = true)]
async fn a_cache_hit_is_an_agent_with_no_request() {
    let runtime = trio(&play([])).build().unwrap();
    traced(ask(&runtime, "worker", "go")).await.0.unwrap();
    let (_, tree) = traced(ask(&runtime, "worker", "go")).await;
    assert_eq!(tree.0.len(), 2);
    assert_eq!(tree.values("invoke_workflow > invoke_agent worker", "depute.status"), ["cache_hit"]);
}

#[tokio::test(start_paused = true)]
async fn background_children_nest_under_their_parent_whoever_starts_them() {
    let start = ToolCall::new("delegate_start", json!({"posture": "worker", "task": "hang"}));
    let postures = [Posture::new("lead").background_children(true).delegates(["worker"]), Posture::new("worker")];
    let runtime = team(&play([("lead", vec![start])]), postures).build().unwrap();
    let (_handle, tree) = traced(async {
        let run = runtime.open().start().await.unwrap();
        let (handle, elsewhere) = (run.handle(), run.handle());
        tokio::spawn(async move { elsewhere.start_child(Delegation::new("lead", "go")).await }).await.unwrap().unwrap();
        run.wait_all(&[]).await.unwrap();
        run.close();
        run.await;
        handle
    })
    .await;
    let host = "invoke_workflow";
    assert_eq!(tree.outline(), [host.to_owned(), format!("{host} > {LEAD}"), format!("{host} > {WORKER}")]);
    assert_eq!(tree.values("worker > chat scripted", "error.type"), ["cancelled"]);
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_resumed_run_nests_under_whoever_resumes_it() {
    let folder = tempfile::tempdir().unwrap();
    let journal = journal::Journal::new(journal::Sqlite::open(folder.path().join("runs.db")).unwrap());
    let model = play([("lead", vec![to("worker", "hang")])]);
    let runtime = trio(&model).journal(journal.clone()).build().unwrap();
    let (id, before) = traced(async {
        let run = runtime.run("lead", "go").start().await.unwrap();
        while model.requests_from("worker").is_empty() {
            tokio::task::yield_now().await;
        }
        run.suspend();
        let id = run.id();
        run.await;
        id
    })
    .await;
    assert_eq!(before.values(WORKER, "depute.status"), ["suspended"]);

    let runtime = trio(&ScriptedModel::new(|_| Reply::text("done"))).journal(journal).build().unwrap();
    let (_, after) = traced(runtime.resume(id)).await;
    assert_eq!(after.outline(), [LEAD, WORKER]);
    assert_eq!(after.values(WORKER, "depute.resumed"), ["true"]);
    assert_eq!(after.values(WORKER, "gen_ai.conversation.id"), before.values(WORKER, "gen_ai.conversation.id"));
}
