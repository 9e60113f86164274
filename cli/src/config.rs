//! `depute.yaml`, and how flags override it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use depute::Budget;
use depute::postures::Loader;
use serde::{Deserialize, Deserializer, Serialize};
use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter};

use crate::exit::SetupError;
use crate::flags::{self, Settings, Writes};
use crate::journal::Place;
use crate::models::provider_of;
use crate::pools::NatsSettings;
use crate::sections::{Dollars, Names, Rates, Role, Schema, Server};

const DEFAULT_FILE: &str = "depute.yaml";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The settings of a run. What is `None` is left to its default.
///
/// The journal keeps what this serialises to, so a field that may hold a secret must be skipped.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) model: Option<String>,
    /// Moved into `providers` once the flags are known.
    base_url: Option<String>,
    #[serde(default, deserialize_with = "empty_if_null")]
    pub(crate) roles: BTreeMap<String, Role>,
    #[serde(default, deserialize_with = "empty_if_null")]
    pub(crate) prices: BTreeMap<String, Rates>,
    #[serde(default, deserialize_with = "empty_if_null")]
    pub(crate) providers: BTreeMap<String, Server>,
    #[serde(default, deserialize_with = "empty_if_null")]
    pub(crate) schemas: BTreeMap<String, Schema>,
    #[serde(default, deserialize_with = "empty_if_null")]
    tool_aliases: BTreeMap<String, Names>,
    pub(crate) posture: Option<String>,
    pub(crate) scan_dirs: Option<Vec<PathBuf>>,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) writes: Option<Writes>,
    pub(crate) mcp_config: Option<PathBuf>,
    /// Where those servers start, if not in the current folder.
    #[serde(skip)]
    pub(crate) mcp_folder: Option<PathBuf>,
    #[serde(skip_serializing)]
    journal: Option<PathBuf>,
    max_tokens: Option<u64>,
    max_cost: Option<Dollars>,
    max_delegations: Option<u64>,
    timeout: Option<Time>,
    pub(crate) max_depth: Option<u32>,
    pub(crate) max_concurrency: Option<usize>,
    pub(crate) cache: Option<bool>,
    pub(crate) cache_size: Option<usize>,
    pub(crate) strict: Option<bool>,
    #[serde(default, deserialize_with = "empty_if_null", skip_serializing_if = "NatsSettings::is_unset")]
    pub(crate) nats: NatsSettings,
    #[serde(skip)]
    pub(crate) part: Part,
    pub(crate) debounce_ms: Option<u64>,
}

/// Whom the process works for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Part {
    /// Whoever started it.
    #[default]
    Host,
    /// The MCP client on stdin.
    Server,
    /// The hosts of runs on other machines.
    Worker,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Time(pub(crate) Duration);

impl TryFrom<String> for Time {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        flags::duration(&text).map(Self)
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        humantime::format_duration(time.0).to_string()
    }
}

impl Config {
    /// The file that `flags` name, or the default one, with `flags` laid over it.
    pub(crate) fn resolve(flags: &Settings) -> Result<Self, SetupError> {
        let file = Self::load(flags.config.as_deref())?;
        match file.needs_trust(flags).filter(|_| flags.config.is_none()) {
            Some(setting) => Err(untrusted(setting)),
            None => file.under(flags),
        }
    }

    /// The journal that the file names. It gets every transcript, so a file that was only found may name none.
    pub(crate) fn journal(named: Option<&Path>) -> Result<Option<PathBuf>, SetupError> {
        match (named, Self::load(named).map(|file| file.journal)) {
            (Some(_), journal) => journal,
            (None, Ok(Some(_))) => Err(untrusted("journal")),
            // What else is wrong with it concerns only a command that reads the rest.
            (None, _) => Ok(None),
        }
    }

    fn load(named: Option<&Path>) -> Result<Self, SetupError> {
        let path = named.unwrap_or(Path::new(DEFAULT_FILE));
        match read(path) {
            Ok(bytes) => Self::parse(path, &bytes),
            Err(error) if error.kind() == ErrorKind::NotFound && named.is_none() => Ok(Self::default()),
            Err(error) => {
                let message = format!("cannot read it as a configuration file: {error}");
                Err(SetupError::InFile { place: path.display().to_string(), message })
            }
        }
    }

    /// These settings, with `flags` laid over them.
    pub(crate) fn under(self, flags: &Settings) -> Result<Self, SetupError> {
        let mut file = self;
        // Each URL stays with the provider that it was given for, whichever model the other source names.
        let model = flags.model.clone().or(file.model.clone());
        let filed_url = file.base_url.take().filter(|_| flags.base_url.is_none());
        for (url, model) in
            [(filed_url, file.model.as_ref().or(model.as_ref())), (flags.base_url.clone(), model.as_ref())]
        {
            if url.is_some() {
                let provider = provider_of(model.ok_or(SetupError::UrlWithoutModel)?);
                file.providers.entry(provider.to_owned()).or_default().base_url = url;
            }
        }
        Ok(Self {
            model,
            posture: flags.posture.clone().or(file.posture),
            scan_dirs: Some(flags.postures.clone()).filter(|folders| !folders.is_empty()).or(file.scan_dirs),
            workspace: flags.workspace.clone().or(file.workspace),
            writes: flags.writes.or(file.writes),
            mcp_config: flags.mcp_config.clone().or(file.mcp_config),
            nats: flags.nats.clone().or(file.nats),
            mcp_folder: file.mcp_folder.filter(|_| flags.mcp_config.is_none()),
            max_depth: flags.max_depth.or(file.max_depth),
            max_tokens: flags.max_tokens.or(file.max_tokens),
            max_cost: flags.max_cost.map(Dollars).or(file.max_cost),
            max_delegations: flags.max_delegations.or(file.max_delegations),
            timeout: flags.timeout.map(Time).or(file.timeout),
            max_concurrency: flags.max_concurrency.or(file.max_concurrency),
            ..file
        })
    }

