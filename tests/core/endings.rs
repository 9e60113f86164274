//! Each delegation ends once, with an honest status, and a child's fault costs that child alone.

use depute::testing::ScriptedModel;
use depute::*;
use serde_json::json;
use tokio::time::sleep;

use crate::cast::*;

async fn ending_of(reply: Reply) -> Output {
    let model = ScriptedModel::new(move |_| reply.clone());
    ask(&trio(&model).build().unwrap(), "worker", "go").await.unwrap().output
}

#[tokio::test(start_paused = true)]
async fn there_are_six_statuses_and_all_but_the_answers_say_why() {
    let runtime = trio(&play([])).build().unwrap();
    let expected = [
        ("go", "success"),
        ("go", "cache_hit"),
        ("write 99999", "partial"),
        ("fail", "error"),
        ("hang", "timeout"),
        ("sleep 9", "cancelled"),
    ];
    for (task, status) in expected {
        let run = ask(&runtime, "worker", task).budget(Budget::new().timeout(secs(2))).start().await.unwrap();
        sleep(secs(1)).await;
        if status == "cancelled" {
            run.cancel();
        }
        let output = run.await.output;
        assert_eq!(json!(output)["Status"], status);
        assert_eq!(output.error.is_empty(), task == "go", "{output:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_parent_reads_exactly_the_ten_keys() {
    let (model, worker) = (play([("lead", vec![to("worker", "sleep 2")])]), Posture::new("worker"));
    let version = worker.version().to_string();
    let report = team(&model, [Posture::new("lead"), worker]).build().unwrap().run("lead", "go").await.unwrap();
    let (output, child) = (&outputs(&model, "lead")[0], &report.sessions[1]);
    let expected = json!({
        "Result": "sleep 2 done", "Status": "success", "Error": "", "TokensUsed": child.usage.tokens,
        "ToolCallsUsed": 0, "Elapsed": 2_000_000_000_u64, "SubSessionID": child.id, "PostureName": "worker",
        "PostureVer": version, "Depth": 1,
    });
    assert_eq!(*output, expected);
    assert_eq!(child.parent, Some(report.output.session));
    assert!(version.len() == 16 && version.chars().all(|digit| digit.is_ascii_hexdigit()), "{version}");
}

#[tokio::test(start_paused = true)]
async fn a_childs_error_or_panic_costs_that_child_alone() {
    let model = play([("lead", vec![to("worker", "panic"), to("worker", "fail"), to("worker", "sleep 1")])]);
    let report = trio(&model).build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!(statuses(&report), [Status::Success, Status::Error, Status::Error, Status::Success]);
    assert_refused(&outputs(&model, "lead")[0], "panicked");
    assert_refused(&outputs(&model, "lead")[1], "400 bad request");
}

#[tokio::test(start_paused = true)]
async fn an_empty_or_filtered_answer_is_no_success() {
    let filtered = Reply::text("Well").finish(Finish::Refused("content_filter".to_owned()));
    for reply in [Reply::text(""), Reply::text(" \n"), filtered] {
        let output = ending_of(reply).await;
        assert!(output.status == Status::Error && output.tokens_used > 0, "{output:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_at_its_output_limit_is_partial_and_its_calls_do_not_run() {
    let (model, pay) =
        (ScriptedModel::new(|_| Reply::text("So").and_calls([call("pay")]).finish(Finish::Length)), writer("pay"));
    let output = trio(&model).tool(pay.tool()).build().unwrap().run("lead", "go").await.unwrap().output;
    assert_eq!((output.status, output.result.as_str(), pay.calls().len()), (Status::Partial, "So", 0));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_cut_or_times_out_keeps_its_text() {
    let cut = ScriptedModel::from_async(async |_| Err(ModelError::Interrupted("connection reset".to_owned())));
    for (model, status) in [(cut, Status::Error), (play([]), Status::Timeout)] {
        let runtime = trio(&Quirky::streaming(&model, "So far")).build().unwrap();
        let output = ask(&runtime, "worker", "hang").await.unwrap().output;
        assert_eq!((output.status, output.result.as_str()), (status, "So far"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_ending_keeps_the_text_the_usage_and_the_writes_of_earlier_turns() {
    let model = ScriptedModel::from_async(async |request| match request.turn() {
        0 => Ok(Reply::text("Paying now.").and_calls([call("pay")])),
        _ => act(&request).await,
    });
    let runtime = trio(&model).tool(writer("pay").tool()).build().unwrap();
    let output = ask(&runtime, "worker", "fail").await.unwrap().output;
    assert_eq!((output.status, output.result.as_str()), (Status::Error, "Paying now."));
    assert_eq!((output.tokens_used, output.tool_calls_used), (model.billed(), 1));
    assert_says(&output.error, "pay {}");
}

#[tokio::test(start_paused = true)]
async fn a_result_over_the_size_cap_is_cut_for_the_parent_and_whole_for_the_host() {
    let model = play([("lead", vec![to("worker", "write 16384"), to("worker", "write 16385")])]);
    let report = trio(&model).build().unwrap().run("lead", "go").await.unwrap();
    let outputs = outputs(&model, "lead");
    let [fits, cut] = [0, 1].map(|index| outputs[index]["Result"].as_str().unwrap());
    assert_eq!(fits, "x".repeat(16_384));
    assert!(cut.len() <= 16_384 && cut.contains("truncated"));
    assert_eq!((report.sessions[2].status, report.sessions[2].result.len()), (Status::Success, 16_385));
}

/// A lead whose `children` each write `files` long files, and then fail.
async fn lead_of_failed_writers(children: usize, files: usize, budget: Budget) -> (ScriptedModel, Report) {
    let model = ScriptedModel::from_async(move |request| async move {
        let save =
            |file| ToolCall::new("save", serde_json::json!({"content": "x".repeat(300), "path": format!("f{file}")}));
        let reply = match (request.posture(), request.turn()) {
            ("lead", 0) => Reply::calls((0..children).map(|child| to("worker", &child.to_string()))),
            ("lead", _) => return Ok(Reply::text("noted")),
            (_, 0) => Reply::calls((0..files).map(save)),
            _ => return Err(ModelError::Rejected("broken".to_owned())),
        };
        Ok(reply.usage(TokenUsage::new(10, 10)))
    });
    let runtime = trio(&model).tool(writer("save").tool()).build().unwrap();
    let report = runtime.run("lead", "go").budget(budget).await.unwrap();
    (model, report)
}

#[tokio::test(start_paused = true)]
async fn long_arguments_do_not_crowd_a_write_out_of_the_error() {
    let (model, _) = lead_of_failed_writers(1, 60, Budget::new()).await;
    (0..60).for_each(|file| assert_refused(&outputs(&model, "lead")[0], &format!(r#""f{file}""#)));
}

#[tokio::test(start_paused = true)]
async fn long_errors_are_cut_to_what_the_parent_can_read() {
    let (model, report) = lead_of_failed_writers(10, 30, tokens(12_000)).await;
    assert_eq!(report.output.status, Status::Success);
    outputs(&model, "lead").iter().for_each(|output| assert_refused(output, "broken. Check these writes"));
}
