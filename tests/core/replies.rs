//! A reply that is cut or useless is asked for again, and a call that keeps failing is pointed out.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use depute::testing::ScriptedModel;
use depute::*;
use futures_util::StreamExt;
use serde_json::json;

use crate::cast::*;

/// A model that gives each of `replies` once, and then `done`.
fn in_order(replies: Vec<Result<Reply, ModelError>>) -> ScriptedModel {
    let next = AtomicUsize::new(0);
    ScriptedModel::from_async(move |_| {
        std::future::ready(replies.get(next.fetch_add(1, SeqCst)).cloned().unwrap_or_else(|| Ok(Reply::text("done"))))
    })
}

fn cut() -> Result<Reply, ModelError> {
    Err(ModelError::Interrupted("connection reset".to_owned()))
}

fn with_read(model: &(impl Model + Clone)) -> RuntimeBuilder {
    trio(model).tool(reader("read").tool())
}

struct Counts(Arc<AtomicUsize>);

impl Hook for Counts {
    async fn before_request(&self, _: &Caller, _: &mut Request) -> Result<(), Veto> {
        self.0.fetch_add(1, SeqCst);
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_cut_stream_is_withdrawn_and_asked_for_again_through_the_hooks() {
    let (model, seen) = (in_order(vec![cut(), cut()]), Arc::new(AtomicUsize::new(0)));
    let runtime = trio(&Quirky::streaming(&model, "half")).hook(Counts(seen.clone())).build().unwrap();
    let (run, events) = runtime.run("worker", "go").watch().await.unwrap();
    let names: Vec<_> = events.map(|event| event.kind.name().trim_start_matches("llm.")).collect().await;
    let lost = ["request", "delta", "response", "withdrawn"];
    assert_eq!(names, [&lost[..], &lost, &["request", "delta", "delta", "response"]].concat());
    let report = run.await;
    assert_eq!((&*report.output.result, report.usage.requests, seen.load(SeqCst)), ("done", 3, 3));
}

#[tokio::test(start_paused = true)]
async fn a_session_that_gives_up_keeps_only_the_text_of_its_last_try() {
    let model = Quirky::streaming(&in_order(vec![cut(); 9]), "half");
    let output = trio(&model).build().unwrap().run("worker", "go").await.unwrap().output;
    assert_eq!((output.status, &*output.result), (Status::Error, "half"));
    assert_says(&output.error, "connection reset (tried 5 times)");
}

#[tokio::test(start_paused = true)]
async fn what_would_be_unreadable_again_is_not_asked_for_again() {
    let model = in_order(vec![Err(ModelError::Unreadable("another API".to_owned()))]);
    let report = trio(&model).build().unwrap().run("worker", "go").await.unwrap();
    assert_eq!((report.output.status, report.usage.requests), (Status::Error, 1));
}

fn useless() -> Vec<(Reply, &'static str)> {
    let printed = [
        "<tool_call>\n{\"name\": \"read\", \"arguments\": {}}\n</tool_call>",
        "```json\n{\"name\": \"read\", \"parameters\": {\"path\": \"a\"}}\n```",
        "[{\"type\": \"function\", \"function\": {\"name\": \"read\", \"arguments\": \"{}\"}}]",
        "<function=read>{}</function>",
        "[TOOL_CALLS]read[ARGS]{}",
    ];
    let bad_call = Reply::text("").finish(Finish::BadCall("no closing brace".to_owned()));
    let others = [(Reply::text(" \n"), "no text"), (bad_call, "no closing brace")];
    printed.into_iter().map(|text| (Reply::text(text), "as text")).chain(others).collect()
}

#[tokio::test(start_paused = true)]
async fn the_model_is_told_what_was_wrong_with_a_useless_reply_twice_at_most() {
    for (reply, advice) in useless() {
        for (times, status, result) in [(2, Status::Success, "done"), (3, Status::Error, "")] {
            let model = in_order(vec![Ok(reply.clone()); times]);
            let output = with_read(&model).build().unwrap().run("worker", "go").await.unwrap().output;
            assert_eq!((output.status, &*output.result, model.requests().len()), (status, result, 3), "{reply:?}");
            let Some(Message::User(told)) = model.requests()[1].messages().last().cloned() else { panic!("{reply:?}") };
            assert_says(&told, advice);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn useless_replies_count_only_in_a_row() {
    let (empty, calls) = (|| Ok(Reply::text("")), || Ok(Reply::calls([call("read")])));
    let model = in_order(vec![empty(), empty(), calls(), empty(), empty()]);
    assert_eq!(with_read(&model).build().unwrap().run("worker", "go").await.unwrap().output.result, "done");
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_only_speaks_of_a_call_is_a_success() {
    let example = "<tool_call>{\"name\": \"read\", \"arguments\": {}}</tool_call>";
    let explained = format!("The template has {example} in it.");
    for (text, has_tools) in [(&*explained, true), (r#"{"name": "Ada", "arguments": 3}"#, true), (example, false)] {
        let model = in_order(vec![Ok(Reply::text(text))]);
        let posture = if has_tools { Posture::new("worker").inherit_tools() } else { Posture::new("worker") };
        let runtime = team(&model, [posture]).tools(has_tools.then(|| reader("read").tool())).build().unwrap();
        assert_eq!(ask(&runtime, "worker", "go").await.unwrap().output.result, text);
    }
}

/// Whether each turn's first result has the notice, when the model makes `calls`, one a turn.
async fn noticed(calls: Vec<ToolCall>) -> Vec<bool> {
    let model = ScriptedModel::from_async(move |request| {
        let call = calls.get(request.turn() as usize).filter(|_| request.posture() == "lead").cloned();
        async move { if let Some(call) = call { Ok(Reply::calls([call])) } else { act(&request).await } }
    });
    with_read(&model).build().unwrap().run("lead", "go").await.unwrap();
    let results =
        model.requests_from("lead").split_off(1).into_iter().map(|it| it.results().next().unwrap().to_owned());
    results.map(|result| result.matches("three times running").count() == 1).collect()
}

#[tokio::test(start_paused = true)]
async fn the_third_failure_of_the_same_call_says_so() {
    for call in [call("missing"), to("nobody", "go"), to("worker", "fail")] {
        assert_eq!(noticed(vec![call; 4]).await, [false, false, true, true]);
    }
    let spaced = ["{\"a\":1}", "{\"a\": 1}", "{ \"a\":1 }"].map(|arguments| ToolCall::new("missing", arguments));
    assert_eq!(noticed(spaced.into()).await, [false, false, true]);
}

#[tokio::test(start_paused = true)]
async fn calls_that_succeed_or_differ_get_no_notice() {
    let other = ToolCall::new("missing", json!({"page": 2}));
    for calls in [vec![call("read"); 4], vec![call("missing"), call("missing"), other, call("missing")]] {
        assert_eq!(noticed(calls).await, [false; 4]);
    }
}
