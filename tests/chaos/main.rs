//! Seeded random trees under random faults, on a paused clock. After each, every promise is checked.
//!
//! A seed becomes a [`plan::Plan`], which [`play`] acts out in a scripted [`world`]. The world keeps its own
//! [`trace`] of what was done to it, and the [`checks`] hold depute's reports and events against that.
//!
//! `DEPUTE_SEEDS` sets how many seeds run (500). `DEPUTE_SEED` runs one, and prints its plan and its reports.
//! A seed fixes the plan and the timing, but not the order in which ractor lists a node's children, so a failure
//! that depends on which sibling stops first may take a few replays.
//!
//! To add a kind of step: give it a variant in `plan`, a weight in `generate`, and an arm in `world`, and name it
//! in `coverage`.

mod checks;
mod coverage;
mod generate;
mod plan;
mod play;
mod story;
mod trace;
mod world;

use coverage::Coverage;
use story::Story;

/// Fewer seeds than this need not reach every case.
const DEFAULT_SEEDS: u64 = 500;

/// Names the seed if a check fails.
struct Blame(u64);

impl Drop for Blame {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {0} failed; replay it with: DEPUTE_SEED={0} cargo test --test chaos", self.0);
        }
    }
}

fn setting(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not `{value}`")))
}

#[test]
fn every_promise_holds_in_random_trees_under_random_faults() {
    let replay = setting("DEPUTE_SEED");
    let seeds = replay.map_or_else(|| 0..setting("DEPUTE_SEEDS").unwrap_or(DEFAULT_SEEDS), |seed| seed..seed + 1);
    let mut coverage = Coverage::default();
    for seed in seeds.clone() {
        let _blame = Blame(seed);
        let plan = generate::plan(seed);
        if replay.is_some() {
            println!("{plan:#?}");
        }
        let trace = play::play(&plan);
        if replay.is_some() {
            println!("{:#?}", trace.reports);
        }
        let stories = Story::all(&plan, &trace);
        checks::all(&plan, &trace, &stories);
        coverage.add(&trace, &stories);
    }
    println!("{coverage}");
    if seeds.end - seeds.start >= DEFAULT_SEEDS {
        coverage.assert_complete();
    }
}
