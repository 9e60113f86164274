//! One run of depute against the simulated provider, on tokio's paused clock. `benches/compare` uses it too.

use std::sync::Arc;
use std::time::Duration;

use depute::journal::Journal;
use depute::testing::MemoryStore;
use depute::{
    Account, Budget, Cost, Finish, Message, Model, ModelError, ModelSettings, Posture, Price, Progress, Reply, Report,
    Request, Runtime, TokenCount, TokenUsage, Tokens, Tool, ToolCall,
};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::provider::{Books, Fault, Move, PROMPT_BYTES, Provider, RATES, READ_BYTES, ROOT, Work, input_tokens, level};

/// How depute is set up. The defaults are those of the command line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) dollars: Option<f64>,
    /// Whether that limit is an account's, and not the run's own.
    pub(crate) is_account: bool,
    pub(crate) concurrency: usize,
    pub(crate) is_journalled: bool,
    /// The model's own output limit. No posture sets one.
    pub(crate) output_limit: u64,
    /// How long the tool `read` takes.
    pub(crate) read_time: Duration,
    /// When the run is cut off, with each request in flight charged in full, and then resumed.
    pub(crate) killed_after: Option<Duration>,
}

impl Default for Setup {
    fn default() -> Self {
        let (dollars, is_account, read_time, killed_after) = Default::default();
        Self { dollars, is_account, concurrency: 16, is_journalled: true, output_limit: 8192, read_time, killed_after }
    }
}

pub(crate) struct Trial {
    pub(crate) report: Report,
    pub(crate) books: Books,
    pub(crate) time: Duration,
}

pub(crate) async fn run(work: &Work, setup: Setup) -> Trial {
    // The jitter of depute's back-off comes from this thread's generator.
    fastrand::seed(work.seed);
    let (provider, start) = (Arc::new(Provider::new(work.clone())), Instant::now());
    let posture = |level: usize| {
        let posture = Posture::new(format!("level{level}")).system("p".repeat(PROMPT_BYTES)).inherit_tools();
        if level < work.widths.len() { posture.delegates([&*format!("level{}", level + 1)]) } else { posture }
    };
    let read = Tool::new("read", "", move |_: Value| async move {
        sleep(setup.read_time).await;
        Ok("r".repeat(READ_BYTES))
    });
    let mut builder = Runtime::builder()
        .model(Simulated(provider.clone(), setup.output_limit))
        .tool(read.read_only())
        .postures((0..=work.widths.len()).map(posture))
        .max_concurrency(setup.concurrency)
        .patience(Duration::from_secs(300));
    if setup.is_journalled {
        builder = builder.journal(Journal::new(MemoryStore::default()));
    }
    let runtime = builder.build().unwrap();
    let (mut budget, cost) =
        (Budget::new().tokens(1 << 40).delegations(1 << 20), setup.dollars.map(Cost::from_dollars));
    let account = cost.filter(|_| setup.is_account).map(Account::with_cost);
    budget.cost = cost.filter(|_| !setup.is_account);
    let request = account.iter().fold(runtime.run("level0", ROOT).budget(budget), |run, account| run.account(account));
    let mut run = request.start().await.unwrap();
    if let Some(time) = setup.killed_after {
        sleep(time).await;
        run.suspend();
        run = runtime.resume(run.await.run_id).start().await.unwrap();
    }
    Trial { report: run.await, books: provider.books(), time: start.elapsed() }
}

struct Simulated(Arc<Provider>, u64);

fn input(request: &Request) -> u64 {
    let result = |message: &Message| if let Message::Tool(result) = message { result.content.len() } else { 0 };
    input_tokens(request.messages().iter().map(result).sum())
}

impl Model for Simulated {
    fn name(&self) -> &str {
        "simulated"
    }

    async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
        progress.unseen();
        let (task, limit) = (request.task(), request.max_output_tokens().get());
        let served = self.0.serve(task, request.turn() as usize, input(request), limit).await;
        let served = served.map_err(|fault| match fault {
            Fault::Down => ModelError::Unavailable("503".to_owned()),
            Fault::Reset => ModelError::Interrupted("connection reset".to_owned()),
        })?;
        let child = format!("level{}", level(task) + 1);
        let reply = match served.what {
            Move::Delegate(tasks) => Reply::calls(tasks.iter().map(|task| ToolCall::delegate(&child, task))),
            Move::Read => Reply::calls([ToolCall::new("read", "{}")]),
            Move::Answer(text) => Reply::text(text),
            Move::TooLong => Reply::text("half of").finish(Finish::Length),
        };
        Ok(reply.usage(TokenUsage::new(served.input, served.output)))
    }

    fn can_count_tokens(&self) -> bool {
        true
    }

    /// With the margin that the built-in providers' estimates have.
    async fn count_tokens(&self, request: &Request) -> Option<TokenCount> {
        Some(TokenCount::Estimate((input(request) * 5 / 4 + 800).into()))
    }

    fn default_max_output_tokens(&self, _: &ModelSettings) -> Option<Tokens> {
        Some(self.1.into())
    }

    fn only_appends(&self) -> bool {
        true
    }

    fn price(&self, _: Tokens) -> Option<Price> {
        Some(Price::per_million(RATES.0, RATES.1))
    }
}
