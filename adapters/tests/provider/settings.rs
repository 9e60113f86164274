//! Building a provider, and the names that it goes by.

use depute_adapters::provider::{Provider, ProviderError};
use depute_messages::Price;
use depute_messages::model::Model;

use crate::server::KEY;

const URL: &str = "http://127.0.0.1:1/v1";

fn build(spec: &str, url: &str, key: &str) -> Result<Provider, ProviderError> {
    Provider::builder(spec).base_url(url).api_key(key).build()
}

#[test]
fn a_bad_setting_names_the_way_out() {
    let why = |spec, url, key| build(spec, url, key).unwrap_err().to_string();
    for spec in ["", "gpt-5", "openai:", ":gpt-5", "openai: gpt-5"] {
        assert!(why(spec, URL, KEY).contains("PROVIDER:NAME"), "{spec}");
    }
    assert!(why("acme:m", URL, KEY).contains("`acme` (known: openai, openai-responses, anthropic"));
    for url in ["", "localhost:8080/v1", "127.0.0.1:8080", "ftp://127.0.0.1", "http://me:hunter2@"] {
        let why = why("openai:m", url, KEY);
        assert!(why.contains("bad base URL") && !why.contains("hunter2"), "{why}");
    }
    assert_eq!(build("openai:m", URL, "two\nlines").unwrap_err(), ProviderError::BadKey("OPENAI_API_KEY"));
}

#[test]
fn a_key_is_required_only_without_a_base_url() {
    let error = Provider::builder("openai:m").api_key(" ").build().unwrap_err();
    assert!(error.to_string().contains("set OPENAI_API_KEY"));
    assert!(build("openai:m", URL, "").is_ok());
    let error = Provider::builder("anthropic:m").api_key("").build().unwrap_err();
    assert_eq!(error, ProviderError::MissingKey("ANTHROPIC_API_KEY"));
    assert_eq!(Provider::builder("ollama:llama3:8b").api_key("").build().unwrap().name(), "ollama:llama3:8b");
}

#[test]
fn the_name_follows_the_model_and_the_server() {
    let name = |url: &str, key| build("openai:m", url, key).unwrap().name().to_owned();
    assert_eq!(name(URL, KEY), "openai:m@http://127.0.0.1:1/v1");
    assert_eq!(name(URL, KEY), name(&format!("{URL}/"), "another"));
    assert_ne!(name(URL, KEY), name("http://127.0.0.1:2/v1", KEY));
    assert_ne!(name(&format!("{URL}?deployment=a"), KEY), name(&format!("{URL}?deployment=b"), KEY));
}

#[test]
fn the_rate_limit_group_follows_the_server_and_the_key() {
    let group = |spec, url, key| build(spec, url, key).unwrap().rate_limit_group().to_owned();
    assert_eq!(group("openai:a", URL, KEY), group("openai:b", URL, KEY));
    assert_ne!(group("openai:a", URL, KEY), group("openai:a", URL, "another"));
    assert_ne!(group("openai:a", URL, KEY), group("openai:a", "http://127.0.0.1:2/v1", KEY));
}

#[test]
fn no_name_or_debug_output_shows_a_credential() {
    let builder = Provider::builder("openai:m").base_url("http://me:hunter2@127.0.0.1:1/v1?token=sesame").api_key(KEY);
    let provider = builder.clone().build().unwrap();
    let shown = format!("{builder:?} {provider:?} {} {}", provider.name(), provider.rate_limit_group());
    assert!(![KEY, "hunter2", "sesame"].iter().any(|secret| shown.contains(secret)), "{shown}");
}

#[test]
fn every_default_model_has_a_price() {
    assert_eq!(Provider::default_specs().count(), 8);
    for (spec, _) in Provider::default_specs() {
        assert!(Provider::builder(spec).api_key(KEY).build().unwrap().price(1000.into()).is_some(), "{spec}");
    }
}

#[test]
fn each_vendor_names_its_own_key_and_finds_its_own_prices() {
    for (spec, variable) in [
        ("openai-responses:gpt-5-mini", "OPENAI_API_KEY"),
        ("groq:llama-3.3-70b-versatile", "GROQ_API_KEY"),
        ("deepseek:deepseek-chat", "DEEPSEEK_API_KEY"),
        ("xai:grok-3", "XAI_API_KEY"),
        ("together:mistralai/Mixtral-8x7B-Instruct-v0.1", "TOGETHER_API_KEY"),
        ("fireworks:accounts/fireworks/models/gpt-oss-120b", "FIREWORKS_API_KEY"),
        ("openrouter:openai/gpt-5-mini", "OPENROUTER_API_KEY"),
        ("cohere:command-r-plus", "COHERE_API_KEY"),
        ("vertex:gemini-2.5-flash", "VERTEX_API_KEY"),
    ] {
        assert_eq!(Provider::builder(spec).api_key("").build().unwrap_err(), ProviderError::MissingKey(variable));
        assert!(Provider::builder(spec).api_key(KEY).build().unwrap().price(1000.into()).is_some(), "{spec}");
    }
}

#[test]
fn a_given_price_has_anthropics_surcharge_on_cache_writes_unless_it_sets_their_rate() {
    let plain = Price::per_million(4.0, 20.0);
    for (spec, given, write) in [
        ("anthropic:m", plain, 5.0),
        ("openrouter:anthropic/m", plain, 5.0),
        ("anthropic:m", plain.cache_write(4.0), 4.0),
        ("openrouter:openai/m", plain, 4.0),
    ] {
        let provider = Provider::builder(spec).api_key(KEY).price(given).build().unwrap();
        assert_eq!(provider.price(1000.into()), Some(plain.cache_write(write)), "{spec}");
    }
}

#[test]
fn a_prefix_with_no_checked_address_sends_its_key_only_to_a_given_one() {
    for spec in ["github:m", "heabsy:m", "api-route:m", "cloudgpu:m"] {
        assert!(Provider::builder(spec).api_key(KEY).build().unwrap_err().to_string().contains("--base-url"));
        assert!(build(spec, URL, KEY).is_ok());
    }
}
