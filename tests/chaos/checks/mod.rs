//! The eight promises, and that nothing is left behind.

mod authority;
mod ceiling;
mod endings;
mod handles;
mod isolation;
mod retries;
mod steering;
mod work;

use depute::Load;

pub(crate) use self::handles::readings;
use crate::plan::Plan;
use crate::story::Story;
use crate::trace::Trace;

pub(crate) fn all(plan: &Plan, trace: &Trace, stories: &[Story]) {
    for story in stories {
        ceiling::no_request_passes_a_budget(story);
        ceiling::every_node_has_its_own_bill(story);
        authority::no_child_holds_more_than_its_parent(story);
        isolation::a_history_has_only_the_outputs_of_its_children(story);
        handles::a_session_reads_the_handles_that_it_holds_and_no_others(story);
        work::a_closing_answer_is_asked_for_once_and_is_kept(story);
        endings::a_stop_reaches_everything_and_starts_nothing(story);
        endings::each_status_has_a_cause_of_its_own(story);
        retries::no_request_or_write_is_repeated(story);
        retries::every_write_is_owned_up_to(story);
        authority::every_delegation_passed_the_gate(story);
        work::no_answer_is_lost_to_a_lowered_limit(story);
        work::a_result_has_no_withdrawn_text(story);
        work::a_child_that_never_started_costs_nothing(story);
        steering::a_session_names_only_its_own_children(story);
        steering::each_background_output_comes_once(story);
        steering::a_parent_is_told_once_that_children_run(story);
    }
    ceiling::the_runtimes_limits_hold_across_runs(plan, trace);
    retries::nothing_is_sent_during_a_pause(trace);
    everything_is_accounted_for(trace, stories);
    nothing_is_left(trace);
}

/// The other checks go by session, so they would miss work of one that no event announced.
fn everything_is_accounted_for(trace: &Trace, stories: &[Story]) {
    let sessions = || stories.iter().flat_map(|story| &story.sessions);
    assert_eq!(sessions().map(|session| session.all_requests.len()).sum::<usize>(), trace.requests.len());
    assert_eq!(sessions().map(|session| session.tools.len()).sum::<usize>(), trace.tools.len());
    assert_eq!(trace.reports.len(), trace.runs.len(), "one report for each run");
    for report in &trace.returned {
        let (_, sunk) = trace.reports.iter().find(|(_, sunk)| sunk.run_id == report.run_id).unwrap();
        assert_eq!((&report.output, report.usage), (&sunk.output, sunk.usage), "the handle and the sink disagree");
    }
}

/// Each actor is a task, so no task means no actor.
fn nothing_is_left(trace: &Trace) {
    let left = &trace.left;
    assert_eq!(left.tasks, 0, "tasks are left");
    assert_eq!(left.load, Load::default(), "runs or permits are left");
    assert_eq!(left.references, 0, "something of a run outlived its runtime");
    if let Some(balance) = left.balance {
        assert_eq!((balance.tokens_held.get(), balance.cost_held.micros()), (0, 0), "holds are left");
    }
}
