//! The script as a Chat Completions server: as little HTTP/1.1 as the binary needs, with connections kept alive.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::script::{Call, INPUT_TOKENS, LEAD_TOKENS, Move, Script, TASK};

/// One of the binary's built-in postures.
const POSTURE: &str = "reader";

pub struct Loopback {
    script: Arc<Script>,
    /// How many more workers must ask before any is answered. So a run that ends had that many requests in flight.
    missing: watch::Sender<usize>,
}

impl Loopback {
    pub fn new(script: Arc<Script>, in_flight: usize) -> Self {
        Self { script, missing: watch::Sender::new(in_flight) }
    }

    /// Serves until it is dropped, or a connection fails.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> Result<()> {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => drop(connections.spawn(self.clone().converse(accepted?.0))),
                Some(ended) = connections.join_next() => ended??,
            }
        }
    }

    async fn converse(self: Arc<Self>, socket: TcpStream) -> Result<()> {
        socket.set_nodelay(true)?;
        let mut socket = BufReader::new(socket);
        while let Some(request) = read_request(&mut socket).await? {
            let body = self.reply(&request).await?;
            let head = format!("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {}", body.len());
            socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await?;
        }
        Ok(())
    }

    async fn reply(&self, request: &Value) -> Result<String> {
        let messages = request["messages"].as_array().context("a request has no messages")?;
        let from = |role| messages.iter().filter(move |message| message["role"] == role);
        if !from("user").any(|message| message["content"] == TASK) {
            self.missing.send_if_modified(|missing| {
                let was_last = *missing == 1;
                *missing = missing.saturating_sub(1);
                was_last
            });
            self.missing.subscribe().wait_for(|&missing| missing == 0).await?;
            let (text, tokens) = self.script.work(request["max_tokens"].as_u64()).await;
            return Ok(events([json!({ "content": text })], "stop", tokens));
        }
        let results = from("tool").filter_map(|message| message["content"].as_str());
        let delta = |(index, Call { id, task }): (usize, Call)| {
            let arguments = json!({ "posture": POSTURE, "task": task }).to_string();
            let function = json!({ "name": "delegate", "arguments": arguments });
            json!({ "tool_calls": [{ "index": index, "id": id, "type": "function", "function": function }] })
        };
        Ok(match self.script.lead(from("assistant").count(), results) {
            Move::Delegate(calls) => events(calls.into_iter().enumerate().map(delta), "tool_calls", LEAD_TOKENS),
            Move::Answer(text) => events([json!({ "content": text })], "stop", LEAD_TOKENS),
        })
    }
}

/// The body of the next request, or none once the client has hung up.
async fn read_request(socket: &mut BufReader<TcpStream>) -> Result<Option<Value>> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        // A client that exits may reset the connection rather than close it.
        if socket.read_line(&mut head).await.unwrap_or(0) == 0 {
            return Ok(None);
        }
    }
    head.make_ascii_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length:"));
    let mut body = vec![0; length.context("a request has no content-length")?.trim().parse()?];
    socket.read_exact(&mut body).await?;
    Ok(Some(serde_json::from_slice(&body)?))
}

/// A whole streamed reply.
fn events(deltas: impl IntoIterator<Item = Value>, finish_reason: &str, output_tokens: u64) -> String {
    let chunks = deltas.into_iter().map(|delta| json!({ "choices": [{ "index": 0, "delta": delta }] })).chain([
        json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": finish_reason }] }),
        json!({ "choices": [], "usage": { "prompt_tokens": INPUT_TOKENS, "completion_tokens": output_tokens } }),
    ]);
    chunks.map(|chunk| format!("data: {chunk}\n\n")).collect::<String>() + "data: [DONE]\n\n"
}
