//! The three hooks veto or rewrite, at every depth, and get round no check.

use std::future::pending;

use depute::*;
use serde_json::json;

use crate::cast::*;
use crate::fixtures::*;

pub(crate) struct OnRequest(pub(crate) fn(&Caller, &mut Request) -> Result<(), Veto>);
pub(crate) struct OnCall(pub(crate) fn(&mut ToolCall) -> Result<(), Veto>);
pub(crate) struct OnResult(pub(crate) fn(&mut ToolResult) -> Result<(), Veto>);

impl Hook for OnRequest {
    async fn before_request(&self, caller: &Caller, request: &mut Request) -> Result<(), Veto> {
        self.0(caller, request)
    }
}

impl Hook for OnCall {
    async fn before_call(&self, _: &Caller, call: &mut ToolCall) -> Result<(), Veto> {
        self.0(call)
    }
}

impl Hook for OnResult {
    async fn before_result(&self, _: &Caller, _: &ToolCall, result: &mut ToolResult) -> Result<(), Veto> {
        self.0(result)
    }
}

#[tokio::test(start_paused = true)]
async fn hooks_rewrite_each_request_in_order_and_leave_the_history_alone() {
    let model = play([("lead", vec![to("worker", "go")])]);
    let depth = OnRequest(|caller, request| {
        request.set_system(format!("{}depth {}", request.system(), caller.depth()));
        Ok(())
    });
    let shout = OnRequest(|_, request| {
        request.set_system(request.system().to_uppercase());
        Ok(())
    });
    trio(&model).hook(depth).hook(shout).build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!(model.requests().iter().map(Request::system).collect::<Vec<_>>(), ["DEPTH 0", "DEPTH 1", "DEPTH 0"]);
}

#[tokio::test(start_paused = true)]
async fn a_vetoed_request_is_not_sent_and_ends_that_session_alone() {
    let model = play([("lead", vec![to("worker", "go")])]);
    let hook = OnRequest(|caller, _| if caller.depth() == 0 { Ok(()) } else { Err("off topic".into()) });
    let report = trio(&model).hook(hook).build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!((report.output.status, model.requests_from("worker").len()), (Status::Success, 0));
    assert_refused(&outputs(&model, "lead")[0], "off topic");
}

#[tokio::test(start_paused = true)]
async fn the_budget_judges_a_request_as_the_hooks_left_it() {
    let model = play([]);
    let pad = OnRequest(|_, request| {
        request.set_system("x".repeat(400_000));
        Ok(())
    });
    let report = trio(&model).hook(pad).build().unwrap().run("lead", "go").budget(tokens(50_000)).await.unwrap();
    assert_eq!((report.output.status, model.requests().len()), (Status::Partial, 0));
}

