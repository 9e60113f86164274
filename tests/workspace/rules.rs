//! Grants and denials that name a path.

use std::os::unix::fs::symlink;

use depute::*;
use serde_json::json;

use crate::broker::Broker;
use crate::cast::*;
use crate::world::*;

fn refusing(builder: RuntimeBuilder) -> RuntimeBuilder {
    builder.approver(async |_: Approval| Err("no".into()))
}

#[tokio::test]
async fn a_grant_holds_for_where_a_path_leads() {
    let site = Site::new(&[("docs/a", ""), ("src/a", "kept")]);
    symlink("../src", site.path("docs/link")).unwrap();
    symlink("../src/new", site.path("docs/dangling")).unwrap();
    let absolute = site.path("docs/c").display().to_string();
    let paths = [
        "docs/new/b",
        &absolute,
        "src/../docs/d",
        "docs/../src/a",
        "docs/link/a",
        "docs/dangling",
        "docs2/a",
        "src/docs/a",
    ];
    let scribe = Posture::new("worker").allowed_tools(["write_file(docs/**)"]);
    let (results, report) = outcome(site.builder(), scribe, paths.map(|path| write(path, "x")).into()).await;
    assert_eq!(failed(&results), [false, false, false, true, true, true, true, true]);
    assert_says(&results[3], "only for: docs/**");
    assert_eq!((report.writes.len(), site.text("src/a").unwrap(), site.text("src/new")), (3, "kept".to_owned(), None));
}

#[tokio::test]
async fn a_call_passes_the_rules_of_each_ancestor_in_a_pool_too() {
    for pool in [false, true] {
        let (site, broker) = (Site::new(&[]), Broker::default());
        let model = acting(vec![
            ["docs/a.md", "docs/a.txt", "b.md", "docs/no.md", "docs/host.md"].map(|it| write(it, "x")).into(),
        ]);
        let lead = Posture::new("lead").allowed_tools(["write_file(docs/**)"]).deny(["write_file(no.md)"]);
        let mid = Posture::new("mid").grant_tools(["write_file(*.md)"]).delegates(["worker"]);
        let scribe = Posture::new("worker").allowed_tools(["write_file"]);
        let postures = [lead, mid, if pool { scribe.pool("far") } else { scribe }];
        let machine = || site.builder().model(model.clone()).postures(postures.clone()).pools(broker.link());
        let far = machine().build().unwrap().worker("far");
        tokio::spawn(async { far.run_until(std::future::pending()).await.unwrap() });
        let host = refusing(machine()).allow(["write_file"]).deny(["write_file(host.md)"]).instructions("Use tabs.");
        host.build().unwrap().run("lead", "go").await.unwrap();
        assert_eq!(failed(&all_results(&model)), [false, true, true, true, true]);
        assert!(model.requests().iter().all(|request| request.system() == "Use tabs."));
    }
}

#[tokio::test]
async fn an_allowed_call_needs_no_approval_and_a_denial_wins() {
    let site = Site::new(&[("docs/key", "a")]);
    let builder = refusing(site.builder()).allow(["write_file(docs/**)", "edit_file"]).deny(["write_file(docs/key)"]);
    let calls = vec![write("docs/a", "x"), write("b", "x"), write("docs/key", "x"), edit("docs/key", "a", "b")];
    let (results, _) = outcome(builder, worker(), calls).await;
    assert_eq!(failed(&results), [false, true, true, true]);
    assert_says(&results[3], "the rule `write_file(docs/key)` denies");
}

#[tokio::test]
async fn what_may_not_be_read_is_hidden_from_every_file_tool() {
    let site = Site::new(&[(".env", "KEY=1"), ("app/.env", "KEY=2"), ("vault/deep/a", "KEY=3"), ("open", "KEY=none")]);
    symlink(".env", site.path("alias")).unwrap();
    let calls = vec![
        ToolCall::new("search_files", json!({"pattern": "KEY"})),
        ToolCall::new("find_files", json!({"pattern": "*"})),
        ToolCall::new("list_dir", json!({})),
        read("app/../.env"),
        read("alias"),
        read("vault/deep/a"),
        edit("app/.env", "KEY", "x"),
        ToolCall::new("search_files", json!({"pattern": "KEY", "path": ".env"})),
    ];
    let (results, _) =
        outcome(site.builder().deny(["read_file(.env)", "read_file(./vault/**)"]), worker(), calls).await;
    assert_eq!(results[..3], ["open:1: KEY=none", "open", "app/\nopen"]);
    assert_eq!(failed(&results[3..]), [true; 5]);
}

#[tokio::test]
async fn a_search_with_a_scope_leaves_out_the_rest() {
    let site = Site::new(&[("docs/a", "x"), ("b", "x")]);
    let searcher = Posture::new("worker").allowed_tools(["search_files(docs/**)"]);
    let (results, _) =
        outcome(site.builder(), searcher, vec![ToolCall::new("search_files", json!({"pattern": "x"}))]).await;
    assert_eq!(results, ["docs/a:1: x"]);
}

#[tokio::test]
async fn below_a_posture_that_only_reads_nobody_is_offered_a_write() {
    let (site, model) = (Site::new(&[]), acting(vec![vec![write("a", "x")]]));
    let postures =
        [Posture::new("mid").read_only(true), Posture::new("worker").allowed_tools(["read_file", "write_file"])];
    site.builder().model(model.clone()).postures(postures).build().unwrap().run("mid", "go").await.unwrap();
    assert_eq!((offered(&model, "worker"), site.text("a")), (vec!["read_file".to_owned()], None));
    assert!(!offered(&model, "mid").contains(&"write_file".to_owned()));
}

#[test]
fn a_rule_that_cannot_hold_is_refused_by_name() {
    let site = Site::new(&[]);
    for rule in ["read_file(../x)", "read_file(a[)", "read_file(", "pay(5)", "read_file()"] {
        let builder = || site.builder().tool(writer("pay").tool());
        assert_says(&builder().deny([rule]).build().unwrap_err().to_string(), rule);
        assert!(builder().posture(Posture::new("a").allowed_tools([rule])).build().is_err(), "{rule}");
    }
}
