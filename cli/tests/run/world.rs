//! A scratch folder, a scripted Chat Completions server, and the binary pointed at both.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use serde_json::{Value, json};

/// How long a test waits for what must come, before it fails.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) enum Reply {
    Text(&'static str),
    Calls(Vec<(&'static str, Value)>),
    /// Text, and then calls.
    Both(&'static str, Vec<(&'static str, Value)>),
    /// These pieces of text, and then silence.
    Stall(&'static [&'static str]),
    /// This reply, for so many tokens of output.
    Billed(u64, Box<Reply>),
    Refuse,
    /// 503.
    Down,
    Hang,
}

pub(crate) fn delegate(posture: &str, task: &str) -> (&'static str, Value) {
    ("delegate", json!({"posture": posture, "task": task}))
}

pub(crate) fn root_asks_the_worker(request: &Request) -> Reply {
    match request.task() {
        "go" if request.results().is_empty() => Reply::Calls(vec![delegate("worker", "work")]),
        _ => Reply::Text("done"),
    }
}

#[derive(Clone)]
pub(crate) struct Request(pub(crate) Value, Vec<String>);

impl Request {
    pub(crate) fn said_by(&self, role: &str) -> Vec<&str> {
        let messages = self.0["messages"].as_array().unwrap().iter();
        messages.filter(|message| message["role"] == role).filter_map(|message| message["content"].as_str()).collect()
    }

    /// The bearer token that came with it.
    pub(crate) fn key(&self) -> Option<&str> {
        self.header("authorization")?.strip_prefix("Bearer ")
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.1.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub(crate) fn task(&self) -> &str {
        self.said_by("user")[0]
    }

    /// How many replies its session has had.
    pub(crate) fn turn(&self) -> usize {
        self.0["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "assistant").count()
    }

    pub(crate) fn max_output(&self) -> u64 {
        self.0["max_completion_tokens"].as_u64().or(self.0["max_tokens"].as_u64()).unwrap()
    }

    pub(crate) fn results(&self) -> Vec<&str> {
        self.said_by("tool")
    }
}

pub(crate) struct World {
    folder: tempfile::TempDir,
    /// Where the journal goes by default, outside the workspace.
    pub(crate) data: tempfile::TempDir,
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl World {
    pub(crate) fn new(model: fn(&Request) -> Reply) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let [folder, data] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let world = Self { folder, data, url, requests: Arc::default() };
        let requests = Arc::clone(&world.requests);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let requests = Arc::clone(&requests);
                thread::spawn(move || serve(&stream, model, &requests));
            }
        });
        world
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn put(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub(crate) fn request_count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    /// Waits for a request of this kind.
    #[track_caller]
    pub(crate) fn await_request(&self, is_it: impl Fn(&Request) -> bool) {
        let started = Instant::now();
        while !self.requests().iter().any(&is_it) {
            assert!(started.elapsed() < PATIENCE, "the request never came");
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// `depute run`, with no server yet.
    pub(crate) fn unpointed(&self) -> Command {
        self.subcommand("run")
    }

    pub(crate) fn subcommand(&self, name: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_depute"));
        command.current_dir(self.path("")).env_clear().env("HOME", self.path("home")).env("OPENAI_API_KEY", "unreal");
        command.env("XDG_DATA_HOME", self.data.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.arg(name);
        command
    }

    /// `depute run`, with no task and no model yet.
    pub(crate) fn bare(&self) -> Command {
        let mut command = self.unpointed();
        command.args(["--base-url", &self.url]);
        command
    }

    /// `depute run go`, with `flags` split at spaces.
    pub(crate) fn command(&self, flags: &str) -> Command {
        let mut command = self.bare();
        command.args(["go", "--model", "openai:scripted"]).args(flags.split_whitespace());
        command
    }

    #[track_caller]
    pub(crate) fn run(&self, flags: &str, status: i32) -> Ended {
        ended(self.command(flags).output(), status)
    }
}

pub(crate) struct Ended {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ended {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_says(&self, words: &str) {
        assert!(self.stderr.contains(words), "no {words:?} in: {}", self.stderr);
    }
}

#[track_caller]
pub(crate) fn ended(output: io::Result<Output>, status: i32) -> Ended {
    let output = output.unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{stdout}{stderr}");
    Ended { stdout, stderr }
}

fn serve(mut stream: &TcpStream, model: fn(&Request) -> Reply, requests: &Mutex<Vec<Request>>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let request = Request(serde_json::from_reader(reader.by_ref().take(length.unwrap_or(0)))?, head.clone());
    if !head[0].contains("/v1/chat/completions") {
        return write!(stream, "HTTP/1.1 404 Not Found\r\nconnection: close\r\n\r\n");
    }
    requests.lock().unwrap().push(request.clone());
    let calling = |calls: Vec<(&str, Value)>| {
        Vec::from_iter(calls.iter().enumerate().map(|(index, (name, arguments))| {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            json!({"index": index, "id": format!("call{index}"), "type": "function", "function": function})
        }))
    };
    let (output, reply) = match model(&request) {
        Reply::Billed(output, reply) => (output, *reply),
        reply => (10, reply),
    };
    let (deltas, finish) = match reply {
        Reply::Billed(..) => unreachable!("a reply has one bill"),
        Reply::Text(text) => (vec![json!({"content": text})], Some("stop")),
        Reply::Calls(calls) => (vec![json!({"tool_calls": calling(calls)})], Some("tool_calls")),
        Reply::Both(text, calls) => {
            (vec![json!({"content": text}), json!({"tool_calls": calling(calls)})], Some("tool_calls"))
        }
        Reply::Stall(pieces) => (pieces.iter().map(|text| json!({"content": text})).collect(), None),
        Reply::Refuse => return write!(stream, "HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\nno \x1b[2J"),
        Reply::Down => return write!(stream, "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n\r\n"),
        Reply::Hang => return reader.read(&mut [0]).map(drop),
    };
    write!(stream, "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")?;
    for delta in deltas {
        stream.write_all(format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]})).as_bytes())?;
    }
    if finish.is_none() {
        return reader.read(&mut [0]).map(drop);
    }
    for chunk in [
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}),
        json!({"choices": [], "usage": {"prompt_tokens": 40, "completion_tokens": output, "total_tokens": 40 + output}}),
    ] {
        stream.write_all(format!("data: {chunk}\n\n").as_bytes())?;
    }
    write!(stream, "data: [DONE]\n\n")
}
