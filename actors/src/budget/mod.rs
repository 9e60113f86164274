//! The budget: reserve, call, settle.

mod account;
mod actor;
mod hold;
mod lease;
mod ledger;
#[cfg(test)]
mod ledger_tests;
mod stored;
mod terms;

pub use account::Account;
pub use actor::{Backing, Treasury};
pub(crate) use hold::Hold;
pub use lease::Lease;
pub use stored::StoredAccount;
pub(crate) use terms::{Denial, Want};
pub use terms::{Payer, Share};
