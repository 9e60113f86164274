//! What a posture asks of its model, and what a model says that it cannot do of that.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{ParseChoiceError, Tokens};

/// What a posture asks of its model, besides an output limit and a temperature.
///
/// Each field is set by the method of [`Posture`](crate::posture::Posture) that has its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelSettings {
    /// How much the model is to reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<ReasoningEffort>,
    /// The share of probability that tokens are sampled from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f64>,
    /// Texts at which the model is to stop.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stop: Vec<String>,
    /// Fields to add to the body of each request.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub extra_body: Map<String, Value>,
    /// The model's context window. depute applies it, so a model need not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_window: Option<Tokens>,
}

impl ModelSettings {
    /// The names of the settings that are set, and that only a model can apply.
    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        let settings = [
            ("reasoning_effort", self.reasoning_effort.is_some()),
            ("top_p", self.top_p.is_some()),
            ("stop", !self.stop.is_empty()),
            ("extra_body", !self.extra_body.is_empty()),
        ];
        settings.into_iter().filter_map(|(name, is_set)| is_set.then_some(name))
    }

    /// The bytes of `extra_body`, any of which a server may put into the prompt.
    #[doc(hidden)]
    pub fn extra_bytes(&self) -> usize {
        self.extra_body.iter().map(|(field, value)| field.len() + value.to_string().len()).sum()
    }

    /// What is out of its range, whatever the model.
    #[doc(hidden)]
    pub fn fault(&self) -> Option<&'static str> {
        if self.top_p.is_some_and(|top_p| !(0.0..=1.0).contains(&top_p)) {
            Some("`top_p` must be a number from 0 to 1, such as 0.9")
        } else if self.stop.iter().any(String::is_empty) {
            Some("`stop` has an empty text, at which every reply would stop; remove it")
        } else if self.context_window == Some(Tokens::default()) {
            Some("`context_window` is 0, so no request could fit; give the model's window in tokens")
        } else {
            None
        }
    }
}

/// How much a model is to reason. An API that lacks a level gets its nearest, with a warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
#[non_exhaustive]
pub enum ReasoningEffort {
    /// `none`: not at all.
    None,
    /// `minimal`
    Minimal,
    /// `low`
    Low,
    /// `medium`
    Medium,
    /// `high`
    High,
    /// `xhigh`
    XHigh,
    /// `max`
    Max,
}

impl ReasoningEffort {
    fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::XHigh => "xhigh",
            Self::Max => "max",
        }
    }
}

impl fmt::Display for ReasoningEffort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A level's name, in any letter case.
impl FromStr for ReasoningEffort {
    type Err = ParseChoiceError;

    fn from_str(text: &str) -> Result<Self, ParseChoiceError> {
        let levels = [Self::None, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::XHigh, Self::Max];
        levels
            .into_iter()
            .find(|level| level.name().eq_ignore_ascii_case(text.trim()))
            .ok_or(ParseChoiceError("one of none, minimal, low, medium, high, xhigh and max"))
    }
}

impl TryFrom<String> for ReasoningEffort {
    type Error = ParseChoiceError;

    fn try_from(text: String) -> Result<Self, ParseChoiceError> {
        text.parse()
    }
}

/// What a user must be told about a model with some [`ModelSettings`], before a run starts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Caveat {
    /// A setting cannot be applied, and the answers would be wrong without it. The run is refused.
    Unsupported(String),
    /// A setting is left out or changed, which does no harm. It is a warning.
    Adjusted(String),
    /// A setting has the provider bill for work that nothing bounds. The run is refused if the host has
    /// set a limit on tokens or cost, or is strict. Otherwise it is a warning.
    Unbounded(String),
    /// The provider is known to bill past what is held. The run is refused if the host is strict, and it
    /// is a warning if the host has set a limit on tokens or cost.
    Overruns(String),
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Unsupported(why) | Self::Adjusted(why) | Self::Unbounded(why) | Self::Overruns(why)) = self;
        f.write_str(why)
    }
}
