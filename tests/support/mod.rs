//! The fixtures that more than one suite uses. A suite takes this module whole, and no file of another suite.
#![allow(dead_code, reason = "each suite uses only a part")]

pub(crate) mod broker;
pub(crate) mod cast;
pub(crate) mod disk;
pub(crate) mod files;
