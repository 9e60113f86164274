//! Builds a runtime from the settings, and warns of what will not work as its author meant.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use depute::{Approval, Approver, BuildError, Posture, Provider, ProviderError, Runtime, Tool, Veto, Workspace};

use crate::config::Config;
use crate::exit::SetupError;
use crate::flags::Writes;
use crate::{builtin, print};

/// Lower than the library's, since one person's key has low rate limits.
const DEFAULT_CONCURRENCY: usize = 16;

/// The runtime, and the name of the posture to run as the root.
pub(crate) fn runtime(config: &Config) -> Result<(Runtime, String), SetupError> {
    let (postures, root) = postures(config)?;
    let folder = config.workspace.as_deref().unwrap_or(Path::new("."));
    let tools = Workspace::open(folder).map_err(|error| SetupError::Workspace(folder.to_owned(), error))?.tools();
    warn_of_unknown_names(&postures, &tools);

    let (model, base_url) = (config.model.as_deref().ok_or(SetupError::NoModel)?, config.base_url.as_deref());
    let mut builder = Runtime::builder()
        .model(provider(model, base_url)?)
        .tools(tools)
        .max_concurrency(config.max_concurrency.unwrap_or(DEFAULT_CONCURRENCY))
        .strict(config.strict.unwrap_or_default());
    for (name, provider) in named_models(&postures, model, base_url) {
        builder = builder.role(name, provider);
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
    if config.writes != Some(Writes::Allow) {
        builder = builder.approver(DenyWrites);
    }
    let runtime = builder.postures(postures.iter().cloned()).build().map_err(|error| located(error, &postures))?;
    Ok((runtime, root))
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
    let mut postures = if folders.is_empty() { builtin::specialists() } else { depute::postures::load_dirs(folders)? };
    if postures.is_empty() {
        print::warning("the posture folders hold no *.yaml or *.yml file, so there is nobody to delegate to");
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

fn provider(model: &str, base_url: Option<&str>) -> Result<Provider, ProviderError> {
    let builder = Provider::builder(model);
    match base_url {
        Some(url) => builder.base_url(url).build(),
        None => builder.build(),
    }
}

/// A provider for each other model that a posture asks for, so far as one can be built.
fn named_models(postures: &[Posture], default: &str, base_url: Option<&str>) -> Vec<(String, Provider)> {
    let askers: BTreeMap<_, _> = postures.iter().rev().filter_map(|it| Some((it.named_model()?, it))).collect();
    let mut providers = Vec::new();
    for (model, asker) in askers.into_iter().filter(|&(model, _)| model != default) {
        let same_provider = model.split(':').next() == default.split(':').next();
        match provider(model, base_url.filter(|_| same_provider)) {
            Ok(provider) => providers.push((model.to_owned(), provider)),
            Err(error) => {
                print::warning(format_args!("{}: {default} serves in place of {model}: {error}", place(asker)))
            }
        }
    }
    providers
}

fn warn_of_unknown_names(postures: &[Posture], tools: &[Tool]) {
    let tools: Vec<&str> = tools.iter().map(|tool| &*tool.spec().name).collect();
    let names: BTreeSet<&str> = postures.iter().map(Posture::name).collect();
    for posture in postures {
        let place = place(posture);
        for tool in posture.named_tools().filter(|tool| !tools.contains(tool)) {
            print::warning(format_args!(
                "{place}: there is no tool `{tool}`, so delegations to this posture are refused; the tools are {}",
                tools.join(", ")
            ));
        }
        for name in posture.named_delegates().filter(|name| !names.contains(name)) {
            print::warning(format_args!(
                "{place}: there is no posture `{name}`; add it, or remove it from `delegates`"
            ));
        }
    }
}

fn place(posture: &Posture) -> String {
    posture.file().map_or_else(|| posture.name().to_owned(), |file| file.display().to_string())
}

/// Serves `--writes deny`, and `--writes ask` too, since there is no prompt to ask with.
struct DenyWrites;

impl Approver for DenyWrites {
    async fn approve(&self, approval: &Approval) -> Result<(), Veto> {
        // The user is told as well, because a model may not pass the reason on.
        print::warning(format_args!(
            "denied {} to {}; pass --writes allow to permit it",
            approval.tool,
            approval.caller.posture()
        ));
        Err("writes are denied in this run, so do not try again; the user can pass --writes allow".into())
    }
}
