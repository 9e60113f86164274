//! `depute run`, driven as a user drives it, against a scripted model on loopback.

mod attach;
mod check;
mod endings;
#[cfg(unix)]
mod faults;
#[cfg(unix)]
mod inbox;
#[cfg(unix)]
mod journal;
#[cfg(unix)]
mod kills;
mod long_work;
mod many;
mod model_settings;
mod models;
mod money;
mod output;
mod page;
#[cfg(unix)]
mod pools;
#[cfg(unix)]
mod prompt;
#[cfg(unix)]
mod pty;
mod serve;
mod serve_client;
mod servers;
mod settings;
mod starting;
mod steering;
mod telemetry;
#[cfg(unix)]
mod tools;
#[cfg(unix)]
mod watch;
mod world;
