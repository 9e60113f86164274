//! The CPU time of a turn in a long session. Each turn adds a child's result of 4 KB to the history.

use std::sync::Arc;

use anyhow::Result;

use crate::contestants::{Name, Setup};
use crate::process;
use crate::script::{Plan, Script};

/// Short sessions are repeated up to this many turns, so that warming up weighs the same at each length.
const TURNS_IN_ALL: usize = 1_000;

pub async fn cpu_us(name: Name, turns: usize) -> Result<f64> {
    let script = Arc::new(Script::new(Plan { turns, answer_bytes: 4096, ..Plan::default() }));
    let contestant = name.set_up(&script, Setup::default())?;
    let sessions = TURNS_IN_ALL.div_ceil(turns);
    let before = process::cpu_us()?;
    for _ in 0..sessions {
        contestant.answer().await?;
    }
    let spent = process::cpu_us()? - before;
    script.check_ran(sessions * turns)?;
    Ok(spent / (sessions * turns) as f64)
}
