//! One turn of children in a pool. The parent is this process; the NATS server and each worker are others.

use std::env;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use depute::pools::Nats;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

use super::{LATENCY, ms_since};
use crate::contestants::{Contestant, Depute, Name, Setup};
use crate::race::PATIENCE;
use crate::script::{Pace, Plan, Script};

/// The children that a worker runs at a time.
const JOBS: usize = 32;
pub const NO_SERVER: &str = "there is no nats-server on the PATH or in /usr/sbin";

pub fn server() -> Option<PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&folders).chain(["/usr/sbin".into()]);
    folders.map(|folder| folder.join("nats-server")).find(|file| file.is_file())
}

pub async fn ms<const WORKERS: usize>(_: Name, children: usize) -> Result<f64> {
    // It gives up before it would be killed, which would leave the server running.
    timeout(PATIENCE * 5 / 6, run(WORKERS, children)).await.context("the pool took too long")?
}

async fn run(workers: usize, children: usize) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let mut command = Command::new(server().context(NO_SERVER)?);
    command.args(["-js", "-a", "127.0.0.1", "-p", "-1", "-sd"]).arg(folder.path());
    let mut server = command.stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
    let url = line_after(&mut server.stderr, "client connections on ").await.context("nats-server did not start")?;
    let (script, parent) = set_up(&url, children).await?;

    let mut pool = Vec::new();
    for _ in 0..workers {
        let mut command = Command::new(env::current_exe()?);
        let mut worker = command.args(["work", &url]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        line_after(&mut worker.stdout, "connected").await.context("a worker did not start")?;
        pool.push(worker);
    }

    let start = Instant::now();
    parent.answer().await?;
    let ms = ms_since(start);
    for worker in pool {
        let count = worker.wait_with_output().await?.stdout;
        script.answered_elsewhere(str::from_utf8(&count)?.trim().parse().context("a worker failed")?);
    }
    script.check_ran(children)?;
    server.kill().await?;
    Ok(ms)
}

/// Works until stdin closes, and then prints how many children it answered. It has one thread, since the
/// workers, the parent and the server share the cores.
#[tokio::main(flavor = "current_thread")]
pub async fn work(url: &str) -> Result<()> {
    let (script, depute) = set_up(url, 1).await?;
    println!("connected");
    let closed = tokio::task::spawn_blocking(|| io::stdin().read_to_end(&mut Vec::new()));
    depute.worker().max_jobs(JOBS).run_until(async { _ = closed.await }).await?;
    println!("{}", script.answered());
    Ok(())
}

async fn set_up(url: &str, children: usize) -> Result<(Arc<Script>, Depute)> {
    let script = Arc::new(Script::new(Plan { children, pace: Pace::After(LATENCY), ..Plan::default() }));
    let nats = Nats::connect(url).await?;
    let depute = Depute::new(&script, Setup { pools: Some(&nats), ..Setup::default() })?;
    Ok((script, depute))
}

/// The rest of the first line that has `words`. The pipe stays open.
async fn line_after(pipe: &mut Option<impl AsyncRead + Unpin>, words: &str) -> Option<String> {
    let mut lines = BufReader::new(pipe.as_mut()?).lines();
    loop {
        if let Some((_, rest)) = lines.next_line().await.ok()??.split_once(words) {
            return Some(rest.to_owned());
        }
    }
}
