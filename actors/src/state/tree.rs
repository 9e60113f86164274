//! The state of a run's whole tree, and how each fact changes it. No I/O and no clock.

use std::collections::{BTreeMap, HashMap};
use std::mem;

use depute_messages::inbox::ItemKind;
use depute_messages::output::Output;
use depute_messages::posture::Fields;
use depute_messages::store::StoreError;
use depute_messages::tool::Effect;
use depute_messages::{
    CallKey, Name, ProblemKind, Problems, Refusal, RunId, RunProblem, SessionId, Usage, Write, WriteOutcome,
};

use super::{Ending, Entry, Fact, Inbox, NamedChildren, Record, RunSpec, SessionState, Work};

/// All that a run has done.
#[derive(Clone, Debug)]
pub struct TreeState {
    /// The run.
    pub run: RunId,
    /// What the host asked for. The opening of a root session is in that session's log instead.
    pub spec: RunSpec,
    /// The postures that the run has used, if it has a journal.
    pub postures: BTreeMap<Name, Fields>,
    /// In the order that they started, so the root first and each parent before its children.
    pub sessions: Vec<SessionState>,
    /// In the order that they started. One that turned out to have touched nothing is `None`.
    pub writes: Vec<Option<Write>>,
    /// The results of the host's batch of delegations, by their position in it.
    pub delegated: BTreeMap<u32, Result<Output, Refusal>>,
    /// The running time of the latest fact, in milliseconds.
    pub clock: u64,
    /// Its items and messages.
    pub inbox: Inbox,
    /// How many facts it has had.
    pub facts: u64,
    pub(super) problems: Problems,
    pub(super) first_problems: Vec<RunProblem>,
    /// Whether the endings that are applied now are only for the report, so that they leave the inbox as it is.
    pub(super) is_set_aside: bool,
    pub(super) account_ran_out: bool,
    /// Whether each log keeps its messages as they first were.
    keeps_records: bool,
    hosts_children: NamedChildren,
    indices: HashMap<SessionId, usize>,
}

fn damaged(what: &str) -> StoreError {
    StoreError::Unreadable(format!("it is damaged: {what}"))
}

impl TreeState {
    /// The state of a run that has just opened, with the session `root` at `depth`.
    pub fn new(run: RunId, root: SessionId, depth: u32, mut spec: RunSpec) -> Self {
        let (posture, opening) = match &mut spec.work {
            Work::Session(opening) => (spec.posture.clone().unwrap_or_default(), mem::take(opening)),
            Work::Host(_) | Work::Open => Default::default(),
        };
        let mut sessions = vec![SessionState { depth, ..SessionState::new(root, posture, opening, spec.limits) }];
        let progress = sessions[0].progress_mut();
        (progress.handles, progress.earlier_writes) = (spec.handles.clone(), spec.earlier_writes.clone());
        let (postures, writes, delegated, clock, account_ran_out, keeps_records, hosts_children) = Default::default();
        let indices = HashMap::from([(root, 0)]);
        Self {
            run,
            spec,
            postures,
            sessions,
            writes,
            delegated,
            clock,
            inbox: Inbox::default(),
            facts: 0,
            problems: Problems::default(),
            first_problems: Vec::new(),
            is_set_aside: false,
            account_ran_out,
            keeps_records,
            hosts_children,
            indices,
        }
    }

    /// Folds the records of `run`. `None` if there are none.
    pub fn fold(
        run: RunId,
        records: impl IntoIterator<Item = Result<Record, StoreError>>,
    ) -> Result<Option<Self>, StoreError> {
        Self::fold_keeping(run, records, false)
    }

    /// As [`fold`](Self::fold), and with `keeps_records`, for a reader who wants each message as it first was.
    pub fn fold_keeping(
        run: RunId,
        records: impl IntoIterator<Item = Result<Record, StoreError>>,
        keeps_records: bool,
    ) -> Result<Option<Self>, StoreError> {
        let mut records = records.into_iter();
        let Some(first) = records.next().transpose()? else { return Ok(None) };
        let Fact::Opened(spec) = first.fact else { return Err(damaged("its first record is missing")) };
        let mut state = Self { keeps_records, ..Self::new(run, first.of, 0, *spec) };
        if keeps_records {
            state.sessions[0].progress_mut().log.keep_record();
        }
        records.try_for_each(|record| state.apply(record?).map(drop))?;
        Ok(Some(state))
    }

