//! Output schemas: an answer is checked, mended a bounded number of times, and paid for.

use depute::testing::ScriptedModel;
use depute::*;
use serde_json::{Value, json};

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

/// What is said against `answer`, or `None` if it passes.
async fn objection(schema: &Value, answer: &str) -> Option<String> {
    let answer = answer.to_owned();
    let model = ScriptedModel::new(move |_| Reply::text(answer.clone()));
    let judge = Posture::new("judge").output_schema(schema.clone()).max_output_tokens(50_000);
    let runtime = team(&model, [judge]).build().unwrap();
    let output = ask(&runtime, "judge", "go").await.unwrap().output;
    (output.status != Status::Success).then(|| output.error.to_string())
}

/// A schema whose root is `node`, to which `#/$defs/n` refers.
fn recursive(node: Value) -> Value {
    json!({"$defs": {"n": node}, "$ref": "#/$defs/n"})
}

fn nested(open: &str, leaf: &str, close: &str, depth: usize) -> String {
    format!("{}{leaf}{}", open.repeat(depth), close.repeat(depth))
}

#[tokio::test(start_paused = true)]
async fn a_recursive_choice_passes_a_right_answer_and_fails_a_wrong_one_at_any_depth() {
    let node = |op| {
        let args = json!({"type": "array", "items": {"$ref": "#/$defs/n"}});
        json!({"type": "object", "required": ["op"], "properties": {"args": args, "op": {"const": op}}})
    };
    let choices = json!([node("and"), node("or"), node("not"), {"type": "string"}]);
    for node in [
        json!({"anyOf": choices}),
        json!({"oneOf": choices}),
        json!({"anyOf": choices, "unevaluatedProperties": false}),
    ] {
        let schema = recursive(node);
        let answer = |leaf, depth| nested(r#"{"op": "not", "args": ["#, leaf, "]}", depth);
        assert_says(&objection(&schema, &answer("1", 2)).await.unwrap(), "is not valid under any");
        assert_eq!(objection(&schema, &answer(r#""x""#, 63)).await, None, "{schema}");
        assert!(objection(&schema, &answer("1", 63)).await.is_some(), "{schema}");
    }
}

#[tokio::test(start_paused = true)]
async fn keywords_that_visit_a_value_twice_at_each_level_do_not_double_the_work() {
    let list = json!({"type": "array", "items": {"$ref": "#/$defs/n"}});
    for node in [
        json!({"allOf": [list, list]}),
        json!({"if": list, "then": list, "else": list}),
        json!({"not": {"not": list}, "allOf": [list], "uniqueItems": true}),
        json!({"anyOf": [list, list], "unevaluatedItems": {"$ref": "#/$defs/n"}}),
    ] {
        let schema = recursive(node);
        assert_eq!(objection(&schema, &nested("[", "", "]", 127)).await, None, "{schema}");
        assert!(objection(&schema, &nested("[", "1", "]", 127)).await.is_some(), "{schema}");
    }
}

#[tokio::test(start_paused = true)]
async fn references_that_fan_out_do_not_double_the_work() {
    for keyword in ["allOf", "anyOf"] {
        let mut schema = json!({"$defs": {"40": {"type": "string"}}, "$ref": "#/$defs/0"});
        for level in 0..40 {
            let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
            schema["$defs"][level.to_string()] = json!({keyword: [next, next]});
        }
        assert_eq!(objection(&schema, r#""x""#).await, None);
        assert!(objection(&schema, "1").await.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn patterns_that_backtrack_are_still_checked() {
    for pattern in ["^(a+)+$", r"^(?!b)(a+)+\1$"] {
        let schema = json!({"items": {"pattern": pattern}});
        assert_eq!(objection(&schema, r#"["aaaa"]"#).await, None);
        assert_says(&objection(&schema, &json!(["a".repeat(60) + "!"]).to_string()).await.unwrap(), "/0");
    }
}

#[tokio::test(start_paused = true)]
async fn items_are_unique_by_their_value_and_their_nesting() {
    let schema = json!({"uniqueItems": true});
    let hollow =
        (0..2048).map(|bits| (0..11).map(move |bit| if bits >> bit & 1 == 0 { json!([]) } else { json!([[]]) }));
    assert_eq!(objection(&schema, &Value::from_iter(hollow.map(Value::from_iter)).to_string()).await, None);
    assert_eq!(objection(&schema, "[9007199254740992, 9007199254740993, {}, []]").await, None);
    for twice in ["[1, 1.0]", "[0, -0.0]", r#"[{"a": 1, "b": [2]}, {"b": [2.0], "a": 1}]"#] {
        assert_says(&objection(&schema, twice).await.unwrap(), "non-unique");
    }
}

#[tokio::test(start_paused = true)]
async fn of_more_faults_than_can_be_gathered_the_first_is_named() {
    let (schema, answer) = (json!({"items": {"type": "string"}}), Value::from(vec![1; 35_000]).to_string());
    assert_says(&objection(&schema, &answer).await.unwrap(), "at `/0`");
}
