//! A scratch folder with the stand-in's log, and runs that make given calls.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use depute::mcp::{Config, ConfigError, Servers};
use depute::testing::ScriptedModel;
use depute::{Posture, Reply, Report, RestartPolicy, Runtime, ToolCall, WriteOutcome};
use serde_json::{Value, json};

pub(crate) const SECRET: &str = "hunter2-hunter2";

pub(crate) struct World(pub(crate) tempfile::TempDir);

impl World {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.0.path().join("log")
    }

    /// The stand-in's entry, with the keys of `more` laid over it.
    pub(crate) fn entry(&self, more: Value) -> Value {
        let mut entry = json!({"command": env::current_exe().unwrap(), "args": rerun("stand_in::serve")});
        entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        entry["env"]["STAND_IN_LOG"] = json!(self.log());
        entry
    }

    /// The stand-in, as the server `s`.
    pub(crate) async fn connect(&self, more: Value) -> Servers {
        connect(json!({"s": self.entry(more)})).await.unwrap()
    }

    /// The messages of this method that the server got.
    pub(crate) fn got(&self, method: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.log()).unwrap_or_default();
        let messages = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        messages.filter(|message| message["method"] == method).collect()
    }

    pub(crate) fn called(&self) -> Vec<String> {
        self.got("tools/call").iter().map(|call| call["params"]["name"].as_str().unwrap().to_owned()).collect()
    }

    pub(crate) async fn until_the_call_is_cancelled(&self) {
        until(|| !self.got("notifications/cancelled").is_empty()).await;
        assert_eq!(self.got("notifications/cancelled")[0]["params"]["requestId"], self.got("tools/call")[0]["id"]);
    }
}

/// The arguments with which the test binary runs one ignored function.
pub(crate) fn rerun(function: &str) -> [&str; 4] {
    ["--ignored", "--nocapture", "--exact", function]
}

/// Connects with one variable, `SECRET`.
pub(crate) async fn connect(servers: Value) -> Result<Servers, ConfigError> {
    let config: Config = serde_json::from_value(json!({"mcpServers": servers})).unwrap();
    Servers::connect_with(&config, |name| (name == "SECRET").then(|| SECRET.to_owned())).await
}

pub(crate) fn names(servers: &Servers) -> Vec<String> {
    servers.tools().iter().map(|tool| tool.spec().name.to_string()).collect()
}

pub(crate) fn warnings(servers: &Servers) -> String {
    servers.warnings().iter().map(|warning| format!("{warning}\n")).collect()
}

pub(crate) fn call(tool: &str) -> ToolCall {
    ToolCall::new(format!("mcp__s__{tool}"), json!({}))
}

/// Its posture `user` makes `calls` at once, and answers with their results.
pub(crate) fn runtime(servers: &Servers, calls: impl Into<Vec<ToolCall>>) -> Runtime {
    let calls = calls.into();
    let model = ScriptedModel::new(move |request| match request.turn() {
        0 => Reply::calls(calls.clone()),
        _ => Reply::text(request.results().collect::<Vec<_>>().join("\n")),
    });
    let builder = Runtime::builder().model(model).tools(servers.tools()).posture(Posture::new("user").inherit_tools());
    builder.restart_policy(RestartPolicy::default().grace(Duration::from_millis(50))).build().unwrap()
}

pub(crate) async fn run(servers: &Servers, calls: impl Into<Vec<ToolCall>>) -> Report {
    runtime(servers, calls).run("user", "go").await.unwrap()
}

pub(crate) fn outcomes(report: &Report) -> Vec<WriteOutcome> {
    report.writes.iter().map(|write| write.outcome).collect()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words) && !text.contains(SECRET), "no {words:?}, or a secret, in: {text}");
}

/// Other processes keep their own time, so these tests cannot pause the clock.
pub(crate) async fn until(mut holds: impl FnMut() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait).await.expect("it never happened");
}
