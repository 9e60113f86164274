//! The routes of the desk's staff. A real service checks who calls them, and takes `by` from their credentials.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response, Result};
use axum::routing::{get, post};
use axum::{Json, Router};
use depute::inbox::{Decision, InboxError, InboxQuery, Item, ItemId, UserMessage};
use depute::{Report, RunId, SessionId};
use serde::Deserialize;
use serde_json::Value;

use super::service::{Service, store_failed};

const PAGE: usize = 50;

pub(crate) fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/inbox", get(inbox))
        .route("/inbox/{item}/approve", post(approve))
        .route("/inbox/{item}/deny", post(deny))
        .route("/runs/{run}", get(report))
        .route("/runs/{run}/messages", post(send))
}

#[derive(Deserialize)]
struct Page {
    after: Option<ItemId>,
}

async fn inbox(State(service): State<Arc<Service>>, Query(page): Query<Page>) -> Result<Json<Vec<Item>>> {
    let mut query = InboxQuery::default().limit(PAGE);
    query.after = page.after;
    Ok(Json(service.journal.inbox(query).await.map_err(store_failed)?))
}

#[derive(Deserialize)]
struct Leave {
    by: String,
    /// What the call is to run with, in place of the model's arguments.
    arguments: Option<Value>,
}

/// The answer is durable once this returns. Whichever replica looks first then takes the run over.
async fn approve(
    State(service): State<Arc<Service>>,
    Path(item): Path<ItemId>,
    Json(leave): Json<Leave>,
) -> Result<Json<Item>> {
    let decision = leave.arguments.map_or(Decision::Approve, Decision::ApproveWith);
    Ok(Json(service.journal.answer(item, decision, leave.by).await.map_err(refused)?))
}

#[derive(Deserialize)]
struct Denial {
    by: String,
    reason: String,
}

async fn deny(
    State(service): State<Arc<Service>>,
    Path(item): Path<ItemId>,
    Json(denial): Json<Denial>,
) -> Result<Json<Item>> {
    Ok(Json(service.journal.answer(item, Decision::Deny(denial.reason), denial.by).await.map_err(refused)?))
}

#[derive(Deserialize)]
struct Correction {
    text: String,
    /// Who is to read it, if not the lead. An item names its session.
    session: Option<SessionId>,
}

/// Corrects a session, whose calls that have not started are withdrawn.
async fn send(
    State(service): State<Arc<Service>>,
    Path(run): Path<RunId>,
    Json(it): Json<Correction>,
) -> Result<StatusCode> {
    let mut message = UserMessage::new(it.text).withdrawing_calls();
    message.session = it.session;
    service.journal.send(run, message).await.map_err(refused)?;
    Ok(StatusCode::ACCEPTED)
}

/// The report so far. It is the last once `resumable` is false.
async fn report(State(service): State<Arc<Service>>, Path(run): Path<RunId>) -> Result<Json<Report>> {
    let stored = service.journal.read(run).await.map_err(store_failed)?;
    Ok(Json(stored.ok_or((StatusCode::NOT_FOUND, "there is no such run"))?.report))
}

fn refused(error: InboxError) -> Response {
    let status = match error {
        InboxError::NoSuchItem(_) => StatusCode::NOT_FOUND,
        InboxError::Answered(_) | InboxError::Closed(_) | InboxError::Undelivered(_) => StatusCode::CONFLICT,
        InboxError::Invalid(_) => StatusCode::BAD_REQUEST,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, error.to_string()).into_response()
}
