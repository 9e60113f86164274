//! The step log, folded: what its entries add up to. No I/O and no clock.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use depute_messages::chat::{Finish, Message, Reply, ToolCall, ToolResult, Turn};

use super::entry::{CallKey, Ending, Entry};
use super::shorten;

/// How often a model may mend an answer that does not match its schema.
const REPAIRS: u8 = 2;

/// What a session does next.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Ask the model for this turn. The transcript is always valid.
    Ask(u32, Arc<Vec<Message>>, InputBound),
    /// Make those of this turn's calls whose indices are listed.
    Call(u32, Arc<[ToolCall]>, Vec<usize>),
    /// Report the ending.
    End(Ending),
}

/// The cheap upper bound of a request's input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InputBound {
    /// The provider's last count for this session, which covers the preamble.
    pub counted: Option<u64>,
    /// The bound of the messages since then.
    pub since: u64,
}

/// One session's history.
#[derive(Debug)]
pub struct Log {
    /// Requests share it. They are dropped before the next entry, so appending copies nothing.
    transcript: Arc<Vec<Message>>,
    turn: u32,
    bound: InputBound,
    open: Option<OpenTurn>,
    ending: Option<Ending>,
    repairs: u8,
    /// Hashes of the call ids so far. A collision only replaces an id that could have stayed.
    ids: BTreeSet<u64>,
}

#[derive(Debug)]
struct OpenTurn {
    calls: Arc<[ToolCall]>,
    slots: Vec<Slot>,
    missing: usize,
}

#[derive(Clone, Debug)]
enum Slot {
    Intended,
    Started,
    Returned(ToolResult),
}

impl Log {
    /// The history of a session that has been given `prompt`.
    pub fn new(prompt: String) -> Self {
        let mut log = Self {
            transcript: Arc::default(),
            turn: 0,
            bound: InputBound::default(),
            open: None,
            ending: None,
            repairs: 0,
            ids: BTreeSet::new(),
        };
        log.push(Message::User(prompt));
        log
    }

    /// What follows from the entries so far.
    pub fn next_step(&self) -> Step {
        match (&self.open, &self.ending) {
            (Some(open), _) => {
                let owed = (0..open.slots.len()).filter(|&index| !matches!(open.slots[index], Slot::Returned(_)));
                Step::Call(self.turn, open.calls.clone(), owed.collect())
            }
            (None, Some(ending)) => Step::End(ending.clone()),
            (None, None) => Step::Ask(self.turn, self.transcript.clone(), self.bound),
        }
    }

    /// Adds `entry`, and returns whether there is a new step. One that is stale or repeated changes nothing.
    pub fn apply(&mut self, entry: Entry) -> bool {
        match entry {
            Entry::Replied { turn, reply, counted, cut_to, objection } => {
                let expected = turn == self.turn && self.open.is_none() && self.ending.is_none();
                if expected {
                    if let Some(cap) = cut_to {
                        shorten::cut_results(Arc::make_mut(&mut self.transcript).as_mut_slice(), cap);
                    }
                    if counted.is_some() {
                        self.bound = InputBound { counted, since: 0 };
                    }
                    self.replied(reply, objection);
                }
                expected
            }
            Entry::Started(key) => {
                if let Some(slot) = self.owed(key) {
                    *slot = Slot::Started;
                }
                false
            }
            Entry::Returned(key, result) => {
                let Some(slot) = self.owed(key) else { return false };
                *slot = Slot::Returned(result);
                self.close_turn()
            }
            Entry::Halted(ending) => {
                let first = self.ending.is_none();
                self.ending.get_or_insert(ending);
                first && self.open.is_none()
            }
        }
    }

    fn replied(&mut self, Reply { mut turn, finish, .. }: Reply, objection: Option<String>) {
        self.ending = match finish {
            Finish::Complete if !turn.calls.is_empty() => None,
            Finish::Complete if turn.text.trim().is_empty() => Some(Ending::error("the model gave an empty answer")),
            Finish::Complete => match objection {
                None => Some(Ending::Answer(std::mem::take(&mut turn.text))),
                Some(why) if self.repairs < REPAIRS => return self.send_back(turn, &why),
                Some(why) => Some(Ending::error(format!("the answer does not match the output schema: {why}"))),
            },
            Finish::ContextFull => Some(Ending::partial("the model's context window is full")),
            Finish::Refused(why) => Some(Ending::error(format!("the provider stopped the answer: {why}"))),
            // Calls that were cut off may be incomplete, so none of them runs.
            _ => Some(Ending::partial("the reply reached its output limit")),
        };
        if self.ending.is_none() {
            self.give_fresh_ids(&mut turn);
            let count = turn.calls.len();
            self.open =
                Some(OpenTurn { calls: turn.calls.clone(), slots: vec![Slot::Intended; count], missing: count });
            self.push(Message::Assistant(turn));
        }
    }

    fn send_back(&mut self, answer: Turn, why: &str) {
        self.push(Message::Assistant(answer));
        self.push(Message::User(format!("That does not match the schema: {why}. Answer again, with only the JSON.")));
        self.repairs += 1;
        self.turn += 1;
    }

    fn give_fresh_ids(&mut self, turn: &mut Turn) {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        for (index, call) in Arc::make_mut(&mut turn.calls).iter_mut().enumerate() {
            let mut tries = 0;
            while call.id.is_empty() || !self.ids.insert(hasher.hash_one(&call.id)) {
                call.id = format!("call_{}_{index}_{tries}", self.turn);
                tries += 1;
            }
        }
    }

    fn owed(&mut self, key: CallKey) -> Option<&mut Slot> {
        let open = self.open.as_mut().filter(|_| key.turn == self.turn)?;
        open.slots.get_mut(key.index).filter(|slot| !matches!(slot, Slot::Returned(_)))
    }

    /// Counts one result. After the last, all enter the transcript in call order.
    fn close_turn(&mut self) -> bool {
        let Some(open) = self.open.take_if(|open| {
            open.missing -= 1;
            open.missing == 0
        }) else {
            return false;
        };
        for (call, slot) in open.calls.iter().zip(open.slots) {
            if let Slot::Returned(mut result) = slot {
                result.call_id.clone_from(&call.id);
                self.push(Message::Tool(result));
            }
        }
        self.turn += 1;
        true
    }

    fn push(&mut self, message: Message) {
        self.bound.since += message.token_bound();
        Arc::make_mut(&mut self.transcript).push(message);
    }
}
