use depute_messages::remote::{Answer, Down, Frame, JobId, Note, PoolError, Question, Up, Worst};
use depute_messages::{CallKey, Cost, RunId, Stop};

use super::envelope::{Content, LIMIT, Malformed, open, seal};

/// A frame of each kind, with each kind of note, question, answer and stop.
fn samples() -> Vec<(&'static str, Content)> {
    let session = "00000000000000a1".parse().unwrap();
    let below = vec![(session, "reader".into())];
    let rates = Some((Cost::from_micros(3_000_000), Cost::from_micros(15_000_000)));
    let notes = vec![
        Note::Record(r#"{"v":1}"#.to_owned()),
        Note::Event { below: below.clone(), sequence: 4, cause: Some(3), kind: r#"{"type":"llm.delta"}"#.to_owned() },
        Note::Withdrawn(2),
        Note::Done("{}".to_owned()),
    ];
    let questions = [
        Question::Lease(Worst { session, level: 1, input: 900, output: 8192, min_output: 128, rates }),
        Question::Delegation,
        Question::ToolCall,
        Question::Approval {
            below,
            key: CallKey { turn: 1, index: 2 },
            tool: "send".into(),
            arguments: "{}".to_owned(),
        },
    ];
    let exhausted = Answer::Exhausted { of_cost: true, max_input: 70, of_account: false };
    let answers = [Answer::Yes, Answer::No("no".to_owned()), Answer::Leased(512), exhausted, Answer::Unpriced];
    let (questions, answers) = ((0..).zip(questions).collect(), (0..).zip(answers).collect());
    let stop = |stop| Frame::Down(Down { stop: Some(stop), ..Down::default() });
    let frames = [
        ("offer", Frame::Offer(JobId { run: RunId::from_key("run"), session })),
        ("hello", Frame::Hello { worker: 7, stamp: 1 }),
        ("job", Frame::Job { worker: 7, stamp: 1, terms: "{}".to_owned() }),
        (
            "up",
            Frame::Up(Up { worker: 7, stamp: 1500, acknowledged: 5, first: 6, notes, questions, wants_reply: true }),
        ),
        ("down", Frame::Down(Down { worker: 7, stamp: 1500, acknowledged: 10, answers, stop: None })),
        ("cancelled", stop(Stop::Cancelled)),
        ("deadline", stop(Stop::Deadline)),
        ("ended", stop(Stop::Ended)),
        ("ledger-lost", stop(Stop::LedgerLost)),
        ("orphaned", stop(Stop::Orphaned)),
    ];
    let frames = frames.into_iter().map(|(name, frame)| (name, Content::Frame(frame)));
    frames.chain([("parcel", Content::Stored("parcel-1".to_owned()))]).collect()
}

#[test]
fn every_frame_is_written_and_read_as_version_1_has_it() {
    let mut written = String::new();
    for (name, content) in samples() {
        let bytes = seal(&content).unwrap();
        assert_eq!(open(&bytes).unwrap(), content);
        written += &format!("{name} {}\n", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    }
    assert!(written.lines().eq(include_str!("frames-v1.txt").lines()), "the frames have changed:\n{written}");
}

/// `frames-v1-stops.txt` has the two stops that `frames-v1.txt` lacks, as depute 0.1.0 wrote them. Never regenerate it.
#[test]
fn the_stops_that_set_a_run_aside_are_written_and_read_as_version_1_has_them() {
    let mut lines = include_str!("frames-v1-stops.txt").lines();
    for (name, stop) in [("suspended", Stop::Suspended), ("journal-lost", Stop::JournalLost)] {
        let content = Content::Frame(Frame::Down(Down { stop: Some(stop), ..Down::default() }));
        let bytes = seal(&content).unwrap();
        assert_eq!(open(&bytes).unwrap(), content);
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(lines.next(), Some(&*format!("{name} {hex}")));
    }
}

#[test]
fn a_frame_that_is_cut_short_or_runs_on_is_refused() {
    for (name, content) in samples() {
        let bytes = seal(&content).unwrap();
        assert!((0..bytes.len()).all(|end| open(&bytes[..end]).is_err()), "{name}");
        assert!(matches!(open(&[&bytes[..], b"x"].concat()), Err(Malformed::Trailing)), "{name}");
    }
}

#[test]
fn a_frame_of_another_version_or_program_is_refused_by_name() {
    assert_eq!(open(b"DPT\x02\x00").unwrap_err().to_string(), "it is of version 2, and this depute reads version 1");
    assert!(matches!(open(b"{\"job\": 1}"), Err(Malformed::Foreign)));
}

#[test]
fn a_length_that_lies_is_refused_before_it_is_allocated() {
    let parcel = [&b"DPT\x01\x01\xfd"[..], &(1_u64 << 40).to_le_bytes()].concat();
    assert!(open(&parcel).unwrap_err().to_string().contains("LimitExceeded"));
}

#[test]
fn a_frame_up_to_the_limit_goes_through_and_a_larger_one_is_not_sent() {
    let job = |bytes| Content::Frame(Frame::Job { worker: 0, stamp: 0, terms: "x".repeat(bytes) });
    assert!(open(&seal(&job(LIMIT - 64)).unwrap()).is_ok());
    assert_eq!(seal(&job(LIMIT)).unwrap_err(), PoolError::TooLarge(LIMIT));
}
