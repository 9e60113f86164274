//! The MCP servers whose tools a run may call.

use depute::mcp::{self, Servers};

use crate::config::Config;
use crate::exit::SetupError;
use crate::print;

pub(crate) async fn connect(config: &Config) -> Result<Servers, SetupError> {
    let Some(file) = &config.mcp_config else { return Ok(Servers::default()) };
    let servers = Servers::connect(&mcp::Config::load(file)?).await?;
    servers.warnings().iter().for_each(print::warning);
    Ok(servers)
}
