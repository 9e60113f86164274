//! No lost work: a session gives up only after its tries, and what it ends with is what it was given.

use depute::{ClosingAnswer, Purpose, Status};

use crate::story::{Session, Story};
use crate::trace::{Sent, Served};
use crate::world::signature;

/// Whether a passing fault lasted for as long as it is put up with. No other such fault may end a session.
pub(super) fn was_tried_enough(story: &Story, session: &Session) -> bool {
    let newest_first = || session.requests.iter().rev();
    let is_rebuff = |sent: &&&Sent| matches!(sent.outcome, Served::Rebuffed(_));
    let last_turn =
        || newest_first().take_while(|sent| sent.request.turn() == newest_first().next().unwrap().request.turn());
    let replies = || {
        newest_first().filter(|sent| {
            !is_rebuff(sent) && !matches!(sent.outcome, Served::Cut | Served::OutputLimit | Served::Overflow)
        })
    };
    let (rebuffs, patience) = (newest_first().take_while(is_rebuff).count(), story.plan.patience);
    let first_failure = story
        .trace
        .requests
        .iter()
        .filter(|sent| is_rebuff(&sent) || matches!(sent.outcome, Served::Cut))
        .map(|sent| sent.span.to.at)
        .min();
    let is_out_of_patience = first_failure.is_some_and(|first| session.ended >= first + patience);
    if session.line.is_some_and(|line| line.error.contains("limit of patience")) {
        return is_out_of_patience && !patience.is_zero();
    }
    match session.requests.last().map(|sent| &sent.outcome) {
        Some(Served::Cut) => last_turn().filter(|sent| matches!(sent.outcome, Served::Cut)).count() == 5,
        Some(Served::Empty) => replies().take_while(|sent| matches!(sent.outcome, Served::Empty)).count() == 3,
        Some(Served::Rebuffed(_)) if patience.is_zero() => rebuffs == 5,
        // A provider is waited for once it has answered, which it has if the session is past its first turn.
        Some(Served::Rebuffed(_)) => {
            rebuffs >= 5 && (is_out_of_patience || session.requests.last().unwrap().request.turn() == 0)
        }
        _ => false,
    }
}

/// A reply that is cut below the model's own limit ends a session only if a budget could pay for no more, and says so.
pub(super) fn no_answer_is_lost_to_a_lowered_limit(story: &Story) {
    for (session, line) in story.sessions.iter().filter_map(|session| Some((session, session.line?))) {
        let Some(last) = session.requests.last().filter(|sent| matches!(sent.outcome, Served::OutputLimit)) else {
            continue;
        };
        if line.status == Status::Partial {
            let is_own_limit = last.request.max_output_tokens() == story.plan.output_limit();
            assert_eq!(line.error.contains("its output limit"), is_own_limit, "{line:#?}");
            assert!(is_own_limit || line.error.contains("pay for"), "{line:#?}");
        }
    }
}

/// Each reply is signed once, so a result has at most one signature for each turn, one for a closing answer, one for the
/// summary in its transcript, and one for a later summary that freed too little.
pub(super) fn a_result_has_no_withdrawn_text(story: &Story) {
    for session in story.sessions.iter().filter(|session| session.line.is_some()) {
        let turns = session.requests.last().map_or(0, |last| last.request.turn() as usize + 1);
        let asked = |purpose| session.all_requests.iter().filter(|sent| sent.request.purpose() == purpose).count();
        let turns = turns + asked(Purpose::ClosingAnswer).min(1) + asked(Purpose::Summary).min(2);
        assert!(session.result.matches(&signature(session.id)).count() <= turns, "{}", session.result);
    }
}

pub(super) fn a_closing_answer_is_asked_for_once_and_is_kept(story: &Story) {
    for session in &story.sessions {
        let is_closing = |sent: &&Sent| sent.request.purpose() == Purpose::ClosingAnswer;
        let Some(first) = session.all_requests.iter().position(is_closing) else { continue };
        let (last, earlier) = session.all_requests[first..].split_last().unwrap();
        assert!(story.plan.long_work.closing_answer != ClosingAnswer::Off && session.status != Status::Success);
        assert!(is_closing(last) && earlier.iter().all(is_closing), "{} went on after its limit", session.id);
        assert!(!earlier.iter().any(|sent| matches!(sent.outcome, Served::Answer(_))), "it was asked for twice");
        if let (Served::Answer(answer), Status::Partial) = (&last.outcome, session.status) {
            assert!(session.result.ends_with(answer) || session.ended >= session.deadline, "{}", session.result);
        }
    }
}

pub(super) fn a_child_that_never_started_costs_nothing(story: &Story) {
    for line in story.report.sessions.iter().filter(|line| line.error.starts_with("not started")) {
        assert_eq!((line.status, line.usage.tokens.get(), &*line.result), (Status::Partial, 0, ""));
    }
}
