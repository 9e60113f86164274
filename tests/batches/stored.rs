//! A tenant's runs in SQLite: found, billed and erased.

use std::fs;
use std::path::Path;
use std::time::Duration;

use depute::journal::{Filter, GroupBy, Journal, Sqlite};
use depute::testing::ScriptedModel;
use depute::*;
use futures_util::stream;
use serde_json::Value;

use crate::cast::*;

fn all_bytes(folder: &Path) -> String {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    // Another process reads them, since closing a file would drop the locks that SQLite has on it.
    String::from_utf8_lossy(&std::process::Command::new("cat").args(files).output().unwrap().stdout).into_owned()
}

fn service(folder: &Path) -> (Runtime, Journal) {
    let model = ScriptedModel::new(|request| {
        let reply = match (request.posture(), request.turn()) {
            ("lead", 0) => Reply::calls([to("worker", request.task())]),
            ("worker", 0) => Reply::calls([ToolCall::new("fetch", serde_json::json!({"of": request.task()}))]),
            _ => Reply::text(request.task()),
        };
        reply.usage(TokenUsage::new(10, 5))
    });
    let fetch = Tool::new("fetch", "", async |of: Value| Ok(of.to_string().repeat(10_000))).read_only();
    let journal = Journal::new(Sqlite::open(folder.join("journal.db")).unwrap());
    (trio(&model).tool(fetch).compaction(true).journal(journal.clone()).build().unwrap(), journal)
}

#[tokio::test]
async fn a_tenants_runs_are_found_billed_and_erased_from_every_file() {
    let folder = tempfile::tempdir().unwrap();
    let (runtime, journal) = service(folder.path());
    for (number, tenant) in ["ACME", "other", "ACME"].into_iter().enumerate() {
        let run = runtime.run("lead", format!("{tenant} {number}")).name(format!("{tenant}-{number}"));
        run.label("tenant", tenant).await.unwrap();
    }
    let items = stream::iter([("ACME key", Delegation::new("worker", "ACME item"))]);
    runtime.map(items).with(|run| run.label("tenant", "ACME")).start().await.unwrap().finish().await;

    let acme = Filter::default().label("tenant", "ACME");
    let runs = journal.find(acme.clone()).await.unwrap();
    assert_eq!(Vec::from_iter(runs.iter().map(|run| run.name.as_deref())), [None, Some("ACME-2"), Some("ACME-0")]);
    let tokens = async |filter: &Filter, by| {
        Vec::from_iter(
            journal
                .usage(filter.clone(), by)
                .await
                .unwrap()
                .into_iter()
                .map(|(name, it)| format!("{name} {}", it.tokens)),
        )
    };
    assert_eq!(tokens(&acme, GroupBy::Posture).await, ["lead 60", "worker 90"]);
    assert_eq!(tokens(&Filter::default(), GroupBy::Label("tenant".into())).await, ["ACME 150", "other 60"]);

    assert!(all_bytes(folder.path()).contains("ACME"));
    assert_eq!(journal.delete(runs.iter().map(|run| run.id)).await.unwrap(), 3);
    assert!(!all_bytes(folder.path()).contains("ACME"));
    let kept = journal.read(RunId::from_key("other-1")).await.unwrap().unwrap();
    assert!(format!("{:?}", kept.sessions[1].transcript).len() > 100_000);
}

#[tokio::test]
async fn pruning_gives_the_space_back() {
    let folder = tempfile::tempdir().unwrap();
    let (runtime, journal) = service(folder.path());
    for number in 0..20 {
        runtime.run("lead", format!("task {number}")).await.unwrap();
    }
    let before = all_bytes(folder.path()).len();
    assert_eq!(journal.prune(Duration::ZERO).await.unwrap(), 20);
    assert!(all_bytes(folder.path()).len() * 5 < before);
}
