//! A cost that the provider states, and the split of a bill's tokens.

use depute::testing::ScriptedModel;
use depute::*;
use tokio::time::sleep;

use crate::cast::*;

/// A model that lists a dollar for a million tokens, and charges `factor` times that after a second.
fn charging(factor: u64) -> ScriptedModel {
    let model = ScriptedModel::from_async(move |request| async move {
        sleep(secs(1)).await;
        let mut usage = TokenUsage::new(50, request.max_output_tokens().get());
        (usage.cache_read, usage.reasoning) = (20.into(), 5.into());
        Ok(Reply::text("ok").usage(usage).cost(Cost::from_micros(usage.total().get() * factor)))
    });
    model.priced(Price::per_million(1.0, 1.0))
}

#[tokio::test(start_paused = true)]
async fn a_stated_cost_is_the_bill_and_what_passes_the_hold_is_reported() {
    let runtime = team(&charging(5), [Posture::new("worker").delegates([]).max_output_tokens(950)]).build().unwrap();
    let usage = runtime.run("worker", "go").await.unwrap().usage;
    assert_eq!((usage.cost.micros(), usage.overrun_tokens.get()), (5000, 0));
    assert!((3900..4000).contains(&usage.overrun_cost.micros()), "{usage:?}");
    let split = [usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.reasoning_tokens];
    assert_eq!(split, [50, 20, 950, 5]);
    assert_eq!(runtime.run("worker", "again").await.unwrap().usage.overrun_cost, Cost::default());
}

#[tokio::test(start_paused = true)]
async fn siblings_that_already_wait_are_held_at_the_higher_rates() {
    let worker = Posture::new("worker").max_output_tokens(950);
    let runtime = team(&charging(5), [worker]).max_concurrency(2).build().unwrap();
    let tasks = (0..100).map(|n| Delegation::new("worker", format!("job {n}")));
    let usage = runtime.delegate_all(tasks).budget(Budget::new().cost(Cost::from_micros(50_000))).await.unwrap().usage;
    assert!((40_000..=50_000).contains(&usage.cost.micros()), "{usage:?}");
}
