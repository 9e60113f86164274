//! A tree whose writes wait for approval, and whose process is killed while two others race to answer each item.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use depute::inbox::InboxQuery;
use depute::journal::{Journal, Sqlite};
use depute::{Message, WriteOutcome};
use serde_json::json;

use super::{LAPSE, database, newest, psql};
use crate::world::{PATIENCE, Reply, Request, World, delegate};

const KILLS: usize = 40;
/// Three sessions, each of which writes twice.
const WRITES: usize = 6;

fn model(request: &Request) -> Reply {
    let (task, turn) = (request.task(), request.turn());
    let edit = json!({"path": "work/ledger", "old_string": "END", "new_string": format!("{task}#{turn}\nEND")});
    match (task, turn) {
        ("go", 0) => Reply::Calls(vec![("edit_file", edit), delegate("clerk", "a"), delegate("clerk", "b")]),
        (_, ..2) => Reply::Calls(vec![("edit_file", edit)]),
        _ => Reply::Text("done"),
    }
}

/// Takes one run to its end, and returns how often it was killed. `after_exit` lets the dead process's lease go.
async fn live_through(location: &str, journal: &Journal, dice: &mut fastrand::Rng, after_exit: &impl Fn()) -> usize {
    let (world, id) = (World::new(model), format!("run{}", dice.u64(..)));
    world.put("work/ledger", "END");
    world.put("depute.yaml", "prices: {'openai:scripted': {input: 1, output: 1}}");
    world.put("team/lead.yaml", "description: Leads");
    world.put("team/clerk.yaml", "allowed_tools: [edit_file]");
    let spawn = |command: &str, arguments: &[&str]| {
        world.subcommand(command).args(arguments).args(["--journal", location]).stdout(Stdio::null()).spawn().unwrap()
    };
    // Whether the answer that won was to approve, by the line that the call would write.
    let (mut is_approved, mut sent, mut kills) = (BTreeMap::new(), Vec::new(), 0);
    loop {
        let (before, since) = (world.request_count(), Instant::now());
        let mut command = world.command(&format!("--postures team --posture lead --pause-on approval --id {id}"));
        let item = dice.choice(journal.inbox(InboxQuery::default()).await.unwrap());
        let mut answers = ["approve", "deny"];
        dice.shuffle(&mut answers);
        let racing = item.as_ref().map(|item| answers.map(|answer| spawn(answer, &[&item.id.to_string()])));
        let text = format!("message {}", sent.len());
        let sending = (item.is_some() && dice.bool()).then(|| spawn("send", &[&id, &text]));
        let mut process = command.args(["--journal", location]).stdout(Stdio::null()).spawn().unwrap();
        if dice.u8(..4) > 0 {
            // From its start, or from its next request.
            let waits = dice.bool();
            while waits && world.request_count() == before && process.try_wait().unwrap().is_none() {
                assert!(since.elapsed() < PATIENCE, "it hangs");
                thread::sleep(Duration::from_micros(200));
            }
            thread::sleep(Duration::from_millis(dice.u64(..if waits { 15 } else { 150 })));
            process.kill().unwrap();
        }
        let output = process.wait_with_output().unwrap();
        if let Some((item, racing)) = item.zip(racing) {
            let codes = racing.map(|answer| answer.wait_with_output().unwrap().status.code().unwrap());
            assert!(codes == [0, 1] || codes == [1, 0], "{answers:?} ended with {codes:?}");
            let line = item.arguments.unwrap()["new_string"].as_str().unwrap().replace("\nEND", "");
            assert!(is_approved.insert(line, answers[codes[0] as usize] == "approve").is_none(), "it was asked again");
        }
        sent.extend(sending.and_then(|it| it.wait_with_output().unwrap().status.success().then_some(text)));
        after_exit();
        kills += usize::from(output.status.signal().is_some());
        match output.status.code() {
            Some(0) => break,
            code => assert!(matches!(code, None | Some(4)), "{output:?}"),
        }
    }

    let (run, ledger) = (newest(journal).await.unwrap(), fs::read_to_string(world.path("work/ledger")).unwrap());
    assert_eq!((is_approved.len(), run.answers.len()), (WRITES, WRITES));
    for (line, is_approved) in is_approved {
        let write = run.report.writes.iter().find(|write| write.arguments.contains(&line));
        let (times, is_cut) =
            (ledger.matches(&line).count(), write.is_some_and(|it| it.outcome == WriteOutcome::Unknown));
        assert!(
            write.is_some() == is_approved && (times == usize::from(is_approved) || (times == 0 && is_cut)),
            "{line}: {ledger}"
        );
    }
    let heard = run.sessions[0].transcript.iter().skip(1).filter_map(|it| match it {
        Message::User(text) => Some(text.to_string()),
        _ => None,
    });
    let known = Vec::from_iter(heard.chain(run.report.undelivered.iter().map(|it| it.text.clone())));
    // The last may have been reported to its sender as too late.
    assert!(known.starts_with(&sent) && known.len() <= sent.len() + 1, "sent {sent:?}, and the run has {known:?}");
    kills
}

async fn kill_often(location: &str, journal: &Journal, after_exit: impl Fn()) {
    let (mut dice, mut kills) = (fastrand::Rng::with_seed(7), 0);
    while kills < KILLS {
        kills += live_through(location, journal, &mut dice, &after_exit).await;
    }
}

#[tokio::test]
async fn on_sqlite_one_answer_counts_and_each_message_is_read_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal.db");
    kill_often(path.to_str().unwrap(), &Journal::new(Sqlite::open(&path).unwrap()), || {}).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_one_answer_counts_and_each_message_is_read_once() {
    let (url, journal) = database("inbox_kills").await;
    kill_often(&url, &journal, || psql(&url, LAPSE)).await;
}
