//! Runs that outlive their process: writing a run's records to a store, owning it there, and reading it back.
//!
//! The facts themselves, and what they add up to, are in `depute_actors::state`.

mod account;
mod committer;
mod history;
pub(crate) mod inbox;
mod inbox_keeper;
mod journal;
mod lease;
pub(crate) mod map;
mod recording;
mod replay;
mod settlement;
mod timeline;
mod usage;
mod view;
mod writer;

pub(crate) use self::account::StoredAccount;
pub(crate) use self::history::History;
pub(crate) use self::inbox_keeper::keep_inbox;
pub(crate) use self::journal::Claimed;
pub use self::journal::Journal;
pub use self::recording::Recording;
pub(crate) use self::replay::Replay;
pub use self::settlement::Settlement;
pub(crate) use self::settlement::resume_facts;
pub use self::timeline::{Span, SpanKind};
pub use self::usage::GroupBy;
pub(crate) use self::view::{NAME_LABEL, Summary};
pub use self::view::{RunSummary, StoredRun, StoredSession};
pub(crate) use self::writer::Writer;