    /// The index of a session.
    pub fn index_of(&self, session: SessionId) -> Option<usize> {
        self.indices.get(&session).copied()
    }

    fn started(&self, session: SessionId) -> Result<usize, StoreError> {
        self.index_of(session).ok_or_else(|| damaged("a record is of a session that never started"))
    }

    /// Adds one fact, and returns whether its session has a new step. A fact that makes no sense changes no session.
    pub fn apply(&mut self, Record { at, of, fact, .. }: Record) -> Result<bool, StoreError> {
        (self.clock, self.facts) = (self.clock.max(at), self.facts + 1);
        if let Fact::Spawned { parent, key, posture, version, route, after, mut opening, limits } = fact {
            let (parent, index) = (self.started(parent)?, self.sessions.len());
            let mut handles = self.sessions[parent].progress().handles.given_by(&opening);
            let (mut writes, mut seen) = Default::default();
            if let Some(earlier) = after.map(|earlier| self.started(earlier)).transpose()? {
                writes = self.write_lines(earlier);
                let earlier = self.sessions[earlier].progress();
                opening.splice(..0, earlier.log.clone().into_conversation());
                handles.add(earlier.handles.clone());
                seen = earlier.seen.clone();
            }
            let (depth, mut child) = (self.sessions[parent].depth + 1, SessionState::new(of, posture, opening, limits));
            let progress = child.progress_mut();
            (progress.handles, progress.earlier_writes, progress.seen) = (handles, writes, seen);
            if self.keeps_records {
                child.progress_mut().log.keep_record();
            }
            let child = SessionState { parent: Some((parent, key)), version, depth, route, started: at, ..child };
            self.sessions.push(child);
            self.indices.insert(of, index);
            self.sessions[parent].progress_mut().children.insert((key, index));
            self.charge(parent, |bill| bill.delegations += 1);
            return Ok(false);
        }
        let index = self.started(of)?;
        let session = &mut self.sessions[index];
        match fact {
            Fact::Step(entry) => return Ok(self.step(index, entry)),
            Fact::Posture(fields) => {
                if index == 0 && session.posture == fields.name {
                    session.version = fields.version();
                }
                self.postures.insert(fields.name.clone(), *fields);
            }
            // The worst case stays charged unless a bill follows.
            Fact::Held { worst, .. } | Fact::Leased(worst) => self.bill(index, worst, Some(worst)),
            Fact::Billed(billed) => self.bill(index, billed, None),
            Fact::ToolHeld { held, .. } => self.charge(index, |own| *own += held),
            Fact::ToolBilled { held, bill, .. } => self.charge(index, |own| *own = own.since(held) + *bill),
            Fact::ToolDelegated { key, digest, alias } => {
                session.progress_mut().aliases.entry(key).or_default().insert(digest, alias);
                session.progress_mut().alias_count += 1;
            }
            Fact::Progressed { key, message } => {
                session.progress_mut().open_calls.entry(key).and_modify(|call| call.progress = Some(message));
            }
            Fact::Queued { key, behind } => _ = session.progress_mut().queued.insert(key, behind),
            Fact::Relayed(relayed) => session.progress_mut().relayed = Some(relayed),
            Fact::Wrote { key, outcome } => {
                self.wrote(index, key, outcome).ok_or_else(|| damaged("a write never started"))?
            }
            Fact::Withdrawn { key } => self.withdraw(index, key).ok_or_else(|| damaged("a call never started"))?,
            Fact::Stopped => session.is_cancelled = true,
            Fact::Restarted(_) => session.restarts += 1,
            Fact::Backgrounded { key, id, delegation } => self.named_mut(index, key).backgrounded(key, id, delegation),
            Fact::Hit { key, hit } => self.named_mut(index, key).hit(key, hit),
            Fact::Concluded { key, result } => {
                let has_session = session.attempts(key).next().is_some();
                self.named_mut(index, key).concluded(key, result, has_session);
            }
            Fact::Cancelled { key } => self.named_mut(index, key).entry(key).is_cancelled = true,
            Fact::Delivered { by, children } => self.named_mut(index, by).delivered(by, children),
            Fact::Continued { key, by } => self.named_mut(index, key).entry(key).successor = Some(by),
            Fact::Delegated { index, result } => _ = self.delegated.insert(index, *result),
            Fact::Kept { handle, text } => session.progress_mut().handles.add([(handle, text)].into_iter().collect()),
            Fact::Ended(output) => self.end(index, *output),
            Fact::Raised { key, item } => self.raise(index, key, *item),
            Fact::Answered(answer) => self.inbox.answered(*answer),
            Fact::Sent(message) => self.deliver(Some(index), message),
            Fact::Undelivered(message) => self.deliver(None, message),
            Fact::Limits(limits) => {
                (self.spec.limits, session.progress_mut().limits) = (limits, limits);
                self.inbox.limits_changed();
            }
            Fact::Recalled => (session.progress_mut().relayed, session.progress_mut().was_recalled) = (None, true),
            Fact::Resumed => {
                self.inbox.resumed();
                let unfinished = self.sessions.iter_mut().filter(|session| session.ended.is_none());
                for progress in unfinished.map(SessionState::progress_mut) {
                    progress.named.resumed();
                    progress.log.recount();
                    progress.lost += progress.unsettled.take().unwrap_or_default();
                }
            }
            Fact::Opened(_) => return Err(damaged("the run starts twice")),
            Fact::Denied { name, reason, is_refusal } => {
                self.note(if is_refusal { ProblemKind::Refusal } else { ProblemKind::Denial }, &name, &reason);
            }
            Fact::Spawned { .. } | Fact::Waited(..) | Fact::Follows(_) | Fact::Tick => {}
        }
        Ok(false)
    }

