//! The whole `depute` binary against a model on the loopback interface, with 256 requests in flight.

use std::env;
use std::path::{self, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::process::Command;

use super::loopback::Loopback;
use super::{LATENCY, ms_since};
use crate::contestants::{AMPLE_TOKENS, Name};
use crate::script::{Pace, Plan, Script, TASK};
use crate::{WORKER_THREADS, process};

/// The environment variable that names a binary which is already built.
pub const VARIABLE: &str = "DEPUTE_BIN";
const IN_FLIGHT: usize = 256;

/// What one run of the binary took, from its start to its exit.
struct Spent {
    cpu_us: f64,
    ms: f64,
}

/// The binary's CPU time for each child. The model's is not in it.
pub async fn cpu_us(_: Name, children: usize) -> Result<f64> {
    Ok(run(children).await?.cpu_us / children as f64)
}

pub async fn ms(_: Name, children: usize) -> Result<f64> {
    Ok(run(children).await?.ms)
}

/// Has cargo build the binary in release, unless [`VARIABLE`] names one, and returns its path.
pub async fn build() -> Result<PathBuf> {
    if let Some(binary) = env::var_os(VARIABLE) {
        return Ok(path::absolute(binary)?);
    }
    let cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .args(["build", "--release", "--bin", "depute", "--message-format", "json-render-diagnostics"])
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
        .stdout(Stdio::piped())
        .spawn();
    let output = cargo.context("cannot start cargo")?.wait_with_output().await?;
    ensure!(output.status.success(), "cargo could not build the depute binary");
    let mut messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map_while(Result::ok);
    messages.find_map(|message| message["executable"].as_str().map(PathBuf::from)).context("cargo named no binary")
}

async fn run(children: usize) -> Result<Spent> {
    let script = Arc::new(Script::new(Plan { children, pace: Pace::After(LATENCY), ..Plan::default() }));
    let model = Arc::new(Loopback::new(script.clone(), IN_FLIGHT.min(children)));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    // An empty folder, so that no `depute.yaml` is read.
    let folder = tempfile::tempdir()?;
    let mut command = Command::new(build().await?);
    command
        .args(["run", TASK, "--model", "openai:scripted", "--timeout", "10m", "--no-journal", "--quiet"])
        .args(["--base-url", &format!("http://{}/v1", listener.local_addr()?)])
        .args(["--max-concurrency", &IN_FLIGHT.to_string()])
        .args(["--max-delegations", &children.to_string()])
        .args(["--max-tokens", &AMPLE_TOKENS.to_string()])
        .env_clear()
        .env("OPENAI_API_KEY", "not-a-real-key")
        .env("TOKIO_WORKER_THREADS", WORKER_THREADS.to_string())
        .current_dir(&folder)
        .kill_on_drop(true);

    let (before, start) = (process::children_cpu_us()?, Instant::now());
    let output = tokio::select! {
        output = command.output() => output.context("cannot start the depute binary")?,
        Err(error) = model.serve(listener) => return Err(error.context("the loopback model failed")),
    };
    let spent = Spent { ms: ms_since(start), cpu_us: process::children_cpu_us()? - before };
    ensure!(output.status.success(), "depute failed, {}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    script.check_ran(children)?;
    Ok(spent)
}
