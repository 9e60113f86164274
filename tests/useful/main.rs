//! No lost work: how much of a scarce budget goes to children that finish, on seeded trees and a paused clock.
//!
//! `cargo test --test useful -- --nocapture` prints each figure.

mod provider;
mod trial;

use std::time::Duration;

use depute::Status;

use crate::provider::{ROOT, Work};
use crate::trial::{Setup, Trial};

const DOLLAR: Option<f64> = Some(1.0);

/// Runs `work`, and checks what must always hold: the ceiling by the provider's own count, and the root's answer.
async fn run(work: &Work, setup: Setup) -> Trial {
    let trial = trial::run(work, setup).await;
    let (billed, output) = (trial.books.billed() / 1e6, &trial.report.output);
    assert!(billed <= setup.dollars.unwrap_or(f64::MAX), "${billed} billed: {work:?} {setup:?}");
    assert_eq!(output.status, Status::Success, "{}: {work:?} {setup:?}", output.error);
    trial
}

/// The workers that finish, as a part of those that fit, when they ask for `demand` times what they may spend.
async fn part_that_finishes(work: &Work, demand: f64, setup: Setup) -> f64 {
    let unlimited = run(work, setup).await;
    // The root has to ask for every child, and read of it. Each level of parents keeps a tenth back.
    let root = unlimited.books.agents[ROOT].0;
    let rest = (unlimited.books.billed() - root) / demand;
    let dollars = (root + rest / 0.9_f64.powi(work.widths.len() as i32)) / 1e6;
    let trial = run(work, Setup { dollars: Some(dollars), ..setup }).await;
    let part = trial.books.finished(work) as f64 / (work.workers() as f64 / demand);
    let (useful, cut) = (trial.books.useful_part(work), trial.books.too_long / trial.books.billed());
    println!(
        "{:?} x{} turns, heavy {}, demand {demand}, ${dollars:.2}: {part:.2} finish, {useful:.2} useful, {cut:.2} cut, {:.1?} against {:.1?}",
        work.widths, work.turns, work.is_heavy_tailed, trial.time, unlimited.time
    );
    assert!(cut <= 0.1, "replies that a lowered limit cut took {cut} of the spend");
    part
}

/// Trees in which about 30 workers fit.
fn tree(depth: usize, demand: f64) -> Vec<usize> {
    let scaled = |width: f64| (width * demand).round() as usize;
    match depth {
        1 => vec![scaled(30.0)],
        2 => vec![scaled(3.0), 10],
        _ => vec![scaled(2.0), 3, 5],
    }
}

async fn sweep(is_heavy_tailed: bool, setup: Setup) -> Vec<f64> {
    let mut parts = Vec::new();
    for (depth, turns) in [(1, 3), (1, 5), (1, 10), (2, 5), (3, 5)] {
        for demand in [1.0, 1.5, 3.0, 10.0] {
            let work = Work { is_heavy_tailed, seed: parts.len() as u64, ..Work::new(&tree(depth, demand), turns) };
            parts.push(part_that_finishes(&work, demand, setup).await);
        }
    }
    parts
}

#[track_caller]
fn assert_most_finish(parts: &[f64], least: f64, mean: f64) {
    let found = parts.iter().sum::<f64>() / parts.len() as f64;
    println!("least {:.2}, mean {found:.2}", parts.iter().copied().fold(f64::MAX, f64::min));
    assert!(parts.iter().all(|&part| part >= least) && found >= mean, "{parts:.2?}");
}

#[tokio::test(start_paused = true)]
async fn most_of_those_that_fit_finish_at_any_demand_and_depth() {
    assert_most_finish(&sweep(false, Setup::default()).await, 0.75, 0.85);
}

#[tokio::test(start_paused = true)]
async fn so_too_with_no_journal_and_no_limit_on_concurrency() {
    let setup = Setup { is_journalled: false, concurrency: 1000, output_limit: 4000, ..Setup::default() };
    assert_most_finish(&sweep(false, setup).await, 0.75, 0.85);
}

#[tokio::test(start_paused = true)]
async fn so_too_if_a_few_children_cost_many_times_the_rest() {
    assert_most_finish(&sweep(true, Setup { is_journalled: false, ..Setup::default() }).await, 0.75, 0.85);
}

#[tokio::test(start_paused = true)]
async fn so_too_if_the_limit_is_an_accounts() {
    let setup = Setup { is_account: true, is_journalled: false, ..Setup::default() };
    assert_most_finish(&[part_that_finishes(&Work::new(&[90], 5), 3.0, setup).await], 0.75, 0.75);
}

#[tokio::test(start_paused = true)]
async fn so_too_if_every_tool_is_slow_or_the_output_limit_is_a_reasoning_models() {
    let mut parts = Vec::new();
    for (seconds, output_limit) in [(2, 8192), (60, 8192), (0, 32_000)] {
        let setup = Setup { read_time: Duration::from_secs(seconds), output_limit, ..Setup::default() };
        parts.push(part_that_finishes(&Work::new(&[300], 5), 10.0, setup).await);
    }
    assert_most_finish(&parts, 0.75, 0.8);
}

