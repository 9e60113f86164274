//! The core's promises, through the public API, on a paused clock.

#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "postures")]
mod agent_files;
mod attenuation;
mod cache;
mod cancel;
mod ceiling;
mod endings;
mod events;
mod fallback;
mod gateway;
mod isolation;
mod limits;
mod listing;
mod middleware;
mod model_settings;
mod outages;
mod rates;
mod replies;
mod retries;
mod shapes;
mod sharing;
mod surcharges;
mod survey;
mod tools;

use support::cast;
