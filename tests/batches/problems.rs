//! What a report says of a run that succeeded over failures.

use depute::*;
use serde_json::json;

use crate::cast::*;
use crate::disk::Disk;

#[tokio::test(start_paused = true)]
async fn failed_children_refusals_and_denials_are_counted_at_any_depth_and_in_the_journal() {
    let model = play([
        ("lead", vec![to("mid", "m"), to("nobody", "t"), call("secret")]),
        ("mid", (0..5).map(|i| to("worker", &format!("fail {i}"))).collect()),
    ]);
    let journal = Disk::default().journal();
    let report = trio(&model).journal(journal.clone()).build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!(
        (report.output.status, json!(report.problems)),
        (Status::Success, json!({"child": 5, "refusal": 1, "denial": 1}))
    );
    let mut names = Vec::from_iter(report.first_problems.iter().map(|problem| &*problem.name));
    names.sort();
    assert_eq!(names, ["nobody", "secret", "worker"]);
    assert_eq!(journal.read(report.run_id).await.unwrap().unwrap().report.problems, report.problems);
}

#[tokio::test(start_paused = true)]
async fn an_output_schema_gives_the_parsed_answer_after_a_repair() {
    let model =
        testing::ScriptedModel::new(|request| Reply::text(if request.turn() == 0 { "{}" } else { r#"{"n": 7}"# }));
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let report = trio(&model).build().unwrap().run("worker", "go").output_schema(schema).await.unwrap();
    assert_eq!(report.answer, Some(json!({"n": 7})));
}
