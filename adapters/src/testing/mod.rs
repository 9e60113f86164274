//! Stand-ins for a model and for tools, which record what they are asked.

mod model;
mod tool;

pub use model::ScriptedModel;
pub use tool::RecordedTool;
