//! Runs a range of seeds on all the cores, and goes on past those that fail or never end.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{Write, stderr};
use std::ops::Range;
use std::panic::{self, catch_unwind};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use crate::coverage::{Cases, Coverage};

/// In real time. A seed takes milliseconds, so this allows for a very busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// A thread cannot be stopped, so a seed that never ends may keep a core busy. After this many, no more seeds start.
const MOST_STUCK: usize = 8;
/// How many characters of a panic's message are shown.
const MESSAGE_LENGTH: usize = 200;

thread_local! {
    /// The latest panic on a seed's thread.
    static LAST_PANIC: Cell<Option<Failure>> = const { Cell::new(None) };
}

struct Failure {
    /// Where it panicked. Seeds are grouped by this.
    place: String,
    message: String,
}

#[derive(Default)]
pub(crate) struct Sweep {
    pub(crate) coverage: Coverage,
    failures: BTreeMap<u64, Failure>,
    not_run: Range<u64>,
}

impl Sweep {
    pub(crate) fn run(mut seeds: Range<u64>, test: fn(u64) -> Cases) -> Self {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let (sender, results) = channel();
        let (mut sweep, mut deadlines, mut stuck) = (Self::default(), BTreeMap::new(), 0);
        loop {
            let room = if stuck < MOST_STUCK { cores - deadlines.len() } else { 0 };
            for seed in seeds.by_ref().take(room) {
                deadlines.insert(seed, Instant::now() + TIME_LIMIT);
                spawn(seed, test, sender.clone());
            }
            let Some((&oldest, deadline)) = deadlines.first_key_value() else { break };
            match results.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok((seed, result)) => {
                    deadlines.remove(&seed);
                    match result {
                        Ok(cases) => sweep.coverage.add(cases),
                        Err(failure) => _ = sweep.failures.insert(seed, failure),
                    }
                }
                Err(_) => {
                    deadlines.remove(&oldest);
                    stuck += 1;
                    let message = format!("still running after {TIME_LIMIT:?}");
                    // Unlike `eprintln!`, this is not held back until the test ends.
                    _ = writeln!(stderr(), "seed {oldest} is {message}");
                    sweep.failures.insert(oldest, Failure { place: "no end".to_owned(), message });
                }
            }
        }
        Self { not_run: seeds, ..sweep }
    }

    pub(crate) fn passed(&self) -> bool {
        self.failures.is_empty()
    }
}

/// The thread has the seed's name, so that even a stack overflow, which ends the process, tells which seed it was.
fn spawn(seed: u64, test: fn(u64) -> Cases, results: Sender<(u64, Result<Cases, Failure>)>) {
    let work = move || {
        let unseen = || Failure { place: "a panic".to_owned(), message: "see its own output".to_owned() };
        let result = catch_unwind(|| test(seed)).map_err(|_| LAST_PANIC.take().unwrap_or_else(unseen));
        _ = results.send((seed, result));
    };
    thread::Builder::new().name(format!("seed {seed}")).spawn(work).unwrap();
}

/// From now on, a seed's panic is kept for the summary and not printed.
pub(crate) fn summarise_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !thread::current().name().is_some_and(|name| name.starts_with("seed ")) {
            return print(panic);
        }
        let place = panic.location().map(|at| format!("{}:{}", at.file(), at.line())).unwrap_or_default();
        let words: Vec<_> = panic.payload_as_str().unwrap_or_default().split_whitespace().collect();
        LAST_PANIC.set(Some(Failure { place, message: words.join(" ").chars().take(MESSAGE_LENGTH).collect() }));
    }));
}

/// Every failing seed, by where it failed, with the message of the first at each place.
impl fmt::Display for Sweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut places = BTreeMap::<_, Vec<_>>::new();
        self.failures.iter().for_each(|(seed, failure)| places.entry(&failure.place).or_default().push(seed));
        writeln!(f, "{} of the seeds failed:", self.failures.len())?;
        for (place, seeds) in places {
            writeln!(f, "{place}: {seeds:?}\n    {}: {}", seeds[0], self.failures[seeds[0]].message)?;
        }
        if !self.not_run.is_empty() {
            writeln!(f, "seeds {:?} were not run, because {MOST_STUCK} had not ended", self.not_run)?;
        }
        write!(f, "replay one with: DEPUTE_SEED=<seed> cargo test --test chaos")
    }
}
