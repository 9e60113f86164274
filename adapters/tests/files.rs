//! The file tools, called as a session calls them.
#![cfg(feature = "files")]

use std::fs;
use std::path::PathBuf;

use depute_adapters::files::Workspace;
use depute_messages::tool::{Body, Effect, Returned};
use depute_messages::{Caller, HostData, RunId, Stop};
use serde_json::{Value, json};

/// A workspace, with a file next to it that no tool may reach.
struct Bench {
    outer: tempfile::TempDir,
    workspace: Workspace,
    caller: Caller,
}

impl Bench {
    fn new() -> Self {
        let outer = tempfile::tempdir().unwrap();
        fs::create_dir(outer.path().join("inner")).unwrap();
        fs::write(outer.path().join("secret"), "SECRET").unwrap();
        let workspace = Workspace::open(outer.path().join("inner")).unwrap();
        Self {
            outer,
            workspace,
            caller: Caller::root(
                RunId::random(),
                depute_messages::SessionId::random(),
                "test".into(),
                HostData::default(),
            ),
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.outer.path().join("inner").join(name)
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn call(&self, name: &str, arguments: Value) -> Returned {
        let tool = self.workspace.tools().into_iter().find(|tool| &*tool.spec().name == name).unwrap();
        let Body::Blocking(run) = tool.into_parts().body else { panic!("{name} would block an async thread") };
        run(arguments, self.caller.clone())
    }

    fn ok(&self, name: &str, arguments: Value) -> String {
        self.call(name, arguments).unwrap()
    }

    fn rejected(&self, name: &str, arguments: Value) -> String {
        let error = self.call(name, arguments).unwrap_err();
        assert!(error.is_rejection(), "{error}");
        error.to_string()
    }

    fn assert_all_tools_refuse(&self, path: &str, cause: &str) {
        for tool in ["read_file", "list_dir", "search_files", "write_file"] {
            let all = json!({"path": path, "pattern": ".", "content": "x"});
            let error = self.rejected(tool, if tool == "read_file" { json!({"path": path}) } else { all });
            assert!(error.contains(cause), "{tool} {path}: {error}");
        }
        assert_eq!(fs::read_to_string(self.outer.path().join("secret")).unwrap(), "SECRET");
        assert_eq!(fs::read_dir(self.outer.path()).unwrap().count(), 2);
    }
}

#[test]
fn only_write_file_is_a_write() {
    let tools = Bench::new().workspace.tools().into_iter().map(|tool| tool.into_parts());
    let writes: Vec<_> = tools.filter(|tool| tool.effect != Effect::Read).map(|tool| tool.spec.name.clone()).collect();
    assert_eq!(writes, ["write_file".into(), "edit_file".into()]);
}

#[test]
fn a_write_makes_its_folders_and_replaces_what_was_there() {
    let bench = Bench::new();
    bench.ok("write_file", json!({"path": "a/b/note.txt", "content": "a long first draft"}));
    bench.ok("write_file", json!({"path": "./a/b/note.txt", "content": "short"}));
    assert_eq!(bench.ok("read_file", json!({"path": "a/b/note.txt"})), "short");
}

#[test]
fn a_write_that_fails_after_making_folders_is_no_rejection() {
    let bench = Bench::new();
    let error =
        bench.call("write_file", json!({"path": format!("new/{}", "n".repeat(300)), "content": ""})).unwrap_err();
    assert!(!error.is_rejection() && bench.path("new").exists(), "{error}");
}

#[test]
fn an_absolute_path_inside_the_workspace_is_accepted() {
    let bench = Bench::new();
    bench.ok("write_file", json!({"path": bench.path("a.txt"), "content": "here"}));
    assert_eq!(bench.ok("read_file", json!({"path": bench.path("a.txt")})), "here");
    assert_eq!(bench.ok("list_dir", json!({"path": bench.path("")})), "a.txt");
}

#[test]
fn no_path_leads_out_of_the_workspace() {
    let bench = Bench::new();
    let (beside, through) = (bench.outer.path().join("secret"), bench.path("../secret"));
    for path in ["..", "../secret", "../new/file", beside.to_str().unwrap(), through.to_str().unwrap()] {
        bench.assert_all_tools_refuse(path, "outside the workspace");
    }
    bench.assert_all_tools_refuse("new/../../secret", "does not exist");
    assert_eq!(bench.ok("list_dir", json!({})), "[empty folder]");
}

#[cfg(unix)]
#[test]
fn symlinks_are_followed_only_within_the_workspace() {
    let bench = Bench::new();
    bench.put("real/a.txt", "inside");
    for (link, target) in [("up", ".."), ("out", "../secret"), ("dangling", "../absent"), ("alias", "real")] {
        std::os::unix::fs::symlink(target, bench.path(link)).unwrap();
    }
    for path in ["up/secret", "up/new/file", "out", "dangling"] {
        bench.assert_all_tools_refuse(path, "outside the workspace");
    }
    assert_eq!(bench.ok("read_file", json!({"path": "alias/a.txt"})), "inside");
    assert_eq!(bench.ok("search_files", json!({"pattern": "SECRET|inside"})), "real/a.txt:1: inside");
    assert_eq!(bench.ok("list_dir", json!({"path": "."})), "alias/\ndangling\nout\nreal/\nup");
}

#[cfg(unix)]
#[test]
fn a_pipe_is_refused_and_blocks_nothing() {
    let bench = Bench::new();
    assert!(std::process::Command::new("mkfifo").arg(bench.path("pipe")).status().unwrap().success());
    bench.assert_all_tools_refuse("pipe", "pipe");
    assert!(bench.ok("search_files", json!({"pattern": "."})).starts_with("[no matches"));
}

#[test]
fn the_pages_of_a_long_file_add_up_to_it() {
    let bench = Bench::new();
    for whole in ["a line with é\n".repeat(9_000), "€".repeat(40_000)] {
        bench.put("long.txt", &whole);
        let mut read = String::new();
        loop {
            let page = bench.ok("read_file", json!({"path": "long.txt", "offset": read.len()}));
            assert!(page.len() < 33 * 1024);
            let Some((text, note)) = page.split_once("\n[truncated") else { break read += &page };
            read += text;
            assert!(note.ends_with(&format!("pass offset {}]", read.len())), "{note}");
        }
        assert_eq!(read, whole);
    }
}

#[test]
fn a_huge_binary_file_is_described_and_not_read() {
    let bench = Bench::new();
    fs::File::create(bench.path("disk.img")).unwrap().set_len(1 << 36).unwrap();
    assert!(bench.ok("read_file", json!({"path": "disk.img"})).starts_with("[binary file of 68719476736 bytes"));
    assert!(bench.ok("search_files", json!({"pattern": ""})).starts_with("[no matches"));
}

#[test]
fn a_search_is_sorted_and_skips_generated_folders_unless_it_starts_in_one() {
    let bench = Bench::new();
    for name in ["z.txt", "a/b.txt", ".git/config", "a/node_modules/x.js", "target/log"] {
        bench.put(name, "hay\nneedle\n");
    }
    bench.put("m.txt", "\u{feff}needle\r\n");
    bench.put("binary", "needle\n\0");
    let found = bench.ok("search_files", json!({"pattern": "^needle$"}));
    assert_eq!(found, "a/b.txt:2: needle\nm.txt:1: needle\nz.txt:2: needle");
    assert_eq!(bench.ok("search_files", json!({"pattern": "needle", "path": "target"})), "target/log:2: needle");
}

#[test]
fn a_match_deep_in_a_long_line_is_shown_with_its_line_number() {
    let bench = Bench::new();
    bench.put("one.js", format!("\n{0}needle{0}\nneedle", "é".repeat(600_000)));
    let found = bench.ok("search_files", json!({"pattern": "needle", "path": "one.js"}));
    assert!(found.len() < 400 && found.starts_with("one.js:2: …é") && found.contains("éneedleé"), "{found}");
    assert!(found.ends_with("one.js:3: needle"), "{found}");
}

#[test]
fn long_listings_and_searches_say_that_they_were_cut() {
    let bench = Bench::new();
    (0..600).for_each(|number| bench.put(&format!("{number:03}"), "needle"));
    let listing = bench.ok("list_dir", json!({"path": "."}));
    assert!(listing.starts_with("000\n001\n") && listing.contains("499\n[truncated at 500 of 600"), "{listing}");
    let found = bench.ok("search_files", json!({"pattern": "needle"}));
    assert!(found.contains("099:1: needle\n[truncated: more lines match"), "{found}");
}

#[test]
fn a_search_ends_when_its_session_stops() {
    let bench = Bench::new();
    bench.put("a.txt", "needle");
    bench.caller.mark(Stop::Cancelled);
    let found = bench.ok("search_files", json!({"pattern": "needle"}));
    assert!(!found.contains("needle") && found.contains("stopping"), "{found}");
}

#[test]
fn errors_say_what_would_work() {
    let bench = Bench::new();
    bench.put("dir/a.txt", "abc");
    for (tool, arguments, way_out) in [
        ("read_file", json!({"path": "absent"}), "list_dir shows"),
        ("read_file", json!({"path": "dir"}), "name a file"),
        ("read_file", json!({"path": "dir/a.txt", "offset": u64::MAX}), "only 3 bytes"),
        ("list_dir", json!({"path": "dir/a.txt"}), "marks folders"),
        ("search_files", json!({"pattern": "main("}), "put \\ before it"),
        ("write_file", json!({"path": "", "content": ""}), "name a file"),
        ("write_file", json!({"path": "new/folder/", "content": ""}), "name a file"),
        ("write_file", json!({"path": "dir/a.txt/b", "content": ""}), "file as a folder"),
    ] {
        let error = bench.rejected(tool, arguments);
        assert!(error.contains(way_out), "{tool}: {error}");
    }
}

#[test]
fn a_glob_finds_files_by_name_at_any_depth_or_by_path() {
    let bench = Bench::new();
    for name in ["a.rs", "b.md", "src/c.rs", "src/deep/d.rs", "target/e.rs"] {
        bench.put(name, "");
    }
    let find = |pattern: &str, path: &str| bench.ok("find_files", json!({"pattern": pattern, "path": path}));
    assert_eq!(find("*.rs", "."), "a.rs\nsrc/c.rs\nsrc/deep/d.rs");
    assert_eq!(find("src/*.rs", "."), "src/c.rs");
    assert_eq!(find("./*.{rs,md}", "."), "a.rs\nb.md");
    assert_eq!(find("deep/**", "src"), "src/deep/d.rs");
    assert!(find("../*", ".").starts_with("[no files"));
    assert!(bench.rejected("find_files", json!({"pattern": "*", "path": ".."})).contains("outside"));
    for pattern in ["[a".to_owned(), format!("{}{}", "{a,".repeat(255), "}".repeat(255))] {
        assert!(bench.rejected("find_files", json!({"pattern": pattern})).contains("not a glob"));
    }
    (0..501).for_each(|number| bench.put(&format!("many/{number}"), ""));
    assert!(find("*", "many").lines().nth(500).unwrap().starts_with("[truncated"));
}

#[test]
fn an_edit_replaces_one_exact_piece_and_keeps_the_line_ends() {
    let bench = Bench::new();
    bench.put("a", "\u{feff}one\r\ntwo\r\ntwo\r\n");
    let edit = |path: &str, old: &str, new: &str| json!({"path": path, "old_string": old, "new_string": new});
    assert!(bench.rejected("edit_file", edit("a", "two", "2")).contains("more than once"));
    assert!(bench.rejected("edit_file", edit("a", "three", "3")).contains("not in the file"));
    assert!(bench.rejected("edit_file", edit("absent", "a", "b")).contains("does not exist"));
    assert!(bench.rejected("edit_file", edit("../secret", "SECRET", "b")).contains("outside"));
    bench.ok("edit_file", edit("a", "one\ntwo", "1\n2\ntwo"));
    bench.ok("edit_file", json!({"path": "a", "old_string": "two", "new_string": "3", "replace_all": true}));
    assert_eq!(fs::read_to_string(bench.path("a")).unwrap(), "\u{feff}1\r\n2\r\n3\r\n3\r\n");
}

#[test]
fn edits_of_one_file_at_once_all_survive() {
    let bench = Bench::new();
    bench.put("a", "end");
    let edit = || bench.ok("edit_file", json!({"path": "a", "old_string": "end", "new_string": "x end"}));
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| (0..50).for_each(|_| drop(edit()))))));
    assert_eq!(fs::read_to_string(bench.path("a")).unwrap().matches('x').count(), 200);
}

