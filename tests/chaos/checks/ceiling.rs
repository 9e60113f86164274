//! Ceiling: by the model's own count, no request is sent unless its worst case fits, and the bills are true.

use depute::{Budget, Cost, EventKind, Tokens, Usage};

use crate::plan::Plan;
use crate::story::{Session, Story};
use crate::trace::{Sent, Served, Trace};

/// The most that `requests` could have come to at any moment: what was billed, and the worst of those in flight.
fn peak_exposure(requests: &[&Sent]) -> u64 {
    let exposure = |latest: &&Sent| {
        let now = latest.span.from;
        let so_far = requests.iter().filter(|sent| sent.span.from <= now);
        so_far.map(|sent| if sent.span.to < now { sent.billed } else { sent.worst }).sum()
    };
    requests.iter().map(exposure).max().unwrap_or(0)
}

fn assert_within(budget: Budget, sessions: &[&Session]) {
    let requests: Vec<_> = sessions.iter().flat_map(|session| &session.all_requests).copied().collect();
    let bills = || sessions.iter().filter_map(|session| session.line).map(|line| line.usage);
    let (peak, billed) = (peak_exposure(&requests), bills().map(|bill| bill.tokens.get()).sum::<u64>());
    for limit in budget.tokens.map(Tokens::get).into_iter().chain(budget.cost.map(Cost::micros)) {
        assert!(peak <= limit && billed <= limit, "{peak} at stake and {billed} billed under a limit of {limit}");
    }
    let calls: u64 = bills().map(|bill| bill.tool_calls).sum();
    assert!(calls <= budget.tool_calls.unwrap_or(u64::MAX), "{calls} tool calls under {budget:?}");
    let mut turns = sessions.iter().flat_map(|session| &session.requests);
    assert!(turns.all(|sent| sent.request.turn() < budget.turns.unwrap_or(u32::MAX)), "too many turns");
}

pub(super) fn no_request_passes_a_budget(story: &Story) {
    assert_within(story.run.budget, &story.sessions.iter().collect::<Vec<_>>());
    for child in story.children() {
        assert_within(child.budget, &story.subtree(child).collect::<Vec<_>>());
    }
    for session in &story.sessions {
        let own = story.events.iter().filter(|(_, event)| event.caller.as_ref().unwrap().session() == session.id);
        let holds = own.filter_map(|(_, event)| match event.kind {
            EventKind::LlmRequest { held_tokens, .. } => Some(held_tokens),
            _ => None,
        });
        let holds: Vec<_> = holds.collect();
        assert_eq!(holds.len(), session.all_requests.len(), "each request has an event");
        for (held, sent) in holds.into_iter().zip(&session.all_requests) {
            assert!(held >= sent.worst, "{held} held for a request that could come to {}", sent.worst);
        }
    }
}

pub(super) fn every_node_has_its_own_bill(story: &Story) {
    let mut total = Usage::default();
    for (session, line) in story.sessions.iter().filter_map(|session| Some((session, session.line?))) {
        let (bill, counted) = (line.usage, session.all_requests.iter().map(|sent| sent.billed).sum::<u64>());
        assert!(bill.tokens >= counted, "the model counted {counted}, more than {bill:?}");
        assert!(bill.tokens.get() - bill.estimated_tokens.get() <= counted, "{bill:?} is more than {counted}");
        let was_cut = |sent: &&Sent| matches!(sent.outcome, Served::Dropped | Served::Failed | Served::Cut);
        assert!(bill.estimated_tokens == 0 || session.all_requests.iter().any(was_cut), "an estimate with no need");
        assert_eq!((bill.overrun_tokens.get(), bill.cost.micros()), (0, bill.tokens.get()));

        let mut calls: Vec<_> = session.tools.iter().map(|invoked| invoked.index).collect();
        calls.sort_unstable();
        calls.dedup();
        assert_eq!(bill.tool_calls, calls.len() as u64);
        total += bill;
    }
    total.delegations = story.children().filter(|child| child.line.is_some()).count() as u64;
    assert_eq!(story.report.usage, total, "the run's bill is the sum of its sessions'");

    for (_, event) in story.events {
        if let EventKind::DelegateComplete { session: child_id, tokens_used, .. } = event.kind {
            let child = story.children().find(|child| child.id == child_id).expect("an ending with no start");
            let below = story.subtree(child).filter_map(|session| session.line).map(|line| line.usage.tokens);
            assert_eq!(tokens_used, below.sum::<Tokens>(), "a child's count covers its subtree");
        }
    }
}

pub(super) fn the_runtimes_limits_hold_across_runs(plan: &Plan, trace: &Trace) {
    if let (Some(limit), Some(balance)) = (plan.account, trace.left.balance) {
        let peak = peak_exposure(&trace.requests.iter().collect::<Vec<_>>());
        assert!(peak <= limit && balance.tokens_spent <= limit, "{peak} at stake, {balance:?}, of {limit}");
        assert_eq!(balance.tokens_spent, trace.reports.iter().map(|(_, report)| report.usage.tokens).sum::<Tokens>());
    }
    for now in trace.requests.iter().map(|sent| sent.span.from) {
        let in_flight = trace.requests.iter().filter(|sent| (sent.span.from..sent.span.to).contains(&now)).count();
        assert!(in_flight <= plan.max_concurrency, "{in_flight} requests at once");
    }
}
