//! Compaction, closing answers and handovers change what a model is sent, and each strict server must still take it.

use depute_adapters::provider::Provider;
use depute_adapters::testing::{MemoryStore, RecordedTool};
use depute_messages::model::Model;
use depute_messages::output::Status;
use depute_messages::posture::Posture;
use depute_messages::{Budget, CompactionKind};
use depute_supervisor::{Journal, Runtime, SpanKind};

use crate::strict::{self, SPECS};

fn runtime(model: Provider, journal: &Journal) -> Runtime {
    let tools = [RecordedTool::returning("look", &"x".repeat(1300)).tool(), RecordedTool::returning("pay", "").tool()];
    let postures = [Posture::new("one").allowed_tools(["look"]), Posture::new("other").allowed_tools(["pay"])];
    let builder = Runtime::builder().model(model).tools(tools).postures(postures).journal(journal.clone());
    builder.compaction(true).working_size(4000).build().unwrap()
}

#[tokio::test]
async fn a_conversation_is_accepted_after_it_is_cleared_summarised_and_handed_over() {
    for spec in SPECS {
        let (server, journal) = (strict::server(spec).await, Journal::new(MemoryStore::new()));
        let (runtime, mut kinds) = (runtime(server.model(spec), &journal), Vec::new());
        let mut report = runtime.run("one", "go").await.unwrap();
        for turn in 0..20 {
            let (message, posture) = ("on ".repeat(turn / 10 * 600 + 1), if turn == 2 { "other" } else { "one" });
            report = runtime.continue_run(report.run_id, message).posture(posture).await.unwrap();
            assert_eq!(report.output.status, Status::Success, "{spec}: {report:?}");
            let spans = journal.read(report.run_id).await.unwrap().unwrap().sessions.remove(0).spans;
            kinds.extend(spans.into_iter().filter_map(|span| match span.kind {
                SpanKind::Compaction { how, .. } => Some(how),
                _ => None,
            }));
        }
        assert!(
            kinds.contains(&CompactionKind::Cleared) && kinds.contains(&CompactionKind::Summarised),
            "{spec}: {kinds:?}"
        );
    }
}

#[tokio::test]
async fn a_closing_request_keeps_the_tools_for_the_cache_and_forbids_calls() {
    for spec in SPECS {
        let mut server = strict::server(spec).await;
        let runtime = runtime(server.model(spec), &Journal::new(MemoryStore::new()));
        let output = runtime.run("one", "go").budget(Budget::new().turns(1)).await.unwrap().output;
        assert_eq!((output.status, &*output.result), (Status::Partial, "On it.\n\n42"), "{spec}");
        let bodies = server.bodies();
        let [.., turn, closing] = &bodies[..] else { panic!("{bodies:?}") };
        assert!(turn["tools"].is_array() && turn["tools"] == closing["tools"], "{spec}");
        assert!(closing.get("tool_choice").or(closing.get("toolConfig")).is_some(), "{spec}");
    }
}

#[test]
fn a_listed_model_knows_its_window() {
    let window = |spec| Provider::builder(spec).api_key("key").build().unwrap().context_window();
    assert_eq!((window("openai:gpt-4o"), window("openai:no-such-model")), (Some(128_000.into()), None));
}
