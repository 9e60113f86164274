//! The one model behind every contestant. It keeps no record but a few counts, by which jobs check the work.

use std::future;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use anyhow::{Result, ensure};

pub const TASK: &str = "Do the whole";
pub const LEAD: &str = "lead";
pub const LEAD_PROMPT: &str = "Hand out the parts of the task, and then answer.";
pub const WORKER: &str = "worker";
pub const WORKER_PROMPT: &str = "Do the task.";
pub const WORKER_DESCRIPTION: &str = "Does one part of a task";

/// The input that is billed for any request. It is below every bound that a runtime could have reserved.
pub const INPUT_TOKENS: u64 = 1;
/// The output that is billed for a turn of the lead.
pub const LEAD_TOKENS: u64 = 1;
/// How a worker's answer starts, so that the lead can tell it from an error.
const MARK: &str = "answered";

/// What the model does.
#[derive(Clone, Copy)]
pub struct Plan {
    /// The turns in which a lead delegates, before the one in which it answers.
    pub turns: usize,
    /// The children that it asks for in each.
    pub children: usize,
    pub pace: Pace,
    /// The least length of a worker's answer.
    pub answer_bytes: usize,
    /// The output that is billed for that answer, and the worker's output limit.
    pub answer_tokens: u64,
}

impl Default for Plan {
    fn default() -> Self {
        Self { turns: 1, children: 1, pace: Pace::AtOnce, answer_bytes: 0, answer_tokens: 200 }
    }
}

/// When a worker answers. A lead always does so at once.
#[derive(Clone, Copy)]
pub enum Pace {
    AtOnce,
    After(Duration),
    Never,
}

/// A turn of the lead.
pub enum Move {
    Delegate(Vec<Call>),
    Answer(&'static str),
}

/// One delegation. No two have the same task, so none is served from a cache.
pub struct Call {
    pub id: String,
    pub task: String,
}

#[derive(Default)]
pub struct Script {
    pub plan: Plan,
    asked: AtomicUsize,
    waiting: AtomicUsize,
    answered: AtomicUsize,
    heard: AtomicUsize,
    billed: AtomicU64,
}

impl Script {
    pub fn new(plan: Plan) -> Self {
        Self { plan, ..Self::default() }
    }

    /// The lead's move after `turn` turns, given the `results` of the last.
    pub fn lead<'a>(&self, turn: usize, results: impl Iterator<Item = &'a str>) -> Move {
        self.heard.fetch_add(results.filter(|result| result.contains(MARK)).count(), Relaxed);
        self.billed.fetch_add(INPUT_TOKENS + LEAD_TOKENS, Relaxed);
        if turn >= self.plan.turns {
            return Move::Answer("All done.");
        }
        let first = self.asked.fetch_add(self.plan.children, Relaxed);
        let call = |number| Call { id: format!("call_{number}"), task: format!("Do part {number}") };
        Move::Delegate((first..first + self.plan.children).map(call).collect())
    }

    /// A worker's answer and the output billed for it, which is within `output_limit` as a provider's is.
    pub async fn work(&self, output_limit: Option<u64>) -> (String, u64) {
        let _waiting = Waiting::among(&self.waiting);
        match self.plan.pace {
            Pace::AtOnce => {}
            Pace::After(delay) => tokio::time::sleep(delay).await,
            Pace::Never => future::pending().await,
        }
        let tokens = self.plan.answer_tokens.min(output_limit.unwrap_or(u64::MAX));
        self.billed.fetch_add(INPUT_TOKENS + tokens, Relaxed);
        self.answered.fetch_add(1, Relaxed);
        (MARK.repeat(self.plan.answer_bytes.div_ceil(MARK.len()).max(1)), tokens)
    }

    /// The children that leads have asked for.
    pub fn asked(&self) -> usize {
        self.asked.load(Relaxed)
    }

    /// The workers' requests in flight.
    pub fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    pub fn answered(&self) -> usize {
        self.answered.load(Relaxed)
    }

    /// Counts the children that the script answered in another process.
    pub fn answered_elsewhere(&self, children: usize) {
        self.answered.fetch_add(children, Relaxed);
    }

    /// The tokens billed, whatever a runtime's own books say.
    pub fn billed(&self) -> u64 {
        self.billed.load(Relaxed)
    }

    /// Fails unless exactly so many children ran, and each one's answer reached its lead.
    pub fn check_ran(&self, children: usize) -> Result<()> {
        let (answered, heard) = (self.answered(), self.heard.load(Relaxed));
        ensure!(
            answered == children && heard == children,
            "of {children} children, {answered} answered, and {heard} answers reached a lead"
        );
        Ok(())
    }
}

/// Counts a request until it is answered or dropped.
struct Waiting<'a>(&'a AtomicUsize);

impl<'a> Waiting<'a> {
    fn among(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