#[tokio::test(start_paused = true)]
async fn answers_that_are_all_long_lose_little_to_a_guessed_limit() {
    for (children, dollars, is_journalled) in [(6, 1.0, true), (6, 1.0, false), (16, 3.0, true)] {
        let work = Work { answer_tokens: 10_000, ..Work::new(&[children], 1) };
        let setup = Setup { dollars: Some(dollars), output_limit: 32_000, is_journalled, ..Setup::default() };
        let books = run(&work, setup).await.books;
        assert!(books.finished(&work) == children && books.too_long <= books.billed() / 10.0, "{setup:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_root_answers_even_if_it_cannot_pay_to_read_each_output_whole() {
    for dollars in [0.12, 0.15, 0.2] {
        let work = Work::new(&[300], 1);
        let trial = run(&work, Setup { dollars: Some(dollars), ..Setup::default() }).await;
        assert!(trial.books.finished(&work) > 0, "the root starved its children of ${dollars}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_resets_every_stream_is_probed_and_not_paid_for_by_all() {
    let work = Work { storm: 6.0..11.0, ..Work::new(&[25], 3) };
    assert_eq!(run(&work, Setup { dollars: DOLLAR, ..Setup::default() }).await.books.finished(&work), 25);
}

#[tokio::test(start_paused = true)]
async fn the_root_can_read_hundreds_of_results() {
    for (children, output_limit) in [(300, 8192), (300, 32_000), (600, 8192)] {
        let work = Work::new(&[children], 1);
        let trial = run(&work, Setup { dollars: DOLLAR, output_limit, ..Setup::default() }).await;
        println!(
            "{children} children: {} finish, ${:.2} billed",
            trial.books.finished(&work),
            trial.books.billed() / 1e6
        );
        assert!(trial.books.billed() > 750_000.0, "the root kept back far more than it needed");
        let last = trial.report.sessions.last().unwrap();
        assert_eq!((&*last.error, last.usage.tokens.get()), ("not started: the cost budget ran out", 0));
    }
}

#[tokio::test(start_paused = true)]
async fn short_children_run_side_by_side_under_a_small_budget() {
    for output_limit in [8192, 32_000] {
        let work = Work { answer_tokens: 200, ..Work::new(&[100], 1) };
        let setup = Setup { concurrency: 64, output_limit, ..Setup::default() };
        let (unlimited, trial) = (run(&work, setup).await, run(&work, Setup { dollars: DOLLAR, ..setup }).await);
        // The root's two requests take as long either way.
        let roots = Duration::from_millis(3400);
        let (time, least) = (trial.time - roots, unlimited.time - roots);
        println!("{} at once, in {time:?} against {least:?}", trial.books.peak);
        assert!(trial.books.finished(&work) == 100 && trial.books.peak >= 24 && time <= least * 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_kill_at_any_moment_leaves_enough_to_finish_with() {
    for (output_limit, concurrency) in [(8192, 16), (32_000, 16), (8192, 256)] {
        for millis in [1000, 3000, 3500, 4000, 4500, 5000, 6000] {
            let (work, killed_after) = (Work::new(&[100], 1), Some(Duration::from_millis(millis)));
            let setup = Setup { dollars: DOLLAR, output_limit, concurrency, killed_after, ..Setup::default() };
            let finished = run(&work, setup).await.books.finished(&work);
            println!("killed after {millis} ms: {finished} finish");
            assert!(finished >= 95, "{setup:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn all_finish_after_an_outage_in_which_few_requests_are_sent() {
    for seconds in [5.0, 200.0] {
        let work = Work { outage: 2.0..2.0 + seconds, ..Work::new(&[40], 3) };
        let trial = run(&work, Setup { dollars: DOLLAR, ..Setup::default() }).await;
        println!("down for {seconds} s: {} requests, in {:?}", trial.books.requests, trial.time);
        assert_eq!(trial.books.finished(&work), 40);
        assert!(trial.books.requests <= 122 + 60);
    }
}

#[tokio::test(start_paused = true)]
async fn all_finish_when_one_stream_in_twenty_is_reset() {
    for output_limit in [8192, 32_000] {
        for seed in 0..30 {
            let work = Work { resets: 0.05, seed, ..Work::new(&[8], 3) };
            let trial = run(&work, Setup { dollars: DOLLAR, output_limit, ..Setup::default() }).await;
            assert_eq!(trial.books.finished(&work), 8, "seed {seed}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn streams_that_are_reset_and_billed_in_full_never_pass_the_limit() {
    for seed in 0..10 {
        let work = Work { resets: 0.3, answer_tokens: 4000, seed, ..Work::new(&[60], 1) };
        let Trial { report, books, .. } = trial::run(&work, Setup { dollars: DOLLAR, ..Setup::default() }).await;
        assert!(books.billed() <= report.usage.cost.micros() as f64 && report.usage.cost.micros() <= 1_000_000);
    }
}
