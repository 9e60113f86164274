//! No modules of a folder import each other in a circle. This reads the sources, so it covers every feature.
//!
//! A file or a subfolder is one module, and so is the folder's own `lib.rs`, `main.rs` or `mod.rs`: its root. A name
//! that the root imports counts for the module that it comes from, and to re-export a name is not to use it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const FOLDERS: &[&str] =
    &["actors/src", "supervisor/src", "cli/src", "adapters/src", "adapters/src/local", "adapters/src/provider"];

const ROOT: &str = "(root)";

/// For each module, those that it uses, each with a file that does so.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR"));
    // The published package has none of the other crates.
    if !workspace.join("messages").exists() {
        return;
    }
    let cycles = FOLDERS.iter().filter_map(|folder| {
        let mut files = Vec::new();
        read(&workspace.join(folder), "", &mut files);
        let prefix: Vec<&str> = folder.split('/').skip(2).collect();
        Some(format!("{folder}: {}", cycle(&graph(&prefix, &files))?))
    });
    let cycles: Vec<String> = cycles.collect();
    assert!(cycles.is_empty(), "modules import each other in a circle:\n{}", cycles.join("\n"));
}

#[test]
fn every_form_of_import_is_seen_and_comments_and_tests_are_not() {
    let cycle_with = |b: &str| {
        let root = "mod a; mod b; pub use a::{A, B as C}; use self::a::D; pub use b::E; struct Own(D);";
        let files = [("mod.rs", root), ("a.rs", "use super::b::E;"), ("b/inner.rs", b)];
        cycle(&graph(&["top"], &files.map(|(name, text)| (name.to_owned(), text.to_owned()))))
    };
    assert_eq!(cycle_with("use crate::top::a::A;").unwrap(), "a -> b (in a.rs), b -> a (in b/inner.rs)");
    for import in [
        "fn f<'x>() { g('\"', super::super::a::f()) }",
        "use crate::{other, top::{b, a::{self, A}}};",
        "use super::super::C;",
        "use crate::top::Own;",
        "use crate::top::*;",
        "mod deeper { use super::super::super::a; }",
        "#[cfg(test)] use x::{y, z}; use crate::top::a;",
        "struct S { #[cfg(test)] x: u8 } use crate::top::a;",
    ] {
        assert!(cycle_with(import).is_some(), "{import}");
    }
    for other in [
        "// crate::top::a\n/* crate::top::a */",
        r##"const S: [&str; 2] = ["\" crate::top::a", r#"" crate::top::a"#];"##,
        "#[cfg(test)] mod tests { fn f() {} use crate::top::a; }",
        "use super::a; use crate::a; use crate::top::E; pub(in crate::top) fn f() {}",
    ] {
        assert_eq!(cycle_with(other), None, "{other}");
    }
}

/// Adds the name and the text of each source file below `folder`, except for files of tests.
fn read(folder: &Path, prefix: &str, files: &mut Vec<(String, String)>) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if name == "tests" || name == "tests.rs" || name.ends_with("_tests.rs") {
            continue;
        } else if entry.path().is_dir() {
            read(&entry.path(), &format!("{prefix}{name}/"), files);
        } else if name.ends_with(".rs") {
            files.push((format!("{prefix}{name}"), fs::read_to_string(entry.path()).unwrap()));
        }
    }
}

/// The imports between the modules of the folder whose path in its crate is `prefix`.
fn graph(prefix: &[&str], files: &[(String, String)]) -> Graph {
    let mut modules = BTreeSet::new();
    let mut scanned = Vec::new();
    for (file, text) in files {
        let mut module: Vec<&str> = file.trim_end_matches(".rs").split('/').collect();
        module.pop_if(|last| ["mod", "lib", "main"].contains(last));
        let from = module.first().copied().unwrap_or(ROOT);
        modules.insert(from);
        scanned.push((from, file, scan(&[prefix, &module].concat(), &without_tests(tokens(text)))));
    }

    let mut imported_by_root = BTreeMap::new();
    for path in scanned.iter().filter(|(from, ..)| *from == ROOT).flat_map(|(.., scan)| &scan.paths) {
        if let Some(name) = path.binds {
            let first = path.segments.strip_prefix(prefix).and_then(<[_]>::first);
            imported_by_root.insert(name, first.copied().filter(|first| modules.contains(first)));
        }
    }
    let owner = |name| modules.get(name).copied().or_else(|| *imported_by_root.get(name).unwrap_or(&Some(ROOT)));

    let mut graph = Graph::new();
    for (from, file, scan) in &scanned {
        // What the root imports counts only if its code has the name.
        let paths = scan.paths.iter().filter(|path| *from != ROOT || path.binds.is_none());
        let mut names: Vec<&str> =
            paths.filter_map(|path| path.segments.strip_prefix(prefix)?.first().copied()).collect();
        if *from == ROOT || names.contains(&"*") {
            names.extend(scan.words.iter().filter(|word| imported_by_root.contains_key(*word)));
        }
        for to in names.into_iter().filter_map(owner).filter(|to| to != from) {
            graph.entry(from.to_string()).or_default().insert(to.to_owned(), file.to_string());
        }
    }
    graph
}

