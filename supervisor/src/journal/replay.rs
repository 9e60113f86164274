//! A journal, folded: what its records add up to. No I/O and no clock.

use std::collections::{BTreeMap, HashMap};

use depute_actors::history::{Ending, Entry};
use depute_actors::journal::{Charter, Fact, Record, Work};
use depute_messages::output::Output;
use depute_messages::posture::Fields;
use depute_messages::store::StoreError;
use depute_messages::tool::Effect;
use depute_messages::{CallKey, Caller, HostData, Refusal, RunId, SessionId, Usage, Write};

use super::past::{OpenCall, Past};

/// All that a run has done.
pub(crate) struct Replay {
    pub(crate) charter: Charter,
    pub(crate) postures: Vec<Fields>,
    /// In the order that they started, so the root first and each parent before its children.
    pub(crate) sessions: Vec<Past>,
    /// In the order that they started. One that turned out to have touched nothing is `None`.
    pub(crate) writes: Vec<Option<Write>>,
    pub(crate) delegated: BTreeMap<u32, Result<Output, Refusal>>,
    pub(crate) account_ran_out: bool,
    /// The running time, in milliseconds.
    pub(crate) clock: u64,
    /// What is charged for the requests that have no bill yet.
    pub(super) unsettled: Usage,
    pub(super) places: HashMap<SessionId, usize>,
}

fn damaged(what: &str) -> StoreError {
    StoreError::Unreadable(format!("it is damaged: {what}"))
}

impl Replay {
    /// Folds the records of `run`. `None` if there are none.
    pub(crate) fn of(
        run: RunId,
        records: impl IntoIterator<Item = Result<Record, StoreError>>,
    ) -> Result<Option<Self>, StoreError> {
        let mut records = records.into_iter();
        let Some(first) = records.next().transpose()? else { return Ok(None) };
        let Fact::Opened(charter) = first.fact else { return Err(damaged("its first record is missing")) };
        let posture = charter.posture.clone().filter(|_| matches!(charter.work, Work::Session(_)));
        let root = Caller::root(run, first.of, posture.unwrap_or_default(), HostData::default());
        let opening = if let Work::Session(opening) = &charter.work { opening.clone() } else { Vec::new() };
        let root = Past::new(root, None, opening, charter.limits, 0);
        let mut replay = Self::starting(*charter, root);
        records.try_for_each(|record| replay.apply(record?))?;
        Ok(Some(replay))
    }

    pub(super) fn starting(charter: Charter, root: Past) -> Self {
        Self {
            places: HashMap::from([(root.caller.session(), 0)]),
            sessions: vec![root],
            charter,
            postures: Vec::new(),
            writes: Vec::new(),
            delegated: BTreeMap::new(),
            account_ran_out: false,
            clock: 0,
            unsettled: Usage::default(),
        }
    }

    pub(crate) fn root(&self) -> &Past {
        &self.sessions[0]
    }

    fn place(&self, session: SessionId) -> Result<usize, StoreError> {
        self.places.get(&session).copied().ok_or_else(|| damaged("a record is of a session that never started"))
    }

