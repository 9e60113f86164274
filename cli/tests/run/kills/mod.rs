//! A tree that writes, whose process is killed again and again, or whose disk fills.
//!
//! Each write adds a line to one file, so one that ran twice shows there.

mod inbox;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use depute::journal::{Journal, Postgres, Query, Sqlite, StoredRun};
use depute::{Message, WriteOutcome};
use serde_json::json;

use crate::world::{PATIENCE, Reply, Request, World, delegate, ended};

/// A request's output limit, which the provider bills in full. It dwarfs the input, so a hold is about its bill.
const OUTPUT: u64 = 20_000;
/// Seven sessions, each of which asks four times and writes three times.
const WRITES: usize = 21;
const AMPLE: u64 = 1000 * OUTPUT;
/// Just enough for a run that is never killed.
const TIGHT: u64 = 30 * OUTPUT;

fn model(request: &Request) -> Reply {
    let (task, turn) = (request.task(), request.turn());
    let depth = task.matches('.').count();
    let edit = json!({"path": "work/ledger", "old_string": "END", "new_string": format!("{task}#{turn}\nEND")});
    let mut calls = vec![("edit_file", edit)];
    if turn == 1 && depth < 2 {
        calls.extend(["a", "b"].map(|name| delegate(&format!("level{}", depth + 1), &format!("{task}.{name}"))));
    }
    Reply::Billed(request.max_output(), Box::new(if turn < 3 { Reply::Calls(calls) } else { Reply::Text("done") }))
}

/// The replies that each task has had, and the tokens that it has been charged.
type Sessions = BTreeMap<String, (usize, u64)>;

fn sessions(run: &StoredRun) -> Sessions {
    let replies = |said: &[Message]| said.iter().filter(|it| matches!(it, Message::Assistant(_))).count();
    let both = run.report.sessions.iter().zip(&run.sessions);
    both.map(|(line, it)| (line.task.to_string(), (replies(&it.transcript), line.usage.tokens.get()))).collect()
}

/// One run, through all the processes that it takes.
struct Story {
    world: World,
    /// The value of `--journal`.
    journal: String,
    budget: u64,
    /// What the journal had when each process so far started.
    recorded: Vec<Sessions>,
}

impl Story {
    fn new(journal: &str, budget: u64) -> Self {
        let world = World::new(model);
        world.put("work/ledger", "END");
        // Spares each process the table of prices, which a debug build is slow to read.
        world.put("depute.yaml", "prices: {'openai:scripted': {input: 1, output: 1}}");
        let keys = ["", "allowed_tools: [edit_file]\ndelegates: [level2]", "allowed_tools: [edit_file]"];
        for (depth, keys) in keys.iter().enumerate() {
            world.put(&format!("team/level{depth}.yaml"), &format!("model: {{max_tokens: {OUTPUT}}}\n{keys}"));
        }
        Self { world, journal: journal.to_owned(), budget, recorded: Vec::new() }
    }

    /// The command that starts the run, or resumes it if it is `stored`. Its key is the number of the process.
    fn next(&mut self, stored: Option<&StoredRun>) -> Command {
        let mut command = match stored {
            None => self
                .world
                .command(&format!("--postures team --posture level0 --writes allow --max-tokens {}", self.budget)),
            Some(stored) => {
                let mut command = self.world.subcommand("resume");
                command.arg(stored.summary.id.to_string());
                command
            }
        };
        command.args(["--journal", &self.journal, "--json"]);
        command.env("OPENAI_API_KEY", self.recorded.len().to_string());
        self.recorded.push(stored.map(sessions).unwrap_or_default());
        command
    }

    fn written(&self) -> Vec<String> {
        let ledger = fs::read_to_string(self.world.path("work/ledger")).unwrap();
        ledger.strip_suffix("END").unwrap().lines().map(str::to_owned).collect()
    }

