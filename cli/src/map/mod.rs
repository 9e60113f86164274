//! `depute map`: one task for each line or file of the input, with a line of output for each.
//!
//! It acknowledges no result. So a map that is started again gives them all once more, and the output is written anew.

mod input;
mod output;
mod progress;

use std::path::Path;
use std::pin::pin;

use depute::inbox::ItemKind;
use depute::journal::{Query, RunState};
use depute::{Budget, ClosingAnswer, Delegation, MapBuilder, RunId, Runtime};

use self::input::Input;
use self::output::Rows;
use self::progress::Progress;
use crate::config::Config;
use crate::events::EventFile;
use crate::exit::{Exit, SetupError};
use crate::findings::Finding;
use crate::flags::{MapFlags, MapJob, OutputFlags, Switch};
use crate::journal::{OpenJournal, StoredSetup, outwait_owner};
use crate::outcome::Outcome;
use crate::servers::Servers;
use crate::signals::Interruption;
use crate::stdin::Unread;
use crate::{bill, print, setup};

pub(crate) async fn map(flags: MapFlags, servers: &Servers) -> Result<Exit, SetupError> {
    let MapFlags { job, output_schema, report: mut flags, settings, journal: stored_as } = flags;
    let _unread = (!print::is_standard(&job.input)).then(|| Unread::watch("pass --input - to map its lines"));
    let mut config = Config::resolve(&settings)?;
    config.set_contract(output_schema, &mut flags);
    config.compaction.get_or_insert(Switch::On);
    config.closing_answer.get_or_insert(ClosingAnswer::Early);
    if config.pause_on.is_empty() {
        config.pause_on = vec![ItemKind::Approval, ItemKind::Question, ItemKind::Outage];
    }
    let opened = stored_as.open(settings.config.as_deref()).await?;
    if opened.is_none() {
        config.forgo_pauses(&settings)?;
    }
    if let (Some(opened), Some(name)) = (&opened, &stored_as.id)
        && !opened.journal.runs(Query::default().run(name.id).state(RunState::Running)).await?.is_empty()
    {
        outwait_owner(opened, name.id, stored_as.lease).await?;
    }
    let (runtime, posture) = setup::runtime(&mut config, opened.as_ref(), servers).await?;
    config.posture = Some(posture);

    let mut run_setup = StoredSetup::new(config.clone(), runtime.postures());
    let folder = std::env::current_dir().map_err(|error| Finding::new("the current folder", error))?;
    run_setup.map = Some((job.clone(), folder));
    let note = if opened.is_some() { run_setup.into_note()? } else { Default::default() };
    let config = &config;
    let plan = Plan { job: &job, config, runtime: &runtime, journal: opened.as_ref(), flags: &flags };
    let event_file = flags.event_file(opened.as_ref())?;
    let options =
        |map: MapBuilder| map.budget(config.budget()).with(|run| stored_as.identify(&config.labels, run.note(note)));
    plan.carry_out(event_file, options).await
}

/// A map that is ready to start or to go on.
pub(crate) struct Plan<'a> {
    pub(crate) job: &'a MapJob,
    pub(crate) config: &'a Config,
    pub(crate) runtime: &'a Runtime,
    pub(crate) journal: Option<&'a OpenJournal>,
    pub(crate) flags: &'a OutputFlags,
}

impl Plan<'_> {
    /// Goes on with the map `id`, which was started in `folder`.
    pub(crate) async fn resume(self, id: RunId, folder: &Path, totals: Budget) -> Result<Exit, SetupError> {
        let event_file = self.flags.event_file(self.journal)?;
        std::env::set_current_dir(folder).map_err(|error| {
            Finding::new(folder.display(), format_args!("the map was started in this folder: {error}"))
        })?;
        if print::is_standard(&self.job.input) {
            print::note("this map reads stdin, and needs the same lines again");
        }
        self.carry_out(event_file, |map| map.id(id).budget(totals)).await
    }

    async fn carry_out(
        self,
        event_file: Option<EventFile>,
        options: impl FnOnce(MapBuilder) -> MapBuilder,
    ) -> Result<Exit, SetupError> {
        let Self { job, config, runtime, journal, flags } = self;
        let posture = self.known(config.posture.as_deref().unwrap_or_default())?;
        let mut rows = Rows::check(job, flags, journal, config.output_schema.is_some())?;
        let (Input { items, total }, count) = Input::open(job, posture, journal, flags.events.as_deref())?;
        if total == Some(0) {
            print::warning("the input has no items");
        }
        let mut request =
            total.into_iter().fold(options(runtime.map(items)).retry_failed(job.retry_failed), MapBuilder::total);
        if let Some(schema) = config.output_schema.as_ref().map(|schema| schema.load()).transpose()? {
            request = request.with(|run| run.output_schema(schema));
        }
        if let Some(task) = &job.reduce {
            request =
                request.reduce(Delegation::new(self.known(job.reduce_posture.as_deref().unwrap_or(posture))?, task));
        }

        let recorded = event_file.map(|file| (file, request.events()));
        let mut map = request.start().await?;
        // Only now, so that a map that cannot start leaves the files as they were.
        rows.empty()?;
        let recorded = recorded.map(|(file, events)| file.emptied().map(|file| (file, events))).transpose()?;
        let recording = recorded.map(|(file, mut events)| file.record(async move || events.next().await));
        let (handle, mut progress) = (map.handle(), Progress::new(map.progress(), flags));
        let mut interrupted =
            pin!(Interruption::listen(config.drain(), journal.is_some()).wait(|limit| handle.drain(limit)));
        let (mut is_signalled, mut losses) = (false, Vec::new());
        loop {
            tokio::select! {
                biased;
                () = &mut interrupted, if !is_signalled => {
                    is_signalled = true;
                    handle.suspend();
                }
                () = progress.due() => progress.show(handle.progress()),
                result = map.next() => match result.map(|result| rows.write(&result)) {
                    Some(Ok(())) => {}
                    Some(Err(loss)) => {
                        losses.push(loss);
                        handle.suspend();
                        break;
                    }
                    None => break,
                },
            }
        }
        drop(progress);

        let mut report = map.finish().await;
        if let Some(items) = report.items.as_mut().filter(|items| items.left.is_none()) {
            items.left = count.known_soon().await.map(|total| total.saturating_sub(items.succeeded + items.failed));
            items
                .left
                .inspect(|&left| print::note(format_args!("{} of the input did not run", bill::count(left, "item"))));
        }
        let answer = match losses.is_empty() {
            true => rows.finish(&report, job.reduce.is_some()).map_err(|loss| losses.push(loss)).unwrap_or_default(),
            false => "",
        };
        let has_loss = !losses.is_empty();
        let exit = Outcome { report: &report, answer, is_signalled, losses }.tell(flags, journal, recording).await;
        if journal.is_some() && !flags.json && !report.resumable && report.items.is_some_and(|items| items.failed > 0) {
            print::note(format_args!(
                "to run the failed items again, repeat the command with --id {} --retry-failed",
                report.run_id
            ));
        }
        Ok(if has_loss { Exit::Error } else { exit })
    }

    /// Checked before the first item, since each would fail for it.
    fn known<'n>(&self, name: &'n str) -> Result<&'n str, Finding> {
        let names = Vec::from_iter(self.runtime.postures().iter().map(|posture| posture.name().to_owned()));
        let unknown =
            || Finding::new("", format_args!("there is no posture `{name}`; there are: {}", names.join(", ")));
        names.iter().any(|known| known == name).then_some(name).ok_or_else(unknown)
    }
}
