//! The budget: reserve, call, settle.

mod account;
mod actor;
mod bill;
mod claims;
#[cfg(test)]
mod claims_tests;
mod client;
mod forecast;
mod hold;
mod ledger;
#[cfg(test)]
mod ledger_tests;
mod sharing;
#[cfg(test)]
mod sharing_tests;
mod terms;

pub use account::Account;
pub use actor::Member;
pub(crate) use bill::Reported;
pub use client::{Backing, BudgetClient};
pub use hold::Hold;
pub use sharing::Sharing;
pub use terms::{
    Amount, Backer, Child, Denial, Dimension, Grant, Hint, Limit, Outcome, Payer, Reading, Share, Shortfall, Spender,
    Ticket, Verdict, Want,
};
