//! `depute show --html`, as far as it can be seen without a browser. `cli/page/test` has the rest.

use std::fs;

use serde_json::Value;

use crate::world::{Ended, Reply, World, ended};

const MARKUP: &str = "</script><!--<script>alert(1)</script>";

#[track_caller]
fn show(world: &World, file: &str, status: i32) -> Ended {
    ended(world.subcommand("show").args(["--last", "--journal", "runs.db", "--html", file]).output(), status)
}

#[test]
fn a_models_markup_cannot_leave_the_pages_data() {
    let world = World::new(|_| Reply::Text(MARKUP));
    world.run("--journal runs.db", 0);
    assert_eq!(show(&world, "run.html", 0).stdout, "");
    let page = fs::read_to_string(world.path("run.html")).unwrap();
    let (data, _) = page.split_once(r#"id="run">"#).unwrap().1.split_once('<').unwrap();
    assert_eq!(serde_json::from_str::<Value>(data).unwrap()["sessions"][0]["transcript"][1]["text"], MARKUP);
}

#[test]
fn a_page_is_written_neither_over_the_journal_nor_in_a_missing_folder() {
    let world = World::new(|_| Reply::Text("done"));
    world.run("--journal runs.db", 0);
    show(&world, "./runs.db", 2).assert_says("it is the journal");
    show(&world, "nowhere/run.html", 2).assert_says("give --html another file");
    show(&world, "run.html", 0);
}
