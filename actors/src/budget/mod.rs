//! The budget: reserve, call, settle.

mod account;
mod actor;
mod hold;
mod ledger;
#[cfg(test)]
mod ledger_tests;
mod terms;

pub use account::{Account, Balance};
pub use actor::Treasury;
pub(crate) use hold::Hold;
pub(crate) use terms::{Denial, Want};
pub use terms::{Payer, Share};
