//! The transport, against a server of its own on loopback.
#![cfg(feature = "nats")]

use std::process::Stdio;
use std::time::Duration;

use async_nats::jetstream::{self, stream};
use depute_adapters::nats::Nats;
use depute_messages::remote::{Down, Frame, Heard, JobId, Side, Transport};
use depute_messages::{RunId, SessionId};
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::runtime::Builder;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

const KIB: i64 = 1 << 10;
const MIB: i64 = 1 << 20;

struct Server {
    _process: Child,
    _folder: TempDir,
    address: String,
}

impl Server {
    async fn start(config: &str) -> Self {
        let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new("nats-server"));
        std::fs::write(folder.path().join("conf"), config).unwrap();
        command.args(["-c", "conf", "-a", "127.0.0.1", "-p", "-1", "-sd", "data"]).current_dir(&folder);
        let mut process = command.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
        let address = loop {
            if let Some((_, address)) = log.next_line().await.unwrap().unwrap().split_once("client connections on ") {
                break address.to_owned();
            }
        };
        // The server would die of a closed pipe when it next logs.
        tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });
        Self { _process: process, _folder: folder, address }
    }

    /// With one account, which has these JetStream `limits`, on a disk of this size.
    async fn with_account(limits: &str, disk: &str) -> Self {
        let account = format!("jetstream {{{limits}}}, users: [{{user: tenant, password: sesame}}]");
        let rest = format!("no_auth_user: tenant\nmax_payload: 16KB\njetstream {{max_file_store: {disk}}}");
        Self::start(&format!("accounts {{tenant {{{account}}}}}\n{rest}")).await
    }

    async fn jetstream(&self) -> jetstream::Context {
        jetstream::new(async_nats::connect(&self.address).await.unwrap())
    }

    /// Makes a stream of another program's.
    async fn reserve(&self, max_bytes: i64) {
        let config = stream::Config { name: "OTHER".to_owned(), max_bytes, ..Default::default() };
        self.jetstream().await.create_stream(config).await.unwrap();
    }

    /// The `max_bytes` of the queue and of the object store.
    async fn sizes(&self) -> [i64; 2] {
        let jetstream = self.jetstream().await;
        let size = async |name| jetstream.get_stream(name).await.unwrap().cached_info().config.max_bytes;
        [size("DEPUTE_JOBS").await, size("OBJ_depute").await]
    }
}

fn new_job() -> JobId {
    JobId { run: RunId::random(), session: SessionId::random() }
}

fn frame_of(bytes: usize) -> Frame {
    Frame::Job { worker: 1, stamp: 1, terms: "x".repeat(bytes) }
}

/// Queues a job, draws it, and passes a frame through the object store.
async fn carry_a_job(owner: &Nats, worker: &Nats) {
    let (job, queue) = (new_job(), worker.join("pool").await.unwrap());
    owner.offer("pool", job).await.unwrap();
    assert_eq!(queue.draw(1).next().await.unwrap().job(), job);
    worker.leave(job, frame_of(20_000)).await.unwrap();
    assert!(owner.collect(job).await == Some(frame_of(20_000)));
}

#[tokio::test]
#[ignore = "needs nats-server; run it through .ci/nats"]
async fn an_acknowledgement_arrives_though_its_owner_exits_at_once() {
    let server = Server::start("jetstream {}").await;
    let address = server.address.clone();

    let job = new_job();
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

#[tokio::test]
#[ignore = "needs nats-server; run it through .ci/nats"]
async fn streams_have_a_size_only_on_an_account_that_demands_one_and_leave_room_for_others() {
    for (limits, reserved, sizes) in [
        ("max_file: 64MB", 0, [-1, -1]),
        ("max_bytes_required: true", 0, [15 * MIB, 256 * MIB]),
        ("max_bytes_required: true, max_file: 256KB, max_mem: 0, max_ack_pending: 10", 0, [16 * KIB, 120 * KIB]),
        ("max_bytes_required: true, max_file: 64MB", 60 * MIB, [256 * KIB, 1920 * KIB]),
        ("max_bytes_required: true, disk_max_stream_bytes: 100000", 0, [100_000, 100_000]),
    ] {
        let server = Server::with_account(limits, "1GB").await;
        if reserved > 0 {
            server.reserve(reserved).await;
        }
        let nats = Nats::connect(&server.address).await.unwrap();
        assert_eq!(server.sizes().await, sizes, "{limits}");
        carry_a_job(&nats, &nats).await;
    }
}

#[tokio::test]
#[ignore = "needs nats-server; run it through .ci/nats"]
async fn processes_that_start_together_share_streams_that_fit_the_account_and_the_disk() {
    for (limits, disk) in [(", max_file: 1MB", "1GB"), ("", "4MB"), ("", "16MB")] {
        let server = Server::with_account(&format!("max_bytes_required: true{limits}"), disk).await;
        let all = try_join_all((0..8).map(|_| Nats::connect(&server.address))).await.unwrap();
        carry_a_job(&all[0], &all[7]).await;
    }
}

#[tokio::test]
#[ignore = "needs nats-server; run it through .ci/nats"]
async fn a_small_account_goes_on_after_more_than_it_holds_and_refuses_a_frame_that_cannot_fit() {
    let server = Server::with_account("max_bytes_required: true, max_file: 256KB", "1GB").await;
    let (nats, kept) = (Nats::connect(&server.address).await.unwrap(), new_job());
    for _ in 0..200 {
        nats.offer("deserted", new_job()).await.unwrap();
    }
    for _ in 0..20 {
        nats.send(new_job(), Side::Owner, frame_of(20_000)).await.unwrap();
    }
    carry_a_job(&nats, &nats).await;

    nats.leave(kept, frame_of(10)).await.unwrap();
    let error = nats.send(new_job(), Side::Owner, frame_of(200_000)).await.unwrap_err().to_string();
    assert!(error.contains("max_bytes"), "{error}");
    assert_eq!(nats.collect(kept).await, Some(frame_of(10)));
}

#[tokio::test]
#[ignore = "needs nats-server; run it through .ci/nats"]
async fn an_account_with_no_room_left_is_named_as_the_cause() {
    let server = Server::with_account("max_bytes_required: true, max_file: 1MB", "1GB").await;
    server.reserve(MIB).await;
    let error = Nats::connect(&server.address).await.unwrap_err().to_string();
    assert!(error.contains("no room for the stream DEPUTE_JOBS"), "{error}");
}
