//! Builds a runtime from the settings.

use std::time::Duration;

use depute::inbox::ItemKind;
use depute::mcp;
use depute::postures::Loaded;
use depute::{BuildError, Posture, Provider, Runtime, RuntimeBuilder, Tool};

use crate::config::{Config, Mode};
use crate::exit::SetupError;
use crate::findings::Finding;
use crate::flags::{Switch, Writes};
use crate::journal::{OpenJournal, StoredSetup};
use crate::servers::Servers;
use crate::{approval, builtin, findings, lint, models, print, tools};

/// Lower than the library's, since one person's key has low rate limits.
const DEFAULT_CONCURRENCY: usize = 16;

/// The runtime, and the name of the posture to run as the root.
///
/// From then on `config` names its model, also if the user did not.
pub(crate) async fn runtime(
    config: &mut Config,
    journal: Option<&OpenJournal>,
    servers: &Servers,
) -> Result<(Runtime, String), SetupError> {
    let loaded = load(config);
    let mut postures = loaded.clone().into_result()?;
    config.protect_sources(postures.iter().filter_map(Posture::file));
    let servers = servers.connect(config).await?;
    servers.warnings().iter().for_each(print::warning);
    let (builder, tools) = equipped(config, servers, journal).await?;
    findings::summarise(&lint::warnings(&loaded, &tools, config));
    let root = root(config, &mut postures);
    models::check_names(config)?;
    config.model = Some(models::default(config)?);
    let runtime = finish(builder, config, &postures).await?;
    findings::summarise(&lint::large_tool_lists(&runtime, &root));
    Ok((runtime, root))
}

/// The runtime of a run that the journal has.
pub(crate) async fn stored_runtime(
    run_setup: &StoredSetup,
    journal: &OpenJournal,
    servers: &Servers,
) -> Result<Runtime, SetupError> {
    let StoredSetup { config, postures, .. } = run_setup;
    let servers = servers.connect(config).await?;
    servers.warnings().iter().for_each(print::warning);
    let (builder, _) = equipped(config, servers, Some(journal)).await?;
    finish(builder, config, postures).await
}

async fn finish(builder: RuntimeBuilder, config: &Config, postures: &[Posture]) -> Result<Runtime, SetupError> {
    let builder = models::register(builder, config, postures)?;
    let builder = config.nats.connect(builder).await?;
    builder.postures(postures.iter().cloned()).build().map_err(|error| located(error, postures))
}

/// All of a runtime but its models and postures, and the names of its tools.
pub(crate) async fn equipped(
    config: &Config,
    servers: &mcp::Servers,
    journal: Option<&OpenJournal>,
) -> Result<(RuntimeBuilder, Vec<String>), SetupError> {
    with_tools(config, tools::all(config, servers, journal.and_then(|opened| opened.location.file())).await?, journal)
}

/// As [`equipped`], with these `tools`.
pub(crate) fn with_tools(
    config: &Config,
    tools: Vec<Tool>,
    journal: Option<&OpenJournal>,
) -> Result<(RuntimeBuilder, Vec<String>), SetupError> {
    let names: Vec<String> = tools.iter().map(|tool| tool.spec().name.to_string()).collect();
    let pauses = |kind| config.pause_on.contains(&kind);

    let mut builder = Runtime::builder()
        .tools(tools)
        .allow(tools::rules("--allow", &config.allow, &names, config)?)
        .deny(tools::rules("--deny", &config.deny, &names, config)?)
        .max_concurrency(config.max_concurrency.unwrap_or(DEFAULT_CONCURRENCY).min(Provider::max_connections()))
        .patience(config.patience())
        .trace_content(crate::telemetry::wants_content())
        .strict(config.strict.unwrap_or_default());
    if let Some(opened) = journal {
        builder = builder.journal(opened.journal.clone());
    }
    for instructions in &config.instructions {
        builder = builder.instructions(instructions.load()?);
    }
    for (name, schema) in &config.schemas {
        builder = builder.schema(name.as_str(), schema.load()?);
    }
    if let Some(tokens) = config.max_output_tokens {
        builder = builder.max_output_tokens(tokens);
    }
    if let Some(effort) = config.reasoning_effort {
        builder = builder.reasoning_effort(effort);
    }
    if let Some(compaction) = config.compaction {
        builder = builder.compaction(compaction == Switch::On);
    }
    if let Some(tokens) = config.working_size {
        builder = builder.working_size(tokens);
    }
    if let Some(closing_answer) = config.closing_answer {
        builder = builder.closing_answer(closing_answer);
    }
    if let Some(depth) = config.max_depth {
        builder = builder.max_depth(depth);
    }
    if let Some(retries) = config.retries {
        builder = builder.retries(retries);
    }
    if let Some(cache) = config.cache {
        builder = builder.cache(cache);
    }
    if let Some(entries) = config.cache_size {
        builder = builder.cache_size(entries);
    }
    if config.mode == Mode::Server {
        // The client changes files behind our back, so no result that rests on a read can be used again.
        builder = builder.cache_ttl(Duration::ZERO);
    }
    let writes = config.writes.unwrap_or(Writes::Ask);
    builder = builder
        .pause_on(config.pause_on.iter().copied().filter(|&it| it != ItemKind::Approval || writes == Writes::Ask));
    if let Some(time) = config.item_expiry {
        builder = builder.item_expiry(time.0);
    }
    builder = match (writes, config.mode) {
        // A worker asks the host of each run in any case.
        (Writes::Allow, _) | (Writes::Ask, Mode::Worker) => builder,
        (Writes::Ask, Mode::Host) => builder.approver(approval::Ask::new(
            config.workspace(),
            journal.and_then(|opened| opened.location.file()),
            pauses(ItemKind::Approval),
        )),
        (Writes::Ask, Mode::Server) | (Writes::Deny, _) => builder.approver(approval::Deny),
    };
    Ok((builder, names))
}

/// `error`, with the file of the posture that caused it.
fn located(error: BuildError, postures: &[Posture]) -> SetupError {
    if let BuildError::DuplicateName(name) | BuildError::BadName(name) = &error
        && let Some(posture) = postures.iter().find(|posture| posture.name() == &**name)
    {
        return Finding::about(posture, error).into();
    }
    error.into()
}

/// The postures of the folders, or with no folder the built-in specialists.
pub(crate) fn load(config: &Config) -> Loaded {
    let folders = config.scan_dirs.as_deref().unwrap_or_default();
    let mut loaded = config.loader().load_dirs(folders);
    if folders.is_empty() {
        loaded.postures = builtin::specialists();
    }
    loaded
}

/// The name of the root. If that is the built-in coordinator, it is added to `postures`.
pub(crate) fn root(config: &Config, postures: &mut Vec<Posture>) -> String {
    match &config.posture {
        Some(name) if name != builtin::COORDINATOR || postures.iter().any(|it| it.name() == name) => name.clone(),
        _ => {
            let coordinator = builtin::coordinator(postures);
            let name = coordinator.name().to_owned();
            postures.push(coordinator);
            name
        }
    }
}
