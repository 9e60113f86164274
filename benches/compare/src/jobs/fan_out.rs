//! The time of a run whose one turn asks for many children.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::{LATENCY, ms_since};
use crate::contestants::{Name, Setup};
use crate::script::{Pace, Plan, Script};

pub async fn ms(name: Name, children: usize) -> Result<f64> {
    let script = Arc::new(Script::new(Plan { children, pace: Pace::After(LATENCY), ..Plan::default() }));
    let contestant = name.set_up(&script, Setup::default())?;
    let start = Instant::now();
    contestant.answer().await?;
    let ms = ms_since(start);
    script.check_ran(children)?;
    Ok(ms)
}
