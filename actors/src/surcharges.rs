//! The models whose providers have charged more than their price, and the rates to hold their requests at.

use std::collections::HashMap;

use depute_messages::model::NamedModel;
use depute_messages::{Cost, Name, Price, TokenUsage};
use parking_lot::RwLock;

/// For each such model, the least rates for a million tokens of input and of output that explain its bills.
#[derive(Default)]
pub struct Surcharges(RwLock<HashMap<Name, (Cost, Cost)>>);

impl Surcharges {
    /// The price at which to hold a request to `model` with so much `input`.
    pub(crate) fn worst_price(&self, model: &NamedModel, input: u64) -> Option<Price> {
        Some(self.raise(model, model.model.price(input.into())?))
    }

    /// `price` at its dearest, and no lower than what `model` has been seen to charge.
    pub(crate) fn raise(&self, model: &NamedModel, price: Price) -> Price {
        let (listed, seen) = (price.dearest(), self.0.read().get(&model.name).copied().unwrap_or_default());
        Price::flat((listed.0.max(seen.0), listed.1.max(seen.1)))
    }

    /// Notes that `usage`, which was held at the flat price `held`, was charged `cost`.
    ///
    /// One bill cannot tell a fee from dearer tokens. It is taken for dearer tokens, which holds more.
    pub(crate) fn learn(&self, model: &NamedModel, held: Price, usage: &TokenUsage, cost: Cost) {
        let expected = held.of(usage).micros();
        // A difference of one is rounding.
        if cost.micros() <= expected.saturating_add(1) {
            return;
        }
        let scale = |rate: u64, by: u64| {
            let scaled = (u128::from(rate) * u128::from(cost.micros())).div_ceil(by.max(1).into());
            Cost::from_micros(scaled.try_into().unwrap_or(u64::MAX))
        };
        // `expected` is rounded up, so the exact figure is above `expected - 1`.
        let raised = |rate: Cost| match expected {
            0 | 1 => scale(1_000_000, usage.total().get()).max(rate),
            _ => scale(rate.micros(), expected - 1),
        };
        let (input, output) = held.dearest();
        let mut models = self.0.write();
        let seen = models.entry(model.name.clone()).or_default();
        *seen = (seen.0.max(raised(input)), seen.1.max(raised(output)));
    }
}
