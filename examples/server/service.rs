//! The routes, and the order in which the service stops.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use depute::{Account, Budget, BuildError, Posture, Runtime, RuntimeBuilder, StartError};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

/// How long clients have to read the end of their streams, once every run has stopped.
const LINGER: Duration = Duration::from_secs(2);

/// Rides on each run as host data, so that tools and the billing sink know whom they work for.
#[derive(Clone)]
pub(crate) struct Tenant {
    pub(crate) name: String,
    account: Account,
}

impl Tenant {
    pub(crate) fn new(name: &str, tokens: u64) -> Self {
        Self { name: name.to_owned(), account: Account::with_tokens(tokens) }
    }
}

pub(crate) struct Service {
    runtime: Runtime,
    tenants: HashMap<String, Tenant>,
}

impl Service {
    /// Adds the service's agents to a runtime that has its model, its limit on runs and its sink.
    pub(crate) fn new(runtime: RuntimeBuilder, tenants: impl IntoIterator<Item = Tenant>) -> Result<Self, BuildError> {
        let lead = Posture::new("lead").system("Delegate the parts of the task, then answer.").delegates(["worker"]);
        let worker = Posture::new("worker").description("Does one part of a task").max_output_tokens(2000);
        let runtime = runtime
            .postures([lead, worker])
            .default_budget(Budget::new().tokens(100_000).timeout(Duration::from_secs(300)))
            .event_buffer(1024)
            .build()?;
        Ok(Self { runtime, tenants: tenants.into_iter().map(|tenant| (tenant.name.clone(), tenant)).collect() })
    }

    /// Serves until `stop`, then gives runs `grace` to end. It returns once each of them is billed.
    pub(crate) async fn serve(self, listener: TcpListener, stop: impl Future, grace: Duration) -> io::Result<()> {
        let runtime = self.runtime.clone();
        let routes = Router::new()
            .route("/tenants/{tenant}/runs", post(start))
            .route("/tenants/{tenant}/balance", get(balance))
            .with_state(Arc::new(self));
        // Events are small, and should not wait for more to fill a packet.
        let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
        let (close, closed) = oneshot::channel::<()>();
        let http = axum::serve(listener, routes).with_graceful_shutdown(async { _ = closed.await });
        let http = tokio::spawn(http.into_future());

        stop.await;
        // Runs first: axum waits for open streams, and a stream ends only when its run does.
        runtime.shutdown(grace).await;
        drop(close);
        tokio::time::timeout(LINGER, http).await.map_or(Ok(()), |served| served?)
    }

    /// A real service takes the tenant from the request's credentials, and not from its path.
    fn tenant(&self, name: &str) -> Result<&Tenant, (StatusCode, &'static str)> {
        self.tenants.get(name).ok_or((StatusCode::NOT_FOUND, "there is no such tenant"))
    }
}

/// Starts a run on the task in the body. The response streams its events, and last a `report`.
async fn start(
    State(service): State<Arc<Service>>,
    Path(tenant): Path<String>,
    task: String,
) -> axum::response::Result<Response> {
    let tenant = service.tenant(&tenant)?;
    let run = service.runtime.run("lead", task).account(&tenant.account).cache_scope(&*tenant.name);
    let (run, events) = run.data(tenant.clone()).watch().await.map_err(not_started)?;
    let id = [("x-run-id", run.id().to_string())];

    let events = events.map(|event| sse::Event::default().event(event.kind.name()).json_data(event));
    // The body owns the run. When the client hangs up, axum drops the body, and that cancels the run.
    let report = stream::once(run).map(|report| sse::Event::default().event("report").json_data(report));
    Ok((id, Sse::new(events.chain(report)).keep_alive(KeepAlive::default())).into_response())
}

fn not_started(error: StartError) -> Response {
    let why = error.to_string();
    match error {
        StartError::Overloaded { .. } => (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "1")], why).into_response(),
        StartError::ShuttingDown => (StatusCode::SERVICE_UNAVAILABLE, why).into_response(),
        StartError::EmptyTask | StartError::Refused(_) => (StatusCode::BAD_REQUEST, why).into_response(),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, why).into_response(),
    }
}

async fn balance(State(service): State<Arc<Service>>, Path(tenant): Path<String>) -> axum::response::Result<Response> {
    let balance = service.tenant(&tenant)?.account.balance();
    let tokens = json!({"left": balance.tokens_left, "spent": balance.tokens_spent, "held": balance.tokens_held});
    Ok(Json(tokens).into_response())
}
