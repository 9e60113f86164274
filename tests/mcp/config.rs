//! The file, as people save it.

use depute::mcp::{Config, ConfigError};
use serde_json::{Value, json};

use crate::world::*;

const CLEAN: &str = r#"{"mcpServers": {
    "a": {"command": "npx", "args": ["https://a//b", "8080"], "env": {"KEY": "${KEY}"}}
}}"#;

fn load(bytes: impl AsRef<[u8]>) -> Result<Config, ConfigError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Config::load(&file)
}

fn stored(text: &str) -> Value {
    serde_json::to_value(load(text).unwrap()).unwrap()
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    for text in [
        format!("\u{feff}// mine\n{CLEAN}\n\n").replace('\n', "\r\n"),
        CLEAN.replace("\"8080\"", "8080, /* the port */"),
        CLEAN.replace("\"mcpServers\"", "\"inputs\": [], \"servers\""),
        CLEAN.replace("\"npx\"", "\"npx\", \"headers\": null"),
    ] {
        assert_eq!(stored(&text), stored(CLEAN), "{text}");
    }
}

#[test]
fn what_is_stored_is_unexpanded_and_reads_back() {
    let once = stored(CLEAN);
    assert_eq!(once["mcpServers"]["a"]["env"]["KEY"], "${KEY}");
    assert_eq!(stored(&once.to_string()), once);
}

#[test]
fn a_bad_file_is_refused_with_its_cause_and_without_its_keys() {
    for (text, cause) in [
        (CLEAN.replace("\"npx\",", "\"npx\""), "at line 2"),
        (CLEAN.replace(r#"{"KEY": "${KEY}"}"#, &format!("\"KEY={SECRET}\"")), "expected a map at line 2"),
        (CLEAN.replace("mcpServers", "mcp"), "`mcpServers`"),
        (CLEAN.replace("\"8080\"", &"[".repeat(100_000)), "recursion limit"),
        (" ".repeat(1 << 20) + CLEAN, "over 1 MiB"),
    ] {
        assert_has(&load(text).unwrap_err().to_string(), cause);
    }
    assert_has(&load(b"\xff\xfe{\0}\0").unwrap_err().to_string(), "save it as UTF-8");
}

#[tokio::test]
async fn a_bad_entry_is_refused_before_any_server_starts() {
    let world = World::new();
    for (name, entry, cause) in [
        ("z", json!({"command": "x", "args": ["${UNSET}"]}), "`z`: the variable `UNSET` is not set"),
        ("z", json!({}), "either a `command` or a `url`"),
        ("z", json!({"url": "${SECRET}"}), "http://"),
        ("z", json!({"url": "http://127.0.0.1", "headers": {"K": "${SECRET}\nx"}}), "the header `K`"),
        ("s__admin", json!({"command": "x"}), "`mcp__s__*` would also grant the tools of `s__admin`"),
        (&"z".repeat(41), json!({"command": "x"}), "1 to 40"),
    ] {
        let error = connect(json!({"s": world.entry(json!({})), name: entry})).await.unwrap_err();
        assert_has(&error.to_string(), cause);
    }
    assert!(!world.log().exists());
}

#[tokio::test]
async fn a_filter_that_names_no_tool_is_a_warning() {
    let world = World::new();
    let servers =
        world.connect(json!({"includeTools": ["echo", "die", "ehco"], "excludeTools": ["die", "Echo"]})).await;
    assert_eq!((names(&servers), servers.warnings().len()), (vec!["mcp__s__echo".to_owned()], 2));
    assert_has(&warnings(&servers), "`includeTools` names ehco to no effect");
    assert_has(&warnings(&servers), "`excludeTools` names Echo to no effect");
}

#[cfg(feature = "postures")]
#[tokio::test]
async fn a_denial_covers_the_tools_whose_names_were_changed() {
    let (world, long) = (World::new(), "x".repeat(70));
    let entry = world.entry(json!({"env": {"STAND_IN_TOOLS": format!("a.b,a/b,{long},kept")}}));
    let servers = connect(json!({"my.srv": entry})).await.unwrap();
    for (keys, left) in [
        ("disallowedTools: mcp__my.srv__*".to_owned(), None),
        ("disallowedTools: mcp__my.srv".to_owned(), None),
        (
            format!("disallowedTools: mcp__my.srv__a.b, mcp__my.srv__a/b, mcp__my.srv__{long}"),
            Some("mcp__my_srv__kept"),
        ),
        ("tools: mcp__my.srv__kept".to_owned(), Some("mcp__my_srv__kept")),
    ] {
        std::fs::write(world.0.path().join("agent.md"), format!("---\n{keys}\n---\n")).unwrap();
        let postures = depute::postures::load_dirs([world.0.path()]).unwrap();
        let runtime = depute::Runtime::builder().tools(servers.tools()).postures(postures).build().unwrap();
        let tools = runtime.survey("agent", depute::Budget::new()).unwrap().root.tools;
        assert_eq!(tools, left.into_iter().collect(), "{keys}");
    }
}
