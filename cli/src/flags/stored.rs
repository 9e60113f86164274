//! The flags of the commands that concern many stored runs. Doc comments here are the text of `--help`.

use std::time::{Duration, SystemTime};

use clap::Args;
use depute::Status;
use depute::journal::{Filter, GroupBy, RunState};

use super::journal::name;
use super::{JournalSource, RunName, positive};

#[derive(Debug, Args)]
#[command(next_help_heading = "Which runs")]
pub(crate) struct FilterFlags {
    /// Only those with this label; repeatable, and all must match
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    /// Only those with this posture at their root
    #[arg(long, value_name = "NAME")]
    posture: Option<String>,
    /// Only those that are running, interrupted or waiting, or ended as success, partial, error, timeout or cancelled
    #[arg(long, value_name = "STATUS", value_parser = standing)]
    status: Option<Standing>,
    /// Only those that started at this time or later: 2026-03-01, 2026-03-01T12:00:00Z, or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<SystemTime>,
    /// Only those that started before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<SystemTime>,
}

/// What the column STATUS of `depute runs` says.
#[derive(Clone, Copy, Debug)]
enum Standing {
    State(RunState),
    Ended(Status),
}

impl From<FilterFlags> for Filter {
    fn from(flags: FilterFlags) -> Self {
        let mut filter = Self::default();
        (filter.labels, filter.posture, filter.since, filter.until) =
            (flags.label, flags.posture, flags.since, flags.until);
        match flags.status {
            Some(Standing::State(state)) => filter.query.state = Some(state),
            Some(Standing::Ended(status)) => filter.status = Some(status),
            None => {}
        }
        filter
    }
}

#[derive(Debug, Args)]
pub(crate) struct RunsFlags {
    #[command(flatten)]
    pub(crate) source: JournalSource,
    /// List only the newest N
    #[arg(long, value_name = "N", value_parser = positive::<usize>)]
    pub(crate) limit: Option<usize>,
    /// List only those that started before this run, such as the last of the page before
    #[arg(long, value_name = "RUN_ID", value_parser = name)]
    pub(crate) before: Option<RunName>,
    /// Print them as one JSON array
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) filter: FilterFlags,
}

#[derive(Debug, Args)]
pub(crate) struct UsageFlags {
    #[command(flatten)]
    pub(crate) source: JournalSource,
    /// What to add up by: posture, model, day (in UTC), or label:KEY
    #[arg(long, value_name = "GROUP", value_parser = group, default_value = "posture")]
    pub(crate) by: GroupBy,
    /// Print the groups as one JSON array
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) filter: FilterFlags,
}

#[derive(Debug, Args)]
pub(crate) struct DeleteFlags {
    /// The run's id, the start of it, or the name that --id gave it
    #[arg(value_name = "RUN_ID", value_parser = name, required_unless_present = "label", conflicts_with = "FilterFlags")]
    pub(crate) run: Option<RunName>,
    #[command(flatten)]
    pub(crate) source: JournalSource,
    #[command(flatten)]
    pub(crate) filter: FilterFlags,
}

#[derive(Debug, Args)]
pub(crate) struct PruneFlags {
    /// How long a run must have done nothing, such as 30d or 12h
    #[arg(long, value_name = "TIME", value_parser = age)]
    pub(crate) older_than: Duration,
    #[command(flatten)]
    pub(crate) source: JournalSource,
}

pub(super) fn label(text: &str) -> Result<(String, String), &'static str> {
    // An unset shell variable must not put the runs of all tenants under one label.
    let pair = text.split_once('=').filter(|(key, value)| !key.is_empty() && !value.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE, such as tenant=acme")
}

fn standing(text: &str) -> Result<Standing, &'static str> {
    match &*text.to_lowercase() {
        "running" => Ok(Standing::State(RunState::Running)),
        "interrupted" => Ok(Standing::State(RunState::Interrupted)),
        "waiting" => Ok(Standing::State(RunState::Waiting)),
        "finished" => Ok(Standing::State(RunState::Finished)),
        word => serde_json::from_value(word.into()).map(Standing::Ended).map_err(
            |_| "expected running, interrupted, waiting, finished, success, partial, error, timeout or cancelled",
        ),
    }
}

fn group(text: &str) -> Result<GroupBy, &'static str> {
    match (&*text.to_lowercase(), text.split_once([':', '='])) {
        ("posture", _) => Ok(GroupBy::Posture),
        ("model", _) => Ok(GroupBy::Model),
        ("day", _) => Ok(GroupBy::Day),
        (_, Some((word, key))) if word.eq_ignore_ascii_case("label") && !key.is_empty() => {
            Ok(GroupBy::Label(key.to_owned()))
        }
        _ => Err("expected posture, model, day, or a label's key as in label:tenant"),
    }
}

fn moment(text: &str) -> Result<SystemTime, &'static str> {
    let date = humantime::parse_rfc3339_weak(text).or_else(|_| humantime::parse_rfc3339(&format!("{text}T00:00:00Z")));
    let ago = || SystemTime::now().checked_sub(age(text).ok()?);
    date.ok()
        .or_else(ago)
        .ok_or("expected a time in UTC, such as 2026-03-01 or 2026-03-01T12:00:00Z, or an age such as 7d")
}

/// A bare number is refused: who means 30 days must not lose all but the last 30 seconds.
fn age(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text.trim()).map_err(|_| "expected a number with its unit, such as 30d or 12h")
}
