//! The flags that concern the journal. Doc comments here are the text of `--help`.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use depute::{Cost, RunId};

use super::stored::label;
use super::{OutputFlags, cost, positive, timeout};
use crate::time::duration;

// Not parsed by clap, whose errors would repeat a password.
#[derive(Debug, Args)]
pub(crate) struct JournalSource {
    /// The journal: a SQLite file, or a postgres:// URL [default: depute/journal.db in your data folder]
    #[arg(long, value_name = "FILE|URL")]
    pub(crate) journal: Option<OsString>,
    /// A configuration file that names the journal
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct JournalFlags {
    /// The journal: a SQLite file, or a postgres:// URL [default: depute/journal.db in your data folder]
    #[arg(long, value_name = "FILE|URL")]
    pub(crate) journal: Option<OsString>,
    /// Keep no journal, so that the run leaves no record and cannot be resumed
    #[arg(long, conflicts_with_all = ["journal", "id", "earlier", "lease", "label"])]
    pub(crate) no_journal: bool,
    /// The run's id: a UUID, or any name. If the journal has it, nothing new starts, and that run's report is given
    #[arg(long, value_name = "RUN_ID", value_parser = name)]
    pub(crate) id: Option<RunName>,
    /// A label to find, bill and delete it by, such as tenant=acme; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    pub(crate) label: Vec<(String, String)>,
    /// Go on from the conversation of this run, which has ended, with its settings and a new budget; --posture hands it over
    #[arg(long = "continue", value_name = "RUN_ID", value_parser = name)]
    pub(crate) earlier: Option<Option<RunName>>,
    /// With --continue and no id: the run that started last
    #[arg(long, requires = "earlier")]
    pub(crate) last: bool,
    /// In PostgreSQL, how long this process may be silent before it loses the run [default: 15s]
    #[arg(long, value_name = "TIME", value_parser = lease)]
    pub(crate) lease: Option<Duration>,
}

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
pub(crate) struct RunSelector {
    /// The run's id, the start of it, or the name that --id gave it
    #[arg(value_name = "RUN_ID", value_parser = name)]
    pub(crate) run: Option<RunName>,
    /// The run that started last
    #[arg(long)]
    last: bool,
}

#[derive(Debug, Args)]
pub(crate) struct ResumeFlags {
    #[command(flatten)]
    pub(crate) which: RunSelector,
    #[command(flatten)]
    pub(crate) source: JournalSource,
    /// The interrupted write with this key did happen, and the model is to read this result; may be repeated
    #[arg(long, value_name = "KEY=RESULT", value_parser = outcome)]
    pub(crate) happened: Vec<(String, String)>,
    /// The interrupted write with this key did not happen, and is to run; may be repeated
    #[arg(long, value_name = "KEY")]
    pub(crate) rerun: Vec<String>,
    /// A new total of tokens for the whole tree, with what it has spent [default: as the run had]
    #[arg(long, value_name = "N", value_parser = positive::<u64>)]
    pub(crate) max_tokens: Option<u64>,
    /// A new total of US dollars [default: as the run had]
    #[arg(long, value_name = "USD", value_parser = cost, allow_negative_numbers = true)]
    pub(crate) max_cost: Option<Cost>,
    /// A new total of children [default: as the run had]
    #[arg(long, value_name = "N")]
    pub(crate) max_delegations: Option<u64>,
    /// A new total of tool calls, for a root whose posture limits them [default: as the run had]
    #[arg(long, value_name = "N")]
    pub(crate) max_tool_calls: Option<u64>,
    /// A new total of running time [default: as the run had]
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    pub(crate) timeout: Option<Duration>,
    /// Where the provider's API is, if it has moved or its URL has credentials, which are not stored
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<String>,
    /// Where NATS is, if it has moved or its URL has credentials, which are not stored
    #[arg(long, value_name = "URL")]
    pub(crate) nats: Option<String>,
    /// How long to wait out an outage of a provider [default: as the run started]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(crate) patience: Option<Duration>,
    /// How long a first SIGINT or SIGTERM lets what is in flight finish [default: as the run started]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(crate) drain: Option<Duration>,
    /// In PostgreSQL, how long this process may be silent before it loses the run [default: 15s]
    #[arg(long, value_name = "TIME", value_parser = lease)]
    pub(crate) lease: Option<Duration>,
    #[command(flatten)]
    pub(crate) output: OutputFlags,
}

#[derive(Debug, Args)]
pub(crate) struct ShowFlags {
    #[command(flatten)]
    pub(crate) which: RunSelector,
    #[command(flatten)]
    pub(crate) source: JournalSource,
    /// Show this item of a map, by its index
    #[arg(long, value_name = "INDEX")]
    pub(crate) item: Option<u64>,
    /// Print it all as one JSON object
    #[arg(long)]
    pub(crate) json: bool,
    /// Write it to this file as a web page with a timeline, which loads nothing else; - is stdout
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    pub(crate) html: Option<PathBuf>,
    /// Print only the text that this handle of the run stands for
    #[arg(long, value_name = "HANDLE", conflicts_with_all = ["json", "html"])]
    pub(crate) handle: Option<depute::ResultHandle>,
}

#[derive(Debug, Args)]
pub(crate) struct OneRunFlags {
    #[command(flatten)]
    pub(crate) which: RunSelector,
    #[command(flatten)]
    pub(crate) source: JournalSource,
}

#[derive(Debug, Args)]
pub(crate) struct ReplayFlags {
    /// What `depute export` printed, or - for stdin
    pub(crate) file: PathBuf,
    /// A folder of today's posture files; may be repeated [default: the postures that the run had]
    #[arg(long, value_name = "DIR")]
    pub(crate) postures: Vec<PathBuf>,
    /// A file to add to every system prompt; repeatable [default: the run's own]
    #[arg(long, value_name = "FILE")]
    pub(crate) instructions: Vec<PathBuf>,
    /// Calls that are not to run, besides those that the run denied; repeatable
    #[arg(long, value_name = "RULE")]
    pub(crate) deny: Vec<String>,
    /// Show where the run would have stopped with so many tokens
    #[arg(long, value_name = "N", value_parser = positive::<u64>)]
    pub(crate) max_tokens: Option<u64>,
    /// Or with so many US dollars
    #[arg(long, value_name = "USD", value_parser = cost, allow_negative_numbers = true)]
    pub(crate) max_cost: Option<Cost>,
    /// Or with so many children
    #[arg(long, value_name = "N")]
    pub(crate) max_delegations: Option<u64>,
    /// Or with a tree so deep
    #[arg(long, value_name = "N")]
    pub(crate) max_depth: Option<u32>,
}

/// A run as the user named it: by its id, or by a name from which its id follows.
#[derive(Clone, Debug)]
pub(crate) struct RunName {
    pub(crate) id: RunId,
    typed: String,
}

impl RunName {
    /// What was typed, unless that is the id itself.
    pub(crate) fn key(&self) -> Option<&str> {
        self.typed.parse::<RunId>().is_err().then_some(&self.typed)
    }
}

impl fmt::Display for RunName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.typed)
    }
}

pub(super) fn name(text: &str) -> Result<RunName, &'static str> {
    // An unset shell variable must not make all runs one.
    if text.trim().is_empty() {
        return Err("it is empty; give a run's id, or a name");
    }
    Ok(RunName { id: text.parse().unwrap_or_else(|_| RunId::from_key(text)), typed: text.to_owned() })
}

fn outcome(text: &str) -> Result<(String, String), &'static str> {
    let (key, result) = text.split_once('=').ok_or("expected KEY=RESULT; `depute show` gives the keys")?;
    Ok((key.to_owned(), result.to_owned()))
}

fn lease(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|time| (1..=86_400).contains(&time.as_secs())).ok_or("expected a time from 1s to 1d")
}
