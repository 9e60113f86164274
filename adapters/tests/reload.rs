//! Hot reload, through the saves that editors make. Each test waits for a report, never for a time.
#![cfg(feature = "postures")]

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError, channel};
use std::time::{Duration, Instant};

use depute_adapters::postures::{Loader, Reload, Watch};
use depute_adapters::testing::{RecordedTool, ScriptedModel};
use depute_messages::Delegation;
use depute_messages::chat::{Reply, ToolCall};
use depute_messages::output::Status;
use depute_messages::posture::Posture;
use depute_supervisor::Runtime;
use tokio::sync::Semaphore;

const DEBOUNCE: Duration = Duration::from_millis(100);

struct Desk {
    watch: Option<Watch>,
    folder: tempfile::TempDir,
    runtime: Runtime,
    reloads: Receiver<Reload>,
    /// Lets the built-in `lead` take its first turn, in which it delegates to `a`.
    go: Arc<Semaphore>,
}

impl Desk {
    /// Its model answers with its system prompt.
    fn new(files: &[(&str, &str)]) -> Self {
        let go = Arc::new(Semaphore::new(0));
        let gate = go.clone();
        let model = ScriptedModel::from_async(move |request| {
            let gate = gate.clone();
            async move {
                if request.posture() == "lead" && request.turn() == 0 {
                    drop(gate.acquire().await);
                    return Ok(Reply::calls([ToolCall::delegate("a", "later")]));
                }
                Ok(Reply::text(request.results().next().unwrap_or(request.system())))
            }
        });
        let tool = RecordedTool::returning("hammer", "").tool();
        let runtime = Runtime::builder().model(model).tool(tool).posture(Posture::new("lead")).build().unwrap();
        let (sender, reloads) = channel();
        let mut desk = Self { watch: None, folder: tempfile::tempdir().unwrap(), runtime, reloads, go };
        files.iter().for_each(|(name, text)| desk.put(name, text));
        let report = move |reload| drop(sender.send(reload));
        let (watch, first) = Loader::new().watch(&desk.runtime, [desk.path("")], DEBOUNCE, report).unwrap();
        assert_eq!((first.registered.len(), first.errors), (files.len(), vec![]));
        desk.watch = Some(watch);
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("team").join(name)
    }

