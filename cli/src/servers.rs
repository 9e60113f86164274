//! The MCP servers whose tools a run may call.

use depute::mcp::{self, Servers};

use crate::config::Config;
use crate::exit::SetupError;

pub(crate) async fn connect(config: &Config) -> Result<Servers, SetupError> {
    let Some(file) = &config.mcp_config else { return Ok(Servers::default()) };
    Ok(Servers::connect(&mcp::Config::load(file)?).await?)
}
