//! `depute show --html`, as far as it can be seen without a browser. `cli/page/test` has the rest.

use std::fs;

use serde_json::{Value, json};

use crate::world::{Ended, Reply, World, ended};

const MARKUP: &str = "</script><!--<script>alert(1)</script>";

#[track_caller]
fn show(world: &World, file: &str, status: i32) -> Ended {
    ended(world.subcommand("show").args(["--last", "--journal", "runs.db", "--html", file]).output(), status)
}

fn data(world: &World) -> Value {
    let page = fs::read_to_string(world.path("run.html")).unwrap();
    page.split_once(r#"id="run">"#).unwrap().1.split_once('<').unwrap().0.parse().unwrap()
}

#[test]
fn a_models_markup_cannot_leave_the_pages_data() {
    let world = World::new(|_| Reply::Text(MARKUP));
    world.run("--journal runs.db", 0);
    assert_eq!(show(&world, "run.html", 0).stdout, "");
    assert_eq!(data(&world)["sessions"][0]["transcript"][1]["text"], MARKUP);
}

#[test]
fn a_start_a_wait_and_a_delegation_lead_to_their_children() {
    let world = World::new(|request| {
        let ask = |tool, task| (tool, json!({"posture": "worker", "task": task}));
        match (request.task(), request.results().len()) {
            ("go", 0) => Reply::Calls(vec![ask("delegate_start", "a"), ask("delegate_start", "b")]),
            ("go", 2) => Reply::Calls(vec![("delegate_wait", json!({"mode": "all"})), ask("delegate", "c")]),
            _ => Reply::Text("done"),
        }
    });
    world.put("team/lead.yaml", "background_children: true");
    world.put("team/worker.yaml", "default_budget: {max_turns: 1}");
    world.run("--postures team --posture lead --journal runs.db", 0);
    show(&world, "run.html", 0);
    let sessions = &data(&world)["sessions"];
    let id = |task| &sessions.as_array().unwrap().iter().find(|session| session["task"] == task).unwrap()["id"];
    let [a, b, c] = ["a", "b", "c"].map(id);
    let links = [1, 2, 3, 4].map(|entry| &sessions[0]["transcript"][entry]["children"]);
    assert_eq!(json!(links), json!([[a], [b], [a, b], [c]]));
}

#[test]
fn a_page_is_written_neither_over_the_journal_nor_in_a_missing_folder() {
    let world = World::new(|_| Reply::Text("done"));
    world.run("--journal runs.db", 0);
    show(&world, "./runs.db", 2).assert_says("it is the journal");
    show(&world, "nowhere/run.html", 2).assert_says("give --html another file");
    show(&world, "run.html", 0);
}