    /// Reads a copy, so that it is the next process that recovers the file.
    async fn in_sqlite(&self) -> Option<StoredRun> {
        let copy = tempfile::tempdir().unwrap();
        for name in ["", "-wal", "-journal"].map(|suffix| format!("{}{suffix}", self.journal)) {
            if self.world.path(&name).exists() {
                fs::copy(self.world.path(&name), copy.path().join(&name)).unwrap();
            }
        }
        newest(&Journal::new(Sqlite::open(copy.path().join(&self.journal)).unwrap())).await
    }

    /// Runs the next process, and kills it a little after its nth request or write. Returns whether it came to that.
    fn kill_next(&mut self, stored: Option<&StoredRun>, dice: &mut fastrand::Rng) -> bool {
        let (mut command, counts_writes) = (self.next(stored), dice.bool());
        let events = || if counts_writes { self.written().len() } else { self.world.request_count() };
        let (point, delay) = (events() + dice.usize(1..=3), Duration::from_micros(dice.u64(..2) * dice.u64(..8000)));
        let (mut process, since) = (command.stdout(Stdio::null()).spawn().unwrap(), Instant::now());
        while events() < point && process.try_wait().unwrap().is_none() && since.elapsed() < PATIENCE {
            thread::sleep(Duration::from_micros(200));
        }
        thread::sleep(delay);
        process.kill().unwrap();
        let output = process.wait_with_output().unwrap();
        let is_killed = output.status.signal().is_some();
        assert!(since.elapsed() < PATIENCE, "it hangs");
        assert!(is_killed || matches!(output.status.code(), Some(0 | 3)), "{output:?}");
        is_killed
    }

    /// Checks a run that has ended, and returns how many of its writes were cut off.
    fn audit(&self, run: &StoredRun) -> usize {
        let (report, written) = (&run.report, self.written());
        assert_eq!(written.len(), BTreeSet::from_iter(&written).len(), "a write ran twice: {written:?}");
        let mut listed = 0;
        for write in &report.writes {
            let has_run = written.iter().any(|line| write.arguments.contains(&format!("\"{line}\\n")));
            assert!(has_run || write.outcome == WriteOutcome::Unknown, "{write:?} never ran");
            listed += usize::from(has_run);
        }
        assert_eq!(listed, written.len(), "a write is not listed: {written:?}, {:?}", report.writes);

        let (mut asked, mut bills, last) = (BTreeSet::new(), BTreeMap::<_, u64>::new(), sessions(run));
        for request in &self.world.requests() {
            let (process, task, turn) =
                (request.key().unwrap().parse::<usize>().unwrap(), request.task(), request.turn());
            let [(replies, before), (_, after)] = [process, process + 1]
                .map(|start| self.recorded.get(start).unwrap_or(&last).get(task).copied().unwrap_or_default());
            assert!(turn >= replies && asked.insert((process, task.to_owned(), turn)), "{task}#{turn} was asked again");
            // For each process, since in a total the holds that were never sent would hide one that is missing.
            let bill = bills.entry((process, task.to_owned())).or_default();
            *bill += request.max_output() + 40;
            assert!(before + *bill <= after, "{task}#{turn} was sent, and never charged");
        }
        let billed: u64 = bills.values().sum();
        let spent = report.usage.tokens.get();
        assert!(billed <= spent && spent <= self.budget, "billed {billed}, reported {spent}, of {}", self.budget);
        if self.budget == AMPLE {
            assert_eq!((&*report.output.result, report.sessions.len(), report.writes.len()), ("done", 7, WRITES));
        }
        report.writes.iter().filter(|write| write.outcome == WriteOutcome::Unknown).count()
    }
}

async fn newest(journal: &Journal) -> Option<StoredRun> {
    let run = journal.runs(Query::default()).await.unwrap().first()?.id;
    journal.read(run).await.unwrap()
}

