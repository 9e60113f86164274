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
use crate::flags::{CheckFlags, CommandMode};
use crate::servers::Servers;
use crate::tools::RUN_COMMAND;
use crate::{builtin, lint, models, print, setup};

/// All that a check found out.
#[derive(Default)]
struct Checked {
    errors: Vec<Finding>,
    warnings: Vec<Finding>,
    /// Those that a run would have, by name, without the built-in coordinator.
    postures: HashMap<String, Posture>,
    commands: CommandMode,
    /// What the configuration adds to the sandbox, in words.
    sandbox: Vec<String>,
    /// The rules for calls that need no approval.
    allowed: Vec<String>,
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
            Ok(servers) => checked.examine(&config, servers).await,
            Err(error) => {
                checked.errors.push(error.into());
                checked.examine(&config, &mcp::Servers::default()).await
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
    async fn examine(&mut self, config: &Config, servers: &mcp::Servers) -> Result<(), SetupError> {
        let sandbox = &config.sandbox;
        let folders = [("reads", &sandbox.read), ("writes", &sandbox.write)].into_iter();
        self.sandbox =
            folders.flat_map(|(verb, all)| all.iter().map(move |it| format!("{verb} {}", it.display()))).collect();
        self.sandbox.extend(sandbox.env.iter().map(|name| format!("gets ${name}")));
        self.sandbox.push(if sandbox.network { "has the network" } else { "has no network" }.to_owned());
        (self.commands, self.allowed) = (config.commands(), config.allow.clone());
        self.errors.extend(models::check_names(config).err().map(Finding::from));
        let loaded = setup::load(config);
        self.errors.extend(loaded.errors.iter().map(Finding::from));
        let (builder, tools) = setup::equipped(config, servers, None).await?;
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
        self.warnings.extend(lint::large_tool_lists(&runtime, &root));
        Ok(())
    }

    /// What the commands of a posture can do, if it has any.
    fn sandbox_of(&self, standing: &Standing) -> Option<String> {
        let writes = |tool| standing.tools.contains(tool) && !standing.denied_rules.iter().any(|rule| &**rule == tool);
        let files = match self.commands {
            _ if !standing.tools.contains(RUN_COMMAND) => return None,
            CommandMode::Off => return None,
            CommandMode::Unsandboxed => return Some("none, so its commands can do all that you can".to_owned()),
            CommandMode::Sandbox if writes("write_file") || writes("edit_file") => "writes what its file tools may",
            CommandMode::Sandbox => "its changes are thrown away",
        };
        Some(format!("{files}, {}", self.sandbox.join(", ")))
    }

    fn standings(&self) -> impl Iterator<Item = (&Posture, &Standing)> {
        let standings = self.survey.iter().flat_map(|survey| {
            // The root is shown as the root, though it may be a child as well.
            survey.postures.iter().map(|it| if it.name == survey.root.name { &survey.root } else { it })
        });
        standings.filter_map(|standing| Some((self.postures.get(&*standing.name)?, standing)))
    }
}
