//! The step log against a simple model: the script that its entries were drawn from.

use depute_messages::chat::{self, Finish, Message, Reply, ToolCall, ToolResult};
use depute_messages::output::{Output, Status};
use depute_messages::{CallKey, ResultHandle, SessionId};
use fastrand::Rng;

use super::{Edit, Ending, Entry, Flaw, Log, Step, Summary};

fn given(task: &str) -> Log {
    Log::new(vec![Message::User(task.to_owned())])
}

pub(super) fn replied(turn: u32, reply: Reply) -> Entry {
    Entry::Replied { turn, reply, counted: None, cut_to: None, objection: None, running: 0, limited_by: None }
}

fn returned(turn: u32, index: u32, content: &str) -> Entry {
    Entry::Returned(CallKey { turn, index }, ToolResult::ok(content.to_owned()))
}

/// Applies `entry` and then repeats an old one, and checks that a log rebuilt from all of them agrees.
fn apply(log: &mut Log, entries: &mut Vec<Entry>, entry: Entry, rng: &mut Rng) -> bool {
    let advanced = log.apply(entry.clone());
    entries.push(entry);
    let step = log.next_step();
    assert!(!log.apply(entries[rng.usize(..entries.len())].clone()), "a repeated entry made a new step");
    assert_eq!(log.next_step(), step);
    let mut rebuilt = given("task");
    entries.iter().for_each(|entry| _ = rebuilt.apply(entry.clone()));
    assert_eq!(rebuilt.next_step(), step);
    advanced
}

#[test]
fn the_log_agrees_with_the_model() {
    for seed in 0..300 {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        let (mut log, mut entries, mut expected) = (given("task"), vec![], vec![]);
        let turns = rng.u32(..5);
        for turn in 0..turns {
            let count = rng.u32(1..6);
            let ids = ["", "a", "b", "call_0_0_0", "call_1_0_0"];
            let calls: Vec<_> =
                (0..count).map(|_| ToolCall::new("tool", "{}").id(ids[rng.usize(..ids.len())])).collect();
            assert!(apply(&mut log, &mut entries, replied(turn, Reply::calls(calls)), rng));

            let mut owed: Vec<u32> = (0..count).collect();
            while !owed.is_empty() {
                assert!(matches!(log.next_step(), Step::Call(at, _, indices) if at == turn && indices == owed));
                let index = owed.remove(rng.usize(..owed.len()));
                assert!(log.owes(CallKey { turn, index }));
                let mut cut_short = log.clone().into_conversation();
                cut_short.push(Message::User("go on".to_owned()));
                assert!(chat::is_valid(&cut_short));
                assert!(!log.apply(returned(turn + 1, index, "early")) && !log.apply(returned(turn, count, "unasked")));
                assert_eq!(
                    apply(&mut log, &mut entries, returned(turn, index, &format!("{turn}.{index}")), rng),
                    owed.is_empty()
                );
            }
            expected.extend((0..count).map(|index| format!("{turn}.{index}")));

            let Step::Ask(next, transcript, bound) = log.next_step() else { panic!("no request follows the results") };
            let results = transcript.iter().filter_map(|message| match message {
                Message::Tool(result) => Some(result.content.clone()),
                _ => None,
            });
            assert_eq!((next, results.collect::<Vec<_>>()), (turn + 1, expected.clone()));
            assert!(chat::is_valid(&transcript));
            assert_eq!(bound.since, transcript.iter().map(Message::token_bound).sum::<u64>());
        }
        assert!(apply(&mut log, &mut entries, replied(turns, Reply::text("done")), rng));
        assert_eq!(log.next_step(), Step::End(Ending::Answer("done".to_owned())));
    }
}

#[test]
fn a_halt_waits_for_the_calls_in_flight() {
    let mut log = given("task");
    log.apply(replied(0, Reply::calls([ToolCall::new("tool", "{}")])));
    assert!(!log.apply(Entry::Halted(Ending::partial("no more"))));
    assert!(log.apply(returned(0, 0, "ok")));
    assert_eq!(log.next_step(), Step::End(Ending::partial("no more")));
}

#[test]
fn calls_that_the_output_limit_cut_off_do_not_run() {
    let mut log = given("task");
    log.apply(replied(0, Reply::calls([ToolCall::new("tool", "{}")]).finish(Finish::Length)));
    assert!(matches!(log.next_step(), Step::End(Ending::Short(Status::Partial, _))));
}

