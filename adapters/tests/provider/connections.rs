//! When a connection is used again.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use depute_adapters::provider::Provider;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::server::{DONE, KEY, finish, frames, read, say};
use crate::session::{send, task};

const REQUESTS: usize = 8;

/// How many connections the requests take at a server of this name, which answers `replies` times on each.
async fn connections(name: &str, replies: usize) -> usize {
    let body = frames(&[say("ok"), finish("stop")]) + DONE;
    let response = format!("HTTP/1.1 200 OK\r\nserver: {name}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let accepted = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&accepted);
    tokio::spawn(async move {
        loop {
            let (mut socket, response) = (BufReader::new(listener.accept().await.unwrap().0), response.clone());
            counter.fetch_add(1, Ordering::Relaxed);
            tokio::spawn(async move {
                // It hangs up only once the next request has begun, which is the worst moment.
                let mut left = replies;
                while socket.fill_buf().await.is_ok_and(|bytes| !bytes.is_empty()) && left > 0 {
                    read(&mut socket).await;
                    socket.write_all(response.as_bytes()).await.unwrap();
                    left -= 1;
                }
            });
        }
    });
    let provider = Provider::builder("openai:m").base_url(url).api_key(KEY).build().unwrap();
    for _ in 0..REQUESTS {
        assert_eq!(send(&provider, &task("go")).await.unwrap().turn.text, "ok");
    }
    accepted.load(Ordering::Relaxed)
}

#[tokio::test]
async fn no_request_is_lost_on_a_connection_that_llama_cpp_is_about_to_close() {
    assert_eq!(connections("llama.cpp", 1).await, REQUESTS);
}

#[tokio::test]
async fn another_servers_connections_are_used_again() {
    assert!(connections("uvicorn", REQUESTS).await <= REQUESTS / 2);
}
