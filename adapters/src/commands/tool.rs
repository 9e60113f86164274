//! The tool itself: what a model is told of it, what a call counts as, and its result.

use std::sync::Arc;
use std::time::Duration;

use depute_messages::Caller;
use depute_messages::rule::{Access, Place, Rules, Scoping};
use depute_messages::tool::{Effect, Parts, Returned, Tool, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::bubblewrap::Sandbox;
use super::process::{self, End, Launch};
use super::{Commands, rules, writable};

const NAME: &str = "run_command";
/// Linux takes 128 KiB in one argument.
const MAX_COMMAND_BYTES: usize = 100 << 10;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    command: String,
    #[serde(default)]
    timeout_seconds: f64,
}

struct RunCommand {
    commands: Commands,
    sandbox: Option<Sandbox>,
}

pub(super) fn new(commands: Commands, sandbox: Option<Sandbox>) -> Tool {
    let mut description = format!(
        "Runs a shell command in the top folder, and returns its exit status, stdout and stderr. It is stopped after {} \
         seconds by default, and nothing that it starts outlives it.",
        commands.timeout.as_secs()
    );
    if sandbox.is_some() {
        description += " Changes to files that you could not make with your other tools are thrown away when it ends.";
        description += if commands.network { "" } else { " There is no network." };
    }
    let (at_once, own) = (commands.max_concurrency, Arc::new(RunCommand { commands, sandbox }));
    let tool = Tool::with_state(NAME, &description, own.clone(), run).max_concurrency(at_once);
    Tool::from_parts(Parts { scoping: Some(own), shows_ends: true, ..tool.into_parts() })
}

async fn run(Arguments { command, timeout_seconds }: Arguments, caller: Caller, own: Arc<RunCommand>) -> Returned {
    if command.trim().is_empty() || command.len() > MAX_COMMAND_BYTES {
        return Err(ToolError::rejected("give a command of up to 100 KiB; put a longer script in a file"));
    }
    let (usual, access) = (own.commands.timeout, caller.access());
    let asked = (timeout_seconds > 0.0).then(|| Duration::try_from_secs_f64(timeout_seconds).unwrap_or(Duration::MAX));
    let limit = asked.unwrap_or(usual).min(usual.saturating_mul(10));
    // To plan the mounts may take a walk through the workspace.
    let launch = tokio::task::spawn_blocking(move || match &own.sandbox {
        Some(sandbox) => sandbox.prepare(&own.commands, &access, &command),
        None => Ok(Launch::unsandboxed(&own.commands, &command)),
    });
    let not_started = |error| ToolError::rejected(format_args!("the command could not be started: {error}"));
    let launch = launch.await.map_err(Into::into).flatten().map_err(not_started)?;
    let (end, output) = process::run(launch, limit, || caller.is_stopping()).await.map_err(not_started)?;
    match end {
        End::Exited(status) => Ok(format!("exit status {status}\n{output}")),
        End::TimedOut => Err(format!("the command timed out after {limit:?}, and was stopped\n{output}").into()),
        End::Stopped => Err(ToolError::unanswered("the command was stopped")),
    }
}

fn command_in(arguments: &Value) -> &str {
    arguments["command"].as_str().unwrap_or_default()
}

impl RunCommand {
    fn changes_files(&self, access: &Access) -> bool {
        self.sandbox.is_none() || writable::writes_files(access)
    }
}

impl Scoping for RunCommand {
    fn check(&self, scope: &str) -> Result<(), String> {
        rules::check(scope)
    }

    fn is_within(&self, arguments: &Value, scopes: &[&str]) -> bool {
        let command = command_in(arguments);
        command.len() <= MAX_COMMAND_BYTES && rules::allow(scopes, command)
    }

    fn denial(&self, arguments: &Value, rules: &Rules) -> Option<String> {
        let command = Some(command_in(arguments)).filter(|command| command.len() <= MAX_COMMAND_BYTES)?;
        rules::denying(rules.denials_of(NAME).flatten(), command).map(|scope| format!("{NAME}({scope})"))
    }

    fn advice(&self) -> &'static str {
        "; each part of a command must be one of those, with no variable, substitution or redirection, not even 2>&1"
    }

    fn place(&self, _: &Value, access: &Access) -> Option<Place> {
        let path = self.commands.workspace.root.real().to_owned();
        Some(Place { path, changes: self.changes_files(access) })
    }

    fn effect(&self, access: &Access) -> Option<Effect> {
        (!self.changes_files(access) && !writable::has_network(&self.commands, access)).then_some(Effect::Read)
    }
}
