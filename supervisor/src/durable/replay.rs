//! The events of a stored run, made from its records, for a client that was not there.

use depute_actors::Bus;
use depute_actors::state::{Entry, Fact, Record, Step, TreeState};
use depute_messages::chat::Message;
use depute_messages::event::{Event, EventKind};
use depute_messages::store::StoreError;
use depute_messages::{Caller, HostData, RunId, Task, Usage, arguments};
use serde_json::Value;

use super::Journal;

/// How many records are published between two yields, so that a reader can keep up.
const STRIDE: u64 = 64;

/// A reader of one run's records, which publishes each once.
pub(crate) struct Replay {
    run: RunId,
    data: HostData,
    state: Option<TreeState>,
    /// How many records it has read.
    read: u64,
    /// The last bill of each session, by its index.
    bills: Vec<Usage>,
}

impl Replay {
    pub(crate) fn new(run: RunId, data: HostData) -> Self {
        Self { run, data, state: None, read: 0, bills: Vec::new() }
    }

    /// Publishes the events of the records that are new, if anybody listens.
    pub(crate) async fn catch_up(&mut self, journal: &Journal, events: &Bus) -> Result<(), StoreError> {
        if !events.is_heard() {
            return Ok(());
        }
        for json in journal.0.read_page(self.run, self.read, usize::MAX).await? {
            self.publish(Record::parse(&json)?, events)?;
            self.read += 1;
            if self.read.is_multiple_of(STRIDE) {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    fn publish(&mut self, record: Record, events: &Bus) -> Result<(), StoreError> {
        let Some(state) = &mut self.state else {
            self.state = TreeState::fold(self.run, [Ok(record)])?;
            return Ok(());
        };
        let (of, index) = (record.of, state.index_of(record.of).unwrap_or(state.sessions.len()));
        self.bills.resize(state.sessions.len() + 1, Usage::default());
        if let Fact::Billed(bill) = record.fact {
            self.bills[index] = bill;
        }
        let kind = event_of(state, index, &record, self.bills[index]);
        state.apply(record)?;
        if let Some((kind, index)) = kind.zip(state.index_of(of)) {
            let root =
                Caller::root(self.run, state.sessions[0].id, state.sessions[0].posture.clone(), self.data.clone());
            let mut event = Event::new(Some(state.caller(&root, index)), None, kind);
            event.is_from_journal = true;
            events.emit(|| event);
        }
        Ok(())
    }
}

/// The event of a record of the session at `index`, whose last request had this `bill`, before it is applied to `state`.
fn event_of(state: &TreeState, index: usize, record: &Record, bill: Usage) -> Option<EventKind> {
    let session = state.sessions.get(index);
    let call = |&key| session?.progress().log.call(key);
    Some(match &record.fact {
        Fact::Spawned { parent, key, posture, version, opening, .. } => {
            let Some(Message::User(prompt)) = opening.last() else { return None };
            let (depth, turn) =
                (state.sessions[state.index_of(*parent)?].depth + 1, if key.is_hosts() { 0 } else { key.turn });
            EventKind::delegate_start(
                record.of,
                posture.clone(),
                *version,
                depth,
                Task::text_of(prompt).to_owned(),
                turn,
            )
        }
        Fact::Ended(output) if index > 0 => EventKind::completed(output),
        Fact::Held { model, worst, .. } => {
            let (Step::Ask(turn, ..) | Step::Close(turn, _)) = session?.progress().log.next_step() else { return None };
            EventKind::llm_request(model.clone(), turn, worst.tokens, worst.output_tokens)
        }
        Fact::Step(Entry::Replied { reply, .. }) => {
            EventKind::llm_response(reply.turn.text.clone(), reply.turn.calls.len(), bill.tokens, bill.cost, None)
        }
        Fact::Step(Entry::Closed(_, text)) => EventKind::llm_response(text.clone(), 0, bill.tokens, bill.cost, None),
        Fact::Step(Entry::Started { key, tool, .. }) => {
            let arguments = arguments::parse(&call(key)?.arguments, &Value::Null).unwrap_or_default();
            EventKind::tool_invoke(call(key)?.id.clone(), tool.clone(), arguments)
        }
        Fact::Step(Entry::Returned(key, result)) if session?.has_started(*key) => {
            let call = call(key)?;
            EventKind::tool_result(call.id.clone(), (*call.name).into(), result.content.clone(), result.is_error)
        }
        Fact::Step(Entry::Compacted { edit, freed, .. }) => EventKind::session_compact(edit.how(), *freed),
        Fact::Progressed { key, message } => EventKind::tool_progress(call(key)?.id.clone(), message.to_string()),
        Fact::Denied { name, reason, .. } => EventKind::denied(name.clone(), reason.clone()),
        Fact::Restarted(cause) => EventKind::session_restart(session?.restarts + 1, cause.clone()),
        Fact::Raised { item, .. } => EventKind::inbox_item(item.clone()),
        Fact::Answered(answer) => EventKind::inbox_answer(answer.clone()),
        Fact::Sent(message) => EventKind::session_message(message.text.clone()),
        _ => return None,
    })
}
