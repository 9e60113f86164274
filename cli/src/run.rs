//! `depute run`: sets up a new run, the next of a conversation, or one whose id the journal already has.

use depute::journal::StoredRun;

use crate::config::Config;
use crate::drive::{Way, drive, retell};
use crate::exit::{Exit, SetupError};
use crate::flags::{RunFlags, Settings};
use crate::journal::{Opened, Recipe};
use crate::servers::Servers;
use crate::setup;

pub(crate) async fn run(flags: RunFlags, servers: &Servers) -> Result<Exit, SetupError> {
    let opened = flags.keeping.open(flags.settings.config.as_deref()).await?;
    let id = flags.keeping.id.as_ref().map(|name| name.id);
    if let (Some(opened), Some(id)) = (&opened, id)
        && let Some(stored) = opened.read(id).await?
    {
        return attach(flags, &stored, opened, servers).await;
    }

    let (mut request, recipe) = match (&opened, &flags.keeping.earlier) {
        (Some(opened), Some(earlier)) => {
            let recipe = next_recipe(&opened.find(Some(earlier)).await?, &flags.settings)?;
            let runtime = setup::again(&recipe, opened, servers).await?;
            (runtime.continue_run(earlier.id, flags.task), recipe)
        }
        _ => {
            let mut config = Config::resolve(&flags.settings)?;
            let (runtime, root) = setup::runtime(&mut config, opened.as_ref(), servers).await?;
            (runtime.run(root, flags.task), Recipe::new(config, runtime.postures()))
        }
    };
    request = request.budget(servers.rest_of(recipe.config.budget()));
    if opened.is_some() {
        request = request.note(recipe.into_note()?);
    }
    if let Some(id) = id {
        request = request.id(id);
    }
    drive(request, Way::Owning, flags.telling, opened.as_ref()).await
}

/// A retry starts nothing twice. If the run has to be resumed, that is with its own settings.
async fn attach(flags: RunFlags, stored: &StoredRun, opened: &Opened, servers: &Servers) -> Result<Exit, SetupError> {
    if !stored.report.resumable {
        return retell(&stored.report, &flags.telling, opened);
    }
    let (id, recipe) = (stored.summary.id, Recipe::unchanged(stored, &flags.settings)?);
    let runtime = setup::again(&recipe, opened, servers).await?;
    drive(runtime.run(&*stored.summary.posture, flags.task).id(id), Way::Attaching(id), flags.telling, Some(opened))
        .await
}

/// The settings of `earlier` under `flags`. Folders of postures give new versions of those that it had.
fn next_recipe(earlier: &StoredRun, flags: &Settings) -> Result<Recipe, SetupError> {
    let root = &*earlier.summary.posture;
    if flags.posture.as_deref().is_some_and(|posture| posture != root) {
        return Err(SetupError::Journal(format!("that conversation is with `{root}`; leave out --posture")));
    }
    let mut recipe = Recipe::under(earlier, flags)?;
    if !flags.postures.is_empty() {
        for new in setup::load(&recipe.config).into_result()? {
            if let Some(old) = recipe.postures.iter_mut().find(|old| old.name() == new.name()) {
                *old = new;
            }
        }
    }
    Ok(recipe)
}
