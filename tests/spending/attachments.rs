//! How an attachment gets to a model, and where it does not.

use depute::inbox::UserMessage;
use depute::testing::ScriptedModel;
use depute::*;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::broker::Broker;
use crate::cast::*;
use crate::disk::Disk;
use crate::files::*;

fn shown(model: &ScriptedModel, posture: &str) -> Vec<Attachment> {
    model.requests_from(posture).pop().unwrap().attachments().cloned().collect()
}

fn camera() -> Tool {
    let shoot = async |it: Value, caller: Caller| Ok(caller.attach(png(it["seed"].as_u64().unwrap_or(1) as u8)));
    Tool::with_caller("camera", "", shoot).read_only()
}

#[test]
fn each_type_is_known_by_its_bytes_and_a_bad_file_is_refused_with_its_cause() {
    let jpeg = b"\xff\xd8\xff\xc0\0\x11\x08\0\x03\0\x04\x03\x01\x22\0\x02\x11\x01\x03\x11\x01\xff\xd9 and a trailer";
    let webp = b"RIFF\x16\0\0\0WEBPVP8X\x0a\0\0\0\0\0\0\0\x03\0\0\x02\0\0";
    let good = [
        (png_bytes(4, 3, 0, 0), "png"),
        (jpeg.to_vec(), "jpeg"),
        (b"GIF89a\x04\0\x03\0\0\0\0\0;".to_vec(), "gif"),
        (webp.to_vec(), "webp"),
    ];
    for (bytes, name) in good {
        let image = Attachment::new(&bytes).unwrap();
        assert_eq!(
            (image.media_type(), image.dimensions(), image.to_bytes()),
            (&*format!("image/{name}"), Some((4, 3)), bytes.clone())
        );
        assert!((0..14).all(|length| Attachment::new(&bytes[..length]).is_err()));
    }
    assert_eq!((pdf().media_type(), pdf().dimensions()), ("application/pdf", None));
    for (bytes, error) in [
        (b"<svg/>".to_vec(), AttachmentError::UnknownType),
        (png_bytes(4, 3, 10 << 20, 0), AttachmentError::TooLarge),
        (png_bytes(0, 3, 0, 0), AttachmentError::Damaged),
        (png_bytes(4, 3, 99, 0)[..80].to_vec(), AttachmentError::Damaged),
        ([b"\xff\xd8\xff\xe1\0\x04\xff\xd9", &jpeg[2..21]].concat(), AttachmentError::Damaged),
        (b"%PDF-1.7\n1 0 obj".to_vec(), AttachmentError::Damaged),
    ] {
        assert_eq!(Attachment::new(bytes), Err(error));
    }
    let too_wide = Attachment::new(png_bytes(8001, 3, 0, 0));
    assert!(matches!(too_wide, Err(AttachmentError::TooManyPixels { width: 8001, height: 3, .. })));
}

#[tokio::test(start_paused = true)]
async fn a_history_a_task_a_result_and_a_message_carry_them_and_no_record_or_event_has_their_bytes() {
    let (model, disk) = (play([("worker", vec![call("camera"), call("ship")])]), Disk::default());
    let runtime = trio(&model).tools([camera(), slow("ship", 10)]).journal(disk.journal()).build().unwrap();
    let history = [Message::user(format!("Earlier: {}", png(2))), Message::assistant("Seen.")];
    let run = runtime.run("worker", Task::from("go").attach(pdf())).history(history).set_aside_attachments([png(2)]);
    let (run, mut events) = run.watch().await.unwrap();
    sleep(secs(1)).await;
    run.send(UserMessage::new("and").attach(png(3))).unwrap();
    disk.journal().send(run.id(), UserMessage::new("").attach(png(4))).await.unwrap();
    let mut told = String::new();
    while let Some(event) = events.next().await {
        told += &json!(event).to_string();
    }
    let (report, all) = (run.await, [png(2), pdf(), png(1), png(3), png(4)]);
    assert_eq!(shown(&model, "worker"), all);
    told += &format!("{:?}{:?}{}", disk.records(), model.requests(), json!(report));
    assert!(all.iter().all(|it| !told.contains(it.base64())));

    let next = play([]);
    runtime.continue_run(report.run_id, "again").model(next.clone()).await.unwrap();
    assert_eq!(shown(&next, "worker"), all);
    assert_eq!(disk.journal().read_attachment(report.run_id, png(4).handle()).await, Ok(Some(png(4))));
}

