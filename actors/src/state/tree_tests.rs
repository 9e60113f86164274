//! What single facts do to a run's state.

use std::time::Duration;

use depute_messages::chat::{Message, Reply, ToolCall};
use depute_messages::inbox::{Item, ItemKind, Mail, UserMessage};
use depute_messages::output::{Output, Status};
use depute_messages::posture::Fields;
use depute_messages::tool::Effect;
use depute_messages::{Blob, Budget, CallKey, Caller, HostData, ProblemKind, ResultHandle, RunId, SessionId};

use super::log_tests::replied;
use super::{Ending, Entry, Fact, Record, Relayed, RunSpec, TreeState, Work};

const CALL: CallKey = CallKey { turn: 0, index: 0 };

fn run_of(work: Work) -> TreeState {
    let spec = RunSpec { posture: Some("lead".into()), work, ..RunSpec::default() };
    TreeState::new(RunId::random(), SessionId::random(), 0, spec)
}

fn run() -> TreeState {
    run_of(Work::Session(vec![Message::user("go")]))
}

fn apply(state: &mut TreeState, index: usize, fact: Fact) {
    state.apply(Record::new(0, state.sessions[index].id, fact)).unwrap();
}

fn posture(name: &str) -> Fields {
    Fields { name: name.into(), ..Fields::default() }
}

/// Starts a child of the root at 7 ms, and gives its index.
fn spawn(state: &mut TreeState, key: CallKey, task: &str) -> usize {
    let (parent, opening, version) = (state.sessions[0].id, vec![Message::user(task)], posture("worker").version());
    let (posture, route, limits) = ("worker".into(), Some("ask".into()), Budget::new());
    let fact = Fact::Spawned { parent, key, posture, version, route, after: None, opening, limits };
    state.apply(Record::new(7, SessionId::random(), fact)).unwrap();
    state.sessions.len() - 1
}

fn end(state: &mut TreeState, index: usize, status: Status, result: &str) {
    let mut output = Output::of(state.sessions[index].id, "worker".into(), Default::default(), 1, status);
    output.result = result.to_owned();
    apply(state, index, Fact::Ended(Box::new(output)));
}

fn raise(state: &mut TreeState, index: usize, key: Option<CallKey>, kind: ItemKind) {
    let caller = Caller::root(state.run, state.sessions[index].id, "lead".into(), HostData::default());
    apply(state, index, Fact::Raised { key, item: Box::new(Item::new(kind, &caller)) });
}

fn keep(state: &mut TreeState, index: usize, text: &str) -> ResultHandle {
    let Blob { handle, text, .. } = Blob::new(text);
    apply(state, index, Fact::Kept { handle, text: Some(text) });
    handle
}

fn holds(state: &TreeState, index: usize, handle: ResultHandle) -> bool {
    state.sessions[index].progress().handles.get(handle).is_some()
}

#[test]
fn a_child_has_its_version_route_and_start_and_the_root_the_version_of_its_own_posture() {
    let mut state = run();
    let child = spawn(&mut state, CALL, "task");
    let changed = Fields { description: "changed".to_owned(), ..posture("worker") };
    for (index, fields) in [(0, posture("lead")), (0, posture("other")), (child, changed)] {
        apply(&mut state, index, Fact::Posture(Box::new(fields)));
    }
    let [root, child] = &state.sessions[..] else { panic!("{state:?}") };
    assert_eq!((root.version, child.version), (posture("lead").version(), posture("worker").version()));
    assert_eq!((child.route.as_deref(), child.started, state.facts), (Some("ask"), 7, 4));
}

