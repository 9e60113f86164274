//! The headers that a host adds to every request. Their values are secrets.

use std::env;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::ProviderError;
use crate::secrets::REAL_SECRET_BYTES;
use crate::variables::Variables;

/// The headers that describe the request's own bytes.
const RESERVED: [&str; 6] =
    ["host", "connection", "content-type", "content-length", "content-encoding", "transfer-encoding"];

/// A header as it was given.
#[derive(Clone)]
pub(super) struct Given {
    pub(super) name: String,
    pub(super) value: String,
    /// Whether `${VAR}` in the value stands for an environment variable.
    pub(super) has_variables: bool,
}

#[derive(Default)]
pub(super) struct Headers {
    pub(super) map: HeaderMap,
    /// Each value, and each part of one that a server could echo alone.
    pub(super) secrets: Vec<String>,
}

impl Headers {
    /// Checks `given`. Of two with the same name, the later counts.
    pub(super) fn new(given: &[Given]) -> Result<Self, ProviderError> {
        let mut headers = Self::default();
        for Given { name, value, has_variables } in given {
            // A name that is not one may be a whole header with its value, so it is not repeated.
            let name = HeaderName::try_from(name.trim()).map_err(|_| {
                ProviderError::BadHeader("a name must be letters, digits and `-`, with no colon".into())
            })?;
            let bad = |why: &str| ProviderError::BadHeader(format!("`{name}`: {why}"));
            if RESERVED.contains(&name.as_str()) {
                return Err(bad("depute sets it; remove it"));
            }
            let mut variables = Variables::new(&|name| env::var(name).ok());
            let value = if *has_variables { variables.expand(value).map_err(|why| bad(&why))? } else { value.clone() };
            // A value that was read from a file tends to end in a line break.
            let value = value.trim();
            let mut sent =
                HeaderValue::from_str(value).map_err(|_| bad("its value has a line break or a control character"))?;
            sent.set_sensitive(true);
            let words = value.split([' ', ',', ';', '"']).filter(|word| word.len() >= REAL_SECRET_BYTES);
            let credentials = value.split_once(' ').map(|(_, credentials)| credentials);
            let parts = words.chain(credentials).chain(variables.secrets.iter().map(|secret| secret.trim()));
            headers.secrets.extend(parts.chain([value]).map(str::to_owned));
            headers.map.insert(name, sent);
        }
        Ok(headers)
    }
}
