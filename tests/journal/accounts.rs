//! A run's stored account, while it waits and after it has lost its owner.

use std::sync::Arc;
use std::time::Duration;

use depute::journal::store::{Appended, Batch, Claim, Draw, Funds, Lease, Listing, Store, StoreFuture};
use depute::journal::{Journal, Query};
use depute::*;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::cast::*;
use crate::disk::Disk;
use crate::resume::interrupt;

/// A disk on which every account has the same balance, and a draw takes 100 ms.
#[derive(Clone)]
struct Bank {
    disk: Disk,
    others: Balance,
    last_draw: Arc<Mutex<Draw>>,
}

impl Bank {
    /// Of a million tokens, other runs hold so many.
    fn holding(held: u64) -> Self {
        let held = Funds::new(held.into(), Cost::default());
        let others = Balance::new(Some(1_000_000.into()), None, Funds::default(), held);
        Self { disk: Disk::default(), others, last_draw: Arc::default() }
    }

    fn runtime(&self) -> Runtime {
        trio(&play([])).journal(Journal::new(self.clone())).build().unwrap()
    }
}

impl Store for Bank {
    fn claim(&self, run: RunId, create: bool) -> StoreFuture<'_, Claim> {
        self.disk.claim(run, create)
    }
    fn append(&self, lease: Lease, batch: Batch) -> StoreFuture<'_, Appended> {
        self.disk.append(lease, batch)
    }
    fn release(&self, lease: Lease) -> StoreFuture<'_, ()> {
        self.disk.release(lease)
    }
    fn read(&self, run: RunId) -> StoreFuture<'_, Vec<String>> {
        self.disk.read(run)
    }
    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Listing>> {
        self.disk.list(query)
    }
    fn request_cancel(&self, run: RunId) -> StoreFuture<'_, ()> {
        self.disk.request_cancel(run)
    }
    fn prune(&self, age: Duration) -> StoreFuture<'_, u64> {
        self.disk.prune(age)
    }
    fn heartbeat(&self) -> Duration {
        self.disk.heartbeat()
    }
    fn balance<'a>(&'a self, _: &'a str) -> StoreFuture<'a, Balance> {
        Box::pin(async { Ok(self.others) })
    }
    fn draw<'a>(&'a self, _: Lease, _: &'a str, draw: Draw) -> StoreFuture<'a, Balance> {
        Box::pin(async move {
            sleep(secs(1) / 10).await;
            *self.last_draw.lock() = draw;
            Ok(self.others)
        })
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_waits_for_its_account_keeps_its_heartbeat() {
    for children in [1, 50] {
        let bank = Bank::holding(1_000_000);
        let all = (0..children).map(|_| Delegation::new("worker", "go"));
        let run = bank.runtime().delegate_all(all).budget(tokens(10_000_000)).stored_account("acme");
        let run = run.start().await.unwrap();
        for _ in 0..10 {
            sleep(secs(1)).await;
            assert!(bank.disk.silence() <= bank.heartbeat(), "{children} children");
        }
        assert_eq!(run.snapshot().len(), children);
    }
}

#[tokio::test(start_paused = true)]
async fn to_cancel_a_run_with_no_owner_settles_its_account() {
    let bank = Bank::holding(0);
    let run = bank.runtime().run("lead", "hang").stored_account("acme").start().await.unwrap();
    sleep(secs(1) / 2).await;
    assert!(bank.last_draw.lock().held.tokens > 0);
    bank.disk.lapse();
    let journal = Journal::new(bank.clone());
    assert_eq!(journal.cancel(run.id()).await, Ok(true));
    let billed = journal.read(run.id()).await.unwrap().unwrap().report.usage.tokens;
    let draw = *bank.last_draw.lock();
    assert_eq!((draw.spent.tokens, draw.held.tokens.get()), (billed, 0));
}

#[tokio::test(start_paused = true)]
async fn a_resume_keeps_the_stored_account_and_refuses_another() {
    let runtime = Bank::holding(0).runtime();
    let with = interrupt(runtime.run("lead", "sleep 5").stored_account("acme"), 1).await;
    let without = interrupt(runtime.run("lead", "sleep 5"), 1).await;
    let local = Account::with_tokens(1_000_000);
    for (run, cause) in [
        (runtime.resume(with).stored_account("other"), "`acme`"),
        (runtime.resume(with).account(&local), "`acme`"),
        (runtime.resume(without).stored_account("acme"), "no stored account"),
    ] {
        assert_says(&run.await.unwrap_err().to_string(), cause);
    }
    for run in [runtime.resume(with).stored_account("acme"), runtime.resume(without).account(&local)] {
        assert_eq!(run.await.unwrap().output.status, Status::Success);
    }
    assert!(local.balance().tokens_spent > 0);
}
