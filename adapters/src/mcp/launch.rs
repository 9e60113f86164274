//! An entry with its variables expanded. It holds secrets, so it can be neither printed nor serialized.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};

use super::config::{Entry, Text};
use super::process::Program;
use super::{ConfigError, arguments};
use crate::secrets::{REAL_SECRET_BYTES, Secrets};
use crate::variables::{Variables, WORKSPACE};

pub(super) struct Launch {
    pub(super) name: String,
    pub(super) target: Target,
    pub(super) secrets: Secrets,
    pub(super) startup: Duration,
    pub(super) silence: Duration,
    pub(super) call: Duration,
}

pub(super) enum Target {
    Stdio(Program),
    Http(Url, HashMap<HeaderName, HeaderValue>),
}

impl Launch {
    pub(super) fn new(name: &str, entry: &Entry, lookup: &dyn Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        let workspace = entry.workspace.as_deref().or(entry.folder.as_deref()).unwrap_or(Path::new("."));
        let lookup = |name: &str| match lookup(name) {
            None if name == WORKSPACE => std::path::absolute(workspace).ok().map(|it| it.display().to_string()),
            value => value,
        };
        let mut variables = Variables::new(&lookup);
        let target = match (&entry.command, &entry.url) {
            (Some(command), None) => stdio(command, entry, &mut variables),
            (None, Some(url)) => http(url, entry, &mut variables),
            _ => Err("give it either a `command` or a `url`".to_owned()),
        };
        let seconds = |set: Option<NonZeroU32>, default| Duration::from_secs(set.map_or(default, |it| it.get().into()));
        Ok(Self {
            name: name.to_owned(),
            target: target.map_err(|why| ConfigError::Entry { server: name.to_owned(), why })?,
            // Line by line, because the end of a server's stderr may start in the middle of a private key.
            secrets: Secrets::new(variables.secrets.iter().flat_map(|it| it.lines()).map(|it| it.trim().to_owned())),
            startup: seconds(entry.startup_seconds, 60),
            silence: seconds(entry.silence_seconds, 60),
            call: seconds(entry.call_seconds, 600),
        })
    }
}

fn stdio(command: &str, entry: &Entry, variables: &mut Variables<'_>) -> Result<Target, String> {
    let args: Vec<_> = entry.args.iter().flatten().map(|arg| variables.expand(&arg.0)).collect::<Result<_, _>>()?;
    variables.secrets.extend(arguments::keys(&args));
    let cwd = entry.cwd.as_deref().map(|cwd| variables.expand(cwd)).transpose()?;
    let below = |folder: &PathBuf| folder.join(cwd.as_deref().unwrap_or_default()).display().to_string();
    Ok(Target::Stdio(Program {
        // Arguments that were put here by mistake may hold a key.
        shown: command.split_once(' ').map_or(command.to_owned(), |(program, _)| format!("{program} …")),
        command: variables.expand(command)?,
        args,
        env: credentials(entry.env.as_ref(), variables)?,
        cwd: entry.folder.as_ref().map(below).or(cwd),
    }))
}

fn http(url: &str, entry: &Entry, variables: &mut Variables<'_>) -> Result<Target, String> {
    let url = Url::parse(&variables.expand(url)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("its `url` is not one that starts with http:// or https://")?;
    variables.secrets.extend(arguments::in_url(&url).chain([url.as_str()]).map(str::to_owned));

    let headers = credentials(entry.headers.as_ref(), variables)?.into_iter().map(|(name, value)| {
        match (HeaderName::try_from(&name), HeaderValue::try_from(value.trim())) {
            (Ok(name), Ok(mut value)) => {
                value.set_sensitive(true);
                Ok((name, value))
            }
            _ => Err(format!("the header `{}` has a character that HTTP forbids", name.escape_debug())),
        }
    });
    Ok(Target::Http(url, headers.collect::<Result<_, _>>()?))
}

/// Expands the places where people also write keys out, and counts their long words as secrets.
fn credentials(
    pairs: Option<&BTreeMap<String, Text>>,
    variables: &mut Variables<'_>,
) -> Result<Vec<(String, String)>, String> {
    let pairs = pairs.into_iter().flatten().map(|(name, Text(value))| {
        let written_out = value.split_whitespace().filter(|word| word.len() >= REAL_SECRET_BYTES);
        variables.secrets.extend(written_out.map(str::to_owned));
        Ok((name.clone(), variables.expand(value)?))
    });
    pairs.collect()
}
