//! Seeded random trees under random faults, on a paused clock. After each, every promise is checked.
//!
//! A seed becomes a [`plan::Plan`], which [`play`] acts out in a scripted [`world`]. The world keeps its own
//! [`trace`] of what was done to it, and the [`checks`] hold depute's reports and events against that.
//!
//! `DEPUTE_SEEDS` sets which seeds run: a count (500), or a range such as `5000..20000`. The [`sweep`] lists all that
//! fail. `DEPUTE_SEED` runs one, and prints its plan, what its model and tools were asked, and its reports.
//! A seed fixes the plan and the timing, but not the order in which ractor lists a node's children, so a failure
//! that depends on which sibling stops first may take a few replays.
//!
//! To add a kind of step: give it a variant in `plan`, a weight in `generate`, and an arm in `world`, and name it
//! in `coverage`.

mod checks;
mod coverage;
mod fold;
mod generate;
mod plan;
mod play;
mod replay;
mod story;
mod sweep;
mod trace;
mod world;

use std::env;
use std::ops::Range;

use coverage::Cases;
use story::Story;
use sweep::Sweep;

/// These reach every case. Other seeds need not.
const DEFAULT_SEEDS: Range<u64> = 0..500;

fn number(text: &str) -> u64 {
    text.trim().parse().unwrap_or_else(|_| panic!("a seed or a count of seeds must be a whole number, not `{text}`"))
}

fn chosen_seeds() -> Range<u64> {
    let Ok(text) = env::var("DEPUTE_SEEDS") else { return DEFAULT_SEEDS };
    let (start, end) = text.split_once("..").unwrap_or(("0", &text));
    let seeds = number(start)..number(end);
    assert!(!seeds.is_empty(), "DEPUTE_SEEDS={text} selects no seed");
    seeds
}

fn check(seed: u64, verbose: bool) -> Cases {
    let plan = generate::plan(seed);
    if verbose {
        println!("{plan:#?}");
    }
    let trace = play::play(&plan);
    if verbose {
        println!("{trace}{:#?}", trace.reports);
    }
    let stories = Story::all(&plan, &trace);
    checks::all(&plan, &trace, &stories);
    coverage::cases(&trace, &stories)
}

#[test]
fn every_promise_holds_in_random_trees_under_random_faults() {
    if let Ok(seed) = env::var("DEPUTE_SEED").as_deref().map(number) {
        let sweep = Sweep::run(seed..seed + 1, |seed| check(seed, true));
        return assert!(sweep.passed(), "{sweep}");
    }
    let seeds = chosen_seeds();
    sweep::summarise_panics();
    let sweep = Sweep::run(seeds.clone(), |seed| check(seed, false));
    assert!(sweep.passed(), "{sweep}");
    println!("{}", sweep.coverage);
    if seeds.start == DEFAULT_SEEDS.start && seeds.end >= DEFAULT_SEEDS.end {
        sweep.coverage.assert_complete();
    }
}
