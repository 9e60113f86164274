//! A folder becomes a model once, or is refused with the cause.

use std::fs::{self, File};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use depute::{LocalModel, Runtime};

use crate::tiny::{END, Tiny, talker};

/// What a fresh load of the model says, and whether that load quantised.
async fn load_and_ask(tiny: &Tiny) -> (String, bool) {
    let quantised = Arc::new(AtomicBool::new(false));
    let seen = quantised.clone();
    let model = tiny.builder().on_progress(move |_| seen.store(true, Ordering::Relaxed)).load().await.unwrap();
    let runtime = Runtime::builder().model(model).posture(talker("root")).build().unwrap();
    (runtime.run("root", "go").await.unwrap().output.result, quantised.load(Ordering::Relaxed))
}

#[tokio::test]
async fn weights_are_quantised_again_only_if_the_cache_is_damaged_or_the_checkpoint_changes() {
    let tiny = Tiny::new(&format!("\nok{END}"));
    assert_eq!(load_and_ask(&tiny).await, ("ok".into(), true));
    assert_eq!(load_and_ask(&tiny).await, ("ok".into(), false));

    let cached = fs::read_dir(tiny.path("cache")).unwrap().next().unwrap().unwrap().path();
    File::options().write(true).open(cached).unwrap().set_len(5000).unwrap();
    assert_eq!(load_and_ask(&tiny).await, ("ok".into(), true));

    tiny.teach(&format!("\nno{END}"));
    let checkpoint = File::options().write(true).open(tiny.path("model.safetensors")).unwrap();
    checkpoint.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(load_and_ask(&tiny).await, ("no".into(), true));
}

#[tokio::test]
async fn loads_that_race_leave_one_whole_file() {
    let tiny = Tiny::new(&format!("\nok{END}"));
    let loads = futures_util::future::join_all((0..4).map(|_| load_and_ask(&tiny))).await;
    assert!(loads.iter().all(|(answer, _)| answer == "ok"));
    assert_eq!(fs::read_dir(tiny.path("cache")).unwrap().count(), 1);
}

#[tokio::test]
async fn json_that_was_saved_on_windows_loads() {
    let tiny = Tiny::new(&format!("\nok{END}"));
    for file in ["config.json", "tokenizer.json"].map(|name| tiny.path(name)) {
        fs::write(&file, format!("\u{feff}{}", fs::read_to_string(&file).unwrap().replace('\n', "\r\n"))).unwrap();
    }
    assert_eq!(load_and_ask(&tiny).await.0, "ok");
}

#[tokio::test]
async fn a_model_of_another_kind_is_refused_with_its_file_and_the_cause() {
    for (file, from, to, cause) in [
        ("config.json", "llama", "gpt2", "config.json: only the `llama` model type"),
        ("config.json", "hidden_size", "width", "config.json: missing field `hidden_size`"),
        ("config.json", r#"layers": 1"#, r#"layers": 2"#, "model.layers.1.input_layernorm"),
        ("tokenizer.json", "<|im_end|>", "</s>", "tokenizer.json: it has no special token <|im_end|>"),
    ] {
        let tiny = Tiny::new("");
        fs::write(tiny.path(file), fs::read_to_string(tiny.path(file)).unwrap().replace(from, to)).unwrap();
        let error = tiny.builder().load().await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_mistyped_path_is_not_taken_for_a_name() {
    for source in ["", "SmolLM2", "./missing", "/missing", "a/b/c", "a/b?c"] {
        let error = LocalModel::builder(source).load().await.unwrap_err().to_string();
        assert!(error.contains("neither a folder nor"), "{error}");
    }
}
