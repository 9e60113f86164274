//! The agents, the tenants' routes, and the order in which the service stops.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use depute::inbox::ItemKind;
use depute::journal::{Journal, StoreError};
use depute::{Budget, BuildError, Caller, Posture, RunBuilder, Runtime, RuntimeBuilder, StartError, Tool};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

/// How long clients have to read the end of their streams, once every run has stopped.
const LINGER: Duration = Duration::from_secs(2);

/// Rides on each run as host data, so that tools and the billing sink know whom they work for.
pub(crate) struct Tenant(pub(crate) String);

#[derive(Deserialize, JsonSchema)]
struct Refund {
    order: u64,
}

pub(crate) struct Service {
    runtime: Runtime,
    pub(crate) journal: Journal,
}

impl Service {
    /// Adds the service's agents to a runtime that has its model, its limit on runs and its sink.
    pub(crate) fn new(runtime: RuntimeBuilder, journal: Journal) -> Result<Self, BuildError> {
        let lead = Posture::new("lead").system("Delegate the parts of the task, then answer.");
        let worker = Posture::new("worker").description("Does one part of a task").max_output_tokens(2000);
        let clerk = Posture::new("clerk").description("Refunds an order").max_output_tokens(2000);
        let refund = Tool::with_caller("refund", "Pays an order back.", async |Refund { order }, caller: Caller| {
            let Tenant(tenant) = caller.data().ok_or("the run has no tenant")?;
            Ok(format!("{tenant} has refunded order {order}"))
        });
        let runtime = runtime
            .postures([lead.delegates(["worker", "clerk"]), worker, clerk.allowed_tools(["refund"])])
            .tool(refund)
            .journal(journal.clone())
            .pause_on([ItemKind::Approval])
            .default_budget(Budget::new().tokens(100_000).timeout(Duration::from_secs(300)))
            .event_buffer(1024)
            .build()?;
        Ok(Self { runtime, journal })
    }

    /// Gives a tenant its allowance, unless it had one before a restart.
    pub(crate) async fn open_account(&self, tenant: &str, tokens: u64) -> Result<(), StoreError> {
        match self.journal.balance(tenant).await {
            Err(StoreError::NoAccount(_)) => self.journal.top_up_tokens(tenant, tokens).await,
            balance => balance.map(drop),
        }
    }

    /// Serves until `stop`, then gives runs `grace` to end, and leaves the rest to the next process.
    pub(crate) async fn serve(self, listener: TcpListener, stop: impl Future, grace: Duration) -> io::Result<()> {
        let runtime = self.runtime.clone();
        let replica = runtime.clone();
        tokio::spawn(async move {
            replica.take_over(async |stored, run| Some(for_tenant(run, stored.note.as_str()?))).await
        });
        let routes = super::desk::routes()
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
        runtime.hand_over(grace).await;
        drop(close);
        tokio::time::timeout(LINGER, http).await.map_or(Ok(()), |served| served?)
    }
}

/// Gives a run what the journal does not keep, at its start and each time that it is taken over.
fn for_tenant(run: RunBuilder, tenant: &str) -> RunBuilder {
    run.cache_scope(tenant).data(Tenant(tenant.to_owned()))
}

/// Starts a run on the task in the body. The response streams its events, and last a `report`, which lists the run's
/// items if it is `waiting`. A real service takes the tenant from the request's credentials, and not from its path.
async fn start(
    State(service): State<Arc<Service>>,
    Path(tenant): Path<String>,
    task: String,
) -> axum::response::Result<Response> {
    let run = service.runtime.run("lead", task).stored_account(&tenant).note(json!(tenant));
    let (run, events) = for_tenant(run, &tenant).watch().await.map_err(not_started)?;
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
        StartError::Store(error) => store_failed(error),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, why).into_response(),
    }
}

pub(crate) fn store_failed(error: StoreError) -> Response {
    match error {
        StoreError::NoAccount(_) => (StatusCode::NOT_FOUND, "there is no such tenant").into_response(),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

async fn balance(State(service): State<Arc<Service>>, Path(tenant): Path<String>) -> axum::response::Result<Response> {
    let balance = service.journal.balance(&tenant).await.map_err(store_failed)?;
    let tokens = json!({"left": balance.tokens_left, "spent": balance.tokens_spent, "held": balance.tokens_held});
    Ok(Json(tokens).into_response())
}
