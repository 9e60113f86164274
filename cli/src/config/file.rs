//! `depute.yaml`: reading it, and what one that was only found may set.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Once;

use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter};

use super::{Config, Instructions, Schema};
use crate::exit::SetupError;
use crate::findings::Finding;
use crate::flags::{CommandMode, Settings, Writes};
use crate::print;

const DEFAULT_FILE: &str = "depute.yaml";
const MAX_FILE_BYTES: u64 = 1 << 20;

impl Config {
    /// The file that `flags` name, or the default one, with `flags` laid over it.
    pub(crate) fn resolve(flags: &Settings) -> Result<Self, SetupError> {
        let file = Self::load(flags.config.as_deref())?;
        if flags.config.is_none()
            && let Some(setting) = file.needs_trust(flags)
        {
            return Err(untrusted(setting));
        }
        if flags.config.is_none() {
            mention_file_above();
        }
        let mut config = file.under(flags)?;
        // The default file need not exist, and a command is not to make one.
        config.protect_sources(flags.config.as_deref().into_iter().chain([Path::new(DEFAULT_FILE)]));
        Ok(config)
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
            // While a sandboxed command runs, an empty folder stands in the place of a file that is not there.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) && named.is_none() => {
                Ok(Self::default())
            }
            Err(error) => {
                Err(Finding::new(path.display(), format_args!("cannot read it as a configuration file: {error}"))
                    .into())
            }
        }
    }

    /// A setting that would let a file from somebody's checkout send a key elsewhere, show a model other files,
    /// allow writes or start a process.
    fn needs_trust(&self, flags: &Settings) -> Option<&'static str> {
        let servers = || self.providers.values();
        let settings = [
            ("base_url", self.base_url.is_some() && flags.base_url.is_none()),
            ("base_url", servers().any(|server| server.base_url.is_some())),
            ("api_key_env", servers().any(|server| server.api_key_env.is_some())),
            ("headers", servers().any(|server| !server.headers.is_empty())),
            ("writes: allow", self.writes == Some(Writes::Allow) && flags.writes.is_none()),
            ("workspace", self.workspace.as_deref().is_some_and(is_elsewhere) && flags.workspace.is_none()),
            ("schemas", self.schemas.values().any(|it| matches!(it, Schema::File(file) if is_elsewhere(file)))),
            ("output_schema", matches!(&self.output_schema, Some(Schema::File(file)) if is_elsewhere(file))),
            ("nats", self.nats.adds_to(&flags.nats)),
            ("mcp_config", !self.mcp_config.0.is_empty() && flags.mcp_config.is_empty()),
            ("commands", self.commands() != CommandMode::Off && flags.commands.is_none()),
            ("sandbox", self.sandbox.widens()),
            ("allow", !self.allow.is_empty()),
            (
                "instructions",
                flags.instructions.is_empty()
                    && self.instructions.iter().any(|it| matches!(it, Instructions::File(file) if is_elsewhere(file))),
            ),
        ];
        settings.into_iter().find_map(|(setting, is_set)| is_set.then_some(setting))
    }

    fn parse(path: &Path, bytes: &[u8]) -> Result<Self, SetupError> {
        let parsed: Option<Self> = serde_saphyr::from_reader(bytes).map_err(|error| {
            Finding::new(path.display(), explain(error.original_error())).on_line(error.location().map(|at| at.line()))
        })?;
        let mut config = parsed.unwrap_or_default();
        // In a file, a limit of 0 is unset.
        config.max_tokens.take_if(|limit| *limit == 0);
        config.max_output_tokens.take_if(|limit| *limit == 0);
        config.working_size.take_if(|limit| *limit == 0);
        config.max_cost.take_if(|limit| limit.0.micros() == 0);
        config.max_delegations.take_if(|limit| *limit == 0);
        config.item_expiry.take_if(|limit| limit.0.is_zero());
        config.timeout.take_if(|limit| limit.0.is_zero());
        config.max_concurrency.take_if(|limit| *limit == 0);
        let folder = path.parent().unwrap_or(Path::new(""));
        let schema_files =
            config.schemas.values_mut().chain(&mut config.output_schema).filter_map(|schema| match schema {
                Schema::File(path) => Some(path),
                Schema::InPlace(_) => None,
            });
        let folders = config.scan_dirs.iter_mut().flatten().chain(&mut config.workspace);
        let journal = config.journal.as_mut().filter(|journal| !is_address(journal));
        let instructions = config.instructions.iter_mut().filter_map(Instructions::file);
        let files = config.mcp_config.0.iter_mut().chain(journal).chain(schema_files).chain(instructions);
        for given in folders.chain(files).chain(config.nats.files()).chain(config.sandbox.paths()) {
            *given = match (given.strip_prefix("~"), std::env::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => folder.join(&given),
            };
        }
        Ok(config)
    }
}

/// Whether the name of a journal was meant for a server, and so must neither be printed nor become the name of a file.
pub(crate) fn is_address(journal: &Path) -> bool {
    ["://", "postgres:", "postgresql:", "password="].iter().any(|sign| journal.to_string_lossy().contains(sign))
}

/// Whether `path` exists outside the current folder, also by way of a link.
fn is_elsewhere(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|path| !Path::new(".").canonicalize().is_ok_and(|here| path.starts_with(here)))
}

/// Other tools search the parent folders for their configuration, so a user may expect that of depute.
fn mention_file_above() {
    static MENTIONED: Once = Once::new();
    let Ok(here) = std::env::current_dir() else { return };
    let mut files = here.ancestors().map(|folder| folder.join(DEFAULT_FILE)).enumerate();
    if let Some((1.., file)) = files.find(|(_, file)| file.is_file()) {
        let file = file.display();
        MENTIONED.call_once(|| {
            print::warning(format_args!(
                "{file} is not used, since it is in a parent folder; to use it, pass --config {file}"
            ))
        });
    }
}

fn untrusted(setting: &str) -> SetupError {
    let message = format!("it sets `{setting}`; if you trust it, pass --config {DEFAULT_FILE}");
    Finding::new(DEFAULT_FILE, message).into()
}

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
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
