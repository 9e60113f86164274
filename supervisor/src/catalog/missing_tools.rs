//! The tools that an agent file names and does not get. Its prompt counts on them, so its model and its parent's are told.

use std::borrow::Cow;

use depute_messages::posture::Allowed;
use depute_messages::{CapabilitySet, Name, stands_for, text};

use super::{Catalog, Route};

/// Those that `route` names and that are not among `tools`, as a list in words. What it denies itself is not missed.
fn among<'a>(route: &Route, tools: impl Iterator<Item = &'a Name> + Clone) -> Option<String> {
    let posture = Some(&route.posture).filter(|posture| posture.tools_are_optional)?;
    let is_there = |name: &Name| posture.denied.covers(name) || tools.clone().any(|tool| stands_for(name, tool));
    let expected = posture.expected_tools.iter().filter(|(_, ours)| !ours.iter().any(is_there));
    let named = if let Allowed::Named(named) = &posture.allowed_tools { Some(named) } else { None };
    let is_expected = |name: &Name| posture.expected_tools.values().any(|ours| ours.contains(name));
    let others = named.into_iter().flat_map(CapabilitySet::iter).filter(|name| !is_expected(name) && !is_there(name));
    let missing: Vec<&Name> = expected.map(|(written, _)| written).chain(others).collect();
    (!missing.is_empty()).then(|| text::list(missing))
}

/// What a session of `route` that may call `callable` is told, after its system prompt.
pub(super) fn for_child(route: &Route, callable: &CapabilitySet) -> Option<String> {
    among(route, callable.iter()).map(|missing| {
        format!(
            "These tools are not available to you here: {missing}. If the task needs one, say what you could not do. \
             Never report a result that you did not get."
        )
    })
}

/// The description of `route` that a parent sees. The note comes first, since a long description is cut.
pub(super) fn for_parent<'a>(route: &'a Route, catalog: &Catalog) -> Cow<'a, str> {
    // Only its workers know what a pool has.
    let in_pool = route.posture.named_tools().filter(|_| route.posture.pool.is_some()).collect::<Vec<_>>();
    match among(route, catalog.tools.keys().chain(in_pool)) {
        Some(missing) => format!("(lacks {}) {}", text::cut(&missing, 80), route.description).into(),
        None => route.description.as_str().into(),
    }
}