#[test]
fn the_providers_count_replaces_the_bound_of_what_it_counted() {
    let mut log = given(&"a long task ".repeat(100));
    let reply = Reply::calls([ToolCall::new("tool", "{}")]);
    log.apply(Entry::Replied {
        turn: 0,
        reply,
        counted: Some(300),
        cut_to: None,
        objection: None,
        running: 0,
        limited_by: None,
    });
    log.apply(returned(0, 0, "ok"));
    let Step::Ask(_, transcript, bound) = log.next_step() else { panic!("no request follows the result") };
    assert_eq!((bound.counted, bound.since), (Some(300), transcript[1..].iter().map(Message::token_bound).sum()));
}

/// What follows once `reply` is given, with so many children `running`, for as long as the log asks for another.
fn insisting(reply: &Reply, objection: Option<&str>, running: usize) -> (u32, Ending) {
    let mut log = given("task");
    for expected in 0..5 {
        match log.next_step() {
            Step::Ask(turn, transcript, _) => {
                assert_eq!((turn, transcript.len()), (expected, 1 + 2 * expected as usize));
                let (reply, objection) = (reply.clone(), objection.map(str::to_owned));
                log.apply(Entry::Replied {
                    turn,
                    reply,
                    counted: None,
                    cut_to: None,
                    objection,
                    running,
                    limited_by: None,
                });
            }
            Step::End(ending) => return (expected, ending),
            Step::Call(..) | Step::Close(..) => break,
        }
    }
    panic!("it does not end");
}

#[test]
fn a_reply_that_is_no_whole_answer_ends_it_with_its_own_cause() {
    let stopped = |finish| Reply::text("so far").finish(finish);
    for (reply, ending) in [
        (Reply::text(" \n"), Ending::error("the model gave an empty answer")),
        (stopped(Finish::ContextFull), Ending::partial("the model's context window is full")),
        (stopped(Finish::Refused("policy".to_owned())), Ending::error("the provider stopped the answer: policy")),
    ] {
        assert_eq!(insisting(&reply, None, 0), (1, ending));
    }
}

#[test]
fn an_answer_is_sent_back_twice_for_its_schema_and_once_for_children_that_run() {
    let answer = Reply::text("answer");
    let mismatch = Ending::error("the answer does not match the output schema: no");
    assert_eq!(insisting(&answer, Some("no"), 0), (3, mismatch));
    assert_eq!(insisting(&answer, None, 1), (2, Ending::Answer("answer".to_owned())));
}

#[test]
fn a_conversation_ends_with_the_last_words_if_there_were_any() {
    for (reply, length) in
        [(Reply::text("done"), 2), (Reply::text("cut").finish(Finish::Length), 2), (Reply::text(""), 1)]
    {
        let mut log = given("task");
        log.apply(replied(0, reply.clone()));
        assert_eq!(
            log.into_conversation(),
            [Message::User("task".to_owned()), Message::Assistant(reply.turn)][..length]
        );
    }
}

#[test]
fn a_resumed_log_bounds_its_whole_transcript_afresh() {
    let mut log = given("task");
    let reply = Reply::calls([ToolCall::new("tool", "{}")]);
    log.apply(Entry::Replied {
        turn: 0,
        reply,
        counted: Some(1),
        cut_to: None,
        objection: None,
        running: 0,
        limited_by: None,
    });
    log.apply(returned(0, 0, "ok"));
    log.recount();
    let Step::Ask(1, transcript, bound) = log.next_step() else { panic!("it lost its place") };
    assert_eq!((bound.counted, bound.since), (None, transcript.iter().map(Message::token_bound).sum()));
}

/// Adds a turn in which the model says `words` beside one call.
fn take_turn(log: &mut Log, turn: u32, words: &str) {
    log.apply(replied(turn, Reply::text(words).and_calls([ToolCall::new("tool", "{}")])));
    log.apply(returned(turn, 0, "ok"));
}

fn useless(turn: u32) -> Entry {
    let flaw = Flaw { advice: "Try again.".to_owned(), error: "no use".to_owned() };
    Entry::Corrected { turn, said: "noise".to_owned(), flaw, cut_to: None }
}

