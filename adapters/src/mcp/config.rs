//! The `mcpServers` file as it is written. Nothing here is expanded, so it can be stored.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use depute_messages::Cost;
use depute_messages::tool::Effect;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::ConfigError;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// A list of MCP servers, in the `{"mcpServers": {…}}` form that other clients read.
///
/// Each `${VAR}` stays as it is written, so what this serializes to has no secret that the file did not have.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(expecting = "an object with the key `mcpServers`")]
pub struct Config {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with a `command` or a `url`")]
pub(super) struct Entry {
    #[serde(rename = "type", alias = "transport", alias = "transportType")]
    kind: Option<String>,
    disabled: Option<bool>,
    enabled: Option<bool>,
    pub(super) command: Option<String>,
    pub(super) args: Option<Vec<Text>>,
    pub(super) env: Option<BTreeMap<String, Text>>,
    pub(super) cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub(super) url: Option<String>,
    pub(super) headers: Option<BTreeMap<String, Text>>,
    pub(super) include_tools: Option<Vec<String>>,
    #[serde(alias = "disabledTools")]
    pub(super) exclude_tools: Option<Vec<String>>,
    pub(super) effects: Option<BTreeMap<String, Effect>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) prices: Option<BTreeMap<String, Dollars>>,
    pub(super) startup_seconds: Option<NonZeroU32>,
    pub(super) silence_seconds: Option<NonZeroU32>,
    pub(super) call_seconds: Option<NonZeroU32>,
    /// What stands for the current folder.
    #[serde(skip)]
    pub(super) folder: Option<PathBuf>,
    /// What stands for `${workspaceFolder}`.
    #[serde(skip)]
    pub(super) workspace: Option<PathBuf>,
    #[serde(flatten, skip_serializing)]
    pub(super) unknown: BTreeMap<String, IgnoredAny>,
}

/// A string, which people also write as a bare number or boolean.
#[derive(Clone, Serialize)]
pub(super) struct Text(pub(super) String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        match Value::deserialize(value)? {
            Value::String(text) => Ok(Self(text)),
            bare @ (Value::Number(_) | Value::Bool(_)) => Ok(Self(bare.to_string())),
            _ => Err(D::Error::custom("expected a string")),
        }
    }
}

/// An amount of US dollars, as a number or a string.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Text", into = "Text")]
pub(super) struct Dollars(pub(super) Cost);

impl TryFrom<Text> for Dollars {
    type Error = depute_messages::ParseCostError;

    fn try_from(text: Text) -> Result<Self, Self::Error> {
        text.0.parse().map(Self)
    }
}

impl From<Dollars> for Text {
    fn from(dollars: Dollars) -> Self {
        Self(dollars.0.to_string())
    }
}

impl Config {
    /// Reads a file of at most 1 MiB. It may have comments and trailing commas.
    pub fn load(file: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let file = file.as_ref();
        read(file).and_then(parse).map_err(|why| ConfigError::File { file: file.to_owned(), why })
    }

    /// Starts each server as if `folder` were the current one, so that its relative paths lead where they did there.
    #[must_use]
    pub fn started_in(mut self, folder: impl AsRef<Path>) -> Self {
        self.servers.values_mut().for_each(|entry| entry.folder = Some(folder.as_ref().to_owned()));
        self
    }

    /// Makes `${workspaceFolder}` stand for `folder` (default: the current one).
    #[must_use]
    pub fn workspace(mut self, folder: impl AsRef<Path>) -> Self {
        self.servers.values_mut().for_each(|entry| entry.workspace = Some(folder.as_ref().to_owned()));
        self
    }

    /// Adds the servers of `later`, each in place of any of the same name.
    #[must_use]
    pub fn merge(mut self, later: Self) -> Self {
        self.servers.extend(later.servers);
        self
    }

    pub(super) fn enabled(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let entries = self.servers.iter().map(|(name, entry)| (name.as_str(), entry));
        entries.filter(|(_, entry)| entry.disabled != Some(true) && entry.enabled != Some(false))
    }
}

/// Shows only names, since a file may have a key written out.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("servers", &self.servers.keys()).finish_non_exhaustive()
    }
}

impl Entry {
    /// Why its transport cannot be used, if so.
    pub(super) fn unsupported(&self) -> Option<String> {
        let kind = self.kind.as_deref()?;
        let plain = kind.to_lowercase().replace(['-', '_', ' '], "");
        (!["stdio", "http", "streamablehttp"].contains(&&*plain)).then(|| {
            format!("its type `{}` is not supported; use `stdio`, or `http` for streamable HTTP", kind.escape_debug())
        })
    }
}

fn read(file: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    match read.map_err(|error| format!("cannot read it as a list of MCP servers: {error}"))? as u64 {
        ..=MAX_FILE_BYTES => String::from_utf8(bytes).map_err(|_| "it is not UTF-8; save it as UTF-8".to_owned()),
        _ => Err("it is over 1 MiB".to_owned()),
    }
}

fn parse(mut text: String) -> Result<Config, String> {
    // What it cannot strip is not JSON either, and the parser says where.
    let _ = json_strip_comments::strip(&mut text);
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        let message = error.to_string().replace("a nonzero u32", "a whole number of seconds from 1 up");
        match message.rsplit_once(", expected ") {
            // The parser quotes a misplaced string, which may be a key.
            Some((found, expected)) if found.contains(": string \"") => format!("expected {expected}"),
            _ if error.is_data() => message,
            _ => format!("not valid JSON: {message}"),
        }
    })
}
