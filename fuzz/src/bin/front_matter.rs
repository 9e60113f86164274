//! Any agent file loads or is refused, and never gets a tool that writes unless it names one or inherits.
#![no_main]

use std::sync::LazyLock;

use depute::postures::Loader;
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().expect("a temporary folder"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = FOLDER.path().join("agent.md");
    std::fs::write(&file, bytes).expect("a temporary file");
    let loaded = Loader::new().load_file(&file);
    // An escape, or another encoding, can spell a name in other bytes.
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains(['\\', '\0'])).map(str::to_lowercase);
    if let (Some(text), Some(posture)) = (text, loaded.postures.first()) {
        let writes = posture.named_tools().any(|tool| ["write_file", "edit_file"].contains(&tool));
        assert!(!writes || text.contains("write") || text.contains("edit"));
    }
});
