//! What a model charges: the price that the host gave, or the one that genai-prices lists.
//!
//! genai-prices prices a bill, and does not show its rates, tiers or hours. A hold needs them before
//! there is a bill, so they are worked out from made-up bills, on first use and then once a day.

use std::array;
use std::time::{Duration, SystemTime};

use depute_messages::{Cost, Price, Tokens};
use genai_prices::{Calculator, PriceCalculation, PriceRequest, Usage, UsageKey};
use parking_lot::Mutex;

use super::vendor::Vendor;

const MILLION: f64 = 1e6;
/// Past every context window, and so past the last tier.
const LARGEST_INPUT: u64 = 1 << 24;
/// Listed prices change on the hour or the half hour.
const STEP: Duration = Duration::from_secs(30 * 60);
/// How long tiers are kept. They cover an hour more, for the requests that are then in flight.
const DAY: Duration = Duration::from_secs(24 * 3600);
const STEPS_COVERED: u32 = 50;
/// What Anthropic charges for a write to its five-minute cache, against plain input.
const CLAUDE_CACHE_WRITE_PERCENT: u64 = 125;

/// The price of one model at one server.
pub(super) enum Prices {
    GivenHeader(Price),
    Listed { vendor: &'static Vendor, model: String, base_url: Option<String>, tiers: Mutex<Option<Tiers>> },
}

impl Prices {
    pub(super) fn new(given: Option<Price>, vendor: &'static Vendor, model: &str, base_url: Option<&str>) -> Self {
        let base_url = base_url.map(str::to_owned);
        let write_percent = if vendor.serves_claude(model) { CLAUDE_CACHE_WRITE_PERCENT } else { 100 };
        let given = given.map(|price| price.or_cache_write_percent(write_percent));
        given.map_or_else(
            || Self::Listed { vendor, model: model.to_owned(), base_url, tiers: None.into() },
            Self::GivenHeader,
        )
    }

    /// The price of a request with so much `input` that is sent at `now`.
    pub(super) fn at(&self, input: Tokens, now: SystemTime) -> Option<Price> {
        match self {
            Self::GivenHeader(price) => Some(*price),
            Self::Listed { vendor, model, base_url, tiers } => {
                let mut tiers = tiers.lock();
                tiers.take_if(|tiers| now >= tiers.since + DAY);
                let read = || Listing { seller: seller(vendor, base_url.as_deref())?, model }.steps(now);
                tiers.get_or_insert_with(|| Tiers { since: now, steps: read().unwrap_or_default() }).price(input)
            }
        }
    }
}

/// The context window that the data lists for `model`.
pub(super) fn listed_window(vendor: &Vendor, model: &str, base_url: Option<&str>) -> Option<Tokens> {
    let found = Listing { seller: seller(vendor, base_url)?, model }.bill(&Usage::new(), SystemTime::now())?;
    let mut models = Calculator::bundled().find_provider(Some(&found.provider_id), None).ok()??.models();
    models.find(|listed| listed.id() == found.model_id)?.context_window().map(Into::into)
}

/// Whose list applies. A server that the data does not know is taken for a proxy of the vendor.
fn seller(vendor: &Vendor, base_url: Option<&str>) -> Option<&'static str> {
    let find = |id, url| Some(Calculator::bundled().find_provider(id, url).ok()??.id());
    let by_url = base_url.and_then(|url| find(None, Some(url)));
    by_url.or_else(|| find(None, Some(vendor.base_url.ok()?))).or_else(|| find(Some(vendor.prefix), None))
}

/// For a million tokens of input, output, cache reads, cache writes and reasoning.
type Rates = [Cost; 5];

/// Rates, and the least input that they apply to.
type Step = (u64, Rates);

/// Every step that applies at some time of one day. With none, there is no price.
pub(super) struct Tiers {
    since: SystemTime,
    steps: Vec<Step>,
}

impl Tiers {
    /// The dearest of each rate up to `input`, so that a price never falls and holds at any hour.
    fn price(&self, input: Tokens) -> Option<Price> {
        let reached = self.steps.iter().filter(|(least, _)| input >= *least).map(|&(_, rates)| rates);
        let rates = reached.reduce(|a, b| array::from_fn(|kind| a[kind].max(b[kind])))?;
        let [input, output, read, write, reasoning] = rates.map(|rate| rate.micros() as f64 / MILLION);
        // The data gives zero for free models, but also for those that it does not price by the token.
        (output > 0.0)
            .then(|| Price::per_million(input, output).cache_read(read).cache_write(write).reasoning(reasoning))
    }
}

/// A model's entry in the data.
struct Listing<'a> {
    seller: &'a str,
    model: &'a str,
}

impl Listing<'_> {
    fn steps(&self, now: SystemTime) -> Option<Vec<Step>> {
        let (mut steps, mut seen) = (Vec::new(), Vec::new());
        for time in (0..=STEPS_COVERED).map(|step| now + STEP * step) {
            let ends = [self.rates(1, time)?, self.rates(LARGEST_INPUT, time)?];
            if seen.contains(&ends) {
                continue;
            }
            // A `Price` cannot hold a fee for each request, and a ceiling that left it out would not be one.
            if self.bill(&Usage::new(), time)?.total_price > 0.0 {
                return None;
            }
            seen.push(ends);
            steps.push((0, ends[0]));
            self.bisect((1, ends[0]), (LARGEST_INPUT, ends[1]), time, &mut steps)?;
        }
        Some(steps)
    }

    /// Adds each input between `low` and `high` at which the rates change.
    fn bisect(&self, low: Step, high: Step, time: SystemTime, steps: &mut Vec<Step>) -> Option<()> {
        if low.1 != high.1 && low.0 + 1 == high.0 {
            steps.push(high);
        } else if low.1 != high.1 {
            let input = low.0.midpoint(high.0);
            let middle = (input, self.rates(input, time)?);
            self.bisect(low, middle, time, steps)?;
            self.bisect(middle, high, time, steps)?;
        }
        Some(())
    }

    fn rates(&self, input: u64, time: SystemTime) -> Option<Rates> {
        let input = input as f64;
        let bill = |parts: &[(UsageKey, f64)]| {
            let mut usage = Usage::from([(UsageKey::INPUT_TOKENS, input), (UsageKey::OUTPUT_TOKENS, MILLION)]);
            for (kind, tokens) in parts {
                usage.insert(kind.clone(), *tokens);
            }
            self.bill(&usage, time).map(|bill| (bill.input_price * MILLION / input, bill.output_price))
        };
        let (plain, output) = bill(&[])?;
        let (read, reasoning) =
            bill(&[(UsageKey::CACHE_READ_TOKENS, input), (UsageKey::OUTPUT_REASONING_TOKENS, MILLION)])?;
        let (write, _) = bill(&[(UsageKey::CACHE_WRITE_TOKENS, input)])?;
        // Rounded up, once the error of the division is rounded away.
        Some(
            [plain, output, read, write, reasoning]
                .map(|rate| Cost::from_micros(((rate * 1e9).round() as u64).div_ceil(1000))),
        )
    }

    fn bill(&self, usage: &Usage, time: SystemTime) -> Option<PriceCalculation> {
        let request = PriceRequest::new(self.model, usage).with_provider_id(self.seller).with_timestamp(time);
        Calculator::bundled().calculate(&request).ok()
    }
}

#[cfg(test)]
#[path = "prices_tests.rs"]
mod tests;
