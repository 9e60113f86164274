//! Token counts and money. Sums saturate, so that no figure from a provider can wrap a bill.

use std::cmp::Ordering;
use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A number of tokens. It compares with a plain `u64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tokens(u64);

impl Tokens {
    /// The count as a plain number.
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl From<u64> for Tokens {
    fn from(count: u64) -> Self {
        Self(count)
    }
}

impl From<Tokens> for u64 {
    fn from(tokens: Tokens) -> Self {
        tokens.0
    }
}

impl PartialEq<u64> for Tokens {
    fn eq(&self, other: &u64) -> bool {
        self.0 == *other
    }
}

impl PartialOrd<u64> for Tokens {
    fn partial_cmp(&self, other: &u64) -> Option<Ordering> {
        self.0.partial_cmp(other)
    }
}

impl fmt::Display for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// US dollars, kept and serialised as whole micro-dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cost(u64);

impl Cost {
    /// The nearest whole number of micro-dollars. A negative amount is zero.
    pub fn from_dollars(dollars: f64) -> Self {
        Self((dollars * 1e6).round() as u64)
    }

    /// So many millionths of a dollar.
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    /// The amount in millionths of a dollar.
    pub const fn micros(self) -> u64 {
        self.0
    }
}

/// Why a text is no [`Cost`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected US dollars such as 2.50, with a point for decimals, and no less than 0.000001")]
#[non_exhaustive]
pub struct ParseCostError;

/// Dollars, as in `2.50` or `$2.50`.
impl FromStr for Cost {
    type Err = ParseCostError;

    fn from_str(text: &str) -> Result<Self, ParseCostError> {
        let dollars: f64 = text.trim().trim_start_matches('$').parse().map_err(|_| ParseCostError)?;
        // A limit that rounded to nothing would read as no limit.
        let is_amount = dollars == 0.0 || (1e-6..f64::INFINITY).contains(&dollars);
        is_amount.then(|| Self::from_dollars(dollars)).ok_or(ParseCostError)
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("${}.{:06}", self.0 / 1_000_000, self.0 % 1_000_000))
    }
}

macro_rules! saturating_sums {
    ($($amount:ty),*) => {$(
        impl Add for $amount {
            type Output = Self;

            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl AddAssign for $amount {
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl Sum for $amount {
            fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
                amounts.fold(Self(0), Add::add)
            }
        }
    )*};
}

saturating_sums!(Tokens, Cost);
