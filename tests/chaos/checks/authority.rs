//! Attenuation and the one gate: who started, and what they ran, against the plan's table of roles.

use depute::{Effect, Status};

use crate::story::{Session, Story};

/// The root and the host hold what the run does, and a child what its role names.
fn holds(story: &Story, session: Option<&Session>, tool: &str) -> bool {
    match session.filter(|session| !session.ancestors.is_empty()).map(|child| child.role) {
        Some(role) => role.tools.contains(&tool) || role.grants.contains(&tool),
        None => story.run.withheld != Some(tool),
    }
}

pub(super) fn no_child_holds_more_than_its_parent(story: &Story) {
    for child in story.children() {
        let role = child.role;
        for tool in role.tools.iter().chain(role.grants) {
            assert!(holds(story, story.parent(child), tool), "a {} holds `{tool}`, and its parent does not", role.name);
        }
    }
    let is_route = |tool: &str| tool == "delegate" || (story.plan.steers && tool.starts_with("delegate_"));
    for session in &story.sessions {
        let may_call = |tool: &str| session.role.tools.contains(&tool) && holds(story, Some(session), tool);
        for offered in session.requests.iter().flat_map(|sent| sent.request.tools()) {
            assert!(
                is_route(&offered.name) || &*offered.name == "read_result" || may_call(&offered.name),
                "`{}` was offered",
                offered.name
            );
        }
        for planned in session.tools.iter().map(|invoked| &story.plan.uses[invoked.index]) {
            assert!(may_call(planned.tool), "a {} ran `{}`", session.role.name, planned.tool);
            let approved = planned.effect == Effect::Read || story.plan.lets_through(planned.approver);
            assert!(approved && story.plan.lets_through(planned.call_hook), "{planned:?} ran despite a veto");
        }
    }
}

pub(super) fn every_delegation_passed_the_gate(story: &Story) {
    let plan = story.plan;
    for child in story.children() {
        assert!(child.ancestors.len() <= plan.max_depth as usize, "a child is past the depth cap");
        let has_route = |parent: &Session| parent.role.delegates.contains(&child.role.name);
        assert!(story.parent(child).is_none_or(has_route), "a child started with no route to it");
        assert_eq!(child.line.is_none(), child.status == Status::CacheHit, "only a hit is missing from the report");
        if plan.meddles {
            let key = (child.ancestors[0], child.task.clone());
            let started = story.children().filter(|other| other.ancestors[0] == key.0 && other.task == key.1).count();
            let passed = story.trace.passed.iter().filter(|&passed| *passed == key).count();
            assert!(started <= passed, "agent {} started without the middleware's leave", child.task);
        }
    }
    assert_eq!(story.sessions.iter().filter(|session| session.line.is_some()).count(), story.report.sessions.len());
    assert!(story.report.usage.delegations <= story.run.budget.delegations.unwrap_or(100), "too many delegations");
}
