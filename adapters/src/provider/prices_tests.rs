//! The rates that are worked out, against the bills of genai-prices itself. Nothing is sent.

use depute_messages::TokenUsage;

use super::*;
use crate::provider::builder;

/// Midnight UTC on 15 December 2026.
fn today() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_797_292_800)
}

fn listed(model: &str, base_url: Option<&str>) -> Prices {
    Prices::new(None, builder::parse("openai:any").unwrap().0, model, base_url)
}

/// A bill with some of every kind of token, as we count it and in micro-dollars by genai-prices.
fn mixed_bill(listing: &Listing, input: u64, time: SystemTime) -> (TokenUsage, f64) {
    let mut ours = TokenUsage::new(input, 3000);
    (ours.cache_read, ours.cache_write, ours.reasoning) = (500.into(), 200.into(), 1000.into());
    let theirs = Usage::from([
        (UsageKey::INPUT_TOKENS, input as f64),
        (UsageKey::OUTPUT_TOKENS, 3000.0),
        (UsageKey::CACHE_READ_TOKENS, 500.0),
        (UsageKey::CACHE_WRITE_TOKENS, 200.0),
        (UsageKey::OUTPUT_REASONING_TOKENS, 1000.0),
    ]);
    (ours, listing.bill(&theirs, time).unwrap().total_price * MILLION)
}

#[test]
fn each_kind_of_token_costs_its_listed_rate_on_both_sides_of_a_tier() {
    for (seller, model) in [
        ("openai", "gpt-4o-mini"),
        ("openai", "gpt-5.4"),
        ("anthropic", "claude-sonnet-4-5"),
        ("google", "gemini-2.5-pro"),
        ("openrouter", "perplexity/sonar-deep-research"),
    ] {
        let listing = Listing { seller, model };
        let tiers = Tiers { since: today(), steps: listing.steps(today()).unwrap() };
        for input in [1000, 199_999, 200_000, 200_001, 272_000, 272_001, 900_000] {
            let (usage, expected) = mixed_bill(&listing, input, today());
            let cost = tiers.price(input.into()).unwrap().of(&usage).micros() as f64;
            assert!((-0.001..1.001).contains(&(cost - expected)), "{model} at {input}: {cost}, not {expected}");
        }
    }
    let tiered = listed("gpt-5.4", None);
    assert_ne!(tiered.at(1000.into(), today()), tiered.at(900_000.into(), today()));
}

#[test]
fn a_price_that_varies_by_the_hour_is_its_dearest_at_every_hour() {
    let listing = Listing { seller: "deepseek", model: "deepseek-chat" };
    let hours = || (0..24).map(|hour| today() + STEP * 2 * hour);
    let bills: Vec<_> = hours().map(|time| mixed_bill(&listing, 1000, time)).collect();
    let dearest = bills.iter().map(|bill| bill.1).fold(0.0, f64::max);
    assert!(bills.iter().any(|bill| bill.1 < dearest));
    for time in hours().step_by(5) {
        let price = listed(listing.model, Some("https://api.deepseek.com/v1")).at(1000.into(), time).unwrap();
        assert_eq!(price.of(&bills[0].0).micros(), (dearest - 0.001).ceil() as u64);
    }
}

#[test]
fn a_provider_that_lives_long_follows_a_change_of_price() {
    let (o3, before_the_cut) = (listed("o3", None), today() - DAY * 600);
    let input_rate = |time| o3.at(0.into(), time).unwrap().dearest().0;
    assert_eq!([before_the_cut, today()].map(input_rate), [10.0, 2.0].map(Cost::from_dollars));
}

#[test]
fn a_proxy_has_the_vendors_price_and_a_known_server_its_own() {
    let price = |model, url| listed(model, url).at(0.into(), today());
    assert_eq!(price("gpt-4o-mini", None), Some(Price::per_million(0.15, 0.6).cache_read(0.075)));
    assert_eq!(price("gpt-4o-mini", Some("http://127.0.0.1:4000/v1")), price("gpt-4o-mini", None));
    assert_eq!(price("gpt-4o-mini", Some("https://api.groq.com/openai/v1")), None);
    assert!(price("llama-3.3-70b-versatile", Some("https://api.groq.com/openai/v1")).is_some());
}

#[test]
fn an_unknown_name_a_rate_of_zero_and_a_fee_for_each_request_give_no_price() {
    for (model, url) in [("my-model", None), ("whisper-1", None), ("sonar-pro", Some("https://api.perplexity.ai"))] {
        assert_eq!(listed(model, url).at(1000.into(), today()), None, "{model}");
    }
}
