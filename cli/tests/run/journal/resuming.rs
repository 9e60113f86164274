//! `resume`, `--id` and `--continue`.

use std::fs;
use std::io::{BufRead, BufReader};

use serde_json::json;

use super::{answers_later, command, depute, elsewhere, id_in, interrupt, kill, later, started};
use crate::world::{Reply, Request, World, delegate};

#[test]
fn a_signal_leaves_a_run_that_the_printed_command_resumes() {
    let world = World::new(answers_later);
    let stopped = interrupt(started(&world, "--json --journal runs.db"));
    let report = stopped.json();
    assert_eq!((&report["output"]["Status"], &report["resumable"]), (&json!("cancelled"), &json!(true)));

    let words = stopped.stderr.split_once("to go on: depute ").unwrap().1;
    let resumed = later(&world, &format!("{words} --json"), 0).json();
    assert_eq!((id_in(&resumed), &resumed["output"]["Result"]), (id_in(&report), &json!("done")));
    assert!(resumed["usage"]["tokens"].as_u64() > report["usage"]["tokens"].as_u64());
}

#[test]
fn a_resume_needs_neither_the_folder_nor_the_files_that_set_the_run_up() {
    fn model(request: &Request) -> Reply {
        match (request.key(), request.task(), request.results().len()) {
            (Some("unreal"), ..) => Reply::Hang,
            (_, "go", 0) => Reply::Calls(vec![delegate("worker", "work")]),
            (_, "work", 0) => Reply::Calls(vec![("write_file", json!({"path": "made", "content": "x"}))]),
            _ => Reply::Text("{}"),
        }
    }
    let world = World::new(model);
    let worker = "system_prompt: original\nallowed_tools: [write_file]\noutput_schema: any\nmodel: {model_role: fast}";
    world.put("team/worker.yaml", worker);
    world.put("team/schemas/any.json", r#"{"type": "object"}"#);
    world.put("desk/note", "");
    world.put(
        "depute.yaml",
        "roles: {fast: 'openai:quick'}\nschemas: {any: team/schemas/any.json}\ntimeout: 10m\nmax_cost: 5.5\n\
         prices: {'openai:quick': {input: 1, output: 1}, 'openai:scripted': {input: 0, output: 0}}",
    );
    kill(started(&world, "--postures team --workspace desk --writes allow"));
    fs::remove_dir_all(world.path("team")).unwrap();
    fs::remove_file(world.path("depute.yaml")).unwrap();

    let report = later(&world, "resume --last --json", 0).json();
    assert_eq!((&report["sessions"][1]["status"], &report["usage"]["cost_micros"]), (&json!("success"), &json!(100)));
    assert!(world.path("desk/made").exists());
    let asked = world.requests().into_iter().find(|request| request.task() == "work").unwrap();
    assert_eq!(asked.0["model"], "quick");
    assert!(asked.said_by("system")[0].starts_with("original"));
}

#[test]
fn a_run_that_has_ended_only_gives_its_report_again() {
    let world = World::new(|_| Reply::Text("done"));
    let first = world.run("--json --id job-1", 0).json();
    for again in [depute(&world, "resume job-1 --json", 0), world.run("--json --id job-1", 0)] {
        again.assert_says("already ended");
        assert_eq!((&again.json()["output"], &again.json()["usage"]), (&first["output"], &first["usage"]));
    }
    assert_eq!(world.requests().len(), 1);
}

#[test]
fn an_id_that_was_interrupted_is_resumed_with_its_own_settings() {
    let world = World::new(answers_later);
    kill(started(&world, "--id job-1"));
    assert_eq!(later(&world, "run other --id job-1 --model openai:other", 0).stdout, "done\n");
    let last = world.requests().pop().unwrap();
    assert_eq!((last.task(), &last.0["model"]), ("go", &json!("scripted")));
}

#[test]
fn a_retry_sends_no_key_to_the_url_of_another_provider() {
    let (world, other) = (World::new(answers_later), World::new(answers_later));
    kill(started(&world, "--id job-1"));
    later(&world, &format!("run go --id job-1 --model groq:other --base-url {}", other.url), 0);
    assert_eq!((world.request_count(), other.request_count()), (2, 0));
}

#[test]
fn a_retry_gives_the_url_that_was_not_stored() {
    let world = World::new(answers_later);
    let words = format!("run go --id job-1 --model openai:scripted --base-url {}?key=k", world.url);
    let first = command(&world, &words).spawn().unwrap();
    world.await_request(|_| true);
    kill(first);
    later(&world, "run go --id job-1", 2).assert_says("give it again");
    assert_eq!(later(&world, &words.replace(" --model openai:scripted", ""), 0).stdout, "done\n");
}

#[test]
fn a_run_in_progress_is_not_resumed_and_outlives_a_process_that_attached() {
    let world = World::new(answers_later);
    let owner = started(&world, "--id job-1");
    depute(&world, "resume job-1", 2).assert_says("in progress");

    let mut attached = world.command("--json --id job-1").spawn().unwrap();
    // It listens for signals by the time that it says that it attaches.
    BufReader::new(attached.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    interrupt(attached).assert_says("another process");
    assert_eq!(depute(&world, "runs --json", 0).json()[0]["state"], "running");
    assert_eq!(world.requests().len(), 1);
    kill(owner);
}

#[test]
fn a_conversation_goes_on_with_the_roots_history_and_a_new_budget() {
    let world = World::new(crate::world::root_asks_the_worker);
    world.put("team/worker.yaml", "system_prompt: only the child sees this");
    let first = world.run("--json --postures team", 0).json();
    fs::remove_dir_all(world.path("team")).unwrap();

    let second = elsewhere(&world, &format!("run --json --continue {} more", id_in(&first)), 0).json();
    let last = world.requests().pop().unwrap();
    assert_eq!((last.said_by("user"), last.results().len()), (vec!["go", "more"], 1));
    assert!(!last.0["messages"].to_string().contains("only the child"));
    assert_ne!(id_in(&second), id_in(&first));
    assert_eq!(second["usage"]["tokens"], 50);

    elsewhere(&world, &format!("run --continue {} more --max-tokens 5", id_in(&second)), 3);
    elsewhere(&world, &format!("run --continue {} more --posture nobody", id_in(&second)), 2).assert_says("`nobody`");

    elsewhere(&world, &format!("run --continue {} yours --posture worker", id_in(&second)), 0);
    elsewhere(&world, "run --continue --last again", 0);
    let last = world.requests().pop().unwrap();
    assert_eq!(last.said_by("user"), ["go", "more", "yours", "again"]);
    assert_eq!(last.said_by("system"), ["only the child sees this"]);
    for flags in ["--continue", "--continue some --last", "--last"] {
        elsewhere(&world, &format!("run more {flags}"), 2).assert_says("--continue");
    }
}

#[test]
fn a_run_that_has_not_ended_cannot_be_continued() {
    let world = World::new(answers_later);
    kill(started(&world, "--id job-1"));
    depute(&world, "run more --continue job-1", 2).assert_says("resume or cancel it first");
}
