//! Each chaos run, with its faults or without, replays with no difference.

use depute::journal::{Journal, Recording};
use depute::testing::MemoryStore;
use tokio::runtime::Builder;

use crate::sweep::Sweep;
use crate::world::World;
use crate::{generate, play};

const SEEDS: u64 = 200;

#[test]
fn every_run_replays_with_no_difference() {
    let seeds = if std::env::var_os("DEPUTE_SEEDS").is_some() { crate::chosen_seeds() } else { 0..SEEDS };
    let sweep = Sweep::run(seeds, |seed| {
        check(seed);
        Default::default()
    });
    assert!(sweep.passed(), "{sweep}");
}

fn check(seed: u64) {
    let (plan, journal) = (generate::plan(seed), Journal::new(MemoryStore::default()));
    let trace = play::play_with(&plan, |it| it.journal(journal.clone()), &|run| run);
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(async {
        let runtime = World::new(&plan).runtime().build().unwrap();
        for run in &trace.runs {
            let recording: Recording = journal.export(run.id).await.unwrap().unwrap().to_string().parse().unwrap();
            if let Some(difference) = runtime.replay(&recording).await.unwrap() {
                panic!("{difference}");
            }
        }
    });
}
