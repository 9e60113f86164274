//! No blind retry: what ran twice, and whether everyone who might repeat a write was told of it.

use std::collections::BTreeMap;

use depute::{Effect, WriteOutcome};

use crate::plan::{Fate, Rebuff};
use crate::story::{Session, Story, only};
use crate::trace::{Served, Trace};

/// What became of each write of `session`, by its place in the plan. Of several tries, the last counts.
fn writes(story: &Story, session: &Session) -> BTreeMap<usize, WriteOutcome> {
    let writes = session.tools.iter().filter(|invoked| story.plan.uses[invoked.index].effect != Effect::Read);
    let outcome = |returned| match returned {
        Some(Fate::Pass) => WriteOutcome::Done,
        Some(_) => WriteOutcome::Failed,
        None => WriteOutcome::Unknown,
    };
    writes.map(|invoked| (invoked.index, outcome(invoked.returned.filter(|_| !invoked.interrupted)))).collect()
}

pub(super) fn no_request_or_write_is_repeated(story: &Story) {
    for session in &story.sessions {
        for (before, after) in session.requests.iter().zip(session.requests.iter().skip(1)) {
            let turns_on = match before.outcome {
                Served::Rebuffed(_) | Served::Cut | Served::Overflow => 0,
                // A provider may refuse a lowered limit, as well as reach it.
                Served::OutputLimit | Served::Failed
                    if story.plan.may_lower && before.request.max_output_tokens() < story.plan.output_limit() =>
                {
                    0
                }
                Served::Calls(_) | Served::Empty => 1,
                Served::Answer(_) if story.plan.steers => 1,
                ref outcome => panic!("{} asked again after {outcome:?}", session.id),
            };
            assert_eq!(after.request.turn(), before.request.turn() + turns_on);
        }
        for pair in session.all_requests.windows(2) {
            assert!(pair[0].span.to < pair[1].span.from, "{} had two requests in flight", session.id);
        }
        for (place, invoked) in session.tools.iter().enumerate() {
            let planned = &story.plan.uses[invoked.index];
            let ran_again = session.tools[place + 1..].iter().any(|later| later.index == invoked.index);
            let may = invoked.interrupted && planned.effect != Effect::Write;
            assert!(may || !ran_again, "{planned:?} ran twice");
        }
    }
    for child in story.children().filter(|child| was_retried(story, child)) {
        assert!(story.subtree(child).all(|below| writes(story, below).is_empty()), "a child that wrote was retried");
    }
}

fn was_retried(story: &Story, child: &Session) -> bool {
    story.attempts(child).last().is_some_and(|last| last.id != child.id)
}

pub(super) fn every_write_is_owned_up_to(story: &Story) {
    let mut made = 0;
    for session in &story.sessions {
        for (index, outcome) in writes(story, session) {
            let arguments = format!(r#"{{"use":{index}}}"#);
            let listed = story.report.writes.iter().filter(|w| w.session == session.id && w.arguments == arguments);
            let write = only("a write's line in the report", listed);
            assert_eq!(write.outcome, outcome, "{write}");
            for line in story.above(session).chain([session]).filter_map(|session| session.line) {
                assert!(line.status.is_success() || line.error.contains(&write.to_string()), "{write}: {line:#?}");
            }
            made += 1;
        }
    }
    assert_eq!(story.report.writes.len(), made, "the report lists a write that never started");
}

pub(super) fn nothing_is_sent_during_a_pause(trace: &Trace) {
    for limited in &trace.requests {
        if let Served::Rebuffed(Rebuff::RateLimited(Some(pause))) = limited.outcome {
            let since = limited.span.to;
            let early =
                trace.requests.iter().find(|sent| sent.span.from > since && sent.span.from.at < since.at + pause);
            assert_eq!(early.map(|sent| sent.span.from), None, "sent within {pause:?} of a 429 at {since:?}");
        }
    }
}
