//! Reads the files in `v1/`, and holds today's JSON against the release's.

use serde_json::Value;

pub(crate) fn fixture(name: &str) -> String {
    let path = format!("{}/tests/format/v1/{name}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}

/// Asserts that `today` has all that `release` has. An object may have gained keys, and nothing else may differ.
#[track_caller]
pub(crate) fn assert_keeps(today: &Value, release: &Value, path: &str) {
    match (today, release) {
        (Value::Object(today), Value::Object(release)) => {
            for (key, value) in release {
                let Some(now) = today.get(key) else { panic!("{path}.{key} has gone") };
                assert_keeps(now, value, &format!("{path}.{key}"));
            }
        }
        (Value::Array(today), Value::Array(release)) if today.len() == release.len() => {
            for (index, (now, value)) in today.iter().zip(release).enumerate() {
                assert_keeps(now, value, &format!("{path}[{index}]"));
            }
        }
        _ => assert!(today == release, "{path} has changed\n  today: {today}\nrelease: {release}"),
    }
}
