//! What the sandbox stops. Each test tries only files and servers that it has set up.

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use depute::*;

use crate::cast::*;
use crate::world::*;

async fn with(site: &Site, commands: Commands) -> RuntimeBuilder {
    site.builder().tool(commands.tool().await.unwrap())
}

async fn boxed(site: &Site) -> RuntimeBuilder {
    with(site, Commands::sandboxed(&site.workspace)).await
}

fn succeeded(results: &[String]) -> Vec<bool> {
    results.iter().map(|result| result.starts_with("exit status 0")).collect()
}

fn reviewer() -> Posture {
    Posture::new("worker").allowed_tools(["read_file", "run_command"])
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_writer_changes_the_workspace_and_sees_nothing_beside_it() {
    let site = Site::new(&[("../home/key", "SECRET"), ("../tools/cc", "tool"), ("../cache/old", "")]);
    let commands = Commands::sandboxed(&site.workspace).env("HOME", site.path("../home").canonicalize().unwrap());
    let commands = commands.read(site.outer.path().join("tools")).write(site.outer.path().join("cache"));
    let calls = [
        "echo x > f; echo x > ../cache/new; cat ../tools/cc",
        "cat ~/key ../home/key",
        "echo x > ../tools/cc",
        "echo x > ../beside",
    ];
    let (results, report) = outcome(with(&site, commands).await, worker(), calls.map(shell).into()).await;
    assert_eq!((&*results[0], &succeeded(&results)[1..3]), ("exit status 0\ntool", &[false, false][..]));
    assert_eq!(["f", "../cache/new", "../beside"].map(|name| site.text(name).is_some()), [true, true, false]);
    assert_eq!((report.writes.len(), std::fs::read_dir(site.path("")).unwrap().count()), (4, 1));
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_session_that_may_not_write_builds_in_a_copy_and_needs_no_approval() {
    for posture in [reviewer(), worker().read_only(true), worker().deny(["write_file", "edit_file"])] {
        let site = Site::new(&[("src", "old"), ("../cache/old", "")]);
        let commands = Commands::sandboxed(&site.workspace).write(site.outer.path().join("cache"));
        let builder = with(&site, commands).await.approver(async |_: Approval| Err("no".into()));
        let calls =
            vec![shell("mkdir out && echo new | tee src ../cache/new > out/a && cat src"), shell("cat src; ls")];
        let (results, report) = outcome(builder, posture, calls).await;
        assert_eq!(results, ["exit status 0\nnew\n", "exit status 0\noldsrc\n"]);
        assert_eq!(
            (report.writes.len(), site.text("src").unwrap(), site.text("../cache/new")),
            (0, "old".to_owned(), None)
        );
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_childs_commands_write_only_where_each_ancestor_may() {
    let site = Site::new(&[("docs/api/locked", "kept"), ("src/a", "kept")]);
    symlink("src", site.path("link")).unwrap();
    let model = acting(vec![vec![shell(
        "for f in docs/a docs/api/a docs/api/locked src/a link/a new/a; do echo x > $f; done",
    )]]);
    let grants = ["run_command", "write_file(docs/**)", "write_file(link/**)", "write_file(new/**)"];
    let mid = Posture::new("mid").allowed_tools(grants).deny(["edit_file(locked)"]);
    let child = Posture::new("worker").allowed_tools([
        "run_command",
        "write_file(docs/api/**)",
        "write_file(link/**)",
        "write_file(new/**)",
    ]);
    boxed(&site).await.model(model).postures([mid, child]).build().unwrap().run("mid", "go").await.unwrap();
    let texts =
        ["docs/a", "docs/api/a", "docs/api/locked", "src/a", "new/a"].map(|name| site.text(name).unwrap_or_default());
    assert_eq!(texts, ["", "x\n", "kept", "kept", "x\n"]);
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn git_and_what_is_protected_cannot_be_changed_made_or_moved_aside() {
    let config = "[core]\n\thooksPath = .husky\n";
    let mut site = Site::new(&[(".git/config", config), ("lib/.git/config", ""), ("team/agents/a.md", "kept")]);
    site.workspace = site.workspace.protect(["team/agents", "depute.yaml"]);
    let tries = [
        "echo x >> .git/config",
        "mkdir -p .git/hooks",
        "mv .git old",
        "echo x > lib/.git/config",
        "mkdir -p .husky; echo x > .husky/pre-commit",
        "echo x > team/agents/b.md",
        "mv team other",
        "rm -rf depute.yaml; echo x > depute.yaml",
        "ln team/agents/a.md hard",
        "touch team/free",
    ];
    let calls = tries.map(shell).into_iter().chain([write("team/agents/a.md", "x")]).collect();
    let (results, _) = outcome(boxed(&site).await, worker(), calls).await;
    assert_eq!(succeeded(&results), [&[false; 9][..], &[true, false]].concat(), "{results:#?}");
    assert_eq!((site.path("depute.yaml").exists(), site.text("team/agents/a.md").unwrap()), (false, "kept".to_owned()));
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn what_may_not_be_read_and_the_journal_are_hidden() {
    for posture in [worker(), reviewer()] {
        let mut site = Site::new(&[
            (".env", "SECRET"),
            ("a/.env", "SECRET"),
            ("b/vault/k", "SECRET"),
            ("j.db", "SECRET"),
            ("j.db-wal", "SECRET"),
            ("open", "SEEN"),
        ]);
        site.workspace = Workspace::open_without(site.path(""), &[&site.path("j.db")]).unwrap();
        let builder = boxed(&site).await.deny(["read_file(.env)", "read_file(b/vault/**)"]);
        let calls = ["mv .env e; mv b c; ln a/.env h", "grep -rs SE . ; cat .env j.db"];
        let (results, _) = outcome(builder, posture, calls.map(shell).into()).await;
        assert!(!results.concat().contains("SECRET") && results[1].contains("SEEN"), "{results:?}");
        assert_eq!(site.text(".env").unwrap(), "SECRET");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap, and perl"]
async fn no_server_is_reached_unless_the_network_is_given_and_no_unix_socket_ever() {
    let site = Site::new(&[]);
    let (server, _socket) = (TcpListener::bind("127.0.0.1:0").unwrap(), UnixListener::bind(site.path("s")).unwrap());
    let unix = r#"perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, pack_sockaddr_un("s")) or die "refused: $!"'"#;
    let calls = vec![shell(&format!("echo > /dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port())), shell(unix)];
    for (network, posture, reached, writes) in
        [(false, worker(), false, 2), (true, reviewer(), true, 2), (true, worker().read_only(true), false, 0)]
    {
        let builder = with(&site, Commands::sandboxed(&site.workspace).network(network)).await;
        let (results, report) = outcome(builder, posture, calls.clone()).await;
        assert_eq!((succeeded(&results), report.writes.len()), (vec![reached, false], writes));
        assert_says(&results[1], "refused: Operation not permitted");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn no_process_outlives_its_command() {
    let site = Site::new(&[]);
    crate::commands::no_process_outlives(&site, Commands::sandboxed(&site.workspace).tool().await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_placeholder_outlasts_the_command_that_made_it_while_another_runtime_counts_on_it() {
    let mut site = Site::new(&[("keep", "")]);
    site.workspace = site.workspace.clone().protect(["depute.yaml"]);
    let first = outcome(boxed(&site).await, worker(), vec![shell("touch one; until [ -e two ]; do sleep .02; done")]);
    let second = async {
        let builder = boxed(&site).await;
        while site.text("one").is_none() {
            tokio::time::sleep(secs(1) / 50).await;
        }
        outcome(builder, worker(), vec![shell("touch two; sleep 1; echo x > depute.yaml")]).await
    };
    assert_eq!(succeeded(&tokio::join!(first, second).1.0), [false]);
    assert!(!site.path("depute.yaml").exists());
}

#[tokio::test]
async fn the_file_tools_can_be_kept_from_each_git_folder_and_the_hooks() {
    let mut site = Site::new(&[(".git/config", "[core]\nhooksPath = hooks"), ("sub/.git/HEAD", "")]);
    site.workspace = site.workspace.clone().protect_git();
    let paths = ["hooks/pre-commit", "sub/.git/config", "sub/notes"];
    let calls = paths.map(|path| ToolCall::new("write_file", serde_json::json!({"path": path, "content": "x"})));
    outcome(site.builder(), worker(), calls.into()).await;
    assert_eq!(paths.map(|path| site.text(path).is_some()), [false, false, true]);
}
