//! The settings of a run, and how flags override them.

mod file;
mod sections;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use depute::inbox::ItemKind;
use depute::postures::Loader;
use depute::{Budget, ClosingAnswer, ProblemKind, ReasoningEffort};
use serde::{Deserialize, Deserializer, Serialize};

pub(crate) use self::file::is_address;
use self::sections::{Dollars, Files, Names, Rates, Role, Sandbox, one_or_more};
pub(crate) use self::sections::{Instructions, Schema, Server};
use crate::exit::SetupError;
use crate::flags::{CommandMode, OutputFlags, Settings, Switch, Writes, problem_kind};
use crate::nats::NatsSettings;
use crate::time::Time;

const DEFAULT_PATIENCE: Duration = Duration::from_secs(5 * 60);

/// The settings of a run. What is `None` is left to its default.
///
/// The journal keeps what this serialises to, so a field that may hold a secret must be skipped.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) model: Option<String>,
    /// Moved into `providers` once the flags are known.
    base_url: Option<String>,
    pub(crate) max_output_tokens: Option<u64>,
    pub(crate) reasoning_effort: Option<ReasoningEffort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) compaction: Option<Switch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) working_size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) closing_answer: Option<ClosingAnswer>,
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
    pub(crate) commands: Option<CommandMode>,
    #[serde(default, deserialize_with = "empty_if_null", skip_serializing_if = "Sandbox::is_unset")]
    pub(crate) sandbox: Sandbox,
    #[serde(default, deserialize_with = "one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub(crate) allow: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub(crate) deny: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub(crate) instructions: Vec<Instructions>,
    #[serde(default)]
    pub(crate) mcp_config: Files,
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
    pub(crate) retries: Option<u32>,
    patience: Option<Time>,
    drain: Option<Time>,
    #[serde(default, deserialize_with = "kinds", skip_serializing_if = "Vec::is_empty")]
    pub(crate) pause_on: Vec<ItemKind>,
    pub(crate) item_expiry: Option<Time>,
    pub(crate) cache: Option<bool>,
    pub(crate) cache_size: Option<usize>,
    pub(crate) strict: Option<bool>,
    #[serde(default, deserialize_with = "empty_if_null", skip_serializing_if = "NatsSettings::is_unset")]
    pub(crate) nats: NatsSettings,
    #[serde(skip)]
    pub(crate) mode: Mode,
    pub(crate) debounce_ms: Option<u64>,
    pub(crate) output_schema: Option<Schema>,
    #[serde(default, deserialize_with = "problem_kinds", skip_serializing_if = "Vec::is_empty")]
    pub(crate) fail_on: Vec<ProblemKind>,
    /// The journal keeps these beside the run.
    #[serde(default, deserialize_with = "empty_if_null", skip_serializing)]
    pub(crate) labels: BTreeMap<String, String>,
}

/// Whom the process works for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Whoever started it.
    #[default]
    Host,
    /// The MCP client on stdin.
    Server,
    /// The hosts of runs on other machines.
    Worker,
}

