//! The settings that nodes read, and the limits that follow from them.

use std::sync::Arc;
use std::time::Duration;

use depute_actors::budget::Share;
use depute_actors::contain;
use depute_messages::inbox::{Item, ItemKind};
use depute_messages::middleware::DynMiddleware;
use depute_messages::posture::Fields;
use depute_messages::{Budget, DynApprover, LongWork};
use futures_util::future::BoxFuture;

use super::cache::Cache;
use super::{JobRunner, RestartPolicy};

/// The limit on the tokens of a run whose host sets none.
pub(crate) const DEFAULT_TOKENS: u64 = 2_000_000;

/// The host's `on_inbox_item`.
type ItemSink = Box<dyn Fn(Item) -> BoxFuture<'static, ()> + Send + Sync>;

pub(crate) struct Settings {
    pub(crate) default_budget: Budget,
    pub(crate) max_depth: u32,
    pub(crate) share: Share,
    pub(crate) max_result_bytes: usize,
    pub(crate) long_work: LongWork,
    pub(crate) event_buffer: usize,
    pub(crate) restart: RestartPolicy,
    pub(crate) cache: Option<Cache>,
    pub(crate) middleware: Vec<Box<dyn DynMiddleware>>,
    pub(crate) approver: Option<Box<dyn DynApprover>>,
    pub(crate) pause_on: Vec<ItemKind>,
    pub(crate) item_expiry: Option<Duration>,
    pub(crate) on_inbox_item: Option<ItemSink>,
    pub(crate) trace_content: bool,
    pub(crate) pools: Option<Box<dyn JobRunner>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            default_budget: Budget::new()
                .tokens(DEFAULT_TOKENS)
                .delegations(100)
                .turns(50)
                .timeout(Duration::from_secs(3600)),
            max_depth: 3,
            share: Share(10),
            max_result_bytes: 16 * 1024,
            long_work: LongWork::default(),
            event_buffer: 16 * 1024,
            restart: RestartPolicy::default(),
            cache: None,
            middleware: Vec::new(),
            approver: None,
            pause_on: Vec::new(),
            item_expiry: None,
            on_inbox_item: None,
            trace_content: false,
            pools: None,
        }
    }
}

impl Settings {
    /// Tells the host's `on_inbox_item` of a new item, in a task of its own.
    pub(crate) fn announce(self: &Arc<Self>, item: Item) {
        if self.on_inbox_item.is_some() {
            let (settings, id) = (self.clone(), item.id);
            tokio::spawn(async move {
                if let Some(on_inbox_item) = &settings.on_inbox_item
                    && let Err(panic) = contain(async { on_inbox_item(item).await }).await
                {
                    tracing::error!(item = %id, panic, "the on_inbox_item callback panicked");
                }
            });
        }
    }

    /// The limits of a run that asks for `budget`, with `root` as its root.
    pub(crate) fn run_limits(&self, budget: Budget, root: Option<&Fields>) -> Budget {
        let (default, most) = root.map(|posture| (posture.default_budget, posture.max_budget)).unwrap_or_default();
        budget.or(default).or(self.default_budget).within(most)
    }

    /// A child's own limits, in a run that sets `max_turns`.
    pub(crate) fn child_limits(&self, overrides: Budget, child: &Fields, max_turns: Option<u32>) -> Budget {
        // Turns count per session, so no ancestor caps them: the default comes first, or a `max_budget` would raise it.
        let mut asked = overrides.or(child.default_budget);
        asked.turns = asked.turns.or(max_turns).or(self.default_budget.turns);
        asked.within(child.max_budget)
    }
}
