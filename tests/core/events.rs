//! One ordered stream a run, and one for the runtime.

use depute::*;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::cast::*;

/// The rest of a stream, as JSON.
pub(crate) async fn lines(events: Events) -> Vec<Value> {
    events.map(|event| json!(event)).collect().await
}

/// A run in which `lead` delegates to `mid`, and that to a `worker`, which reads.
async fn watched() -> (Report, Vec<Value>) {
    let model =
        play([("lead", vec![to("mid", "go")]), ("mid", vec![to("worker", "dig")]), ("worker", vec![call("read")])]);
    let (run, events) =
        trio(&model).tool(reader("read").tool()).build().unwrap().run("lead", "go").watch().await.unwrap();
    (run.await, lines(events).await)
}

fn find<'a>(events: &'a [Value], kind: &str, depth: u32) -> &'a Value {
    events.iter().find(|event| event["type"] == kind && event["causation"]["depth"] == depth).expect(kind)
}

#[tokio::test(start_paused = true)]
async fn one_stream_carries_every_descendants_events_in_order() {
    let (_, events) = watched().await;
    let deepest = events.iter().filter(|event| event["causation"]["depth"] == 2).map(|event| &event["type"]);
    let expected = "delegate.start llm.request llm.response tool.invoke tool.result \
                    llm.request llm.delta llm.response delegate.complete";
    assert_eq!(deepest.collect::<Vec<_>>(), expected.split(' ').collect::<Vec<_>>());
    assert!(events.iter().zip(1..).all(|(event, place)| event["causation"]["sequence"] == place));
}

#[tokio::test(start_paused = true)]
async fn causes_lead_from_a_grandchilds_tool_back_to_the_roots_first_request() {
    let (_, events) = watched().await;
    let cause = |event: &&Value| Some(&events[event["causation"]["parent_sequence"].as_u64()? as usize - 1]);
    let chain: Vec<_> = std::iter::successors(Some(find(&events, "tool.result", 2)), cause).take(99).collect();
    for (kind, depth) in [("tool.invoke", 2), ("delegate.start", 2), ("delegate.start", 1)] {
        assert!(chain.contains(&find(&events, kind, depth)), "{kind} at depth {depth}");
    }
    assert_eq!(chain.last(), Some(&&events[0]));
}

#[tokio::test(start_paused = true)]
async fn a_childs_events_have_the_fixed_names() {
    let (report, events) = watched().await;
    let (id, used) = (report.sessions[2].id, report.sessions[2].usage.tokens);
    let version = Posture::new("worker").inherit_tools().version();
    let expected = json!({
        "delegate.start": {"sub_session_id": id, "posture": "worker", "posture_ver": version, "depth": 2,
            "task": "dig", "parent_turn": 0},
        "delegate.complete": {"sub_session_id": id, "posture": "worker", "posture_ver": version, "depth": 2,
            "status": "success", "error": "", "result": "dig done", "tokens_used": used, "tool_calls_used": 1,
            "elapsed_ms": 0},
        "llm.request": {"_source": format!("delegate.{id}"), "task_kind": "delegate"},
        "tool.invoke": {"turn_id": format!("delegate_{id}")},
    });
    for (kind, fields) in expected.as_object().unwrap() {
        let event = find(&events, kind, 2);
        fields.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(event[key], *value, "{key} of {kind}"));
        assert_eq!(event["causation"]["agent_id"], format!("delegate/worker/{id}"));
        assert_eq!(event["causation"]["session_id"], json!(id));
    }
    assert!(find(&events, "llm.request", 0).get("_source").is_none());
}

#[tokio::test(start_paused = true)]
async fn each_child_completes_exactly_once_however_it_ends() {
    let calls = ["go", "fail", "panic", "hang"].map(|task| to("worker", task)).to_vec();
    let (run, events) = trio(&play([("lead", calls)])).build().unwrap().run("lead", "go").watch().await.unwrap();
    sleep(secs(1)).await;
    run.cancel();
    let (report, events) = (run.await, lines(events).await);
    assert_eq!(report.sessions.len(), 5);
    for child in &report.sessions[1..] {
        let about = events.iter().filter(|event| event["sub_session_id"] == json!(child.id));
        assert_eq!(about.map(|event| &event["status"]).collect::<Vec<_>>(), [&Value::Null, &json!(child.status)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_childs_text_arrives_while_it_runs() {
    let runtime = trio(&Quirky::streaming(&play([]), "So far")).build().unwrap();
    let (_run, events) = ask(&runtime, "worker", "hang").watch().await.unwrap();
    let delta = events.any(async |event| matches!(event.kind, EventKind::LlmDelta { text, .. } if text == "So far"));
    assert_eq!(timeout(secs(1), delta).await, Ok(true));
}

#[tokio::test(start_paused = true)]
async fn denials_are_events() {
    let runtime = trio(&play([("lead", vec![call("pay"), to("nobody", "go")])])).build().unwrap();
    let (_run, events) = runtime.run("lead", "go").watch().await.unwrap();
    let events = lines(events).await;
    let denied = events.iter().filter(|event| event["type"] == "denied").map(|event| &event["name"]);
    assert_eq!(denied.collect::<Vec<_>>(), ["pay", "nobody"]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_subscriber_stalls_nothing_and_is_told_what_it_missed() {
    let runtime = trio(&play([])).event_buffer(4).build().unwrap();
    let (run, events) = runtime.delegate_all(vec![Delegation::new("worker", "go"); 10]).watch().await.unwrap();
    assert_eq!(run.await.output.status, Status::Success);
    let events = lines(events).await;
    assert_eq!((events.len(), &events[4]["type"]), (5, &json!("events.missed")));
    assert_eq!(events[4]["count"], 10 * 5 - 4, "each child has five events");
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_catches_up_hears_of_the_gap_though_nothing_more_happens() {
    let runtime = trio(&play([])).event_buffer(1).build().unwrap();
    let mut events = runtime.events();
    ["a", "b", "c"].iter().for_each(|name| runtime.register_tool(reader(name).tool()).unwrap());
    events.next().await.unwrap();
    let gap = timeout(secs(1), events.next()).await.expect("it was never told").unwrap();
    assert!(matches!(gap.kind, EventKind::Missed { count: 2, .. }), "{gap:?}");
    runtime.remove_posture("lead");
    assert_eq!(events.next().await.unwrap().kind.name(), "posture.removed");
}

#[tokio::test(start_paused = true)]
async fn the_runtimes_stream_tells_of_tools_and_postures_only() {
    let runtime = trio(&play([])).build().unwrap();
    let events = runtime.events();
    runtime.register_tool(reader("read").tool()).unwrap();
    runtime.register_posture(Posture::new("new")).unwrap();
    ask(&runtime, "new", "go").await.unwrap();
    assert!(runtime.remove_posture("new") && !runtime.remove_posture("new"));
    drop(runtime);
    let kinds: Vec<_> = events.map(|event| event.kind.name()).collect().await;
    assert_eq!(kinds, ["tool.register", "posture.registered", "posture.removed"]);
}