    /// Whoever delegated gets the handles that the result names, if the session held them. The root's model gets none
    /// from the host's children.
    fn end(&mut self, index: usize, output: Output) {
        let named = self.sessions[index].progress().handles.named_in(&output.result);
        let is_reader = |&(parent, key): &(usize, CallKey)| self.is_host(parent) || !key.is_hosts();
        if let Some((parent, _)) = self.sessions[index].parent.filter(|parent| !named.is_empty() && is_reader(parent)) {
            self.sessions[parent].progress_mut().handles.add(named);
        }
        if index > 0 && !self.is_set_aside && !output.status.is_success() {
            self.note(ProblemKind::Child, &output.posture, &output.error);
        }
        self.sessions[index].ended = Some(output);
        if !self.is_set_aside {
            self.close_inbox_of(index);
        }
    }

    fn note(&mut self, kind: ProblemKind, name: &str, reason: &str) {
        self.problems.add(kind, 1);
        let problem = RunProblem::new(kind, name, reason);
        if problem.is_news(self.first_problems.iter()) {
            self.first_problems.push(problem);
        }
    }

    fn step(&mut self, index: usize, mut entry: Entry) -> bool {
        match &mut entry {
            Entry::Started { key, tool, effect, arguments } => self.start_call(index, *key, tool, *effect, arguments),
            Entry::Halted(Ending::Unfunded(_)) | Entry::Closing(Ending::Unfunded(_)) => self.account_ran_out = true,
            Entry::Returned(key, result) => {
                let progress = self.sessions[index].progress_mut();
                progress.seen.extend(result.saw.take().map(|seen| *seen));
                progress.queued.remove(key);
                progress.open_calls.remove(key);
                progress.aliases.remove(key);
                progress.named.returned(*key);
                let items = [ItemKind::Approval, ItemKind::Question].map(|kind| progress.items.remove(&(*key, kind)));
                items.into_iter().flatten().for_each(|position| self.inbox.close(position));
            }
            _ => {}
        }
        self.sessions[index].progress_mut().log.apply(entry)
    }

