//! The MCP servers whose tools a run may call.

use std::cell::{Cell, OnceCell};
use std::time::Duration;

use depute::Budget;
use depute::mcp;
use tokio::time::{Instant, timeout};

use crate::config::Config;
use crate::exit::SetupError;

/// Those of one command. `main` owns them, so that they are closed however the command ends.
#[derive(Default)]
pub(crate) struct Servers {
    started: OnceCell<mcp::Servers>,
    took: Cell<Duration>,
}

impl Servers {
    /// Starts them, within the time limit of `config`.
    pub(crate) async fn connect(&self, config: &Config) -> Result<&mcp::Servers, SetupError> {
        if config.mcp_config.0.is_empty() {
            return Ok(self.started.get_or_init(Default::default));
        }
        let (start, limit) = (Instant::now(), config.budget().timeout.unwrap_or(Duration::MAX));
        let files = config.mcp_config.0.iter().map(mcp::Config::load).collect::<Result<Vec<_>, _>>()?;
        let listed = files.into_iter().fold(mcp::Config::default(), mcp::Config::merge).workspace(config.workspace());
        let listed = config.mcp_folder.iter().fold(listed, mcp::Config::started_in);
        let connected = timeout(limit, mcp::Servers::connect(&listed)).await;
        let servers = connected.map_err(|_| SetupError::SlowServers)??;
        self.took.set(start.elapsed());
        Ok(self.started.get_or_init(|| servers))
    }

    /// `budget`, less the time that they took to start.
    pub(crate) fn rest_of(&self, mut budget: Budget) -> Budget {
        budget.timeout = budget.timeout.map(|limit| limit.saturating_sub(self.took.get()));
        budget
    }

    pub(crate) async fn close(&self) {
        if let Some(servers) = self.started.get() {
            servers.close().await;
        }
    }
}