#[test]
fn drafts_left_by_a_killed_process_with_the_same_id_do_not_fail_a_write() {
    let bench = Bench::new();
    (0..1000).for_each(|count| bench.put(&format!(".depute-{}-{count}", std::process::id()), ""));
    bench.call("write_file", json!({"path": "a.txt", "content": "new"})).unwrap();
    assert_eq!(fs::read_to_string(bench.path("a.txt")).unwrap(), "new");
}

#[test]
fn a_range_of_lines_is_read_and_an_unknown_argument_is_refused() {
    let bench = Bench::new();
    bench.put("f", "one\r\ntwo\nthree");
    let read =
        |start: u64, end: u64| bench.call("read_file", json!({"path": "f", "start_line": start, "end_line": end}));
    let ranges = [(2, 2, "two\n"), (2, 0, "two\nthree"), (0, 1, "one\r\n"), (3, 99, "three")];
    ranges.into_iter().for_each(|(start, end, text)| assert_eq!(read(start, end).unwrap(), text));
    assert!(read(4, 0).unwrap_err().to_string().contains("only 3 lines") && read(3, 2).is_err());
    assert!(bench.rejected("read_file", json!({"path": "f", "offset": 2, "limit": 1})).contains("start_line"));
    assert_eq!(bench.ok("read_file", json!({"path": "f", "offset": 5})), "two\nthree");
}

