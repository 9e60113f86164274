//! The CPU time of root → child → root, with 64 roots at once and a model that answers at once.

use std::sync::Arc;

use anyhow::Result;
use tokio::task::JoinSet;

use crate::contestants::{Name, Setup};
use crate::process;
use crate::script::{Plan, Script};

pub const TRIPS: usize = 12_800;
const ROOTS: usize = 64;

pub async fn plain(name: Name, trips: usize) -> Result<f64> {
    cpu_us(name, trips, Setup::default()).await
}

pub async fn watched(name: Name, trips: usize) -> Result<f64> {
    cpu_us(name, trips, Setup { watched: true, ..Setup::default() }).await
}

pub async fn among_postures(name: Name, postures: usize) -> Result<f64> {
    cpu_us(name, TRIPS, Setup { other_postures: postures - 1, ..Setup::default() }).await
}

async fn cpu_us(name: Name, trips: usize, setup: Setup<'_>) -> Result<f64> {
    let script = Arc::new(Script::new(Plan::default()));
    let contestant = name.set_up(&script, setup)?;
    let before = process::cpu_us()?;
    let mut lanes = JoinSet::new();
    for lane in 0..ROOTS {
        let contestant = contestant.clone();
        lanes.spawn(async move {
            for _ in (lane..trips).step_by(ROOTS) {
                contestant.answer().await?;
            }
            anyhow::Ok(())
        });
    }
    lanes.join_all().await.into_iter().collect::<Result<()>>()?;
    let spent = process::cpu_us()? - before;
    script.check_ran(trips)?;
    Ok(spent / trips as f64)
}
