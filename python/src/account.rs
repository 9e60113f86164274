//! An account in memory.

use depute::Balance;
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::wire::{self, Limits};

#[pyclass(frozen, module = "depute._core")]
pub(crate) struct Account(pub(crate) depute::Account);

#[pymethods]
impl Account {
    #[new]
    fn new(json: &[u8]) -> PyResult<Self> {
        Ok(Self(depute::Account::with_limits(wire::read::<Limits>(json)?.into())))
    }

    fn top_up(&self, json: &[u8]) -> PyResult<()> {
        let Limits { tokens, cost, .. } = wire::read(json)?;
        tokens.into_iter().for_each(|tokens| self.0.top_up_tokens(tokens));
        cost.into_iter().for_each(|cost| self.0.top_up_cost(cost.0));
        Ok(())
    }

    fn balance(&self) -> String {
        balance_json(self.0.balance()).to_string()
    }
}

pub(crate) fn balance_json(balance: Balance) -> Value {
    json!({
        "tokens_left": balance.tokens_left,
        "tokens_spent": balance.tokens_spent,
        "tokens_held": balance.tokens_held,
        "cost_left": balance.cost_left,
        "cost_spent": balance.cost_spent,
        "cost_held": balance.cost_held,
    })
}
