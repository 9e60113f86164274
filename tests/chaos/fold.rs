//! After each fact of a chaos run, the live state equals the fold of the journal up to that fact.

use std::collections::HashMap;
use std::sync::Arc;

use depute::journal::Journal;
use depute::journal::store::Store;
use depute::testing::MemoryStore;
use depute::{RunBuilder, RunId};
use depute_actors::state::{Fact, Record, TreeState};
use futures_util::FutureExt;
use parking_lot::Mutex;

use crate::sweep::Sweep;
use crate::{generate, play};

/// Each fact is compared over the whole state, so these seeds cost more than the others.
const SEEDS: u64 = 100;

#[test]
fn after_every_fact_the_live_state_is_the_fold_of_the_journal() {
    let seeds = if std::env::var_os("DEPUTE_SEEDS").is_some() { crate::chosen_seeds() } else { 0..SEEDS };
    let sweep = Sweep::run(seeds, |seed| {
        check(seed);
        Default::default()
    });
    assert!(sweep.passed(), "{sweep}");
}

fn check(seed: u64) {
    let (store, seen) = (MemoryStore::default(), Arc::new(Mutex::new(HashMap::<RunId, Vec<TreeState>>::new())));
    let observe = |run: RunBuilder| {
        let seen = seen.clone();
        run.observe_state(Box::new(move |state| seen.lock().entry(state.run).or_default().push(state.clone())))
    };
    let trace = play::play_with(&generate::plan(seed), |it| it.journal(Journal::new(store.clone())), &observe);
    for run in trace.runs.iter().map(|run| run.id) {
        let stored = store.read(run).now_or_never().unwrap().unwrap();
        let mut records = stored.iter().map(|record| Record::parse(record));
        let mut folded = TreeState::fold(run, records.by_ref().take(1)).unwrap().unwrap();
        let whole = TreeState::fold(run, stored.iter().map(|record| Record::parse(record))).unwrap().unwrap();
        let mut lives = seen.lock().remove(&run).unwrap_or_default().into_iter();
        for record in records.map(Result::unwrap) {
            // The journal's writer adds the ticks, and stores the root's ending as it closes the run.
            let is_last = matches!(record.fact, Fact::Ended(_)) && record.of == folded.sessions[0].id;
            let is_observed = !is_last && !matches!(record.fact, Fact::Tick);
            folded.apply(record).unwrap();
            if is_observed {
                compare(&lives.next().expect("a fact was stored and not applied"), &folded, &whole);
            }
        }
        assert!(
            whole.sessions[0].ended.is_none() || lives.all(|live| live.sessions[0].ended.is_some()),
            "a fact is lost"
        );
    }
}

fn compare(live: &TreeState, folded: &TreeState, whole: &TreeState) {
    assert_eq!(
        (&live.writes, &live.postures, live.sessions.len()),
        (&folded.writes, &folded.postures, folded.sessions.len())
    );
    for (index, (live, folded)) in live.sessions.iter().zip(&folded.sessions).enumerate() {
        // A run that is suspended ends its sessions for its report alone.
        let is_set_aside = live.ended.is_some() && whole.sessions[index].ended.is_none();
        let [live, folded] = [live, folded].map(|it| {
            let who = (it.id, it.parent, &it.posture, it.version, it.depth, &it.route, &it.task, it.started);
            let done = (it.restarts, it.is_cancelled, it.own, it.below, &it.writes);
            // The live state frees the transcript of a session that has ended.
            let progress = live.ended.is_none().then(|| it.progress());
            format!("{who:?} {done:?} {:?} {progress:?}", it.ended.as_ref().filter(|_| !is_set_aside))
        });
        assert_eq!(live, folded);
    }
}
