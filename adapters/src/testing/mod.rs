//! Stand-ins for a model and for tools, which record what they are asked, and a test for stores.

mod model;
mod store;
mod tool;

pub use model::ScriptedModel;
pub use store::check_store;
pub use tool::RecordedTool;
