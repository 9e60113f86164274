//! Takes a worker's facts into the state of the run that owns its job, and keeps the holds of its requests.

use std::collections::HashMap;

use depute_actors::budget::{Hold, Outcome};
use depute_actors::state::{Entry, Fact, Transaction};
use depute_messages::event::{Event, EventKind};
use depute_messages::output::Status;
use depute_messages::store::StoreError;
use depute_messages::tool::Effect;
use depute_messages::{Blob, CallKey, SessionId, Stop, Usage};

use super::holds::RemoteHold;
use crate::tree::cache::Writing;
use crate::tree::node::Node;

pub(super) struct Intake<'a> {
    node: &'a Node,
    /// Each with the number of its question. A session makes one request at a time.
    holds: HashMap<SessionId, (u64, RemoteHold<'a>)>,
    /// The holds that have turned out to be for the tool of a call. Each books its worst case unless it is charged a bill.
    tool_holds: HashMap<(SessionId, CallKey), Hold<'a>>,
    /// Who each question was granted to, until it is withdrawn.
    holders: HashMap<u64, SessionId>,
    /// Released only after their bills are recorded. If this run is itself a job, its owner needs the bill first.
    pub(super) billed: Vec<Hold<'a>>,
    /// From the job's first write on, since the cache cannot tell when one ends.
    writing: Option<Writing>,
}

impl<'a> Intake<'a> {
    pub(super) fn new(node: &'a Node) -> Self {
        let has_written = node.context.read(|session| !session.writes.is_empty());
        let writing = node.run.cache.as_ref().filter(|_| has_written).map(|scope| scope.writing());
        Self {
            node,
            holds: HashMap::new(),
            tool_holds: HashMap::new(),
            holders: HashMap::new(),
            billed: Vec::new(),
            writing,
        }
    }

    /// Grants a hold to a session of the job, for its question `number`.
    pub(super) fn grant(
        &mut self,
        state: &mut Transaction<'_>,
        number: u64,
        session: SessionId,
        hold: RemoteHold<'a>,
    ) -> Result<(), StoreError> {
        let worst = hold.1;
        self.billed.extend(self.holds.insert(session, (number, hold)).map(|(_, (earlier, _))| earlier));
        self.holders.insert(number, session);
        self.record(state, session, Fact::Leased(worst))
    }

    /// Takes back the hold of the question `number`, if it has not been used.
    pub(super) fn take_back(&mut self, state: &mut Transaction<'_>, number: u64) -> Result<(), StoreError> {
        let is_unused = |session: &SessionId| self.holds.get(session).is_some_and(|&(granted, _)| granted == number);
        let session = self.holders.remove(&number).filter(is_unused);
        session.map_or(Ok(()), |session| self.add(state, session, Fact::Billed(Usage::default())))
    }

    /// Adds a fact of the worker's.
    pub(super) fn add(&mut self, state: &mut Transaction<'_>, of: SessionId, fact: Fact) -> Result<(), StoreError> {
        match fact {
            // The hold was an earlier owner's, so it stays charged in full, as any request in flight at a crash.
            Fact::Held { .. } | Fact::Billed(_) | Fact::ToolHeld { .. } if !self.holds.contains_key(&of) => {
                return Ok(());
            }
            Fact::ToolHeld { key, held } => {
                if let Some((_, (mut hold, _))) = self.holds.remove(&of) {
                    hold.charge(&held, Outcome::Other);
                    self.billed.extend(self.tool_holds.insert((of, key), hold));
                }
                // The hold was on record as a request's.
                self.record(state, of, Fact::Billed(Usage::default()))?;
            }
            Fact::ToolBilled { key, ref bill, .. } => {
                let Some(mut hold) = self.tool_holds.remove(&(of, key)) else { return Ok(()) };
                hold.charge(bill, Outcome::Other);
                self.billed.push(hold);
            }
            Fact::Posture(_) | Fact::Leased(_) => return Ok(()),
            Fact::Billed(bill) => self.billed.extend(self.holds.remove(&of).map(|(_, (mut hold, _))| {
                let has_reply = bill.tokens > bill.estimated_tokens;
                hold.charge(&bill, if has_reply { Outcome::Replied(bill.output_tokens.get()) } else { Outcome::Other });
                hold
            })),
            Fact::Step(Entry::Started { effect, .. }) if effect != Effect::Read && self.writing.is_none() => {
                self.writing = self.node.run.cache.as_ref().map(|scope| scope.writing());
            }
            _ => {}
        }
        self.record(state, of, fact)
    }

    /// A worker may tell only of the sessions of its job.
    fn record(&self, state: &mut Transaction<'_>, of: SessionId, fact: Fact) -> Result<(), StoreError> {
        let is_in_job =
            |id| state.index_of(id).is_some_and(|it| state.upwards(it).any(|it| it == self.node.context.index));
        let is_allowed = match fact {
            Fact::Spawned { parent, after, .. } => {
                state.index_of(of).is_none() && is_in_job(parent) && after.is_none_or(is_in_job)
            }
            // A worker gets a handle only by showing its text, or it could have any that the store has.
            Fact::Follows(_) | Fact::Kept { text: None, .. } => false,
            Fact::Resumed
            | Fact::Delegated { .. }
            | Fact::Limits(_)
            | Fact::Raised { .. }
            | Fact::Answered(_)
            | Fact::Recalled => false,
            _ => is_in_job(of),
        };
        match fact {
            _ if !is_allowed => return Err(StoreError::Unreadable("a record is of no session of the job".to_owned())),
            Fact::Kept { text: Some(text), .. } => state.keep(of, Blob::new(text)),
            fact => _ = state.try_record(of, fact)?,
        }
        Ok(())
    }

    /// Charges each hold that has no bill in full, and ends the descendants that the worker did not.
    pub(super) fn close(mut self) {
        let (context, run) = (&self.node.context, &self.node.run);
        let mut state = run.state();
        let open: Vec<_> = self.holds.iter().map(|(&session, &(_, (_, worst)))| (session, worst)).collect();
        for (session, worst) in open {
            let _ = self.add(&mut state, session, Fact::Billed(worst));
        }
        let descendants = state.subtree(context.index).split_off(1);
        drop(state);
        let status = match context.caller.stop_cause() {
            Some(cause) if cause.sets_aside() => return,
            Some(Stop::Deadline) => Status::Timeout,
            Some(Stop::Cancelled | Stop::Ended) => Status::Cancelled,
            _ => Status::Error,
        };
        for output in run.end_unfinished(&descendants, status, false) {
            context.run.events.emit(|| {
                let state = run.state();
                let above = state.index_of(output.session).into_iter().flat_map(|index| state.upwards(index));
                let above: Vec<_> = above.take_while(|&it| it != context.index).map(|it| &state.sessions[it]).collect();
                let caller = context.caller.descendant(above.iter().rev().map(|it| (it.id, it.posture.clone())));
                Event::new(Some(caller), context.origin, EventKind::completed(&output))
            });
        }
    }
}
