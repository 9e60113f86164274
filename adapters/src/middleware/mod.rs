//! Ready-made middleware.

mod audit;
mod rate_limit;
mod retry;
mod routes;

pub use audit::{Audit, AuditRecord};
pub use rate_limit::RateLimit;
pub use retry::Retry;
pub use routes::Routes;
