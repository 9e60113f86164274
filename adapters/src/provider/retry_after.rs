//! Reads how long a client is asked to wait.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::complaint;

/// Keeps an absurd value from overflowing a clock.
const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

/// The pause in `retry-after-ms`, which is the finer of the two, or else in `Retry-After`.
pub(super) fn read(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name, per_second: f64| {
        let amount = header(name)?.parse::<f64>().ok().filter(|amount| amount.is_finite())?;
        Duration::try_from_secs_f64((amount / per_second).min(LONGEST.as_secs_f64())).ok()
    };
    let date = |name| httpdate::parse_http_date(header(name)?).ok();
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(|| {
        // The server's own date, where it gives one, spares us the skew between the clocks.
        let now = date("date").unwrap_or_else(SystemTime::now);
        Some(date("retry-after")?.duration_since(now).unwrap_or_default().min(LONGEST))
    })
}

/// The pause in Google's `RetryInfo`, such as `"36s"`.
pub(super) fn in_body(body: &Value) -> Option<Duration> {
    let delay = complaint::detail(body)["details"].as_array()?.iter().find_map(|info| info["retryDelay"].as_str())?;
    Some(Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()?.min(LONGEST))
}
