//! Three processes on one database and one account, which are killed, frozen and retired.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use depute::journal::{Journal, Postgres, Query, RunState};
use parking_lot::Mutex;

use crate::Database;
use crate::replica::{ACCOUNT, BILL, Quirk, SETTINGS, Settings, Told, signal};

/// The runs that each replica starts.
const RUNS: usize = 8;
/// What all the runs cost if nothing is repeated.
const NEED: u64 = 3 * RUNS as u64 * 8 * BILL;
const LEASE: Duration = Duration::from_secs(4);

struct Replica {
    process: Child,
    told: Arc<Mutex<Vec<Told>>>,
    listener: Option<JoinHandle<()>>,
}

impl Replica {
    fn spawn(database: &Database, name: &str, lease: Duration, quirk: Quirk) -> Self {
        let tasks = (0..RUNS).map(|run| format!("{name}{run}")).collect();
        let settings = Settings { url: database.0.clone(), lease, tasks, quirk };
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "replica::main", "--ignored", "--nocapture"]);
        command.env(SETTINGS, serde_json::to_string(&settings).unwrap());
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let (lines, told) = (BufReader::new(process.stderr.take().unwrap()).lines(), Arc::<Mutex<Vec<_>>>::default());
        let heard = told.clone();
        let listener = thread::spawn(move || {
            for line in lines.map(Result::unwrap) {
                serde_json::from_str(&line).map_or_else(|_| eprintln!("{line}"), |told| heard.lock().push(told));
            }
        });
        Self { process, told, listener: Some(listener) }
    }

    fn order(&mut self, order: &str) {
        writeln!(self.process.stdin.as_ref().unwrap(), "{order}").unwrap();
    }

    fn told(&self) -> Vec<Told> {
        self.told.lock().clone()
    }

    async fn stalls(&self, times: usize) {
        until("the stalls", async || self.told.lock().iter().filter(|it| **it == Told::Stalled).count() >= times).await;
    }

    /// Waits until it has exited and all that it told is heard.
    async fn exit_code(&mut self) -> Option<i32> {
        until("an exit", async || self.listener.as_ref().is_none_or(JoinHandle::is_finished)).await;
        self.process.wait().unwrap().code()
    }

    async fn retire(&mut self, order: &str) {
        self.order(order);
        assert_eq!(self.exit_code().await, Some(0));
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

async fn until(what: &str, is_so: impl AsyncFn() -> bool) {
    let since = Instant::now();
    while !is_so().await {
        assert!(since.elapsed() < Duration::from_secs(60), "this never came: {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

async fn start(funds: u64, kinds: [(Duration, Quirk); 3]) -> (Journal, [Replica; 3]) {
    let (database, mut names) = (Database::new(), ["a", "b", "c"].into_iter());
    let journal = Journal::new(Postgres::connect(&database.0).await.unwrap());
    journal.top_up_tokens(ACCOUNT, funds).await.unwrap();
    let mut replicas = kinds.map(|(lease, quirk)| Replica::spawn(&database, names.next().unwrap(), lease, quirk));
    // A run that has asked its model is in the journal, so none can be lost with a replica.
    for replica in &replicas {
        until("the first requests", async || replica.told().len() == RUNS).await;
    }
    replicas.iter_mut().for_each(|replica| replica.order("begin"));
    (journal, replicas)
}

async fn all_end(journal: &Journal) {
    let finished = async || journal.runs(Query::default().state(RunState::Finished)).await.unwrap().len();
    until("the end of every run", async || finished().await == 3 * RUNS).await;
}

struct Tally {
    payments: usize,
    /// Whether each run that reached a sink was a success throughout.
    sunk: BTreeMap<String, bool>,
}

/// Checks what holds whatever befalls the replicas.
async fn audit(journal: &Journal, funds: u64, replicas: [&Replica; 3]) -> Tally {
    let runs = journal.runs(Query::default()).await.unwrap();
    let bills: BTreeMap<_, _> = runs.iter().map(|run| (&*run.task, run.usage.unwrap().tokens.get())).collect();
    let (mut paid, mut sunk, mut billed) = (BTreeSet::new(), BTreeMap::new(), 0);
    for told in replicas.into_iter().flat_map(Replica::told) {
        match told {
            Told::Asked { tokens, .. } => billed += tokens,
            Told::Paid(what) => assert!(paid.insert(what.clone()), "{what} was paid twice"),
            Told::Finished { task, success, tokens } => {
                assert_eq!(tokens, bills[&*task], "the sink and the journal differ on {task}");
                assert!(sunk.insert(task.clone(), success).is_none(), "{task} ended twice");
            }
            Told::Stalled => {}
        }
    }
    let balance = journal.balance(ACCOUNT).await.unwrap();
    let spent = balance.tokens_spent.get();
    assert_eq!((spent, balance.tokens_held.get()), (bills.values().sum(), 0), "the account and the runs differ");
    assert!(billed <= spent && spent <= funds, "the model billed {billed}, and {spent} of {funds} is spent");
    Tally { payments: paid.len(), sunk }
}

impl Tally {
    #[track_caller]
    fn assert_whole(&self) {
        assert_eq!((self.sunk.values().filter(|success| **success).count(), self.payments), (3 * RUNS, 3 * RUNS * 4));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn with_one_killed_and_one_frozen_every_run_ends_once_and_the_woken_one_starts_nothing() {
    let kinds = [Quirk::WorkersStall, Quirk::WorkersStall, Quirk::LeadsStall].map(|quirk| (LEASE, quirk));
    let (journal, [mut killed, mut frozen, mut heir]) = start(2 * NEED, kinds).await;
    // With every worker stalled, no run is between a commit and its effect, so the counts are exact.
    killed.stalls(2 * RUNS).await;
    frozen.stalls(2 * RUNS).await;
    signal("STOP", frozen.process.id());
    killed.process.kill().unwrap();

    // It wakes while its runs still go on elsewhere, and each of its workers gets the answer that it waited for.
    heir.stalls(3 * RUNS).await;
    let before = frozen.told().len();
    frozen.order("go on");
    signal("CONT", frozen.process.id());
    frozen.retire("drain").await;
    assert_eq!(frozen.told()[before..], []);

    heir.order("go on");
    all_end(&journal).await;
    heir.retire("drain").await;
    audit(&journal, 2 * NEED, [&killed, &frozen, &heir]).await.assert_whole();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_account_holds_when_busy_replicas_are_killed_and_frozen() {
    // Enough that both come to their signal, however far the others have run ahead.
    let (funds, at) = (NEED * 4 / 5, |name: &str, effect| Quirk::Signals(name.to_owned(), effect));
    let kinds = [at("KILL", 34), at("STOP", 30), Quirk::None].map(|quirk| (LEASE, quirk));
    let (journal, [mut killed, mut frozen, mut heir]) = start(funds, kinds).await;
    all_end(&journal).await;
    assert_eq!(killed.exit_code().await, None);
    signal("CONT", frozen.process.id());
    frozen.retire("drain").await;
    heir.retire("drain").await;

    let Tally { sunk, .. } = audit(&journal, funds, [&killed, &frozen, &heir]).await;
    assert!(sunk.values().any(|success| !success), "the account never ran out");
    let is_inherited = |told: &Told| matches!(told, Told::Finished { task, .. } if task.starts_with('b'));
    assert!(heir.told().iter().any(is_inherited), "the frozen one lost no run");
    // A report is lost only by an owner that dies between its last commit and the sink.
    for run in journal.runs(Query::default()).await.unwrap() {
        let is_its_end = |told: &Told| matches!(told, Told::Asked { task, turn: 1, .. } if *task == *run.task);
        assert!(sunk.contains_key(&*run.task) || killed.told().iter().any(is_its_end), "{} was lost", run.task);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn runs_that_are_handed_over_end_elsewhere_with_no_wait_for_the_lease() {
    let kinds = [(Duration::from_secs(3600), Quirk::WorkersStall), (LEASE, Quirk::None), (LEASE, Quirk::None)];
    let (journal, [mut leaver, mut one, mut other]) = start(2 * NEED, kinds).await;
    leaver.stalls(2 * RUNS).await;
    leaver.retire("hand over").await;
    assert!(!leaver.told().iter().any(|told| matches!(told, Told::Finished { .. })));

    all_end(&journal).await;
    one.retire("drain").await;
    other.retire("drain").await;
    audit(&journal, 2 * NEED, [&leaver, &one, &other]).await.assert_whole();
}
