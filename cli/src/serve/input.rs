//! Stdin, tied to the server's end: either one brings about the other.
//!
//! At the end of its input rmcp lets the calls in flight go on, and they would spend for a client that has left.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf, Stdin};
use tokio::sync::watch;

pub(super) struct Input {
    stdin: Stdin,
    ending: watch::Sender<bool>,
    /// `None` once the server is ending.
    until_ending: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

impl Input {
    pub(super) fn new(ending: watch::Sender<bool>) -> Self {
        let mut news = ending.subscribe();
        let until_ending = Box::pin(async move { _ = news.wait_for(|&is_ending| is_ending).await });
        Self { stdin: tokio::io::stdin(), ending, until_ending: Some(until_ending) }
    }
}

impl AsyncRead for Input {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.until_ending.take_if(|until| until.as_mut().poll(context).is_ready());
        if self.until_ending.is_none() {
            return Poll::Ready(Ok(()));
        }
        let room = buffer.remaining();
        let read = ready!(Pin::new(&mut self.stdin).poll_read(context, buffer));
        if room > 0 && buffer.remaining() == room {
            self.ending.send_replace(true);
        }
        Poll::Ready(read)
    }
}
