//! What a host holds: the runtime, the builders, and the handles of a run. No other module imports this one.

mod builder;
mod extract;
mod handle;
mod launch;
mod live;
mod map;
mod registry;
mod replay;
mod run;
mod run_builder;
mod runtime;
mod survey;
mod take_over;
mod worker;

pub use self::builder::RuntimeBuilder;
pub use self::extract::ExtractError;
pub use self::handle::RunHandle;
pub use self::map::{Map, MapBuilder, MapHandle, MapItem, MapProgress};
pub use self::replay::{Difference, Replay};
pub use self::run::Run;
pub use self::run_builder::RunBuilder;
pub use self::runtime::{Load, Runtime};
pub use self::worker::Worker;
