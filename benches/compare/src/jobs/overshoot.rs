//! What the model bills, divided by the limit, when children race for a budget that is too small for all of them.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::crowd::Crowd;
use crate::contestants::Name;
use crate::script::{INPUT_TOKENS, Pace, Plan};

const LIMIT: u64 = 10_000;
const CHILD_TOKENS: u64 = 1_000;
/// Long enough for every child to ask before the first is billed, also on a busy machine.
const LATENCY: Duration = Duration::from_millis(500);

pub async fn ratio(name: Name, children: usize) -> Result<f64> {
    let answer_tokens = CHILD_TOKENS - INPUT_TOKENS;
    let plan = Plan { children, pace: Pace::After(LATENCY), answer_tokens, ..Plan::default() };
    let mut crowd = Crowd::new(name, plan, LIMIT)?;
    crowd.start();
    crowd.endings().await?;
    // Not every child can run here. But to keep to the limit by running few would be no feat.
    let (asked, answered) = (crowd.script.asked(), crowd.script.answered());
    let half_of_what_fits = children.min((LIMIT / CHILD_TOKENS) as usize).div_ceil(2);
    ensure!(
        asked == children && answered >= half_of_what_fits,
        "of {children} children, {asked} were asked for and {answered} answered"
    );
    Ok(crowd.script.billed() as f64 / LIMIT as f64)
}
