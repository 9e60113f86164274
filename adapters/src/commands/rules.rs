//! What the scope of a rule such as `run_command(cargo test:*)` means.
//!
//! A scope is the words of one command, in which `*` stands for any text. A last `:*` or ` *` stands for any more words, or none.

use regex::Regex;

use super::shell::{Script, Word};

/// Programs that run the command which is among their arguments.
const WRAPPERS: [&str; 18] = [
    "builtin", "busybox", "command", "coproc", "doas", "env", "exec", "find", "flock", "ionice", "nice", "nohup",
    "setsid", "stdbuf", "sudo", "time", "timeout", "xargs",
];
/// Programs that run an argument as a script.
const SHELLS: [&str; 8] = ["bash", "dash", "eval", "ksh", "sh", "trap", "watch", "zsh"];
/// A denial holds for any command that nests shells deeper than this.
const MAX_SHELLS: usize = 4;
/// How far after a wrapper its command is looked for.
const MAX_WRAPPER_WORDS: usize = 64;
const MAX_OPTION_WORDS: usize = 8;
/// Between words, and in place of one that is not known. No command has either.
const GAP: &str = "\0";
const UNKNOWN: &str = "\u{1}";

struct Scope {
    words: Vec<String>,
    pattern: Regex,
}

impl Scope {
    fn parse(scope: &str) -> Result<Self, String> {
        let fixed = scope.strip_suffix(":*").or_else(|| scope.strip_suffix(" *"));
        let is_simple = !scope.contains(['&', '|', ';', '<', '>', '`', '\n']) && scope.len() <= 1024;
        let words = shlex::split(fixed.unwrap_or(scope)).filter(|words| is_simple && !words.is_empty());
        let words = words.ok_or("expected the words of one command, such as `cargo test` or `cargo test:*`")?;
        let pieces: Vec<String> = words.join(GAP).split('*').map(regex::escape).collect();
        let more = if fixed.is_some() { format!("({GAP}.*)?") } else { String::new() };
        let pattern = Regex::new(&format!("(?s)^{}{more}$", pieces.join(".*"))).map_err(|error| error.to_string())?;
        Ok(Self { words, pattern })
    }

    fn matches(&self, command: &[Word]) -> bool {
        self.pattern
            .is_match(&command.iter().map(|word| word.as_deref().unwrap_or(UNKNOWN)).collect::<Vec<_>>().join(GAP))
    }

    /// Whether `command` matches by the last part of its program's path, or might once the shell has expanded it.
    fn may_match(&self, command: &[Word]) -> bool {
        let mut short = command.to_vec();
        short.iter_mut().take(1).flatten().for_each(|program| *program = name_of(program).to_owned());
        let might = |command: &[Word]| {
            let differs = self.words.iter().zip(command).find(|(ours, theirs)| theirs.as_ref() != Some(ours));
            differs.is_some_and(|(ours, theirs)| theirs.is_none() || (ours.contains('*') && command.contains(&None)))
        };
        // Options may stand before a subcommand, as in `git -C . push`.
        let has_options = short.get(1).is_some_and(|word| word.as_ref().is_some_and(|word| word.starts_with('-')));
        let starts = (2..short.len()).take(if has_options { MAX_OPTION_WORDS } else { 0 });
        [command, &short].into_iter().any(|command| self.matches(command) || might(command))
            || starts.into_iter().any(|start| self.matches(&[&short[..1], &short[start..]].concat()))
    }
}

fn name_of(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn is_one_of(word: &Word, programs: &[&str]) -> bool {
    word.as_deref().is_some_and(|word| programs.contains(&name_of(word)))
}

pub(super) fn check(scope: &str) -> Result<(), String> {
    Scope::parse(scope).map(drop)
}

/// Whether `command` is plain, and each of its parts matches one of `scopes`.
pub(super) fn allow(scopes: &[&str], command: &str) -> bool {
    let scopes: Vec<Scope> = scopes.iter().filter_map(|scope| Scope::parse(scope).ok()).collect();
    Script::parse(command).is_some_and(|Script { commands, is_plain }| {
        is_plain && !commands.is_empty() && commands.iter().all(|part| scopes.iter().any(|scope| scope.matches(part)))
    })
}

/// The first of `scopes` that some part of `command` may match. One that cannot be read matches all.
pub(super) fn denying<'a>(scopes: impl Iterator<Item = &'a str>, command: &str) -> Option<&'a str> {
    let mut scopes = scopes.peekable();
    let first = *scopes.peek()?;
    let mut parts = Vec::new();
    if collect(command, MAX_SHELLS, &mut parts).is_none() {
        return Some(first);
    }
    let is_hit = |scope: &Scope, part: &[Word]| {
        // Among a wrapper's arguments, only a known word is taken for the start of a command.
        let inner =
            (1..part.len()).take(MAX_WRAPPER_WORDS).filter(|&at| is_one_of(&part[0], &WRAPPERS) && part[at].is_some());
        [0].into_iter().chain(inner).any(|start| scope.may_match(&part[start..]))
    };
    scopes.find(|scope| Scope::parse(scope).map_or(true, |scope| parts.iter().any(|part| is_hit(&scope, part))))
}