#[tokio::test(start_paused = true)]
async fn a_transcript_that_a_hook_broke_is_not_sent() {
    let model = play([("lead", vec![call("read")])]);
    let drop_results = OnRequest(|_, request| {
        request.messages_mut().truncate(2);
        Ok(())
    });
    let runtime = trio(&model).tool(reader("read").tool()).hook(drop_results).build().unwrap();
    assert_says(&runtime.run("lead", "go").await.unwrap().output.error, "a hook left a transcript");
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_vetoed_call_or_delegation_never_starts() {
    let (model, save) = (play([("lead", vec![call("save"), to("worker", "go")])]), writer("save"));
    let runtime = trio(&model).tool(save.tool()).hook(OnCall(|_| Err("closed".into()))).build().unwrap();
    let report = runtime.run("lead", "go").await.unwrap();
    assert_eq!((statuses(&report), save.calls().len()), (vec![Status::Success], 0));
    let results = results(&model, "lead");
    assert_eq!(results[0], "error: denied: closed");
    assert_refused(&serde_json::from_str(&results[1]).unwrap(), "denied: closed");
}

#[tokio::test(start_paused = true)]
async fn the_approver_and_the_tool_get_the_rewritten_call() {
    let (model, tool, asked) = (play([("worker", vec![pay("no")])]), writer("pay"), Notes::new());
    let hook = OnCall(|call| {
        *call = pay("yes");
        Ok(())
    });
    let runtime = trio(&model).tool(tool.tool()).hook(hook).approver(Obliging(asked.clone())).build().unwrap();
    assert_eq!(ask(&runtime, "worker", "go").await.unwrap().output.status, Status::Success);
    assert_eq!(tool.calls(), [json!({"say": "yes"})]);
    assert_eq!(asked.all()[0].arguments, tool.calls()[0]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_cannot_rewrite_a_call_into_a_tool_that_is_not_allowed() {
    let (model, tool) = (play([("worker", vec![call("read")])]), writer("pay"));
    let hook = OnCall(|call| {
        *call = pay("yes");
        Ok(())
    });
    let runtime = team(&model, [Posture::new("worker").allowed_tools(["read"])]).hook(hook);
    ask(&runtime.tools([reader("read").tool(), tool.tool()]).build().unwrap(), "worker", "go").await.unwrap();
    assert_says(&results(&model, "worker")[0], "`pay` is not allowed");
    assert!(tool.calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_result_is_rewritten_before_a_model_reads_it() {
    let model = play([("lead", vec![call("read"), to("worker", "contents")])]);
    let redact = OnResult(|result| {
        result.content = result.content.replace("contents", "***");
        Ok(())
    });
    trio(&model).tool(reader("read").tool()).hook(redact).build().unwrap().run("lead", "go").await.unwrap();
    let results = results(&model, "lead");
    assert_eq!(results[0], "***");
    assert_says(&results[1], "*** done");
}

#[tokio::test(start_paused = true)]
async fn a_vetoed_result_is_withheld_but_the_write_is_on_record() {
    let model = play([("lead", vec![call("save")])]);
    let runtime = trio(&model).tool(writer("save").tool()).hook(OnResult(|_| Err("private".into()))).build().unwrap();
    assert_eq!(runtime.run("lead", "go").await.unwrap().writes[0].outcome, WriteOutcome::Done);
    assert_eq!(results(&model, "lead"), ["error: the call ran, but its result is withheld: private"]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_hangs_does_not_outlast_the_deadline() {
    struct Stuck;
    impl Hook for Stuck {
        async fn before_call(&self, _: &Caller, _: &mut ToolCall) -> Result<(), Veto> {
            pending().await
        }
    }
    let runtime = trio(&play([("lead", vec![to("worker", "go")])])).hook(Stuck).build().unwrap();
    let report = runtime.run("lead", "go").budget(Budget::new().timeout(secs(5))).await.unwrap();
    assert_eq!((statuses(&report), report.output.elapsed.as_secs()), (vec![Status::Timeout], 5));
}

#[tokio::test(start_paused = true)]
async fn with_a_hook_a_cancel_is_no_denial_and_the_host_still_reads_its_childs_output() {
    let model = play([("mid", vec![to("worker", "hang")])]);
    let runtime = trio(&model).hook(OnResult(|_| Ok(()))).build().unwrap();
    let (run, events) = runtime.open().watch().await.unwrap();
    let cancel = async {
        tokio::time::sleep(secs(1)).await;
        run.cancel();
    };
    let asked = to("mid", "go");
    let (result, ()) = tokio::join!(run.call_tool(&asked), cancel);
    let output: serde_json::Value = serde_json::from_str(&result.content).unwrap();
    let child = run.await.sessions[0].id.to_string();
    assert_eq!((&output["Status"], &output["SubSessionID"]), (&json!("cancelled"), &json!(child)));
    let events: Vec<_> = futures_util::StreamExt::collect(events).await;
    assert!(!events.iter().any(|event| matches!(event.kind, EventKind::Denied { .. })), "{events:?}");
}

#[tokio::test(start_paused = true)]
async fn an_answer_to_a_request_that_a_hook_rewrote_is_not_cached_nor_is_its_parents() {
    let policy = OnRequest(|caller, request| {
        if request.task() == "secret" {
            request.set_system(format!("the policy at depth {}", caller.depth()));
        }
        Ok(())
    });
    let runtime = trio(&play([("mid", vec![to("worker", "secret")])])).hook(policy).build().unwrap();
    for (posture, task, again) in
        [("worker", "secret", Status::Success), ("mid", "go", Status::Success), ("worker", "plain", Status::CacheHit)]
    {
        ask(&runtime, posture, task).await.unwrap();
        assert_eq!(ask(&runtime, posture, task).await.unwrap().output.status, again, "{posture} {task}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_from_a_result_that_a_hook_rewrote_is_not_cached() {
    let redact = OnResult(|result| {
        result.content.clear();
        Ok(())
    });
    let runtime = trio(&play([("worker", vec![call("read")])])).tool(reader("read").tool()).hook(redact);
    let runtime = runtime.build().unwrap();
    ask(&runtime, "worker", "go").await.unwrap();
    assert_eq!(ask(&runtime, "worker", "go").await.unwrap().output.status, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn the_results_of_a_turn_are_bounded_behind_a_slow_hook_too() {
    struct Audit;
    impl Hook for Audit {
        async fn before_result(&self, _: &Caller, _: &ToolCall, result: &mut ToolResult) -> Result<(), Veto> {
            tokio::time::sleep(secs(1)).await;
            result.content = "x".repeat(100_000);
            Ok(())
        }
    }
    let model = play([("lead", vec![call("read"); 400])]);
    let runtime = trio(&model).tool(reader("read").tool()).hook(Audit).build().unwrap();
    runtime.run("lead", "go").budget(tokens(u64::MAX / 2)).await.unwrap();
    assert!((16 << 20..17 << 20).contains(&results(&model, "lead").iter().map(String::len).sum::<usize>()));
}
