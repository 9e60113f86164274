//! One call's events, on their way to the client as progress and to `--events`.

use std::time::Duration;

use depute::{Event, EventKind, Events};
use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

/// Clients give up on a silent call, commonly after a minute, and one reply of a model can take longer.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// Ends with the call's run.
pub(super) async fn follow(mut events: Events, request: RequestContext<RoleServer>, log: Option<mpsc::Sender<Event>>) {
    let token = request.meta.get_progress_token();
    let (mut steps, mut due) = (0_u32, Instant::now() + HEARTBEAT);
    loop {
        let message = match timeout_at(due, events.next()).await {
            Ok(Some(event)) => {
                let message = describe(&event);
                if let Some(log) = &log {
                    // It is closed if there is no file, or if that failed, which is reported at the end.
                    let _ = log.send(event).await;
                }
                message
            }
            Ok(None) => return,
            Err(_) => Some("still working".to_owned()),
        };
        let Some(message) = message else { continue };
        (steps, due) = (steps + 1, Instant::now() + HEARTBEAT);
        if let Some(token) = token.clone() {
            // A client that has cancelled or left has no use for it.
            let _ = request
                .peer
                .notify_progress(ProgressNotificationParam::new(token, steps.into()).with_message(message))
                .await;
        }
    }
}

/// Names only: what a child reads and says reaches the client through its `Output` alone.
fn describe(event: &Event) -> Option<String> {
    let posture = event.caller.as_ref()?.posture();
    match &event.kind {
        EventKind::DelegateStart { .. } => Some(format!("{posture} started")),
        EventKind::ToolInvoke { name, .. } => Some(format!("{posture} calls {name}")),
        EventKind::DelegateComplete { status, tokens_used, .. } => {
            Some(format!("{posture} ended: {status}, {tokens_used} tokens"))
        }
        _ => None,
    }
}
