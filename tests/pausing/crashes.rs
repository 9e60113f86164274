//! A tree whose store fails at seeded commits, while people answer its items and send it messages.

use std::collections::BTreeMap;
use std::time::Duration;

use depute::inbox::{Decision, InboxError, ItemKind};
use depute::testing::ScriptedModel;
use depute::*;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::cast::*;
use crate::disk::Disk;
use crate::world::*;

async fn live_through(seed: u64) -> usize {
    let (disk, mut dice, id) = (Disk::slow(seed), fastrand::Rng::with_seed(seed), RunId::random());
    let model = ScriptedModel::from_async(async |request| {
        sleep(Duration::from_millis(30)).await;
        let first = request.task().parse().unwrap_or(0);
        Ok(match (request.posture(), request.turn()) {
            ("lead", 0) => Reply::calls([to("worker", "10"), to("mid", "m"), refund(1)]),
            ("mid", 0) => Reply::calls([to("worker", "20"), to("worker", "30")]),
            ("worker", 0) => Reply::calls([refund(first), refund(first + 1)]),
            ("worker", 1) => Reply::calls([refund(first + 2)]),
            _ => Reply::text("done"),
        })
    });
    let desk = Desk { journal: disk.journal(), ..Desk::of(model) };
    // The order that each item's answer allows, if any.
    let (mut allowed, mut sent, mut crashes) = (BTreeMap::new(), Vec::new(), 0);
    let report = loop {
        disk.fail_after(if dice.bool() { dice.usize(..12) } else { usize::MAX }, dice.bool());
        let Ok(mut run) = desk.pausing(ItemKind::Approval).run("lead", "go").id(id).start().await else { continue };
        let report = loop {
            let ended = timeout(Duration::from_millis(dice.u64(..400)), &mut run).await;
            if let Some(item) = dice.choice(desk.items().await) {
                let order = item.arguments.unwrap()["order"].as_u64().unwrap();
                let edit = Decision::ApproveWith(json!({"order": order + 100}));
                let mut answers = [
                    (Decision::Approve, Some(order)),
                    (edit, Some(order + 100)),
                    (Decision::Deny(String::new()), None),
                ];
                dice.shuffle(&mut answers);
                for (decision, runs) in answers {
                    match desk.journal.answer(item.id, decision, "").await {
                        Ok(_) => assert!(allowed.insert(order, runs).is_none(), "order {order} had two answers"),
                        Err(error) => assert!(matches!(error, InboxError::Answered(_)), "{error}"),
                    }
                }
            }
            let text = format!("message {}", sent.len());
            if dice.u8(..4) == 0 && desk.journal.send(id, &text).await.is_ok() {
                sent.push(text);
            }
            if let Ok(report) = ended {
                break report;
            }
        };
        if !report.resumable {
            break report;
        }
        crashes += usize::from(report.output.status == Status::Error);
    };

    let (mut ran, mut allowed) = (desk.refunded(), Vec::from_iter(allowed.into_values()));
    assert_eq!((report.output.status, allowed.len()), (Status::Success, 10));
    allowed.retain(Option::is_some);
    assert_eq!(report.writes.len(), allowed.len());
    for order in ran.drain(..) {
        allowed.remove(allowed.iter().position(|&it| it == Some(order)).expect("it ran twice, or with no leave"));
    }
    assert!(allowed.len() <= report.writes.iter().filter(|it| it.outcome == WriteOutcome::Unknown).count());
    let undelivered = desk.journal.read(id).await.unwrap().unwrap().report.undelivered;
    let known = heard(&desk.model, "lead").into_iter().skip(1).chain(undelivered.into_iter().map(|it| it.text));
    assert_eq!((Vec::from_iter(known), desk.items().await), (sent, vec![]));
    crashes
}

#[tokio::test(start_paused = true)]
async fn an_approved_write_runs_at_most_once_a_denied_one_never_and_each_message_is_read_once() {
    let mut crashes = 0;
    for seed in 0..100 {
        println!("seed {seed}");
        crashes += live_through(seed).await;
    }
    assert!(crashes > 100, "only {crashes} crashes");
}
