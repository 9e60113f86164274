//! The command line. Doc comments here are the text of `--help`.

mod examples;
mod inbox;
mod journal;
mod stored;

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use depute::inbox::ItemKind;
use depute::{ClosingAnswer, Cost, ProblemKind, ReasoningEffort};
use serde::{Deserialize, Serialize};

pub(crate) use self::inbox::{InboxFlags, ItemFlags, SendFlags};
pub(crate) use self::journal::{
    JournalFlags, JournalSource, OneRunFlags, ReplayFlags, ResumeFlags, RunName, ShowFlags,
};
pub(crate) use self::stored::{DeleteFlags, PruneFlags, RunsFlags, UsageFlags};
use crate::nats::NatsSettings;
use crate::time::duration;

const EXIT_STATUSES: &str = "Exit status: 0 success, 1 error, 2 bad usage or configuration, 3 partial, 4 waiting, 5 --fail-on, 124 timeout, 130 interrupted or cancelled.";

/// Lets an LLM agent hand work to child agents, under a hard budget.
#[derive(Debug, Parser)]
#[command(name = "depute", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

impl Cli {
    /// Exits if the `arguments` are wrong, or ask for help.
    pub(crate) fn read(arguments: impl IntoIterator<Item = OsString>) -> Self {
        let mut command = Self::command().mut_subcommands(examples::added);
        let matches = command.try_get_matches_from_mut(arguments).unwrap_or_else(|error| error.exit());
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.format(&mut command).exit())
    }
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run a task, and print the answer and its bill
    #[command(after_help = EXIT_STATUSES)]
    Run(RunFlags),
    /// Give one task to a posture once for each line or file, under one budget, and write the results as JSON Lines
    #[command(after_help = EXIT_STATUSES)]
    #[command(mut_arg("posture", |flag| flag.help("The posture that gets each item")))]
    #[command(mut_arg("id", |flag| flag.help("The map's id: a UUID, or any name. If the journal has it, the map goes on")))]
    #[command(mut_arg("max_tokens", |flag| flag.help("The most tokens for the whole map [default: no limit, but 2000000 for each item]")))]
    #[command(mut_arg("max_delegations", |flag| flag.help("The most items and children of items [default: no limit, but 100 children for each item]")))]
    #[command(mut_arg("timeout", |flag| flag.help("How long the map may work [default: no limit, but 1h for each item]")))]
    #[command(mut_arg("compaction", |flag| flag.help("Whether to keep each request within the working size [default: on]")))]
    #[command(mut_arg("closing_answer", |flag| flag.help("Whether a session at a limit is asked what it found [default: early]")))]
    #[command(mut_arg("pause_on", |flag| flag.help("What to wait for, and exit with 4, besides more budget [default: approval,question,outage]")))]
    #[command(mut_arg("earlier", |flag| flag.hide(true).conflicts_with("input")), mut_arg("last", |flag| flag.hide(true)))]
    Map(MapFlags),
    /// Go on with a run that was interrupted or is waiting, with the settings that it started with
    #[command(after_help = EXIT_STATUSES)]
    Resume(ResumeFlags),
    /// List what runs are waiting for: approvals, answers, more budget, or a provider
    Inbox(InboxFlags),
    /// Allow a call that waits; for a budget or an outage, have the run try again
    Approve {
        #[command(flatten)]
        item: ItemFlags,
        /// All the arguments that the call is to have, in place of the model's
        #[arg(long, value_name = "JSON", value_parser = inbox::json_object)]
        arguments: Option<serde_json::Value>,
    },
    /// Refuse a call or a question; for a budget or an outage, have the run finish with what it has
    Deny {
        #[command(flatten)]
        item: ItemFlags,
        /// What the model is told
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        reason: String,
    },
    /// Answer a question
    Answer {
        #[command(flatten)]
        item: ItemFlags,
        /// The answer, in quotes
        #[arg(allow_negative_numbers = true)]
        text: String,
    },
    /// Send a message to a run that has not ended, which its model reads at its next turn
    Send(SendFlags),
    /// List the runs in the journal, the newest first
    Runs(RunsFlags),
    /// Add up the tokens and the cost of the runs in the journal
    Usage(UsageFlags),
    /// Print a run's tree, each bill and each transcript
    Show(ShowFlags),
    /// Print a whole run, with its attachments, as one JSON document that `replay` takes
    Export(OneRunFlags),
    /// Check an exported run against today's postures and limits; it needs no key, sends nothing and runs no tool
    #[command(
        after_help = "Exit status: 0 if each request would be the same, 1 with the first difference on stdout, and 2 for bad usage."
    )]
    Replay(ReplayFlags),
    /// End a run for good, whether another process has it or it was interrupted
    Cancel(OneRunFlags),
    /// Delete one run, or all with a label, with their attachments and what they set aside
    Delete(DeleteFlags),
    /// Delete old runs from the journal, interrupted ones too, but none that is waiting
    Prune(PruneFlags),
    /// Check posture files, and show what a run of them could do and spend; needs no model
    #[command(after_help = "Exit status: 0 if there are no errors, and else 2.")]
    Check(CheckFlags),
    /// Serve the delegate tool to an MCP client over stdio
    #[command(
        after_help = "The limits cover all calls together. The client takes the place of the root, and --writes ask denies."
    )]
    #[command(mut_arg("posture", |flag| flag.help("The posture whose routes the client gets [default: all routes]")))]
    #[command(mut_arg("timeout", |flag| flag.help("How long to serve [default: no limit, but 1h for each call]")))]
    #[command(mut_arg("drain", |flag| flag.hide(true)))]
    Mcp(ServeFlags),
    /// Run the children that other machines send to a pool
    #[command(after_help = "The limits apply to each job, within its parent's. --writes ask leaves each write to the \
                            host of the run. SIGINT or SIGTERM lets the jobs that it has end, and takes no more.")]
    #[command(mut_arg("posture", |flag| flag.hide(true)))]
    #[command(mut_arg("max_concurrency", |flag| flag.help("The most model requests at a time [default: --max-jobs]")))]
    #[command(mut_arg("drain", |flag| flag.hide(true)))]
    Worker(WorkerFlags),
    /// Write a starter depute.yaml and three postures; it replaces no file
    Init {
        /// Where to write them
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
    },
    /// Print a script that completes depute's commands and flags in a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

