//! One life of a server: the handshake, how its end is noticed, and the winding down.

use std::future::pending;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Fuse, FusedFuture};
use rmcp::ServiceExt;
use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientInitializeError, RunningServiceCancellationToken};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio::time::{sleep, timeout};

use super::launch::{Launch, Target};
use super::link::{Link, MOMENT, cause, too_slow};
use super::process::Process;
use super::replies::{self, Http};

pub(super) const SHUT_DOWN: &str = "it was shut down";
/// More than will be in flight, since a ping that queued behind slow calls would look like silence.
const HTTP_REQUESTS: usize = 1 << 16;

pub(super) struct Connection {
    pub(super) link: Arc<Link>,
    process: Option<Process>,
    /// Owns the service, and is ready when that has ended.
    service: Fuse<BoxFuture<'static, ()>>,
    stop_service: RunningServiceCancellationToken,
}

impl Connection {
    pub(super) async fn open(launch: &Arc<Launch>) -> Result<Self, String> {
        let us =
            ClientConfig::new(ClientCapabilities::default(), Implementation::new("depute", env!("CARGO_PKG_VERSION")))
                .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let (mut process, handshake) = match &launch.target {
            Target::Stdio(program) => {
                let (process, (stdout, stdin)) = Process::spawn(program)?;
                (Some(process), us.serve((replies::from_pipe(stdout), stdin)).boxed())
            }
            Target::Http(url, headers) => {
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.clone())
                    .max_concurrent_requests(HTTP_REQUESTS);
                let client = Http::new().map_err(|error| error.to_string())?;
                (None, us.serve(StreamableHttpClientTransport::with_client(client, config)).boxed())
            }
        };
        let mut why = match timeout(launch.startup, handshake).await {
            Ok(Ok(service)) => {
                let link = Link::new(service.peer().clone(), launch.clone());
                let stop_service = service.cancellation_token();
                let service = service.waiting().map(drop).boxed().fuse();
                return Ok(Self { link: Arc::new(link), process, service, stop_service });
            }
            Ok(Err(ClientInitializeError::TransportError { error, .. })) => launch.secrets.quote(&cause(&*error.error)),
            Ok(Err(error)) => launch.secrets.quote(&error.to_string()),
            Err(_) => {
                // Its stdin has just closed, so an exit now says nothing of the cause.
                if let Some(process) = process.take() {
                    process.stop().await;
                }
                too_slow(launch)
            }
        };
        if let Some(mut process) = process {
            why = process.explain(why, &launch.secrets).await;
            process.stop().await;
        }
        Err(why)
    }

    /// Is ready when the server has died or gone silent, with which.
    pub(super) async fn failure(&mut self) -> String {
        let exited = async {
            match &mut self.process {
                Some(process) => process.exited().await,
                None => pending().await,
            }
            // Its last answer may still be in the pipe, which a descendant may hold open.
            sleep(MOMENT / 4).await;
        };
        let closed = "it closed the connection".to_owned();
        tokio::select! {
            () = &mut self.service => closed,
            () = exited => closed,
            () = self.link.silence() => format!("it was silent for {:?}", self.link.launch.silence),
        }
    }

    /// `why`, with what its process has to add.
    pub(super) async fn explain(&mut self, why: String) -> String {
        match &mut self.process {
            Some(process) => process.explain(why, &self.link.launch.secrets).await,
            None => why,
        }
    }

    /// Ends a connection that works. The ping goes out behind any cancellation that is still queued.
    pub(super) async fn close(self) {
        let _ = timeout(MOMENT, self.link.ping()).await;
        self.end(SHUT_DOWN.to_owned()).await;
    }

    /// Fails the calls in flight with `why`, and stops the server.
    pub(super) async fn end(self, why: String) {
        self.link.lose(why);
        self.stop_service.cancel();
        if !self.service.is_terminated() {
            let _ = timeout(MOMENT, self.service).await;
        }
        if let Some(process) = self.process {
            process.stop().await;
        }
    }
}
