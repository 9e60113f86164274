//! The task that runs a map: it starts items while there is room, wakes those that wait, and decides how the map ends.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use depute_actors::contain;
use depute_actors::state::Clock;
use depute_messages::event::{Event, EventKind};
use depute_messages::inbox::{Item, ItemId, ItemKind, Mail, UserMessage};
use depute_messages::output::Status;
use depute_messages::store::{InboxUpdate, OpenItem, StoreError};
use depute_messages::{Caller, MapCounts, Report, Stop, Task};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::feed::{Attempt, Fed};
use super::forecast::Forecast;
use super::handle::{Order, Shared, Unread};
use super::item::{Items, Outcome, Start};
use super::reduce::Reduce;
use crate::durable::inbox;
use crate::durable::map::{Line, MapResult, REDUCE};
use crate::error::StartError;

/// How often it looks at the clock, and at whether its runtime is shutting down.
const GLANCE: Duration = Duration::from_millis(50);
const MAIL_POLL: Duration = Duration::from_secs(1);
/// With so many items waiting for an answer, each of which keeps its records in memory, it takes no more.
const MAX_WAITING: usize = 1000;

/// Why a map takes no more items.
pub(super) struct Shortage {
    kind: ItemKind,
    reason: String,
    /// Whether the map has been told to finish with what it has.
    is_final: bool,
}

impl Shortage {
    pub(super) fn given_up(kind: ItemKind) -> Self {
        Self { kind, reason: "the map was told to finish with what it has".to_owned(), is_final: true }
    }
}

pub(super) struct Driver {
    pub(super) items: Arc<Items>,
    pub(super) host: Caller,
    pub(super) clock: Clock,
    /// By that clock.
    pub(super) deadline: Option<u64>,
    /// A permit for each item that is at work or whose result is unread.
    pub(super) window: Arc<Semaphore>,
    pub(super) results: mpsc::UnboundedSender<Unread>,
    /// The results from earlier owners, until the last.
    pub(super) again: Option<BoxStream<'static, Result<(MapResult, bool), StartError>>>,
    /// The open items that are to go on from their records.
    pub(super) resumed: VecDeque<u64>,
    /// The input, until its end.
    pub(super) feed: Option<BoxStream<'static, Result<Fed, StartError>>>,
    pub(super) reduce: Option<Reduce>,
    pub(super) retries_failed: bool,
    pub(super) working: JoinSet<(u64, Result<Outcome, StartError>, OwnedSemaphorePermit)>,
    /// The open items that wait for an approval or an answer, by their index.
    pub(super) waiting: BTreeMap<u64, Vec<Item>>,
    pub(super) shortage: Option<Shortage>,
    pub(super) forecast: Forecast,
    pub(super) failure: Option<String>,
    pub(super) undelivered: Vec<UserMessage>,
}

impl Driver {
    /// Runs the map, which was waiting for `pause`. It keeps the journal until `reader` ends, for acknowledgements.
    pub(super) async fn run(mut self, pause: Option<ItemId>, reader: oneshot::Receiver<()>) -> Report {
        let mut update = InboxUpdate::default();
        update.closed.extend(pause);
        self.update_inbox(update).await;
        if let Err(panic) = contain(self.work()).await {
            self.fail(format!("the map's input panicked: {panic}"));
            (self.feed, self.again) = (None, None);
            self.work().await;
        }
        self.results = mpsc::unbounded_channel().0;
        let shared = self.items.shared.clone();
        let stopped = async {
            while !shared.host.is_stopping() {
                tokio::time::sleep(GLANCE).await;
            }
        };
        tokio::select! {
            _ = reader => {}
            () = stopped => {}
        }
        self.close().await
    }

    fn shared(&self) -> &Shared {
        &self.items.shared
    }

    fn order(&self) -> Order {
        *self.shared().order.borrow()
    }

