//! The task that keeps one live run and its store's inbox in step, and lets the run go when all of it waits.
//!
//! The run's records are the truth. An item is listed only once its record is stored, and mail is closed only once what
//! it came to is. So after a crash the next owner has only to repeat what is missing.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use depute_actors::node::TaskGuard;
use depute_messages::Stop;
use depute_messages::event::{Event, EventKind};
use depute_messages::inbox::{Item, ItemId};
use depute_messages::store::{InboxUpdate, OpenItem, StoreError};
use tokio::time::{Instant, sleep, timeout_at};

use super::{Writer, inbox};
use crate::tree::node::Node;

/// The longest time between two looks for mail.
const POLL: Duration = Duration::from_secs(1);
/// How often a run that has an open item is looked at. It is let go once it has been idle at two looks running.
const GLANCE: Duration = Duration::from_millis(50);

struct Keeper<'a> {
    root: &'a Node,
    writer: &'a Writer,
    /// How many of the changes to the run's items the store has.
    listed: usize,
}

/// Starts the task, which ends with `root`.
pub(crate) fn keep_inbox(root: &Arc<Node>, writer: Arc<Writer>, is_resumed: bool) {
    let Some(root) = TaskGuard::new(root) else { return };
    tokio::spawn(async move {
        let keeping = pin!(Keeper { root: &root, writer: &writer, listed: 0 }.run(is_resumed));
        if let Some(Err(error)) = root.context.unless_stopped(keeping).await {
            writer.fail(error);
        }
    });
}

impl Keeper<'_> {
    async fn run(mut self, is_resumed: bool) -> Result<(), StoreError> {
        let (run, interval) = (&self.root.run, self.writer.store.heartbeat().min(POLL));
        if is_resumed && !run.state().inbox.items.is_empty() {
            let mut update = InboxUpdate::default();
            update.closes_others = true;
            self.update(update).await?;
        }
        let (mut next_poll, mut idle_at) = (Instant::now() + interval, None);
        loop {
            let mut update = InboxUpdate::default();
            let was_idle_at = std::mem::replace(&mut idle_at, run.idle_at());
            let is_idle = idle_at.is_some() && idle_at == was_idle_at;
            if is_idle || Instant::now() >= next_poll {
                update.closed = self.poll().await?;
                next_poll = Instant::now() + interval;
            }
            if !update.closed.is_empty() || run.state().inbox.changes.len() > self.listed {
                self.update(update).await?;
            } else if is_idle {
                return self.let_go().await;
            }
            let has_item = run.state().inbox.open().next().is_some();
            let next_look = if has_item { Instant::now() + GLANCE } else { next_poll };
            let _ = timeout_at(next_look, run.shared.pausing.raised.notified()).await;
        }
    }

    /// Takes in the run's mail, and returns its ids.
    async fn poll(&self) -> Result<Vec<ItemId>, StoreError> {
        let expired: Vec<Item> = self.root.run.state().inbox.open().filter(|it| it.has_expired()).cloned().collect();
        for item in &expired {
            self.writer.ask(inbox::expire(&*self.writer.store, item)).await?;
        }
        Ok(self.root.collect_mail().await)
    }

    /// Makes `update`, with the changes to the run's items since the last, and tells the host of each that is new.
    async fn update(&mut self, mut update: InboxUpdate) -> Result<(), StoreError> {
        let (run, writer) = (&self.root.run, self.writer);
        {
            let inbox = &run.state().inbox;
            for raised in inbox.changes[self.listed..].iter().map(|&position| &inbox.items[position]) {
                let Item { id, ref account, expires_ms, .. } = raised.item;
                let json = || serde_json::to_string(&raised.item).expect("an item always serialises");
                match raised.is_open {
                    true => update.opened.push(OpenItem::new(id, json(), account.clone(), expires_ms)),
                    false => update.closed.push(id),
                }
            }
            self.listed = inbox.changes.len();
        }
        run.shared.recorder.stored().await;
        let added = writer.ask(async { writer.store.update_inbox(writer.lease, update).await }).await?;
        added.into_iter().for_each(|id| self.announce(id));
        Ok(())
    }

    fn announce(&self, id: ItemId) {
        let (run, state) = (self.root.run.clone(), self.root.run.state());
        let Some(item) = state.inbox.get(id).map(|raised| raised.item.clone()) else { return };
        let caller = state.index_of(item.session).map(|index| state.caller(&self.root.context.caller, index));
        drop(state);
        run.shared.events.emit(|| Event::new(caller, None, EventKind::inbox_item(Box::new(item.clone()))));
        run.settings.announce(item);
    }

    /// Takes the run's jobs back from their workers, marks it as waiting, and suspends it.
    async fn let_go(mut self) -> Result<(), StoreError> {
        let run = &self.root.run;
        run.shared.is_draining.store(true, SeqCst);
        run.shared.pausing.is_recalling.store(true, SeqCst);
        run.shared.pausing.news.notify_waiters();
        let has_job = || {
            let state = run.state();
            (0..state.sessions.len()).any(|index| state.job_of(index).is_some())
        };
        let sessions_left = || run.state().sessions.iter().filter(|session| session.ended.is_none()).count();
        let (before, messages) = (sessions_left(), run.state().inbox.messages());
        while has_job() {
            sleep(GLANCE).await;
        }
        // If a job ended instead, or the host has just sent a message, the run has work for whoever takes it over.
        let mut update = InboxUpdate::default();
        update.waits = before == sessions_left() && messages == run.state().inbox.messages();
        self.update(update).await?;
        self.root.address().stop(Stop::Suspended);
        Ok(())
    }
}
