//! `depute export` and `depute replay`.

use serde_json::json;

use super::{command, depute};
use crate::world::{Reply, World, delegate, ended};

#[test]
fn a_run_is_replayed_with_no_key_and_no_effect_and_the_first_difference_is_a_diff() {
    let world = World::new(|request| match (request.task(), request.turn()) {
        ("go", 0) => Reply::Calls(vec![delegate("worker", "work")]),
        ("work", 0) => Reply::Calls(vec![("write_file", json!({"path": "out/f", "content": "x"}))]),
        _ => Reply::Text("done"),
    });
    let worker =
        |prompt| world.put("team/worker.yaml", &format!("allowed_tools: [write_file]\nsystem_prompt: {prompt}"));
    worker("Be brief.");
    world.put("AGENTS.md", "Use tabs.");
    world.run("--postures team --writes allow --instructions AGENTS.md", 0);
    let recording = depute(&world, "export --last", 0).stdout;
    assert!(!recording.contains("unreal"));
    world.put("run.json", &format!("\u{feff}{recording}\r\n"));
    std::fs::remove_dir_all(world.path("out")).unwrap();

    let replay = |flags: &str, status| {
        ended(command(&world, &format!("replay run.json {flags}")).env_remove("OPENAI_API_KEY").output(), status)
    };
    replay("--postures team", 0).assert_says("no difference in 4 requests");
    assert!(replay("--max-tokens 120", 1).stdout.contains("turn 1: it would have stopped here"));
    assert!(replay("--deny write_file(out/**)", 1).stdout.contains("would not be made"));
    world.put("team/new.yaml", "description: is new");
    assert!(replay("--postures team", 1).stdout.contains("is new"));
    std::fs::remove_file(world.path("team/new.yaml")).unwrap();
    worker("Be thorough.");
    replay("", 0);
    let difference = replay("--postures team", 1).stdout;
    assert!(
        difference.starts_with("coordinator > worker") && difference.contains("\n-Be brief.\n+Be thorough.\n"),
        "{difference}"
    );
    assert_eq!((world.request_count(), world.path("out").exists()), (4, false));

    world.put("run.json", &recording.replacen(r#""format":1"#, r#""format":2"#, 1));
    replay("", 2).assert_says("upgrade depute");
}
