//! depute, with its budget, gateway and cache on. Only its limits are raised, so that the work fits.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use depute::journal::{Journal, Sqlite};
use depute::pools::Worker;
use depute::{
    Account, Budget, EventKind, Model, ModelError, Posture, Progress, Reply, Report, Request, Run, Runtime,
    RuntimeBuilder, Status, TokenUsage, ToolCall,
};
use futures_util::future::BoxFuture;

use super::{AMPLE_TOKENS, Contestant, Ending, Setup, Stop};
use crate::script::{
    INPUT_TOKENS, LEAD, LEAD_PROMPT, LEAD_TOKENS, Move, Pace, Script, TASK, WORKER, WORKER_DESCRIPTION, WORKER_PROMPT,
};

const POOL: &str = "bench";

pub struct Depute {
    runtime: Runtime,
    children: usize,
    watched: bool,
    /// For a crowd that is cancelled: an account, which shows whether every hold was settled.
    account: Option<Account>,
}

impl Depute {
    pub fn new(script: &Arc<Script>, setup: Setup) -> Result<Self> {
        let plan = script.plan;
        let children = plan.turns * plan.children;
        let others = (0..setup.other_postures).map(|number| format!("{WORKER}-{number}"));
        let names: Vec<String> = others.chain([WORKER.to_owned()]).collect();
        let worker = |name: &String| {
            let posture = Posture::new(name.as_str()).description(WORKER_DESCRIPTION).system(WORKER_PROMPT);
            let posture = if setup.pools.is_some() { posture.pool(POOL) } else { posture };
            posture.max_output_tokens(plan.answer_tokens)
        };
        let budget = Budget::new()
            .tokens(setup.crowd_tokens.unwrap_or(AMPLE_TOKENS))
            .delegations(children.try_into()?)
            .turns((plan.turns + 1).try_into()?);
        let journal = setup.journal.map(Sqlite::open).transpose()?.map(Journal::new);
        let builder = journal.into_iter().fold(Runtime::builder(), RuntimeBuilder::journal);
        let runtime = (setup.pools.cloned().into_iter().fold(builder, RuntimeBuilder::pools))
            .model(Scripted(script.clone()))
            .postures(names.iter().map(worker))
            .posture(Posture::new(LEAD).system(LEAD_PROMPT).delegates(names))
            .default_budget(budget)
            .max_concurrency(usize::MAX)
            .build()?;
        let account = matches!(plan.pace, Pace::Never).then(|| Account::with_tokens(AMPLE_TOKENS));
        Ok(Self { runtime, children, watched: setup.watched, account })
    }

    pub fn worker(&self) -> Worker {
        self.runtime.worker(POOL)
    }

    async fn report(&self, stop: Stop) -> Result<Report> {
        let run = self.account.iter().fold(self.runtime.run(LEAD, TASK), |run, account| run.account(account));
        if !self.watched {
            return Ok(finish(run.start().await?, stop).await);
        }
        let (run, mut events) = run.watch().await?;
        let count = async {
            let mut count = 0;
            while let Some(event) = events.next().await {
                count += u64::from(!matches!(event.kind, EventKind::Missed { .. }));
            }
            count
        };
        let (report, count) = tokio::join!(finish(run, stop), count);
        ensure!(count >= 2 * report.usage.requests, "the subscriber got only {count} events");
        Ok(report)
    }
}

async fn finish(mut run: Run, stop: Stop) -> Report {
    tokio::select! {
        report = &mut run => return report,
        () = stop => run.cancel(),
    }
    run.await
}

impl Contestant for Depute {
    fn run(&self, stop: Stop) -> BoxFuture<'_, Result<Ending>> {
        Box::pin(async move {
            let Report { output, usage, sessions, .. } = self.report(stop).await?;
            ensure!(sessions.len() == self.children + 1, "only {} sessions ran: {}", sessions.len(), output.error);
            let bills = || sessions.iter().map(|session| session.usage.tokens.get());
            ensure!(usage.tokens == bills().sum::<u64>(), "the sessions' bills do not add up to the run's");
            if let Some(balance) = self.account.as_ref().map(Account::balance) {
                ensure!(balance.tokens_held == 0 && balance.tokens_spent == usage.tokens, "a hold was not settled");
            }
            match output.status {
                Status::Success => Ok(Ending::Answered),
                Status::Partial => Ok(Ending::OutOfBudget),
                Status::Cancelled if bills().all(|tokens| tokens > 0) => Ok(Ending::Cancelled),
                Status::Cancelled => bail!("a request that was cancelled in flight has no bill"),
                status => bail!("the root ended as {status}: {}", output.error),
            }
        })
    }
}

struct Scripted(Arc<Script>);

impl Model for Scripted {
    fn name(&self) -> &str {
        "scripted"
    }

    fn only_appends(&self) -> bool {
        true
    }

    async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
        let (reply, tokens) = if request.posture() == LEAD {
            let reply = match self.0.lead(request.turn() as usize, request.results()) {
                Move::Delegate(calls) => {
                    Reply::calls(calls.into_iter().map(|call| ToolCall::delegate(WORKER, &call.task).id(call.id)))
                }
                Move::Answer(text) => Reply::text(text),
            };
            (reply, LEAD_TOKENS)
        } else {
            let (text, tokens) = self.0.work(Some(request.max_output_tokens().get())).await;
            (Reply::text(text), tokens)
        };
        if !reply.turn.text.is_empty() {
            progress.text(&reply.turn.text);
        }
        Ok(reply.usage(TokenUsage::new(INPUT_TOKENS, tokens)))
    }
}