#[test]
fn a_file_in_another_encoding_says_so_and_is_not_overwritten_with_what_was_shown() {
    let bench = Bench::new();
    bench.put("old", b"caf\xe9 au lait\n");
    assert!(bench.ok("read_file", json!({"path": "old"})).contains("not UTF-8"));
    assert!(
        bench.rejected("write_file", json!({"path": "old", "content": "caf\u{fffd} noir\n"})).contains("not UTF-8")
    );
    bench.put("new", "é\u{fffd}");
    assert!(!bench.ok("read_file", json!({"path": "new", "offset": 1})).contains("not UTF-8"));
}

#[test]
fn an_edit_keeps_the_end_of_each_line_in_a_file_that_mixes_them() {
    let bench = Bench::new();
    for (old, new, edited) in [
        ("a\nb\nc", "A\nB\nC", "A\r\nB\nC\r\nd"),
        ("a", "a\nx", "a\r\nx\r\nb\nc\r\nd"),
        ("b\nc\n", "", "a\r\nd"),
        ("d", "d\ne", "a\r\nb\nc\r\nd\r\ne"),
        ("a\r\n", "a\n", "a\nb\nc\r\nd"),
    ] {
        bench.put("f", "a\r\nb\nc\r\nd");
        bench.ok("edit_file", json!({"path": "f", "old_string": old, "new_string": new}));
        assert_eq!(fs::read_to_string(bench.path("f")).unwrap(), edited);
    }
}

