//! A desk whose `lead` has a `mid` that has a `worker`, which refunds an order.

use depute::inbox::{Decision, InboxQuery, Item, ItemKind};
use depute::journal::{Journal, Query, RunState};
use depute::testing::{RecordedTool, ScriptedModel};
use depute::*;
use serde_json::json;
use tokio::time::sleep;

use crate::cast::*;
use crate::disk::Disk;

pub(crate) struct Desk {
    pub(crate) model: ScriptedModel,
    pub(crate) refund: RecordedTool,
    pub(crate) journal: Journal,
}

pub(crate) fn refund(order: u64) -> ToolCall {
    ToolCall::new("refund", json!({"order": order}))
}

impl Desk {
    pub(crate) fn new() -> Self {
        Self::of(play([("lead", vec![to("mid", "m")]), ("mid", vec![to("worker", "w")]), ("worker", vec![refund(7)])]))
    }

    pub(crate) fn of(model: ScriptedModel) -> Self {
        Self { model, refund: writer("refund"), journal: Disk::default().journal() }
    }

    /// Each is as a new process.
    pub(crate) fn builder(&self) -> RuntimeBuilder {
        trio(&self.model).tool(self.refund.tool()).journal(self.journal.clone())
    }

    pub(crate) fn pausing(&self, kind: ItemKind) -> Runtime {
        self.builder().pause_on([kind]).build().unwrap()
    }

    /// Runs until it waits for an approval.
    pub(crate) async fn until_approval(&self) -> Item {
        only_item(&self.pausing(ItemKind::Approval).run("lead", "go").await.unwrap())
    }

    pub(crate) async fn resume(&self, item: &Item) -> Report {
        self.pausing(item.kind).resume(item.run_id).await.unwrap()
    }

    pub(crate) async fn answer(&self, item: &Item, decision: Decision) {
        self.journal.answer(item.id, decision, "the manager").await.unwrap();
    }

    pub(crate) async fn items(&self) -> Vec<Item> {
        self.journal.inbox(InboxQuery::default()).await.unwrap()
    }

    pub(crate) async fn next_item(&self) -> Item {
        for _ in 0..1000 {
            if let Some(item) = self.items().await.pop() {
                return item;
            }
            sleep(secs(1) / 100).await;
        }
        panic!("no item came");
    }

    pub(crate) async fn state(&self, run: RunId) -> RunState {
        self.journal.runs(Query::default().run(run)).await.unwrap()[0].state
    }

    pub(crate) fn refunded(&self) -> Vec<u64> {
        self.refund.calls().iter().map(|call| call["order"].as_u64().unwrap()).collect()
    }
}

#[track_caller]
pub(crate) fn only_item(report: &Report) -> Item {
    assert!(report.resumable && report.waiting.len() == 1, "{report:#?}");
    report.waiting[0].clone()
}

/// What `posture` was last sent as the user's.
pub(crate) fn heard(model: &ScriptedModel, posture: &str) -> Vec<String> {
    let request = model.requests_from(posture).pop().unwrap();
    request
        .messages()
        .iter()
        .filter_map(|it| if let Message::User(text) = it { Some(text.to_string()) } else { None })
        .collect()
}
