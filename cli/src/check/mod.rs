//! `depute check`: what is wrong with the postures, and what a run of them could do. It sets up no model.

mod json;
mod text;

use std::collections::HashMap;

use depute::mcp;
use depute::survey::{Standing, Survey};
use depute::{Caveat, Posture};

use crate::config::Config;
use crate::exit::{Exit, SetupError};
use crate::findings::Finding;
use crate::flags::CheckFlags;
use crate::servers::Servers;
use crate::{builtin, lint, models, print, setup};

/// All that a check found out.
#[derive(Default)]
struct Checked {
    errors: Vec<Finding>,
    warnings: Vec<Finding>,
    /// Those that a run would have, by name, without the built-in coordinator.
    postures: HashMap<String, Posture>,
    /// `None` if the configuration is bad.
    survey: Option<Survey>,
}

pub(crate) async fn check(mut flags: CheckFlags, servers: &Servers) -> Exit {
    flags.settings.postures.append(&mut flags.folders);
    let mut checked = Checked::default();
    let examined = async {
        let config = Config::resolve(&flags.settings)?;
        // Only a server knows its tools.
        match servers.connect(&config).await {
            Ok(servers) => checked.examine(&config, servers),
            Err(error) => {
                checked.errors.push(error.into());
                checked.examine(&config, &mcp::Servers::default())
            }
        }
    };
    if let Err(error) = examined.await {
        checked.errors.push(error.into());
    }
    let exit = Exit::after(if flags.json { print::json(&json::of(&checked)) } else { print::page(text::of(&checked)) });
    if checked.errors.is_empty() { exit } else { Exit::Usage }
}

impl Checked {
    /// Sets up as `run` does, but goes on past each bad file.
    fn examine(&mut self, config: &Config, servers: &mcp::Servers) -> Result<(), SetupError> {
        self.errors.extend(models::check_names(config).err().map(Finding::from));
        let loaded = setup::load(config);
        self.errors.extend(loaded.errors.iter().map(Finding::from));
        let (builder, tools) = setup::equipped(config, servers, None)?;
        self.warnings = lint::warnings(&loaded, &tools, config);
        self.warnings.extend(servers.warnings().iter().map(|warning| Finding::new("", warning)));
        for posture in &loaded.postures {
            for caveat in models::caveats(posture, config) {
                let list = if matches!(caveat, Caveat::Unsupported(_)) { &mut self.errors } else { &mut self.warnings };
                list.push(Finding::about(posture, caveat));
            }
        }

        let runtime = builder.build()?;
        self.postures = loaded.postures.iter().map(|posture| (posture.name().to_owned(), posture.clone())).collect();
        for (name, error) in runtime.update_postures(loaded.postures, []) {
            self.errors.extend(self.postures.remove(&*name).map(|posture| Finding::about(&posture, error)));
        }
        let mut postures = runtime.postures();
        let root = setup::root(config, &mut postures);
        if let Some(coordinator) = postures.get(self.postures.len()) {
            runtime.register_posture(coordinator.clone())?;
        }
        let survey = runtime.survey(&root, config.budget()).or_else(|error| {
            self.errors.push(match self.postures.get(&root) {
                Some(posture) => Finding::about(posture, format_args!("it cannot be the root: {error}")),
                None => SetupError::from(error).into(),
            });
            // The other postures are still worth showing.
            let stand_in = builtin::coordinator(&postures);
            runtime.register_posture(stand_in.clone())?;
            Ok::<_, SetupError>(runtime.survey(stand_in.name(), config.budget())?)
        });
        self.survey = Some(survey?);
        Ok(())
    }

    fn standings(&self) -> impl Iterator<Item = (&Posture, &Standing)> {
        let standings = self.survey.iter().flat_map(|survey| {
            // The root is shown as the root, though it may be a child as well.
            survey.postures.iter().map(|it| if it.name == survey.root.name { &survey.root } else { it })
        });
        standings.filter_map(|standing| Some((self.postures.get(&*standing.name)?, standing)))
    }
}
