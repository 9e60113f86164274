//! A tenant's runs: `--label`, `runs`, `usage` and `delete`.

use serde_json::{Value, json};

use super::{answers_later, depute, id_in, kill, started};
use crate::world::{Reply, World};

#[test]
fn runs_are_listed_billed_and_deleted_by_label() {
    let world = World::new(|_| Reply::Text("done"));
    world.put("depute.yaml", "labels: {tenant: acme, env: test}");
    let first = world.run("--id first --json", 0).json();
    world.run("--id second --label tenant=other", 0);
    let names = |flags: &str| {
        Value::from_iter(
            depute(&world, &format!("runs --json {flags}"), 0)
                .json()
                .as_array()
                .unwrap()
                .iter()
                .map(|run| run["name"].clone()),
        )
    };
    assert_eq!(
        names("--label tenant=acme --label env=test --since 1h --status success --posture coordinator"),
        json!(["first"])
    );
    assert_eq!(
        (names("--until 2020-01-01"), names("--status error"), names("--before second")),
        (json!([]), json!([]), json!(["first"]))
    );
    assert!(depute(&world, "runs", 0).stdout.contains("second  env=test,tenant=other"));
    assert_eq!(depute(&world, &format!("show {:.8} --json", id_in(&first)), 0).json()["name"], "first");

    let usage = depute(&world, "usage --by label:tenant --json", 0).json();
    assert_eq!((&usage[0]["group"], &usage[0]["usage"]["tokens"]), (&json!("acme"), &first["usage"]["tokens"]));
    assert!(depute(&world, "usage --by model", 0).stdout.contains("scripted"));

    ["delete", "delete --status success", "delete --label tenant="]
        .into_iter()
        .for_each(|words| _ = depute(&world, words, 2));
    assert_eq!(depute(&world, "delete --label tenant=acme", 0).stdout, "deleted 1 run\n");
    assert_eq!(names(""), json!(["second"]));
}

#[test]
fn a_run_in_progress_is_not_deleted_in_silence() {
    let world = World::new(answers_later);
    let child = started(&world, "--id live");
    depute(&world, "delete live", 1).assert_says("in progress");
    kill(child);
    assert_eq!(depute(&world, "delete live", 0).stdout, "deleted 1 run\n");
}