    fn put(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// The next report: `+registered`, `-removed`, and `!` before each file with an error.
    fn next(&self) -> String {
        let reload = self.reloads.recv_timeout(Duration::from_secs(60)).unwrap();
        let files = reload.errors.iter().map(|error| format!("!{}", error.file().file_name().unwrap().display()));
        let registered = reload.registered.iter().map(|name| format!("+{name}"));
        registered
            .chain(reload.removed.iter().map(|name| format!("-{name}")))
            .chain(files)
            .collect::<Vec<_>>()
            .join(" ")
    }

    async fn ask(&self, posture: &str) -> (Status, String) {
        let output = self.runtime.delegate(Delegation::new(posture, "speak")).await.unwrap().output;
        (output.status, output.result)
    }
}

#[tokio::test]
async fn each_way_of_saving_is_loaded_and_misses_the_cache() {
    let desk = Desk::new(&[("a.yaml", "system_prompt: one"), ("b.yaml", "system_prompt: same")]);
    assert_eq!(desk.ask("a").await, (Status::Success, "one".into()));
    assert_eq!(desk.ask("a").await.0, Status::CacheHit);
    assert_eq!(desk.ask("b").await.0, Status::Success);

    desk.put("a.yaml", "system_prompt: two");
    assert_eq!((desk.next(), desk.ask("a").await), ("+a".into(), (Status::Success, "two".into())));

    // Of the same size and time, so that only the inode tells.
    desk.put("a.yaml.tmp", "system_prompt: six");
    let time = desk.path("a.yaml").metadata().unwrap().modified().unwrap();
    if cfg!(unix) {
        fs::File::open(desk.path("a.yaml.tmp")).unwrap().set_modified(time).unwrap();
    }
    desk.rename("a.yaml.tmp", "a.yaml");
    assert_eq!((desk.next(), desk.ask("a").await), ("+a".into(), (Status::Success, "six".into())));

    desk.rename("a.yaml", "a.yaml~");
    desk.put("a.yaml", "system_prompt: ten");
    assert_eq!((desk.next(), desk.ask("a").await), ("+a".into(), (Status::Success, "ten".into())));
    assert_eq!(desk.ask("b").await.0, Status::CacheHit);
}

#[test]
fn new_folders_renames_and_deletions_are_followed() {
    let desk = Desk::new(&[("a.yaml", "system_prompt: one")]);
    desk.put("new/deep/b.md", "---\nname: b\ndescription: Helps.\n---\nHelp.");
    assert_eq!(desk.next(), "+b");
    desk.rename("a.yaml", "new/c.yaml");
    assert_eq!(desk.next(), "+c -a");
    fs::remove_file(desk.path("new/c.yaml")).unwrap();
    assert_eq!(desk.next(), "-c");
    fs::remove_dir_all(desk.path("")).unwrap();
    assert_eq!(desk.next(), "-b !team");
    desk.put("d.yaml", "system_prompt: back");
    assert_eq!(desk.next(), "+d");
    assert_eq!(desk.runtime.postures().iter().map(Posture::name).collect::<Vec<_>>(), ["d", "lead"]);
}

#[tokio::test]
async fn a_broken_edit_keeps_the_last_good_version_and_is_told_once() {
    let desk = Desk::new(&[("a.yaml", "system_prompt: good"), ("b.md", "---\nname: b\ndescription: B.\n---\ngood")]);
    let good = desk.runtime.postures();
    let edits = ["system_prompt: [", "", "name: lead", "name: hammer", "output_schema: {type: 7}"];
    for (file, text) in edits.map(|text| ("a.yaml", text)).into_iter().chain([("b.md", ""), ("b.md", "---\nname: b")]) {
        desk.put(file, text);
        assert_eq!((desk.next(), desk.runtime.postures()), (format!("!{file}"), good.clone()), "{text}");
    }
    desk.put("a.yaml", "system_prompt: mended");
    assert_eq!((desk.next(), desk.ask("a").await.1), ("+a".into(), "mended".into()));
    fs::remove_file(desk.path("b.md")).unwrap();
    assert_eq!(desk.next(), "-b");
}

#[tokio::test]
async fn a_name_stays_with_the_file_that_had_it() {
    let desk = Desk::new(&[("z.yaml", "system_prompt: first")]);
    desk.put("copy.yaml", "name: z\nsystem_prompt: second");
    assert_eq!((desk.next(), desk.ask("z").await.1), ("!z.yaml !copy.yaml".into(), "first".into()));
    fs::remove_file(desk.path("z.yaml")).unwrap();
    assert_eq!((desk.next(), desk.ask("z").await.1), ("+z".into(), "second".into()));
}

#[tokio::test]
async fn a_run_in_progress_keeps_its_postures() {
    let desk = Desk::new(&[("a.yaml", "system_prompt: before")]);
    let run = desk.runtime.run("lead", "go").start().await.unwrap();
    desk.put("a.yaml", "system_prompt: after");
    assert_eq!(desk.next(), "+a");
    desk.go.add_permits(1);
    assert!(run.await.output.result.contains("before"));
    assert_eq!(desk.ask("a").await.1, "after");
}

#[test]
fn nothing_is_loaded_before_the_files_have_rested() {
    let (desk, debounce) = (Desk::new(&[("a.yaml", "system_prompt: one")]), Duration::from_secs(1));
    let (runtime, (sender, times)) = (Runtime::builder().build().unwrap(), channel());
    let _watch = Loader::new().watch(&runtime, [desk.path("")], debounce, move |_| _ = sender.send(Instant::now()));
    let saved = Instant::now();
    desk.put("a.yaml", "system_prompt: two");
    assert!(times.recv_timeout(Duration::from_secs(60)).unwrap() >= saved + debounce);
}

#[cfg(unix)]
#[test]
fn an_edit_behind_a_symlink_is_seen() {
    let desk = Desk::new(&[("a.yaml", "system_prompt: one")]);
    desk.put("../outside.yaml", "system_prompt: one");
    std::os::unix::fs::symlink(desk.path("../outside.yaml"), desk.path("b.yaml")).unwrap();
    std::os::unix::fs::symlink(desk.path(""), desk.path("loop")).unwrap();
    assert_eq!(desk.next(), "+b");
    desk.put("../outside.yaml", "system_prompt: two");
    assert_eq!(desk.next(), "+b");
}

#[test]
fn dropping_the_guard_ends_the_thread() {
    let mut desk = Desk::new(&[("a.yaml", "system_prompt: one")]);
    desk.watch = None;
    assert_eq!(desk.reloads.try_recv(), Err(TryRecvError::Disconnected));
}
