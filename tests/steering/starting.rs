//! Who is offered the four tools, and `delegate_start` at the gateway.

use depute::*;
use serde_json::json;

use crate::cast::*;
use crate::script::*;

#[tokio::test(start_paused = true)]
async fn the_four_tools_come_beside_delegate_with_their_arguments() {
    let model = steer([]);
    lead(crew(&model)).await;
    let request = &model.requests()[0];
    let parameters = |name: &str| &request.tools().find(|tool| &*tool.name == name).expect(name).parameters;
    let arguments = |name| {
        let mut names: Vec<_> = parameters(name)["properties"].as_object().unwrap().keys().cloned().collect();
        names.sort();
        (names.join(" "), parameters(name)["required"].clone())
    };
    assert_eq!(parameters("delegate_start"), parameters("delegate"));
    assert_eq!(arguments("delegate_wait"), ("ids mode timeout_seconds".into(), json!(["mode"])));
    assert_eq!(arguments("delegate_cancel"), ("id".into(), json!(["id"])));
    let all = "context id max_tokens max_tool_calls task timeout_seconds";
    assert_eq!(arguments("delegate_continue"), (all.into(), json!(["id", "task"])));
}

#[tokio::test(start_paused = true)]
async fn a_posture_that_does_not_ask_for_them_is_neither_offered_them_nor_obeyed() {
    let model = steer([vec![start("a")]]);
    let report = lead(team(&model, [Posture::new("lead"), Posture::new("worker")])).await;
    assert_eq!(offered(&model, "lead"), ["delegate"]);
    assert_says(&results(&model, "lead")[0], "delegate_start");
    assert_eq!(report.sessions.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_start_returns_only_the_id_while_the_child_works() {
    let model = steer([vec![start("sleep 9")], vec![call("nap")], vec![wait("all")]]);
    let report = lead(crew(&model)).await;
    assert_eq!(read(&model, 0), [json!({"SubSessionID": report.sessions[1].id})]);
    assert_eq!(report.output.elapsed, secs(9), "the nap and the child overlap");
}

#[tokio::test(start_paused = true)]
async fn a_start_meets_the_refusals_of_delegate_in_the_same_words() {
    let asked = [
        json!({"posture": "nobody", "task": "a"}),
        json!({"posture": "greedy", "task": "a"}),
        json!({"posture": "worker", "task": " "}),
        json!({"posture": "worker"}),
        json!({"posture": "worker", "task": "forbidden"}),
        json!({"posture": "worker", "task": "one too many"}),
    ];
    let calls = |tool: &str| asked.iter().map(|arguments| ToolCall::new(tool, arguments.clone())).collect();
    let model = steer([calls("delegate"), calls("delegate_start")]);
    let runtime = crew(&model).tool(writer("pay").tool()).posture(Posture::new("greedy").allowed_tools(["pay"]));
    let run = runtime.middleware(Doorman(1)).build().unwrap().run("lead", "go");
    let run = run.capabilities(["greedy", "worker"]).budget(Budget::new().delegations(0));
    let (run, events) = run.watch().await.unwrap();
    assert_eq!(run.await.sessions.len(), 1);

    assert_eq!(read(&model, 1), read(&model, 0));
    for (output, why) in read(&model, 1).iter().zip(["nobody", "pay", "empty", "`task`", "not that", "no delegations"])
    {
        assert_refused(output, why);
    }
    let events: Vec<Event> = futures_util::StreamExt::collect(events).await;
    assert_eq!(events.iter().filter(|event| matches!(event.kind, EventKind::Denied { .. })).count(), 2 * asked.len());
}

#[tokio::test(start_paused = true)]
async fn a_refused_start_is_not_told_again_by_a_wait() {
    let model = steer([vec![start("forbidden"), wait("any")], vec![wait("all")]]);
    lead(crew(&model).middleware(Doorman(1))).await;
    assert_refused(&read(&model, 0)[0], "not that");
    assert_eq!((&read(&model, 0)[1], &read(&model, 1)[0]), (&json!([]), &json!([])));
}

#[tokio::test(start_paused = true)]
async fn a_child_that_middleware_retries_keeps_the_id_that_its_parent_was_given() {
    let model = steer([vec![start("fail")], vec![wait_with(json!({"ids": ["$0"], "mode": "all"}))]]);
    let report = lead(crew(&model).middleware(middleware::Retry::times(2))).await;
    assert_eq!(report.usage.delegations, 3);
    assert_eq!(each(&read(&model, 1)[0], "SubSessionID"), [&read(&model, 0)[0]["SubSessionID"]]);
}

#[tokio::test(start_paused = true)]
async fn a_background_child_uses_the_cache_and_a_parent_that_steered_stays_out_of_it() {
    let model = steer([vec![start("a")], vec![wait("all")]]);
    let lead = Posture::new("lead").background_children(true).delegates(["worker"]);
    let runtime = team(&model, [lead, Posture::new("worker")]).build().unwrap();
    for child in ["success", "cache_hit"] {
        assert_eq!(ask(&runtime, "lead", "go").await.unwrap().output.status, Status::Success);
        assert_eq!(each(&read(&model, 1)[0], "Status"), [child]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_can_name_no_child_of_another() {
    let naming = |id: &str| vec![wait_with(json!({"ids": [id], "mode": "all"})), cancel(id), carry_on(id, "more")];
    // Each spy is told, as its task, the id of a sibling.
    let model = testing::ScriptedModel::from_async(move |request| async move {
        match (request.posture(), request.turn()) {
            ("spy", 0) => Ok(Reply::calls(naming(request.task()))),
            _ => act(&request).await,
        }
    });
    let spy = Posture::new("spy").background_children(true).delegates(["worker"]);
    let run = team(&model, [spy, Posture::new("worker")]).build().unwrap().open().start().await.unwrap();
    let running = run.start_child(Delegation::new("worker", "sleep 9")).await.unwrap();
    let ended = run.start_child(Delegation::new("worker", "quick")).await.unwrap();
    for id in [running.to_string(), ended.to_string(), "nonsense".to_owned()] {
        let spy = run.start_child(Delegation::new("spy", &id)).await.unwrap();
        run.wait_all(&[spy]).await.unwrap();
        assert_eq!(outputs(&model, "spy").len(), 3);
        outputs(&model, "spy").iter().for_each(|output| assert_refused(output, "you have no child"));
    }
    let left: Vec<_> = run.wait_all(&[]).await.unwrap().iter().map(|it| (it.session, it.status)).collect();
    assert_eq!(left, [(running, Status::Success), (ended, Status::Success)]);
}
