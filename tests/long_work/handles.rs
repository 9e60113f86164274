//! A handle is a capability: it passes in a task, a context or an answer, and its digits alone give nothing.

use std::future::pending;

use depute::testing::ScriptedModel;
use depute::*;
use serde_json::json;

use crate::broker::Broker;
use crate::cast::*;
use crate::disk::Disk;
use crate::world::*;

/// Searches the handle in its task, or for a task of `guess`, one that it knows by heart.
fn searcher(request: &Request) -> Reply {
    let handle = ResultHandle::all_in(request.task()).next().unwrap_or(ResultHandle::of(&page(1, 200_000)));
    match request.results().next() {
        None => Reply::calls([search(handle, "fact")]),
        Some(found) => Reply::text(found),
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_reads_a_handle_that_its_task_or_its_context_names_and_a_sibling_cannot() {
    let model = ScriptedModel::new(|request| match (request.posture(), request.turn()) {
        ("lead", 0) => Reply::calls([fetch(1, 200_000)]),
        ("lead", 1) => {
            let handle = handles_in(request)[0];
            let arguments = json!({"posture": "worker", "task": "look", "context": {"in": handle}});
            Reply::calls([
                to("worker", &format!("in {handle}.")),
                ToolCall::new("delegate", arguments),
                to("worker", "guess"),
            ])
        }
        ("lead", _) => Reply::text("done"),
        _ => searcher(request),
    });
    let report = library(&model).compaction(true).build().unwrap().run("lead", "go").await.unwrap();
    let found: Vec<_> = outputs(&model, "lead").iter().map(|output| output["Result"].to_string()).collect();
    assert!(found[..2].iter().all(|it| it.contains("the fact of 1 is 10")), "{found:?}");
    assert_says(&found[2], "you were not given");
    assert!(report.usage.tokens < 10_000 && report.usage.tool_calls == 1, "{:?}", report.usage);
}

#[tokio::test(start_paused = true)]
async fn an_answer_passes_on_a_handle_that_its_author_held_and_a_long_one_is_itself_set_aside() {
    let known = ResultHandle::of(&page(2, 50_000));
    let model = ScriptedModel::new(move |request| match (request.task(), request.turn()) {
        ("go", 0) => Reply::calls(["share", "keep", "forge", "long"].map(|task| to("worker", task))),
        ("go", 1) => Reply::calls(handles_in(request).into_iter().map(|handle| search(handle, "fact"))),
        ("share", 0) => Reply::calls([fetch(1, 50_000)]),
        ("share", _) => Reply::text(handles_in(request)[0].to_string()),
        ("keep", 0) => Reply::calls([fetch(2, 50_000)]),
        ("forge", _) => Reply::text(known.to_string()),
        ("long", _) => Reply::text(page(3, 30_000)),
        _ => Reply::text("done"),
    });
    library(&model).compaction(true).build().unwrap().run("lead", "go").await.unwrap();
    let [shared, forged, long] = &results(&model, "lead")[..] else { panic!("{:?}", results(&model, "lead")) };
    assert!(shared.contains("fact of 1") && forged.contains("not given") && long.contains("fact of 3"));
}

#[tokio::test(start_paused = true)]
async fn the_cache_serves_what_was_read_through_a_handle_only_to_one_who_holds_it() {
    let (model, text) = (ScriptedModel::new(searcher), page(1, 200_000));
    let (runtime, task) = (library(&model).build().unwrap(), ResultHandle::of(&text).to_string());
    for status in [Status::Success, Status::CacheHit] {
        let output = ask(&runtime, "worker", &task).set_aside(&text).await.unwrap().output;
        assert!(output.status == status && output.result.contains("fact of 1"), "{output:?}");
    }
    assert!(!ask(&runtime, "worker", &task).await.unwrap().output.result.contains("fact of 1"));
}

#[tokio::test(start_paused = true)]
async fn the_host_makes_and_reads_handles_with_or_without_a_journal() {
    for disk in [None, Some(Disk::default()), Some(Disk::without_blobs())] {
        let model = ScriptedModel::new(|request| match (request.task(), request.turn()) {
            ("share", 0) => Reply::calls([fetch(2, 50_000)]),
            ("share", _) => Reply::text(handles_in(request)[0].to_string()),
            _ => searcher(request),
        });
        let builder = disk.iter().fold(library(&model).compaction(true), |it, disk| it.journal(disk.journal()));
        let run = builder.build().unwrap().open().start().await.unwrap();
        for task in [run.set_aside(page(5, 100)).unwrap().to_string(), "share".to_owned()] {
            run.start_child(Delegation::new("worker", task)).await.unwrap();
        }
        let (outputs, handle) = (run.wait_all(&[]).await.unwrap(), run.handle());
        assert_says(&outputs[0].result, "fact of 5");
        run.close();
        run.await;
        assert_eq!(handle.read_result(outputs[1].result.parse().unwrap()).await, Ok(Some(page(2, 50_000))));
        assert_eq!(handle.read_result(ResultHandle::of("other")).await, Ok(None));
    }
}

#[tokio::test(start_paused = true)]
async fn results_that_are_set_aside_count_in_full_towards_the_limit_of_a_turn() {
    let model = play([("worker", (0..18).map(|number| fetch(number, 4_000_000)).collect())]);
    library(&model).compaction(true).build().unwrap().run("worker", "go").await.unwrap();
    assert_says(results(&model, "worker").last().unwrap(), "make fewer calls at once");
}

#[tokio::test(start_paused = true)]
async fn what_a_hook_takes_out_of_a_result_is_not_behind_its_handle() {
    struct Redact;
    impl Hook for Redact {
        async fn before_result(&self, _: &Caller, call: &ToolCall, result: &mut ToolResult) -> Result<(), Veto> {
            if call.name == "fetch" {
                result.content = result.content.replace("is 3", "is hidden");
            }
            Ok(())
        }
    }
    let model = ScriptedModel::new(|request| research(request, 1, 2_000_000));
    let runtime = library(&model).hook(Redact).compaction(true).build().unwrap();
    assert_says(&runtime.run("worker", "go").await.unwrap().output.result, "the fact of 0 is hidden");
}

#[tokio::test(start_paused = true)]
async fn a_hosts_own_read_result_keeps_its_name() {
    let (own, model) = (reader("read_result"), play([("worker", vec![call("read_result")])]));
    trio(&model).tool(own.tool()).compaction(true).build().unwrap().run("worker", "go").await.unwrap();
    assert_eq!(own.calls().len(), 1);
    assert_eq!(offered(&model, "worker"), ["delegate", "read_result", "read_result_"]);
}

#[tokio::test(start_paused = true)]
async fn handles_go_to_a_pool_and_come_back_and_the_hosts_setting_applies_there() {
    let model = ScriptedModel::new(|request| match (request.posture(), request.turn()) {
        ("lead", 0) => Reply::calls([fetch(1, 200_000)]),
        ("lead", 1) => Reply::calls([to("far", &handles_in(request)[0].to_string())]),
        ("far", 0) => Reply::calls([search(handles_in(request)[0], "fact"), fetch(2, 200_000)]),
        ("far", _) => {
            Reply::text(format!("{} {}", request.results().next().unwrap(), handles_in(request).pop().unwrap()))
        }
        ("lead", 2) => Reply::calls([search(handles_in(request).pop().unwrap(), "fact")]),
        _ => Reply::text(request.results().next().unwrap()),
    });
    let (broker, far) = (Broker::default(), || Posture::new("far").pool("gpu").allowed_tools(["fetch"]));
    let worker = library(&model).posture(far()).pools(broker.link()).build().unwrap().worker("gpu");
    tokio::spawn(async { worker.run_until(pending()).await.unwrap() });
    let host = library(&model).posture(far()).pools(broker.link()).journal(Disk::default().journal());
    let report = host.compaction(true).build().unwrap().run("lead", "go").await.unwrap();
    assert_says(&report.sessions[1].result, "the fact of 1 is 10");
    assert_says(&report.output.result, "the fact of 2 is 17");
}
