//! The store in a file.

use std::fs;
use std::path::Path;

use depute::journal::store::{Claim, Store};
use depute::journal::{Journal, Sqlite, StoreError};
use depute::testing::{ScriptedModel, check_store};
use depute::*;
use futures_util::future::join_all;

use crate::cast::*;

fn two(folder: &Path) -> [Sqlite; 2] {
    [(); 2].map(|()| Sqlite::open(folder.join("journal.db")).unwrap())
}

#[tokio::test]
async fn it_passes_the_conformance_suite() {
    let folder = tempfile::tempdir().unwrap();
    let [one, other] = two(folder.path());
    check_store(&one, &other).await;
}

#[tokio::test]
async fn a_run_is_free_as_soon_as_its_owner_is_gone_and_only_the_journal_is_left() {
    let (folder, run) = (tempfile::tempdir().unwrap(), RunId::random());
    let [one, other] = two(folder.path());
    assert!(matches!(one.claim(run, true).await, Ok(Claim::Won(_))));
    assert_eq!(other.claim(run, false).await, Ok(Claim::Owned));
    #[cfg(unix)]
    for file in fs::read_dir(folder.path()).unwrap() {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.unwrap().metadata().unwrap()) & 0o777, 0o600);
    }
    drop(one);
    assert!(matches!(other.claim(run, false).await, Ok(Claim::Won(_))));
    drop(other);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn many_can_meet_at_a_new_file() {
    for _ in 0..20 {
        let folder = tempfile::tempdir().unwrap();
        std::thread::scope(|threads| {
            let opening = [(); 8].map(|()| threads.spawn(|| Sqlite::open(folder.path().join("journal.db")).map(drop)));
            assert_eq!(opening.map(|thread| thread.join().unwrap()), [const { Ok(()) }; 8]);
        });
    }
}

#[tokio::test]
async fn a_file_that_is_damaged_or_newer_or_something_else_is_refused_by_name_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    drop(two(folder.path()));
    let sound = fs::read(folder.path().join("journal.db")).unwrap();
    let with = |at: usize, bytes: &[u8]| [&sound[..at], bytes, &sound[at + bytes.len()..]].concat();
    let cases = [
        (b"Dear diary,\n".repeat(50), "not a depute journal"),
        (b"\n".to_vec(), "not a depute journal"),
        (with(68, b"else"), "not a depute journal"),
        (with(60, &[0, 0, 0, 2]), "format 2"),
        (with(4096, &[0xff; 4096]), "damaged"),
        (sound[..6000].to_vec(), "damaged"),
    ];
    for (bytes, cause) in cases {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("mine.db");
        fs::write(&path, &bytes).unwrap();
        let Err(StoreError::Unreadable(why)) = Sqlite::open(&path) else { panic!("{cause}: it was not refused") };
        assert!(why.contains("mine.db") && why.contains(cause), "{why}");
        assert!(fs::read(&path).unwrap() == bytes, "{cause}: it was changed");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_account_in_the_store_holds_its_ceiling_across_runtimes() {
    let folder = tempfile::tempdir().unwrap();
    let journals = two(folder.path()).map(Journal::new);
    journals[0].top_up_tokens("acme", 10_000).await.unwrap();
    let model =
        ScriptedModel::new(|request| Reply::text("spent").usage(TokenUsage::new(1, request.max_output_tokens().get())));
    let worker = || [Posture::new("worker").max_output_tokens(999)];
    let runtimes = journals.clone().map(|journal| team(&model, worker()).journal(journal).build().unwrap());
    let runs = runtimes.iter().cycle().take(30).map(|it| it.run("worker", "go").stored_account("acme").into_future());
    let reported: u64 = join_all(runs).await.into_iter().map(|report| report.unwrap().usage.tokens.get()).sum();
    let balance = journals[1].balance("acme").await.unwrap();
    assert_eq!((balance.tokens_spent.get(), balance.tokens_held.get(), model.billed().get()), (reported, 0, reported));
    assert!((9000..=10_000).contains(&reported), "{reported}");
    assert_says(&runtimes[0].run("worker", "go").stored_account("typo").await.unwrap_err().to_string(), "typo");
}

#[test]
fn a_run_is_free_to_resume_once_its_tokio_runtime_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = |model: &ScriptedModel| {
        let journal = Journal::new(Sqlite::open(folder.path().join("journal.db")).unwrap());
        trio(model).journal(journal).build().unwrap()
    };
    let tokio = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let id = tokio().block_on(async {
        let hanging = ScriptedModel::from_async(|_| std::future::pending());
        let run = runtime(&hanging).run("lead", "go").start().await.unwrap();
        let id = run.id();
        tokio::spawn(run);
        id
    });
    // The store's own thread closes it, so this attaches until then.
    let resumed = async { tokio::time::timeout(secs(60), runtime(&play([])).run("lead", "go").id(id)).await };
    assert!(tokio().block_on(resumed).expect("the run is still owned").is_ok());
}

#[tokio::test(flavor = "multi_thread")]
async fn starts_that_are_refused_leave_nothing_and_cancelled_runs_are_charged_only_their_bills() {
    let folder = tempfile::tempdir().unwrap();
    let store = || Sqlite::open(folder.path().join("journal.db")).unwrap();
    let journal = Journal::new(store());
    journal.top_up_tokens("acme", 1_000_000_000).await.unwrap();
    let runtime = trio(&play([("lead", vec![to("worker", "a"), to("worker", "b")])]));
    let runtime = runtime.journal(journal.clone()).cache(false).max_runs(20).build().unwrap();
    let (mut started, mut billed) = (0, 0);
    for _ in 0..10 {
        let runs = (0..40).map(async |index| {
            let run = runtime.run("lead", "go").stored_account("acme").start().await.ok()?;
            tokio::time::sleep(std::time::Duration::from_millis(index)).await;
            run.cancel();
            Some(run.await.usage.tokens.get())
        });
        for tokens in futures_util::future::join_all(runs).await.into_iter().flatten() {
            (started, billed) = (started + 1, billed + tokens);
        }
    }
    assert_eq!(journal.balance("acme").await.unwrap().tokens_spent, billed);
    let listed = depute::journal::store::Store::list(&store(), Default::default()).await.unwrap();
    assert!(listed.len() == started && started < 400, "{} of {started}", listed.len());
}
