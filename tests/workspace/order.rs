//! Calls on one file, within a turn and among siblings.

use depute::inbox::{Decision, ItemKind};
use depute::testing::ScriptedModel;
use depute::*;
use tokio::sync::Notify;

use crate::cast::*;
use crate::disk::Disk;
use crate::world::*;

#[tokio::test(flavor = "multi_thread")]
async fn calls_of_a_turn_on_one_file_take_effect_in_order() {
    let site = Site::new(&[]);
    let turn = |n| {
        vec![
            write(&format!("d/{n}"), "a"),
            edit(&format!("./d/{n}"), "a", "b"),
            read(&format!("d/{n}")),
            write(&format!("d/{n}"), "c"),
        ]
    };
    let model = acting((0..30).map(turn).collect());
    site.builder().model(model.clone()).posture(worker()).build().unwrap().run("worker", "go").await.unwrap();
    let results = all_results(&model);
    assert!(
        results.len() == 120 && results.chunks(4).all(|turn| turn[2] == "b" && !failed(turn).contains(&true)),
        "{results:?}"
    );
}

#[tokio::test]
async fn a_call_on_another_file_does_not_wait() {
    static OTHER_WAS_READ: Notify = Notify::const_new();
    struct Watch;
    impl Hook for Watch {
        async fn before_result(&self, _: &Caller, call: &ToolCall, _: &mut ToolResult) -> Result<(), Veto> {
            if call.name == "read_file" {
                OTHER_WAS_READ.notify_one();
            }
            Ok(())
        }
    }
    let (site, model) = (Site::new(&[("b", "x")]), acting(vec![vec![write("a", "x"), read("b")]]));
    let approver = async |_: Approval| {
        OTHER_WAS_READ.notified().await;
        Ok(())
    };
    let runtime = site.builder().model(model).posture(worker()).hook(Watch).approver(approver).build().unwrap();
    assert_eq!(runtime.run("worker", "go").budget(Budget::new().timeout(secs(30))).await.unwrap().writes.len(), 1);
}

#[tokio::test]
async fn a_write_over_a_change_that_its_session_has_not_read_is_refused_until_it_has() {
    for start in [&[("f", "one")][..], &[]] {
        let site = Site::new(start);
        let file = site.path("f");
        let model = ScriptedModel::new(move |request| match request.turn() {
            0 | 4 => Reply::calls([read("./f")]),
            1 => {
                std::fs::write(&file, "two").unwrap();
                Reply::calls([write("f", "mine")])
            }
            // An edit is safe, and does not show the session what it missed.
            2 => Reply::calls([edit("f", "two", "two!")]),
            3 | 5 | 7 => Reply::calls([write("f", "mine")]),
            6 => Reply::calls([edit("f", "mine", "ours")]),
            _ => Reply::text("done"),
        });
        let report = site.builder().model(model.clone()).posture(worker()).build().unwrap().run("worker", "go").await;
        let results = all_results(&model);
        assert_eq!(failed(&results[1..]), [true, false, true, false, false, false, false]);
        assert_says(&results[1], "changed since you read it");
        assert_eq!(report.unwrap().writes.len(), 4);
    }
}

#[tokio::test]
async fn a_run_whose_read_waits_behind_an_approval_is_let_go_and_remembers_what_it_saw() {
    let (site, journal) = (Site::new(&[("f", "one")]), Disk::default().journal());
    let model = acting(vec![vec![read("f")], vec![write("f", "mine"), read("f")]]);
    let runtime = || {
        site.builder()
            .model(model.clone())
            .posture(worker())
            .journal(journal.clone())
            .pause_on([ItemKind::Approval])
            .build()
            .unwrap()
    };
    let report = runtime().run("worker", "go").budget(Budget::new().timeout(secs(30))).await.unwrap();
    site.put("f", "changed meanwhile");
    journal.answer(report.waiting[0].id, Decision::Approve, "me").await.unwrap();
    runtime().resume(report.run_id).await.unwrap();
    let results = all_results(&model);
    assert_says(&results[1], "changed since you read it");
    assert_eq!(results[2], "changed meanwhile");
}
