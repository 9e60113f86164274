//! Errors, as the exceptions that they become.

use std::fmt::Display;

use depute::StartError;
use pyo3::prelude::*;

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    /// The name of a class in `depute._errors`.
    class: &'static str,
    message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub(crate) fn new(class: &'static str, message: impl Display) -> Self {
        Self { class, message: message.to_string() }
    }

    pub(crate) fn config(message: impl Display) -> Self {
        Self::new("ConfigError", message)
    }

    pub(crate) fn other(message: impl Display) -> Self {
        Self::new("DeputeError", message)
    }
}

macro_rules! classes {
    ($($error:ty => $class:literal),* $(,)?) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::new($class, error)
            }
        }
    )*};
}

classes! {
    depute::BuildError => "ConfigError",
    depute::CommandsError => "ConfigError",
    depute::ProviderError => "ConfigError",
    depute::mcp::ConfigError => "ConfigError",
    depute::postures::LoadError => "ConfigError",
    depute::pools::PoolError => "DeputeError",
    depute::Refusal => "RefusedError",
    depute::SpendError => "RefusedError",
    depute::journal::StoreError => "JournalError",
    depute::inbox::InboxError => "InboxError",
    serde_json::Error => "ConfigError",
}

impl From<StartError> for Failure {
    fn from(error: StartError) -> Self {
        match error {
            StartError::Store(error) => error.into(),
            StartError::Overloaded { .. } => Self::new("OverloadedError", error),
            _ => Self::new("StartError", error),
        }
    }
}

impl From<Failure> for PyErr {
    fn from(Failure { class, message }: Failure) -> Self {
        Python::attach(|python| {
            let made = python.import("depute._errors").and_then(|errors| errors.call_method1(class, (message,)));
            made.map_or_else(|error| error, Self::from_value)
        })
    }
}
