//! Quiet cancel and contained faults: when each session ended, and whether its status is the truth.

use depute::testing::Fault;
use depute::{Budget, Status};

use super::work;
use crate::plan::{GRACE, HOUR};
use crate::story::{Session, Story};
use crate::trace::{Moment, Served};

pub(super) fn a_stop_reaches_everything_and_starts_nothing(story: &Story) {
    for session in &story.sessions {
        let stop = session.cancelled.min(Moment::start_of(session.deadline));
        let spans = session.all_requests.iter().map(|sent| sent.span).chain(session.tools.iter().map(|tool| tool.span));
        for span in spans {
            assert!(span.from < stop, "{} started {span:?} after the stop at {stop:?}", session.id);
            assert!(span.to.at <= session.ended && span.to < story.reported, "{span:?} outlived {}", session.id);
        }
        assert!(session.all_requests.iter().all(|sent| sent.span.to.at <= stop.at), "a request got a grace period");
        assert!(session.ended <= stop.at + GRACE, "{} ended at {:?}, long after {stop:?}", session.id, session.ended);
        assert!(story.above(session).all(|above| above.ended >= session.ended), "{} outlived its parent", session.id);
    }
    assert!(story.reported.at <= story.deadline().min(story.cancelled().at) + GRACE, "the report was late");
    // The default deadline would hide a lost wake-up or a leaked hold as one more timeout.
    let something_hung = story.trace.mishaps.iter().any(|mishap| mishap.ends_with("Hang"));
    assert!(story.reported.at < HOUR || something_hung, "the run stalled, though nothing hung");
}

/// A failure that spread from another session would be a status with no cause.
pub(super) fn each_status_has_a_cause_of_its_own(story: &Story) {
    for (session, line) in story.sessions.iter().filter_map(|session| Some((session, session.line?))) {
        assert!(has_cause(story, session), "nothing accounts for {line:#?}");
        assert_eq!((line.status, &*line.result), (session.status, session.result), "the report and events disagree");
        assert_eq!(line.error.is_empty(), line.status == Status::Success, "{line:#?}");
        assert!(line.restarts as usize <= strikes(story, session, Fault::KillSession), "it crashed by itself");
    }
}

fn strikes(story: &Story, session: &Session, fault: Fault) -> usize {
    story.trace.strikes.iter().filter(|&&strike| strike == (session.id, fault)).count()
}

fn has_cause(story: &Story, session: &Session) -> bool {
    let (plan, last) = (story.plan, session.requests.last().map(|sent| &sent.outcome));
    match session.status {
        Status::Success => matches!(last, Some(Served::Answer(answer)) if answer == session.result),
        Status::Partial => {
            let limits = |budget: Budget| {
                budget.tokens.is_some()
                    || budget.cost.is_some()
                    || budget.tool_calls.is_some()
                    || budget.turns.is_some()
            };
            let mut budgets = story.above(session).map(|above| above.budget).chain([session.budget, story.run.budget]);
            let is_full = session.line.unwrap().error.contains("a summary freed too little");
            matches!(last, Some(Served::OutputLimit | Served::Overflow))
                || is_full
                || plan.account.is_some()
                || budgets.any(limits)
        }
        Status::Timeout => {
            // A session does not wait for a try that would come after its deadline.
            let rebuffed = story.trace.requests.iter().any(|sent| matches!(sent.outcome, Served::Rebuffed(_)));
            session.ended >= session.deadline || (rebuffed && session.line.unwrap().error.contains("the next try"))
        }
        Status::Cancelled => {
            // A parent can fail, or run out of budget, while children are in the background.
            let fell_short = |above: &Session| {
                story.plan.steers && matches!(above.status, Status::Error | Status::Partial | Status::Timeout)
            };
            let took_it_down =
                |above| was_killed(story, above) || (fell_short(above) && above.ended <= session.ended + GRACE);
            session.ended >= session.cancelled.at || story.above(session).any(took_it_down)
        }
        Status::Error => {
            let turn = session
                .requests
                .iter()
                .filter(|sent| matches!(sent.outcome, Served::Calls(_) | Served::Answer(_) | Served::Empty))
                .count();
            matches!(last, Some(Served::Failed))
                || work::was_tried_enough(story, session)
                || !plan.lets_through(session.agent.turn(turn).hook)
                || was_killed(story, session)
                || story.sessions.iter().any(|any| strikes(story, any, Fault::KillLedger) > 0)
        }
        _ => false,
    }
}

fn was_killed(story: &Story, session: &Session) -> bool {
    strikes(story, session, Fault::KillHistory) > 0
        || strikes(story, session, Fault::KillSession) > story.plan.max_restarts as usize
}
