//! Splits a URL into the keys and values that libpq would find in it.
//!
//! A password with an unescaped `@` or `&` has no sure end, so an error quotes nothing that may be a piece of one.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use super::keys;

/// The values of a URL by key, with its user, password, host, port and database under libpq's keys for them.
pub(super) struct Url(BTreeMap<String, Vec<u8>>);

impl Url {
    pub(super) fn parse(url: &str) -> Result<Self, String> {
        let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
        let (credentials, rest) = split_credentials(rest.ok_or("the URL must start with postgres://")?);
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(split_port).unzip();

        let mut url = Self(BTreeMap::new());
        url.set("user", user);
        url.set("password", password);
        url.set("host", &hosts.join(","));
        url.set("port", &ports.join(","));
        url.set("dbname", database);
        let pairs: Vec<_> = query.split('&').filter(|pair| !pair.is_empty()).collect();
        let mut follows_password = false;
        for (place, pair) in pairs.iter().enumerate() {
            let number = place + 1;
            let (key, value) = pair.split_once('=').ok_or(format!("parameter {number} of the URL has no `=`"))?;
            let key = percent_decode_str(key).decode_utf8_lossy();
            if !keys::is_known(&key) {
                let may_be_secret = follows_password || pairs[place..].iter().any(|pair| pair.contains('@'));
                return Err(if may_be_secret {
                    format!("parameter {number} of the URL is unknown; if it is part of a password, percent-encode it")
                } else {
                    format!("the URL has an unknown parameter `{key}`")
                });
            }
            follows_password |= key.ends_with("password");
            url.set(&key, value);
        }
        Ok(url)
    }

    /// The last value of a key counts, and an empty one is none.
    fn set(&mut self, key: &str, encoded: &str) {
        self.0.insert(key.to_owned(), percent_decode_str(encoded).collect());
    }

    pub(super) fn bytes(&self, key: &str) -> Option<&[u8]> {
        self.0.get(key).map(Vec::as_slice).filter(|value| !value.is_empty())
    }

    pub(super) fn get(&self, key: &str) -> Result<Option<&str>, String> {
        self.bytes(key).map(str::from_utf8).transpose().map_err(|_| format!("the URL's `{key}` is not UTF-8"))
    }

    /// The value of `key`, which must be one of `choices`.
    pub(super) fn choice(&self, key: &str, choices: &[&str]) -> Result<Option<&str>, String> {
        match self.get(key)? {
            Some(value) if !choices.contains(&value) => Err(format!("`{key}` must be one of {}", choices.join(", "))),
            value => Ok(value),
        }
    }
}

/// `user:password`, and what follows its `@`. Services hand out both with characters that they should have escaped.
fn split_credentials(text: &str) -> (&str, &str) {
    let Some((before, after)) = text.split_once('@') else { return ("", text) };
    // As in `host/database?user=me@server`.
    let last_pair = before.split_once('?').and_then(|(_, query)| query.rsplit('&').next()?.split_once('='));
    if last_pair.is_some_and(|(key, _)| keys::is_known(key)) {
        return ("", text);
    }
    let end = before.len() + 1 + after.find(['/', '?']).unwrap_or(after.len());
    let at = text[..end].rfind('@').unwrap_or(before.len());
    (&text[..at], &text[at + 1..])
}

fn split_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|server| server.split_once(']')) {
        Some((address, port)) => (address, port.strip_prefix(':').unwrap_or(port)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}
