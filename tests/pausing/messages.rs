//! Words that reach a session while it runs.

use depute::inbox::{Decision, InboxError, ItemKind, UserMessage};
use depute::journal::RunState;
use depute::testing::ScriptedModel;
use depute::*;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cast::*;
use crate::world::*;

#[tokio::test(start_paused = true)]
async fn messages_join_at_the_next_turn_once_and_in_order_with_no_journal_too() {
    let model = play([("worker", vec![call("ship")])]);
    let run = trio(&model).tool(slow("ship", 10)).build().unwrap().run("worker", "go").start().await.unwrap();
    sleep(secs(5)).await;
    let first = UserMessage::new("first");
    [first.clone(), "second".into(), first].into_iter().for_each(|message| run.send(message).unwrap());
    assert!(run.await.undelivered.is_empty());
    assert_eq!(
        (heard(&model, "worker"), model.requests().len()),
        (vec!["go".into(), "first".into(), "second".into()], 2)
    );
    assert!(matches!(model.requests()[1].messages(), [.., Message::Tool(_), Message::User(_), Message::User(_)]));
}

#[tokio::test(start_paused = true)]
async fn one_that_arrives_during_the_last_request_gets_another_turn() {
    for is_through_the_journal in [false, true] {
        let desk = Desk::of(play([]));
        let run = desk.builder().build().unwrap().run("worker", "sleep 10").start().await.unwrap();
        sleep(secs(10) - secs(1) / 100).await;
        match is_through_the_journal {
            true => desk.journal.send(run.id(), "and the invoice").await.unwrap(),
            false => run.send("and the invoice").unwrap(),
        }
        let report = run.await;
        assert_eq!((report.usage.requests, report.undelivered.len()), (2, 0));
        assert_eq!(heard(&desk.model, "worker"), ["sleep 10", "and the invoice"]);
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_comes_too_late_is_refused_or_reported() {
    let desk = Desk::of(play([("lead", vec![to("worker", "quick"), to("mid", "hang")])]));
    let run = desk.builder().build().unwrap().run("lead", "go").start().await.unwrap();
    sleep(secs(1)).await;
    let (handle, id) = (run.handle(), run.id());
    let sessions = desk.journal.read(id).await.unwrap().unwrap().sessions;
    let late = UserMessage::new("late").to(sessions.iter().find(|it| it.ended).unwrap().id);
    assert!(matches!(run.send(late.clone()), Err(InboxError::Undelivered(_))));
    assert!(matches!(run.send(" "), Err(InboxError::Invalid(_))));
    desk.journal.send(id, late).await.unwrap();
    sleep(secs(2)).await;
    run.send("unread").unwrap();
    run.cancel();
    let report = run.await;
    assert_eq!(Vec::from_iter(report.undelivered.iter().map(|it| &it.text)), ["late", "unread"]);
    assert!(matches!(handle.send("later"), Err(InboxError::Undelivered(_))));
    assert!(matches!(desk.journal.send(id, "later").await, Err(InboxError::Undelivered(_))));
    assert_eq!(desk.journal.read(id).await.unwrap().unwrap().report.undelivered, report.undelivered);
}

#[tokio::test(start_paused = true)]
async fn one_that_arrives_as_the_run_ends_is_never_lost_in_silence() {
    for millis in 950..1100 {
        let desk = Desk { journal: crate::disk::Disk::slow(millis).journal(), ..Desk::of(play([])) };
        let run = desk.builder().build().unwrap().run("worker", "sleep 1").start().await.unwrap();
        sleep(std::time::Duration::from_millis(millis)).await;
        let is_refused = desk.journal.send(run.id(), "wait").await.is_err();
        let report = desk.journal.read(run.await.run_id).await.unwrap().unwrap().report;
        let is_read = heard(&desk.model, "worker").len() == 2;
        assert_eq!(usize::from(is_refused) + usize::from(is_read) + report.undelivered.len(), 1, "at {millis} ms");
    }
}

/// A `worker` that refunds order 7, and order 9 once it is told to.
fn corrigible() -> Desk {
    Desk::of(ScriptedModel::new(|request| match (request.posture(), request.messages().last().unwrap()) {
        ("lead", Message::User(_)) => Reply::calls([to("worker", "order 7")]),
        (_, Message::User(text)) => Reply::calls([refund(if text.contains('9') { 9 } else { 7 })]),
        _ => Reply::text("done"),
    }))
}

#[tokio::test(start_paused = true)]
async fn a_correction_withdraws_a_call_that_waits_for_approval_in_a_waiting_run() {
    let desk = corrigible();
    let seven = desk.until_approval().await;
    let correction = UserMessage::new("order 9, not 7").to(seven.session).withdrawing_calls();
    desk.journal.send(seven.run_id, correction).await.unwrap();
    assert_eq!(desk.state(seven.run_id).await, RunState::Interrupted);
    let nine = only_item(&desk.resume(&seven).await);
    assert_eq!(desk.journal.answer(seven.id, Decision::Approve, "").await, Err(InboxError::Closed(seven.id)));
    desk.answer(&nine, Decision::Approve).await;
    assert_eq!((desk.resume(&nine).await.output.status, desk.refunded()), (Status::Success, vec![9]));
}

#[tokio::test(start_paused = true)]
async fn one_that_withdraws_nothing_waits_for_the_approval_too() {
    let desk = corrigible();
    let seven = desk.until_approval().await;
    desk.journal.send(seven.run_id, UserMessage::new("also order 9").to(seven.session)).await.unwrap();
    assert_eq!(only_item(&desk.resume(&seven).await), seven);
    assert_eq!(desk.state(seven.run_id).await, RunState::Waiting);
    desk.answer(&seven, Decision::Approve).await;
    assert_eq!(only_item(&desk.resume(&seven).await).arguments, Some(json!({"order": 9})));
}

#[tokio::test(start_paused = true)]
async fn a_correction_withdraws_the_calls_that_have_not_started_and_cuts_none() {
    let desk = Desk::of(play([("worker", vec![call("ship"), call("ship")])]));
    let run = desk
        .builder()
        .tool(slow("ship", 10).max_concurrency(1))
        .build()
        .unwrap()
        .run("worker", "go")
        .start()
        .await
        .unwrap();
    sleep(secs(5)).await;
    run.send(UserMessage::new("no refund").withdrawing_calls()).unwrap();
    assert_eq!(run.await.writes.len(), 1);
    let request = desk.model.requests().pop().unwrap();
    let [.., Message::Tool(first), Message::Tool(second), Message::User(_)] = request.messages() else { panic!() };
    assert!(first.content == "finished" && second.content.contains("withdrawn"));
}

#[tokio::test(start_paused = true)]
async fn a_correction_withdraws_a_call_that_the_approver_is_still_thinking_about() {
    let desk = Desk::of(play([("worker", vec![refund(7)])]));
    let runtime = desk.builder().approver(|_| std::future::pending()).build().unwrap();
    let run = runtime.run("worker", "go").start().await.unwrap();
    sleep(secs(5)).await;
    run.send(UserMessage::new("no refund").withdrawing_calls()).unwrap();
    assert_eq!((run.await.output.status, desk.refunded()), (Status::Success, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_parent_that_waits_for_background_children_wakes_and_can_pass_the_word_on() {
    let model = ScriptedModel::from_async(|request| async move {
        let wait = ToolCall::new("delegate_wait", json!({"mode": "all"}));
        let started =
            request.messages().iter().find_map(|it| if let Message::Tool(results) = it { Some(results) } else { None });
        Ok(match (request.posture(), request.turn()) {
            ("boss", 0) => {
                Reply::calls([ToolCall::new("delegate_start", json!({"posture": "worker", "task": "sleep 60"}))])
            }
            ("boss", 1 | 3) => Reply::calls([wait]),
            ("boss", 2) => {
                let id = started.unwrap().content.parse::<Value>().unwrap()["SubSessionID"].clone();
                Reply::calls([ToolCall::new("delegate_send", json!({"id": id, "message": "order 9"}))])
            }
            _ => act(&request).await?,
        })
    });
    let boss = Posture::new("boss").delegates(["worker"]).background_children(true).message_children(true);
    let run = trio(&model).posture(boss).build().unwrap().run("boss", "go").start().await.unwrap();
    sleep(secs(5)).await;
    run.send("it is order 9").unwrap();
    sleep(secs(1)).await;
    assert_eq!(model.requests_from("boss").len(), 4);
    assert_eq!(statuses(&run.await), [Status::Success; 2]);
    assert_eq!(heard(&model, "worker").len(), 2);
    assert_says(&heard(&model, "worker")[1], "order 9");
}

#[tokio::test(start_paused = true)]
async fn a_session_that_was_sent_a_message_is_not_cached() {
    let model = play([]);
    let runtime = team(&model, [Posture::new("clerk").allowed_tools([""; 0])]).cache(true).build().unwrap();
    let run = ask(&runtime, "clerk", "sleep 10").start().await.unwrap();
    sleep(secs(1)).await;
    run.send(UserMessage::new("in French").to(run.snapshot().last().unwrap().id)).unwrap();
    assert_eq!(run.await.usage.requests, 2);
    assert_eq!(ask(&runtime, "clerk", "sleep 10").await.unwrap().usage.requests, 1);
    assert_eq!(ask(&runtime, "clerk", "sleep 10").await.unwrap().usage.requests, 0);
}

#[tokio::test(start_paused = true)]
async fn a_conversation_that_is_continued_has_its_messages() {
    let desk = Desk::of(play([]));
    let runtime = desk.pausing(ItemKind::Approval);
    let run = runtime.run("worker", "sleep 10").start().await.unwrap();
    sleep(secs(1)).await;
    run.send("in French").unwrap();
    runtime.continue_run(run.await.run_id, "thanks").await.unwrap();
    assert_eq!(heard(&desk.model, "worker"), ["sleep 10", "in French", "thanks"]);
}

#[tokio::test(start_paused = true)]
async fn one_that_is_stored_just_before_a_childs_reply_is_in_time() {
    for reply in [Reply::calls([refund(7)]), Reply::text("done")] {
        let desk = Desk::of(ScriptedModel::from_async(move |request| {
            let reply = if request.turn() == 0 { reply.clone() } else { Reply::text("done") };
            async {
                sleep(secs(1) / 2).await;
                Ok(reply)
            }
        }));
        let run = ask(&desk.builder().build().unwrap(), "worker", "go").start().await.unwrap();
        sleep(secs(1) / 2 - secs(1) / 1000).await;
        let correction = UserMessage::new("no refund").to(run.snapshot().last().unwrap().id).withdrawing_calls();
        desk.journal.send(run.id(), correction).await.unwrap();
        assert_eq!((run.await.usage.requests, desk.refunded()), (2, vec![]));
    }
}
