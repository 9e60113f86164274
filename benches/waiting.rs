//! What runs that wait for an approval cost a replica: 100,000 of them against 1,000. It needs Linux.
//!
//! ```sh
//! cargo bench --bench waiting --features sqlite,postgres                # on SQLite
//! cargo bench --bench waiting --features sqlite,postgres -- POSTGRES_URL    # on an empty database
//! ```

use std::error::Error;
use std::time::{Duration, Instant};
use std::{env, fs};

use depute::inbox::{InboxQuery, ItemKind};
use depute::journal::{Journal, Postgres, Query, RunState, Sqlite};
use depute::{Model, ModelError, Posture, Progress, Reply, Request, Runtime, Tool, ToolCall};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

const SIZES: [usize; 2] = [1000, 100_000];
const AT_ONCE: usize = 100;
const PAGE: usize = 50;
const SAMPLES: usize = 501;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A lead whose clerk asks for a refund.
struct Refunds;

impl Model for Refunds {
    fn name(&self) -> &str {
        "refunds"
    }

    async fn complete(&self, request: &Request, _: Progress<'_>) -> std::result::Result<Reply, ModelError> {
        Ok(Reply::calls([match request.posture() {
            "lead" => ToolCall::delegate("clerk", request.task()),
            _ => ToolCall::new("refund", json!({"order": request.task()})),
        }]))
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    // `cargo test --benches` passes no `--bench`, and a debug build is no use here.
    if !env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let journal = match env::args().find(|argument| argument.starts_with("postgres")) {
        Some(url) => Journal::new(Postgres::connect(&url).await?),
        None => Journal::new(Sqlite::open(folder.path().join("journal.db"))?),
    };
    let runtime = Runtime::builder()
        .model(Refunds)
        .postures([Posture::new("lead"), Posture::new("clerk").allowed_tools(["refund"])])
        .tool(Tool::new("refund", "", async |_: Value| Ok("refunded")))
        .journal(journal.clone())
        .pause_on([ItemKind::Approval])
        .build()?;
    let replica = runtime.clone();
    tokio::spawn(async move { replica.take_over(async |_, run| Some(run)).await });

    println!("| Waiting runs | Resident MiB | First page, µs | Last page, µs | Poll, µs |\n|---|---|---|---|---|");
    let (mut rows, mut made) = (Vec::new(), 0);
    for size in SIZES {
        let runs = stream::iter(made..size).map(|order| runtime.run("lead", order.to_string()).into_future());
        let items = runs.buffer_unordered(AT_ONCE).map_ok(|report| report.waiting[0].id).skip(size - made - 2 * PAGE);
        let late = items.try_collect::<Vec<_>>().await?[0];
        made = size;
        tokio::time::sleep(Duration::from_secs(2)).await;
        assert_eq!((runtime.load().runs, journal.inbox(InboxQuery::default().limit(PAGE)).await?.len()), (0, PAGE));
        let row = [
            resident_mib()?,
            median(|| journal.inbox(InboxQuery::default().limit(PAGE))).await?,
            median(|| journal.inbox(InboxQuery::default().after(late).limit(PAGE))).await?,
            // What `take_over` asks at each heartbeat.
            median(|| journal.runs(Query::default().state(RunState::Interrupted))).await?,
        ];
        println!("| {size} | {} |", row.map(|figure| format!("{figure:.1}")).join(" | "));
        rows.push(row);
    }
    let ratios = rows[1].iter().zip(rows[0]).map(|(many, few)| format!("{:.2}", many / few));
    println!("| Ratio | {} |", Vec::from_iter(ratios).join(" | "));
    Ok(())
}

/// In microseconds.
async fn median<T, E: Error + 'static, F: Future<Output = std::result::Result<T, E>>>(
    ask: impl Fn() -> F,
) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..SAMPLES {
        let start = Instant::now();
        ask().await?;
        times.push(start.elapsed());
    }
    Ok(times.select_nth_unstable(SAMPLES / 2).1.as_secs_f64() * 1e6)
}

fn resident_mib() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}
