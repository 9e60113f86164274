//! What a session's sandboxed commands may change, which is no more than its file tools may.

use depute_messages::rule::Access;

use super::Commands;
use crate::files::WRITERS;

/// The tools with which the session can write files.
fn writers(access: &Access) -> impl Iterator<Item = &'static str> {
    let may_call = |tool: &&str| access.callable.contains(tool) && access.rules.denials_of(tool).all(|it| it.is_some());
    WRITERS.into_iter().filter(may_call).filter(|_| !access.rules.read_only)
}

pub(super) fn writes_files(access: &Access) -> bool {
    writers(access).next().is_some()
}

/// A request can change something, so a session that may only read gets no network.
pub(super) fn has_network(commands: &Commands, access: &Access) -> bool {
    commands.network && !access.rules.read_only
}

/// The parts of the workspace that one of those tools may write whole. A mount cannot stand for a pattern such as `*.md`.
#[cfg(target_os = "linux")]
pub(super) fn parts(commands: &Commands, access: &Access) -> Vec<crate::files::patterns::Whole> {
    use crate::files::patterns::{Patterns, Side, Whole};
    let (root, mut parts) = (&commands.workspace.root, Vec::new());
    for tool in writers(access) {
        let limits: Vec<_> = access.rules.limits_of(tool).map(|it| Patterns::new(root, Side::Grant, it)).collect();
        let named = limits.iter().flat_map(|limit| &limit.wholes).map(|whole| (&*whole.path, whole.is_folder));
        let allowed = named.chain([(root.real(), true)]).filter(|(path, _)| limits.iter().all(|it| it.has_whole(path)));
        parts.extend(allowed.map(|(path, is_folder)| Whole { path: path.to_owned(), is_folder }));
    }
    parts.retain(|part| part.path.starts_with(root.real()));
    parts
}
