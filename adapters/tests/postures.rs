//! Posture files: what they mean, and what is said of a bad one.
#![cfg(feature = "postures")]

use std::fs;
use std::time::{Duration, Instant};

use depute_adapters::postures::{LoadError, load_dirs, load_file};
use depute_messages::chat::ToolCall;
use depute_messages::posture::{Allowed, Delegates, Example, Fields, OutputSchema, Posture};
use depute_messages::{Budget, Cost};
use tempfile::TempDir;

const ANALYST: &str = "\
name: analyst
description: reads closely
allowed_tools: [read_file]
grant_tools: [write_file]
delegates: [summarizer]
model: {model_role: reasoning, max_tokens: 4000, temperature: 0}
default_budget: {timeout: 1m30s, max_tokens: 50000, max_tool_calls: 20, max_delegations: 3, max_turns: 7}
max_budget:
  max_tokens: 200000
max_recursion_depth: 2
cache: false
system_prompt: |
  You are careful.
  Quote your sources.
";

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn load(content: impl AsRef<[u8]>) -> Result<Posture, LoadError> {
    load_file(folder(&[("stem.yaml", content.as_ref())]).path().join("stem.yaml"))
}

fn fields(content: &str) -> Fields {
    load(content).unwrap().into_fields()
}

#[test]
fn a_file_says_the_same_as_code() {
    let budget = Budget::new().timeout(Duration::from_secs(90)).tokens(50_000).tool_calls(20).delegations(3).turns(7);
    let in_code = Posture::new("analyst")
        .description("reads closely")
        .system("You are careful.\nQuote your sources.")
        .allowed_tools(["read_file"])
        .grant_tools(["write_file"])
        .delegates(["summarizer"])
        .model_role("reasoning")
        .max_output_tokens(4000)
        .temperature(0.0)
        .default_budget(budget)
        .max_budget(Budget::new().tokens(200_000))
        .max_delegation_depth(2)
        .cache(false);
    let loaded = fields(ANALYST);
    assert!(loaded.file.as_ref().unwrap().ends_with("stem.yaml"));
    assert_eq!(Fields { file: None, ..loaded }, in_code.into_fields());
}

#[test]
fn how_an_editor_saves_a_file_does_not_change_its_version() {
    let version = load(ANALYST).unwrap().version();
    let utf16 = format!("\u{feff}{ANALYST}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        format!("\u{feff}{ANALYST}").into_bytes(),
        ANALYST.replace('\n', "\r\n").into_bytes(),
        format!("\n\n---\n{}\n\n", ANALYST.replace("\nm", "\n\n# note\nm")).into_bytes(),
        ANALYST.trim_end().into(),
        utf16,
    ] {
        assert_eq!(load(saved).unwrap().version(), version);
    }
}

#[test]
fn tools_and_delegates_follow_from_what_is_left_out() {
    let reads = || Allowed::Named(["read_file"].into());
    for (content, tools, delegates) in [
        ("{}", Allowed::ParentReads, Delegates::Unset),
        ("allowed_tools: inherit", Allowed::Inherit, Delegates::Unset),
        ("allowed_tools: []\ndelegates: []", Allowed::Named([].into()), Delegates::Named([].into())),
        ("allowed_tools: [read_file, delegate]", reads(), Delegates::All),
        ("allowed_tools: [delegate, read_file]\ndelegates: [a]", reads(), Delegates::Named(["a"].into())),
    ] {
        let fields = fields(content);
        assert_eq!((fields.allowed_tools, fields.delegates), (tools, delegates), "{content}");
    }
}

#[test]
fn zero_and_null_mean_unset() {
    let unset = "name:\nallowed_tools: null\ndelegates:\noutput_schema: null\nmax_recursion_depth: 0\nmax_budget:\n\
        model: {max_tokens: 0, provider: '', model: null}\n\
        default_budget: {timeout: 0, max_tokens: 0, max_tool_calls: null, max_turns: 0, max_cost: 0}";
    assert_eq!(fields(unset).version(), fields("{}").version());
    assert_eq!(&*fields(unset).name, "stem");
}

#[test]
fn a_timeout_is_a_time_or_plain_seconds() {
    for written in ["90", "90.0", "'90'", "90s", "1m30s", "1m 30s", "1.5m"] {
        let timeout = fields(&format!("default_budget: {{timeout: {written}}}")).default_budget.timeout;
        assert_eq!(timeout, Some(Duration::from_secs(90)), "{written}");
    }
}

#[test]
fn a_provider_and_a_model_make_one_name() {
    assert_eq!(fields("model: openai:small").model.as_deref(), Some("openai:small"));
    assert_eq!(fields("model: {provider: openai, model: small}").model.as_deref(), Some("openai:small"));
}

