//! Any command line is judged by rules, and no text around a denied command hides it or gets it granted.
#![no_main]

#[path = "../../../adapters/src/commands/rules.rs"]
mod rules;
#[path = "../../../adapters/src/commands/shell.rs"]
mod shell;

const GRANTS: [&str; 2] = ["ls:*", "cargo test:*"];

fn is_granted(command: &str) -> bool {
    rules::allow(&GRANTS, command)
}

fn is_denied(command: &str) -> bool {
    rules::denying(["rm:*"].into_iter(), command).is_some()
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    _ = rules::check(text);
    let before = format!("rm x; {text}");
    assert!(is_denied(&before) && !is_granted(&before));
    // A granted command leaves no quote or other construct open, so the shell would run a line after it.
    if is_granted(text) {
        let after = format!("{text}\n\nrm x");
        assert!(!is_denied(text) && is_denied(&after) && !is_granted(&after));
    }
});
