//! `depute export` and `depute replay`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use depute::journal::Recording;
use depute::{Budget, Commands, Posture, Tool, Workspace};
use encoding_rs_io::DecodeReaderBytes;
use serde_json::Value;

use crate::config::{Config, Instructions, Schema};
use crate::exit::{Exit, SetupError};
use crate::findings::Finding;
use crate::flags::{OneRunFlags, ReplayFlags, Settings};
use crate::journal::StoredSetup;
use crate::tools::RUN_COMMAND;
use crate::{bill, builtin, print, question, setup};

pub(crate) async fn export(flags: OneRunFlags) -> Result<Exit, SetupError> {
    let opened = flags.source.open(None).await?;
    let id = opened.find(flags.which.run.as_ref()).await?.summary.id;
    let recording = opened.journal.export(id).await?.ok_or(depute::StartError::NoSuchRun(id))?;
    Ok(Exit::after(print::json(&recording)))
}

pub(crate) async fn replay(flags: ReplayFlags) -> Result<Exit, SetupError> {
    let recording = read(&flags).map_err(|error| Finding::new(flags.file.display(), error))?;
    let StoredSetup { mut config, postures: recorded, .. } =
        StoredSetup::of_note(recording.report.run_id, &recording.note)?;
    // A run stores these in place. A recording may be somebody else's, so it gets to name no file.
    config.instructions.retain(|it| matches!(it, Instructions::InPlace { .. }));
    config.schemas.retain(|_, it| matches!(it, Schema::InPlace(_)));
    let ReplayFlags { postures: folders, instructions, deny, max_depth, .. } = flags;
    let has_folders = !folders.is_empty();
    let config = config.under(&Settings { postures: folders, instructions, deny, max_depth, ..Settings::default() })?;
    let postures = if has_folders { todays_postures(&config, &recorded)? } else { recorded.clone() };

    let (tools, has_stand_ins) = tools(&recording, config.workspace()).await?;
    let runtime = setup::with_tools(&config, tools, None)?.0.postures(postures).build()?;
    if flags.max_cost.is_some() && recording.report.usage.unpriced_tokens > 0 {
        print::warning("some of the run's tokens had no price, so --max-cost does not count those");
    }
    let mut budget = Budget::new();
    (budget.tokens, budget.cost, budget.delegations) =
        (flags.max_tokens.map(Into::into), flags.max_cost, flags.max_delegations);
    let Some(difference) =
        runtime.replay(&recording).budget(budget).recorded_postures(recorded).compare_tools(!has_stand_ins).await?
    else {
        print::note(format_args!("no difference in {}", bill::count(recording.report.usage.requests, "request")));
        return Ok(Exit::Success);
    };
    Exit::after(print::page(format_args!("{difference}\n")));
    Ok(Exit::Error)
}

fn read(flags: &ReplayFlags) -> Result<Recording, Box<dyn std::error::Error>> {
    let source: Box<dyn Read> =
        if print::is_standard(&flags.file) { Box::new(io::stdin()) } else { Box::new(File::open(&flags.file)?) };
    Ok(io::read_to_string(DecodeReaderBytes::new(source))?.parse()?)
}

fn todays_postures(config: &Config, recorded: &[Posture]) -> Result<Vec<Posture>, SetupError> {
    let mut postures = setup::load(config).into_result()?;
    // A conversation may have been handed over, so the root is not always the one that the settings name.
    if recorded.iter().any(|posture| posture.name() == builtin::COORDINATOR && posture.file().is_none()) {
        setup::root(&Config::default(), &mut postures);
    }
    Ok(postures)
}

/// The tools of the recorded run, which are never called, and whether any is a stand-in. No server or sandbox is started.
async fn tools(recording: &Recording, folder: &Path) -> Result<(Vec<Tool>, bool), SetupError> {
    // Rules are judged from there, if it is still there.
    let workspace = Workspace::open(folder)
        .or_else(|_| Workspace::open("."))
        .map_err(|error| SetupError::Workspace(".".into(), error))?;
    let mut tools = workspace.tools();
    tools.push(question::tool(false, true));
    let own = tools.len();
    if recording.capabilities.contains(RUN_COMMAND) {
        tools.push(Commands::unsandboxed(&workspace).tool().await?);
    }
    let of_servers = recording.capabilities.iter().filter(|name| name.starts_with("mcp__"));
    tools.extend(of_servers.map(|name| Tool::new(name, "", async |_: Value| Ok(())).read_only()));
    let has_stand_ins = tools.len() > own;
    Ok((tools, has_stand_ins))
}
