//! The models whose providers have charged more than their price, and the price to hold their requests at.

use std::collections::HashMap;

use depute_messages::model::NamedModel;
use depute_messages::{Cost, Name, Price, TokenUsage};
use parking_lot::RwLock;

/// One bill cannot tell dearer tokens from a fee. Up to this factor it is taken for dearer tokens, which holds
/// more. The rest is taken for a fee, or one search on a short request would make every later one unaffordable.
const GREATEST_FACTOR: f64 = 5.0;

/// What explains the dearest bills of each such model.
#[derive(Default)]
pub struct Surcharges(RwLock<HashMap<Name, Surcharge>>);

#[derive(Clone, Copy, Default)]
struct Surcharge {
    /// What the listed rates are multiplied by.
    factor: f64,
    /// Micro-dollars for each request.
    fee: u64,
}

impl Surcharges {
    /// The flat price at which to hold a request with so much `input`, if `model` lists it at `listed`.
    pub(crate) fn raise(&self, model: &NamedModel, listed: Price, input: u64) -> Price {
        let (input_rate, output_rate) = listed.dearest();
        let Some(&Surcharge { factor, fee }) = self.0.read().get(&model.name) else {
            return Price::flat(listed.dearest());
        };
        let scaled = |rate: Cost| Cost::from_micros((rate.micros() as f64 * factor).ceil() as u64);
        // A price has no fee, so the fee is spread over the input, which is always held whole.
        let spread = Cost::from_micros(fee.saturating_mul(1_000_000).div_ceil(input.max(1)));
        Price::flat((scaled(input_rate) + spread, scaled(output_rate)))
    }

    /// Notes that `usage`, which `model` lists at `listed`, was charged `cost`.
    pub(crate) fn learn(&self, model: &NamedModel, listed: Price, usage: &TokenUsage, cost: Cost) {
        let (expected, cost) = (Price::flat(listed.dearest()).of(usage).micros(), cost.micros());
        // A difference of one is rounding.
        if cost <= expected.saturating_add(1) {
            return;
        }
        let factor = (cost as f64 / expected.max(1) as f64).min(GREATEST_FACTOR);
        let fee = cost.saturating_sub((expected as f64 * factor).round() as u64);
        let mut models = self.0.write();
        let is_news = !models.contains_key(&model.name);
        let seen = models.entry(model.name.clone()).or_default();
        *seen = Surcharge { factor: seen.factor.max(factor), fee: seen.fee.max(fee) };
        drop(models);
        if is_news {
            tracing::warn!(model = %model.name, "the provider charges more than the model's price, so more is now held");
        }
    }
}
