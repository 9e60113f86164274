//! Turns specs such as `openai:gpt-6-luna` into the models of a runtime, each with its own server, key and price.

use std::collections::BTreeMap;
use std::env;
use std::fmt::Display;

use depute::{AnyModel, Caveat, Model, Posture, Provider, ProviderBuilder, ProviderError, RateLimits, RuntimeBuilder};

use crate::config::{Config, Server, provider_of};
use crate::exit::SetupError;
use crate::findings::Finding;
use crate::print;

/// Gives `builder` the default model, and each model and role that one of `postures` asks for.
pub(crate) fn register(
    builder: RuntimeBuilder,
    config: &Config,
    postures: &[Posture],
) -> Result<RuntimeBuilder, SetupError> {
    let default = default(config)?;
    let mut builder = builder.model(build(&default, config)?);

    let askers = |wish: fn(&Posture) -> Option<&str>| -> BTreeMap<&str, &Posture> {
        postures.iter().rev().filter_map(|posture| Some((wish(posture)?, posture))).collect()
    };
    for (spec, asker) in askers(Posture::named_model) {
        match build(spec, config) {
            Ok(model) => builder = builder.role(spec, model),
            // `lint` warns of a malformed spec or an unknown provider, since those show without a key.
            Err(_) if fault(spec, config).is_some() => {}
            Err(error) => {
                print::warning(Finding::about(asker, format_args!("{default} serves in place of {spec}: {error}")))
            }
        }
    }
    // A role that no posture has is not built, so its key need not be set. Any session may need a summary.
    for name in askers(Posture::named_role).into_keys().chain(["compaction"]) {
        let Some(role) = config.roles.get(name) else {
            // `lint` has warned of it, and the library would again.
            if name != "compaction" {
                builder = builder.role(name, build(&default, config)?);
            }
            continue;
        };
        let build = |spec| build(spec, config).map_err(|error| at(format!("roles.{name}"), error));
        builder = match &role.fallback {
            Some(fallback) => builder.role_with_fallback(name, build(&role.model)?, build(fallback)?),
            None => builder.role(name, build(&role.model)?),
        };
    }
    Ok(builder)
}

/// The spec of the model that serves each posture that asks for no other.
pub(crate) fn default(config: &Config) -> Result<String, SetupError> {
    config.model.clone().map_or_else(|| unasked_default(config), Ok)
}

/// The model of a run that names none: that of the first provider whose key is set, or else the local one.
fn unasked_default(config: &Config) -> Result<String, SetupError> {
    for (spec, variable) in Provider::default_specs() {
        let configured = config.providers.get(provider_of(spec)).and_then(|server| server.api_key_env.as_deref());
        let variable = configured.unwrap_or(variable);
        if key_in(variable).is_some() {
            print::note(format_args!("using {spec}, since {variable} is set; pass --model for another"));
            return Ok(spec.to_owned());
        }
    }
    keyless_default()
}

#[cfg(feature = "local")]
fn keyless_default() -> Result<String, SetupError> {
    let spec = format!("local:{}", depute::LocalModel::DEFAULT);
    print::note(format_args!(
        "using {spec}, since no key is set. It is only for trying depute out; pass --model for another"
    ));
    Ok(spec)
}

#[cfg(not(feature = "local"))]
fn keyless_default() -> Result<String, SetupError> {
    let choices = Provider::default_specs().map(|(spec, variable)| format!("\n  set {variable}, to use {spec}"));
    Err(SetupError::NoModel(choices.collect()))
}

pub(crate) fn key_in(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|key| !key.trim().is_empty())
}

/// The model, under the spec that the user wrote, so that a message names what `prices` is keyed by.
fn build(spec: &str, config: &Config) -> Result<AnyModel, SetupError> {
    let model = match local_source(spec, config) {
        #[cfg(feature = "local")]
        Some(source) => AnyModel::new(crate::local::load(source)?),
        #[cfg(not(feature = "local"))]
        Some(_) => return Err(SetupError::NoLocal),
        None => AnyModel::new(provider(spec, config)?),
    };
    Ok(model.named(spec))
}

/// The name or folder in `local:NAME`, unless the user has a server that they call `local`.
pub(crate) fn local_source<'a>(spec: &'a str, config: &Config) -> Option<&'a str> {
    let (provider, source) = spec.split_once(':')?;
    (provider.eq_ignore_ascii_case("local") && !config.providers.contains_key(provider)).then_some(source)
}

