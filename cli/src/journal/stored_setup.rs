//! What a run keeps in its note, so that another process can set it up again from any folder.
//!
//! This is part of the journal's format: what has been stored must always be read. It holds no secret.

use std::path::{Path, PathBuf};

use depute::journal::StoredRun;
use depute::{Posture, RunId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::secret::{header_may_hold_secret, may_hold_secret};
use crate::config::{Config, Instructions, Schema};
use crate::exit::SetupError;
use crate::flags::{MapJob, Settings};
use crate::models;

/// Stands for a value that may have been a secret. It is neither a URL nor the name of a variable.
const WITHHELD: &str = "(not stored)";

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredSetup {
    #[serde(rename = "settings")]
    pub(crate) config: Config,
    /// All of them, since the journal's own records have only those that the run has used.
    pub(crate) postures: Vec<Posture>,
    /// Where its MCP servers started. It is no key of a configuration file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mcp_folder: Option<PathBuf>,
    /// If the run is a map: its job, and the folder from which that job's paths start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) map: Option<(MapJob, PathBuf)>,
}

impl StoredSetup {
    pub(crate) fn new(config: Config, postures: Vec<Posture>) -> Self {
        Self { config, postures, mcp_folder: None, map: None }
    }

    pub(crate) fn into_note(mut self) -> Result<Value, SetupError> {
        self.detach()?;
        self.withhold_secrets();
        let mut note = serde_json::to_value(self).map_err(cannot_store)?;
        // So that a version that lacks a key can read a run that did not set it.
        if let Some(settings) = note["settings"].as_object_mut() {
            settings.retain(|_, value| !value.is_null());
        }
        Ok(note)
    }

    /// The setup of `stored`, with `flags` laid over it. A `--config` gives only what was withheld.
    pub(crate) fn under(stored: &StoredRun, flags: &Settings) -> Result<Self, SetupError> {
        let mut setup = Self::read(stored)?;
        setup.config = setup.config.under(flags)?;
        setup.config.protect_sources(setup.postures.iter().filter_map(Posture::file).chain([Path::new("depute.yaml")]));
        let file = Settings { config: flags.config.clone(), model: setup.config.model.clone(), ..Settings::default() };
        setup.with_secrets_of(|| if file.config.is_some() { Config::resolve(&file) } else { Ok(Config::default()) })
    }

    /// The setup of `stored` as it was. The settings in `flags` give only what was withheld.
    pub(crate) fn unchanged(stored: &StoredRun, flags: &Settings) -> Result<Self, SetupError> {
        let setup = Self::read(stored)?;
        let for_its_model = Settings { model: setup.config.model.clone(), ..flags.clone() };
        setup.with_secrets_of(|| match Config::resolve(flags) {
            Err(SetupError::UrlWithoutModel) => Config::resolve(&for_its_model),
            resolved => resolved,
        })
    }

    fn read(stored: &StoredRun) -> Result<Self, SetupError> {
        Self::of_note(stored.summary.id, &stored.note)
    }

    /// The setup in the `note` of the run `id`, without what was withheld.
    pub(crate) fn of_note(id: RunId, note: &Value) -> Result<Self, SetupError> {
        let Self { mut config, postures, mcp_folder, map } = Self::deserialize(note).map_err(|error| {
            SetupError::Journal(format!(
                "run {id} has no settings that this depute can read ({error}); use the program that started it"
            ))
        })?;
        config.mcp_folder = mcp_folder;
        Ok(Self { map, ..Self::new(config, postures) })
    }

    /// Takes each URL and header that was withheld from `given`, which is read only if there is one.
    fn with_secrets_of(mut self, given: impl Fn() -> Result<Config, SetupError>) -> Result<Self, SetupError> {
        let is_withheld = |url: &Option<String>| url.as_deref() == Some(WITHHELD);
        let lost = |name: &str, flag: &str| {
            SetupError::Journal(format!(
                "the URL of `{name}` has credentials or a query, so the run did not store it; \
                 give it again, with {flag} or --config"
            ))
        };
        for (name, server) in self.config.providers.iter_mut().filter(|(_, server)| is_withheld(&server.base_url)) {
            let url = given()?.providers.remove(name).and_then(|server| server.base_url);
            server.base_url = Some(url.ok_or_else(|| lost(name, "--base-url"))?);
        }
        for (name, server) in &mut self.config.providers {
            for (header, value) in server.headers.iter_mut().filter(|(_, value)| *value == WITHHELD) {
                let again = given()?.providers.remove(name).and_then(|mut server| server.headers.remove(header));
                *value = again.ok_or_else(|| {
                    SetupError::Journal(format!(
                        "the header `{header}` of `{name}` is not given as ${{VAR}}, so the run did not store it; \
                         give it again, with --config"
                    ))
                })?;
            }
        }
        if is_withheld(&self.config.nats.url) {
            self.config.nats.url = Some(given()?.nats.url.ok_or_else(|| lost("nats", "--nats"))?);
        }
        Ok(self)
    }

    /// Makes it depend neither on the current folder nor on files of postures and schemas.
    fn detach(&mut self) -> Result<(), SetupError> {
        let config = &mut self.config;
        config.scan_dirs = None;
        config.workspace.get_or_insert_with(|| ".".into());
        let paths = config.workspace.iter_mut().chain(&mut config.mcp_config.0).chain(config.sandbox.paths());
        for path in paths.chain(config.nats.files()) {
            *path = std::path::absolute(&path).map_err(cannot_store)?;
        }
        if !config.mcp_config.0.is_empty() {
            self.mcp_folder =
                Some(config.mcp_folder.take().map_or_else(std::env::current_dir, Ok).map_err(cannot_store)?);
        }
        let folder = config.model.as_deref().and_then(|spec| models::local_source(spec, config)).map(Path::new);
        if let Some(folder) = folder.filter(|folder| folder.is_dir()) {
            config.model = Some(format!("local:{}", std::path::absolute(folder).map_err(cannot_store)?.display()));
        }
        for instructions in &mut config.instructions {
            *instructions = Instructions::InPlace { text: instructions.load()? };
        }
        for schema in config.schemas.values_mut().chain(&mut config.output_schema) {
            *schema = Schema::InPlace(schema.load()?);
        }
        Ok(())
    }

    fn withhold_secrets(&mut self) {
        if let Some(url) = self.config.nats.url.as_mut().filter(|url| may_hold_secret(url)) {
            *url = WITHHELD.to_owned();
        }
        for server in self.config.providers.values_mut() {
            // What names no variable may be the key itself, pasted there.
            let pasted = server.api_key_env.as_mut().filter(|name| !name.is_empty() && models::key_in(name).is_none());
            for secret in server.base_url.as_mut().filter(|url| may_hold_secret(url)).into_iter().chain(pasted) {
                *secret = WITHHELD.to_owned();
            }
            // The headers of a provider that the run does not use were not checked, so a name may hold its value.
            server.headers.retain(|name, _| !name.contains([' ', ':']));
            for value in server.headers.values_mut().filter(|value| header_may_hold_secret(value)) {
                *value = WITHHELD.to_owned();
            }
        }
    }
}

fn cannot_store(error: impl std::fmt::Display) -> SetupError {
    SetupError::Journal(format!("cannot store the run's settings: {error}; use other paths, or pass --no-journal"))
}
