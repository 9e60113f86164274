//! Output schemas: an answer is checked, mended a bounded number of times, and paid for.

use depute::testing::ScriptedModel;
use depute::*;
use serde_json::json;

use crate::cast::*;

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Verdict {
    score: u8,
    address: std::net::Ipv4Addr,
}

const GOOD: &str = r#"{"score": 7, "address": "10.0.0.1"}"#;

fn answering(answers: &'static [&'static str]) -> ScriptedModel {
    ScriptedModel::new(|request| Reply::text(answers[request.turn() as usize % answers.len()]))
}

fn judge(model: &ScriptedModel) -> Runtime {
    team(model, [Posture::new("judge").output::<Verdict>(), Posture::new("plain")]).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_wrong_answer_is_sent_back_with_its_faults_and_every_turn_is_billed() {
    let model = answering(&["Seven.", r#"{"score": 700}"#, GOOD]);
    let report = ask(&judge(&model), "judge", "go").await.unwrap();
    assert_eq!((report.output.status, &*report.output.result), (Status::Success, GOOD));
    assert_eq!((report.usage.requests, report.usage.tokens), (3, model.billed()));
    assert_eq!(report.output.parse::<Verdict>().unwrap().score, 7);
    let last = model.requests().pop().unwrap();
    let Some(Message::User(objection)) = last.messages().last() else { panic!("no objection") };
    assert_says(objection, "/score");
    assert_says(objection, "address");
    assert_says(last.system(), r#""score""#);
    assert_eq!(last.output_schema().unwrap()["type"], "object");
}

#[tokio::test(start_paused = true)]
async fn after_two_repairs_it_is_an_error_that_keeps_the_text() {
    let model = answering(&["Seven."]);
    let report = ask(&judge(&model), "judge", "go").await.unwrap();
    assert_eq!((report.output.status, report.usage.requests), (Status::Error, 3));
    assert_says(&report.output.error, "schema");
    assert_says(&report.output.result, "Seven.");
}

#[tokio::test(start_paused = true)]
async fn a_code_fence_costs_no_repair() {
    let model = ScriptedModel::new(|_| Reply::text(format!("Here it is:\n```json\n{GOOD}\n```\n")));
    let report = ask(&judge(&model), "judge", "go").await.unwrap();
    assert_eq!((&*report.output.result, report.usage.requests), (GOOD, 1));
}

#[tokio::test(start_paused = true)]
async fn a_typed_result_is_one_call_and_what_only_the_type_demands_is_repaired_too() {
    let model = answering(&[r#"{"score": 7, "address": "home"}"#, GOOD]);
    let runtime = judge(&model);
    for run in [runtime.run("plain", "go"), ask(&runtime, "plain", "go")] {
        let (verdict, report) = run.extract::<Verdict>().await.unwrap();
        assert_eq!((verdict, report.usage.requests), (Verdict { score: 7, address: [10, 0, 0, 1].into() }, 2));
    }
    // The typed answer is not served to a caller that asked for none.
    assert_eq!(ask(&runtime, "plain", "go").await.unwrap().output.status, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn with_no_typed_result_the_host_still_has_the_bill() {
    let model = answering(&["Seven."]);
    let Err(ExtractError::NoAnswer(report)) = judge(&model).run("plain", "go").extract::<Verdict>().await else {
        panic!("it has a value")
    };
    assert_eq!(report.usage.tokens, model.billed());
}

#[test]
fn a_schema_that_is_not_valid_or_points_elsewhere_is_a_build_error() {
    for schema in [json!({"type": "obejct"}), json!({"$ref": "http://127.0.0.1:9/schema.json"})] {
        let built = team(&play([]), [Posture::new("judge").output_schema(schema)]).build();
        assert!(matches!(built, Err(BuildError::BadSchema { .. })));
    }
}

#[tokio::test(start_paused = true)]
async fn examples_come_before_the_transcript_and_are_no_part_of_it() {
    let model = play([]);
    let example = Example::new("What is in a.txt?", "Apples.").call(call("read"), "apples");
    ask(&team(&model, [Posture::new("worker").example(example)]).build().unwrap(), "worker", "go").await.unwrap();
    let request = &model.requests()[0];
    let [Message::User(_), Message::Assistant(turn), Message::Tool(result), Message::Assistant(_)] = request.examples()
    else {
        panic!("{:?}", request.examples())
    };
    assert_eq!((&turn.calls[0].id, request.messages().len()), (&result.call_id, 1));
}

#[tokio::test(start_paused = true)]
async fn a_scripted_model_bills_the_examples() {
    let billed = async |posture| {
        let model = play([]);
        ask(&team(&model, [posture]).build().unwrap(), "worker", "go").await.unwrap();
        model.billed().get()
    };
    let with_example = Posture::new("worker").example(Example::new("a".repeat(200), "b".repeat(200)));
    assert_eq!(billed(with_example).await, billed(Posture::new("worker")).await + 100);
}
