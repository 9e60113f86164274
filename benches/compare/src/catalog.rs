//! What is measured. A new measurement is an entry here, and a function in `jobs` if none there fits.

use anyhow::{Context, Result};
use futures_util::future::BoxFuture;

use crate::contestants::Name;
use crate::jobs::round_trip::TRIPS;
use crate::jobs::{binary, cancel, fan_out, journal, long_session, overshoot, parked, pool, round_trip};

/// Takes one sample of a contestant at a size.
pub type Job = fn(Name, usize) -> BoxFuture<'static, Result<f64>>;

/// One key of the results. Less is better in each.
pub struct Measurement {
    pub key: &'static str,
    pub about: &'static str,
    pub job: Job,
    pub size: usize,
    pub contestants: &'static [Name],
    /// The same job at a smaller size. Who ran out of time there is not tried here.
    pub after: Option<&'static str>,
    /// Whether the job runs the depute binary, which is then built before any clock starts.
    pub needs_binary: bool,
    /// Whether the job starts a NATS server. Where there is none, it has no figure.
    pub needs_nats: bool,
}

impl Measurement {
    const fn new(key: &'static str, size: usize, about: &'static str, job: Job) -> Self {
        Self { key, about, job, size, contestants: &Name::ALL, after: None, needs_binary: false, needs_nats: false }
    }

    const fn after(self, key: &'static str) -> Self {
        Self { after: Some(key), ..self }
    }

    const fn depute_only(self) -> Self {
        Self { contestants: &[Name::Depute], ..self }
    }

    const fn of_binary(self) -> Self {
        Self { needs_binary: true, ..self.depute_only() }
    }

    const fn over_nats(self) -> Self {
        Self { needs_nats: true, ..self.depute_only() }
    }
}

/// Makes a [`Job`] of an async function.
macro_rules! job {
    ($function:path) => {
        |name, size| Box::pin($function(name, size))
    };
}

#[rustfmt::skip]
pub const MEASUREMENTS: &[Measurement] = &[
    Measurement::new("round_trip_cpu_us", TRIPS, "CPU for root, child, root (µs)", job!(round_trip::plain)),
    Measurement::new("parked_kib", 10_000, "Memory of a waiting delegation (KiB)", job!(parked::kib)),
    Measurement::new("fan_out_1k_ms", 1_000, "1,000 children of 50 ms (ms)", job!(fan_out::ms)),
    Measurement::new("fan_out_10k_ms", 10_000, "10,000 children of 50 ms (ms)", job!(fan_out::ms))
        .after("fan_out_1k_ms"),
    Measurement::new("fan_out_100k_ms", 100_000, "100,000 children of 50 ms (ms)", job!(fan_out::ms))
        .after("fan_out_10k_ms"),
    Measurement::new("cancel_10k_ms", 10_000, "Cancel 10,000 waiting children (ms)", job!(cancel::ms)),
    Measurement::new("overshoot", 200, "Tokens spent ÷ limit, 200 racing children", job!(overshoot::ratio)),

    Measurement::new("turn_100_cpu_us", 100, "CPU for each of 100 turns (µs)", job!(long_session::cpu_us)),
    Measurement::new("turn_1k_cpu_us", 1_000, "CPU for each of 1,000 turns (µs)", job!(long_session::cpu_us))
        .after("turn_100_cpu_us"),
    Measurement::new("postures_10_cpu_us", 10, "Round trip, 10 postures (µs)", job!(round_trip::among_postures))
        .depute_only(),
    Measurement::new("postures_1k_cpu_us", 1_000, "Round trip, 1,000 postures (µs)", job!(round_trip::among_postures))
        .depute_only(),
    Measurement::new("watched_cpu_us", TRIPS, "Round trip with a subscriber (µs)", job!(round_trip::watched))
        .depute_only(),
    Measurement::new("journal_1k_ms", 1_000, "1,000 children, with SQLite (ms)", job!(journal::fan_out_ms))
        .depute_only(),
    Measurement::new("journal_100_kib", 100, "Journal for each of 100 turns (KiB)", job!(journal::turn_kib))
        .depute_only(),
    Measurement::new("journal_1k_kib", 1_000, "Journal for each of 1,000 turns (KiB)", job!(journal::turn_kib))
        .depute_only(),
    Measurement::new("http_256_cpu_us", 5_120, "The binary's CPU for a child over HTTP (µs)", job!(binary::cpu_us))
        .of_binary(),
    Measurement::new("http_256_ms", 5_120, "The binary, 20 waves of 256 × 50 ms (ms)", job!(binary::ms))
        .of_binary(),
    Measurement::new("pool_1_ms", 1_920, "1,920 children of 50 ms, one worker of 32 (ms)", job!(pool::ms::<1>))
        .over_nats(),
    Measurement::new("pool_3_ms", 1_920, "The same on three workers (ms)", job!(pool::ms::<3>))
        .over_nats(),
];

/// Keys that are worked out from two others: the key, its numerator and its denominator.
pub const RATIOS: &[(&str, &str, &str)] = &[
    ("fan_out_growth", "fan_out_100k_ms", "fan_out_10k_ms"),
    ("turn_growth", "turn_1k_cpu_us", "turn_100_cpu_us"),
    ("posture_growth", "postures_1k_cpu_us", "postures_10_cpu_us"),
    ("journal_cost", "journal_1k_ms", "fan_out_1k_ms"),
    ("journal_growth", "journal_1k_kib", "journal_100_kib"),
    ("subscriber_growth", "watched_cpu_us", "round_trip_cpu_us"),
    ("pool_speedup", "pool_1_ms", "pool_3_ms"),
];

pub fn find(key: &str) -> Result<&'static Measurement> {
    let found = MEASUREMENTS.iter().find(|measurement| measurement.key == key);
    found.with_context(|| format!("there is no measurement `{key}`; --help lists them"))
}
