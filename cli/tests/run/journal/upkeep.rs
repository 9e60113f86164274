//! `runs`, `show`, `cancel` and `prune`.

use serde_json::json;

use super::{answers_later, depute, id_in, kill, later, started};
use crate::world::{Reply, World, ended, root_asks_the_worker};

#[test]
fn runs_lists_the_newest_first_and_has_the_bill_of_a_crashed_one() {
    let world = World::new(answers_later);
    kill(started(&world, ""));
    let flags = format!("run second --model openai:scripted --base-url {}", world.url);
    later(&world, &flags, 0);

    let runs = depute(&world, "runs --json", 0).json();
    assert_eq!((&runs[0]["task"], &runs[0]["status"]), (&json!("second"), &json!("success")));
    assert_eq!((&runs[1]["state"], &runs[1]["status"]), (&json!("interrupted"), &json!(null)));
    assert!(runs[1]["usage"]["tokens"].as_u64() > Some(0));
    let table = depute(&world, "runs --limit 1", 0).stdout;
    let row: Vec<_> = table.lines().last().unwrap().split_whitespace().collect();
    assert_eq!((row[0], &row[2..]), (id_in(&runs[0]), &["success", "50", "coordinator", "second"][..]));
}

#[test]
fn show_has_the_tree_each_bill_and_each_transcript() {
    let world = World::new(root_asks_the_worker);
    world.put("team/worker.yaml", "description: works");
    let report = world.run("--json --postures team", 0).json();

    let shown = depute(&world, &format!("show {} --json", id_in(&report)), 0).json();
    assert_eq!((&shown["usage"], &shown["state"]), (&report["usage"], &json!("finished")));
    assert_eq!(
        shown["sessions"][1]["transcript"],
        json!([{"role": "user", "content": "work"}, {"role": "assistant", "content": "done", "calls": []}])
    );
    let (text, worker) = (depute(&world, "show --last", 0).stdout, report["sessions"][1]["id"].as_str().unwrap());
    assert!(text.contains(&format!("\n  worker     {worker}  success      50 tokens, 1 request")), "{text}");
    assert!(text.ends_with(&format!("== worker {worker}: success\nuser:\n  | work\nmodel:\n  | done\n")), "{text}");
}

#[test]
fn stored_text_does_nothing_in_a_terminal_and_forges_no_line() {
    const TEXT: &str = "a\u{1b}[2J\u{9b}b\r\u{7}\ntotal: forged";
    let world = World::new(|_| Reply::Text(TEXT));
    ended(world.bare().args([TEXT, "--model", "openai:scripted"]).output(), 0);
    for words in ["show --last", "show --last --json", "runs", "runs --json"] {
        let printed = depute(&world, words, 0).stdout;
        assert!(printed.contains(r"a\u001b[2J\u009bb"), "{printed}");
        assert!(!printed.contains(|it: char| it.is_control() && it != '\n') && !printed.contains("\ntotal: forged"));
    }
}

#[test]
fn cancel_stops_a_run_in_another_process_for_good() {
    let world = World::new(answers_later);
    let owner = started(&world, "--json --id job-1");
    depute(&world, "cancel job-1", 0).assert_says("has ended: cancelled");
    assert_eq!(ended(owner.wait_with_output(), 130).json()["resumable"], false);
    later(&world, "resume job-1", 130);
    assert_eq!(world.requests().len(), 1);
}

#[test]
fn cancel_ends_an_interrupted_run_and_names_an_unknown_one() {
    let world = World::new(answers_later);
    kill(started(&world, "--id job-1"));
    depute(&world, "cancel job-1", 0).assert_says("has ended: cancelled");
    depute(&world, "cancel job-1", 0).assert_says("already ended");
    depute(&world, "cancel job-2", 2).assert_says("no run `job-2`");
}

#[test]
fn prune_spares_young_runs_and_those_in_progress() {
    let world = World::new(answers_later);
    let owner = started(&world, "");
    world.run("--max-tokens 5", 3);
    depute(&world, "prune --older-than 30", 2).assert_says("with its unit");
    assert_eq!(depute(&world, "prune --older-than 30d", 0).stdout, "deleted 0 runs\n");
    assert_eq!(depute(&world, "prune --older-than 0s", 0).stdout, "deleted 1 run\n");
    assert_eq!(depute(&world, "runs --json", 0).json()[0]["state"], "running");
    kill(owner);
}
