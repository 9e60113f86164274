//! What depute 0.1.0 wrote still means what it meant: its journals, and the jobs that it gave to workers.
//!
//! The files in `v1/` were written by that release, and `v1/README.md` describes them. A failure here means that a
//! user's stored run has changed its meaning, so mend the code, and never the files.

#[path = "../support/mod.rs"]
mod support;

mod compare;
mod observe;
mod world;

mod jobs;
mod journals;

use support::{broker, cast};
