//! The host steers a run, looks at it, and cancels one node.

use depute::*;
use tokio::time::{sleep, timeout};

use crate::cast::*;
use crate::script::*;

fn worker(task: &str) -> Delegation {
    Delegation::new("worker", task)
}

#[tokio::test(start_paused = true)]
async fn the_host_continues_its_child() {
    let run = crew(&steer([])).build().unwrap().open().start().await.unwrap();
    let child = run.start_child(worker("a").budget(tokens(1))).await.unwrap();
    assert_eq!(run.wait_all(&[child]).await.unwrap()[0].status, Status::Partial);
    assert_eq!(run.continue_child(child, "b", tokens(5000)).await.unwrap().result, "a, b");
    assert_eq!(run.wait_all(&[]).await, Ok(vec![]));
    run.close();
    assert_eq!(run.await.usage.delegations, 2);
}

#[tokio::test(start_paused = true)]
async fn the_host_and_the_roots_model_do_not_share_children_and_the_hosts_end_with_the_root() {
    let model = steer([vec![start("sleep 9")], vec![wait("all")]]);
    let run = crew(&model).build().unwrap().run("lead", "go").start().await.unwrap();
    sleep(secs(1)).await;
    let models = run.snapshot()[1].id;
    assert_says(&run.cancel_child(models).await.unwrap_err().to_string(), "you have no child");
    assert_eq!(run.wait_all(&[]).await, Ok(vec![]));

    let (handle, hosts) = (run.handle(), run.start_child(worker("hang")).await.unwrap());
    let report = run.await;
    assert_eq!(each(&read(&model, 1)[0], "Result"), ["sleep 9 done"]);
    assert_eq!((&*report.output.result, report.sessions[2].status), ("answer 2", Status::Cancelled));
    assert_eq!(handle.wait_all(&[]).await.unwrap()[0].session, hosts);
    assert_eq!(handle.start_child(worker("late")).await, Err(Refusal::Stopping));
}

#[tokio::test(start_paused = true)]
async fn a_wait_or_a_cancel_that_the_host_drops_loses_no_output() {
    let run = crew(&steer([])).tool(slow("pay", 4)).build().unwrap().open().start().await.unwrap();
    let quick = run.start_child(worker("a")).await.unwrap();
    let writing = run.start_child(worker("use pay")).await.unwrap();
    assert!(timeout(secs(1), run.wait_all(&[])).await.is_err());
    assert!(timeout(secs(1), run.cancel_child(writing)).await.is_err());
    let outputs: Vec<_> = run.wait_all(&[]).await.unwrap().iter().map(|it| (it.session, it.status)).collect();
    assert_eq!(outputs, [(quick, Status::Success), (writing, Status::Cancelled)]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_in_another_task_does_not_get_a_child_that_was_refused() {
    let run = crew(&steer([])).middleware(Doorman(1)).build().unwrap().open().start().await.unwrap();
    let mut starting = std::pin::pin!(run.start_child(worker("forbidden")));
    assert!(timeout(secs(0), &mut starting).await.is_err());
    assert_eq!(run.wait_any(&[]).await, Ok(vec![]));
    assert_eq!(starting.await, Err(Refusal::Denied("not that".to_owned())));
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_shows_what_each_session_is_doing() {
    let model = steer([vec![start("a"), start("use nap"), start("hang"), start("no permit"), wait("all")]]);
    let run = crew(&model).max_concurrency(1).build().unwrap().run("lead", "go").start().await.unwrap();
    sleep(secs(2)).await;
    let views = run.snapshot();
    let expected = [
        ("go", Activity::Delegating),
        ("a", Activity::Ended(Status::Success)),
        ("use nap", Activity::Calling("nap".into())),
        ("hang", Activity::Asking),
        ("no permit", Activity::Queued),
    ];
    assert_eq!(views.iter().map(|view| (&*view.task, view.activity.clone())).collect::<Vec<_>>(), expected);
    assert!(views[1..].iter().all(|view| (view.parent, view.depth) == (Some(views[0].id), 1)));
    assert_eq!((views[1].elapsed, views[2].elapsed), (secs(0), secs(2)));
    assert_eq!(views.iter().map(|view| view.usage.tokens).sum::<Tokens>(), model.billed());
}

#[tokio::test(start_paused = true)]
async fn cancelling_one_node_stops_its_subtree_and_its_parent_goes_on() {
    let model = play([("lead", vec![to("mid", "m"), to("worker", "sleep 9")]), ("mid", vec![to("worker", "hang")])]);
    let run = trio(&model).build().unwrap().run("lead", "go").start().await.unwrap();
    sleep(secs(1)).await;
    let mid = run.snapshot().into_iter().find(|view| &*view.posture == "mid").unwrap().id;
    assert!(run.cancel_session(mid) && !run.cancel_session(SessionId::random()));
    sleep(secs(1)).await;
    assert!(!run.cancel_session(mid), "it has ended");
    assert_eq!(statuses(&run.await), [Status::Success, Status::Cancelled, Status::Success, Status::Cancelled]);
    assert_eq!(each(&outputs(&model, "lead").into(), "Status"), ["cancelled", "success"]);
}

#[tokio::test(start_paused = true)]
async fn a_background_child_that_the_host_cancels_comes_to_its_parents_wait() {
    let model = steer([vec![start("hang"), wait("all")]]);
    let run = crew(&model).build().unwrap().run("lead", "go").start().await.unwrap();
    sleep(secs(1)).await;
    assert!(run.cancel_session(run.snapshot()[1].id));
    run.await;
    assert_eq!(each(&read(&model, 0)[1], "Status"), ["cancelled"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_reaches_the_continuation_of_a_child() {
    let run = crew(&steer([])).build().unwrap().open().start().await.unwrap();
    let child = run.start_child(worker("a")).await.unwrap();
    run.wait_all(&[]).await.unwrap();
    let both =
        async { tokio::join!(biased; run.continue_child(child, "hang", Budget::new()), run.cancel_child(child)) };
    let (continued, cancelled) = timeout(secs(1), both).await.expect("the continuation goes on");
    assert_eq!(continued, cancelled);
    assert_eq!(cancelled.unwrap().status, Status::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_one_child_is_not_woken_by_the_others() {
    let run = crew(&steer([])).build().unwrap().open().start().await.unwrap();
    for seconds in 1..20 {
        run.start_child(worker(&format!("sleep {seconds}"))).await.unwrap();
    }
    let last = [run.start_child(worker("sleep 20")).await.unwrap()];
    let (mut waiting, mut polls) = (std::pin::pin!(run.wait_any(&last)), 0);
    let counted = std::future::poll_fn(|context| {
        polls += 1;
        waiting.as_mut().poll(context)
    });
    assert_eq!(counted.await.unwrap().len(), 1);
    assert_eq!(polls, 2);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_shows_no_call_that_has_ended() {
    let model = steer([vec![start("hang"), call("nap"), call("blink"), wait("all")]]);
    let run = crew(&model).tool(slow("blink", 1)).build().unwrap().run("lead", "go").start().await.unwrap();
    for activity in [Activity::Calling("nap".into()), Activity::Delegating] {
        sleep(secs(3)).await;
        assert_eq!(run.snapshot()[0].activity, activity);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_waits_to_be_tried_again_is_queued() {
    let model = testing::ScriptedModel::from_async(async |_| Err(ModelError::Unavailable("503".to_owned())));
    let run = crew(&model).build().unwrap().run("lead", "go").start().await.unwrap();
    sleep(std::time::Duration::from_millis(1)).await;
    assert_eq!((model.requests().len(), &run.snapshot()[0].activity), (1, &Activity::Queued));
}
