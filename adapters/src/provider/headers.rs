//! The headers that a host adds to every request. Their values are secrets.

use std::env;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::ProviderError;
use crate::secrets::REAL_SECRET_BYTES;
use crate::variables::Variables;

/// The headers that describe the request's own bytes.
const RESERVED: [&str; 6] =
    ["host", "connection", "content-type", "content-length", "content-encoding", "transfer-encoding"];

/// A number with no more digits than this is taken for a setting.
const SETTING_DIGITS: usize = 4;

/// A header as it was given.
#[derive(Clone)]
pub(super) struct GivenHeader {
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
    pub(super) fn new(given: &[GivenHeader]) -> Result<Self, ProviderError> {
        let mut headers = Self::default();
        for GivenHeader { name, value, has_variables } in given {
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
            let login = basic_login(value);
            let password = login.as_deref().and_then(|login| Some(login.split_once(':')?.1));
            let parts = parts(value).chain(login.as_deref()).chain(password);
            headers.secrets.extend(parts.chain(variables.secrets.iter().map(|it| it.trim())).map(str::to_owned));
            headers.map.insert(name, sent);
        }
        Ok(headers)
    }

    /// The secrets but for booleans and small numbers, which guard nothing and are ordinary words of an error.
    pub(super) fn to_hide(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(String::as_str).filter(|secret| {
            let is_small_number = secret.len() <= SETTING_DIGITS && secret.bytes().all(|byte| byte.is_ascii_digit());
            !is_small_number && !["true", "false"].iter().any(|word| secret.eq_ignore_ascii_case(word))
        })
    }
}

/// `value`, what follows its scheme, and each long word or field in it, as in `session=…; user=…`.
fn parts(value: &str) -> impl Iterator<Item = &str> {
    let words = value.split([' ', ',', ';', '"']);
    // A field's value can itself hold `=` or `:`.
    let values = words.clone().flat_map(|word| word.split('&')).filter_map(|it| Some(it.split_once(['=', ':'])?.1));
    let pieces = words.clone().flat_map(|word| word.split(['=', ':', '&']));
    let long = words.chain(values).chain(pieces).filter(|part| part.len() >= REAL_SECRET_BYTES);
    long.chain(value.split_once(' ').map(|(_, credentials)| credentials)).chain([value])
}

/// The `user:password` of a `Basic` value.
fn basic_login(value: &str) -> Option<String> {
    let (_, encoded) = value.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    String::from_utf8(STANDARD_NO_PAD.decode(encoded.trim().trim_end_matches('=')).ok()?).ok()
}
