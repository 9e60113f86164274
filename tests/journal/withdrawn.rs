//! Resuming and continuing after the host has taken something away.

use depute::testing::ScriptedModel;
use depute::*;

use crate::cast::*;
use crate::disk::Disk;
use crate::resume::{cut_in_a_write, interrupt, paying};

#[tokio::test(start_paused = true)]
async fn sessions_that_name_a_tool_go_on_without_it() {
    for is_withheld in [false, true] {
        let (disk, model, read) = (Disk::default(), paying(), reader("pay"));
        let postures = || ["lead", "worker"].map(|name| Posture::new(name).allowed_tools(["pay"]));
        let before = team(&paying(), postures()).tool(slow("pay", 9999).read_only()).journal(disk.journal());
        let id = interrupt(before.build().unwrap().run("lead", "go"), 1).await;
        let after = if is_withheld { team(&model, postures()).tool(read.tool()) } else { trio(&model) };
        let run = after.journal(disk.journal()).build().unwrap().resume(id);
        let report = if is_withheld { run.capabilities(["worker"]) } else { run }.await.unwrap();
        assert_eq!((statuses(&report), read.calls().len()), (vec![Status::Success; 2], 0));
        assert_says(&results(&model, "worker")[0], "not allowed");
    }
}

#[tokio::test(start_paused = true)]
async fn a_removed_posture_serves_its_running_sessions_and_no_new_one() {
    let model = ScriptedModel::from_async(|request| async move {
        match (request.posture(), request.turn()) {
            ("lead", 0 | 1) => Ok(Reply::calls([to("mid", "go")])),
            ("mid", 0) => Ok(Reply::calls([to("worker", "sleep 5")])),
            _ => act(&request).await,
        }
    });
    let disk = Disk::default();
    let id = interrupt(trio(&model).journal(disk.journal()).build().unwrap().run("lead", "go"), 1).await;
    let after = team(&model, [Posture::new("worker")]).journal(disk.journal()).build().unwrap();
    assert_eq!(statuses(&after.resume(id).await.unwrap()), [Status::Success; 3]);
    assert_refused(&outputs(&model, "lead")[0], "may not delegate to `mid`");
}

#[tokio::test(start_paused = true)]
async fn a_continued_run_has_the_postures_of_today() {
    let (disk, model) = (Disk::default(), play([("lead", vec![to("worker", "go")])]));
    let id = trio(&model).journal(disk.journal()).build().unwrap().run("lead", "go").await.unwrap().run_id;
    let with = |posture| team(&model, [posture]).journal(disk.journal()).build().unwrap();
    let report = with(Posture::new("lead").system("edited")).continue_run(id, "more").await.unwrap();
    assert_eq!((report.sessions.len(), model.requests().pop().unwrap().system()), (1, "edited"));
    assert_refused(&outputs(&model, "lead")[0], "no posture `worker`");
    assert_says(
        &with(Posture::new("worker")).continue_run(id, "more").await.unwrap_err().to_string(),
        "no posture `lead`",
    );
}

struct Closed;

impl Hook for Closed {
    async fn before_call(&self, _: &Caller, _: &mut ToolCall) -> Result<(), Veto> {
        Err("closed".into())
    }
}

#[tokio::test(start_paused = true)]
async fn the_parent_hears_of_the_writes_of_a_child_that_is_now_vetoed_or_withheld() {
    for is_vetoed in [true, false] {
        let (disk, model) = (Disk::default(), paying());
        let (id, _) = cut_in_a_write(&disk).await;
        let runtime = trio(&model).journal(disk.journal());
        let run = match is_vetoed {
            true => runtime.hook(Closed).build().unwrap().resume(id),
            false => runtime.build().unwrap().resume(id).capabilities(["mid"]),
        };
        run.await.unwrap();
        assert_refused(&outputs(&model, "lead")[0], "pay {} (outcome unknown)");
    }
}
