//! The journal: where it is, what a run keeps in it, and the commands that look after it.

mod list;
mod location;
mod owner;
mod secret;
mod stored_setup;
mod upkeep;
mod usage;

use depute::RunId;
use depute::journal::{Filter, Journal, Query, StoredRun};

pub(crate) use self::list::{runs, state_text};
pub(crate) use self::location::Location;
pub(crate) use self::owner::outwait_owner;
pub(crate) use self::stored_setup::StoredSetup;
pub(crate) use self::upkeep::{cancel, delete, prune};
pub(crate) use self::usage::usage;
use crate::exit::SetupError;
use crate::flags::RunName;

/// A shorter start of an id is too likely to be a mistyped name.
const SHORTEST_PREFIX: usize = 4;

/// An open journal, which knows how to name itself to the user.
pub(crate) struct OpenJournal {
    pub(crate) journal: Journal,
    pub(crate) location: Location,
}

impl OpenJournal {
    /// The run that the user named, or with no name the one that started last.
    pub(crate) async fn find(&self, name: Option<&RunName>) -> Result<StoredRun, SetupError> {
        let id = match name {
            Some(name) => Some(self.id_of(name).await?),
            None => self.journal.runs(Query::default().limit(1)).await?.pop().map(|run| run.id),
        };
        let stored = match id {
            Some(id) => self.read(id).await?,
            None => None,
        };
        stored.ok_or_else(|| self.lacks(name))
    }

    /// The id of the run with that id or name, or else of the one run whose id starts so.
    pub(crate) async fn id_of(&self, name: &RunName) -> Result<RunId, SetupError> {
        let mut found = self.journal.runs(Query::default().run(name.id)).await?;
        if let Some(prefix) = name.key().filter(|key| found.is_empty() && key.len() >= SHORTEST_PREFIX) {
            found = self.journal.find(Filter::from(Query::default().limit(2)).id_prefix(prefix)).await?;
        }
        match &found[..] {
            [] => Err(self.lacks(Some(name))),
            [run] => Ok(run.id),
            [one, other, ..] => Err(SetupError::Journal(format!(
                "`{name}` is the start of more than one id, such as {} and {}",
                one.id, other.id
            ))),
        }
    }

    pub(crate) async fn read(&self, run: RunId) -> Result<Option<StoredRun>, SetupError> {
        self.journal.read(run).await.map_err(|error| SetupError::Journal(format!("{}: {error}", self.location)))
    }

    fn lacks(&self, name: Option<&RunName>) -> SetupError {
        let location = &self.location;
        SetupError::Journal(match name {
            Some(name) => {
                format!("{location} has no run `{name}`; `{}` lists those that it has", location.command("runs"))
            }
            None => format!("{location} has no run to take as the last; start one, or name another with --journal"),
        })
    }

    /// What to type to go on with a run that was interrupted.
    pub(crate) fn resume_hint(&self, stored: &StoredRun) -> String {
        let id = stored.summary.id;
        let mut text = format!("to go on: {}", self.location.command(format_args!("resume {id}")));
        for write in &stored.interrupted {
            let (key, write) = (crate::print::one_line(&write.key), crate::print::one_line(&write.to_string()));
            text += &format!(
                "\n  cut off: {write}\n    if it happened, add --happened {key}=RESULT\n    if not, add --rerun {key}"
            );
        }
        text
    }
}
