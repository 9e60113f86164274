//! A run for each call, and one ceiling over them all.
//!
//! So a call sees the postures as they are when it arrives, and leaves nothing behind but what it spent.

use std::time::Duration;

use depute::{Account, Budget, Events, RunBuilder, Runtime, StartError, ToolSpec};
use tokio::time::Instant;

pub(super) struct Calls {
    runtime: Runtime,
    /// The posture whose place the client takes.
    root: Option<String>,
    /// The limits that the user set. Time has no default here, since a server may live for days.
    budget: Budget,
    account: Account,
    started: Instant,
}

impl Calls {
    pub(super) fn new(runtime: &Runtime, root: Option<String>, budget: Budget) -> Self {
        let account = Account::with_limits(budget.or(runtime.default_budget()));
        Self { runtime: runtime.clone(), root, budget, account, started: Instant::now() }
    }

    pub(super) async fn tools(&self) -> Result<Vec<ToolSpec>, StartError> {
        let run = self.open().start().await?;
        let tools = run.tools();
        run.close();
        Ok(tools)
    }

    /// After each of these, the tools may be others.
    pub(super) fn changes(&self) -> Events {
        self.runtime.events()
    }

    /// The run for one more call. `None` once the server's time is up.
    pub(super) fn next(&self) -> Option<RunBuilder> {
        let mut budget = self.budget;
        budget.timeout = budget.timeout.map(|timeout| timeout.saturating_sub(self.started.elapsed()));
        (budget.timeout != Some(Duration::ZERO)).then(|| self.open().budget(budget))
    }

    fn open(&self) -> RunBuilder {
        let run = self.root.as_ref().map_or_else(|| self.runtime.open(), |root| self.runtime.open_as(root));
        run.account(&self.account)
    }
}
