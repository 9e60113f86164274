//! What the records hold, and what they must not.

use depute::testing::ScriptedModel;
use depute::*;
use serde_json::json;

use crate::cast::*;
use crate::disk::Disk;
use crate::resume::interrupt;

#[test]
fn a_posture_is_stored_and_hashed_without_what_it_leaves_unset() {
    let posture = Posture::new("lead").max_budget(tokens(5));
    let stored = json!({"max_budget": {"tokens": 5}, "name": "lead"});
    assert_eq!(serde_json::to_value(&posture).unwrap(), stored);
    // The start of the SHA-256 of that JSON.
    assert_eq!(posture.version().to_string(), "f1e4c62de2391663");
    assert_eq!(serde_json::from_value::<Posture>(stored).unwrap(), posture);
}

#[tokio::test(start_paused = true)]
async fn a_posture_with_a_field_or_a_limit_from_a_newer_depute_is_refused() {
    for newer in [r#""sandbox":true,"name":"lead""#, r#""max_budget":{"files":1},"name":"lead""#] {
        let disk = Disk::default();
        let runtime = trio(&play([])).journal(disk.journal()).build().unwrap();
        let id = interrupt(runtime.run("lead", "hang"), 1).await;
        disk.rewrite(|records| records[1] = records[1].replace(r#""name":"lead""#, newer));
        assert_says(&runtime.resume(id).await.unwrap_err().to_string(), "newer depute");
    }
}

#[tokio::test(start_paused = true)]
async fn a_continued_child_is_stored_once_and_is_found_again_whatever_its_version() {
    let (disk, model) = (Disk::default(), ScriptedModel::new(|it| Reply::text(format!("{}", it.messages().len()))));
    let runtime = trio(&model).journal(disk.journal()).build().unwrap();
    let run = runtime.open().start().await.unwrap();
    let child = run.start_child(Delegation::new("worker", "first")).await.unwrap();
    run.wait_all(&[]).await.unwrap();
    for task in ["second", "third", "fourth"] {
        run.continue_child(child, task, Budget::new()).await.unwrap();
    }
    run.suspend();
    let id = run.await.run_id;
    assert_eq!(disk.records().concat().matches("second").count(), 1);

    let version = Posture::new("worker").inherit_tools().version().to_string();
    assert_says(&disk.records().concat(), &version);
    disk.rewrite(|records| records.iter_mut().for_each(|it| *it = it.replace(&version, "0123456789abcdef")));
    let before = model.requests().pop().unwrap();
    let run = runtime.resume(id).start().await.unwrap();
    assert_eq!(run.continue_child(child, "fifth", Budget::new()).await.unwrap().result, "9");
    assert_eq!(&model.requests().pop().unwrap().messages()[..7], before.messages());
}