#[derive(Debug, Args)]
pub(crate) struct ServeFlags {
    /// Write each event of each call to this file as a line of JSON
    #[arg(long, value_name = "FILE", value_parser = not_stdout)]
    pub(crate) events: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) settings: Settings,
}

#[derive(Debug, Args)]
pub(crate) struct WorkerFlags {
    /// The pool to work for
    #[arg(long, value_name = "NAME")]
    pub(crate) pool: String,
    /// The most children of other machines at a time
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = positive::<usize>)]
    pub(crate) max_jobs: usize,
    #[command(flatten)]
    pub(crate) settings: Settings,
}

#[derive(Debug, Args)]
pub(crate) struct RunFlags {
    /// What to do, in quotes, or - to read it from stdin
    #[arg(value_parser = task)]
    pub(crate) task: String,
    /// A PNG, JPEG, GIF, WebP, PDF or text file to go with the task, or - for stdin; repeatable
    #[arg(long, value_name = "FILE")]
    pub(crate) attach: Vec<PathBuf>,
    /// A JSON Schema that the answer must match; with --json, the report has it parsed, as `answer`
    #[arg(long, value_name = "FILE")]
    pub(crate) output_schema: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) output: OutputFlags,
    #[command(flatten)]
    pub(crate) settings: Settings,
    #[command(flatten, next_help_heading = "Journal")]
    pub(crate) journal: JournalFlags,
}

#[derive(Debug, Args)]
pub(crate) struct MapFlags {
    #[command(flatten)]
    pub(crate) job: MapJob,
    /// A JSON Schema that each answer must match; each result then has it parsed, as `answer`
    #[arg(long, value_name = "FILE")]
    pub(crate) output_schema: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) report: OutputFlags,
    #[command(flatten)]
    pub(crate) settings: Settings,
    #[command(flatten, next_help_heading = "Journal")]
    pub(crate) journal: JournalFlags,
}

