//! `depute run`: sets up a new run, the next of a conversation, or one whose id the journal already has.

use depute::RunBuilder;
use depute::journal::StoredRun;

use crate::attach::{Attached, LONGEST_IN_A_TASK};
use crate::config::Config;
use crate::drive::{Ownership, drive};
use crate::exit::{Exit, SetupError};
use crate::findings::Finding;
use crate::flags::{RunFlags, Settings};
use crate::journal::{OpenJournal, StoredSetup};
use crate::servers::Servers;
use crate::stdin::{self, Unread};
use crate::{outcome, print, setup};

pub(crate) async fn run(mut flags: RunFlags, servers: &Servers) -> Result<Exit, SetupError> {
    let readers = flags.attach.iter().filter(|file| print::is_standard(file)).count() + usize::from(flags.task == "-");
    let _unread = match readers {
        0 => Some(Unread::watch("pass --attach - to send it with the task, or - as the task")),
        1 => None,
        _ => return Err(Finding::new("", "stdin can be read only once, so give - only once").into()),
    };
    if flags.task == "-" {
        flags.task = stdin::task()?;
    }
    let opened = flags.journal.open(flags.settings.config.as_deref()).await?;
    let id = flags.journal.id.as_ref().map(|name| name.id);
    if let (Some(opened), Some(id)) = (&opened, id)
        && let Some(stored) = opened.read(id).await?
    {
        return attach(flags, &stored, opened, servers).await;
    }

    let Attached { text: task, attachments, long_texts } =
        Attached::read(flags.task, &flags.attach, LONGEST_IN_A_TASK)?;
    let (mut request, run_setup) = match (&opened, &flags.journal.earlier) {
        (Some(opened), Some(earlier)) => {
            if earlier.is_some() == flags.journal.last {
                return Err(SetupError::Journal("give --continue either a run's id or --last".to_owned()));
            }
            let earlier = opened.find(earlier.as_ref()).await?;
            let mut run_setup = next_setup(&earlier, &flags.settings)?;
            // Each answer of a conversation has its own shape.
            run_setup.config.output_schema = None;
            run_setup.config.set_contract(flags.output_schema, &mut flags.output);
            let runtime = setup::stored_runtime(&run_setup, opened, servers).await?;
            let request = runtime.continue_run(earlier.summary.id, task);
            (flags.settings.posture.iter().fold(request, RunBuilder::posture), run_setup)
        }
        _ => {
            let mut config = Config::resolve(&flags.settings)?;
            config.set_contract(flags.output_schema, &mut flags.output);
            if opened.is_none() {
                config.forgo_pauses(&flags.settings)?;
            }
            let (runtime, root) = setup::runtime(&mut config, opened.as_ref(), servers).await?;
            (runtime.run(root, task), StoredSetup::new(config, runtime.postures()))
        }
    };
    request = long_texts.into_iter().fold(request.set_aside_attachments(attachments), RunBuilder::set_aside);
    request = request.budget(servers.rest_of(run_setup.config.budget()));
    if let Some(schema) = &run_setup.config.output_schema {
        request = request.output_schema(schema.load()?);
    }
    request = flags.journal.identify(&run_setup.config.labels, request);
    let drain = run_setup.config.drain();
    if opened.is_some() {
        request = request.note(run_setup.into_note()?);
    }
    drive(request, Ownership::Owning, drain, flags.output, opened.as_ref()).await
}

/// A retry starts nothing twice. If the run has to be resumed, that is with its own settings.
async fn attach(
    flags: RunFlags,
    stored: &StoredRun,
    opened: &OpenJournal,
    servers: &Servers,
) -> Result<Exit, SetupError> {
    if stored.summary.items.is_some() {
        return Err(SetupError::Journal(format!("run {} is a map; give this run another --id", stored.summary.id)));
    }
    let output = flags.output.for_stored(stored);
    if !stored.report.resumable {
        return outcome::tell_again(&stored.report, &output, opened).await;
    }
    let (id, run_setup) = (stored.summary.id, StoredSetup::unchanged(stored, &flags.settings)?);
    let runtime = setup::stored_runtime(&run_setup, opened, servers).await?;
    drive(
        runtime.run(&*stored.summary.posture, flags.task).id(id),
        Ownership::Attaching(id),
        flags.settings.drain.or(run_setup.config.drain()),
        output,
        Some(opened),
    )
    .await
}

/// The settings of `earlier` under `flags`. Folders of postures give new versions of those that it had.
fn next_setup(earlier: &StoredRun, flags: &Settings) -> Result<StoredSetup, SetupError> {
    let mut run_setup = StoredSetup::under(earlier, flags)?;
    if !flags.postures.is_empty() {
        for new in setup::load(&run_setup.config).into_result()? {
            if let Some(old) = run_setup.postures.iter_mut().find(|old| old.name() == new.name()) {
                *old = new;
            }
        }
    }
    Ok(run_setup)
}
