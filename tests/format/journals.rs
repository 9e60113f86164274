//! The release's journals read as they did, and resume as they did from wherever a crash could have cut them.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::compare::{assert_keeps, fixture};
use crate::observe;

/// What the release made of one journal. `v1/README.md` gives the layout of the file.
#[derive(Default)]
struct Expected {
    summary: String,
    finished: Map<String, Value>,
    /// Each with the number of records that the crash left.
    crashes: Vec<(usize, Value)>,
}

impl Expected {
    fn of(name: &str) -> Self {
        let (mut expected, mut messages, mut crash) = (Self::default(), Vec::new(), Map::new());
        for line in fixture(&format!("{name}.expected.jsonl")).lines() {
            let mut line: Map<String, Value> = serde_json::from_str(line).unwrap();
            let spell_out = |numbers: &mut Value| {
                for number in numbers.as_array_mut().unwrap() {
                    *number = Value::clone(&messages[number.as_u64().unwrap() as usize]);
                }
            };
            for request in line.get_mut("sent").and_then(Value::as_array_mut).into_iter().flatten() {
                spell_out(&mut request["messages"]);
            }
            line.get_mut("transcripts").and_then(Value::as_array_mut).into_iter().flatten().for_each(spell_out);

            if line.contains_key("message") {
                messages.extend(line.remove("says"));
            } else if let Some(Value::String(summary)) = line.remove("summary") {
                expected.summary = summary;
            } else if let Some(records) = line.remove("after") {
                crash.extend(line);
                expected.crashes.push((records.as_u64().unwrap() as usize, crash.clone().into()));
            } else {
                expected.finished.extend(line);
            }
        }
        assert!(!expected.finished.is_empty() && !expected.crashes.is_empty(), "{name} expects nothing");
        expected
    }
}

async fn reads(name: &str) {
    let (text, expected) = (fixture(&format!("{name}.jsonl")), Expected::of(name));
    let today = observe::finished(&text.lines().collect::<Vec<_>>(), &expected.summary).await;
    assert_keeps(&today, &expected.finished.into(), name);
}

async fn resumes(name: &str) {
    let text = fixture(&format!("{name}.jsonl"));
    let records: Vec<_> = text.lines().collect();
    for (kept, release) in Expected::of(name).crashes {
        let today = observe::crashed(&records[..kept]).await;
        assert_keeps(&today, &release, &format!("{name}, after {kept} records: "));
    }
}

macro_rules! journals {
    ($($name:ident),*) => {
        const JOURNALS: &[&str] = &[$(stringify!($name)),*];
        $(mod $name {
            #[tokio::test(start_paused = true)]
            async fn reads_as_it_did() {
                super::reads(stringify!($name)).await;
            }

            #[tokio::test(start_paused = true)]
            async fn resumes_as_it_did() {
                super::resumes(stringify!($name)).await;
            }
        })*
    };
}

journals!(
    abandoned,
    cache,
    cut,
    delegation,
    endings,
    host_steering,
    interrupted,
    pool,
    repairs,
    steering,
    unfunded,
    withdrawn
);

/// The names of the variants that the journals have at `pointer`, in alphabetical order.
fn kinds(pointer: &str) -> String {
    let text: String = JOURNALS.iter().map(|name| fixture(&format!("{name}.jsonl"))).collect();
    let kind = |line: &str| match line.parse::<Value>().unwrap().pointer(pointer)? {
        Value::Object(variant) => variant.keys().next().cloned(),
        variant => variant.as_str().map(str::to_owned),
    };
    Vec::from_iter(text.lines().filter_map(kind).collect::<BTreeSet<_>>()).join(" ")
}

#[test]
fn the_journals_have_every_kind_of_record_that_the_release_writes() {
    let facts = "Backgrounded Billed Cancelled Concluded Continued Delegated Delivered Denied Ended Held Hit Leased \
        Opened Posture Relayed Restarted Resumed Spawned Step Stopped Tick Waited Withdrawn Wrote";
    assert_eq!(kinds("/fact"), facts);
    assert_eq!(kinds("/fact/Opened/work"), "Host Open Session");
    assert_eq!(kinds("/fact/Step"), "Halted Replied Returned Started");
    // The third ending, `Answer`, is never written: it follows from a `Replied`.
    assert_eq!(kinds("/fact/Step/Halted"), "Short Unfunded");
    assert_eq!(kinds("/fact/Step/Replied/reply/finish"), "Complete ContextFull Length Refused");
    assert_eq!(kinds("/fact/Wrote/outcome"), "done failed unknown");
    assert_eq!(kinds("/fact/Delegated/result"), "Err Ok");
}
