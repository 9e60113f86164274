//! The part of the conformance suite that is about the inbox.

use std::time::Duration;

use depute_messages::RunId;
use depute_messages::inbox::{ItemId, now_ms};
use depute_messages::store::{InboxQuery, InboxUpdate, Lease, OpenItem, Query, RunState, Store, StoreError};
use futures_util::future::join_all;

use super::{finish, ok, start, win};

pub(super) async fn check(one: &dyn Store, other: &dyn Store) {
    lists_open_items(one, other).await;
    keeps_the_first_answer_and_messages_in_order(one, other).await;
    has_a_run_wait_until_there_is_news(one, other).await;
    ok(one.prune(Duration::ZERO).await);
}

fn item(json: &str) -> OpenItem {
    OpenItem::new(ItemId::random(), json.to_owned(), None, None)
}

fn update(opened: &[&OpenItem], closed: &[ItemId], waits: bool) -> InboxUpdate {
    let mut update = InboxUpdate::default();
    (update.opened, update.closed, update.waits) = (opened.iter().copied().cloned().collect(), closed.to_vec(), waits);
    update
}

async fn lists_open_items(one: &dyn Store, other: &dyn Store) {
    let (lease, neighbour, all) = (start(one).await, start(other).await, InboxQuery::default);
    let [a, b, mut c, mut expired, d] = ["a'; -- é", "b", "c", "expired", "d"].map(item);
    (c.account, expired.expires_ms) = (Some("acme".to_owned()), Some(1));
    assert_eq!(ok(one.update_inbox(lease, update(&[&a, &b], &[], false)).await), [a.id, b.id]);
    assert_eq!(ok(one.update_inbox(lease, update(&[&b, &c], &[], false)).await), [c.id], "an item was added twice");
    ok(other.update_inbox(neighbour, update(&[&expired, &d], &[a.id], false)).await);
    assert_eq!(ok(other.items(all()).await), [&*a.json, "b", "c", "d"]);
    assert_eq!(ok(other.items(all().after(a.id).limit(2)).await), ["b", "c"]);
    assert_eq!(ok(other.items(all().run(neighbour.run)).await), ["d"]);
    assert_eq!(ok(other.items(all().account("acme")).await), ["c"]);

    let mut only_b = update(&[&b], &[], false);
    only_b.closes_others = true;
    ok(one.update_inbox(lease, only_b).await);
    assert_eq!(ok(other.items(all()).await), ["b", "d"]);
    assert_eq!(other.answer(a.id, "late".to_owned()).await, Ok(None), "a closed item was answered");
    finish(one, lease, 0).await;
    finish(other, neighbour, 0).await;
    assert!(ok(other.items(all()).await).is_empty(), "a finished run has an open item");
    assert_eq!(one.update_inbox(lease, update(&[], &[], false)).await, Err(StoreError::Fenced));
    assert_eq!(other.item(b.id).await, Ok(Some(b.json)));
    ok(one.prune(Duration::ZERO).await);
    assert_eq!(other.item(b.id).await, Ok(None), "an item outlived its run");
}

async fn keeps_the_first_answer_and_messages_in_order(one: &dyn Store, other: &dyn Store) {
    let (lease, asked, ids) = (start(one).await, item("asked"), [(); 2].map(|()| ItemId::random()));
    ok(one.update_inbox(lease, update(&[&asked], &[], false)).await);
    let race =
        [one, other].repeat(8).into_iter().zip(0..).map(|(store, number)| store.answer(asked.id, format!("{number}")));
    let kept: Vec<_> = join_all(race).await.into_iter().map(ok).collect();
    assert!(kept.iter().all(|it| it.is_some() && *it == kept[0]), "racing answers were told of different winners");
    assert_eq!(
        (ok(other.mail(lease.run).await).pop(), ok(other.items(InboxQuery::default()).await)),
        (kept[0].clone(), vec![])
    );
    ok(one.update_inbox(lease, update(&[], &[asked.id], false)).await);
    assert_eq!(ok(other.answer(asked.id, "late".to_owned()).await), kept[0]);

    for (id, mail) in [(ids[0], "first"), (ids[1], "second"), (ids[0], "again")] {
        assert_eq!(other.send(lease.run, id, mail.to_owned()).await, Ok(true));
    }
    assert_eq!(ok(one.mail(lease.run).await), ["first", "second"]);
    ok(one.update_inbox(lease, update(&[], &ids[..1], false)).await);
    finish(one, lease, 0).await;
    assert_eq!(ok(one.mail(lease.run).await), ["second"], "a message that came too late was lost");
    for run in [lease.run, RunId::random()] {
        assert_eq!(other.send(run, ItemId::random(), "late".to_owned()).await, Ok(false));
    }
}

async fn has_a_run_wait_until_there_is_news(one: &dyn Store, other: &dyn Store) {
    for news in ["none", "answer", "answer before", "message", "expiry", "cancel"] {
        let (lease, mut asked) = (start(one).await, item("asked"));
        asked.expires_ms = Some(if news == "expiry" { 1 } else { now_ms() + 3_600_000 });
        ok(one.update_inbox(lease, update(&[&asked], &[], false)).await);
        if news == "answer before" {
            ok(other.answer(asked.id, "yes".to_owned()).await);
        }
        ok(one.update_inbox(lease, update(&[], &[], true)).await);
        assert!(is_in(other, lease, RunState::Running).await, "a run waits while it has an owner");
        ok(one.release(lease).await);
        match news {
            "answer" => _ = ok(other.answer(asked.id, "yes".to_owned()).await),
            "message" => _ = ok(other.send(lease.run, ItemId::random(), "hello".to_owned()).await),
            "cancel" => ok(other.request_cancel(lease.run).await),
            _ => {}
        }
        ok(other.prune(Duration::ZERO).await);
        let waits = news == "none";
        assert_eq!(is_in(other, lease, RunState::Waiting).await, waits, "after the news: {news}");
        assert_eq!(is_in(other, lease, RunState::Interrupted).await, !waits, "after the news: {news}");

        let lease = win(other, lease.run, false).await;
        ok(other.update_inbox(lease, update(&[], &[], false)).await);
        ok(other.release(lease).await);
        assert_eq!(other.prune(Duration::ZERO).await, Ok(1), "a run that has gone on still waits");
    }
}

async fn is_in(store: &dyn Store, lease: Lease, state: RunState) -> bool {
    ok(store.list(Query::default().state(state)).await).iter().any(|it| it.run == lease.run && it.state == state)
}
