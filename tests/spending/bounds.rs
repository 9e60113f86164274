//! What is held for a request that costs more than its text.

use depute::*;

use crate::cast::*;
use crate::files::*;

/// Bills 60,000 tokens for any request if it is `dear`, and says so. A PDF costs it 2,000, and may cost its window.
#[derive(Clone)]
struct Knowing {
    is_dear: bool,
    counts: bool,
}

impl Knowing {
    fn input(&self, request: &Request) -> u64 {
        if self.is_dear { 60_000 } else { 10 + 2000 * request.attachments().count() as u64 }
    }
}

impl Model for Knowing {
    fn name(&self) -> &str {
        "knowing"
    }

    fn only_appends(&self) -> bool {
        true
    }

    fn context_window(&self) -> Option<Tokens> {
        Some(100_000.into())
    }

    fn input_bound(&self, request: &Request) -> Option<Tokens> {
        self.is_dear.then(|| self.input(request).into())
    }

    fn attachment_bound(&self, _: &Attachment) -> Option<Tokens> {
        self.context_window()
    }

    async fn count_tokens(&self, request: &Request) -> Option<TokenCount> {
        self.counts.then(|| TokenCount::Exact(self.input(request).into()))
    }

    async fn complete(&self, request: &Request, _: Progress<'_>) -> Result<Reply, ModelError> {
        let reply = if request.turn() == 0 { Reply::calls([call("read")]) } else { Reply::text("done") };
        Ok(reply.usage(TokenUsage::new(self.input(request), 5)))
    }
}

#[tokio::test(start_paused = true)]
async fn a_models_own_bound_is_held() {
    let runtime = trio(&AnyModel::new(Knowing { is_dear: true, counts: false })).strict(true).build().unwrap();
    for (limit, requests) in [(20_000, 0), (200_000, 2)] {
        let children = (0..20).map(|task| Delegation::new("worker", task.to_string()));
        let usage = runtime.delegate_all(children).budget(tokens(limit)).await.unwrap().usage;
        assert!(usage.tokens <= limit && usage.overrun_tokens == 0 && usage.requests >= requests, "{usage:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn pdfs_hold_their_count_or_else_one_window_and_only_until_they_have_been_billed() {
    for (counts, first) in [(true, 4000..4200), (false, 100_000..105_000)] {
        let runtime = trio(&Knowing { is_dear: false, counts })
            .tool(reader("read").tool())
            .max_output_tokens(100)
            .build()
            .unwrap();
        // With a note, which must not cost the count.
        let task =
            Task::from(format!("go {}", png(1))).attach(pdf()).attach(Attachment::new("%PDF-2.0\n%%EOF").unwrap());
        let ((_run, mut events), mut holds) = (runtime.run("worker", task).watch().await.unwrap(), Vec::new());
        while let Some(event) = events.next().await {
            if let EventKind::LlmRequest { held_tokens, .. } = event.kind {
                holds.push(held_tokens.get());
            }
        }
        assert!(first.contains(&holds[0]) && (4010..6000).contains(&holds[1]), "{holds:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_too_dear_costs_only_itself_unless_it_is_the_tasks_own() {
    let read = Tool::with_caller("read", "", async |_: serde_json::Value, caller: Caller| Ok(caller.attach(pdf())));
    let runtime =
        trio(&Knowing { is_dear: false, counts: false }).tool(read).journal(crate::disk::Disk::default().journal());
    let runtime = runtime.default_budget(tokens(50_000)).build().unwrap();
    let report = runtime.run("worker", "go").await.unwrap();
    assert_eq!((report.output.status, report.usage.tokens.get()), (Status::Success, 30));

    let report = runtime.run("worker", Task::from("go").attach(pdf())).await.unwrap();
    assert_says(&report.output.error, "whose attachments may cost 100000 tokens");
    assert_eq!(runtime.continue_run(report.run_id, "then without it").await.unwrap().output.status, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn a_pdf_that_fills_the_window_does_not_wedge_a_conversation() {
    let model = testing::ScriptedModel::from_async(async |request| match request.attachments().count() {
        0 => Ok(Reply::text("done")),
        _ => Err(ModelError::ContextFull("prompt is too long".to_owned())),
    });
    let runtime = trio(&model).journal(crate::disk::Disk::default().journal()).build().unwrap();
    let report = runtime.run("worker", Task::from("go").attach(pdf())).await.unwrap();
    assert_eq!(report.output.status, Status::Partial);
    assert_eq!(runtime.continue_run(report.run_id, "then without it").await.unwrap().output.status, Status::Success);
}
