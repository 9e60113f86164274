//! A simulated provider that plays a seeded tree of agents, and keeps its own books. `benches/compare` uses it too.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep};

/// Dollars for a million tokens of input and of output, which is micro-dollars for one.
pub(crate) const RATES: (f64, f64) = (2.5, 10.0);
/// The size of every agent's prompt, and of what the tool `read` returns.
pub(crate) const PROMPT_BYTES: usize = 600;
pub(crate) const READ_BYTES: usize = 6000;
/// The task of the root. A child's is its parent's, a slash and its number.
pub(crate) const ROOT: &str = "0";

const BYTES_A_TOKEN: usize = 4;
const CALL_TOKENS: u64 = 60;
const DELEGATION_TOKENS: u64 = 12;

/// What the agents do, and what goes wrong.
#[derive(Clone, Debug)]
pub(crate) struct Work {
    /// How many children each agent has, level by level. Those of the last level are the workers.
    pub(crate) widths: Vec<usize>,
    /// A worker reads in all its turns but the last.
    pub(crate) turns: usize,
    pub(crate) answer_tokens: u64,
    /// Whether those two are only the medians of a heavy-tailed draw for each worker.
    pub(crate) is_heavy_tailed: bool,
    /// When the provider answers 503, in seconds.
    pub(crate) outage: Range<f64>,
    /// When it resets every stream.
    pub(crate) storm: Range<f64>,
    /// The part of its streams that are reset. Each is billed in full.
    pub(crate) resets: f64,
    pub(crate) seed: u64,
}

impl Work {
    pub(crate) fn new(widths: &[usize], turns: usize) -> Self {
        let widths = widths.to_vec();
        Self {
            widths,
            turns,
            answer_tokens: 400,
            is_heavy_tailed: false,
            outage: 0.0..0.0,
            storm: 0.0..0.0,
            resets: 0.0,
            seed: 0,
        }
    }

    pub(crate) fn workers(&self) -> usize {
        self.widths.iter().product()
    }
}

/// What a model does in one turn.
pub(crate) enum Move {
    /// Delegates these tasks, to agents of the next level.
    Delegate(Vec<String>),
    Read,
    Answer(String),
    /// It reached the output limit.
    TooLong,
}

pub(crate) struct Served {
    pub(crate) what: Move,
    pub(crate) input: u64,
    pub(crate) output: u64,
}

#[derive(Debug)]
pub(crate) enum Fault {
    Down,
    Reset,
}

/// The provider's own count.
#[derive(Clone, Default)]
pub(crate) struct Books {
    /// Each agent's bill in micro-dollars, and whether it got a whole answer out.
    pub(crate) agents: BTreeMap<String, (f64, bool)>,
    /// The bills of replies that reached the output limit.
    pub(crate) too_long: f64,
    pub(crate) requests: u64,
    /// The most requests that were in flight at once.
    pub(crate) peak: usize,
    in_flight: usize,
}

pub(crate) struct Provider {
    pub(crate) work: Work,
    books: Mutex<Books>,
    start: Instant,
}

/// The level of the agent with this task. The root's is 0.
pub(crate) fn level(task: &str) -> usize {
    task.matches('/').count()
}

/// The input of a request in which the results of calls come to so many bytes.
pub(crate) fn input_tokens(result_bytes: usize) -> u64 {
    ((PROMPT_BYTES + result_bytes) / BYTES_A_TOKEN) as u64
}

/// A draw from a Pareto distribution with a median of 1, cut off at 8.
fn heavy_tail(rng: &mut Rng) -> f64 {
    (2.0 * (1.0 - rng.f64())).powf(-1.0 / 1.5).min(8.0)
}

impl Provider {
    pub(crate) fn new(work: Work) -> Self {
        Self { work, books: Mutex::default(), start: Instant::now() }
    }

    pub(crate) fn books(&self) -> Books {
        self.books.lock().unwrap().clone()
    }

