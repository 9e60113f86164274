//! Plain data, and the traits that adapters implement. No I/O and no actors.
//!
//! This crate is internal to depute and may change in any release. Depend on `depute`.

mod amount;
mod approver;
pub mod arguments;
pub mod attachment;
mod budget;
pub mod call;
mod caller;
mod capability;
pub mod chat;
mod choice;
pub mod event;
mod handle;
pub mod hook;
mod id;
pub mod inbox;
mod long_work;
pub mod middleware;
mod millis;
pub mod model;
pub mod output;
pub mod posture;
mod price;
mod problems;
mod refusal;
pub mod remote;
mod report;
pub mod rule;
pub mod schema;
pub mod shape;
mod snapshot;
pub mod store;
mod task;
pub mod text;
pub mod tool;

pub use amount::{Cost, ParseCostError, Tokens};
pub use approver::{Approval, Approver, DynApprover};
pub use attachment::{Attachment, AttachmentError};
pub use budget::{Balance, Budget, Funds, Usage};
pub use caller::{Caller, HostData, Stop};
pub use capability::{CapabilitySet, stands_for};
pub use choice::ParseChoiceError;
pub use handle::{Blob, ResultHandle};
pub use id::{CallKey, ParseIdError, PostureVersion, RunId, SessionId};
pub use long_work::{ClosingAnswer, CompactionKind, LongWork};
pub use price::{Price, TokenUsage};
pub use problems::{ProblemKind, Problems, RunProblem};
pub use refusal::Refusal;
pub use report::{MapCounts, Report, SessionReport, Write, WriteOutcome};
pub use snapshot::{Activity, SessionView, Wait};
pub use task::{Delegation, Task};

/// The name of a tool, a route or a posture, shared and not copied.
pub type Name = std::sync::Arc<str>;