/// One of the shortest cycles, in words.
fn cycle(graph: &Graph) -> Option<String> {
    let mut walks: Vec<Vec<&String>> = graph.keys().map(|start| vec![start]).collect();
    let mut seen = BTreeSet::new();
    while !walks.is_empty() {
        for walk in std::mem::take(&mut walks) {
            for next in graph.get(walk[walk.len() - 1]).into_iter().flat_map(BTreeMap::keys) {
                let walk = [&walk[..], &[next]].concat();
                if next == walk[0] {
                    let steps =
                        walk.windows(2).map(|it| format!("{} -> {} (in {})", it[0], it[1], graph[it[0]][it[1]]));
                    return Some(steps.collect::<Vec<_>>().join(", "));
                } else if seen.insert((walk[0], next)) {
                    walks.push(walk);
                }
            }
        }
    }
    None
}

#[derive(Default)]
struct Scan<'a> {
    paths: Vec<ItemPath<'a>>,
    /// The names that stand alone or start a path, outside `use` and `mod`.
    words: BTreeSet<&'a str>,
}

struct ItemPath<'a> {
    /// From the top of the crate. A path into another crate reads as if that were a child of the module.
    segments: Vec<&'a str>,
    /// The name that it brings into scope, if it is in a `use`.
    binds: Option<&'a str>,
}

fn scan<'a>(module: &[&'a str], tokens: &[&'a str]) -> Scan<'a> {
    let (mut scan, mut rest) = (Scan::default(), tokens);
    loop {
        match rest {
            [] => return scan,
            ["mod", name, "{", ..] => {
                let end = item_end(rest);
                let inner = self::scan(&[module, &[*name]].concat(), &rest[3..end]);
                scan.paths.extend(inner.paths);
                scan.words.extend(inner.words);
                rest = &rest[end..];
            }
            ["mod" | ".", _, ..] => rest = &rest[2..],
            ["use", tail @ ..] => rest = paths(module.to_vec(), tail, true, &mut scan.paths),
            [word, tail @ ..] => {
                scan.words.insert(word);
                let is_path = is_name(word) && matches!(tail, ["::", ..]);
                rest = if is_path { paths(module.to_vec(), rest, false, &mut scan.paths) } else { tail };
            }
        }
    }
}

/// Adds the path or the group of paths at the start of `rest`, and returns what follows it.
fn paths<'a, 't>(
    mut segments: Vec<&'a str>,
    mut rest: &'t [&'a str],
    is_use: bool,
    found: &mut Vec<ItemPath<'a>>,
) -> &'t [&'a str] {
    while let [first, tail @ ..] = rest {
        rest = tail;
        match *first {
            "{" => {
                while rest[0] != "}" {
                    rest = paths(segments.clone(), rest, is_use, found);
                    rest = rest.strip_prefix(&[","]).unwrap_or(rest);
                }
                return &rest[1..];
            }
            "crate" => segments.clear(),
            "super" => drop(segments.pop()),
            "self" => {}
            name => segments.push(name),
        }
        let ["::", tail @ ..] = rest else { break };
        rest = tail;
    }
    let mut binds = segments.last().copied().filter(|name| is_use && *name != "*");
    if let (true, ["as", alias, tail @ ..]) = (is_use, rest) {
        (binds, rest) = (Some(*alias), tail);
    }
    found.push(ItemPath { segments, binds });
    rest
}

fn without_tests(mut tokens: Vec<&str>) -> Vec<&str> {
    let is_mark =
        |it: &[&str]| matches!(it, ["#", "[", "cfg", "(", "test", ..] | ["#", "[", "cfg", "(", "all", "(", "test", ..]);
    while let Some(start) = (0..tokens.len()).find(|&at| is_mark(&tokens[at..])) {
        tokens.drain(start..start + item_end(&tokens[start..]));
    }
    tokens
}

/// How many tokens the item or the field at the start of `tokens` has.
fn item_end(tokens: &[&str]) -> usize {
    let mut depth = 0;
    for (at, token) in tokens.iter().enumerate() {
        match *token {
            "{" | "(" | "[" => depth += 1,
            "}" | ")" | "]" if depth == 0 => return at,
            "}" if depth == 1 => return at + 1,
            ";" if depth == 0 => return at + 1,
            "}" | ")" | "]" => depth -= 1,
            _ => {}
        }
    }
    tokens.len()
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphanumeric() || first == '_')
}

/// The names and the punctuation of Rust source, without its comments, strings and characters.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let past = |from: usize, end: &str| text[from..].find(end).map_or(text.len(), |at| from + at + end.len());
        let hashes = text.strip_prefix('r').or(text.strip_prefix("br")).map(|it| (it, it.trim_start_matches('#')));
        let (length, is_token) = match (first, hashes) {
            (_, Some((with, without))) if without.starts_with('"') => {
                let end = format!("\"{}", &with[..with.len() - without.len()]);
                (past(text.len() - without.len() + 1, &end), false)
            }
            ('/', _) if text.starts_with("//") => (past(0, "\n"), false),
            ('/', _) if text.starts_with("/*") => (past(2, "*/"), false),
            ('"', _) => {
                let mut at = 1;
                while text.as_bytes()[at] != b'"' {
                    at += if text.as_bytes()[at] == b'\\' { 2 } else { 1 };
                }
                (at + 1, false)
            }
            ('\'', _) if text.starts_with("'\\") => (past(3, "'"), false),
            ('\'', _) if text.chars().nth(2) == Some('\'') => (past(1, "'"), false),
            (':' | '.', _) if text[1..].starts_with(first) => (2, true),
            _ if is_name(text) => {
                (text.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(text.len()), true)
            }
            _ => (first.len_utf8(), !first.is_whitespace()),
        };
        tokens.extend(is_token.then_some(&text[..length]));
        text = &text[length..];
    }
    tokens
}
