//! Many children at once on one budget: siblings, or a root for each where the runtime cannot run siblings together.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::contestants::{AMPLE_TOKENS, Contestant, Ending, Name, Setup};
use crate::script::{Pace, Plan, Script};

const POLL: Duration = Duration::from_millis(1);

pub struct Crowd {
    pub script: Arc<Script>,
    contestant: Arc<dyn Contestant>,
    children: usize,
    roots: JoinSet<Result<Ending>>,
    stop: watch::Sender<()>,
}

impl Crowd {
    /// Sets up `plan.children` children, and starts none.
    pub fn new(name: Name, plan: Plan, tokens: u64) -> Result<Self> {
        let siblings = if name.runs_siblings_together() { plan.children } else { 1 };
        let script = Arc::new(Script::new(Plan { children: siblings, ..plan }));
        let contestant = name.set_up(&script, Setup { crowd_tokens: Some(tokens), ..Setup::default() })?;
        Ok(Self { script, contestant, children: plan.children, roots: JoinSet::new(), stop: watch::Sender::new(()) })
    }

    /// A crowd whose model never answers.
    pub fn unanswered(name: Name, children: usize) -> Result<Self> {
        Self::new(name, Plan { children, pace: Pace::Never, ..Plan::default() }, AMPLE_TOKENS)
    }

    pub fn start(&mut self) {
        for _ in 0..self.children / self.script.plan.children {
            let (contestant, mut stop) = (self.contestant.clone(), self.stop.subscribe());
            let stop = Box::pin(async move { stop.changed().await.unwrap_or_default() });
            self.roots.spawn(async move { contestant.run(stop).await });
        }
    }

    /// Starts the crowd, and returns once every child has a request with the model.
    pub async fn park(&mut self) -> Result<()> {
        self.start();
        while self.script.waiting() < self.children {
            if let Some(ending) = self.roots.try_join_next() {
                bail!("a root ended as {:?} before all children had started", ending??);
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    pub fn cancel(&self) {
        self.stop.send_replace(());
    }

    /// How the roots ended, once they all have and no request is left with the model.
    pub async fn endings(&mut self) -> Result<Vec<Ending>> {
        let mut endings = Vec::new();
        while let Some(ending) = self.roots.join_next().await {
            endings.push(ending??);
        }
        while self.script.waiting() > 0 {
            tokio::time::sleep(POLL).await;
        }
        Ok(endings)
    }
}
