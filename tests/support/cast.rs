//! The models, tools and runtimes that the tests share.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use depute::testing::{RecordedTool, ScriptedModel};
use depute::*;
use serde_json::{Value, json};
use tokio::time::sleep;

/// A model whose listed postures make their calls in their first turn. Otherwise it [`act`]s.
pub(crate) fn play<const N: usize>(parts: [(&'static str, Vec<ToolCall>); N]) -> ScriptedModel {
    ScriptedModel::from_async(move |request| {
        let part = parts.iter().find(|(posture, _)| *posture == request.posture() && request.turn() == 0);
        let calls = part.map(|(_, calls)| Reply::calls(calls.clone()));
        async move {
            match calls {
                Some(calls) => Ok(calls),
                None => act(&request).await,
            }
        }
    })
}

/// Does what the task says, or else answers `<task> done`.
pub(crate) async fn act(request: &Request) -> Result<Reply, ModelError> {
    let (verb, number) = request.task().split_once(' ').unwrap_or((request.task(), ""));
    match verb {
        "hang" => pending().await,
        "fail" => return Err(ModelError::Rejected("400 bad request".to_owned())),
        "panic" => panic!("the script says so"),
        "write" => return Ok(Reply::text("x".repeat(number.parse().unwrap()))),
        "ramble" => return Ok(Reply::text("x".repeat(request.max_output_tokens().get() as usize * 4))),
        "sleep" => sleep(secs(number.parse().unwrap())).await,
        _ => {}
    }
    Ok(Reply::text(format!("{} done", request.task())))
}

/// A runtime with these postures.
pub(crate) fn team<const N: usize>(model: &(impl Model + Clone), postures: [Posture; N]) -> RuntimeBuilder {
    Runtime::builder().model(model.clone()).postures(postures)
}

/// A runtime with a `lead`, a `mid` that reaches `worker`, and a `worker`. Each inherits every tool.
pub(crate) fn trio(model: &(impl Model + Clone)) -> RuntimeBuilder {
    let mid = Posture::new("mid").inherit_tools().delegates(["worker"]);
    team(model, [Posture::new("lead"), mid, Posture::new("worker").inherit_tools()])
}

/// Has the host delegate one task.
pub(crate) fn ask(runtime: &Runtime, posture: &str, task: &str) -> RunBuilder {
    runtime.delegate(Delegation::new(posture, task))
}

pub(crate) fn to(posture: &str, task: &str) -> ToolCall {
    ToolCall::delegate(posture, task)
}

pub(crate) fn call(tool: &str) -> ToolCall {
    ToolCall::new(tool, json!({}))
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn tokens(limit: u64) -> Budget {
    Budget::new().tokens(limit)
}

pub(crate) fn reader(name: &str) -> RecordedTool {
    RecordedTool::wrap(RecordedTool::returning(name, "contents").tool().read_only())
}

pub(crate) fn writer(name: &str) -> RecordedTool {
    RecordedTool::returning(name, "written")
}

/// A tool that takes so long. It counts as a write.
pub(crate) fn slow(name: &str, seconds: u64) -> Tool {
    Tool::new(name, "", move |_: Value| async move {
        sleep(secs(seconds)).await;
        Ok("finished")
    })
}

/// The tool results in the last request from `posture`.
pub(crate) fn results(model: &ScriptedModel, posture: &str) -> Vec<String> {
    model.requests_from(posture).last().expect("it made no request").results().map(str::to_owned).collect()
}

/// The children's outputs in the last request from `posture`.
pub(crate) fn outputs(model: &ScriptedModel, posture: &str) -> Vec<Value> {
    results(model, posture).iter().map(|result| serde_json::from_str(result).unwrap()).collect()
}

/// The names of the tools that `posture` was last offered, sorted.
pub(crate) fn offered(model: &ScriptedModel, posture: &str) -> Vec<String> {
    let request = model.requests_from(posture).pop().expect("it made no request");
    let mut names: Vec<_> = request.tools().map(|tool| tool.name.to_string()).collect();
    names.sort();
    names
}

/// How each session ended, parents first.
pub(crate) fn statuses(report: &Report) -> Vec<Status> {
    report.sessions.iter().map(|session| session.status).collect()
}

#[track_caller]
pub(crate) fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in: {text}");
}

#[track_caller]
pub(crate) fn assert_refused(output: &Value, naming: &str) {
    assert_eq!(output["Status"], "error", "{output}");
    assert_says(output["Error"].as_str().unwrap(), naming);
}

/// A scripted model that counts input in its own way, and may stream some text before each reply.
#[derive(Clone)]
pub(crate) struct Quirky {
    model: ScriptedModel,
    count: Option<fn(Tokens) -> TokenCount>,
    opening: &'static str,
    counts: Arc<AtomicUsize>,
}

impl Quirky {
    pub(crate) fn counting(model: &ScriptedModel, count: Option<fn(Tokens) -> TokenCount>) -> Self {
        Self { model: model.clone(), count, opening: "", counts: Arc::default() }
    }

    pub(crate) fn streaming(model: &ScriptedModel, opening: &'static str) -> Self {
        Self { opening, ..Self::counting(model, None) }
    }

    /// How often it was asked to count.
    pub(crate) fn counts(&self) -> usize {
        self.counts.load(SeqCst)
    }
}

impl Model for Quirky {
    fn name(&self) -> &str {
        "quirky"
    }

    fn only_appends(&self) -> bool {
        true
    }

    async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
        progress.text(self.opening);
        self.model.complete(request, progress).await
    }

    async fn count_tokens(&self, request: &Request) -> Option<TokenCount> {
        self.counts.fetch_add(1, SeqCst);
        let Some(TokenCount::Exact(tokens)) = self.model.count_tokens(request).await else { return None };
        self.count.map(|count| count(tokens))
    }
}
