//! An MCP client of `depute mcp`, which takes every line of stdout for a message.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};

use crate::world::{Ended, PATIENCE, World, ended};

pub(crate) struct Client {
    pub(crate) server: Child,
    lines: Receiver<String>,
    /// All that the server has sent so far.
    pub(crate) received: Vec<Value>,
    last_id: u64,
}

/// `depute mcp`, with `flags` split at spaces.
pub(crate) fn command(world: &World, flags: &str) -> Command {
    let mut command = world.subcommand("mcp");
    command.args(["--base-url", &world.url, "--model", "openai:scripted"]).args(flags.split_whitespace());
    command
}

impl Client {
    pub(crate) fn start(world: &World, flags: &str) -> Self {
        let mut server = command(world, flags).stdin(Stdio::piped()).spawn().unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(server.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
        let mut client = Self { server, lines, received: Vec::new(), last_id: 0 };
        let name = json!({"name": "test", "version": "1"});
        let id =
            client.ask("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": name}));
        assert_eq!(client.result(id)["serverInfo"]["name"], "depute");
        client.send(json!({"method": "notifications/initialized"}));
        client
    }

    pub(crate) fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    pub(crate) fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    /// Starts a call, with its id as its progress token.
    pub(crate) fn begin(&mut self, (name, arguments): (&str, Value)) -> u64 {
        self.ask(
            "tools/call",
            json!({"name": name, "arguments": arguments, "_meta": {"progressToken": self.last_id + 1}}),
        )
    }

    #[track_caller]
    pub(crate) fn until(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(message) = self.received.iter().find(|message| is_it(message)) {
                return message.clone();
            }
            let line = self.lines.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("not among {:?}", self.received));
            self.received.push(serde_json::from_str(&line).unwrap());
            assert_eq!(self.received.last().unwrap()["jsonrpc"], "2.0");
        }
    }

    #[track_caller]
    pub(crate) fn result(&mut self, id: u64) -> Value {
        self.until(|message| message["id"] == id)["result"].take()
    }

    #[track_caller]
    pub(crate) fn tools(&mut self) -> Value {
        let id = self.ask("tools/list", json!({}));
        self.result(id)["tools"].take()
    }

    /// The `Output` of a call, whose `isError` must agree with it.
    #[track_caller]
    pub(crate) fn output(&mut self, id: u64) -> Value {
        let result = self.result(id);
        let output: Value = serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
        assert_eq!(result["isError"], output["Status"] != "success" && output["Status"] != "cache_hit", "{result}");
        output
    }

    #[track_caller]
    pub(crate) fn call(&mut self, call: (&str, Value)) -> Value {
        let id = self.begin(call);
        self.output(id)
    }

    /// Closes the server's stdin, and waits for it.
    #[track_caller]
    pub(crate) fn end(self, status: i32) -> Ended {
        ended(self.server.wait_with_output(), status)
    }
}
