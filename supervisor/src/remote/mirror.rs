//! The owner's copy of what its job has done: the worker's records, folded as a journal is.

use std::collections::HashMap;

use depute_actors::budget::Lease;
use depute_actors::history::{Entry, Keepsake};
use depute_actors::journal::{Fact, Record, Relayed};
use depute_actors::{Meter, Node};
use depute_messages::chat::Message;
use depute_messages::event::{Event, EventKind};
use depute_messages::output::Status;
use depute_messages::store::StoreError;
use depute_messages::tool::Effect;
use depute_messages::{SessionId, Stop, Usage};
use tokio::time::Instant;

use crate::cache::{Reuse, Writing};
use crate::journal::Branch;
use crate::node::Context;

pub(super) struct Mirror<'a> {
    node: &'a Context,
    branch: Branch,
    /// When the branch's clock read what.
    epoch: (Instant, u64),
    /// What the run's journal has yet to be given.
    unrecorded: Vec<(SessionId, Fact)>,
    /// Each with the number of its question. A session makes one request at a time.
    leases: HashMap<SessionId, (u64, Lease<'a>)>,
    /// Who each question was granted to, until it is withdrawn.
    borrowers: HashMap<u64, SessionId>,
    /// Kept until their bills are recorded, since on a worker the next owner up must get those first.
    billed: Vec<Lease<'a>>,
    /// From the job's first write on, since the cache cannot tell when one ends.
    writing: Option<Writing>,
    /// The text of the worker's own `Output`, which has more than its records do of a reply that was cut.
    pub(super) text: Option<String>,
}

impl<'a> Mirror<'a> {
    pub(super) fn new(node: &'a Context, opening: &[Message]) -> Self {
        let branch = match node.past() {
            Some((replay, past)) => replay.branch(past),
            None => Branch::new(node.desk().caller.clone(), opening.to_vec()),
        };
        let epoch = (Instant::now(), branch.replay.clock);
        let (unrecorded, leases, borrowers, billed) = Default::default();
        let mut mirror = Self { node, branch, epoch, unrecorded, leases, borrowers, billed, writing: None, text: None };
        if !mirror.branch.replay.writes.is_empty() {
            mirror.writes();
        }
        mirror
    }

    fn writes(&mut self) {
        if self.writing.is_none() {
            self.writing = self.node.run.cache.as_ref().map(|scope| scope.writing());
        }
    }

    /// Lends to a session of the job, for its question `number`.
    pub(super) fn lend(&mut self, number: u64, session: SessionId, lease: Lease<'a>) -> Result<(), StoreError> {
        let worst = lease.worst();
        self.leases.insert(session, (number, lease));
        self.borrowers.insert(number, session);
        self.apply(session, Fact::Leased(worst))
    }

    /// Takes back the lease of the question `number`, if it has not been used.
    pub(super) fn take_back(&mut self, number: u64) -> Result<(), StoreError> {
        let is_unused = |session: &SessionId| self.leases.get(session).is_some_and(|&(lent, _)| lent == number);
        let session = self.borrowers.remove(&number).filter(is_unused);
        session.map_or(Ok(()), |session| self.add(session, Fact::Billed(Usage::default())))
    }

    /// Adds a fact of the worker's.
    pub(super) fn add(&mut self, of: SessionId, fact: Fact) -> Result<(), StoreError> {
        match fact {
            // The lease was an earlier owner's, so it stays charged in full, as any request in flight at a crash.
            Fact::Held { .. } | Fact::Billed(_) if !self.leases.contains_key(&of) => return Ok(()),
            Fact::Posture(_) | Fact::Leased(_) => return Ok(()),
            Fact::Billed(bill) => self.billed.extend(self.leases.remove(&of).map(|(_, lease)| lease.billed(bill))),
            Fact::Step(Entry::Started { effect, .. }) if effect != Effect::Read => self.writes(),
            _ => {}
        }
        self.apply(of, fact)
    }

