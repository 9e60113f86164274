//! What the records hold, and what they must not.

use depute::journal::Query;
use depute::testing::ScriptedModel;
use depute::*;
use serde_json::{Value, json};

use crate::cast::*;
use crate::disk::Disk;
use crate::resume::interrupt;

#[test]
fn a_posture_is_stored_and_hashed_without_what_it_leaves_unset() {
    let posture = Posture::new("lead").max_budget(tokens(5));
    let stored = json!({"max_budget": {"tokens": 5}, "name": "lead"});
    assert_eq!(serde_json::to_value(&posture).unwrap(), stored);
    // The start of the SHA-256 of that JSON.
    assert_eq!(posture.version().to_string(), "f1e4c62de2391663");
    assert_eq!(serde_json::from_value::<Posture>(stored).unwrap(), posture);
}

#[tokio::test(start_paused = true)]
async fn a_posture_with_a_field_or_a_limit_from_a_newer_depute_is_refused() {
    for newer in [r#""sandbox":true,"name":"lead""#, r#""max_budget":{"files":1},"name":"lead""#] {
        let disk = Disk::default();
        let runtime = trio(&play([])).journal(disk.journal()).build().unwrap();
        let id = interrupt(runtime.run("lead", "hang"), 1).await;
        disk.rewrite(|records| records[1] = records[1].replace(r#""name":"lead""#, newer));
        assert_says(&runtime.resume(id).await.unwrap_err().to_string(), "newer depute");
    }
}

#[tokio::test(start_paused = true)]
async fn a_continued_child_is_stored_once_and_is_found_again_whatever_its_version() {
    let (disk, model) = (Disk::default(), ScriptedModel::new(|it| Reply::text(format!("{}", it.messages().len()))));
    let runtime = trio(&model).journal(disk.journal()).build().unwrap();
    let run = runtime.open().start().await.unwrap();
    let child = run.start_child(Delegation::new("worker", "first")).await.unwrap();
    run.wait_all(&[]).await.unwrap();
    for task in ["second", "third", "fourth"] {
        run.continue_child(child, task, Budget::new()).await.unwrap();
    }
    run.suspend();
    let id = run.await.run_id;
    assert_eq!(disk.records().concat().matches("second").count(), 1);

    let version = Posture::new("worker").inherit_tools().version().to_string();
    assert_says(&disk.records().concat(), &version);
    disk.rewrite(|records| records.iter_mut().for_each(|it| *it = it.replace(&version, "0123456789abcdef")));
    let before = model.requests().pop().unwrap();
    let run = runtime.resume(id).start().await.unwrap();
    assert_eq!(run.continue_child(child, "fifth", Budget::new()).await.unwrap().result, "9");
    assert_eq!(&model.requests().pop().unwrap().messages()[..7], before.messages());
}

fn nested(levels: usize) -> Value {
    (0..levels).fold(json!(1), |inner, _| json!([inner]))
}

#[tokio::test(start_paused = true)]
async fn what_nests_too_deep_to_read_back_is_refused_before_it_is_stored() {
    let disk = Disk::default();
    let deep = Posture::new("deep").output_schema(json!({"type": "object", "default": nested(120)}));
    let runtime = trio(&play([])).posture(deep).journal(disk.journal()).build().unwrap();
    let with = |levels| Delegation::new("worker", "go").context(nested(levels));
    for run in [runtime.open().note(nested(101)), runtime.delegate(with(101)), runtime.run("deep", "go")] {
        assert_says(&run.await.unwrap_err().to_string(), "more than 100 levels");
    }
    assert_eq!(disk.journal().runs(Query::default()).await.unwrap().len(), 0);

    let run = runtime.open().note(nested(100)).start().await.unwrap();
    for refused in [with(101), Delegation::new("deep", "go")] {
        assert_says(&run.start_child(refused).await.unwrap_err().to_string(), "more than 100 levels");
    }
    run.start_child(Delegation::new("worker", "hang").context(nested(100))).await.unwrap();
    run.close();
    for id in [run.await.run_id, runtime.delegate(with(100)).await.unwrap().run_id] {
        assert_eq!(disk.journal().read(id).await.unwrap().unwrap().sessions.len(), 1);
    }
}

struct AddsKey;

impl Hook for AddsKey {
    async fn before_call(&self, _: &Caller, call: &mut ToolCall) -> Result<(), Veto> {
        call.arguments = call.arguments.replacen('{', r#"{"key": "sesame","#, 1);
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_hook_adds_to_a_call_reaches_the_tool_and_not_the_journal() {
    let (disk, pay) = (Disk::default(), writer("pay"));
    let model = play([("lead", vec![ToolCall::new("pay", json!({"sum": 7}))])]);
    let runtime = trio(&model).tool(pay.tool()).hook(AddsKey).journal(disk.journal()).build().unwrap();
    let report = runtime.run("lead", "go").await.unwrap();
    assert_eq!((&pay.calls()[0]["key"], &*report.writes[0].arguments), (&json!("sesame"), r#"{"sum":7}"#));
    assert!(!disk.records().concat().contains("sesame"));
}
