//! A workspace with a folder round it, and models that make given calls.

use std::fs;
use std::path::PathBuf;

use depute::testing::ScriptedModel;
use depute::*;
use serde_json::json;

pub(crate) struct Site {
    pub(crate) outer: tempfile::TempDir,
    pub(crate) workspace: Workspace,
}

impl Site {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let outer = tempfile::tempdir().unwrap();
        fs::create_dir(outer.path().join("work")).unwrap();
        let site = Self { workspace: Workspace::open(outer.path().join("work")).unwrap(), outer };
        files.iter().for_each(|(name, text)| site.put(name, text));
        site
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.outer.path().join("work").join(name)
    }

    pub(crate) fn put(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub(crate) fn text(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path(name)).ok()
    }

    pub(crate) fn builder(&self) -> RuntimeBuilder {
        Runtime::builder().tools(self.workspace.tools())
    }
}

/// Its `worker` takes these `turns` of calls. A `lead` hands its task to `mid`, and that to `worker`.
pub(crate) fn acting(turns: Vec<Vec<ToolCall>>) -> ScriptedModel {
    ScriptedModel::new(move |request| match (request.posture(), turns.get(request.turn() as usize)) {
        ("worker", Some(calls)) => Reply::calls(calls.clone()),
        ("lead", _) if request.turn() == 0 => Reply::calls([ToolCall::delegate("mid", "go")]),
        ("mid", _) if request.turn() == 0 => Reply::calls([ToolCall::delegate("worker", "go")]),
        _ => Reply::text("done"),
    })
}

pub(crate) fn worker() -> Posture {
    Posture::new("worker").inherit_tools()
}

/// The results of `calls`, which `worker` makes as the root, one a turn.
pub(crate) async fn outcome(builder: RuntimeBuilder, worker: Posture, calls: Vec<ToolCall>) -> (Vec<String>, Report) {
    let model = acting(calls.into_iter().map(|call| vec![call]).collect());
    let report = builder.model(model.clone()).posture(worker).build().unwrap().run("worker", "go").await.unwrap();
    (all_results(&model), report)
}

pub(crate) fn read(path: &str) -> ToolCall {
    ToolCall::new("read_file", json!({"path": path}))
}

pub(crate) fn write(path: &str, content: &str) -> ToolCall {
    ToolCall::new("write_file", json!({"path": path, "content": content}))
}

pub(crate) fn edit(path: &str, old: &str, new: &str) -> ToolCall {
    ToolCall::new("edit_file", json!({"path": path, "old_string": old, "new_string": new}))
}

pub(crate) fn shell(command: &str) -> ToolCall {
    ToolCall::new("run_command", json!({"command": command}))
}

/// Which of `results` are errors.
pub(crate) fn failed(results: &[String]) -> Vec<bool> {
    results.iter().map(|result| result.starts_with("error")).collect()
}

/// Whether some process has `word` among its arguments.
pub(crate) fn is_running(word: &str) -> bool {
    let lines = fs::read_dir("/proc").unwrap().flatten().filter_map(|it| fs::read(it.path().join("cmdline")).ok());
    lines.into_iter().any(|line| line.split(|&byte| byte == 0).any(|it| it == word.as_bytes()))
}

/// The results of all the calls that `worker` made.
pub(crate) fn all_results(model: &ScriptedModel) -> Vec<String> {
    let request = model.requests_from("worker").pop().unwrap();
    request
        .messages()
        .iter()
        .filter_map(|it| if let Message::Tool(it) = it { Some(it.content.clone()) } else { None })
        .collect()
}
