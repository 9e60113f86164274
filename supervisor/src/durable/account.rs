//! A run's part in an account that its store keeps, so that the ceiling holds across processes.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use depute_actors::budget::{Amount, Backer, Denial, Spender, Ticket, Verdict, Want};
use depute_actors::telemetry::Gauge;
use depute_messages::store::{Draw, StoreError};
use depute_messages::{Balance, Usage, Wait};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::Writer;

/// A request that is blocked by other runs' holds asks again after about so long.
const POLL: Duration = Duration::from_millis(100);

/// One run's way to a stored account. Clones share it.
#[derive(Clone)]
pub(crate) struct StoredAccount(Arc<Inner>);

struct Inner {
    name: String,
    journal: Arc<Writer>,
    part: Mutex<Part>,
    /// Draws are totals, so they must reach the store in the order that they were made.
    drawing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Part {
    spent: Amount,
    /// Each ticket that is open, with what it has been granted.
    holds: HashMap<Ticket, Amount>,
    held: Amount,
    tickets: Ticket,
    /// What the other runs left of the account, when the store last said.
    others_left: Option<Amount>,
    /// Whether the store has other figures.
    changed: bool,
}

impl StoredAccount {
    /// The part of a new run, or of one that earlier owners have `spent` so much of. What they held is given back.
    pub(crate) fn new(name: String, journal: Arc<Writer>, spent: Option<Usage>) -> Self {
        let part = Part { spent: (&spent.unwrap_or_default()).into(), changed: spent.is_some(), ..Part::default() };
        Self(Arc::new(Inner { name, journal, part: Mutex::new(part), drawing: Default::default() }))
    }

    /// Tells the store what has been settled.
    pub(crate) async fn sync(&self) -> Result<(), StoreError> {
        // A draw in flight may be storing a hold that has since been given up.
        if self.0.part.lock().changed || self.0.drawing.try_lock().is_err() {
            self.draw(None).await?;
        }
        Ok(())
    }

    /// Stores the run's part, with `more` for a ticket if that fits. As a task, which no cancel cuts short.
    async fn draw(&self, more: Option<(Ticket, Amount, Amount)>) -> Result<(Draw, Balance), StoreError> {
        let this = self.0.clone();
        let task = tokio::spawn(async move {
            let _in_order = this.drawing.lock().await;
            let more = more.filter(|(ticket, ..)| this.part.lock().holds.contains_key(ticket));
            let (ticket, amount, spare) = more.unwrap_or_default();
            let mut draw = Draw::default();
            {
                let part = &mut *this.part.lock();
                (draw.spent, draw.held) = (part.spent.into(), part.held.plus(amount).into());
                (draw.spare, part.changed) = (more.map(|_| spare.into()), false);
            }
            let journal = &this.journal;
            let others = journal.ask(async { journal.store.draw(journal.lease, &this.name, draw).await }).await?;
            let part = &mut *this.part.lock();
            part.others_left = Some(Amount::left_of(&others));
            match part.holds.get_mut(&ticket) {
                Some(hold) if draw.fits(&others) => (*hold, part.held) = (amount, part.held.plus(amount)),
                _ => part.changed |= more.is_some(),
            }
            Ok((draw, others))
        });
        task.await.unwrap_or_else(|_| Err(StoreError::Failed("the process is shutting down".to_owned())))
    }

    async fn wait_for(self, ticket: Ticket, mut want: Want, spare: Amount) -> Verdict {
        let mut waiting = None;
        loop {
            let (draw, others) = match self.draw(Some((ticket, want.amount(want.output), spare))).await {
                Ok(drawn) => drawn,
                Err(error) => {
                    self.0.journal.fail(error);
                    return pending().await;
                }
            };
            if want.price.is_none() && others.cost_left.is_some() {
                return Err(Denial::Unpriced);
            }
            if draw.fits(&others) {
                return Ok(want.output);
            }
            let left = Amount::left_of(&others);
            let clamped = want.clamp(left.minus(draw.spent.into()).minus(spare)).map_err(Denial::by_account)?;
            if std::mem::replace(&mut want.output, clamped) == clamped {
                waiting.get_or_insert_with(|| Gauge::wait(Wait::Budget));
                self.0.journal.nudge();
                tokio::time::sleep(POLL.mul_f64(0.5 + fastrand::f64())).await;
            }
        }
    }
}

impl Backer for StoredAccount {
    fn reserve(&self, want: Want, Spender { spare, .. }: Spender) -> (Ticket, BoxFuture<'static, Verdict>) {
        let part = &mut *self.0.part.lock();
        part.tickets += 1;
        part.holds.insert(part.tickets, Amount::default());
        (part.tickets, Box::pin(self.clone().wait_for(part.tickets, want, spare)))
    }

    fn settle(&self, ticket: Ticket, spent: Amount) {
        let part = &mut *self.0.part.lock();
        let held = part.holds.remove(&ticket).unwrap_or_default();
        (part.spent, part.held, part.changed) = (part.spent.plus(spent), part.held.minus(held), true);
        self.0.journal.nudge();
    }

    fn left(&self) -> Option<Amount> {
        let part = self.0.part.lock();
        Some(part.others_left?.minus(part.spent))
    }
}
