//! How the names of MCP tools are spelt here. The client that gives them and the files that use them must agree.

pub(crate) const MAX_NAME: usize = 64;
/// What is left of a name that ends in a hash.
pub(crate) const KEPT_BEFORE_HASH: usize = MAX_NAME - 9;

/// `name`, in the characters that providers take.
pub(crate) fn plain(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

/// A name or pattern that starts with `mcp__`, with its server spelt as the client spells it.
#[cfg(feature = "postures")]
pub(crate) fn with_our_prefix(name: &str) -> String {
    let end = name.match_indices("__").nth(1).map_or(name.trim_end_matches('*').len(), |(at, _)| at);
    let (server, rest) = name.split_at(end);
    if server.contains('*') { name.to_owned() } else { plain(server) + rest }
}

/// A name or pattern that covers what `name` stands for, even where the client ends that in a hash.
#[cfg(feature = "postures")]
pub(crate) fn covering(name: &str) -> String {
    let (stem, most) = name.strip_suffix('*').map_or((name, MAX_NAME), |stem| (stem, KEPT_BEFORE_HASH));
    // `.*` is how a regular expression says it.
    let mut ours = plain(name.strip_suffix(".*").unwrap_or(stem));
    if !name.starts_with("mcp__") || stem.contains('*') || ours == stem && ours.len() <= most {
        return name.to_owned();
    }
    ours.truncate(KEPT_BEFORE_HASH);
    ours + "*"
}
