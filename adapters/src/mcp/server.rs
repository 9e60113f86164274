//! Supervises one server. A task owns its connection, and lends it to each call.
//!
//! A server that is lost takes only its calls in flight with it. The next call starts it again, so a server
//! that nobody needs is not restarted, and one that is given up on comes back when it has had its rest.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use depute_messages::tool::ToolError;
use rmcp::model::{CallToolRequestParams, CallToolResult, Tool};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use super::connection::{Connection, SHUT_DOWN};
use super::launch::Launch;
use super::link::Link;

const MAX_RESTARTS: usize = 3;
const PERIOD: Duration = Duration::from_secs(60);

type LinkRequest = oneshot::Sender<Result<Arc<Link>, String>>;

/// The task ends when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Server {
    pub(super) launch: Arc<Launch>,
    requests: mpsc::UnboundedSender<LinkRequest>,
    closing: watch::Sender<bool>,
}

impl Server {
    /// The server, and the tools that it lists.
    pub(super) async fn start(launch: Launch) -> Result<(Self, Vec<Tool>), String> {
        let launch = Arc::new(launch);
        let connection = Connection::open(&launch).await?;
        let tools = match connection.link.list_tools().await {
            Ok(tools) => tools,
            Err(why) => {
                connection.close().await;
                return Err(why);
            }
        };
        let ((requests, queue), (closing, closed)) = (mpsc::unbounded_channel(), watch::channel(false));
        let supervisor = Supervisor { launch: launch.clone(), queue, closed, restarts: Restarts::default() };
        tokio::spawn(supervisor.run(connection));
        Ok((Self { launch, requests, closing }, tools))
    }

    pub(super) async fn call(&self, call: CallToolRequestParams) -> Result<CallToolResult, ToolError> {
        let (request, lent) = oneshot::channel();
        let _ = self.requests.send(request);
        let link = lent.await.unwrap_or_else(|_| Err(SHUT_DOWN.to_owned())).map_err(|why| {
            ToolError::rejected(format_args!("not sent, since the MCP server `{}` is down: {why}", self.launch.name))
        })?;
        link.call(call).await
    }

    pub(super) async fn close(&self) {
        self.closing.send_replace(true);
        self.closing.closed().await;
    }
}

struct Supervisor {
    launch: Arc<Launch>,
    queue: mpsc::UnboundedReceiver<LinkRequest>,
    /// Dropped last of all, which tells [`Server::close`] that the processes are gone.
    closed: watch::Receiver<bool>,
    restarts: Restarts,
}

impl Supervisor {
    async fn run(mut self, mut connection: Connection) {
        while let Some(why) = self.lend(&mut connection).await {
            let why = connection.explain(why).await;
            tracing::warn!(server = self.launch.name, why, "lost an MCP server");
            connection.end(why.clone()).await;
            match self.restart(why).await {
                Some(next) => connection = next,
                None => return,
            }
        }
        connection.close().await;
    }

    /// Lends `connection` until it fails, and says why. `None` if it is time to close.
    async fn lend(&mut self, connection: &mut Connection) -> Option<String> {
        let link = connection.link.clone();
        let mut failure = pin!(connection.failure());
        loop {
            tokio::select! {
                biased;
                why = &mut failure => return Some(why),
                request = self.next() => drop(request?.send(Ok(link.clone()))),
            }
        }
    }

    /// Starts the server for the next call that wants it. `None` if it is time to close.
    async fn restart(&mut self, mut why: String) -> Option<Connection> {
        loop {
            let request = self.next().await?;
            if request.is_closed() {
                continue;
            }
            if let Err(rest) = self.restarts.take(Instant::now()) {
                let rest = rest.as_secs() + 1;
                let why = format!("{why}; after {MAX_RESTARTS} restarts in {PERIOD:?}, the next is in {rest}s");
                let _ = request.send(Err(why));
                continue;
            }
            let opened = tokio::select! {
                opened = Connection::open(&self.launch) => opened,
                () = closing(&mut self.closed) => return None,
            };
            match opened {
                Ok(connection) => {
                    let _ = request.send(Ok(connection.link.clone()));
                    return Some(connection);
                }
                Err(error) => why = error,
            }
            // The calls that waited for this attempt share its failure, rather than make one each.
            let waiting = std::iter::from_fn(|| self.queue.try_recv().ok());
            waiting.chain([request]).for_each(|request| drop(request.send(Err(why.clone()))));
        }
    }

    async fn next(&mut self) -> Option<LinkRequest> {
        tokio::select! {
            biased;
            () = closing(&mut self.closed) => None,
            request = self.queue.recv() => request,
        }
    }
}

/// Is ready when the server is closed, or dropped.
async fn closing(closed: &mut watch::Receiver<bool>) {
    let _ = closed.wait_for(|&closed| closed).await;
}

/// When the restarts of the last [`PERIOD`] were.
#[derive(Default)]
struct Restarts(VecDeque<Instant>);

impl Restarts {
    /// Counts one, or says how long until one is allowed.
    fn take(&mut self, now: Instant) -> Result<(), Duration> {
        self.0.retain(|&then| now - then < PERIOD);
        if self.0.len() >= MAX_RESTARTS {
            return Err(self.0[0] + PERIOD - now);
        }
        self.0.push_back(now);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restarts_are_allowed_again_as_old_ones_age() {
        let (mut restarts, start) = (Restarts::default(), Instant::now());
        let taken = [0, 10, 20, 30, 60, 61].map(|at| restarts.take(start + Duration::from_secs(at)).err());
        assert_eq!(taken.map(|rest| rest.map(|rest| rest.as_secs())), [None, None, None, Some(30), None, Some(9)]);
    }
}
