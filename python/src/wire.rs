//! Values as Python sends and gets them.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use depute::inbox::UserMessage;
use depute::{Attachment, Budget, Cost, Delegation, Funds, RunId, SessionId, Task};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::failure::{Failure, Result};

pub(crate) fn read<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json)).map_err(|error| {
        // The line and the column in the JSON would mean nothing to the user.
        let why = error.inner().to_string();
        Failure::config(format_args!("{}: {}", error.path(), why.split(" at line ").next().unwrap_or_default()))
    })
}

pub(crate) fn write(value: impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(&value)?)
}

/// Calls the builder's `method` with the value of an option that is set.
macro_rules! set {
    ($builder:ident: $($method:ident($value:expr)),* $(,)?) => {$(
        if let Some(value) = $value {
            $builder = $builder.$method(value);
        }
    )*};
}
pub(crate) use set;

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Seconds(pub(crate) Duration);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> std::result::Result<Self, Self::Error> {
        Duration::try_from_secs_f64(seconds).map(Self).or(Err("a length of time cannot be negative"))
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Dollars(pub(crate) Cost);

impl TryFrom<String> for Dollars {
    type Error = depute::ParseCostError;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

/// A run's id, or the name from which that follows.
#[derive(Deserialize)]
pub(crate) struct RunName(pub(crate) String);

impl RunName {
    pub(crate) fn id(&self) -> RunId {
        self.0.parse().unwrap_or_else(|_| RunId::from_key(&self.0))
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) struct Limits {
    pub(crate) tokens: Option<u64>,
    pub(crate) cost: Option<Dollars>,
    tool_calls: Option<u64>,
    delegations: Option<u64>,
    turns: Option<u32>,
    timeout: Option<Seconds>,
}

impl From<Limits> for Budget {
    fn from(limits: Limits) -> Self {
        let mut budget = Self::new();
        (budget.tokens, budget.cost) = (limits.tokens.map(Into::into), limits.cost.map(|it| it.0));
        (budget.tool_calls, budget.delegations, budget.turns) = (limits.tool_calls, limits.delegations, limits.turns);
        budget.timeout = limits.timeout.map(|it| it.0);
        budget
    }
}

impl From<Limits> for Funds {
    fn from(Limits { tokens, cost, .. }: Limits) -> Self {
        Self::new(tokens.unwrap_or_default().into(), cost.map(|it| it.0).unwrap_or_default())
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct File(pub(crate) Attachment);

impl TryFrom<String> for File {
    type Error = Box<dyn std::error::Error>;

    fn try_from(base64: String) -> std::result::Result<Self, Self::Error> {
        Ok(Self(Attachment::new(BASE64_STANDARD.decode(base64)?)?))
    }
}

#[derive(Deserialize)]
pub(crate) struct TaskSpec {
    text: String,
    context: Option<Value>,
    attachments: Vec<File>,
}

impl From<TaskSpec> for Task {
    fn from(TaskSpec { text, context, attachments }: TaskSpec) -> Self {
        let mut task = attachments.into_iter().fold(Self::from(text), |task, file| task.attach(file.0));
        task.context = context;
        task
    }
}

#[derive(Deserialize)]
pub(crate) struct DelegationSpec {
    posture: String,
    task: TaskSpec,
    budget: Option<Limits>,
}

impl From<DelegationSpec> for Delegation {
    fn from(DelegationSpec { posture, task, budget }: DelegationSpec) -> Self {
        Self::new(posture, task).budget(budget.unwrap_or_default().into())
    }
}

#[derive(Deserialize)]
pub(crate) struct MessageSpec {
    text: String,
    attachments: Vec<File>,
    session: Option<SessionId>,
    withdraw: bool,
}

impl From<MessageSpec> for UserMessage {
    fn from(MessageSpec { text, attachments, session, withdraw }: MessageSpec) -> Self {
        let mut message = attachments.into_iter().fold(Self::new(text), |message, file| message.attach(file.0));
        (message.session, message.withdraws) = (session, withdraw);
        message
    }
}
