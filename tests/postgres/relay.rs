//! Passes unencrypted connections on, and counts the statements that were sent before the last one was answered.
//! PgBouncer mostly copes with those, but other poolers lose their answers.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};

pub(super) struct Relay {
    pub(super) port: u16,
    overlaps: Arc<AtomicUsize>,
}

impl Relay {
    pub(super) async fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), overlaps: Arc::default() };
        let overlaps = relay.overlaps.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serve(client, port, overlaps.clone()));
            }
        });
        relay
    }

    pub(super) fn overlaps(&self) -> usize {
        self.overlaps.load(SeqCst)
    }
}

async fn serve(mut client: TcpStream, port: u16, overlaps: Arc<AtomicUsize>) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
    // The first message has no tag. Like a statement, it is answered with ReadyForQuery.
    to_server.write_all(&body(&mut from_client).await?).await?;
    let unanswered = AtomicUsize::new(1);
    let sent = |tag| {
        // Parse or Query.
        if matches!(tag, b'P' | b'Q') && unanswered.fetch_add(1, SeqCst) > 0 {
            overlaps.fetch_add(1, SeqCst);
        }
    };
    let answered = |tag| _ = unanswered.fetch_sub(usize::from(tag == b'Z'), SeqCst);
    tokio::try_join!(pass(&mut from_client, &mut to_server, sent), pass(&mut from_server, &mut to_client, answered))
        .map(drop)
}

async fn pass(from: &mut ReadHalf<'_>, to: &mut WriteHalf<'_>, see: impl Fn(u8)) -> io::Result<()> {
    loop {
        let tag = from.read_u8().await?;
        see(tag);
        to.write_all(&[vec![tag], body(from).await?].concat()).await?;
    }
}

/// What follows a message's tag, starting with its length.
async fn body(from: &mut ReadHalf<'_>) -> io::Result<Vec<u8>> {
    let length = from.read_u32().await?;
    let mut bytes = length.to_be_bytes().to_vec();
    bytes.resize(length as usize, 0);
    from.read_exact(&mut bytes[4..]).await?;
    Ok(bytes)
}
