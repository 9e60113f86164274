//! `depute runs`: the runs of a journal, the newest first.

use depute::journal::{Filter, RunState, RunSummary};
use serde_json::{Value, json};

use crate::exit::{Exit, SetupError};
use crate::flags::RunsFlags;
use crate::{print, table};

const MAX_TASK_CHARACTERS: usize = 50;

pub(crate) async fn runs(flags: RunsFlags) -> Result<Exit, SetupError> {
    let mut runs = Vec::new();
    if let Some(opened) = flags.source.open_if_used().await? {
        let (journal, mut filter) = (&opened.journal, Filter::from(flags.filter));
        filter.query.limit = flags.limit;
        if let Some(name) = &flags.before {
            filter.query.before = Some(opened.id_of(name).await?);
        }
        runs = journal.find(filter).await?;
        // Only the records have the bill of a run that has not ended. One that is damaged must not hide the others.
        for run in runs.iter_mut().filter(|run| !matches!(run.state, RunState::Finished | RunState::Waiting)) {
            let report = journal.read(run.id).await.ok().flatten().map(|stored| stored.report);
            (run.usage, run.items) = report.map_or((None, run.items), |report| (Some(report.usage), report.items));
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
        "name": run.name,
        "labels": run.labels,
        "items": run.items,
    })
}

fn table(runs: &[RunSummary]) -> String {
    let row = |run: &RunSummary| {
        let tokens = run.usage.map_or_else(|| "?".to_owned(), |usage| usage.tokens.to_string());
        let task = run.task.split_whitespace().collect::<Vec<_>>().join(" ");
        let more = if task.chars().count() > MAX_TASK_CHARACTERS { "…" } else { "" };
        let labels = Vec::from_iter(run.labels.iter().map(|(key, value)| format!("{key}={value}"))).join(",");
        let (name, task) = (run.name.clone().unwrap_or_default(), format!("{task:.MAX_TASK_CHARACTERS$}{more}"));
        let posture = format!("{}{}", run.posture, if run.items.is_some() { " (map)" } else { "" });
        [run.id.to_string(), print::moment(run.created), state_text(run), tokens, posture, name, labels, task]
    };
    table::of(["RUN", "STARTED", "STATUS", "TOKENS", "POSTURE", "NAME", "LABELS", "TASK"], 3..4, runs.iter().map(row))
}
