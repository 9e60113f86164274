//! What holds of commands with or without a sandbox.

use depute::testing::ScriptedModel;
use depute::*;
use futures_util::StreamExt;
use serde_json::json;

use crate::cast::*;
use crate::world::*;

async fn bare(site: &Site) -> RuntimeBuilder {
    site.builder().tool(Commands::unsandboxed(&site.workspace).env("GIVEN", "1").tool().await.unwrap())
}

#[tokio::test]
async fn a_result_has_the_status_and_both_streams_and_no_variable_that_was_not_given() {
    let site = Site::new(&[("f", "text")]);
    let calls =
        vec![shell("cat f - ; echo ' said' >&2; exit 7"), shell("echo $GIVEN$CARGO_MANIFEST_DIR; printf '\\377'")];
    let (results, report) = outcome(bare(&site).await, worker(), calls).await;
    assert_eq!(results, ["exit status 7\ntext said\n", "exit status 0\n1\n?"]);
    assert_eq!(report.writes.len(), 2);
}

#[tokio::test]
async fn a_long_output_shows_its_ends_and_has_a_handle_for_the_rest() {
    let site = Site::new(&[]);
    let model = ScriptedModel::new(|request| match request.turn() {
        0 => Reply::calls([shell("seq 2000000")]),
        1 => {
            let handle = request.results().next().unwrap().rsplit(' ').next().unwrap().trim_end_matches(']');
            Reply::calls([ToolCall::new("read_result", json!({"handle": handle, "pattern": "^5000$|not kept"}))])
        }
        _ => Reply::text("done"),
    });
    bare(&site).await.model(model.clone()).posture(worker()).build().unwrap().run("worker", "go").await.unwrap();
    let results = all_results(&model);
    assert!(results[0].len() < 8192 && results[0].starts_with("exit status 0\n1\n2\n"), "{}", results[0]);
    assert_says(&results[0], "\n2000000\n");
    assert!(results[1].contains("5000") && results[1].contains("were not kept"), "{}", results[1]);
}

#[tokio::test]
async fn an_output_is_shortened_only_above_8_kib_and_its_event_says_by_how_much() {
    for (bytes, is_shortened) in [(8000, false), (9000, true)] {
        let (site, model) = (Site::new(&[]), play([("worker", vec![shell(&format!("printf %{bytes}s x"))])]));
        let runtime = bare(&site).await.model(model.clone()).posture(worker()).build().unwrap();
        let (_run, events) = runtime.run("worker", "go").watch().await.unwrap();
        let freed = events.filter_map(async |event| match event.kind {
            EventKind::SessionCompact { freed_bytes, .. } => Some(freed_bytes as usize),
            _ => None,
        });
        let freed: usize = freed.collect::<Vec<_>>().await.iter().sum();
        assert_eq!((freed > 0, all_results(&model)[0].len() + freed), (is_shortened, "exit status 0\n".len() + bytes));
    }
}

#[tokio::test]
async fn each_part_of_a_command_must_be_granted() {
    let site = Site::new(&[]);
    let tester = Posture::new("worker").allowed_tools(["run_command(echo:*)"]).deny(["run_command(echo no:*)"]);
    let calls = ["echo a && echo b", "echo a; touch f", "echo $(touch f)", "echo a > f", "echo no way"].map(shell);
    let (results, _) = outcome(bare(&site).await, tester, calls.into()).await;
    assert_eq!((failed(&results), site.text("f")), (vec![false, true, true, true, true], None));
}

#[tokio::test]
async fn a_command_sees_the_writes_before_it_and_only_so_many_run_at_once() {
    let site = Site::new(&[]);
    let alone = shell("mkdir lock && sleep 0.1 && cat f && rmdir lock");
    let model = acting(vec![vec![write("f", "x"), alone.clone(), alone.clone(), alone]]);
    let tool = Commands::unsandboxed(&site.workspace).max_concurrency(1).tool().await.unwrap();
    site.builder()
        .tool(tool)
        .model(model.clone())
        .posture(worker())
        .build()
        .unwrap()
        .run("worker", "go")
        .await
        .unwrap();
    assert_eq!(all_results(&model)[1..], ["exit status 0\nx"; 3]);
}

/// Checks that a daemon ends with its command, at a timeout, and at a cancel.
#[cfg(target_os = "linux")]
pub(crate) async fn no_process_outlives(site: &Site, tool: Tool) {
    let seconds = format!("600.{}", fastrand::u32(..));
    let daemon = format!("setsid sleep {seconds} >/dev/null 2>&1 & sleep 0.2; echo started | tee started");
    let slow = ToolCall::new("run_command", json!({"command": format!("{daemon}; sleep 600"), "timeout_seconds": 2}));
    let (results, _) = outcome(site.builder().tool(tool.clone()), worker(), vec![shell(&daemon), slow]).await;
    assert_eq!(results[0], "exit status 0\nstarted\n");
    assert_says(&results[1], "timed out after 2s");
    assert!(!is_running(&seconds));

    let model = acting(vec![vec![shell(&format!("{daemon}; sleep 600"))]]);
    let run = site
        .builder()
        .tool(tool)
        .model(model)
        .posture(worker())
        .build()
        .unwrap()
        .run("worker", "go")
        .start()
        .await
        .unwrap();
    while !is_running(&seconds) {
        tokio::time::sleep(secs(1) / 100).await;
    }
    run.cancel();
    assert_eq!((run.await.writes[0].outcome, is_running(&seconds)), (WriteOutcome::Unknown, false));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn no_process_outlives_its_command() {
    let site = Site::new(&[]);
    no_process_outlives(&site, Commands::unsandboxed(&site.workspace).tool().await.unwrap()).await;
}
