//! What becomes of a run that has let go of its owner.

use std::time::Duration;

use depute::inbox::{Decision, InboxError, ItemKind};
use depute::journal::RunState;
use depute::*;
use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::cast::*;
use crate::world::*;

#[tokio::test(start_paused = true)]
async fn take_over_leaves_it_alone_until_it_is_answered_and_its_deadline_stops_meanwhile() {
    let (desk, (sink, mut reports), (offer, mut offers)) =
        (Desk::new(), mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let runtime = desk.builder().pause_on([ItemKind::Approval]).default_budget(Budget::new().timeout(secs(10)));
    let runtime = runtime.on_finish(move |report| std::future::ready(sink.send(report)).map(drop)).build().unwrap();
    let item = only_item(&runtime.run("lead", "go").await.unwrap());
    let replica = runtime.clone();
    tokio::spawn(
        async move { replica.take_over(|_, run| std::future::ready(offer.send(()).ok().map(|()| run))).await },
    );

    sleep(secs(3600)).await;
    assert!(offers.is_empty() && reports.is_empty());
    assert_eq!(runtime.load().runs, 0);
    desk.answer(&item, Decision::Approve).await;
    assert_eq!((reports.recv().await.unwrap().output.status, desk.refunded()), (Status::Success, vec![7]));
    assert!(offers.try_recv().is_ok() && offers.is_empty());
}

#[tokio::test(start_paused = true)]
async fn prune_spares_it_also_once_it_is_answered() {
    let desk = Desk::new();
    let item = desk.until_approval().await;
    std::thread::sleep(Duration::from_millis(2));
    assert_eq!(desk.journal.prune(Duration::ZERO).await, Ok(0));
    desk.answer(&item, Decision::Approve).await;
    assert_eq!(desk.journal.prune(Duration::ZERO).await, Ok(0));
    desk.resume(&item).await;
    sleep(secs(1)).await;
    std::thread::sleep(Duration::from_millis(2));
    assert_eq!((desk.journal.prune(Duration::ZERO).await, desk.journal.inbox_item(item.id).await), (Ok(1), Ok(None)));
}

#[tokio::test(start_paused = true)]
async fn it_can_be_cancelled_which_closes_its_items() {
    let desk = Desk::new();
    let item = desk.until_approval().await;
    assert_eq!(desk.journal.cancel(item.run_id).await, Ok(true));
    assert_eq!((desk.items().await, desk.state(item.run_id).await), (vec![], RunState::Finished));
    assert_eq!(desk.journal.answer(item.id, Decision::Approve, "").await, Err(InboxError::Closed(item.id)));
    let journal::StoredRun { report, sessions, .. } = desk.journal.read(item.run_id).await.unwrap().unwrap();
    assert_says(&format!("{:?}", sessions[2].transcript), "it did not run");
    assert_eq!((report.output.status, report.waiting, desk.refunded()), (Status::Cancelled, vec![], vec![]));
}

#[tokio::test(start_paused = true)]
async fn to_cancel_a_session_closes_its_item() {
    let desk = Desk::of(play([("lead", vec![to("worker", "w"), to("mid", "sleep 60")]), ("worker", vec![refund(7)])]));
    let run = desk.pausing(ItemKind::Approval).run("lead", "go").start().await.unwrap();
    let item = desk.next_item().await;
    assert!(run.cancel_session(item.session));
    sleep(secs(2)).await;
    assert_eq!(desk.journal.answer(item.id, Decision::Approve, "").await, Err(InboxError::Closed(item.id)));
    assert_eq!(run.await.output.status, Status::Success);
}

async fn names(mut events: Events) -> Vec<&'static str> {
    let mut names = Vec::new();
    while let Some(event) = events.next().await {
        names.extend(Some(event.kind.name()).filter(|name| !["llm.delta", "budget.update"].contains(name)));
    }
    names
}

#[tokio::test(start_paused = true)]
async fn a_client_that_reconnects_gets_the_events_that_the_first_got() {
    let model = play([("lead", vec![to("mid", "sleep 60")]), ("mid", vec![refund(7)])]);
    let (desk, id) = (Desk::of(model), RunId::random());
    let watch = async || desk.builder().build().unwrap().run("lead", "go").id(id).watch().await.unwrap();
    let (first, seen) = watch().await;
    sleep(secs(30)).await;
    let (second, replayed) = watch().await;
    let (seen, replayed) = (names(seen).await, names(replayed).await);
    assert!(seen.contains(&"tool.result"));
    assert_eq!((&replayed, second.await.output), (&seen, first.await.output));
    let (_third, after_the_end) = watch().await;
    assert_eq!(names(after_the_end).await, seen);
}

#[tokio::test(start_paused = true)]
async fn to_reconnect_to_it_gives_its_item_again_and_costs_nothing() {
    let desk = Desk::new();
    let item = desk.until_approval().await;
    let (run, events) = desk.pausing(ItemKind::Approval).run("lead", "go").id(item.run_id).watch().await.unwrap();
    assert_eq!(names(events).await.iter().filter(|&&name| name == "inbox.item").count(), 1);
    assert_eq!(only_item(&run.await), item);
    assert_eq!((desk.model.requests().len(), desk.state(item.run_id).await), (3, RunState::Waiting));
}
