//! What a stored run passes on to its resume or its continuation, and what the host has withdrawn since.

use std::sync::Arc;

use depute_actors::history::Entry;
use depute_actors::journal::{Charter, Fact, Record, Scribe, Work, Writer};
use depute_actors::session::Shape;
use depute_messages::chat::{Message, ToolResult};
use depute_messages::posture::Fields;
use depute_messages::store::StoreError;
use depute_messages::{Name, RunId, WriteOutcome};

use super::Plan;
use crate::gateway::Entrant;
use crate::journal::Replay;
use crate::{RunBuilder, StartError};

/// What became of a write that was interrupted, as the host has found out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Settlement {
    /// It happened, and the model is to read this as its result.
    Happened(String),
    /// It did not happen, so it is to run.
    Run,
}

impl RunBuilder {
    /// A continued run is a new one, so it has the postures of today.
    pub(super) fn plan_continuation(
        &mut self,
        earlier: RunId,
        replay: &Replay,
        message: String,
    ) -> Result<Plan, StartError> {
        let charter = &replay.charter;
        if replay.root().ended.is_none() {
            return Err(StartError::Unfinished(earlier));
        }
        if charter.posture.is_none() {
            return Err(StartError::BadSetting(format!("run {earlier} has no root session to talk to")));
        }
        let mut opening = replay.root().log.clone().into_conversation();
        opening.push(Message::User(message));
        if self.account.is_none() && self.stored_account.is_none() {
            self.stored_account.clone_from(&charter.account);
        }
        if self.note.is_null() {
            self.note = charter.note.clone();
        }
        self.plan_after(charter, &[], Work::Session(opening), Entrant::New)
    }

    pub(super) fn plan_resume(&mut self, replay: &Replay) -> Result<Plan, StartError> {
        let charter = &replay.charter;
        if let (None, Some(schema)) = (&self.shape, &charter.schema) {
            self.shape = Some(Shape::new(schema.clone(), None).map_err(StoreError::Unreadable)?);
        }
        self.keep_account(charter)?;
        let asked = self.budget;
        self.budget = charter.limits.within(asked);
        let plan = self.plan_after(charter, &replay.postures, charter.work.clone(), Entrant::Resumed)?;
        Ok(Plan { limits: self.budget, max_turns: charter.max_turns.into_iter().chain(asked.turns).min(), ..plan })
    }

    /// A store has one account for each run, so a resume can neither change that nor add one.
    fn keep_account(&mut self, charter: &Charter) -> Result<(), StartError> {
        let is_given = self.account.is_some() || self.stored_account.is_some();
        if is_given && self.stored_account != charter.account {
            return Err(StartError::BadSetting(match &charter.account {
                Some(name) => {
                    format!("the run draws on the stored account `{name}`; resume it with that, or with none")
                }
                None => "the run started with no stored account; resume it with none".to_owned(),
            }));
        }
        self.stored_account.clone_from(&charter.account);
        Ok(())
    }

    /// A plan with the postures that are `kept`, and the authority that the run had and the host still gives.
    fn plan_after(&self, charter: &Charter, kept: &[Fields], work: Work, entrant: Entrant) -> Result<Plan, StartError> {
        let seating = self.runtime.0.seating.read().clone();
        // Before the kept postures come in, so that one that the host has removed is held by nobody.
        let registered = seating.catalog.everything();
        let now = self.capabilities.as_ref().map(|now| seating.catalog.expand(now));
        let left = charter.held.iter().filter(|name| registered.contains(name)).cloned();
        let (held, withheld): (Vec<Name>, _) = left.partition(|name| now.as_ref().is_none_or(|now| now.contains(name)));
        let seating = seating.keeping(kept, charter.depth_cap);
        let seating =
            seating.map_err(|error| StartError::BadSetting(format!("a posture of the run no longer fits: {error}")))?;
        // A kept posture may lack a child route that its successor has.
        let everything = seating.catalog.everything();
        let held = held.into_iter().filter(|name| everything.contains(name)).collect();
        let plan = self.plan(seating, charter.posture.as_deref(), Some(held), work, entrant)?;
        Ok(Plan { withheld: withheld.into(), ..plan })
    }

    /// Gives each interrupted write its result, or lets it run, so that no session finds one half done.
    pub(super) fn close_writes(&mut self, replay: &mut Replay, writer: &Arc<Writer>) -> Result<(), StartError> {
        let mut settlements = self.settlements.take().unwrap_or_default();
        let mut facts = vec![(replay.root().caller.session(), Fact::Resumed)];
        for (session, key, write) in replay.interrupted() {
            let settlement = (write.outcome == WriteOutcome::Unknown).then(|| settlements.remove(&write.key)).flatten();
            let (outcome, result) = match (settlement, write.outcome) {
                (Some(Settlement::Run), _) => (None, None),
                (Some(Settlement::Happened(result)), _) => (Some(WriteOutcome::Done), Some(ToolResult::ok(result))),
                (None, WriteOutcome::Done) => {
                    (Some(write.outcome), Some(ToolResult::ok("it succeeded, but its result was lost".to_owned())))
                }
                (None, outcome) => {
                    let why = "the call was interrupted; outcome unknown: it may have taken effect, so check before you repeat it";
                    (Some(outcome), Some(ToolResult::error(why)))
                }
            };
            facts.push((session, Fact::Wrote { key, outcome }));
            facts.extend(result.map(|result| (session, Fact::Step(Entry::Returned(key, result)))));
        }
        if let Some(key) = settlements.into_keys().next() {
            return Err(StartError::BadSetting(format!("the run has no interrupted write `{key}` to settle")));
        }
        for (session, fact) in facts {
            writer.record(session, fact.clone());
            replay.apply(Record::new(replay.clock, session, fact))?;
        }
        Ok(())
    }
}
