//! A run that is exported, and replayed against another runtime.

use depute::journal::{Journal, Recording};
use depute::testing::MemoryStore;
use depute::*;
use serde_json::Value;

use crate::cast::*;

fn builder() -> RuntimeBuilder {
    let model =
        play([("lead", vec![to("worker", "sleep 2"), to("worker", "sleep 1")]), ("worker", vec![call("look")])]);
    trio(&model).tool(reader("look").tool())
}

async fn record(builder: RuntimeBuilder) -> Recording {
    let journal = Journal::new(MemoryStore::new());
    let report = builder.journal(journal.clone()).build().unwrap().run("lead", "go").await.unwrap();
    journal.export(report.run_id).await.unwrap().unwrap().to_string().parse().unwrap()
}

async fn difference(builder: RuntimeBuilder, recording: &Recording) -> String {
    builder.build().unwrap().replay(recording).await.unwrap().map(|it| it.to_string()).unwrap_or_default()
}

struct Adds(&'static str);

impl Hook for Adds {
    async fn before_request(&self, _: &Caller, request: &mut Request) -> Result<(), Veto> {
        request.set_system(format!("{}{}", request.system(), self.0));
        Ok(())
    }

    async fn before_result(&self, _: &Caller, _: &ToolCall, result: &mut ToolResult) -> Result<(), Veto> {
        result.content.push('!');
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_hook_adds_is_compared_and_never_exported() {
    let recording = record(builder().hook(Adds("SECRET"))).await;
    assert!(!recording.to_string().contains("SECRET"));
    assert_eq!(difference(builder().hook(Adds("SECRET")), &recording).await, "");
    assert_says(&difference(builder().hook(Adds("other")), &recording).await, "today it is:\nother");
    assert_says(&difference(builder(), &recording).await, "the system prompt differs");
    assert_says(
        &difference(builder().hook(Adds("")), &record(builder()).await).await,
        "a hook changes the result of `look`",
    );
}

#[tokio::test(start_paused = true)]
async fn a_change_to_a_tool_a_posture_or_a_limit_is_found_with_no_model() {
    let recording = record(builder()).await;
    let postures = builder().build().unwrap().postures();
    let today = |tool: Tool, change: fn(Posture) -> Posture| {
        let changed = postures.iter().cloned().map(|it| if it.name() == "worker" { change(it) } else { it });
        Runtime::builder().tool(tool).postures(changed)
    };
    let look = || reader("look").tool();
    assert_eq!(difference(today(look(), |it| it), &recording).await, "");
    let reworded = Tool::new("look", "reworded", async |_: Value| Ok(())).read_only();
    assert_says(&difference(today(reworded, |it| it), &recording).await, "its description or schema differs");
    assert_says(&difference(today(look(), |it| it.deny(["look"])), &recording).await, "-[tool look]");
    assert_says(&difference(today(look(), |it| it.compaction(true)), &recording).await, r#"+  "compaction": true"#);
    assert_says(&difference(today(look(), |it| it.max_budget(tokens(5))), &recording).await, "`worker` has used");
    assert_says(&difference(builder().max_depth(0), &recording).await, "a tool has come or gone");

    let (runtime, spent) = (builder().build().unwrap(), recording.report.usage.tokens.get());
    assert_eq!(runtime.replay(&recording).budget(tokens(spent)).await, Ok(None));
    let starved = record(builder().default_budget(tokens(500))).await;
    assert!(runtime.replay(&starved).budget(tokens(50_000)).await.unwrap().unwrap().reason.contains("may go on"));
    let stop = runtime.replay(&recording).budget(tokens(spent - 1)).await.unwrap().unwrap();
    assert_eq!((stop.path, stop.turn), (vec!["lead".to_owned()], 1));
}

#[tokio::test(start_paused = true)]
async fn a_recording_has_its_attachments_and_the_conversation_that_it_went_on_from() {
    let (journal, photo) = (Journal::new(MemoryStore::new()), crate::support::files::png(1));
    let runtime = trio(&play([])).journal(journal.clone()).build().unwrap();
    let first = runtime.run("worker", Task::from("look").attach(photo.clone())).await.unwrap();
    let second = runtime.continue_run(first.run_id, "again").await.unwrap();
    let json = journal.export(second.run_id).await.unwrap().unwrap().to_string();
    assert!(json.contains(photo.base64()));
    assert_eq!(difference(trio(&play([])), &json.parse().unwrap()).await, "");
}
