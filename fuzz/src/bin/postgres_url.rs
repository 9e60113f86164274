//! Any text is refused, or is a PostgreSQL URL whose values can be read.
#![no_main]

#[path = "../../../adapters/src/store/postgres/keys.rs"]
mod keys;
#[path = "../../../adapters/src/store/postgres/url.rs"]
mod url;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(url) = url::Url::parse(text) {
        for key in keys::PASSED_ON.iter().chain(keys::REFUSED.iter().map(|(key, ..)| key)) {
            assert_eq!(url.choice(key, &[]).is_ok(), url.bytes(key).is_none());
        }
    }
});