/// Puts the task, a summary and a word to go on in place of the first messages.
fn summarised(turn: u32, replaced: usize) -> Entry {
    let by = vec![Message::user("task"), Message::assistant(Summary::text("summary", "note")), Message::user("go on")];
    let edit = Edit::Summarised(Summary { replaced, by, task: 0, summary: 1 });
    Entry::Compacted { turn, edit, freed: 0, window: None }
}

#[test]
fn the_text_has_a_summary_without_its_note_and_no_reply_that_was_of_no_use() {
    let mut log = given("task");
    (0..3).for_each(|turn| take_turn(&mut log, turn, &format!("turn {turn}\n\n[sic]")));
    log.apply(useless(3));
    assert!(!log.apply(summarised(4, 99)), "an edit of messages that are not there was taken");
    assert!(log.apply(summarised(4, 5)));
    assert_eq!(log.text(""), "summary\n\nturn 2\n\n[sic]");
}

#[test]
fn a_closing_answer_is_due_once_the_calls_have_returned_and_stands_alone_after_many_words() {
    for (bytes, kept) in [(1024, 1024 + 2), (1025, 0), (2000, 0)] {
        let (mut log, ending) = (given("task"), Ending::partial("no more"));
        log.apply(replied(0, Reply::text("w".repeat(bytes)).and_calls([ToolCall::new("tool", "{}")])));
        assert!(!log.apply(Entry::Closing(ending.clone())) && log.has_ending() && log.pending_ending().is_none());
        log.apply(returned(0, 0, "ok"));
        assert_eq!(log.pending_ending(), Some(&ending));
        assert!(!log.apply(Entry::Closing(ending.clone())), "it is asked for once");
        assert!(log.apply(Entry::Closed(ending.clone(), "account".to_owned())));
        assert!(!log.apply(Entry::Halted(ending)) && log.pending_ending().is_none());
        assert_eq!(log.text("").len(), kept + "account".len());
    }
}

#[test]
fn no_closing_answer_is_asked_for_just_after_an_answer_of_the_models_own_that_was_sent_back() {
    let is_asked = |mut log: Log, entries: Vec<Entry>| {
        entries.into_iter().for_each(|entry| assert!(log.apply(entry)));
        log.apply(Entry::Closing(Ending::partial("no more")));
        log.pending_ending().is_some()
    };
    let mut told = given("task");
    told.tell("and more".into());
    assert!(!is_asked(told, vec![replied(0, Reply::text("answer"))]));
    assert!(is_asked(given("task"), vec![useless(0)]));
    assert!(is_asked(given("task"), vec![summarised(0, 1)]));
    assert!(is_asked(
        Log::new(vec![Message::user("hello"), Message::assistant("hello"), Message::user("task")]),
        vec![]
    ));
}

#[test]
fn an_answer_that_a_message_has_overtaken_takes_a_turn() {
    let mut log = given("task");
    log.tell("and more".into());
    log.apply(replied(0, Reply::text("answer")));
    assert!(matches!(log.next_step(), Step::Ask(1, transcript, _) if transcript.len() == 3));
}

#[test]
fn the_bytes_of_a_turns_tools_include_what_was_set_aside() {
    let mut log = given("task");
    log.apply(replied(0, Reply::calls(vec![ToolCall::new("tool", "{}"); 2])));
    log.apply(Entry::SetAside {
        key: CallKey { turn: 0, index: 0 },
        whole: Some(ResultHandle::of("whole")),
        freed: 100,
    });
    log.apply(returned(0, 0, "start"));
    assert_eq!(log.tool_bytes(), Some(105));
}

#[test]
fn a_childs_result_stays_as_short_as_it_was_cut_for_the_request() {
    let mut output = Output::of(SessionId::random(), "worker".into(), Default::default(), 1, Status::Success);
    output.result = "r".repeat(10_000);
    let mut result = ToolResult::ok(serde_json::to_string(&output).unwrap());
    result.is_delegation = true;
    let mut log = given("task");
    log.apply(replied(0, Reply::calls([ToolCall::new("delegate", "{}")])));
    log.apply(Entry::Returned(CallKey { turn: 0, index: 0 }, result));
    let flaw = Flaw { advice: String::new(), error: String::new() };
    log.apply(Entry::Corrected { turn: 1, said: String::new(), flaw, cut_to: Some(1000) });
    assert!((1000..2000).contains(&log.view().size.bytes));
}
