//! The requests of MCP, as runs.

use std::time::Duration;

use depute::{Event, Events, Output, ToolCall, ToolResult, ToolSpec};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter, Tool,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::calls::Calls;
use super::progress;
use crate::print;

/// How long an answer waits for its last events to be written.
const PATIENCE: Duration = Duration::from_secs(5);
/// The changes of one reload come closer together than this.
const LULL: Duration = Duration::from_millis(50);

pub(super) struct Server {
    pub(super) calls: Calls,
    pub(super) ending: watch::Receiver<bool>,
    pub(super) log: mpsc::WeakSender<Event>,
}

impl Server {
    async fn until_ending(&self) {
        let _ = self.ending.clone().wait_for(|&is_ending| is_ending).await;
    }

    async fn call(&self, call: ToolCall, request: RequestContext<RoleServer>) -> Result<ToolResult, String> {
        let run = self.calls.next().ok_or("the server's --timeout has passed; the user can restart it")?;
        let (mut run, events) = run.watch().await.map_err(|error| error.to_string())?;
        let cancelled = request.ct.clone();
        let mut following = tokio::spawn(progress::follow(events, request, self.log.upgrade()));
        // The call is awaited after a cancel too, for the text so far and the writes that were made.
        let cancelling = async {
            cancelled.run_until_cancelled(self.until_ending()).await;
            run.cancel();
            std::future::pending().await
        };
        let result = tokio::select! {
            biased;
            never = cancelling => never,
            result = run.call_tool(&call) => result,
        };
        run.close();
        (&mut run).await;
        if timeout(PATIENCE, &mut following).await.is_err() {
            following.abort();
            print::warning("the last events of a call are lost, because nobody reads them");
        }
        Ok(result)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build())
            .with_server_info(Implementation::new("depute", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let specs = self.calls.tools().await.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(ListToolsResult::with_all_items(specs.into_iter().map(tool).collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = ToolCall::new(call.name, Value::Object(call.arguments.unwrap_or_default()));
        let (is_error, text) = match self.call(call, request).await {
            Ok(result) => (has_failed(&result), result.content),
            Err(why) => (true, why),
        };
        let result = if is_error { CallToolResult::error } else { CallToolResult::success };
        Ok(result(vec![ContentBlock::text(text)]).into())
    }

    /// A client that shakes hands is told of changes unasked.
    async fn on_initialized(&self, client: NotificationContext<RoleServer>) {
        let mut changes = self.calls.changes();
        while changed(&mut changes).await && client.peer.notify_tool_list_changed().await.is_ok() {}
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    /// From the protocol's version 2026-07-28 on, a client subscribes to them.
    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.calls.changes();
        let reporting = async {
            while changed(&mut changes).await {
                // The sink refuses what the client did not ask for.
                let _ = subscription.sink().notify_tool_list_changed().await;
            }
        };
        tokio::select! {
            () = reporting => {}
            () = subscription.cancelled() => {}
            () = self.until_ending() => {}
        }
        Ok(())
    }
}

fn tool(ToolSpec { name, description, parameters, .. }: ToolSpec) -> Tool {
    Tool::new(name.to_string(), description, parameters.as_object().cloned().unwrap_or_default())
}

/// Whether the call was refused, or its child ended with no whole answer.
fn has_failed(result: &ToolResult) -> bool {
    result.is_error || serde_json::from_str::<Output>(&result.content).is_ok_and(|output| !output.status.is_success())
}

/// Waits for the end of the next burst of changes. `false` if the runtime has shut down.
async fn changed(changes: &mut Events) -> bool {
    let has_changed = changes.next().await.is_some();
    while let Ok(Some(_)) = timeout(LULL, changes.next()).await {}
    has_changed
}