    /// A setting that would let a file from somebody's checkout send a key elsewhere, allow writes or start a process.
    fn needs_trust(&self, flags: &Settings) -> Option<&'static str> {
        let servers = || self.providers.values();
        let settings = [
            ("base_url", self.base_url.is_some() && flags.base_url.is_none()),
            ("base_url", servers().any(|server| server.base_url.is_some())),
            ("api_key_env", servers().any(|server| server.api_key_env.is_some())),
            ("writes: allow", self.writes == Some(Writes::Allow) && flags.writes.is_none()),
            ("nats", !self.nats.is_unset() && flags.nats.is_unset()),
            ("mcp_config", self.mcp_config.is_some() && flags.mcp_config.is_none()),
        ];
        settings.into_iter().find_map(|(setting, is_set)| is_set.then_some(setting))
    }

    pub(crate) fn loader(&self) -> Loader {
        let pairs = self.tool_aliases.iter().flat_map(|(from, names)| names.all().iter().map(move |to| (from, to)));
        pairs.fold(Loader::new(), |loader, (from, to)| loader.alias(from, to))
    }

    pub(crate) fn budget(&self) -> Budget {
        let mut budget = Budget::new();
        budget.tokens = self.max_tokens.map(Into::into);
        budget.cost = self.max_cost.map(|limit| limit.0);
        budget.delegations = self.max_delegations;
        budget.timeout = self.timeout.map(|time| time.0);
        budget
    }

    fn parse(path: &Path, bytes: &[u8]) -> Result<Self, SetupError> {
        let parsed: Option<Self> = serde_saphyr::from_reader(bytes).map_err(|error| {
            let line = error.location().map(|location| format!(":{}", location.line())).unwrap_or_default();
            SetupError::InFile { place: format!("{}{line}", path.display()), message: explain(error.original_error()) }
        })?;
        let mut config = parsed.unwrap_or_default();
        // In a file, a limit of 0 is unset.
        config.max_tokens.take_if(|limit| *limit == 0);
        config.max_cost.take_if(|limit| limit.0.micros() == 0);
        config.max_delegations.take_if(|limit| *limit == 0);
        config.timeout.take_if(|limit| limit.0.is_zero());
        config.max_concurrency.take_if(|limit| *limit == 0);
        let folder = path.parent().unwrap_or(Path::new(""));
        let schema_files = config.schemas.values_mut().filter_map(|schema| match schema {
            Schema::File(path) => Some(path),
            Schema::InPlace(_) => None,
        });
        let folders = config.scan_dirs.iter_mut().flatten().chain(&mut config.workspace);
        let journal = config.journal.as_mut().filter(|journal| !Place::is_address(journal));
        for given in folders.chain(&mut config.mcp_config).chain(journal).chain(schema_files).chain(config.nats.files())
        {
            *given = match (given.strip_prefix("~"), std::env::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => folder.join(&given),
            };
        }
        Ok(config)
    }
}

fn untrusted(setting: &str) -> SetupError {
    let message = format!("it sets `{setting}`; if you trust it, pass --config {DEFAULT_FILE}");
    SetupError::InFile { place: DEFAULT_FILE.to_owned(), message }
}

fn empty_if_null<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(section: D) -> Result<T, D::Error> {
    Option::deserialize(section).map(Option::unwrap_or_default)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES { Err(io::Error::other("it is over 1 MiB")) } else { Ok(bytes) }
}

fn explain(error: &Error) -> String {
    let plain = UserMessageFormatter.format_message(error);
    match error {
        Error::SerdeUnknownField { field, expected, .. } => {
            format!("unknown key `{field}`; remove it, or use one of: {}", expected.join(", "))
        }
        Error::InvalidScalar { ty: "boolean", .. } => "expected true or false".into(),
        Error::InvalidScalar { .. } => "expected a whole number such as 5000, without quotes".into(),
        Error::Unexpected { expected: "mapping start", .. } => {
            "expected lines of `key: value`, with a plain space after each colon".into()
        }
        Error::Unexpected { expected: "sequence start", .. } => "expected a list, as in [one, two]".into(),
        Error::Unexpected { expected: "string scalar", .. } => {
            "expected one value, such as `model: openai:NAME`".into()
        }
        Error::ExternalMessage { .. } => format!("not valid YAML: {plain}; indent with spaces, and quote odd values"),
        Error::IOError { .. } => format!("{plain}; save the file as UTF-8"),
        _ => plain.into_owned(),
    }
}
