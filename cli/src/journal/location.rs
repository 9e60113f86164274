//! Where the journal is. The password in a URL goes to the server and nowhere else.

use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

use depute::RunBuilder;
use depute::journal::{Journal, Labels, Postgres, Sqlite};

use super::OpenJournal;
use super::secret::may_hold_secret;
use crate::config::{Config, is_address};
use crate::exit::SetupError;
use crate::flags::{JournalFlags, JournalSource};

pub(crate) enum Location {
    /// The file in the user's data folder.
    Usual(PathBuf),
    File(PathBuf),
    Postgres(String),
}

impl JournalFlags {
    /// The journal of a new run, unless it is to have none.
    pub(crate) async fn open(&self, config: Option<&Path>) -> Result<Option<OpenJournal>, SetupError> {
        if self.no_journal {
            return Ok(None);
        }
        let location = Location::choose(self.journal.as_deref(), config)?;
        if self.earlier.is_some() {
            location.must_exist()?;
        }
        location.open(self.lease).await.map(Some)
    }

    /// `request`, with its id, its name and its labels, which go over those of the `file`.
    pub(crate) fn identify(&self, file: &Labels, request: RunBuilder) -> RunBuilder {
        let labels = file.iter().chain(self.label.iter().map(|(key, value)| (key, value)));
        let request = labels.fold(request, |request, (key, value)| request.label(key, value));
        match self.id.as_ref().map(|name| (name.key(), name.id)) {
            Some((Some(name), _)) => request.name(name),
            Some((None, id)) => request.id(id),
            None => request,
        }
    }
}

impl JournalSource {
    /// As [`open`](Self::open), but nothing for the usual journal before the first run.
    pub(crate) async fn open_if_used(&self) -> Result<Option<OpenJournal>, SetupError> {
        match self.location()?.is_unused() {
            true => Ok(None),
            false => self.open(None).await.map(Some),
        }
    }

    fn location(&self) -> Result<Location, SetupError> {
        Location::choose(self.journal.as_deref(), self.config.as_deref())
    }

    /// A journal that exists, so that a mistyped name makes no file.
    pub(crate) async fn open(&self, lease: Option<Duration>) -> Result<OpenJournal, SetupError> {
        let location = self.location()?;
        location.must_exist()?;
        location.open(lease).await
    }
}

impl Location {
    fn choose(flag: Option<&OsStr>, config: Option<&Path>) -> Result<Self, SetupError> {
        let named = match flag {
            Some(flag) => Some(PathBuf::from(flag)),
            None => Config::journal(config)?,
        };
        let Some(named) = named else { return usual().map(Self::Usual) };
        let text = named.to_string_lossy();
        if text.starts_with("postgres://") || text.starts_with("postgresql://") {
            Ok(Self::Postgres(text.into_owned()))
        } else if text.is_empty() || is_address(&named) {
            Err(SetupError::Journal("the journal must be a file, or a URL that starts with postgres://".to_owned()))
        } else {
            Ok(Self::File(std::path::absolute(&named).unwrap_or(named)))
        }
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        match self {
            Self::Usual(path) | Self::File(path) => Some(path),
            Self::Postgres(_) => None,
        }
    }

    /// Refuses a `file` that is about to be written over, if it is this journal.
    pub(crate) fn refuse_overwrite(&self, file: &Path) -> std::io::Result<()> {
        match (self.file().map(Path::canonicalize), file.canonicalize()) {
            (Some(Ok(journal)), Ok(file)) if journal == file => Err(std::io::Error::other("it is the journal")),
            _ => Ok(()),
        }
    }

    /// Whether it is the usual journal, and no run has made it yet.
    fn is_unused(&self) -> bool {
        matches!(self, Self::Usual(path) if is_missing(path))
    }

    fn must_exist(&self) -> Result<(), SetupError> {
        match self {
            Self::Usual(path) | Self::File(path) if is_missing(path) => {
                Err(SetupError::Journal(format!("there is no journal at {self}; name the run's own with --journal")))
            }
            _ => Ok(()),
        }
    }

    async fn open(self, lease: Option<Duration>) -> Result<OpenJournal, SetupError> {
        let journal = match &self {
            Self::Usual(path) => Journal::new(open_usual(path).map_err(|why| {
                SetupError::Journal(format!("{why}. --journal names another journal, and --no-journal runs with none"))
            })?),
            Self::File(path) => Journal::new(Sqlite::open(path)?),
            Self::Postgres(url) => Journal::new(lease.into_iter().fold(Postgres::connect(url).await?, Postgres::lease)),
        };
        Ok(OpenJournal { journal, location: self })
    }

    /// `depute WORDS` on this journal, as a shell would take it.
    pub(crate) fn command(&self, words: impl fmt::Display) -> String {
        match self {
            Self::Usual(_) => format!("depute {words}"),
            Self::File(path) => format!("depute {words} --journal {}", quoted(&path.to_string_lossy())),
            Self::Postgres(url) if may_hold_secret(url) => format!("depute {words} --journal THE_SAME_URL"),
            Self::Postgres(url) => format!("depute {words} --journal {}", quoted(url)),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Usual(path) | Self::File(path) => path.display().fmt(f),
            Self::Postgres(_) => f.write_str("the journal in PostgreSQL"),
        }
    }
}

fn usual() -> Result<PathBuf, SetupError> {
    let absolute = |path: &PathBuf| path.is_absolute();
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(absolute);
    let data = variable("XDG_DATA_HOME")
        .or_else(|| variable("LOCALAPPDATA").filter(|_| cfg!(windows)))
        .or_else(|| Some(env::home_dir().filter(absolute)?.join(".local/share")));
    let homeless = "there is no home folder for the journal; set XDG_DATA_HOME, or pass --journal or --no-journal";
    Ok(data.ok_or_else(|| SetupError::Journal(homeless.to_owned()))?.join("depute").join("journal.db"))
}

fn open_usual(path: &Path) -> Result<Sqlite, String> {
    let (mut folders, folder) = (DirBuilder::new(), path.parent().unwrap_or(path));
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(folder).map_err(|error| format!("cannot make {}: {error}", folder.display()))?;
    Sqlite::open(path).map_err(|error| error.to_string())
}

/// An empty file is no journal yet.
fn is_missing(path: &Path) -> bool {
    matches!(path.try_exists(), Ok(false)) || path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0)
}

fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|character| character.is_alphanumeric() || "/._-:@".contains(character));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
