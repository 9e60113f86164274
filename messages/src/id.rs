//! The ids of runs and sessions, and the version of a posture.

use std::fmt;

use serde::{Serialize, Serializer};
use uuid::Uuid;

/// Identifies one run: a root and all that it delegates.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(Uuid);

/// Identifies one session. It stays the same when the session is restarted.
///
/// It is 16 hex digits, because models read it and every digit is paid for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(u64);

/// A hash of all of a posture's fields, shown as 16 hex digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct PostureVersion(pub(crate) u64);

impl RunId {
    #[doc(hidden)]
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }
}

impl SessionId {
    #[doc(hidden)]
    pub fn random() -> Self {
        let (high, low) = Uuid::new_v4().as_u64_pair();
        Self(high ^ low)
    }
}

macro_rules! shown_as {
    ($id:ty, $format:literal) => {
        impl fmt::Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $format, self.0)
            }
        }

        impl fmt::Debug for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Serialize for $id {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

shown_as!(RunId, "{}");
shown_as!(SessionId, "{:016x}");
shown_as!(PostureVersion, "{:016x}");
