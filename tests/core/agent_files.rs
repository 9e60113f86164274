//! What agent files and patterns of tools come to, once a parent admits them.

use depute::testing::{RecordedTool, ScriptedModel};
use depute::*;

use crate::cast::*;

/// A runtime of Markdown agents, each given by its keys, with the tools of two servers and one that writes.
fn agents<const N: usize>(model: &ScriptedModel, files: [(&str, &str); N]) -> (RuntimeBuilder, RecordedTool) {
    let folder = tempfile::tempdir().unwrap();
    for (name, keys) in files {
        let text = if name.ends_with(".md") { format!("---\ndescription: x\n{keys}\n---\n") } else { keys.to_owned() };
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let put = writer("mcp__fs__put");
    let tools = [reader("mcp__fs__get").tool(), put.tool(), reader("mcp__fs2__get").tool(), writer("pay").tool()];
    (team(model, []).postures(postures::load_dirs([folder.path()]).unwrap()).tools(tools), put)
}

#[tokio::test(start_paused = true)]
async fn a_pattern_grants_one_server_in_both_kinds_of_file() {
    for worker in [
        ("worker.md", "tools: mcp__fs__*"),
        ("worker.md", "tools: mcp__fs, mcp__absent__*, mcp__absent__get, Read"),
        ("worker.md", "disallowedTools: pay, mcp__fs2"),
        ("worker.yaml", "allowed_tools: [mcp__fs__*]"),
        ("worker.yaml", "allowed_tools: [mcp__fs]"),
    ] {
        let model = play([("lead", vec![to("worker", "go")])]);
        let runtime = agents(&model, [("lead.md", ""), worker]).0.build().unwrap();
        runtime.run("lead", "go").await.unwrap();
        assert_eq!(offered(&model, "worker"), ["mcp__fs__get", "mcp__fs__put"], "{worker:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_yaml_pattern_that_covers_nothing_is_refused_by_name() {
    let model = play([("lead", vec![to("worker", "go")])]);
    let runtime = agents(&model, [("lead.md", ""), ("worker.yaml", "allowed_tools: [mcp__absent__*]")]).0;
    runtime.build().unwrap().run("lead", "go").await.unwrap();
    assert_refused(&outputs(&model, "lead")[0], "mcp__absent__*");
}

#[tokio::test(start_paused = true)]
async fn neither_a_pattern_nor_inheritance_gets_back_what_a_parent_lacks() {
    for mid in ["tools: mcp__fs__get, Agent(worker)", "tools: '*, Agent'\ndisallowedTools: mcp__fs__put"] {
        for (worker, is_refused) in [("tools: mcp__fs__*", true), ("", false)] {
            let calls = vec![call("mcp__fs__put")];
            let model = play([("lead", vec![to("mid", "go")]), ("mid", vec![to("worker", "go")]), ("worker", calls)]);
            let (runtime, put) = agents(&model, [("lead.md", ""), ("mid.md", mid), ("worker.md", worker)]);
            let report = runtime.build().unwrap().run("lead", "go").await.unwrap();
            assert!(put.calls().is_empty());
            assert_eq!(report.sessions.len(), if is_refused { 2 } else { 3 });
            if is_refused {
                assert_refused(&outputs(&model, "mid")[0], "mcp__fs__put");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_root_keeps_to_its_denials_and_to_a_pattern_of_the_run() {
    let model = play([("lead", vec![call("mcp__fs__put"), to("worker", "go")])]);
    let (runtime, put) =
        agents(&model, [("lead.md", "disallowedTools: mcp__fs__put, Agent(worker)"), ("worker.md", "")]);
    let report = runtime.build().unwrap().run("lead", "go").capabilities(["mcp__fs__*", "worker"]).await.unwrap();
    assert_eq!(offered(&model, "lead"), ["mcp__fs__get"]);
    assert_eq!((put.calls().len(), report.sessions.len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn what_a_root_denies_reaches_no_descendant() {
    for denial in ["mcp__fs__put", "Agent(worker)"] {
        let calls = vec![call("mcp__fs__put")];
        let model = play([("lead", vec![to("mid", "go")]), ("mid", vec![to("worker", "go")]), ("worker", calls)]);
        let (lead, mid) = (format!("disallowedTools: {denial}"), "tools: Agent\ngrant_tools: mcp__fs__put");
        let (runtime, put) =
            agents(&model, [("lead.md", &lead), ("mid.md", mid), ("worker.md", "tools: mcp__fs__put")]);
        let runtime = runtime.build().unwrap();
        runtime.run("lead", "go").await.unwrap();
        assert!(put.calls().is_empty(), "{denial}");
        let worker = runtime.survey("lead", Budget::new()).unwrap().postures.pop().unwrap();
        assert_eq!((&*worker.name, worker.depth), ("worker", None), "{denial}");
    }
}

#[tokio::test(start_paused = true)]
async fn inherit_is_the_parents_model_and_no_other_parent_shares_its_result() {
    let [default, opus] = [(); 2].map(|()| play([("a", vec![to("worker", "go")]), ("b", vec![to("worker", "go")])]));
    let files = [("a.md", "model: opus"), ("b.md", ""), ("worker.md", "model: inherit\ntools: []")];
    let runtime = agents(&default, files).0.role("opus", opus.clone()).build().unwrap();
    for root in ["a", "b"] {
        runtime.run(root, "go").await.unwrap();
    }
    let served = |model: &ScriptedModel| model.requests().iter().filter(|it| it.posture() == "worker").count();
    assert_eq!((served(&opus), served(&default)), (1, 1));
}
