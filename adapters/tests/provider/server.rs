//! A server that answers a request with raw bytes and hangs up, so a test can break off anywhere.

use depute_adapters::provider::Provider;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

pub(crate) const KEY: &str = "not-a-real-key";
pub(crate) const DONE: &str = "data: [DONE]\n\n";

pub(crate) struct Server {
    pub(crate) url: String,
    seen: mpsc::UnboundedReceiver<Seen>,
}

/// A request as it arrived.
pub(crate) struct Seen {
    pub(crate) head: String,
    pub(crate) body: Value,
}

impl Server {
    pub(crate) async fn answering(response: String) -> Self {
        Self::with(move |_| response.clone()).await
    }

    pub(crate) async fn with(respond: impl Fn(&Seen) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let (sender, seen) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            loop {
                let mut socket = BufReader::new(listener.accept().await.unwrap().0);
                let seen = read(&mut socket).await;
                let response = respond(&seen);
                let _ = sender.send(seen);
                let _ = socket.write_all(response.as_bytes()).await;
            }
        });
        Self { url, seen }
    }

    pub(crate) async fn agreeable() -> Self {
        Self::answering(stream(&[say("ok"), finish("stop")]) + DONE).await
    }

    pub(crate) fn provider(&self) -> Provider {
        self.model("openai:mock")
    }

    pub(crate) fn model(&self, spec: &str) -> Provider {
        Provider::builder(spec).base_url(&self.url).api_key(KEY).build().unwrap()
    }

    /// The bodies of the requests since the last look.
    pub(crate) fn bodies(&mut self) -> Vec<Value> {
        std::iter::from_fn(|| Some(self.seen.try_recv().ok()?.body)).collect()
    }

    /// The one request since the last look.
    pub(crate) fn seen(&mut self) -> Seen {
        assert_eq!(self.seen.len(), 1);
        self.seen.try_recv().unwrap()
    }
}

pub(crate) async fn read(socket: &mut BufReader<TcpStream>) -> Seen {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(socket.read_line(&mut head).await.unwrap(), 0);
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    socket.read_exact(&mut body).await.unwrap();
    Seen { head, body: serde_json::from_slice(&body).unwrap() }
}

pub(crate) fn status(code: u16, headers: &[&str], body: impl ToString) -> String {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    format!("HTTP/1.1 {code} X\r\nconnection: close\r\n{headers}\r\n{}", body.to_string())
}

pub(crate) fn frames(chunks: &[Value]) -> String {
    chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect()
}

/// A stream of `chunks`, without the end marker.
pub(crate) fn stream(chunks: &[Value]) -> String {
    status(200, &["content-type: text/event-stream"], frames(chunks))
}

pub(crate) fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}], "usage": null})
}

pub(crate) fn say(text: &str) -> Value {
    delta(json!({"content": text}))
}

pub(crate) fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

pub(crate) fn bill(input: i64, output: i64) -> Value {
    json!({"choices": [], "usage": {"prompt_tokens": input, "completion_tokens": output}})
}
