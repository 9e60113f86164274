//! The budget: reserve, call, settle.

mod account;
mod actor;
mod bill;
mod hold;
mod ledger;
#[cfg(test)]
mod ledger_tests;
mod terms;

pub use account::Account;
pub use actor::{Backing, BudgetClient};
pub(crate) use bill::Reported;
pub use hold::Hold;
pub use terms::{Amount, Backer, Denial, Dimension, Payer, Share, Spender, Ticket, Verdict, Want};