    /// A fact that makes no sense is refused, and so cannot damage the run's journal.
    fn apply(&mut self, of: SessionId, fact: Fact) -> Result<(), StoreError> {
        let copy = self.node.desk.run.journal.is_some().then(|| fact.clone());
        self.branch.replay.apply(Record::new(self.epoch.1 + self.epoch.0.elapsed().as_millis() as u64, of, fact))?;
        self.unrecorded.extend(copy.map(|fact| (of, fact)));
        Ok(())
    }

    /// Gives the journal what has been added, in one piece with the place in the job that it leads to.
    /// Returns whether there was anything.
    pub(super) fn record(&mut self, so_far: &Relayed) -> bool {
        let desk = &self.node.desk;
        // Until it ends, a snapshot shows the whole job as this one session.
        desk.meter.lock().settled = self.branch.settled();
        let is_new = desk.run.journal.is_some() && (so_far.output.is_some() || !self.unrecorded.is_empty());
        self.unrecorded.extend(is_new.then(|| (desk.caller.session(), Fact::Relayed(so_far.clone()))));
        self.flush();
        is_new
    }

    fn flush(&mut self) {
        if let Some(journal) = self.node.desk.run.journal.as_ref().filter(|_| !self.unrecorded.is_empty()) {
            journal.record_all(std::mem::take(&mut self.unrecorded));
        }
        self.billed.clear();
    }

    /// Makes the job's sessions, bills and writes part of the run's. A lease with no bill is charged in full.
    pub(super) fn merge(mut self, keepsake: Option<Keepsake>) {
        let node = self.node;
        let open: Vec<_> = self.leases.iter().map(|(&session, (_, lease))| (session, lease.worst())).collect();
        for (session, worst) in open {
            let _ = self.add(session, Fact::Billed(worst));
        }
        if !node.desk.caller.is_set_aside() {
            self.end_the_rest();
        }
        self.flush();
        let Branch { replay, sessions, writes } = self.branch;
        let mut own_writes = Vec::new();
        {
            let records = &mut *node.run.records.lock();
            records.account_ran_out |= replay.account_ran_out;
            for (place, line) in replay.records().sessions.into_iter().enumerate().skip(1) {
                put(&mut records.sessions, sessions.get(place).copied(), line);
            }
            for (place, write) in replay.writes.iter().enumerate() {
                let index = put(&mut records.writes, writes.get(place).copied(), write.clone());
                own_writes.extend(write.is_some().then_some(index));
            }
        }
        let top = replay.root();
        *node.desk.meter.lock() = Meter::after(top.own, self.text.unwrap_or_else(|| top.text.clone()));
        let mut tally = node.tally.lock();
        // The cache's key names the model and the tools, and a worker has its own.
        (tally.below, tally.writes, tally.reuse) = (top.below, own_writes, Reuse::Never);
        if let Some(keepsake) = keepsake {
            *keepsake.lock() = top.log.clone();
        }
    }

    /// Ends the descendants that the worker did not, leaves first.
    fn end_the_rest(&mut self) {
        let desk = &self.node.desk;
        for place in (1..self.branch.replay.sessions.len()).rev() {
            let past = &self.branch.replay.sessions[place];
            if past.ended.is_none() {
                let (caller, mut output) = (past.caller.clone(), self.branch.replay.output(past));
                output.status = match desk.caller.stop_cause() {
                    Some(Stop::Deadline) => Status::Timeout,
                    Some(Stop::Cancelled | Stop::Ended) => Status::Cancelled,
                    _ => Status::Error,
                };
                desk.run.events.emit(|| Event::new(Some(caller), desk.origin, EventKind::completed(&output)));
                let _ = self.add(output.session, Fact::Ended(Box::new(output)));
            }
        }
    }
}

/// Puts `item` at its `place`, or with none, at the end. Returns where it is.
fn put<T>(list: &mut Vec<T>, place: Option<usize>, item: T) -> usize {
    match place.filter(|&place| place < list.len()) {
        Some(place) => {
            list[place] = item;
            place
        }
        None => {
            list.push(item);
            list.len() - 1
        }
    }
}
