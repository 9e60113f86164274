//! The ids of runs and sessions, and the version of a posture.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

/// Identifies one run: a root and all that it delegates. It is shown, and parsed, as a UUID.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(Uuid);

/// Identifies one session. It stays the same when the session is restarted or resumed.
///
/// It is 16 hex digits, because models read it and every digit is paid for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(u64);

/// A hash of all of a posture's fields, shown as 16 hex digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct PostureVersion(pub(crate) u64);

/// Why a text is no id.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}")]
pub struct ParseIdError(pub(crate) &'static str);

impl RunId {
    /// An id that no other run has.
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }

    /// The id that always follows from `key`, such as a tenant's name and a request's idempotency key.
    pub fn from_key(key: impl AsRef<[u8]>) -> Self {
        let digest = Sha256::digest(key);
        Self(uuid::Builder::from_custom_bytes(std::array::from_fn(|index| digest[index])).into_uuid())
    }
}

impl SessionId {
    #[doc(hidden)]
    pub fn random() -> Self {
        let (high, low) = Uuid::new_v4().as_u64_pair();
        Self(high ^ low)
    }
}

pub(crate) fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

/// Shows, parses and serialises an id as text.
macro_rules! written_as {
    ($id:ty, |$value:ident, $f:ident| $write:expr, $parse:expr, $expected:literal) => {
        impl std::fmt::Display for $id {
            fn fmt(&self, $f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $value = self.0;
                $write
            }
        }

        impl std::fmt::Debug for $id {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }

        impl std::str::FromStr for $id {
            type Err = crate::ParseIdError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $parse(text.trim()).map(Self).ok_or(crate::ParseIdError($expected))
            }
        }

        impl serde::Serialize for $id {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $id {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use written_as;

written_as!(RunId, |id, f| write!(f, "{id}"), |text| Uuid::parse_str(text).ok(), "a run's id, which is a UUID");
written_as!(SessionId, |id, f| write!(f, "{id:016x}"), hex, "a session's id, which is 16 hex digits");
written_as!(PostureVersion, |hash, f| write!(f, "{hash:016x}"), hex, "a version, which is 16 hex digits");

/// Names a call by its place in its session, since a provider's ids may be empty or repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CallKey {
    /// The turn that asked for it.
    pub turn: u32,
    /// Its place in that turn.
    pub index: u32,
}

impl CallKey {
    /// The key of the host's call of this number on a run in progress. Journals store it as the last possible turn.
    pub fn of_host(index: u32) -> Self {
        Self { turn: u32::MAX, index }
    }

    /// Whether the host made the call, and not a model.
    pub fn is_hosts(self) -> bool {
        self == Self::of_host(self.index)
    }

    /// The name of this call among all calls of all runs.
    pub fn among_all(self, run: RunId, session: SessionId) -> String {
        format!("{run}-{session}-{}-{}", self.turn, self.index)
    }
}
