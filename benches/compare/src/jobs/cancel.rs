//! The time from a cancel until every root has returned and every waiting child's request is dropped.

use std::time::Instant;

use anyhow::Result;

use super::crowd::Crowd;
use super::ms_since;
use crate::contestants::{Ending, Name};

pub async fn ms(name: Name, children: usize) -> Result<f64> {
    let mut crowd = Crowd::unanswered(name, children)?;
    crowd.park().await?;
    let start = Instant::now();
    crowd.cancel();
    let endings = crowd.endings().await?;
    let ms = ms_since(start);
    endings.into_iter().try_for_each(|ending| ending.must_be(Ending::Cancelled))?;
    Ok(ms)
}
