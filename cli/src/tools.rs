//! The tools of a run, and the rules of `--allow` and `--deny` for them.

use std::path::Path;

use depute::inbox::ItemKind;
use depute::{CapabilitySet, Commands, Tool, Workspace, mcp};

use crate::config::{Config, Mode};
use crate::exit::SetupError;
use crate::findings::Finding;
use crate::flags::CommandMode;
use crate::{print, question};

pub(crate) const RUN_COMMAND: &str = "run_command";

/// Every tool. The `journal` is hidden from them.
pub(crate) async fn all(
    config: &Config,
    servers: &mcp::Servers,
    journal: Option<&Path>,
) -> Result<Vec<Tool>, SetupError> {
    let folder = config.workspace();
    let unopened = |error| SetupError::Workspace(folder.to_owned(), error);
    let protected = config.sandbox.protect.iter().map(std::path::absolute).collect::<Result<Vec<_>, _>>();
    let workspace = Workspace::open_without(folder, journal.as_slice()).map_err(unopened)?;
    let mut workspace = workspace.protect(protected.map_err(unopened)?);
    if config.commands() != CommandMode::Off {
        // Or the file tools would be a way to plant what the sandbox forbids.
        workspace = workspace.protect_git();
    }
    let mut tools = workspace.tools();
    tools.extend(run_command(config, &workspace).await?);
    tools.extend(servers.tools());
    // The host of a job decides whether its question waits.
    let may_wait = config.pause_on.contains(&ItemKind::Question) || config.mode == Mode::Worker;
    tools.push(question::tool(config.mode == Mode::Host, may_wait));
    Ok(tools)
}

async fn run_command(config: &Config, workspace: &Workspace) -> Result<Option<Tool>, SetupError> {
    let sandbox = &config.sandbox;
    let mut commands = match config.commands() {
        CommandMode::Off => return Ok(None),
        CommandMode::Sandbox => Commands::sandboxed(workspace).network(sandbox.network),
        CommandMode::Unsandboxed => {
            print::warning(
                "commands run with no sandbox: each can do all that you can, whatever its posture and the rules on \
                 files say, such as read your keys and the journal, change any file, and use the network",
            );
            Commands::unsandboxed(workspace)
        }
    };
    commands = sandbox.read.iter().fold(commands, Commands::read);
    commands = sandbox.write.iter().fold(commands, Commands::write);
    commands = sandbox.max_concurrency.into_iter().fold(commands, Commands::max_concurrency);
    commands =
        sandbox.timeout.iter().map(|time| time.0).filter(|time| !time.is_zero()).fold(commands, Commands::timeout);
    for (name, value) in sandbox.env.iter().filter_map(|name| Some((name, std::env::var_os(name)?))) {
        commands = commands.env(name, value);
    }
    Ok(Some(commands.tool().await?))
}

/// The `given` rules of `flag`, by the names that the `tools` have here. A misspelt denial must not pass for one that holds.
pub(crate) fn rules(flag: &str, given: &[String], tools: &[String], config: &Config) -> Result<Vec<String>, Finding> {
    let loader = config.loader();
    let rules: Vec<String> = given.iter().flat_map(|rule| loader.translate(rule)).collect();
    let is_known = |rule: &&String| {
        let name = rule.split('(').next().unwrap_or_default().trim();
        // A server may be down, and only its workers know what a pool has.
        let may_be_elsewhere = name == RUN_COMMAND || name.starts_with("mcp__") || !config.nats.is_unset();
        may_be_elsewhere || tools.iter().any(|tool| CapabilitySet::from([name]).covers(tool))
    };
    match rules.iter().find(|rule| !is_known(rule)) {
        Some(rule) => {
            Err(Finding::new("", format_args!("{flag} `{rule}` names no tool; the tools are {}", tools.join(", "))))
        }
        None => Ok(rules),
    }
}