    async fn work(&mut self) {
        let (mut glances, mut next_poll, mut room) = (interval(GLANCE), Instant::now() + MAIL_POLL, None);
        glances.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            self.look_at_clock();
            let is_working = self.order() == Order::Work;
            let gives_again = self.again.is_some() && (is_working || self.order() == Order::Stop(Stop::Deadline));
            let resumes = is_working && !self.resumed.is_empty() && self.shortage.as_ref().is_none_or(|it| it.is_final);
            let takes = is_working
                && self.feed.is_some()
                && self.forecast.has_room(self.working.len(), &self.shared().budget.balance())
                && self.shortage.is_none()
                && self.waiting.len() < MAX_WAITING;
            let reduces = is_working && self.reduce.is_some() && self.has_all_results() && self.shortage.is_none();
            if self.working.is_empty() && !(gives_again || resumes || takes || reduces) {
                match is_working && self.read_mail().await {
                    true => continue,
                    false => return,
                }
            }
            if let Some(place) = room.take_if(|_| !gives_again && (resumes || reduces)) {
                match self.resumed.pop_front() {
                    Some(index) => self.launch(index, Start::Resume, place),
                    None => self.start_reduce(place),
                }
                continue;
            }
            tokio::select! {
                biased;
                _ = glances.tick() => {
                    if Instant::now() >= next_poll && is_working {
                        self.read_mail().await;
                        next_poll = Instant::now() + MAIL_POLL;
                    }
                }
                Some(ended) = self.working.join_next() => match ended {
                    Ok((index, outcome, place)) => self.hear(index, outcome, place),
                    Err(error) => self.fail(format!("an item's task failed: {error}")),
                },
                place = self.window.clone().acquire_owned(), if room.is_none() => room = place.ok(),
                result = async { self.again.as_mut()?.next().await }, if gives_again && room.is_some() => match result {
                    Some(Ok((result, is_acknowledged))) => self.give(result, room.take_if(|_| !is_acknowledged)),
                    Some(Err(error)) => self.fail(error.to_string()),
                    None => self.again = None,
                },
                fed = async { self.feed.as_mut()?.next().await }, if takes && !gives_again && room.is_some() => match fed {
                    Some(Ok(Fed::Item(attempt))) => room.take().into_iter().zip([attempt]).for_each(|(place, it)| self.take(it, place)),
                    Some(Ok(Fed::Verified)) => {}
                    Some(Ok(Fed::End(total))) => self.shared().record(Line::Total(Some(total))),
                    Some(Err(error)) => self.fail(error.to_string()),
                    None => self.feed = None,
                },
            }
        }
    }

    fn look_at_clock(&self) {
        let is_late = self.deadline.is_some_and(|deadline| self.clock.now() >= deadline);
        if let Some(cause) = self.host.stop_cause().or(is_late.then_some(Stop::Deadline)) {
            self.shared().stop(cause);
        }
    }

    fn has_all_results(&self) -> bool {
        self.feed.is_none()
            && self.again.is_none()
            && self.working.is_empty()
            && self.shared().state.lock().is_at_rest()
    }

    fn fail(&mut self, why: String) {
        self.failure.get_or_insert(why);
        self.shared().stop(Stop::Suspended);
    }

    fn take(&mut self, Attempt { index, number: attempt, item }: Attempt, place: OwnedSemaphorePermit) {
        let (shared, digest) = (self.shared(), item.digest());
        if let Some(first) = item.delegation.as_ref().ok().filter(|_| !shared.state.lock().has_title()) {
            shared.record(Line::Titled {
                posture: first.posture.as_str().into(),
                task: Task::headline(&first.task.text),
            });
            let state = shared.state.lock();
            self.items
                .writer
                .iter()
                .for_each(|writer| writer.summarise(state.summary(&state.report(&self.host)).to_json()));
        }
        shared.record(Line::Taken { index, attempt, key: item.key, digest });
        self.launch(
            index,
            item.delegation.map_or_else(Start::Invalid, |delegation| Start::New(delegation, item.texts)),
            place,
        );
    }

    fn launch(&mut self, index: u64, start: Start, place: OwnedSemaphorePermit) {
        let items = self.items.clone();
        self.working.spawn(async move { (index, Box::pin(items.run(index, start)).await, place) });
    }

    fn start_reduce(&mut self, place: OwnedSemaphorePermit) {
        let Some(item) = self.reduce.take().map(Reduce::into_item) else { return };
        let (earlier, stands) = {
            let state = self.shared().state.lock();
            let stands =
                state.reduced.as_ref().is_some_and(|output| output.status.is_success() || !self.retries_failed);
            (state.retaken.get(&REDUCE).copied(), stands)
        };
        if !(stands && earlier.is_some_and(|(_, digest)| digest == item.digest())) {
            self.take(Attempt { index: REDUCE, number: earlier.map_or(0, |(number, _)| number + 1), item }, place);
        }
    }

    fn hear(&mut self, index: u64, outcome: Result<Outcome, StartError>, place: OwnedSemaphorePermit) {
        match outcome {
            Ok(Outcome::Ended(result, is_unfunded)) => {
                self.run_short(is_unfunded.then_some((ItemKind::Budget, None)));
                if index != REDUCE {
                    self.give(*result, Some(place));
                }
            }
            Ok(Outcome::SetAside(items)) => {
                let (of_map, own): (Vec<Item>, _) =
                    items.into_iter().partition(|it| matches!(it.kind, ItemKind::Budget | ItemKind::Outage));
                self.run_short(of_map.first().map(|item| (item.kind, item.reason.clone())));
                match own.is_empty() {
                    true => self.resumed.push_back(index),
                    false => _ = self.waiting.insert(index, own),
                }
            }
            Err(error) => self.fail(error.to_string()),
        }
    }

    fn run_short(&mut self, lack: Option<(ItemKind, Option<String>)>) {
        let Some((kind, reason)) =
            lack.filter(|(kind, _)| self.shortage.as_ref().is_none_or(|it| it.is_final && it.kind != *kind))
        else {
            return;
        };
        let reason = match kind {
            ItemKind::Budget if self.items.budget.account_ran_out() => "the account has run out".to_owned(),
            ItemKind::Budget => "the map's budget has run out".to_owned(),
            _ => reason.unwrap_or_default(),
        };
        self.shortage = Some(Shortage { kind, reason, is_final: false });
    }

    /// With no `place`, the host has had the result.
    fn give(&mut self, result: MapResult, place: Option<OwnedSemaphorePermit>) {
        self.reduce.iter_mut().for_each(|reduce| reduce.add(&result));
        if result.output.status.is_success() {
            self.forecast.add(result.usage);
        }
        if let Some(place) = place {
            let _ = self.results.send((result, place));
        }
    }

    /// Queues each waiting item that has mail or an expiry, and returns whether there was one.
    async fn read_mail(&mut self) -> bool {
        let Some(writer) = self.items.writer.clone() else { return false };
        let mail = writer
            .ask(inbox::mail(&*writer.store, self.host.run()))
            .await
            .inspect_err(|error| writer.fail(error.clone()));
        let has_expired = |(&index, items): (&u64, &Vec<Item>)| items.iter().any(Item::has_expired).then_some(index);
        let (mut woken, mut update) =
            (Vec::from_iter(self.waiting.iter().filter_map(has_expired)), InboxUpdate::default());
        for mail in mail.into_iter().flatten() {
            let recipient = self.shared().state.lock().recipient(&mail);
            woken.extend(recipient);
            update.closed.extend(recipient.is_none().then(|| mail.id()));
            if let (None, Mail::Message(message)) = (recipient, mail) {
                self.undelivered.push(message);
            }
        }
        if !update.closed.is_empty() {
            self.update_inbox(update).await;
        }
        woken.retain(|index| self.waiting.remove(index).is_some());
        self.resumed.extend(&woken);
        !woken.is_empty()
    }

    async fn update_inbox(&mut self, update: InboxUpdate) {
        if let Some(writer) = self.items.writer.as_ref().filter(|writer| writer.store.keeps_inbox())
            && writer.receipt().await.is_ok()
            && let Err(error) = writer.ask(async { writer.store.update_inbox(writer.lease, update).await }).await
        {
            writer.fail(error);
        }
    }

    /// The map's status and why, and whether it is over.
    fn ending(&self) -> (Status, String, bool) {
        let (state, can_wait) = (self.shared().state.lock(), self.items.writer.is_some());
        let MapCounts { succeeded, failed, left, .. } = state.counts();
        let rest = match left {
            Some(1) => "1 item is left".to_owned(),
            Some(left) => format!("{left} items are left"),
            None => "the rest of its input is left".to_owned(),
        };
        let has_work = self.feed.is_some() || self.again.is_some() || self.reduce.is_some() || !state.open.is_empty();
        let reduce_failure = state.reduced.as_ref().filter(|output| !output.status.is_success());
        match (&self.failure, self.order(), &self.shortage) {
            (Some(why), ..) => (Status::Error, why.clone(), !can_wait),
            (_, Order::Stop(Stop::Cancelled), _) => (Status::Cancelled, format!("the map was cancelled; {rest}"), true),
            (_, Order::Stop(Stop::Deadline), _) if has_work => {
                (Status::Timeout, format!("the map's time is up; {rest}"), !can_wait)
            }
            (_, Order::Stop(_) | Order::Drain(_), _) if has_work => {
                (Status::Cancelled, format!("the map was stopped; {rest}"), !can_wait)
            }
            (.., Some(short)) if has_work && (!can_wait || (short.is_final && self.waiting.is_empty())) => {
                (Status::Partial, format!("{}; {rest}", short.reason), true)
            }
            (.., Some(short)) if has_work => (Status::Cancelled, format!("{}; {rest}", short.reason), false),
            _ if has_work => (Status::Cancelled, format!("the map waits for answers; {rest}"), false),
            _ if failed > 0 => {
                let status = if succeeded > 0 { Status::Partial } else { Status::Error };
                (status, format!("{failed} of {} items did not succeed", succeeded + failed), true)
            }
            _ => match reduce_failure {
                Some(output) => (output.status, format!("the reduce step did not succeed: {}", output.error), true),
                None => (Status::Success, String::new(), true),
            },
        }
    }

    /// Lists what the map waits for, with one item for a shortage, and returns those.
    async fn pause(&mut self, why: &str) -> Vec<Item> {
        let mut items: Vec<Item> = std::mem::take(&mut self.waiting).into_values().flatten().collect();
        let settings = self.items.runtime.0.settings.clone();
        let raised = self.shortage.as_ref().filter(|it| !it.is_final && self.items.pause_on.contains(&it.kind)).map(
            |shortage| {
                let (mut item, state) = (Item::new(shortage.kind, &self.host), self.shared().state.lock());
                (item.reason, item.posture) = (Some(why.to_owned()), state.posture());
                item.account = state.spec.account.clone().filter(|_| self.items.budget.account_ran_out());
                item.expire_after(settings.item_expiry);
                item
            },
        );
        raised.iter().for_each(|item| self.shared().record(Line::Paused(Box::new(item.clone()))));
        items.splice(..0, raised.clone());
        let listed = |it: &Item| {
            OpenItem::new(
                it.id,
                serde_json::to_string(it).expect("an item always serialises"),
                it.account.clone(),
                it.expires_ms,
            )
        };
        let mut update = InboxUpdate::default();
        (update.opened, update.waits) = (items.iter().map(listed).collect(), !items.is_empty());
        // An item that has not been taken up since the last owner may still have something in the inbox.
        update.closes_others = self.resumed.is_empty();
        self.update_inbox(update).await;
        if let Some(item) = raised {
            self.items
                .options
                .events
                .emit(|| Event::new(Some(self.host.clone()), None, EventKind::inbox_item(Box::new(item.clone()))));
            settings.announce(item);
        }
        items
    }

    async fn close(mut self) -> Report {
        let (status, why, is_over) = self.ending();
        let waiting = if !is_over && self.order() == Order::Work { self.pause(&why).await } else { Vec::new() };
        let shared = self.items.shared.clone();
        shared.record(Line::Clock(self.clock.now()));
        let last = is_over.then(|| Line::Closed { status, why: why.clone() });
        let (last, mut report, summary) = {
            let (json, state) = (last.as_ref().map(Line::to_json), &mut *shared.state.lock());
            last.into_iter().for_each(|line| state.apply(line));
            let report = state.report(&self.host);
            (json, report.clone(), state.summary(&report))
        };
        (report.output.status, report.output.error, report.waiting) = (status, why, waiting);
        (report.account_ran_out, report.undelivered) = (self.items.budget.account_ran_out(), self.undelivered);
        self.items.options.events.close();
        let Some(writer) = &self.items.writer else { return report };
        let (tell, released) = oneshot::channel();
        writer.finish(last, summary, Box::new(|result| _ = tell.send(result)));
        if let Err(cause) = released.await.unwrap_or(Err(StoreError::Fenced)) {
            (report.resumable, report.output.status, report.output.error) =
                (true, Status::Error, format!("the journal failed: {cause}"));
        }
        report
    }
}