#[test]
fn an_error_gives_the_file_the_line_and_the_way_out() {
    for (third_line, way_out) in [
        ("alowed_tools: []", "unknown key `alowed_tools`; remove it, or use one of: name,"),
        ("default_budget: {tokens: 5}", "max_tokens"),
        ("default_budget: {max_tokens: -5}", "whole number"),
        ("default_budget: {timeout: soon}", "such as 60s"),
        ("max_budget: {max_cost: '0,5'}", "such as 2.50"),
        ("output_schema: [report]", "a name, a .json file"),
        ("allowed_tools: read_file", "or `inherit`"),
        ("delegates: other", "expected a list"),
        ("model: small", "PROVIDER:NAME"),
        ("model: {provider: openai}", "needs a `model`"),
        ("model: {temperature: -1}", "from 0 up"),
        ("model: {temperature: warm}", "such as 0.7"),
        ("cache: never", "true or false"),
        ("description: [a]", "in quotes"),
        ("description: use it: often", "quote text"),
        ("name: again", "duplicate"),
        ("--- {name: second}", "its own file"),
    ] {
        let error = load(format!("name: a\n\n{third_line}\n")).unwrap_err().to_string();
        assert!(error.contains("stem.yaml:3: ") && error.contains(way_out), "{third_line}: {error}");
    }
    assert!(load("# nothing\n").unwrap_err().to_string().contains("empty"));
    assert!(load(b"description: caf\xe9\n").unwrap_err().to_string().contains("UTF-8"));
}

#[test]
fn a_huge_file_and_an_alias_bomb_are_refused_at_once() {
    let mut bomb = "output_schema:\n  k0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        bomb += &format!("  k{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(", "));
    }
    let start = Instant::now();
    assert!(load(bomb).unwrap_err().to_string().contains("too large or too complex"));
    assert!(load(format!("description: {}", "x".repeat(1 << 20))).unwrap_err().to_string().contains("over 1 MiB"));
    assert!(start.elapsed() < Duration::from_secs(2));
}

#[test]
fn folders_are_read_once_in_order_and_to_any_depth() {
    let folder = folder(&[
        ("z.yaml", b"{}"),
        ("sub/deep/m.YML", b"{}"),
        ("a.yml", b"{}"),
        (".hidden.yaml", b"]"),
        (".git/x.yaml", b"]"),
        ("notes.txt", b"]"),
    ]);
    #[cfg(unix)]
    std::os::unix::fs::symlink("..", folder.path().join("sub/loop")).unwrap();
    let postures = load_dirs([folder.path(), &folder.path().join("sub/.."), &folder.path().join("sub")]).unwrap();
    assert_eq!(postures.iter().map(Posture::name).collect::<Vec<_>>(), ["a", "m", "z"]);
}

#[test]
fn every_bad_file_is_reported_and_a_duplicate_name_gives_both_files() {
    let folder = folder(&[("a.yaml", b"{}"), ("b.yaml", b"name: a"), ("c.yaml", b"\nbogus: 1")]);
    let error = load_dirs([folder.path(), &folder.path().join("absent")]).unwrap_err();
    let found: Vec<_> =
        error.iter().map(|error| (error.file().file_name().unwrap().to_str().unwrap(), error.line())).collect();
    assert_eq!(found, [("b.yaml", None), ("c.yaml", Some(2)), ("absent", None)]);
    assert!(error.iter().next().unwrap().message().contains("a.yaml"), "{error}");
    assert_eq!(error.to_string().lines().count(), 3);
}

#[test]
fn an_output_schema_is_a_name_a_file_beside_the_posture_or_in_place() {
    let inline = OutputSchema::Inline(serde_json::json!({"type": "object"}));
    for (given, meant) in
        [("report", OutputSchema::Named("report".into())), ("forms/r.json", inline.clone()), ("{type: object}", inline)]
    {
        let yaml = format!("output_schema: {given}");
        let folder =
            folder(&[("a.yaml", yaml.as_bytes()), ("forms/r.json", b"\xEF\xBB\xBF{\"type\":\t\"object\"}\r\n")]);
        assert_eq!(load_file(folder.path().join("a.yaml")).unwrap().into_fields().output_schema, Some(meant));
    }
}

#[test]
fn costs_and_examples_mean_what_they_say() {
    let yaml = "default_budget: {max_cost: 0.25}\nmax_budget: {max_cost: $2}\n\
        examples: [{task: Hi, calls: [{name: wave, arguments: {at: you}, result: done}], answer: Hello}]";
    let fields = load(yaml).unwrap().into_fields();
    let costs = [fields.default_budget.cost, fields.max_budget.cost];
    assert_eq!(costs, [250_000, 2_000_000].map(|micros| Some(Cost::from_micros(micros))));
    assert_eq!(fields.examples, [Example::new("Hi", "Hello").call(ToolCall::new("wave", r#"{"at":"you"}"#), "done")]);
}