#[tokio::test(start_paused = true)]
async fn a_parent_passes_one_unseen_and_only_one_that_it_holds() {
    let (held, other) = (png(5), png(6));
    let model = play([(
        "lead",
        vec![to("worker", &format!("look at {}", held.handle())), to("mid", &format!("look at {other}"))],
    )]);
    trio(&model)
        .build()
        .unwrap()
        .run("lead", format!("pass on {}", held.handle()))
        .set_aside_attachments([held.clone()])
        .await
        .unwrap();
    assert_eq!(["lead", "worker", "mid"].map(|posture| shown(&model, posture)), [vec![], vec![held], vec![]]);
    assert_says(model.requests_from("mid")[0].task(), "you were not given it");
}

#[tokio::test(start_paused = true)]
async fn a_child_gives_one_back_by_its_handle_and_the_parent_looks_only_if_it_wants_to() {
    let model = ScriptedModel::new(|request| match (request.posture(), request.turn()) {
        ("lead", 0) => Reply::calls([to("worker", "shoot")]),
        ("lead", 1) => Reply::calls([ToolCall::new("read_result", json!({"handle": png(1).handle()}))]),
        ("worker", 0) => Reply::calls([call("camera")]),
        _ => Reply::text(request.results().last().unwrap()),
    });
    trio(&model).tool(camera()).build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!(Vec::from_iter(model.requests_from("lead").iter().map(|it| it.attachments().count())), [0, 0, 1]);
}

#[tokio::test(start_paused = true)]
async fn the_cache_tells_attachments_apart() {
    let model = ScriptedModel::new(|_| Reply::text("a dent"));
    let runtime = team(&model, [Posture::new("clerk").allowed_tools([])]).cache(true).build().unwrap();
    let mut requests = Vec::new();
    for seed in [1, 2, 1] {
        let run = runtime.delegate(Delegation::new("clerk", "what is it").attach(png(seed)));
        requests.push(run.await.unwrap().usage.requests);
    }
    assert_eq!(requests, [1, 1, 0]);
}

#[tokio::test(start_paused = true)]
async fn one_is_read_from_the_store_after_a_resume() {
    for disk in [Disk::default(), Disk::without_blobs()] {
        let hanging = ScriptedModel::from_async(|_| std::future::pending());
        let runtime = trio(&hanging).journal(disk.journal()).build().unwrap();
        let run = runtime.delegate(Delegation::new("worker", "go").attach(png(77))).start().await.unwrap();
        sleep(secs(1)).await;
        run.suspend();
        let id = run.await.run_id;
        drop((runtime, hanging));
        sleep(secs(1)).await;
        let model = play([]);
        trio(&model).journal(disk.journal()).build().unwrap().resume(id).await.unwrap();
        assert_eq!(shown(&model, "worker"), [png(77)]);
    }
}

#[tokio::test(start_paused = true)]
async fn they_cross_to_a_pool_and_back() {
    let model = ScriptedModel::new(|request| match request.turn() {
        0 => Reply::calls([call("camera")]),
        _ => Reply::text(request.results().last().unwrap()),
    });
    let (broker, disk) = (Broker::default(), Disk::default());
    let machine = || team(&model, [Posture::new("far").pool("gpu").allowed_tools(["camera"])]).pools(broker.link());
    let worker = machine().tool(camera()).build().unwrap().worker("gpu");
    tokio::spawn(async { worker.run_until(std::future::pending()).await.unwrap() });
    let report = machine()
        .journal(disk.journal())
        .build()
        .unwrap()
        .delegate(Delegation::new("far", "go").attach(pdf()))
        .await
        .unwrap();
    assert_eq!(shown(&model, "far"), [pdf(), png(1)]);
    assert_eq!(disk.journal().read_attachment(report.run_id, png(1).handle()).await, Ok(Some(png(1))));
}

#[tokio::test(start_paused = true)]
async fn a_hundred_children_that_read_one_image_share_one_copy() {
    let read = async |_: Value, caller: Caller| Ok(caller.attach(Attachment::new(png_bytes(2000, 2000, 200_000, 9))?));
    let model = play([("worker", vec![call("read")])]);
    let runtime = trio(&model).tool(Tool::with_caller("read", "", read).read_only()).build().unwrap();
    runtime.delegate_all((0..100).map(|task| Delegation::new("worker", task.to_string()))).await.unwrap();
    let requests = model.requests();
    let copies = Vec::from_iter(requests.iter().flat_map(Request::attachments).map(|it| it.data_url().as_ptr()));
    assert_eq!(copies, [copies[0]; 100]);
}

fn shooting(turns: u32) -> ScriptedModel {
    ScriptedModel::new(move |request| match request.turn() {
        turn if turn < turns && request.purpose() == Purpose::Turn => {
            Reply::calls([ToolCall::new("camera", json!({"seed": turn}))])
        }
        _ => Reply::text("done"),
    })
}

#[tokio::test(start_paused = true)]
async fn a_request_has_only_the_newest_that_its_model_takes() {
    let model = shooting(25);
    trio(&model).tool(camera()).build().unwrap().run("worker", "go").await.unwrap();
    assert_eq!(shown(&model, "worker"), Vec::from_iter((5..25).map(png)));
    assert_says(&format!("{:?}", model.requests()[25].messages()[2]), "read_result shows it again");
}