/// Adds the simple commands of `script`, with those of the scripts that it gives to a shell. `None` if one cannot be read.
fn collect(script: &str, shells: usize, parts: &mut Vec<Vec<Word>>) -> Option<()> {
    for part in Script::parse(script)?.commands.into_iter().filter(|part| !part.is_empty()) {
        let looked_at = if is_one_of(&part[0], &WRAPPERS) { part.len() } else { 1 };
        if let Some(shell) = part[..looked_at].iter().position(|word| is_one_of(word, &SHELLS)) {
            let words: Vec<&str> = part[shell + 1..].iter().map(Option::as_deref).collect::<Option<_>>()?;
            // An option before `-c` may have a value, as `-o pipefail` has.
            let is_c = |word: &&str| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
            let from = words.iter().position(is_c).filter(|_| words[0].starts_with('-')).unwrap_or(0);
            let rest: Vec<&str> = words[from..].iter().copied().skip_while(|word| word.starts_with('-')).collect();
            // A shell with no script reads one from a pipe.
            collect(&Some(rest.join(" ")).filter(|rest| !rest.is_empty())?, shells.checked_sub(1)?, parts)?;
        }
        parts.push(part);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_covers_only_plain_commands_of_which_each_part_matches() {
        let scopes = ["cargo test:*", "git diff*", "ls", "grep *"];
        let allowed = [
            "cargo test",
            "cargo  'test' --lib a::b",
            "cargo \"test\"",
            "git diff HEAD~1 && ls",
            "ls; ls\nls",
            "cargo test | grep -v 'a|b; $(c) > d'",
            "grep \"x$\" *.rs",
            "cargo test \\\n --lib",
            "ls # note",
        ];
        for command in allowed {
            assert!(allow(&scopes, command), "{command}");
        }
        let refused = [
            "",
            "cargo testing",
            "cargo",
            "ls -l",
            "./cargo test",
            "cargo test; rm x",
            "cargo test || rm x",
            "cargo test\nrm x",
            "cargo test & rm x",
            "cargo test &",
            "cargo test $(rm x)",
            "cargo test `rm x`",
            "cargo test \"$(rm x)\"",
            "cargo test $HOME",
            "cargo test > f",
            "cargo test 2>&1",
            "cargo test <(rm x)",
            "cargo test <<< x",
            "A=1 cargo test",
            "(cargo test)",
            "cargo test '",
            "cargo tes?",
            "cargo test\\\nx",
            "cargo test \"\\\\$(rm x)\"",
            "cargo test\rrm",
            "cargo test $'\\x41'",
            "cargo test\\ x",
            "cargo test\n\\rm x",
            "cargo test a#;rm x",
            "cargo test \\ #; rm x",
            "cargo test |& rm x",
        ];
        for command in refused {
            assert!(!allow(&scopes, command), "{command}");
        }
    }

    #[test]
    fn a_denial_finds_its_command_wherever_it_is_and_when_it_cannot_tell() {
        let is_denied = |command| denying(["rm:*", "git push:*"].into_iter(), command).is_some();
        let denied = [
            "rm x",
            "ls && rm x",
            "echo $(rm x)",
            "/bin/rm x",
            "r\\m x",
            "'rm' x",
            "A=1 rm x",
            "env A=1 rm x",
            "ls | xargs rm",
            "sh -c 'ls; rm x'",
            "sudo bash -lc \"git push\"",
            "eval rm x",
            "bash -o pipefail --norc -c 'rm a'",
            "bash -euo pipefail -c 'rm a'",
            "bash -o noclobber -c 'rm a'",
            "trap 'rm b' EXIT",
            "git -C . --no-pager push",
            "$X x",
            "git $X",
            "for f in *; do rm $f; done",
            "rm x > f",
            "echo rm x | sh",
            "r{m,} x",
            "ls '",
            "ls\n\\rm x",
        ];
        for command in denied {
            assert!(is_denied(command), "{command}");
        }
        for command in [
            "git status",
            "grep rm f",
            "echo 'rm x' > f",
            "rmdir d",
            "ls $HOME",
            "git log $X",
            "sh -c ls",
            "find . -name *.rs",
        ] {
            assert!(!is_denied(command), "{command}");
        }
        assert!(denying(["a | b"].into_iter(), "ls").is_some() && check("a | b").is_err());
    }

    #[test]
    fn deep_nesting_is_judged_without_recursion() {
        let nested = format!("{}rm x{}", "echo $(".repeat(10_000), ")".repeat(10_000));
        assert!(!allow(&["echo:*"], &nested) && denying(["rm:*"].into_iter(), &nested).is_some());
    }
}