// What a map does. The journal keeps it, for `resume`.
#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub(crate) struct MapJob {
    /// What to do with each item, in quotes
    #[arg(value_parser = task)]
    pub(crate) task: String,
    /// A file with an item on each line, as JSON or plain text; - for stdin; or a glob in quotes, whose files are the items
    #[arg(long, value_name = "FILE|GLOB")]
    pub(crate) input: PathBuf,
    /// Where to write a line of JSON for each item, in place of what the file holds [default: stdout]
    #[arg(long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
    /// A last task, which can read all the results, and whose answer is the map's
    #[arg(long, value_name = "TASK", value_parser = task)]
    pub(crate) reduce: Option<String>,
    /// The posture that gets that task [default: --posture]
    #[arg(long, value_name = "NAME", requires = "reduce")]
    pub(crate) reduce_posture: Option<String>,
    /// With the --id of an earlier map: run the items that failed once more
    #[arg(long, requires = "id")]
    pub(crate) retry_failed: bool,
}

// How a run is reported. `run`, `map` and `resume` share these.
#[derive(Debug, Args)]
pub(crate) struct OutputFlags {
    /// Write each event to this file as a line of JSON; - is stdout, where the last event then has the answer
    #[arg(long, value_name = "FILE")]
    pub(crate) events: Option<PathBuf>,
    /// Print the whole report as one JSON object
    #[arg(long)]
    pub(crate) json: bool,
    /// Show no progress and no bill: only the result, warnings, errors and questions
    #[arg(long, short)]
    pub(crate) quiet: bool,
    /// Exit with 5 if the run succeeds, but has had such a problem: child, refusal, denial
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = problem_kind)]
    pub(crate) fail_on: Vec<ProblemKind>,
}

#[derive(Debug, Args)]
pub(crate) struct CheckFlags {
    /// Folders of posture files [default: those that `run` would load]
    #[arg(value_name = "DIR")]
    pub(crate) folders: Vec<PathBuf>,
    /// Print it all as one JSON object
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten, next_help_heading = "The run to check")]
    pub(crate) settings: Settings,
}

