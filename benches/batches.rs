//! How a map grows with its input, and a page of one label's runs with the journal. It needs Linux.
//!
//! ```sh
//! cargo bench --bench batches --features sqlite,postgres                    # both, on SQLite
//! cargo bench --bench batches --features sqlite,postgres -- POSTGRES_URL    # the page, on an empty database
//! ```

use std::error::Error;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use depute::journal::{Filter, Journal, Postgres, Query, Sqlite};
use depute::{Delegation, Model, ModelError, Posture, Progress, Reply, Request, RunId, Runtime};
use futures_util::{StreamExt, TryStreamExt, stream};

const TENANTS_RUNS: usize = 30;
const SAMPLES: usize = 501;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// It keeps no requests, as a scripted model would.
struct Sorter;

impl Model for Sorter {
    fn name(&self) -> &str {
        "sorter"
    }

    async fn complete(&self, _: &Request, _: Progress<'_>) -> std::result::Result<Reply, ModelError> {
        Ok(Reply::text("billing"))
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["map", journal, items] => map(journal, items.parse()?).await,
        [url, "--bench"] if url.starts_with("postgres") => pages(Journal::new(Postgres::connect(url).await?)).await,
        [.., "--bench"] => {
            maps()?;
            let folder = tempfile::tempdir()?;
            pages(Journal::new(Sqlite::open(folder.path().join("journal.db"))?)).await
        }
        // `cargo test --benches` passes no `--bench`, and a debug build is no use here.
        _ => Ok(()),
    }
}

fn runtime(journal: Journal) -> Result<Runtime> {
    Ok(Runtime::builder().model(Sorter).posture(Posture::new("triage")).journal(journal).build()?)
}

/// Each map is a process of its own, so that it has its own peak of memory.
fn maps() -> Result<()> {
    let folder = tempfile::tempdir()?;
    println!("| Map | Peak MiB | Seconds |\n|---|--:|--:|");
    let mut rows = Vec::new();
    for (name, journal, items) in [
        ("10,000 items", "small", 10_000),
        ("100,000", "medium", 100_000),
        ("10,000 more after those", "medium", 110_000),
        ("1,000,000", "large", 1_000_000),
    ] {
        let start = Instant::now();
        let child = Command::new(env::current_exe()?)
            .arg("map")
            .arg(folder.path().join(journal))
            .arg(items.to_string())
            .output()?;
        let (mib, seconds) = (String::from_utf8(child.stdout)?.trim().parse::<f64>()?, start.elapsed().as_secs_f64());
        println!("| {name} | {mib:.1} | {seconds:.1} |");
        rows.push((mib, seconds));
    }
    println!(
        "\nMemory: 1,000,000 ÷ 10,000 is {:.2}, and resumed ÷ 10,000 is {:.2}.",
        rows[3].0 / rows[0].0,
        rows[2].0 / rows[0].0
    );
    println!("Time: 1,000,000 ÷ 100,000 is {:.1}.\n", rows[3].1 / rows[1].1);
    Ok(())
}

/// Prints its peak of memory in MiB. It acknowledges nothing, as the command line does not.
async fn map(journal: &str, items: u64) -> Result<()> {
    let tickets = (0..items).map(|id| (id.to_string(), Delegation::new("triage", format!("Sort ticket {id}"))));
    let runtime = runtime(Journal::new(Sqlite::open(journal)?))?;
    let mut map = runtime.map(stream::iter(tickets)).id(RunId::from_key("tickets")).start().await?;
    assert_eq!((&mut map).count().await as u64, items);
    assert_eq!(map.finish().await.usage.requests, items);
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no VmHWM")?;
    println!("{}", peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0);
    Ok(())
}

/// The tenant's runs are the oldest, so that a scan would pass all the others first.
async fn pages(journal: Journal) -> Result<()> {
    let (runtime, mut made, mut medians) = (runtime(journal.clone())?, 0, Vec::new());
    for size in [1000, 100_000] {
        let run = |number: usize| {
            runtime.run("triage", number.to_string()).label("tenant", (number / TENANTS_RUNS).to_string())
        };
        stream::iter(made..size)
            .map(|number| run(number).into_future())
            .buffer_unordered(100)
            .try_for_each(async |_| Ok(()))
            .await?;
        made = size;
        let mut times = Vec::new();
        for _ in 0..SAMPLES {
            let start = Instant::now();
            assert_eq!(
                journal.find(Filter::from(Query::default().limit(50)).label("tenant", "0")).await?.len(),
                TENANTS_RUNS
            );
            times.push(start.elapsed());
        }
        let micros = *medians.push_mut(times.select_nth_unstable(SAMPLES / 2).1.as_secs_f64() * 1e6);
        println!("A page of one label's runs among {size}: {micros:.0} µs");
    }
    println!("The ratio is {:.2}.", medians[1] / medians[0]);
    Ok(())
}
