//! What holds a request back besides its budget. All the runs of a runtime share these.

mod outages;
mod pauses;
mod permits;
mod quotas;
mod surcharges;

pub use outages::Outages;
pub(crate) use outages::Passage;
pub use pauses::Pauses;
pub use permits::Permits;
pub(crate) use quotas::Quota;
pub use quotas::Quotas;
pub use surcharges::Surcharges;