impl Config {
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
        // Rules add up, so that a flag cannot drop a denial of the file's.
        for (rules, more) in [(&mut file.allow, &flags.allow), (&mut file.deny, &flags.deny)] {
            rules.extend(more.iter().cloned());
            rules.sort();
            rules.dedup();
        }
        if !flags.instructions.is_empty() {
            file.instructions = flags.instructions.iter().cloned().map(Instructions::File).collect();
        }
        Ok(Self {
            model,
            commands: flags.commands.or(file.commands),
            max_output_tokens: flags.max_output_tokens.or(file.max_output_tokens),
            reasoning_effort: flags.reasoning_effort.or(file.reasoning_effort),
            compaction: flags.compaction.or(file.compaction),
            working_size: flags.working_size.or(file.working_size),
            closing_answer: flags.closing_answer.or(file.closing_answer),
            posture: flags.posture.clone().or(file.posture),
            scan_dirs: Some(flags.postures.clone()).filter(|folders| !folders.is_empty()).or(file.scan_dirs),
            workspace: flags.workspace.clone().or(file.workspace),
            writes: flags.writes.or(file.writes),
            mcp_config: if flags.mcp_config.is_empty() { file.mcp_config } else { Files(flags.mcp_config.clone()) },
            nats: flags.nats.clone().or(file.nats),
            mcp_folder: file.mcp_folder.filter(|_| flags.mcp_config.is_empty()),
            max_depth: flags.max_depth.or(file.max_depth),
            max_tokens: flags.max_tokens.or(file.max_tokens),
            max_cost: flags.max_cost.map(Dollars).or(file.max_cost),
            max_delegations: flags.max_delegations.or(file.max_delegations),
            timeout: flags.timeout.map(Time).or(file.timeout),
            max_concurrency: flags.max_concurrency.or(file.max_concurrency),
            patience: flags.patience.map(Time).or(file.patience),
            pause_on: if flags.pause_on.is_empty() { file.pause_on } else { flags.pause_on.clone() },
            item_expiry: flags.item_expiry.map(Time).or(file.item_expiry),
            drain: flags.drain.map(Time).or(file.drain),
            ..file
        })
    }

    /// Lays the flags that only `run` and `map` have over these settings.
    pub(crate) fn set_contract(&mut self, output_schema: Option<PathBuf>, output: &mut OutputFlags) {
        self.output_schema = output_schema.map(Schema::File).or(self.output_schema.take());
        self.protect_sources([]);
        match output.fail_on.is_empty() {
            true => output.fail_on.clone_from(&self.fail_on),
            false => self.fail_on.clone_from(&output.fail_on),
        }
    }

    /// For a run that keeps no journal. A file may ask for pauses, since it serves other runs too, but `flags` may not.
    pub(crate) fn forgo_pauses(&mut self, flags: &Settings) -> Result<(), SetupError> {
        self.pause_on.clear();
        match flags.pause_on.is_empty() {
            true => Ok(()),
            false => Err(SetupError::Journal(
                "--pause-on needs a journal to wait in, and this command keeps none".to_owned(),
            )),
        }
    }

    pub(crate) fn loader(&self) -> Loader {
        let pairs = self.tool_aliases.iter().flat_map(|(from, names)| names.all().iter().map(move |to| (from, to)));
        pairs.fold(Loader::new().built_in_aliases_in_yaml(true), |loader, (from, to)| loader.alias(from, to))
    }

    pub(crate) fn commands(&self) -> CommandMode {
        self.commands.unwrap_or_default()
    }

    pub(crate) fn workspace(&self) -> &Path {
        self.workspace.as_deref().unwrap_or(Path::new("."))
    }

    /// If there are commands, keeps them from changing what depute loads, which is these settings' files and `more`.
    pub(crate) fn protect_sources<'a>(&mut self, more: impl IntoIterator<Item = &'a Path>) {
        if self.commands() == CommandMode::Off {
            return;
        }
        let schemas = self
            .schemas
            .values()
            .chain(&self.output_schema)
            .filter_map(|it| if let Schema::File(path) = it { Some(path) } else { None });
        let own = self.scan_dirs.iter().flatten().chain(&self.mcp_config.0).chain(schemas).cloned();
        let mut sources: Vec<PathBuf> = own.chain(more.into_iter().map(Path::to_owned)).collect();
        sources.extend(
            self.instructions
                .iter_mut()
                .filter_map(|it| it.file().cloned())
                .chain(self.nats.files().map(|it| it.clone())),
        );
        for source in sources {
            let Ok(real) = source.canonicalize().or_else(|_| std::path::absolute(source)) else { continue };
            if !self.sandbox.protect.iter().any(|protected| real.starts_with(protected)) {
                self.sandbox.protect.push(real);
            }
        }
    }

    /// How long an outage is waited out. A number of `retries` alone says that it is not.
    pub(crate) fn patience(&self) -> Duration {
        self.patience.map(|time| time.0).or(self.retries.map(|_| Duration::ZERO)).unwrap_or(DEFAULT_PATIENCE)
    }

    /// How long a first signal lets what is in flight finish, if the user has said.
    pub(crate) fn drain(&self) -> Option<Duration> {
        self.drain.map(|time| time.0)
    }

    pub(crate) fn budget(&self) -> Budget {
        let mut budget = Budget::new();
        budget.tokens = self.max_tokens.map(Into::into);
        budget.cost = self.max_cost.map(|limit| limit.0);
        budget.delegations = self.max_delegations;
        budget.timeout = self.timeout.map(|time| time.0);
        budget
    }
}

/// The part of `spec` before the colon.
pub(crate) fn provider_of(spec: &str) -> &str {
    spec.split_once(':').map_or(spec, |(provider, _)| provider)
}

fn kinds<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<ItemKind>, D::Error> {
    words(value, str::parse)
}

fn problem_kinds<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<ProblemKind>, D::Error> {
    words(value, problem_kind)
}

/// A list, or one text with commas as a flag takes it.
fn words<'de, D: Deserializer<'de>, T, E: std::fmt::Display>(
    value: D,
    parse: fn(&str) -> Result<T, E>,
) -> Result<Vec<T>, D::Error> {
    let names = Option::<Names>::deserialize(value)?;
    let words = names.iter().flat_map(Names::all).flat_map(|name| name.split(','));
    words.map(|word| parse(word).map_err(serde::de::Error::custom)).collect()
}

fn empty_if_null<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(section: D) -> Result<T, D::Error> {
    Option::deserialize(section).map(Option::unwrap_or_default)
}
