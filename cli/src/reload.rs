//! Keeps the postures of a long-lived command in step with their folders, and tells on stderr what changed.

use std::collections::HashSet;
use std::time::Duration;

use depute::postures::{Reload, Watch};
use depute::{Posture, Runtime};

use crate::config::Config;
use crate::exit::SetupError;
use crate::findings::{self, Finding};
use crate::{lint, print};

const DEFAULT_DEBOUNCE_MS: u64 = 250;

/// Reloading lasts as long as the guard. There is none if the postures are the built-in ones.
pub(crate) fn watch(runtime: &Runtime, config: Config) -> Result<Option<Watch>, SetupError> {
    let Some(folders) = config.scan_dirs.clone().filter(|folders| !folders.is_empty()) else { return Ok(None) };
    let debounce = Duration::from_millis(config.debounce_ms.filter(|&time| time > 0).unwrap_or(DEFAULT_DEBOUNCE_MS));
    let models =
        runtime.postures().iter().filter_map(|posture| wanted_model(posture, &config)).map(str::to_owned).collect();
    let loader = config.loader();
    let mut reporter = Reporter { runtime: runtime.clone(), config, models, reported: HashSet::new() };
    reporter.reported.extend(reporter.warnings());
    // The setup has reported of the files as they are now.
    let (watch, _) =
        loader.watch(runtime, folders, debounce, move |reload| reporter.report(&reload)).map_err(SetupError::Watch)?;
    Ok(Some(watch))
}

struct Reporter {
    runtime: Runtime,
    config: Config,
    /// The models and roles that were set up at the start.
    models: HashSet<String>,
    reported: HashSet<Finding>,
}

impl Reporter {
    /// Of all postures, since one that is gone concerns those that still name it.
    fn warnings(&self) -> Vec<Finding> {
        let (postures, tools) = (self.runtime.postures(), self.runtime.tools());
        let tools: Vec<String> = tools.iter().map(|tool| tool.name.to_string()).collect();
        let mut warnings = lint::unknown_names(&postures, &tools, &self.config);
        warnings.extend(postures.iter().filter_map(|posture| {
            let wanted_model =
                wanted_model(posture, &self.config).filter(|wanted_model| !self.models.contains(*wanted_model))?;
            Some(Finding::about(
                posture,
                format_args!("the default model serves in place of `{wanted_model}` until a restart"),
            ))
        }));
        warnings
    }

    fn report(&mut self, reload: &Reload) {
        let warnings = self.warnings();
        let news = warnings.iter().filter(|warning| !self.reported.contains(warning)).cloned();
        findings::summarise(&reload.warnings.iter().map(Finding::from).chain(news).collect::<Vec<_>>());
        self.reported = warnings.into_iter().collect();
        for error in &reload.errors {
            print::error(format_args!("{} (its last good version, if any, stays)", Finding::from(error)));
        }
        if !(reload.registered.is_empty() && reload.removed.is_empty()) {
            print::note(format_args!(
                "postures reloaded: {} new or changed, {} removed",
                reload.registered.len(),
                reload.removed.len()
            ));
        }
    }
}

/// The model or the configured role that `posture` asks for.
fn wanted_model<'a>(posture: &'a Posture, config: &Config) -> Option<&'a str> {
    posture.named_model().or(posture.named_role().filter(|role| config.roles.contains_key(*role)))
}