    /// Answers the request of the agent with `task`, after 300 ms and 2 ms for each token, give or take a fifth.
    pub(crate) async fn serve(&self, task: &str, turn: usize, input: u64, limit: u64) -> Result<Served, Fault> {
        let (what, wanted) = self.script(task, turn);
        let (what, output) = if wanted > limit { (Move::TooLong, limit) } else { (what, wanted) };
        let (bill, is_down) = (input as f64 * RATES.0 + output as f64 * RATES.1, self.is_down());
        let mut rng = {
            let books = &mut *self.books.lock().unwrap();
            books.requests += 1;
            if !is_down {
                books.agents.entry(task.to_owned()).or_default().0 += bill;
                books.too_long += if matches!(what, Move::TooLong) { bill } else { 0.0 };
            }
            Rng::with_seed(self.work.seed << 32 | books.requests).fork()
        };
        if is_down {
            sleep(Duration::from_millis(20)).await;
            return Err(Fault::Down);
        }
        let _in_flight = InFlight::start(self);
        sleep(Duration::from_millis(300 + 2 * output).mul_f64(0.8 + 0.4 * rng.f64())).await;
        if rng.f64() < self.work.resets || self.work.storm.contains(&self.start.elapsed().as_secs_f64()) {
            return Err(Fault::Reset);
        }
        self.books.lock().unwrap().agents.entry(task.to_owned()).or_default().1 |= matches!(what, Move::Answer(_));
        Ok(Served { what, input, output })
    }

    fn is_down(&self) -> bool {
        self.work.outage.contains(&self.start.elapsed().as_secs_f64())
    }

    fn script(&self, task: &str, turn: usize) -> (Move, u64) {
        let work = &self.work;
        let answer = |tokens: u64| (Move::Answer(format!("{task} is done. {}", "x".repeat(200))), tokens);
        if let Some(&width) = work.widths.get(level(task)) {
            let tasks = || (0..width).map(|number| format!("{task}/{number}")).collect();
            return if turn == 0 { (Move::Delegate(tasks()), width as u64 * DELEGATION_TOKENS) } else { answer(200) };
        }
        let mut rng =
            Rng::with_seed(task.bytes().fold(work.seed, |hash, byte| hash.wrapping_mul(257) ^ u64::from(byte)));
        let mut draw = |median: u64| median as f64 * if work.is_heavy_tailed { heavy_tail(&mut rng) } else { 1.0 };
        let (turns, tokens) = (draw(work.turns as u64).round() as usize, draw(work.answer_tokens) as u64);
        if turn + 1 < turns { (Move::Read, CALL_TOKENS) } else { answer(tokens) }
    }
}

impl Books {
    /// All that was billed, in micro-dollars.
    pub(crate) fn billed(&self) -> f64 {
        self.agents.values().map(|&(bill, _)| bill).sum()
    }

    /// The bills of the workers of `work`, and whether each finished.
    pub(crate) fn workers(&self, work: &Work) -> impl Iterator<Item = (f64, bool)> {
        self.agents.iter().filter(|(task, _)| level(task) == work.widths.len()).map(|(_, &worker)| worker)
    }

    pub(crate) fn finished(&self, work: &Work) -> usize {
        self.workers(work).filter(|&(_, is_finished)| is_finished).count()
    }

    /// The part of the workers' bills that went to workers that finished.
    pub(crate) fn useful_part(&self, work: &Work) -> f64 {
        let useful: f64 = self.workers(work).filter(|&(_, is_finished)| is_finished).map(|(bill, _)| bill).sum();
        useful.max(0.0) / self.workers(work).map(|(bill, _)| bill).sum::<f64>().max(1.0)
    }
}

/// Counts a request until it is answered or dropped.
struct InFlight<'a>(&'a Provider);

impl<'a> InFlight<'a> {
    fn start(provider: &'a Provider) -> Self {
        let books = &mut *provider.books.lock().unwrap();
        books.in_flight += 1;
        books.peak = books.peak.max(books.in_flight);
        Self(provider)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.books.lock().unwrap().in_flight -= 1;
    }
}
