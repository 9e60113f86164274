//! The local model, on tiny checkpoints that the tests write. Nothing is downloaded.

mod loading;
mod requests;
mod tiny;
