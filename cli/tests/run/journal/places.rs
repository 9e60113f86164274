//! Where the journal is, who can get at it, and what it must not hold.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::{answers_later, depute, elsewhere, kill, later};
use crate::world::{Reply, World, ended};

#[test]
fn the_usual_journal_is_for_its_user_alone() {
    let world = World::new(|_| Reply::Text("done"));
    ended(world.command("").env_remove("XDG_DATA_HOME").output(), 0);
    let mode =
        |name| world.path("home/.local/share/depute").join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(""), mode("journal.db")), (0o700, 0o600));
}

#[test]
fn no_journal_is_made_by_a_run_without_one_or_by_looking() {
    let world = World::new(|_| Reply::Text("done"));
    world.run("--no-journal", 0);
    assert_eq!(depute(&world, "runs --json", 0).json(), json!([]));
    depute(&world, "prune --older-than 1d", 0);
    depute(&world, "resume --last", 2).assert_says("there is no journal");
    depute(&world, "runs --journal typo.db", 2).assert_says("typo.db");
    for folder in [world.data.path(), &world.path("")] {
        assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
    }
}

#[test]
fn a_file_that_was_not_named_chooses_no_journal() {
    let world = World::new(|_| Reply::Text("done"));
    world.put("depute.yaml", "journal: theirs.db");
    world.run("", 2).assert_says("it sets `journal`");
    depute(&world, "runs", 2).assert_says("it sets `journal`");
    world.run("--no-journal", 0);
    assert!(!world.path("theirs.db").exists());

    world.run("--config depute.yaml", 0);
    let runs = elsewhere(&world, &format!("runs --json --config {}", world.path("depute.yaml").display()), 0);
    assert_eq!(runs.json()[0]["status"], "success");
}

#[test]
fn the_file_tools_cannot_reach_a_journal_in_the_workspace() {
    let world = World::new(|request| {
        let write = |path: &str| ("write_file", json!({"path": path, "content": "x"}));
        let read = |path: &str| ("read_file", json!({"path": path}));
        let list = ("list_dir", json!({"path": "."}));
        match request.results().len() {
            0 => Reply::Calls(vec![list, write("j.db"), write("sub/../j.db-journal"), write("link"), read("j.db-shm")]),
            _ => Reply::Text("done"),
        }
    });
    world.put("sub/file", "");
    world.put("j.dbx", "");
    symlink("j.db", world.path("link")).unwrap();
    world.run("--journal j.db --writes allow", 0);

    let request = world.requests().pop().unwrap();
    let results = request.results();
    assert_eq!(Vec::from_iter(results[0].lines().filter(|name| name.starts_with("j.db"))), ["j.dbx"]);
    assert!(results[1..].iter().all(|result| result.contains("belongs to the program")), "{results:?}");
    depute(&world, "show --last --journal j.db", 0);
}

#[test]
fn no_secret_is_stored_and_a_url_that_had_one_is_asked_for_again() {
    let world = World::new(answers_later);
    let url = format!("{}?key=secret-query", world.url);
    world.put("own.yaml", "providers: {anthropic: {api_key_env: secret-pasted}}");
    let mut run = world.unpointed();
    run.args(["go", "--model", "openai:scripted", "--config", "own.yaml", "--base-url", &url]);
    let child = run.env("OPENAI_API_KEY", "secret-key").spawn().unwrap();
    world.await_request(|_| true);
    kill(child);
    for file in fs::read_dir(world.data.path().join("depute")).unwrap() {
        assert!(!String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap()).contains("secret-"));
    }
    later(&world, "resume --last", 2).assert_says("--base-url");
    later(&world, &format!("resume --last --base-url {url}"), 0);
}

#[test]
fn a_password_in_a_url_that_is_wrong_is_not_repeated() {
    let world = World::new(|_| Reply::Text("done"));
    let server = world.url.trim_start_matches("http://");
    for url in [
        format!("postgre://me:sesame@{server}"),
        format!("postgres:/me:sesame@{server}"),
        format!("postgres://me:sesame@{server}?sslmode=odd"),
    ] {
        let refused = world.run(&format!("--journal {url}"), 2);
        assert!(!refused.stderr.contains("sesame"), "{}", refused.stderr);
    }
}

#[test]
fn events_are_not_written_over_the_journal_and_reading_makes_no_journal_of_an_empty_file() {
    let world = World::new(|_| Reply::Text("done"));
    world.run("--id first --journal j.db", 0);
    world.run("--journal j.db --events j.db", 2).assert_says("it is the journal");
    depute(&world, "show first --journal j.db", 0);
    world.put("empty", "");
    depute(&world, "runs --journal empty", 2).assert_says("there is no journal");
    assert_eq!(fs::read(world.path("empty")).unwrap(), b"");
}

#[test]
fn a_retry_keeps_the_events_of_its_run() {
    let world = World::new(answers_later);
    kill(super::started(&world, "--id once --events e"));
    world.put("e", "earlier\n");
    for _ in 0..2 {
        ended(world.command("--id once --events e").env("OPENAI_API_KEY", "later").output(), 0);
        let events = fs::read_to_string(world.path("e")).unwrap();
        assert!(events.starts_with("earlier\n{") && events.matches("llm.response").count() == 1, "{events}");
    }
    depute(&world, "resume once --events new", 0);
    assert!(world.path("new").exists());
}

#[test]
fn a_conversation_keeps_a_limit_of_zero() {
    let world =
        World::new(|request| match request.0["messages"].as_array().unwrap().last().unwrap()["role"] == "user" {
            true => Reply::Calls(vec![crate::world::delegate("reader", "read")]),
            false => Reply::Text("done"),
        });
    world.run("--id first --max-delegations 0", 0);
    assert_eq!(depute(&world, "run again --continue first --json", 0).json()["usage"]["delegations"], 0);
}
