//! The tools of a runtime: Python functions, the file tools, and those of MCP servers.

use std::path::{Path, PathBuf};

use depute::{Commands, Effect, Tool, ToolError, Workspace, mcp};
use serde::Deserialize;
use serde_json::Value;

use crate::call::{Function, Raised, Scope};
use crate::failure::{Failure, Result};
use crate::wire::{Limits, Seconds, set};

#[derive(Deserialize)]
pub(crate) struct FunctionSpec {
    function: Function,
    name: String,
    description: String,
    parameters: Value,
    effect: Effect,
    timeout: Option<Seconds>,
    max_concurrency: Option<usize>,
    price: Option<Limits>,
}

impl FunctionSpec {
    pub(crate) fn tool(&self) -> Tool {
        let function = self.function;
        let run = move |arguments: Value, caller: depute::Caller| async move {
            let result = Scope::call_for(&caller, function, arguments, None).result::<String>().await;
            result.map_err(|Raised { kind, message }| match &*kind {
                "veto" => ToolError::rejected(message),
                "pending" => ToolError::pending(message),
                "lost" => ToolError::unanswered(message),
                _ => message.into(),
            })
        };
        let mut tool = Tool::with_caller(&self.name, &self.description, run)
            .parameters(self.parameters.clone())
            .effect(self.effect);
        set!(tool: timeout(self.timeout.map(|it| it.0)), max_concurrency(self.max_concurrency), price(self.price));
        tool
    }
}

#[derive(Deserialize)]
pub(crate) struct WorkspaceSpec {
    path: PathBuf,
    protect: Vec<PathBuf>,
    commands: CommandMode,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum CommandMode {
    Off,
    Sandbox,
    Unsandboxed,
}

impl WorkspaceSpec {
    /// The `journal` is hidden from them, and commands cannot change the `postures`.
    pub(crate) async fn tools(&self, journal: Option<&Path>, postures: &[PathBuf]) -> Result<Vec<Tool>> {
        let unopened =
            |error| Failure::config(format_args!("cannot open the workspace {}: {error}", self.path.display()));
        let mut workspace =
            Workspace::open_without(&self.path, journal.as_slice()).map_err(unopened)?.protect(&self.protect);
        if self.commands != CommandMode::Off {
            workspace = workspace.protect_git().protect(postures);
        }
        let mut tools = workspace.tools();
        match self.commands {
            CommandMode::Off => {}
            CommandMode::Sandbox => tools.push(Commands::sandboxed(&workspace).tool().await?),
            CommandMode::Unsandboxed => tools.push(Commands::unsandboxed(&workspace).tool().await?),
        }
        Ok(tools)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ServersSpec {
    File(PathBuf),
    Config(mcp::Config),
}

impl ServersSpec {
    pub(crate) async fn connect(&self) -> Result<mcp::Servers> {
        let servers = match self {
            Self::File(file) => mcp::Servers::connect(&mcp::Config::load(file)?).await?,
            Self::Config(config) => mcp::Servers::connect(config).await?,
        };
        servers.warnings().iter().for_each(|warning| tracing::warn!(target: "depute", "{warning}"));
        Ok(servers)
    }
}
