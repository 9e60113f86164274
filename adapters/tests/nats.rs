//! The transport, against a server of its own on loopback.
#![cfg(feature = "nats")]

use std::process::Stdio;
use std::time::Duration;

use depute_adapters::nats::Nats;
use depute_messages::remote::{Down, Frame, Heard, JobId, Side, Transport};
use depute_messages::{RunId, SessionId};
use futures_util::StreamExt;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::runtime::Builder;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

#[tokio::test]
#[ignore = "needs nats-server; run it through .ci/nats"]
async fn an_acknowledgement_arrives_though_its_owner_exits_at_once() {
    let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new("nats-server"));
    command.args(["-js", "-a", "127.0.0.1", "-p", "-1", "-sd"]).arg(folder.path());
    let mut server = command.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
    let address = loop {
        if let Some((_, address)) = log.next_line().await.unwrap().unwrap().split_once("client connections on ") {
            break address.to_owned();
        }
    };

    let job = JobId { run: RunId::random(), session: SessionId::random() };
    let worker = Nats::connect(&address).await.unwrap();
    let mut inbox = worker.listen(job, Side::Worker).await.unwrap();
    // A round trip, after which the server knows of the subscription.
    assert!(worker.collect(job).await.is_none());

    let owner = async move {
        let last = Frame::Down(Down { acknowledged: 7, ..Down::default() });
        Nats::connect(address).await.unwrap().send(job, Side::Owner, last).await.unwrap();
    };
    // Its runtime ends with the send, as its process would.
    spawn_blocking(|| Builder::new_current_thread().enable_all().build().unwrap().block_on(owner)).await.unwrap();
    let heard = timeout(Duration::from_secs(10), inbox.next()).await;
    assert!(matches!(heard, Ok(Some(Heard::Frame(Frame::Down(Down { acknowledged: 7, .. }))))), "{heard:?}");
}
