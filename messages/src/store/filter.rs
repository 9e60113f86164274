//! Which stored runs to find, by what a service knows of them.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::Deserialize;

use super::{Listing, Query};
use crate::output::Status;

/// A run's labels, by their keys.
pub type Labels = BTreeMap<String, String>;

/// Which runs to find. The default is all, and a run must match each part that is set. A [`Query`] converts into one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Filter {
    /// The run, the state and the page.
    pub query: Query,
    /// Only those with each of these labels.
    pub labels: Vec<(String, String)>,
    /// Only those whose [summary](Listing::summary) has this `posture`.
    pub posture: Option<String>,
    /// Only those whose summary has this `status`.
    pub status: Option<Status>,
    /// Only those that started at this time or later.
    pub since: Option<SystemTime>,
    /// Only those that started before this time.
    pub until: Option<SystemTime>,
    /// Only those whose id starts with this.
    pub id_prefix: Option<String>,
}

impl Filter {
    /// Only those with this label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.push((key.into(), value.into()));
        self
    }

    /// Only those with this posture at their root.
    pub fn posture(self, posture: impl Into<String>) -> Self {
        Self { posture: Some(posture.into()), ..self }
    }

    /// Only those that ended so.
    pub fn status(self, status: Status) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Only those that started at `time` or later.
    pub fn since(self, time: SystemTime) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Only those that started before `time`.
    pub fn until(self, time: SystemTime) -> Self {
        Self { until: Some(time), ..self }
    }

    /// Only those whose id starts with `prefix`.
    pub fn id_prefix(self, prefix: impl AsRef<str>) -> Self {
        Self { id_prefix: Some(prefix.as_ref().to_ascii_lowercase()), ..self }
    }

    /// Whether `listing` passes all but the `query`.
    pub(super) fn matches(&self, listing: &Listing) -> bool {
        #[derive(Default, Deserialize)]
        struct Summary {
            posture: Option<String>,
            status: Option<Status>,
        }
        let Summary { posture, status } = serde_json::from_str(&listing.summary).unwrap_or_default();
        self.labels.iter().all(|(key, value)| listing.labels.get(key) == Some(value))
            && (self.posture.is_none() || self.posture == posture)
            && (self.status.is_none() || self.status == status)
            && self.since.is_none_or(|since| listing.created >= since)
            && self.until.is_none_or(|until| listing.created < until)
            && self.id_prefix.as_ref().is_none_or(|prefix| listing.run.to_string().starts_with(prefix))
    }
}

impl From<Query> for Filter {
    fn from(query: Query) -> Self {
        Self { query, ..Self::default() }
    }
}
