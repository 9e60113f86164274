//! A journal, folded: what its records add up to. No I/O and no clock.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use depute_actors::history::{Entry, Log};
use depute_actors::journal::{Charter, Fact, Record, Relayed, Work};
use depute_messages::chat::Message;
use depute_messages::output::{Output, Status};
use depute_messages::posture::Fields;
use depute_messages::store::StoreError;
use depute_messages::tool::Effect;
use depute_messages::{
    Budget, CallKey, Caller, HostData, Name, PostureVersion, Refusal, Report, RunId, SessionId, SessionReport, Task,
    Usage, Write,
};

use super::named::Named;
use crate::node::{Line, Records};

/// All that a run has done.
pub(crate) struct Replay {
    pub(crate) charter: Charter,
    pub(crate) postures: Vec<Fields>,
    /// In the order that they started, so the root first and each parent before its children.
    pub(crate) sessions: Vec<Past>,
    /// In the order that they started. One that turned out to have touched nothing is `None`.
    pub(crate) writes: Vec<Option<Write>>,
    pub(crate) delegated: BTreeMap<u32, Result<Output, Refusal>>,
    /// The running time, in milliseconds.
    pub(crate) clock: u64,
    /// What is charged for the requests that have no bill yet.
    pub(super) unsettled: Usage,
    pub(super) places: HashMap<SessionId, usize>,
}

/// All that one session has done.
#[derive(Clone)]
pub(crate) struct Past {
    pub(crate) caller: Caller,
    pub(super) parent: Option<usize>,
    pub(crate) version: PostureVersion,
    /// The child route that led to it.
    pub(crate) route: Option<Name>,
    pub(crate) task: Name,
    pub(crate) limits: Budget,
    pub(crate) started: u64,
    pub(crate) log: Log,
    pub(crate) text: String,
    pub(crate) restarts: u32,
    pub(crate) ended: Option<Output>,
    /// Whether the host cancelled it.
    pub(crate) is_cancelled: bool,
    /// Its own bill, with the worst case of a request that was never settled.
    pub(crate) own: Usage,
    /// The bills of its descendants.
    pub(crate) below: Usage,
    pub(super) unsettled: Usage,
    pub(crate) relayed: Option<Relayed>,
    /// The writes of its subtree, as indices into [`Replay::writes`].
    pub(crate) writes: Vec<usize>,
    /// Its own calls of tools that started and have no result. Each counts once, however often it starts.
    pub(crate) open_calls: BTreeMap<CallKey, OpenCall>,
    /// Its own calls that are not read-only and have no result.
    pub(crate) open_writes: BTreeMap<CallKey, (usize, Effect)>,
    /// The children of each of its calls: one for each attempt.
    pub(crate) children: BTreeMap<CallKey, Vec<usize>>,
    pub(crate) named: Named,
}

#[derive(Clone, Default)]
pub(crate) struct OpenCall {
    starts: u32,
    /// Whether its last start added a write to the list.
    added_write: bool,
}

fn damaged(what: &str) -> StoreError {
    StoreError::Unreadable(format!("it is damaged: {what}"))
}

impl Past {
    pub(super) fn new(
        caller: Caller,
        parent: Option<usize>,
        opening: Vec<Message>,
        limits: Budget,
        started: u64,
    ) -> Self {
        Self {
            caller,
            parent,
            version: PostureVersion::default(),
            route: None,
            task: headline(&opening),
            limits,
            started,
            log: Log::new(opening),
            text: String::new(),
            restarts: 0,
            ended: None,
            is_cancelled: false,
            own: Usage::default(),
            below: Usage::default(),
            unsettled: Usage::default(),
            relayed: None,
            writes: Vec::new(),
            open_calls: BTreeMap::new(),
            open_writes: BTreeMap::new(),
            children: BTreeMap::new(),
            named: Named::default(),
        }
    }

    pub(crate) fn total(&self) -> Usage {
        let mut total = self.own;
        total += self.below;
        total
    }
}

/// The start of the task with which `opening` ends.
pub(crate) fn headline(opening: &[Message]) -> Name {
    if let Some(Message::User(prompt)) = opening.last() { Task::headline(prompt) } else { Name::default() }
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
                if place == 0 && *session.caller.posture() == fields.name {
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
        self.unsettled = self.unsettled.since(earlier);
        self.unsettled += unsettled;
        self.charge(place, |bill| {
            *bill = bill.since(earlier);
            *bill += amount;
        });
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

    /// How a session ended. One that has not is given as it would end if it went no further.
    pub(crate) fn output(&self, past: &Past) -> Output {
        past.ended.clone().unwrap_or_else(|| {
            let (mut output, total) = (Output::empty(&past.caller, past.version, Status::Cancelled), past.total());
            (output.tokens_used, output.tool_calls_used) = (total.tokens, total.tool_calls);
            (output.result, output.elapsed) = (past.text.clone(), self.time_of(past));
            let writes = past.writes.iter().filter_map(|&write| self.writes[write].as_ref());
            output.error = format!("it did not get to its end.{}", Write::warning(writes.collect()));
            output
        })
    }

    /// The running time since a session started.
    pub(crate) fn time_of(&self, past: &Past) -> Duration {
        Duration::from_millis(self.clock - past.started)
    }

    /// The makings of the report, which a resumed run goes on with.
    pub(crate) fn records(&self) -> Records {
        let line = |past: &Past| match past.caller.posture().is_empty() {
            true => Line::Host,
            false => {
                let parent = past.caller.parent_session();
                let line = if past.ended.is_some() { Line::Ended } else { Line::Dormant };
                line(SessionReport::new(&self.output(past), parent, past.task.clone(), past.own, past.restarts))
            }
        };
        let asked = if let Work::Host(delegations) = &self.charter.work { delegations.len() } else { 0 };
        let result = |index| self.delegated.get(&index).cloned().unwrap_or(Err(Refusal::Stopping));
        Records {
            sessions: self.sessions.iter().map(line).collect(),
            writes: self.writes.clone(),
            delegated: (0..).take(asked).map(result).collect(),
        }
    }

    /// The report of the run, as far as it has got, for a host that has put `data` on it.
    pub(crate) fn report(&self, data: HostData) -> Report {
        let root = self.root();
        let caller = Caller::root(root.caller.run(), root.caller.session(), root.caller.posture().clone(), data);
        let mut report = self.records().into_report(&caller, self.output(root), root.total());
        report.resumable = root.ended.is_none();
        report
    }

    /// The writes that are not to run again, and have no result: each with its session and its call.
    pub(crate) fn interrupted(&self) -> impl Iterator<Item = (SessionId, CallKey, &Write)> {
        // A worker may still be at its writes, and they are not this host's to run.
        let is_here = |past: &&Past| {
            let mut upwards = std::iter::successors(Some(*past), |past| Some(&self.sessions[past.parent?]));
            upwards.all(|past| past.relayed.is_none())
        };
        self.sessions.iter().filter(|past| past.ended.is_none()).filter(is_here).flat_map(move |past| {
            let writes = past.open_writes.iter().filter(|(_, (_, effect))| *effect != Effect::Idempotent);
            writes
                .filter_map(move |(&key, &(index, _))| Some((past.caller.session(), key, self.writes[index].as_ref()?)))
        })
    }
}
