//! Loads the server example on loopback, and checks its bills and its memory. It needs Linux.
//!
//! ```sh
//! cargo bench --bench server_load --features sqlite
//! ```
//!
//! This process is the clients. It starts itself again as the server, and reads the bills from
//! that process's stdout, so that nothing kept for the check counts towards the server's memory.

#[path = "../examples/server/main.rs"]
mod example;

use std::collections::HashMap;
use std::error::Error;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, fs};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use reqwest::{Client, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

const CLIENTS: usize = 200;
const TENANTS: [&str; 2] = ["acme", "globex"];
const MOST_GROWTH: f64 = 1.2;
const BACK_OFF: Duration = Duration::from_millis(50);
const GIVE_UP: Duration = Duration::from_secs(600);

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Deserialize)]
struct Bill {
    run_id: String,
    tenant: String,
    status: String,
    tokens: u64,
}

/// A run as its client saw it. One that hung up never learned its tokens.
struct Accepted {
    tenant: &'static str,
    tokens: Option<u64>,
}

struct Clients {
    url: String,
    http: Client,
    started: AtomicUsize,
    overloaded: AtomicUsize,
    accepted: Mutex<HashMap<String, Accepted>>,
}

fn main() -> Result<()> {
    if env::args().any(|argument| argument == "--serve") {
        return example::main();
    }
    // `cargo test --benches` passes no `--bench`, and a debug build is no use here.
    if !env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio.block_on(async { timeout(GIVE_UP, check()).await? })
}

async fn check() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut server = Command::new(env::current_exe()?)
        .arg("--serve")
        .envs([("PORT", "0"), ("ALLOWANCE", "1000000000")])
        .env("JOURNAL", folder.path().join("desk.db"))
        .env_remove("MODEL")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let pid = server.id().ok_or("the server has exited")?;
    let mut log = BufReader::new(server.stderr.take().ok_or("no stderr")?);
    let mut greeting = String::new();
    log.read_line(&mut greeting).await?;
    let url = greeting.trim().strip_prefix("listening on ").ok_or(&*greeting)?.to_owned();
    tokio::spawn(async move { tokio::io::copy(&mut log, &mut tokio::io::stderr()).await });

    let lines = Arc::new(Mutex::new(Vec::new()));
    let (mut stdout, read) = (BufReader::new(server.stdout.take().ok_or("no stdout")?).lines(), lines.clone());
    let reader = tokio::spawn(async move {
        while let Ok(Some(line)) = stdout.next_line().await {
            read.lock().push(line);
        }
    });

    let http = Client::builder().no_proxy().build()?;
    let clients = Clients { url, http, started: 0.into(), overloaded: 0.into(), accepted: Mutex::default() };
    let (start, mut resident) = (Instant::now(), Vec::new());
    for runs in (10_000..=100_000).step_by(10_000) {
        try_join_all((0..CLIENTS).map(|_| clients.run_until(runs))).await?;
        while lines.lock().len() < runs {
            sleep(BACK_OFF).await;
        }
        let kib = resident_kib(pid)?;
        println!("{runs:>7} runs  {kib:>7} KiB resident  {:>5.1} s", start.elapsed().as_secs_f64());
        resident.push(kib);
    }

    let balances = try_join_all(TENANTS.map(|tenant| clients.balance(tenant))).await?;
    Command::new("sh").args(["-c", &format!("kill -TERM {pid}")]).status().await?;
    assert!(server.wait().await?.success(), "the server did not drain");
    reader.await?;

    let bills = lines.lock().iter().map(|line| Ok(serde_json::from_str(line)?)).collect::<Result<Vec<Bill>>>()?;
    reconcile(&bills, clients.accepted.into_inner(), &balances);
    println!("{} requests were answered 429", clients.overloaded.into_inner());
    let growth = resident[resident.len() - 1] / resident[0];
    println!("resident memory after 100,000 runs is {growth:.3} times that after 10,000");
    assert!(growth <= MOST_GROWTH);
    Ok(())
}

/// Holds the sink's bills against what the clients saw, and against the accounts.
fn reconcile(bills: &[Bill], mut accepted: HashMap<String, Accepted>, balances: &[Value]) {
    let hung_up = accepted.values().filter(|run| run.tokens.is_none()).count();
    for bill in bills {
        let run = accepted.remove(&bill.run_id).expect("a run was billed twice, or was never accepted");
        assert_eq!(bill.tenant, run.tenant);
        assert!(run.tokens.is_none_or(|tokens| tokens == bill.tokens && bill.status == "success"));
    }
    assert!(accepted.is_empty(), "{} runs were not billed", accepted.len());
    let cancelled = bills.iter().filter(|bill| bill.status == "cancelled").count();
    println!("{} runs, each billed once; {hung_up} hung up, of which {cancelled} ended as cancelled", bills.len());

    for (tenant, balance) in TENANTS.into_iter().zip(balances) {
        let billed: u64 = bills.iter().filter(|bill| bill.tenant == tenant).map(|bill| bill.tokens).sum();
        println!("{tenant}: {billed} tokens billed; its account has {balance}");
        assert!(balance["spent"] == billed && balance["held"] == 0);
    }
}

impl Clients {
    /// One client, which starts run after run until `runs` have been started by all.
    async fn run_until(&self, runs: usize) -> Result<()> {
        while let Ok(number) = self.started.try_update(Relaxed, Relaxed, |count| (count < runs).then_some(count + 1)) {
            self.run(number).await?;
        }
        Ok(())
    }

    async fn run(&self, number: usize) -> Result<()> {
        let tenant = TENANTS[fastrand::usize(..TENANTS.len())];
        let mut response = loop {
            // Each task is new, so that the cache answers none and has to evict.
            let request = self.http.post(format!("{}/tenants/{tenant}/runs", self.url)).body(format!("task {number}"));
            let response = request.send().await?;
            if response.status() != StatusCode::TOO_MANY_REQUESTS {
                break response.error_for_status()?;
            }
            response.bytes().await?;
            self.overloaded.fetch_add(1, Relaxed);
            sleep(BACK_OFF).await;
        };
        let id = response.headers()["x-run-id"].to_str()?.to_owned();
        let tokens = if number.is_multiple_of(10) {
            // A run has 22 events, so it hangs up anywhere from the headers to near the end.
            for _ in 0..fastrand::usize(..20) {
                response.chunk().await?;
            }
            None
        } else {
            let text = response.text().await?;
            let (_, report) = text.rsplit_once("event: report\ndata: ").ok_or("a stream had no report")?;
            Some(serde_json::from_str::<Value>(report)?["usage"]["tokens"].as_u64().ok_or("a report had no usage")?)
        };
        self.accepted.lock().insert(id, Accepted { tenant, tokens });
        Ok(())
    }

    async fn balance(&self, tenant: &str) -> Result<Value> {
        Ok(self.http.get(format!("{}/tenants/{tenant}/balance", self.url)).send().await?.json().await?)
    }
}

fn resident_kib(pid: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}