#[test]
fn handles_go_down_in_a_task_and_up_in_a_result_but_not_from_the_hosts_child_to_the_roots_model() {
    let host = CallKey::of_host(0);
    for (mut state, key, comes_up) in [(run(), CALL, true), (run(), host, false), (run_of(Work::Open), host, true)] {
        let [given, withheld] = ["given", "withheld"].map(|text| keep(&mut state, 0, text));
        let child = spawn(&mut state, key, &format!("read {given}"));
        assert!(holds(&state, child, given) && !holds(&state, child, withheld));
        let [named, unnamed] = ["named", "unnamed"].map(|text| keep(&mut state, child, text));
        end(&mut state, child, Status::Success, &format!("see {named}"));
        assert_eq!((holds(&state, 0, named), holds(&state, 0, unnamed)), (comes_up, false));
    }
}

#[test]
fn only_a_child_that_did_not_succeed_is_a_problem() {
    let mut state = run();
    let [good, bad] = [(); 2].map(|()| spawn(&mut state, CALL, "task"));
    for (index, status, problems) in [(good, Status::Success, 0), (bad, Status::Error, 1), (0, Status::Error, 1)] {
        end(&mut state, index, status, "");
        assert_eq!(state.problems.of(ProblemKind::Child), problems);
    }
}

#[test]
fn an_ending_closes_the_sessions_items_and_leaves_its_messages_undelivered() {
    let mut state = run();
    raise(&mut state, 0, Some(CALL), ItemKind::Question);
    ["one", "two"].into_iter().for_each(|text| apply(&mut state, 0, Fact::Sent(text.into())));
    end(&mut state, 0, Status::Cancelled, "");
    assert_eq!((state.inbox.open().count(), state.inbox.undelivered.len(), state.inbox.messages()), (0, 2, 2));
}

#[test]
fn a_resume_closes_the_items_about_the_whole_run_and_new_limits_the_one_about_its_budget() {
    for (fact, open) in [
        (Fact::Resumed, vec![ItemKind::Question]),
        (Fact::Limits(Budget::new()), vec![ItemKind::Outage, ItemKind::Question]),
    ] {
        let mut state = run();
        raise(&mut state, 0, None, ItemKind::Budget);
        raise(&mut state, 0, None, ItemKind::Outage);
        raise(&mut state, 0, Some(CALL), ItemKind::Question);
        apply(&mut state, 0, fact);
        assert_eq!(Vec::from_iter(state.inbox.open().map(|item| item.kind)), open);
    }
}

#[test]
fn a_message_reaches_neither_the_host_nor_a_job_nor_a_session_that_has_its_ending() {
    let mut state = run_of(Work::Open);
    let [job, halted, working] = [(); 3].map(|()| spawn(&mut state, CallKey::of_host(0), "task"));
    apply(
        &mut state,
        job,
        Fact::Relayed(Relayed { worker: 1, worker_timeout: Duration::ZERO, heard: 0, output: None }),
    );
    apply(&mut state, halted, Fact::Step(Entry::Halted(Ending::partial("no more"))));
    let is_sent = |index: usize| {
        let mail = Mail::Message(UserMessage::new("words").to(state.sessions[index].id));
        matches!(state.fact_for(mail), Some((_, Fact::Sent(_))))
    };
    assert_eq!([0, job, halted, working].map(is_sent), [false, false, false, true]);
}

#[test]
fn a_call_that_was_cut_off_is_said_not_to_have_run_only_if_it_waited_for_approval_and_never_started() {
    for (kind, has_started, words) in [
        (ItemKind::Approval, false, "it did not run"),
        (ItemKind::Approval, true, "it may have taken effect"),
        (ItemKind::Question, false, "it may have taken effect"),
    ] {
        let mut state = run();
        apply(&mut state, 0, Fact::Step(replied(0, Reply::calls([ToolCall::new("pay", "{}")]))));
        if has_started {
            let entry =
                Entry::Started { key: CALL, tool: "pay".into(), effect: Effect::Write, arguments: String::new() };
            apply(&mut state, 0, Fact::Step(entry));
        }
        raise(&mut state, 0, Some(CALL), kind);
        let conversation = state.sessions[0].progress().log.clone().into_conversation();
        assert!(
            matches!(conversation.last(), Some(Message::Tool(it)) if it.content.ends_with(words)),
            "{conversation:?}"
        );
    }
}
