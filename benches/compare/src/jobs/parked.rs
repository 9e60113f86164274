//! The resident memory of a delegation that waits on a model.

use anyhow::Result;

use super::crowd::Crowd;
use crate::contestants::Name;
use crate::process;

pub async fn kib(name: Name, children: usize) -> Result<f64> {
    let mut crowd = Crowd::unanswered(name, children)?;
    let before = process::resident_kib()?;
    crowd.park().await?;
    Ok((process::resident_kib()? - before) / children as f64)
}
