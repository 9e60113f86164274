//! The conformance suite for stores.

mod inbox;
mod labels;

use std::time::Duration;

use depute_messages::store::{Appended, Batch, Claim, Draw, Lease, Query, RunState, Store, StoreError};
use depute_messages::{Balance, Blob, Cost, Funds, RunId};
use futures_util::future::join_all;

/// Tests a store against all that [`Store`] demands, and panics at the first thing that it gets wrong.
///
/// `one` and `other` are two connections to the same empty store, as two processes would have.
/// Accounts are tested unless the store refuses the first top-up, and blobs, the inbox and labels if it says that it keeps them.
/// One that keeps labels must also have `delete` and `reopen`. How a
/// store finds that an owner has died is its own affair, and is not tested.
pub async fn check_store(one: &impl Store, other: &impl Store) {
    let (one, other): (&dyn Store, &dyn Store) = (one, other);
    keeps_records_whole_and_in_order(one, other).await;
    gives_a_run_one_owner(one, other).await;
    passes_on_a_cancel(one, other).await;
    lists_and_prunes(one, other).await;
    if one.keeps_blobs() {
        keeps_a_blob_while_a_run_uses_it(one, other).await;
    }
    if one.keeps_inbox() {
        inbox::check(one, other).await;
    }
    if one.keeps_labels() {
        labels::check(one, other).await;
    }
    if one.top_up("a'; --", Some(1000.into()), None).await.is_ok() {
        keeps_accounts(one, other, "a'; --").await;
        grants_racing_draws_no_more_than_there_is(one, other).await;
    }
}

#[track_caller]
fn ok<T>(result: Result<T, StoreError>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("the store failed: {error}"),
    }
}

async fn win(store: &dyn Store, run: RunId, create: bool) -> Lease {
    match ok(store.claim(run, create).await) {
        Claim::Won(lease) if lease.run == run => lease,
        claim => panic!("a claim of a run with no owner came to {claim:?}"),
    }
}

async fn start(store: &dyn Store) -> Lease {
    win(store, RunId::random(), true).await
}

fn batch(first: u64, records: &[String]) -> Batch {
    let mut batch = Batch::default();
    (batch.first, batch.records) = (first, records.to_vec());
    batch
}

async fn finish(store: &dyn Store, lease: Lease, first: u64) {
    let mut last = batch(first, &["0".to_owned()]);
    (last.finish, last.summary) = (true, Some("done".to_owned()));
    ok(store.append(lease, last).await);
    ok(store.release(lease).await);
}