#[test]
fn the_draft_of_a_killed_process_is_unseen_and_is_cleared_and_a_live_one_stays() {
    let bench = Bench::new();
    let [stale, live] = [(); 2].map(|()| format!(".depute-{}", RunId::random()));
    [&*stale, &live, ".depute-notes"].into_iter().for_each(|name| bench.put(name, "half"));
    let held = fs::File::open(bench.path(&live)).unwrap();
    held.lock().unwrap();
    assert_eq!(bench.ok("list_dir", json!({})), ".depute-notes");
    bench.ok("write_file", json!({"path": "f", "content": "x"}));
    assert_eq!([&*stale, &live, ".depute-notes"].map(|name| bench.path(name).exists()), [false, true, true]);
}

#[cfg(unix)]
#[test]
#[ignore = "needs root, to give a file away"]
fn an_edit_keeps_the_owner() {
    use std::os::unix::fs::{MetadataExt, chown};
    let bench = Bench::new();
    bench.put("f", "a");
    chown(bench.path("f"), Some(4321), Some(1234)).unwrap();
    bench.ok("edit_file", json!({"path": "f", "old_string": "a", "new_string": "b"}));
    let metadata = bench.path("f").metadata().unwrap();
    assert_eq!((metadata.uid(), metadata.gid()), (4321, 1234));
}
