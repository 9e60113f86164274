//! What a host and a model see of a stored run, as JSON. The release ran this code to write the `.expected.jsonl` files.

use depute::journal::store::{Batch, Claim, Store};
use depute::journal::{Journal, Span, SpanKind};
use depute::testing::MemoryStore;
use depute::*;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::cast::secs;
use crate::world::{World, is_correction};

/// The id of every recorded run.
pub(crate) fn run_id() -> RunId {
    RunId::from_key("format")
}

/// A journal with these records. With a `summary` the run has finished, and without one it has lost its owner.
async fn load(records: &[&str], summary: Option<&str>) -> Journal {
    let store = MemoryStore::new();
    let Ok(Claim::Won(lease)) = store.claim(run_id(), true).await else { panic!("a new run is free") };
    let mut batch = Batch::default();
    batch.records = records.iter().map(|&record| record.to_owned()).collect();
    (batch.summary, batch.finish) = (summary.map(str::to_owned), summary.is_some());
    store.append(lease, batch).await.unwrap();
    store.release(lease).await.unwrap();
    Journal::new(store)
}

/// All that a host can read of a finished run, and what the model is sent if the host continues it.
pub(crate) async fn finished(records: &[&str], summary: &str) -> Value {
    let (journal, world) = (load(records, Some(summary)).await, World::new());
    let stored = journal.read(run_id()).await.unwrap().unwrap();
    let listed = &stored.summary;
    let spans = stored.sessions.iter().map(|session| session.spans.iter().map(span).collect::<Vec<_>>());
    if !listed.posture.is_empty() {
        world.runtime().journal(journal).build().unwrap().continue_run(run_id(), "more").await.unwrap();
    }
    json!({
        "listed": {"posture": listed.posture, "task": listed.task, "status": listed.status, "usage": listed.usage},
        "note": stored.note,
        "budget": stored.budget,
        "report": stored.report,
        "delegated": delegated(&stored.report),
        "resumed_at": stored.resumed.iter().map(|at| at.as_millis() as u64).collect::<Vec<_>>(),
        "spans": spans.collect::<Vec<_>>(),
        "transcripts": stored.sessions.iter().map(|session| &session.transcript).collect::<Vec<_>>(),
        "sent": sent(&world, records),
    })
}

/// How a run that crashed after these records reads, and what a resume of it does.
pub(crate) async fn crashed(records: &[&str]) -> Value {
    let (journal, world) = (load(records, None).await, World::new());
    let stored = journal.read(run_id()).await.unwrap().unwrap();
    // Only where it is needed, since an idle worker wakes every second for as long as the test lasts.
    if stored.report.sessions.iter().any(|session| &*session.posture == "far") {
        world.start_worker();
    }
    let run = world.runtime().journal(journal.clone()).build().unwrap().resume(run_id()).start().await.unwrap();
    let mut collected = Vec::new();
    if stored.is_open {
        // A child that hangs is still running after a minute, and is then cancelled by the close.
        collected = timeout(secs(60), run.wait_all(&[])).await.map(Result::unwrap).unwrap_or_default();
        run.close();
    }
    let report = timeout(secs(3600), run).await.expect("the resumed run does not end");
    let afterwards = journal.read(run_id()).await.unwrap().unwrap().report;
    assert_eq!((afterwards.usage, &afterwards.writes), (report.usage, &report.writes), "after {}", records.len());
    let mut usage = report.usage;
    usage.requests -= world.model.requests().iter().filter(|request| is_correction(request)).count() as u64;
    let mut ran = world.writes.lock().clone();
    ran.sort_unstable();
    json!({
        "read_bill": bill(stored.report.usage),
        "read_sessions": sessions(&stored.report),
        "read_writes": writes(&stored.report.writes),
        "read_interrupted": stored.interrupted.iter().map(|write| &write.key).collect::<Vec<_>>(),
        "sent": sent(&world, records),
        "ran": ran,
        "collected": collected.iter().map(ending).collect::<Vec<_>>(),
        "end": ending(&report.output),
        "end_bill": bill(usage),
        "end_sessions": sessions(&report),
        "end_writes": writes(&report.writes),
        "end_delegated": delegated(&report),
    })
}

/// Each request's posture, turn and messages, sorted so that it does not matter which of two siblings asked first.
pub(crate) fn sent(world: &World, records: &[&str]) -> Vec<Value> {
    let mut requests = world.model.requests();
    requests.retain(|request| !is_correction(request));
    requests.sort_by_key(|it| (it.posture().to_owned(), it.task().to_owned(), it.messages().len()));
    let known = records.concat();
    let describe = |request: &Request| {
        let messages = without_new_ids(&json!(request.messages()).to_string(), &known);
        json!({"posture": request.posture(), "turn": request.turn(), "messages": messages.parse::<Value>().unwrap()})
    };
    requests.iter().map(describe).collect()
}

/// Replaces each quoted id of 16 hex digits that is not in `known`, since a new session's id is random.
pub(crate) fn without_new_ids(json: &str, known: &str) -> String {
    let replace = |piece: &str| {
        let id = piece.trim_end_matches('\\');
        let is_new = id.len() == 16 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) && !known.contains(id);
        if is_new { piece.replace(id, "new") } else { piece.to_owned() }
    };
    json.split('"').map(replace).collect::<Vec<_>>().join("\"")
}

fn bill(usage: Usage) -> String {
    let Usage { tokens, estimated_tokens, cost, requests, tool_calls, delegations, .. } = usage;
    let spend = format!("{} tokens ({} estimated), {} micros", tokens.get(), estimated_tokens.get(), cost.micros());
    format!("{spend}, {requests} requests, {tool_calls} calls, {delegations} delegations")
}

fn sessions(report: &Report) -> Vec<String> {
    let line = |it: &SessionReport| {
        format!(
            "{} `{}`: {}, {} tokens, {} restarts",
            it.posture,
            it.task,
            it.status,
            it.usage.tokens.get(),
            it.restarts
        )
    };
    let mut lines: Vec<_> = report.sessions.iter().map(line).collect();
    lines.sort();
    lines
}

fn writes(writes: &[Write]) -> Vec<Value> {
    writes.iter().map(|write| json!([write.tool, write.arguments, write.outcome])).collect()
}

fn ending(output: &Output) -> Value {
    json!([output.status, output.result, output.error])
}

fn delegated(report: &Report) -> Vec<Value> {
    report.delegated.iter().map(|result| result.as_ref().map_or_else(|refusal| json!(refusal), ending)).collect()
}

fn span(span: &Span) -> String {
    let what = match &span.kind {
        SpanKind::Wait(on) => format!("wait for {on:?}"),
        SpanKind::Request { model, bill, .. } => format!("request to {model} for {} tokens", bill.tokens.get()),
        SpanKind::Call { tool, .. } => format!("call of {tool}"),
        SpanKind::Restart { cause, .. } => format!("restart: {cause}"),
        SpanKind::Denial { name, reason, .. } => format!("denial of {name}: {reason}"),
        other => format!("{other:?}"),
    };
    format!(
        "{}..{} {what}",
        span.start.as_millis(),
        span.end.map(|end| end.as_millis().to_string()).unwrap_or_default()
    )
}
