//! What calls share of a connection: requests to the server, and the watch for its silence.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use depute_messages::tool::ToolError;
use rmcp::model::{CallToolRequestParams, CallToolResult, ClientRequest, ErrorCode, PaginatedRequestParams, Tool};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::launch::Launch;
use super::replies::UNREADABLE;
use crate::secrets::root_cause;

const MAX_PAGES: usize = 100;
const MAX_TOOLS: usize = 1000;
const PING_INTERVAL: Duration = Duration::from_secs(5);
/// How long a step of winding down may take.
pub(super) const MOMENT: Duration = Duration::from_secs(1);

pub(super) struct Link {
    peer: Peer<RoleClient>,
    pub(super) launch: Arc<Launch>,
    in_flight: AtomicUsize,
    answers: AtomicU64,
    /// Why the connection ended, once it has.
    lost: watch::Sender<Option<String>>,
}

impl Link {
    pub(super) fn new(peer: Peer<RoleClient>, launch: Arc<Launch>) -> Self {
        Self { peer, launch, in_flight: 0.into(), answers: 0.into(), lost: watch::Sender::new(None) }
    }

    /// Fails the calls in flight.
    pub(super) fn lose(&self, why: String) {
        self.lost.send_replace(Some(why));
    }

    pub(super) async fn list_tools(&self) -> Result<Vec<Tool>, String> {
        let deadline = Instant::now() + self.launch.startup;
        let (mut tools, mut cursor) = (Vec::new(), None);
        for _ in 0..MAX_PAGES {
            let asked = self.peer.list_tools(Some(PaginatedRequestParams::default().with_cursor(cursor)));
            let page = match timeout_at(deadline, asked).await.map_err(|_| too_slow(&self.launch))? {
                Ok(page) => page,
                // A server may have only prompts or resources.
                Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => return Ok(tools),
                Err(error) => return Err(format!("cannot list its tools: {}", self.describe(&error))),
            };
            tools.extend(page.tools);
            cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
            if tools.len() > MAX_TOOLS {
                break;
            } else if cursor.is_none() {
                return Ok(tools);
            }
        }
        Err(format!("it lists more than {MAX_TOOLS} tools or {MAX_PAGES} pages"))
    }

    /// Sends a call once. Dropping this future cancels it at the server.
    pub(super) async fn call(&self, call: CallToolRequestParams) -> Result<CallToolResult, ToolError> {
        let _in_flight = InFlight::enter(&self.in_flight);
        let why = tokio::select! {
            biased;
            answer = self.peer.call_tool(call) => match answer {
                Ok(result) => {
                    self.answers.fetch_add(1, Relaxed);
                    return Ok(result);
                }
                Err(ServiceError::McpError(error)) if error.code.0 == UNREADABLE => {
                    self.answers.fetch_add(1, Relaxed);
                    self.launch.secrets.hide(&error.message)
                }
                Err(ServiceError::McpError(error)) => {
                    self.answers.fetch_add(1, Relaxed);
                    return Err(self.launch.secrets.hide(&error.message).into());
                }
                // If the whole server is gone, its supervisor is about to say why.
                Err(error) => timeout(MOMENT, self.lost()).await.unwrap_or_else(|_| self.describe(&error)),
            },
            why = self.lost() => why,
        };
        Err(ToolError::unanswered(format_args!("the MCP server `{}` gave no result: {why}", self.launch.name)))
    }

    async fn lost(&self) -> String {
        let mut lost = self.lost.subscribe();
        lost.wait_for(Option::is_some).await.ok().and_then(|why| why.clone()).unwrap_or_default()
    }

    /// Whether it answers. A server that does not know pings says so, which will do.
    pub(super) async fn ping(&self) -> bool {
        let answer = self.peer.send_request(ClientRequest::PingRequest(Default::default())).await;
        matches!(answer, Ok(_) | Err(ServiceError::McpError(_)))
    }

    /// Is ready when calls wait, and the server answers neither them nor pings. An idle one is left alone.
    pub(super) async fn silence(&self) {
        let interval = PING_INTERVAL.min(self.launch.silence / 2);
        let is_awaited = || self.in_flight.load(Relaxed) > 0;
        loop {
            sleep(interval).await;
            let answers = self.answers.load(Relaxed);
            let heard = async {
                while is_awaited() && !self.ping().await {
                    sleep(interval).await;
                }
            };
            if timeout(self.launch.silence, heard).await.is_err() && self.answers.load(Relaxed) == answers {
                return;
            }
        }
    }

    fn describe(&self, error: &ServiceError) -> String {
        self.launch.secrets.quote(&match error {
            ServiceError::TransportSend(error) => cause(&*error.error),
            ServiceError::ResponseTooLarge { .. } => "its answer is over 16 MiB".to_owned(),
            other => other.to_string(),
        })
    }
}

struct InFlight<'a>(&'a AtomicUsize);

impl<'a> InFlight<'a> {
    fn enter(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

pub(super) fn too_slow(launch: &Launch) -> String {
    format!("it was not ready in {:?}; if it needs longer, set `startupSeconds`", launch.startup)
}

/// The cause of a transport's error, without the URL that the outer ones quote.
pub(super) fn cause(error: &(dyn Error + 'static)) -> String {
    match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => format!("the request failed: {}", root_cause(error)),
        Some(StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_)) => {
            "it refused our credentials; put a token in its `headers`, since OAuth is not supported".to_owned()
        }
        _ => error.to_string(),
    }
}