    fn start_call(&mut self, index: usize, key: CallKey, tool: &Name, effect: Effect, arguments: &str) {
        let (listed, next_write) = (self.open_write(index, key, tool), self.writes.len());
        let (id, adds_write) = (self.sessions[index].id, effect != Effect::Read && listed.is_none());
        let call = self.sessions[index].progress_mut().open_calls.entry(key).or_default();
        (call.tool, call.starts, call.added_write) = (tool.clone(), call.starts + 1, adds_write);
        if adds_write || effect == Effect::Write {
            call.write = Some((listed.unwrap_or(next_write), effect));
        }
        if call.starts == 1 {
            self.charge(index, |bill| bill.tool_calls += 1);
        }
        if adds_write {
            self.writes.push(Some(Write::started(self.run, id, key, tool.clone(), arguments.to_owned())));
            self.change_upwards(Some(index), |session| session.writes.push(next_write));
        }
    }

    fn wrote(&mut self, index: usize, key: CallKey, outcome: Option<WriteOutcome>) -> Option<()> {
        let call = self.sessions[index].progress_mut().open_calls.get_mut(&key)?;
        let write = &mut self.writes[call.write?.0];
        match (write.as_mut(), outcome) {
            (Some(write), Some(outcome)) => write.outcome = outcome,
            _ => (*write, call.write) = (None, None),
        }
        Some(())
    }

    fn withdraw(&mut self, index: usize, key: CallKey) -> Option<()> {
        let calls = &mut self.sessions[index].progress_mut().open_calls;
        let call = calls.get_mut(&key)?;
        if let Some((write, _)) = call.write.take_if(|_| mem::take(&mut call.added_write)) {
            self.writes[write] = None;
        }
        call.starts -= 1;
        if call.starts == 0 {
            calls.remove(&key);
            self.charge(index, |bill| bill.tool_calls = bill.tool_calls.saturating_sub(1));
        }
        Some(())
    }

    /// Charges `amount` for a session's request, in place of what it was charged while that was in flight.
    fn bill(&mut self, index: usize, amount: Usage, unsettled: Option<Usage>) {
        let earlier = mem::replace(&mut self.sessions[index].progress_mut().unsettled, unsettled).unwrap_or_default();
        self.charge(index, |bill| *bill = bill.since(earlier) + amount);
    }

    fn charge(&mut self, index: usize, change: impl Fn(&mut Usage)) {
        change(&mut self.sessions[index].own);
        self.change_upwards(self.parent_of(index), |ancestor| change(&mut ancestor.below));
    }

    fn change_upwards(&mut self, mut next: Option<usize>, change: impl Fn(&mut SessionState)) {
        while let Some(index) = next {
            change(&mut self.sessions[index]);
            next = self.parent_of(index);
        }
    }

    pub(super) fn parent_of(&self, index: usize) -> Option<usize> {
        self.sessions[index].parent.map(|(parent, _)| parent)
    }

    /// Where a session's call `key` of `tool` is among the writes, if it has started and has no result.
    pub fn open_write(&self, index: usize, key: CallKey, tool: &str) -> Option<usize> {
        let (write, _) = self.sessions[index].progress().open_calls.get(&key)?.write?;
        self.writes[write].as_ref().is_some_and(|write| &*write.tool == tool).then_some(write)
    }

    /// The children of whoever makes a session's call `key`: its model, or at the root, the host.
    pub fn named(&self, index: usize, key: CallKey) -> &NamedChildren {
        if index == 0 && key.is_hosts() { &self.hosts_children } else { &self.sessions[index].progress().named }
    }

    pub(super) fn named_mut(&mut self, index: usize, key: CallKey) -> &mut NamedChildren {
        if index == 0 && key.is_hosts() {
            &mut self.hosts_children
        } else {
            &mut self.sessions[index].progress_mut().named
        }
    }
}
