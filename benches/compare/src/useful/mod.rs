//! The table of useful work: what a limit of one dollar buys, through scarcity and faults, on a simulated clock.

#[path = "../../../../tests/useful/provider.rs"]
mod provider;
mod rig;
mod runifold;
#[path = "../../../../tests/useful/trial.rs"]
mod trial;

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use self::provider::{Books, Provider, ROOT, Work};
use self::trial::Setup;

const DOLLARS: f64 = 1.0;
const MICROS: f64 = DOLLARS * 1e6;
/// The output limit of the peers' agents, which is depute's default.
const OUTPUT_LIMIT: u64 = 8192;

struct Row {
    about: &'static str,
    work: Work,
    setup: Setup,
}

fn rows() -> Vec<Row> {
    let (setup, row) = (Setup::default(), |about, work, setup| Row { about, work, setup });
    let short = Work { answer_tokens: 200, ..Work::new(&[100], 1) };
    let killed = Setup { killed_after: Some(Duration::from_millis(4500)), ..setup };
    vec![
        row("25 children of four turns", Work::new(&[25], 4), setup),
        row("40 of them", Work::new(&[40], 4), setup),
        row("60 of them", Work::new(&[60], 4), setup),
        row("300 of them, ten to a parent", Work::new(&[30, 10], 4), setup),
        row("300 children of one turn", Work::new(&[300], 1), setup),
        row("100 short children, 64 at once", short, Setup { concurrency: 64, ..setup }),
        row("100 children, killed early and resumed", Work::new(&[100], 1), killed),
        row("40 children, the provider down for 5 s", Work { outage: 2.0..7.0, ..Work::new(&[40], 3) }, setup),
        row("30 children, 5% of streams reset", Work { resets: 0.05, seed: 1, ..Work::new(&[30], 3) }, setup),
        row(
            "The same, 60 long answers",
            Work { resets: 0.05, seed: 1, answer_tokens: 4000, ..Work::new(&[60], 1) },
            setup,
        ),
    ]
}

/// The table, in Markdown.
pub fn table() -> Result<String> {
    let mut table = "| Under a limit of $1 | Runtime | Finished | Useful spend | Billed | Time (s) | Root answers |\n\
                     |---|---|--:|--:|--:|--:|---|\n"
        .to_owned();
    let clock = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    for Row { about, work, setup } in rows() {
        let (fit, time) = clock.block_on(best_possible(&work, setup));
        writeln!(table, "| {about} | best possible | {fit} | 100% | | {:.0} | |", time.as_secs_f64())?;
        let mut line = |name: &str, books: &Books, time: Duration, has_answer: bool| {
            let (finished, useful) = (books.finished(&work), books.useful_part(&work) * 100.0);
            let (billed, time, answers) =
                (books.billed() / 1e6, time.as_secs_f64(), if has_answer { "yes" } else { "no" });
            writeln!(table, "| | {name} | {finished} | {useful:.0}% | ${billed:.2} | {time:.0} | {answers} |")
        };
        let trial = clock.block_on(trial::run(&work, Setup { dollars: Some(DOLLARS), ..setup }));
        line("depute", &trial.books, trial.time, trial.report.output.status.is_success())?;
        // The peers are set up with one level of children, and with no journal to resume from.
        for name in ["runifold", "rig"].into_iter().filter(|_| work.widths.len() == 1 && setup.killed_after.is_none()) {
            let (books, time, has_answer) = clock.block_on(async {
                let (provider, start) = (Arc::new(Provider::new(work.clone())), Instant::now());
                let has_answer = match name {
                    "rig" => rig::run(&provider, setup.concurrency).await?,
                    _ => runifold::run(&provider).await?,
                };
                anyhow::Ok((provider.books(), start.elapsed(), has_answer))
            })?;
            line(name, &books, time, has_answer)?;
        }
    }
    Ok(table)
}

/// How many workers the limit pays for beside the root, if nothing is wasted or kept back, and how long so many take
/// with no limit and no fault.
async fn best_possible(work: &Work, setup: Setup) -> (usize, Duration) {
    let (calm, setup) = (Work { outage: 0.0..0.0, resets: 0.0, ..work.clone() }, Setup { killed_after: None, ..setup });
    let all = trial::run(&calm, setup).await.books;
    let root = all.agents[ROOT].0;
    let part = ((MICROS - root) / (all.billed() - root)).min(1.0);
    let mut fewer = calm;
    fewer.widths[0] = (work.widths[0] as f64 * part).round() as usize;
    ((work.workers() as f64 * part) as usize, trial::run(&fewer, setup).await.time)
}