    pub(crate) fn apply(&mut self, Record { at, of, fact, .. }: Record) -> Result<(), StoreError> {
        self.clock = self.clock.max(at);
        if let Fact::Spawned { parent, key, posture, version, route, after, mut opening, limits } = fact {
            if let Some(earlier) = after {
                opening.splice(..0, self.sessions[self.place(earlier)?].log.clone().into_conversation());
            }
            let (parent, place) = (self.place(parent)?, self.sessions.len());
            let caller = self.sessions[parent].caller.child(of, posture);
            self.sessions.push(Past { version, route, ..Past::new(caller, Some(parent), opening, limits, at) });
            self.places.insert(of, place);
            self.sessions[parent].children.entry(key).or_default().push(place);
            self.charge(parent, |bill| bill.delegations += 1);
            return Ok(());
        }
        let place = self.place(of)?;
        let session = &mut self.sessions[place];
        match fact {
            Fact::Posture(fields) => {
                if place == 0 && *session.caller.posture() == *fields.name {
                    session.version = fields.version();
                }
                self.postures.push(*fields);
            }
            Fact::Step(entry) => self.step(place, entry),
            // It stays charged unless a bill follows.
            Fact::Held { worst, .. } | Fact::Leased(worst) => self.bill(place, worst, worst),
            Fact::Billed(billed) => self.bill(place, billed, Usage::default()),
            Fact::Relayed(relayed) => session.relayed = Some(relayed),
            Fact::Wrote { key, outcome } => {
                let &(index, _) = session.open_writes.get(&key).ok_or_else(|| damaged("a write never started"))?;
                if outcome.is_none() {
                    session.open_writes.remove(&key);
                }
                let write = self.writes[index].take();
                self.writes[index] = write.zip(outcome).map(|(mut write, outcome)| {
                    write.outcome = outcome;
                    write
                });
            }
            Fact::Withdrawn { key } => {
                let call = session.open_calls.remove(&key).ok_or_else(|| damaged("a call never started"))?;
                if let Some((index, _)) = call.added_write.then(|| session.open_writes.remove(&key)).flatten() {
                    self.writes[index] = None;
                }
                match call.starts - 1 {
                    0 => self.charge(place, |bill| bill.tool_calls = bill.tool_calls.saturating_sub(1)),
                    starts => _ = session.open_calls.insert(key, OpenCall { starts, added_write: false }),
                }
            }
            Fact::Stopped => session.is_cancelled = true,
            Fact::Restarted(_) => session.restarts += 1,
            Fact::Backgrounded { key, id, delegation } => session.named.backgrounded(key, id, *delegation),
            Fact::Hit { key, hit } => _ = session.named.hits.insert(key, *hit),
            Fact::Concluded { key, result } => _ = session.named.results.insert(key, *result),
            Fact::Cancelled { key } => _ = session.named.background.entry(key).and_modify(|it| it.is_cancelled = true),
            Fact::Delivered { by, children } => session.named.delivered(by, children),
            Fact::Continued { key, by } => _ = session.named.successors.insert(key, by),
            Fact::Delegated { index, result } => _ = self.delegated.insert(index, *result),
            Fact::Ended(output) => session.ended = Some(*output),
            Fact::Resumed => {
                self.unsettled = Usage::default();
                for session in &mut self.sessions {
                    session.named.deliveries.clear();
                    session.unsettled = Usage::default();
                }
            }
            Fact::Opened(_) => return Err(damaged("the run starts twice")),
            Fact::Spawned { .. } | Fact::Denied { .. } | Fact::Waited(..) | Fact::Tick => {}
        }
        Ok(())
    }

    fn step(&mut self, place: usize, entry: Entry) {
        let listed = match &entry {
            Entry::Started { key, tool, .. } => self.open_write(&self.sessions[place], *key, tool),
            _ => None,
        };
        let session = &mut self.sessions[place];
        match &entry {
            Entry::Replied { reply, .. } if !reply.turn.text.is_empty() => {
                session.text += if session.text.is_empty() { "" } else { "\n\n" };
                session.text += &reply.turn.text;
            }
            &Entry::Started { key, ref tool, effect, ref arguments } => {
                let (call, adds_write) =
                    (session.open_calls.entry(key).or_default(), effect != Effect::Read && listed.is_none());
                (call.starts, call.added_write) = (call.starts + 1, adds_write);
                let is_first = call.starts == 1;
                if let (Some(index), Effect::Write) = (listed, effect) {
                    session.open_writes.insert(key, (index, effect));
                } else if adds_write {
                    let (caller, index) = (&session.caller, self.writes.len());
                    self.writes.push(Some(Write::started(
                        caller.run(),
                        caller.session(),
                        key,
                        tool.clone(),
                        arguments.clone(),
                    )));
                    session.open_writes.insert(key, (index, effect));
                    self.upwards(Some(place), |session| session.writes.push(index));
                }
                self.charge(place, |bill| bill.tool_calls += u64::from(is_first));
            }
            Entry::Halted(Ending::Unfunded(_)) => self.account_ran_out = true,
            Entry::Returned(key, _) => {
                session.open_calls.remove(key);
                session.open_writes.remove(key);
                session.named.returned(*key);
            }
            _ => {}
        }
        self.sessions[place].log.apply(entry);
    }

    /// Charges `amount` for a session's request, in place of what was `unsettled` of it until now.
    fn bill(&mut self, place: usize, amount: Usage, unsettled: Usage) {
        let earlier = std::mem::replace(&mut self.sessions[place].unsettled, unsettled);
        self.unsettled = self.unsettled.since(earlier) + unsettled;
        self.charge(place, |bill| *bill = bill.since(earlier) + amount);
    }

    /// Where the call `key` of `tool` is among the writes, if it started and has no result.
    pub(crate) fn open_write(&self, past: &Past, key: CallKey, tool: &str) -> Option<usize> {
        let &(index, _) = past.open_writes.get(&key)?;
        self.writes[index].as_ref().is_some_and(|write| &*write.tool == tool).then_some(index)
    }

    fn charge(&mut self, place: usize, change: impl Fn(&mut Usage)) {
        change(&mut self.sessions[place].own);
        self.upwards(self.sessions[place].parent, |ancestor| change(&mut ancestor.below));
    }

    fn upwards(&mut self, mut next: Option<usize>, change: impl Fn(&mut Past)) {
        while let Some(place) = next {
            change(&mut self.sessions[place]);
            next = self.sessions[place].parent;
        }
    }
}