async fn keeps_records_whole_and_in_order(one: &dyn Store, other: &dyn Store) {
    let (lease, neighbour) = (start(one).await, start(other).await);
    let odd = [r#"{"b": 1,  "a": "\u0000 '; -- \\ é 🦀"}"#.to_owned(), format!("\"{}\"", "x".repeat(2 << 20))];
    let records: Vec<String> = odd.into_iter().chain((0..1000).map(|number| number.to_string())).collect();
    for (first, some) in [(0, &records[..1]), (1, &[]), (1, &records[1..])] {
        assert_eq!(one.append(lease, batch(first, some)).await, Ok(Appended::Fine));
    }
    assert!(ok(other.read(lease.run).await) == records, "the records came back changed or out of order");
    assert!(ok(other.read_page(lease.run, 7, usize::MAX).await) == records[7..], "the later records came back wrong");
    assert!(ok(other.read(neighbour.run).await).is_empty(), "a run has another's records");
    assert!(ok(other.read(RunId::random()).await).is_empty(), "a run that does not exist has records");
    finish(one, lease, records.len() as u64).await;
    finish(other, neighbour, 0).await;
}

async fn gives_a_run_one_owner(one: &dyn Store, other: &dyn Store) {
    let (run, record) = (RunId::random(), ["1".to_owned()]);
    assert_eq!(one.claim(run, false).await, Ok(Claim::Missing));
    let claims =
        join_all([one, other].repeat(8).into_iter().map(|store| async move { (store, store.claim(run, true).await) }));
    let mut won = claims.await.into_iter().filter(|(_, claim)| *claim != Ok(Claim::Owned));
    let (Some((owner, Ok(Claim::Won(first)))), None) = (won.next(), won.next()) else {
        panic!("of racing claims, exactly one must win, and the rest must find the run owned");
    };
    ok(owner.release(first).await);
    assert_eq!(owner.append(first, batch(0, &record)).await, Err(StoreError::Fenced), "a released lease");

    let second = win(other, run, false).await;
    assert!(second.fence > first.fence, "the fence must grow with each claim");
    assert_eq!(owner.append(first, batch(0, &record)).await, Err(StoreError::Fenced), "a replaced lease");
    assert_eq!(owner.append(first, batch(0, &[])).await, Err(StoreError::Fenced), "a replaced lease's heartbeat");
    ok(owner.release(first).await);
    assert_eq!(one.claim(run, true).await, Ok(Claim::Owned), "a replaced lease released the run");

    finish(other, second, 0).await;
    assert_eq!(other.append(second, batch(1, &record)).await, Err(StoreError::Fenced), "a finished run");
    assert_eq!(one.claim(run, true).await, Ok(Claim::Finished));
    assert_eq!(ok(one.read(run).await), ["0"], "a fenced append left a record");
}

async fn passes_on_a_cancel(one: &dyn Store, other: &dyn Store) {
    let (lease, neighbour) = (start(one).await, start(one).await);
    ok(other.request_cancel(lease.run).await);
    ok(other.request_cancel(RunId::random()).await);
    assert_eq!(one.append(lease, batch(0, &[])).await, Ok(Appended::CancelRequested));
    assert_eq!(one.append(neighbour, batch(0, &[])).await, Ok(Appended::Fine));
    ok(one.release(lease).await);
    let lease = win(other, lease.run, false).await;
    assert_eq!(other.append(lease, batch(0, &["1".to_owned()])).await, Ok(Appended::CancelRequested), "the next owner");
    assert_eq!(ok(one.read(lease.run).await), ["1"], "a run that is to be cancelled still records");
    finish(other, lease, 1).await;
    finish(one, neighbour, 0).await;
}

async fn lists_and_prunes(one: &dyn Store, other: &dyn Store) {
    ok(one.prune(Duration::ZERO).await);
    let (finished, interrupted, running) = (start(one).await, start(one).await, start(one).await);
    finish(one, finished, 0).await;
    ok(one.release(interrupted).await);
    let list = async |query| {
        let runs = ok(other.list(query).await);
        runs.into_iter().map(|listing| (listing.run, listing.state, listing.summary)).collect::<Vec<_>>()
    };
    let all = [
        (running.run, RunState::Running, String::new()),
        (interrupted.run, RunState::Interrupted, String::new()),
        (finished.run, RunState::Finished, "done".to_owned()),
    ];
    assert_eq!(list(Query::default()).await, all);
    assert_eq!(list(Query::default().limit(2)).await, all[..2]);
    assert_eq!(list(Query::default().before(running.run)).await, all[1..]);
    assert_eq!(list(Query::default().before(running.run).limit(1)).await, all[1..2]);
    assert_eq!(list(Query::default().before(RunId::random())).await, []);
    for one in all.chunks(1) {
        assert_eq!(list(Query::default().run(one[0].0)).await, one);
        assert_eq!(list(Query::default().state(one[0].1).limit(1)).await, one);
    }

    assert_eq!(other.prune(Duration::from_secs(3600)).await, Ok(0), "young runs were pruned");
    assert_eq!(other.prune(Duration::MAX).await, Ok(0), "young runs were pruned");
    assert_eq!(other.prune(Duration::ZERO).await, Ok(2));
    assert_eq!(list(Query::default()).await, all[..1]);
    assert!(ok(other.read(finished.run).await).is_empty(), "a pruned run still has records");
    finish(one, running, 0).await;
}

async fn keeps_a_blob_while_a_run_uses_it(one: &dyn Store, other: &dyn Store) {
    let [shared, own, needed, mut middle, mut needing] =
        ["\0 '; -- \\ é 🦀", &"x".repeat(2 << 20), "needed", "middle", "needing"].map(Blob::new);
    (middle.needs, needing.needs) = (vec![needed.handle], vec![middle.handle]);
    let has = async |blob: &Blob| ok(other.read_blob(blob.handle).await).is_some_and(|text| *text == *blob.text);
    let (first, second) = (start(one).await, start(other).await);
    assert!(other.put_blobs(second, vec![own.clone(), needing.clone()]).await.is_err(), "a blob needs a missing one");
    assert!(!has(&own).await, "a put that failed left a blob");
    ok(one.put_blobs(first, [&shared, &own, &needed, &middle, &shared].map(Blob::clone).into()).await);
    ok(other.put_blobs(second, vec![shared.clone(), needing.clone()]).await);
    assert!(has(&own).await && has(&shared).await, "a blob came back changed");
    finish(one, first, 0).await;
    assert_eq!(one.put_blobs(first, vec![own.clone()]).await, Err(StoreError::Fenced));

    ok(one.prune(Duration::ZERO).await);
    assert!(!has(&own).await, "a blob outlived its only run");
    assert!(has(&shared).await && has(&middle).await && has(&needed).await, "a blob that a run uses was pruned");
    finish(other, second, 0).await;
    ok(one.prune(Duration::ZERO).await);
    assert!(!has(&shared).await && !has(&needing).await && !has(&needed).await, "a blob outlived its last run");
}

/// A draw on which each token costs two micro-dollars.
fn draw(spent: u64, held: u64, spare: Option<u64>) -> Draw {
    let (mut draw, funds) = (Draw::default(), |tokens: u64| Funds::new(tokens.into(), Cost::from_micros(tokens * 2)));
    (draw.spent, draw.held, draw.spare) = (funds(spent), funds(held), spare.map(funds));
    draw
}

/// The tokens that are left, spent and held.
#[track_caller]
fn tokens(balance: Result<Balance, StoreError>) -> (u64, u64, u64) {
    let balance = ok(balance);
    let (spent, held) = (balance.tokens_spent.get(), balance.tokens_held.get());
    assert_eq!((balance.cost_spent.micros(), balance.cost_held.micros()), (spent * 2, held * 2), "the money");
    (balance.tokens_left.map_or(u64::MAX, |left| left.get()), spent, held)
}

async fn keeps_accounts(one: &dyn Store, other: &dyn Store, name: &str) {
    let (a, b) = (start(one).await, start(other).await);
    assert_eq!(one.balance("none").await, Err(StoreError::NoAccount("none".to_owned())));
    assert_eq!(one.draw(a, "none", draw(0, 1, Some(0))).await, Err(StoreError::NoAccount("none".to_owned())));
    for _ in 0..2 {
        assert_eq!(tokens(one.draw(a, name, draw(100, 500, Some(0))).await), (1000, 0, 0), "a draw is a total");
    }
    assert_eq!(tokens(other.draw(b, name, draw(0, 300, Some(101))).await), (900, 100, 500));
    assert_eq!(tokens(other.balance(name).await), (900, 100, 500), "a draw that does not fit was kept");
    ok(other.draw(b, name, draw(0, 300, Some(100))).await);
    assert_eq!(tokens(one.balance(name).await), (900, 100, 800), "a draw that just fits was not kept");

    ok(one.release(a).await);
    assert_eq!(one.draw(a, name, draw(0, 0, None)).await, Err(StoreError::Fenced));
    assert_eq!(tokens(one.balance(name).await), (400, 600, 300), "the hold of a run with no owner counts as spent");
    ok(one.prune(Duration::ZERO).await);
    assert_eq!(tokens(one.balance(name).await), (400, 600, 300), "a pruned run's part stays spent");
    ok(other.draw(b, name, draw(700, 0, None)).await);
    assert_eq!(tokens(one.balance(name).await), (0, 1300, 0), "a settlement is kept even past the limit");

    ok(one.top_up(name, Some(500.into()), Some(Cost::from_micros(7))).await);
    assert_eq!(tokens(one.balance(name).await), (200, 1300, 0));
    assert_eq!(ok(one.balance(name).await).cost_left, Some(Cost::from_micros(7)), "a first limit is what is left");
    finish(other, b, 0).await;
}

async fn grants_racing_draws_no_more_than_there_is(one: &dyn Store, other: &dyn Store) {
    ok(one.top_up("race", None, Some(Cost::from_micros(2000))).await);
    let race = [one, other].repeat(16).into_iter().map(|store| async move {
        let (lease, wanted) = (start(store).await, draw(0, 100, Some(0)));
        (store, lease, wanted.fits(&ok(store.draw(lease, "race", wanted).await)))
    });
    let runs = join_all(race).await;
    assert_eq!(runs.iter().filter(|(.., granted)| *granted).count(), 10);
    assert_eq!(tokens(one.balance("race").await), (u64::MAX, 0, 1000));
    join_all(runs.into_iter().map(|(store, lease, _)| finish(store, lease, 0))).await;
}