/// Takes runs to their ends until 200 processes have died, or `DEPUTE_KILLS`. `after_exit` reads the newest run.
async fn kill_often(journal: &str, after_exit: impl AsyncFn(&Story) -> Option<StoredRun>) {
    let seed = std::env::var("DEPUTE_SEED").map_or(7, |seed| seed.parse().unwrap());
    let wanted = std::env::var("DEPUTE_KILLS").map_or(200, |kills| kills.parse().unwrap());
    let (mut dice, mut kills, mut cut_off, mut starved) = (fastrand::Rng::with_seed(seed), 0, 0, 0);
    for budget in [AMPLE, TIGHT, AMPLE].into_iter().cycle() {
        let (mut story, mut stored) = (Story::new(journal, budget), None::<StoredRun>);
        while stored.as_ref().is_none_or(|run| run.summary.status.is_none()) {
            kills += usize::from(story.kill_next(stored.as_ref(), &mut dice));
            stored = Some(after_exit(&story).await.expect("it had an effect before the journal had the run"));
        }
        cut_off += story.audit(stored.as_ref().unwrap());
        starved += usize::from(stored.unwrap().report.writes.len() < WRITES);
        if kills >= wanted {
            break;
        }
    }
    println!("{kills} kills cut off {cut_off} writes, and {starved} runs ran out of tokens");
    assert!(cut_off > 0 && starved > 0, "the kills show too little");
}

#[tokio::test]
async fn on_sqlite_200_kills_repeat_no_write_or_recorded_call_and_break_no_budget() {
    kill_often("journal.db", Story::in_sqlite).await;
}

fn psql(url: &str, statement: &str) {
    assert!(Command::new("psql").args([url, "-qXo/dev/null", "-c", statement]).status().unwrap().success());
}

/// Makes a database, and returns its URL and a journal on it.
async fn database(name: &str) -> (String, Journal) {
    let server = std::env::var("DEPUTE_POSTGRES").expect("DEPUTE_POSTGRES is postgres://USER:PASSWORD@127.0.0.1:PORT");
    psql(&format!("{server}/postgres"), &format!("CREATE DATABASE {name}"));
    let url = format!("{server}/{name}");
    let journal = Journal::new(Postgres::connect(&format!("{url}?application_name=test")).await.unwrap());
    (url, journal)
}

/// Stands in for the 15 seconds of a lease, once the server has done all that the dead process sent.
const LAPSE: &str = "DO $$ BEGIN
    WHILE EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'depute') LOOP
        PERFORM pg_sleep(0.002), pg_stat_clear_snapshot();
    END LOOP;
    UPDATE depute_runs SET leased_until = 1 WHERE leased_until > 0;
END $$";

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_200_kills_repeat_no_write_or_recorded_call_and_break_no_budget() {
    let (url, journal) = database("kills").await;
    kill_often(&url, async |_| {
        psql(&url, LAPSE);
        newest(&journal).await
    })
    .await;
}

#[tokio::test]
async fn a_run_whose_disk_fills_stops_and_says_so_and_is_resumed_when_there_is_room() {
    // So that the commit that fails is now of a hold and now of an intent.
    for blocks in (400..=600).step_by(40) {
        fill_up_and_resume(blocks).await;
    }
}

async fn fill_up_and_resume(blocks: u32) {
    let mut story = Story::new("journal.db", AMPLE);
    let (run, mut limited) = (story.next(None), Command::new("/bin/sh"));
    // In blocks of 512 bytes. With the signal ignored, a write past the limit fails as on a full disk.
    let script = format!(r#"trap '' XFSZ; ulimit -f {blocks}; exec "$@""#);
    limited.args(["-c", &script, "sh"]).arg(run.get_program()).args(run.get_args());
    limited.current_dir(story.world.path("")).env_clear();
    let stopped = ended(limited.envs(run.get_envs().filter_map(|(name, it)| Some((name, it?)))).output(), 1).json();
    let error = stopped["output"]["Error"].as_str().unwrap();
    assert!(error.contains("journal.db") && error.contains("full") && stopped["resumable"] == true, "{error}");
    assert!((1..WRITES).contains(&story.written().len()), "it did not stop part way: {:?}", story.written());

    let stored = story.in_sqlite().await;
    assert_eq!(ended(story.next(stored.as_ref()).output(), 0).json()["run_id"], stopped["run_id"]);
    story.audit(&story.in_sqlite().await.unwrap());
}