fn provider(spec: &str, config: &Config) -> Result<Provider, SetupError> {
    let (name, unset) = (provider_of(spec), Server::default());
    let server = config.providers.get(name).unwrap_or(&unset);
    let limits = RateLimits::default()
        .requests(server.requests_per_minute.unwrap_or_default())
        .tokens(server.tokens_per_minute.unwrap_or_default());
    let mut builder = Provider::builder(&built_in_spec(spec, config)).rate_limits(limits);
    if let Some((_, rates)) = config.prices.iter().find(|(priced, _)| priced.eq_ignore_ascii_case(spec)) {
        builder = builder.price(rates.price());
    }
    if let Some(url) = &server.base_url {
        builder = builder.base_url(url);
    }
    for (name, value) in &server.headers {
        builder = builder.header_from_env(name, value);
    }
    if let Some(time) = server.idle_timeout.as_ref().filter(|time| !time.0.is_zero()) {
        builder = builder.idle_timeout(time.0);
    }
    builder = server.image_tokens.into_iter().fold(builder, ProviderBuilder::image_tokens);
    builder = server.pdf_tokens.into_iter().fold(builder, ProviderBuilder::pdf_tokens);
    builder = match server.api_key_env.as_deref() {
        Some("") => builder.api_key(""),
        // The key of the provider whose protocol it borrows is not for this server.
        None if server.protocol.is_some() => builder.api_key(""),
        None => builder,
        Some(variable) => {
            // The name is not repeated, since people paste the key itself there.
            let missing = "no variable of that name holds a key; give the name of an environment variable, and set it";
            builder.api_key(key_in(variable).ok_or_else(|| at(format!("providers.{name}.api_key_env"), missing))?)
        }
    };
    builder.build().map_err(|error| match error {
        ProviderError::BadHeader(why) => at(format!("providers.{name}.headers"), why),
        other => other.into(),
    })
}

/// What the model that would serve `posture` says of its settings. It needs no key, and sends nothing.
pub(crate) fn caveats(posture: &Posture, config: &Config) -> Vec<Caveat> {
    let role = posture.named_role().and_then(|role| config.roles.get(role)).map(|role| &*role.model);
    let spec = posture.named_model().or(role).or(config.model.as_deref());
    // With no model named, a server of unknown make still shows what no API takes.
    let mut builder = Provider::builder(&spec.map_or("openai-chat:any".to_owned(), |it| built_in_spec(it, config)));
    if let Some(url) = spec.and_then(|spec| config.providers.get(provider_of(spec))?.base_url.as_ref()) {
        builder = builder.base_url(url);
    }
    let mut settings = posture.model_settings().clone();
    settings.reasoning_effort = settings.reasoning_effort.or(config.reasoning_effort);
    builder.api_key("unused").build().map(|model| model.caveats(&settings)).unwrap_or_default()
}

/// `spec`, with the protocol in place of a provider that the user named.
fn built_in_spec(spec: &str, config: &Config) -> String {
    let name = provider_of(spec);
    let protocol = config.providers.get(name).and_then(|server| server.protocol.as_deref());
    spec.replacen(name, protocol.unwrap_or(name), 1)
}

/// What is wrong with the form or the provider of `spec`, if it is not a local model.
pub(crate) fn fault(spec: &str, config: &Config) -> Option<ProviderError> {
    provider_fault(spec, config).filter(|_| local_source(spec, config).is_none())
}

fn provider_fault(spec: &str, config: &Config) -> Option<ProviderError> {
    let error = Provider::builder(&built_in_spec(spec, config)).api_key("").build().err();
    error.filter(|error| matches!(error, ProviderError::BadSpec(_) | ProviderError::UnknownProvider(_)))
}

/// Refuses a misspelt provider, whose server, limits or price would else be passed over in silence. It needs no key.
pub(crate) fn check_names(config: &Config) -> Result<(), SetupError> {
    // First, since a base URL is filed under the model's provider, and the user may have written no such key.
    if let Some(error) = config.model.as_deref().and_then(|spec| fault(spec, config)) {
        return Err(error.into());
    }
    for (name, server) in &config.providers {
        let key = format!("providers.{name}");
        if server.protocol.is_some() && server.base_url.is_none() {
            return Err(at(key, "`protocol` needs a `base_url` beside it"));
        }
        if let Some(error) = provider_fault(&format!("{name}:any"), config) {
            return Err(at(key, format!("{error}, or set `protocol: openai` here")));
        }
    }
    if let Some(error) = config.prices.keys().find_map(|spec| provider_fault(spec, config)) {
        return Err(at("prices".to_owned(), error));
    }
    for (name, role) in &config.roles {
        if let Some(error) = [&role.model].into_iter().chain(&role.fallback).find_map(|spec| fault(spec, config)) {
            return Err(at(format!("roles.{name}"), error));
        }
    }
    Ok(())
}

fn at(key: String, message: impl Display) -> SetupError {
    Finding::new("", format_args!("`{key}` in the configuration: {message}")).into()
}
