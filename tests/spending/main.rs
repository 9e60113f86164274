//! Attachments, tools that spend and delegate, and the hook on replies, through the public API, on a paused clock.

#[path = "../support/mod.rs"]
mod support;

mod attachments;
mod bounds;
mod delegating;
mod holds;
mod race;
mod replies;

use support::{broker, cast, disk, files};
