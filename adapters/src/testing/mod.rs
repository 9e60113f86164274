//! Stand-ins for a model, for tools and for a store, and a test for stores.

mod call;
mod memory;
mod model;
mod store;
mod tool;

pub use call::{ScriptedChild, TestSession};
pub use memory::MemoryStore;
pub use model::ScriptedModel;
pub use store::check_store;
pub use tool::RecordedTool;