// Defaults are applied later and not by clap, so that the configuration file can come between.
#[derive(Clone, Debug, Default, Args)]
pub(crate) struct Settings {
    /// The posture of the root [default: a built-in coordinator]
    #[arg(long, value_name = "NAME")]
    pub(crate) posture: Option<String>,
    /// A folder of posture files; may be repeated [default: built-in specialists]
    #[arg(long, value_name = "DIR")]
    pub(crate) postures: Vec<PathBuf>,
    /// The model of each posture that names none, such as openai:gpt-6-luna [default: by the key that is set]
    #[arg(long, value_name = "PROVIDER:NAME")]
    pub(crate) model: Option<String>,
    /// Where that provider's API is, such as http://127.0.0.1:8080/v1
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<String>,
    /// The most output of one request, for postures that set none [default: 8192, or 32000 if the model reasons]
    #[arg(long, value_name = "N", value_parser = positive::<u64>)]
    pub(crate) max_output_tokens: Option<u64>,
    /// How much models reason, for postures that set none: none, minimal, low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL")]
    pub(crate) reasoning_effort: Option<ReasoningEffort>,
    /// Whether to keep each request within the working size [default: only to rescue a full window]
    #[arg(long, value_name = "on|off")]
    pub(crate) compaction: Option<Switch>,
    /// The input tokens that --compaction on keeps each request within [default: 32000]
    #[arg(long, value_name = "N", value_parser = positive::<u64>)]
    pub(crate) working_size: Option<u64>,
    /// Whether a session at a limit is asked what it found; early asks a turn before the budget ends [default: on]
    #[arg(long, value_name = "on|off|early")]
    pub(crate) closing_answer: Option<ClosingAnswer>,
    /// The most tokens that the whole tree may spend [default: 2000000]
    #[arg(long, value_name = "N", value_parser = positive::<u64>)]
    pub(crate) max_tokens: Option<u64>,
    /// The most US dollars that the whole tree may spend, such as 0.50 [default: no limit]
    #[arg(long, value_name = "USD", value_parser = cost, allow_negative_numbers = true)]
    pub(crate) max_cost: Option<Cost>,
    /// The most children that the whole tree may start [default: 100]
    #[arg(long, value_name = "N")]
    pub(crate) max_delegations: Option<u64>,
    /// How deep the tree may grow; the root is 0 [default: 3]
    #[arg(long, value_name = "N")]
    pub(crate) max_depth: Option<u32>,
    /// How long the run may take, such as 30s or 1m30s [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    pub(crate) timeout: Option<Duration>,
    /// The most model requests at a time [default: 16]
    #[arg(long, value_name = "N", value_parser = positive::<usize>)]
    pub(crate) max_concurrency: Option<usize>,
    /// How long to wait out an outage of a provider that has answered before; 0 gives up in seconds [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(crate) patience: Option<Duration>,
    /// How long a first SIGINT or SIGTERM lets what is in flight finish [default: 30s at a terminal, and else 0]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(crate) drain: Option<Duration>,
    /// What to wait for in the journal, and exit with 4, rather than go on without: approval, question, budget, outage
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    pub(crate) pause_on: Vec<ItemKind>,
    /// After how long an item that nobody has answered counts as denied, such as 2d [default: never]
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    pub(crate) item_expiry: Option<Duration>,
    /// The folder that the file tools are confined to [default: .]
    #[arg(long, value_name = "DIR")]
    pub(crate) workspace: Option<PathBuf>,
    /// Whether tools that change things may run; with no terminal, ask denies [default: ask]
    #[arg(long, value_name = "POLICY")]
    pub(crate) writes: Option<Writes>,
    /// Whether there is a run_command tool, which agent files call Bash; sandbox needs bubblewrap [default: off]
    #[arg(long, value_name = "MODE")]
    pub(crate) commands: Option<CommandMode>,
    /// Calls that run whatever --writes says, such as 'run_command(cargo test:*)' or 'write_file(docs/**)'; repeatable
    #[arg(long, value_name = "RULE")]
    pub(crate) allow: Vec<String>,
    /// Calls that never run, such as 'read_file(.env)', which also hides that file; repeatable
    #[arg(long, value_name = "RULE")]
    pub(crate) deny: Vec<String>,
    /// A file, such as AGENTS.md, to add to the system prompt of every session; repeatable
    #[arg(long, value_name = "FILE")]
    pub(crate) instructions: Vec<PathBuf>,
    /// A JSON file of MCP servers, {"mcpServers": {…}}, whose tools postures may call; repeatable
    #[arg(long, value_name = "FILE")]
    pub(crate) mcp_config: Vec<PathBuf>,
    /// The configuration file, which flags override [default: depute.yaml, if there is one]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) nats: NatsSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Writes {
    Deny,
    Ask,
    Allow,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CommandMode {
    #[default]
    #[serde(alias = "false")]
    Off,
    Sandbox,
    Unsandboxed,
}

/// `on` or `off`, in a flag or a file, with or without quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub(crate) enum Switch {
    On,
    Off,
}

impl FromStr for Switch {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        match word.trim().to_ascii_lowercase().as_str() {
            "on" | "true" | "yes" => Ok(Self::On),
            "off" | "false" | "no" => Ok(Self::Off),
            _ => Err("expected on or off"),
        }
    }
}

impl TryFrom<String> for Switch {
    type Error = &'static str;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        word.parse()
    }
}

/// The script that completes these flags in `shell`.
pub(crate) fn completions(shell: Shell) -> String {
    // Not straight to stdout, since clap_complete panics if that is a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "depute", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

fn not_stdout(text: &str) -> Result<PathBuf, &'static str> {
    if text == "-" { Err("stdout is the MCP client's; name a file") } else { Ok(text.into()) }
}

fn task(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("the task is empty; say what to do") } else { Ok(text.to_owned()) }
}

pub(crate) fn problem_kind(text: &str) -> Result<ProblemKind, &'static str> {
    serde_json::from_value(text.trim().to_lowercase().into()).map_err(|_| "expected child, refusal or denial")
}

fn positive<T: FromStr + Default + PartialEq>(text: &str) -> Result<T, &'static str> {
    text.parse().ok().filter(|number| *number != T::default()).ok_or("expected a whole number from 1 up")
}

fn cost(text: &str) -> Result<Cost, String> {
    match text.parse::<Cost>() {
        Ok(cost) if cost.micros() == 0 => {
            Err("no request can be paid for with nothing; give more, such as 0.50".into())
        }
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|time| !time.is_zero()).ok_or("no run can finish in no time; give more, such as 30s")
}
