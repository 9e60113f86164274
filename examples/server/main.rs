//! A support desk for many tenants, whose refunds wait for a manager. It needs no key.
//!
//! ```sh
//! cargo run --example server --features sqlite    # with a real model: MODEL=openai:gpt-6-luna cargo run …
//! curl -N 127.0.0.1:3000/tenants/acme/runs -d 'Name three rivers'
//! curl -N 127.0.0.1:3000/tenants/acme/runs -d 'Please refund order 7'
//! curl 127.0.0.1:3000/inbox                       # also after a restart
//! curl 127.0.0.1:3000/inbox/ITEM/approve --json '{"by": "the manager"}'
//! curl 127.0.0.1:3000/runs/RUN
//! curl 127.0.0.1:3000/tenants/acme/balance
//! ```
//!
//! `PORT` sets the port, `JOURNAL` the SQLite file, and `ALLOWANCE` each new tenant's tokens. Bills go to stdout, one
//! line a run.

mod desk;
pub(crate) mod service;
mod stand_in;

use std::env;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use depute::journal::{Journal, Sqlite};
use depute::{Provider, Report, Runtime};
use serde_json::json;
use tokio::io::{self, AsyncWriteExt, Stdout};
use tokio::net::TcpListener;
use tokio::sync::Mutex;

use service::{Service, Tenant};

const MAX_RUNS: usize = 128;
const GRACE: Duration = Duration::from_secs(20);

#[tokio::main]
pub(crate) async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port = env::var("PORT").map_or(Ok(3000), |port| port.parse())?;
    let allowance = env::var("ALLOWANCE").map_or(Ok(1_000_000), |tokens| tokens.parse())?;
    let runtime = match env::var("MODEL") {
        Ok(spec) => Runtime::builder().model(Provider::new(&spec)?),
        Err(_) => Runtime::builder().model(stand_in::StandIn),
    };
    let books = Arc::new(Mutex::new(io::stdout()));
    let runtime = runtime.max_runs(MAX_RUNS).on_finish(move |report| bill(books.clone(), report));
    let journal = Journal::new(Sqlite::open(env::var("JOURNAL").as_deref().unwrap_or("desk.db"))?);
    let service = Service::new(runtime, journal)?;
    for tenant in ["acme", "globex"] {
        service.open_account(tenant, allowance).await?;
    }

    // Before the first run can start, so that no signal ends the process with a bill unwritten.
    let terminated = terminated()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    Ok(service.serve(listener, terminated, GRACE).await?)
}

/// Stands in for an insert into a table of bills, whose key would be the run's id.
async fn bill(books: Arc<Mutex<Stdout>>, report: Report) {
    let tenant = report.data::<Tenant>().map(|tenant| &tenant.0);
    let (status, tokens) = (report.output.status, report.usage.tokens);
    let line = format!("{}\n", json!({"run_id": report.run_id, "tenant": tenant, "status": status, "tokens": tokens}));
    let mut books = books.lock().await;
    if let Err(error) = books.write_all(line.as_bytes()).await.and(books.flush().await) {
        eprint!("this bill was not written ({error}): {line}");
    }
}

/// Waits for SIGTERM or Ctrl-C.
#[cfg(unix)]
fn terminated() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn terminated() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}
