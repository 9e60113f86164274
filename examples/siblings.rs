//! 1,000 siblings race for a budget that is too small for all of them. It needs no key.
//!
//! ```sh
//! cargo run --example siblings
//! ```

use std::time::Duration;

use depute::testing::ScriptedModel;
use depute::{Budget, Delegation, Posture, Reply, Runtime, Status, TokenUsage};

const LIMIT: u64 = 250_000;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = ScriptedModel::from_async(async |_| {
        tokio::time::sleep(Duration::from_millis(50)).await;
        Ok(Reply::text("reviewed").usage(TokenUsage::new(4, 496)))
    });
    let reviewer = Posture::new("reviewer").max_output_tokens(1000);
    let runtime = Runtime::builder().model(model.clone()).posture(reviewer).build()?;

    let files = (0..1000).map(|number| Delegation::new("reviewer", format!("Review file {number}")));
    let report = runtime.delegate_all(files).budget(Budget::new().tokens(LIMIT).delegations(1000)).await?;

    let finished = report.sessions.iter().filter(|session| session.status == Status::Success).count();
    println!("{finished} finished, and {} ran out of budget", report.sessions.len() - finished);
    println!("the model billed {} tokens, of a limit of {LIMIT}", model.billed());
    Ok(())
}
