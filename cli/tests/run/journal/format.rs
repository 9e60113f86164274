//! Every version opens a journal of format 1, and none touches a file that it cannot read.

use std::fs;

use rusqlite::Connection;
use serde_json::json;

use super::{depute, elsewhere};
use crate::world::{Reply, World};

/// A world with the journal `old.db`. The dump is never to be made again: it stands for those that users have.
fn world_with_format_1() -> World {
    let world = World::new(|_| Reply::Text("done now"));
    let dump = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/run/journal/format-1.sql")).unwrap();
    world.put("desk/keep", "");
    let dump = dump.replace("{URL}", &world.url).replace("{WORKSPACE}", world.path("desk").to_str().unwrap());
    Connection::open(world.path("old.db")).unwrap().execute_batch(&dump).unwrap();
    world
}

#[test]
fn a_finished_run_of_format_1_is_listed_shown_and_continued() {
    let world = world_with_format_1();
    let runs = depute(&world, "runs --json --journal old.db", 0).json();
    assert_eq!((&runs[0]["state"], &runs[1]["status"]), (&json!("interrupted"), &json!("success")));
    let shown = depute(&world, "show finished --journal old.db", 0).stdout;
    assert!(shown.contains("== worker") && shown.contains("  | wrote 5 bytes to a"), "{shown}");

    depute(&world, "run more --continue finished --journal old.db", 0);
    assert_eq!(world.requests()[0].said_by("user"), ["go", "more"]);
}

#[test]
fn an_interrupted_run_of_format_1_is_resumed_and_repeats_nothing() {
    let world = world_with_format_1();
    let words = format!("resume interrupted --json --journal {}", world.path("old.db").display());
    let report = elsewhere(&world, &words, 0).json();

    let requests = world.requests();
    assert_eq!(Vec::from_iter(requests.iter().map(|request| request.task())), ["job slow", "go"]);
    assert!(requests[1].results()[0].contains("did a") && requests[1].results()[1].contains("done now"));
    assert_eq!((&report["usage"]["delegations"], report["writes"].as_array().unwrap().len()), (&json!(2), 2));
    assert!(!world.path("desk/a").exists() && !world.path("desk/slow").exists());
}

#[test]
fn a_journal_that_cannot_be_read_is_refused_by_name_and_left_as_it_was() {
    let world = world_with_format_1();
    let sound = fs::read(world.path("old.db")).unwrap();
    let altered = |sql: &str| {
        fs::write(world.path("copy.db"), &sound).unwrap();
        Connection::open(world.path("copy.db")).unwrap().execute_batch(sql).unwrap();
        fs::read(world.path("copy.db")).unwrap()
    };
    for (bytes, why) in [
        (b"my notes\n".repeat(100), "is not a depute journal"),
        (altered("PRAGMA application_id = 0"), "is not a depute journal"),
        (altered("PRAGMA user_version = 2"), "format 2"),
        (sound[..sound.len() / 2].to_vec(), "is damaged"),
    ] {
        fs::write(world.path("bad.db"), &bytes).unwrap();
        for words in ["run go", "resume --last", "runs", "show --last", "cancel --last", "prune --older-than 0s"] {
            let refused = depute(&world, &format!("{words} --journal bad.db"), 2);
            refused.assert_says("bad.db");
            refused.assert_says(why);
            assert!(fs::read(world.path("bad.db")).unwrap() == bytes, "{words} changed a file that {why}");
        }
    }
}

#[test]
fn a_damaged_record_refuses_its_run_alone() {
    let world = world_with_format_1();
    let damage = "UPDATE records SET record = '{' WHERE run = 2 AND place = 3";
    Connection::open(world.path("old.db")).unwrap().execute_batch(damage).unwrap();
    let refused = depute(&world, "resume interrupted --journal old.db", 2);
    refused.assert_says("old.db");
    refused.assert_says("is damaged");
    depute(&world, "runs --journal old.db", 0);
    depute(&world, "show finished --journal old.db", 0);
}

#[test]
fn a_kill_in_the_middle_of_the_migration_loses_nothing() {
    let world = world_with_format_1();
    let db = Connection::open(world.path("old.db")).unwrap();
    let columns = "SELECT group_concat(name) FROM pragma_table_info('runs') WHERE name NOT IN ('number', 'id')";
    let columns: String = db.query_row(columns, [], |row| row.get(0)).unwrap();
    let copies = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)";
    let fill = format!("{copies} INSERT INTO runs (id, {columns}) SELECT i, {columns} FROM n, runs WHERE finished");
    db.execute_batch(&fill).unwrap();
    drop(db);

    // The indexes do not fit SQLite's cache, so they reach the log before the migration commits.
    let mut migrating = super::command(&world, "show finished --journal old.db").spawn().unwrap();
    while fs::metadata(world.path("old.db-wal")).map_or(true, |log| log.len() < 100_000) {
        assert!(migrating.try_wait().unwrap().is_none(), "it ended before it could be killed");
        std::thread::yield_now();
    }
    super::kill(migrating);
    assert!(depute(&world, "show finished --journal old.db", 0).stdout.contains("wrote 5 bytes"));
    depute(&world, "run more --continue finished --journal old.db --label a=b", 0);
    assert_eq!(depute(&world, "runs --json --journal old.db --label a=b", 0).json()[0]["status"], "success");
}
