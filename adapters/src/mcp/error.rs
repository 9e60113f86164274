//! What can be wrong with a list of servers. No message holds the value of a variable.

use std::path::PathBuf;

/// Why no server was started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The file cannot be read as a list of servers.
    #[error("{}: {why}", file.display())]
    #[non_exhaustive]
    File {
        /// The file.
        file: PathBuf,
        /// What is wrong, and where.
        why: String,
    },
    /// An entry does not say how to reach its server, or names a variable that is not set.
    #[error("the MCP server `{}`: {why}", server.escape_debug())]
    #[non_exhaustive]
    Entry {
        /// The entry's name.
        server: String,
        /// What is wrong.
        why: String,
    },
}

/// What does not work as its entry asks. The other servers are not affected.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Warning {
    /// The server did not come up, so it has no tools.
    #[error("the MCP server `{}` is left out: {why}", server.escape_debug())]
    #[non_exhaustive]
    LeftOut {
        /// The entry's name.
        server: String,
        /// The cause.
        why: String,
    },
    /// `includeTools` or `excludeTools` names tools that the server does not list.
    #[error("the MCP server `{}`: {why}", server.escape_debug())]
    #[non_exhaustive]
    UnknownTools {
        /// The entry's name.
        server: String,
        /// The names, and those that it lists.
        why: String,
    },
    /// The entry has a key that is misspelt, or meant for another client.
    #[error("the MCP server `{}`: the key `{key}` is unknown, and ignored", server.escape_debug())]
    #[non_exhaustive]
    UnknownKey {
        /// The entry's name.
        server: String,
        /// The key.
        key: String,
    },
}