#[tokio::test(start_paused = true)]
async fn compaction_clears_old_ones() {
    let model = shooting(40);
    let report = trio(&model)
        .tool(camera())
        .compaction(true)
        .working_size(10_000)
        .build()
        .unwrap()
        .run("worker", "go")
        .await
        .unwrap();
    assert_eq!((report.output.status, shown(&model, "worker").last()), (Status::Success, Some(&png(39))));
    assert!(model.requests().iter().all(|request| request.attachments().count() <= 10));
    assert!(
        model.requests().iter().any(|request| format!("{:?}", request.messages()).contains("cleared to save room"))
    );
}

#[tokio::test(start_paused = true)]
async fn one_that_the_provider_refuses_costs_only_itself() {
    let model = ScriptedModel::from_async(async |request| match request.turn() {
        _ if request.attachments().any(|it| *it == png(1)) => {
            Err(ModelError::Rejected("400 could not process image".to_owned()))
        }
        turn @ ..4 => Ok(Reply::calls([ToolCall::new("camera", json!({"seed": turn}))])),
        _ => Ok(Reply::text("done")),
    });
    let report = trio(&model).tool(camera()).build().unwrap().run("worker", "go").await.unwrap();
    assert_eq!((report.output.status, model.requests().len()), (Status::Success, 6));
    assert_eq!(shown(&model, "worker"), [0, 2, 3].map(png));
}

#[tokio::test(start_paused = true)]
async fn a_model_that_knows_of_no_attachments_reads_a_note() {
    let model = play([]);
    trio(&Quirky::counting(&model, None))
        .build()
        .unwrap()
        .run("worker", Task::from("go").attach(png(1)))
        .await
        .unwrap();
    assert!(shown(&model, "worker").is_empty());
    assert_says(model.requests()[0].task(), &format!("{} is not shown: this model does not take it", png(1).handle()));
}

struct Redacts;

impl Hook for Redacts {
    async fn before_result(&self, _: &Caller, _: &ToolCall, _: &mut ToolResult) -> Result<(), Veto> {
        Err("it has a face".into())
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_a_hook_withholds_is_not_kept() {
    let (model, disk) = (shooting(1), Disk::default());
    trio(&model)
        .tool(camera())
        .hook(Redacts)
        .journal(disk.journal())
        .build()
        .unwrap()
        .run("worker", "go")
        .await
        .unwrap();
    assert_eq!((shown(&model, "worker"), disk.blob_bytes()), (vec![], 0));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_for_size_costs_the_oldest() {
    let model = ScriptedModel::from_async(async |request| match request.turn() {
        _ if request.attachments().count() > 2 => Err(ModelError::Rejected("answered 413".to_owned())),
        turn @ ..6 => Ok(Reply::calls([ToolCall::new("camera", json!({"seed": turn}))])),
        _ => Ok(Reply::text("done")),
    });
    trio(&model).tool(camera()).build().unwrap().run("worker", "go").await.unwrap();
    assert_eq!(shown(&model, "worker"), [4, 5].map(png));
}

#[tokio::test(start_paused = true)]
async fn those_of_the_last_turn_outlast_a_cut_and_a_compaction() {
    let snapshot = async |it: Value, caller: Caller| {
        Ok("text ".repeat(it["words"].as_u64().unwrap() as usize)
            + &caller.attach(png(it["seed"].as_u64().unwrap() as u8)))
    };
    for (words, calls, compaction) in [(300_000, 1, false), (12_000, 1, true), (0, 12, true), (200, 12, true)] {
        let model = play([(
            "worker",
            (0..calls).map(|seed| ToolCall::new("snapshot", json!({"words": words, "seed": seed}))).collect(),
        )]);
        let runtime =
            trio(&model).tool(Tool::with_caller("snapshot", "", snapshot)).compaction(compaction).working_size(4000);
        runtime.build().unwrap().run("worker", "go").await.unwrap();
        assert_eq!(shown(&model, "worker"), Vec::from_iter((0..calls).map(png)), "{words} words");
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_never_read_is_reported_without_its_bytes() {
    let disk = Disk::default();
    let run = trio(&play([])).journal(disk.journal()).build().unwrap().run("worker", "hang").start().await.unwrap();
    run.suspend();
    let (id, journal) = (run.await.run_id, disk.journal());
    journal.send(id, UserMessage::new("look").attach(png(1))).await.unwrap();
    journal.cancel(id).await.unwrap();
    let report = journal.read(id).await.unwrap().unwrap().report;
    assert!(report.undelivered.len() == 1 && !json!(report).to_string().contains("base64"));
}
