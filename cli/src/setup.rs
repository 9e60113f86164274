//! Builds a runtime from the settings, and warns of what will not work as its author meant.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use depute::mcp::Servers;
use depute::{BuildError, CapabilitySet, Posture, Runtime, Tool, Workspace};

use crate::config::Config;
use crate::exit::SetupError;
use crate::flags::Writes;
use crate::sections::Schema;
use crate::{approval, builtin, models, print, servers};

/// Lower than the library's, since one person's key has low rate limits.
const DEFAULT_CONCURRENCY: usize = 16;

/// The runtime, the name of the posture to run as the root, and the MCP servers to close at the end.
pub(crate) async fn runtime(config: &Config) -> Result<(Runtime, String, Servers), SetupError> {
    let (postures, root) = postures(config)?;
    let folder = config.workspace.as_deref().unwrap_or(Path::new("."));
    let mut tools = Workspace::open(folder).map_err(|error| SetupError::Workspace(folder.to_owned(), error))?.tools();
    let servers = servers::connect(config).await?;
    tools.extend(servers.tools());
    warn_of_unknown_names(&postures, &tools, config);

    let mut builder = models::register(Runtime::builder(), config, &postures)?
        .tools(tools)
        .max_concurrency(config.max_concurrency.unwrap_or(DEFAULT_CONCURRENCY))
        .strict(config.strict.unwrap_or_default());
    for (name, schema) in &config.schemas {
        let schema = match schema {
            Schema::File(path) => depute::postures::load_schema(path)?,
            Schema::InPlace(schema) => schema.clone(),
        };
        builder = builder.schema(name.as_str(), schema);
    }
    if let Some(depth) = config.max_depth {
        builder = builder.max_depth(depth);
    }
    if let Some(cache) = config.cache {
        builder = builder.cache(cache);
    }
    if let Some(entries) = config.cache_size {
        builder = builder.cache_size(entries);
    }
    if config.is_server {
        // The client changes files behind our back, so no result that rests on a read can be used again.
        builder = builder.cache_ttl(Duration::ZERO);
    }
    builder = match config.writes.unwrap_or(Writes::Ask) {
        Writes::Ask if !config.is_server => builder.approver(approval::Ask::default()),
        Writes::Ask | Writes::Deny => builder.approver(approval::Deny),
        Writes::Allow => builder,
    };
    let runtime = builder.postures(postures.iter().cloned()).build().map_err(|error| located(error, &postures))?;
    Ok((runtime, root, servers))
}

/// `error`, with the file of the posture that caused it.
fn located(error: BuildError, postures: &[Posture]) -> SetupError {
    if let BuildError::DuplicateName(name) | BuildError::BadName(name) = &error
        && let Some(posture) = postures.iter().find(|posture| posture.name() == &**name)
    {
        return SetupError::InFile { place: place(posture), message: error.to_string() };
    }
    error.into()
}

fn postures(config: &Config) -> Result<(Vec<Posture>, String), SetupError> {
    let folders = config.scan_dirs.as_deref().unwrap_or_default();
    let mut postures = if folders.is_empty() { builtin::specialists() } else { load(config, folders)? };
    if postures.is_empty() {
        print::warning("the posture folders hold no YAML posture or Markdown agent, so there is nobody to delegate to");
    }
    let root = match &config.posture {
        Some(name) if name != builtin::COORDINATOR || postures.iter().any(|it| it.name() == name) => name.clone(),
        _ => {
            let coordinator = builtin::coordinator(&postures);
            let name = coordinator.name().to_owned();
            postures.push(coordinator);
            name
        }
    };
    Ok((postures, root))
}

/// Each warning is given once, since a collection repeats it in most of its files.
fn load(config: &Config, folders: &[PathBuf]) -> Result<Vec<Posture>, SetupError> {
    const SHOWN: usize = 10;
    let loaded = config.loader().load_dirs(folders);
    let mut alike = BTreeMap::new();
    for warning in &loaded.warnings {
        alike.entry(warning.message()).and_modify(|(others, _)| *others += 1).or_insert((0, warning));
    }
    let mut alike: Vec<_> = alike.into_values().collect();
    alike.sort_by_key(|&(others, _)| std::cmp::Reverse(others));
    for (others, first) in alike.iter().take(SHOWN) {
        let more = if *others > 0 { format!(" (and {others} more like it)") } else { String::new() };
        print::warning(format_args!("{first}{more}"));
    }
    if alike.len() > SHOWN {
        print::warning(format_args!("{} other warnings; `depute check` lists them all", alike.len() - SHOWN));
    }
    Ok(loaded.into_result()?)
}

fn warn_of_unknown_names(postures: &[Posture], tools: &[Tool], config: &Config) {
    let tools: Vec<&str> = tools.iter().map(|tool| &*tool.spec().name).collect();
    let names: BTreeSet<&str> = postures.iter().map(Posture::name).collect();
    for posture in postures {
        let place = place(posture);
        let exists = |name: &&str| tools.iter().any(|tool| CapabilitySet::from([*name]).covers(tool));
        for tool in posture.named_tools().filter(|name| !exists(name)) {
            let outcome = if posture.tools_are_optional() {
                "the agent runs without it".to_owned()
            } else {
                format!("delegations to this posture are refused; the tools are {}", tools.join(", "))
            };
            print::warning(format_args!("{place}: there is no tool `{tool}`, so {outcome}"));
        }
        if let Some(name) = posture.named_schema().filter(|name| !config.schemas.contains_key(*name)) {
            print::warning(format_args!(
                "{place}: there is no schema `{name}`, so delegations to this posture are refused; add it to `schemas`"
            ));
        }
        for name in posture.named_delegates().filter(|name| !names.contains(name)) {
            print::warning(format_args!(
                "{place}: there is no posture `{name}`; add it, or remove it from `delegates`"
            ));
        }
    }
}

pub(crate) fn place(posture: &Posture) -> String {
    posture.file().map_or_else(|| posture.name().to_owned(), |file| file.display().to_string())
}
