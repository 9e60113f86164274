//! What a journal keeps of long work and long conversations.

use std::time::Duration;

use depute::journal::store::Store;
use depute::testing::ScriptedModel;
use depute::*;

use crate::disk::Disk;
use crate::world::*;

fn compacting(model: &ScriptedModel, disk: &Disk) -> Runtime {
    library(model).compaction(true).working_size(2000).journal(disk.journal()).build().unwrap()
}

/// Its results are of two sizes, so that some are set aside and some cleared, and it talks enough to be summarised.
fn researcher() -> ScriptedModel {
    ScriptedModel::new(|request| match (request.purpose(), request.turn()) {
        (Purpose::Turn, turn @ 0..24) => {
            Reply::text("So. ".repeat(60)).and_calls([fetch(turn, [500, 500, 3000][turn as usize % 3])])
        }
        _ => research(request, 24, 0),
    })
}

fn sent(model: &ScriptedModel) -> Vec<String> {
    let mut sent: Vec<_> = model.requests().iter().map(|it| format!("{} {:?}", text_of(it), it.purpose())).collect();
    sent.dedup();
    sent
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_at_any_commit_the_same_requests_are_sent() {
    for new_disk in [Disk::default, Disk::without_blobs] {
        let whole = researcher();
        let answer = compacting(&whole, &new_disk()).run("worker", "go").await.unwrap().output.result;
        assert!(!asked_for(&whole, Purpose::Summary).is_empty());
        for commits in 1.. {
            let (model, disk) = (researcher(), new_disk());
            disk.fail_after(commits, commits % 2 == 0);
            let report = compacting(&model, &disk).run("worker", "go").await.unwrap();
            if !report.resumable || disk.journal().read(report.run_id).await.unwrap().unwrap().sessions[0].ended {
                assert!(commits > 24);
                break;
            }
            assert_eq!(compacting(&model, &disk).resume(report.run_id).await.unwrap().output.result, answer);
            assert!(sent(&model) == sent(&whole), "after {commits} commits");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_stored_run_has_each_result_whole_and_a_text_is_in_no_record_and_goes_with_its_run() {
    let (disk, handle) = (Disk::default(), ResultHandle::of(&page(2, 3000)));
    let (id, journal) = (compacting(&researcher(), &disk).run("worker", "go").await.unwrap().run_id, disk.journal());
    let transcript = journal.read(id).await.unwrap().unwrap().sessions.remove(0).transcript;
    let results = transcript.iter().filter_map(|it| if let Message::Tool(it) = it { Some(&it.content) } else { None });
    assert!(results.take(24).cloned().eq((0..24).map(|number| page(number, [500, 500, 3000][number as usize % 3]))));
    assert!(!disk.records().concat().contains("the fact of 2 "));
    assert_eq!(journal.read_result(id, handle).await, Ok(Some(page(2, 3000))));
    assert_eq!(journal.read_result(RunId::random(), handle).await, Ok(None));
    journal.prune(Duration::ZERO).await.unwrap();
    assert_eq!(disk.read_blob(handle).await, Ok(None));
}

/// The bytes of all records and blobs after a chat of so many `runs`.
async fn stored_by_chat(runs: usize, compaction: bool) -> usize {
    let (disk, model) = (Disk::default(), ScriptedModel::new(|_| Reply::text("word ".repeat(400))));
    let runtime = library(&model).compaction(compaction).journal(disk.journal()).build().unwrap();
    let mut id = runtime.run("worker", "0").await.unwrap().run_id;
    for turn in 1..runs {
        id = runtime.continue_run(id, turn.to_string()).await.unwrap().run_id;
    }
    assert_eq!(model.requests().pop().unwrap().messages().len() == 2 * runs - 1, !compaction || runs < 50);
    disk.records().concat().len() + disk.blob_bytes()
}

#[tokio::test(start_paused = true)]
async fn a_chain_of_runs_grows_with_its_length() {
    for compaction in [false, true] {
        let (short, long) = (stored_by_chat(20, compaction).await, stored_by_chat(200, compaction).await);
        assert!(long <= 12 * short, "{short} and {long}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_conversation_keeps_its_messages_and_its_handles_when_its_early_runs_are_pruned() {
    for disk in [Disk::default(), Disk::without_blobs()] {
        let model = ScriptedModel::new(|request| match request.messages().last() {
            Some(Message::User(task)) if task == "fetch" => Reply::calls([fetch(1, 50_000)]),
            Some(Message::User(task)) if task == "recall" => Reply::calls([search(handles_in(request)[0], "fact")]),
            _ => Reply::text(format!("{} {}", request.results().collect::<String>(), "word ".repeat(1000))),
        });
        let runtime = library(&model).compaction(true).journal(disk.journal()).build().unwrap();
        let mut report = runtime.run("worker", "fetch").await.unwrap();
        for task in ["one", "two", "three", "four", "five", "recall"] {
            tokio::time::sleep(Duration::from_secs(60)).await;
            report = runtime.continue_run(report.run_id, task).await.unwrap();
            assert_eq!(disk.journal().prune(Duration::from_secs(30)).await, Ok(1));
        }
        assert!(report.output.result.contains("the fact of 1 is 10"), "{report:?}");
        let transcript = disk.journal().read(report.run_id).await.unwrap().unwrap().sessions.remove(0).transcript;
        assert!(transcript.len() == 18 && transcript.starts_with(model.requests().pop().unwrap().messages()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_chat_that_compacts_in_each_run_grows_with_its_length_and_keeps_its_first_write() {
    let mut sizes = Vec::new();
    for runs in [15, 150] {
        let model = ScriptedModel::new(|request| match (request.purpose(), request.messages().last()) {
            (Purpose::Turn, Some(Message::User(task))) if task == "pay" => {
                Reply::calls([ToolCall::new("pay", r#"{"order":7}"#)])
            }
            (Purpose::Turn, Some(Message::User(task))) if request.turn() == 0 => {
                Reply::calls((0..12).map(|call| fetch(task.parse::<u32>().unwrap() * 12 + call, 700)))
            }
            _ => Reply::text("word ".repeat(60)),
        });
        let (disk, pay) = (Disk::default(), crate::cast::writer("pay").tool());
        let runtime =
            library(&model).tool(pay).compaction(true).working_size(2000).journal(disk.journal()).build().unwrap();
        let mut id = runtime.run("worker", "pay").await.unwrap().run_id;
        for turn in 1..runs {
            id = runtime.continue_run(id, turn.to_string()).await.unwrap().run_id;
        }
        assert!(text_of(&model.requests().pop().unwrap()).contains(":7} (done)"));
        sizes.push(disk.records().concat().len() + disk.blob_bytes());
    }
    assert!(sizes[1] <= 12 * sizes[0], "{sizes:?}");
}
