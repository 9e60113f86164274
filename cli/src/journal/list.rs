//! `depute runs`: the runs of a journal, the newest first.

use depute::journal::{Query, RunState, RunSummary};
use serde_json::{Value, json};

use crate::exit::{Exit, SetupError};
use crate::flags::RunsFlags;
use crate::print;

const MAX_TASK_CHARACTERS: usize = 50;

pub(crate) async fn runs(flags: RunsFlags) -> Result<Exit, SetupError> {
    let mut runs = Vec::new();
    if !flags.source.location()?.is_unused() {
        let journal = flags.source.open(None).await?.journal;
        runs = journal.runs(flags.limit.into_iter().fold(Query::default(), Query::limit)).await?;
        // Only the records have the bill of a run that has not ended. One that is damaged must not hide the others.
        for run in runs.iter_mut().filter(|run| !matches!(run.state, RunState::Finished | RunState::Waiting)) {
            run.usage = journal.read(run.id).await.ok().flatten().map(|stored| stored.report.usage);
        }
    }
    if runs.is_empty() && !flags.json {
        print::note("there are no runs");
        return Ok(Exit::Success);
    }
    let printed =
        if flags.json { print::json(&Vec::from_iter(runs.iter().map(as_json))) } else { print::page(table(&runs)) };
    Ok(Exit::after(printed))
}

/// How a run ended, or why it has not.
pub(crate) fn state_text(run: &RunSummary) -> String {
    match (run.state, run.status) {
        (RunState::Running, _) => "running".to_owned(),
        (RunState::Interrupted, _) => "interrupted".to_owned(),
        (RunState::Waiting, _) => "waiting".to_owned(),
        (_, status) => status.map_or_else(|| "finished".to_owned(), |status| status.to_string()),
    }
}

fn as_json(run: &RunSummary) -> Value {
    json!({
        "run_id": run.id,
        "state": run.state,
        "status": run.status,
        "started": print::moment(run.created),
        "posture": run.posture,
        "task": run.task,
        "usage": run.usage,
    })
}

fn table(runs: &[RunSummary]) -> String {
    let row = |run: &RunSummary| {
        let tokens = run.usage.map_or_else(|| "?".to_owned(), |usage| usage.tokens.to_string());
        let task = run.task.split_whitespace().collect::<Vec<_>>().join(" ");
        let more = if task.chars().count() > MAX_TASK_CHARACTERS { "…" } else { "" };
        let (posture, task) = (print::one_line(&run.posture), format!("{task:.MAX_TASK_CHARACTERS$}{more}"));
        [run.id.to_string(), print::moment(run.created), state_text(run), tokens, posture, task]
    };
    let head = ["RUN", "STARTED", "STATUS", "TOKENS", "POSTURE", "TASK"].map(str::to_owned);
    let rows: Vec<_> = std::iter::once(head).chain(runs.iter().map(row)).collect();
    let width = rows.iter().map(|row| row[4].chars().count()).max().unwrap_or(0).min(40);
    let line = |[id, started, status, tokens, posture, task]: [String; 6]| {
        format!("{id:36}  {started:20}  {status:11} {tokens:>8}  {posture:width$}  {task}\n")
    };
    rows.into_iter().map(line).collect()
}
