//! The tools of MCP servers, over stdio and streamable HTTP.

mod arguments;
mod config;
mod connection;
mod error;
mod launch;
mod link;
mod process;
mod replies;
mod server;
mod tools;

use std::fmt;

use depute_messages::tool::Tool;
use futures_util::future::join_all;

pub use self::config::Config;
pub use self::error::{ConfigError, Warning};
use self::launch::Launch;
use self::server::Server;

/// Servers that are up, each on one connection for all sessions and runs.
///
/// They stop at [`close`](Self::close), or when this and all its tools are dropped, or with the process.
#[derive(Default)]
pub struct Servers {
    servers: Vec<Server>,
    tools: Vec<Tool>,
    warnings: Vec<Warning>,
}

impl Servers {
    /// Starts or reaches all the servers of `config` at once, with `${VAR}` from the environment.
    ///
    /// One that does not come up is left out, with a [warning](Self::warnings). On an error, none was started.
    pub async fn connect(config: &Config) -> Result<Self, ConfigError> {
        Self::connect_with(config, |name| std::env::var(name).ok()).await
    }

    /// As [`connect`](Self::connect), with the value of each `${VAR}` from `variable`.
    pub async fn connect_with(config: &Config, variable: impl Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        tools::check_prefixes(config.enabled().map(|(name, _)| name))?;
        let mut all = Self::default();
        let mut launches = Vec::new();
        for (name, entry) in config.enabled() {
            all.warnings.extend(
                entry
                    .unknown
                    .keys()
                    .map(|key| Warning::UnknownKey { server: name.to_owned(), key: key.escape_debug().to_string() }),
            );
            match entry.unsupported() {
                Some(why) => all.warnings.push(Warning::LeftOut { server: name.to_owned(), why }),
                None => launches.push((name, entry, Launch::new(name, entry, &variable)?)),
            }
        }
        let starts = launches.into_iter().map(async |(name, entry, launch)| {
            let left_out = |why| Warning::LeftOut { server: name.to_owned(), why };
            let (server, listed) = Server::start(launch).await.map_err(left_out)?;
            let unmatched = tools::unmatched(&server, entry, &listed);
            match tools::adopt(&server, entry, listed) {
                Ok(tools) => Ok((server, tools, unmatched)),
                Err(why) => {
                    server.close().await;
                    Err(left_out(why))
                }
            }
        });
        let starts: Vec<_> = starts.collect();
        for started in join_all(starts).await {
            match started {
                Ok((server, tools, unmatched)) => {
                    all.warnings.extend(unmatched);
                    all.servers.push(server);
                    all.tools.extend(tools);
                }
                Err(warning) => all.warnings.push(warning),
            }
        }
        Ok(all)
    }

    /// Their tools, named `mcp__<server>__<tool>`. Each is a write, unless its server or its entry says otherwise.
    pub fn tools(&self) -> Vec<Tool> {
        self.tools.clone()
    }

    /// The servers that were left out, and the keys and names that had no effect.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Ends each connection, and waits until its processes are gone. Later calls of the tools are refused.
    pub async fn close(&self) {
        join_all(self.servers.iter().map(Server::close)).await;
    }
}

impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Servers").field("tools", &self.tools).field("warnings", &self.warnings).finish_non_exhaustive()
    }
}
