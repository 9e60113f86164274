//! What a journal in SQLite costs: the time of a fan-out, and the bytes of a turn.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::{LATENCY, ms_since};
use crate::contestants::{Name, Setup};
use crate::script::{Pace, Plan, Script};

/// The milliseconds that `plan` takes, and the bytes that it leaves.
async fn run(name: Name, plan: Plan) -> Result<(f64, u64)> {
    // Beside the program, since the usual temporary folder may be in memory, where a flush is free.
    let folder = tempfile::tempdir_in(std::env::current_exe()?.with_file_name(""))?;
    let (script, file) = (Arc::new(Script::new(plan)), folder.path().join("journal.db"));
    let contestant = name.set_up(&script, Setup { journal: Some(&file), ..Setup::default() })?;
    let start = Instant::now();
    contestant.answer().await?;
    let ms = ms_since(start);
    script.check_ran(plan.turns * plan.children)?;
    // Closing it moves the log into the file, and the run's last tasks take a moment to let go of it.
    drop(contestant);
    while folder.path().read_dir()?.count() > 1 {
        tokio::time::sleep(LATENCY).await;
    }
    Ok((ms, file.metadata()?.len()))
}

pub async fn fan_out_ms(name: Name, children: usize) -> Result<f64> {
    Ok(run(name, Plan { children, pace: Pace::After(LATENCY), ..Plan::default() }).await?.0)
}

pub async fn turn_kib(name: Name, turns: usize) -> Result<f64> {
    let (_, bytes) = run(name, Plan { turns, answer_bytes: 4096, ..Plan::default() }).await?;
    Ok(bytes as f64 / 1024.0 / turns as f64)
}
