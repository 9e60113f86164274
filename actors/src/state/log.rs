//! The step log, folded: what its entries add up to. No I/O and no clock.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use depute_messages::CallKey;
use depute_messages::chat::{Finish, Message, Reply, ToolCall, ToolResult, Turn};

use super::entry::{Ending, Entry, Flaw};
use super::shorten;

/// How often a model may mend an answer that does not match its schema. A stored journal is read with this number
/// and with the wording below, so a change to either needs a new kind of entry.
const REPAIRS: u8 = 2;
/// How often in a row a model is asked again after a reply that was of no use. Journals are read with this number too.
const CORRECTIONS: u8 = 2;

/// What a session does next.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Ask the model for this turn. The transcript is always valid.
    Ask(u32, Arc<Vec<Message>>, InputBound),
    /// Make those of this turn's calls whose indices are listed.
    Call(u32, Arc<[ToolCall]>, Vec<u32>),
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
#[derive(Clone, Debug, Default)]
pub struct Log {
    /// What the model is sent. Requests share it, and are dropped before the next entry, so appending copies nothing.
    view: Arc<Vec<Message>>,
    /// The messages that the view has only in a shortened form, as they were, by their position.
    originals: BTreeMap<usize, Message>,
    /// How many of the messages the session started from.
    opening: usize,
    /// How many steps have come before the next.
    steps: u64,
    turn: u32,
    bound: InputBound,
    open: Option<OpenTurn>,
    ending: Option<Ending>,
    /// The reply that ended it, unless its text is the ending's answer.
    last_words: String,
    repairs: u8,
    /// How many replies in a row have been of no use.
    corrections: u8,
    /// The positions of the last three turns with calls, the latest first.
    calling: [Option<usize>; 3],
    /// The positions of the replies that were of no use.
    useless: Vec<usize>,
    /// Whether it has been told that it answered while its children ran.
    warned: bool,
    /// Hashes of the call ids so far. A collision only replaces an id that could have stayed.
    ids: BTreeSet<u64>,
}

#[derive(Clone, Debug)]
struct OpenTurn {
    calls: Arc<[ToolCall]>,
    results: Vec<Option<ToolResult>>,
    missing: usize,
    /// The bytes of the results so far that came from tools.
    tool_bytes: usize,
}

fn hash(id: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id)
}

impl Log {
    /// The history of a session that starts from `opening`: its task, after any earlier conversation.
    pub fn new(opening: Vec<Message>) -> Self {
        let turns =
            opening.iter().filter_map(|message| if let Message::Assistant(turn) = message { Some(turn) } else { None });
        let ids = turns.flat_map(|turn| turn.calls.iter()).map(|call| hash(&call.id)).collect();
        let bound = InputBound { counted: None, since: opening.iter().map(Message::token_bound).sum() };
        Self { opening: opening.len(), view: Arc::new(opening), bound, ids, ..Self::default() }
    }

    /// What follows from the entries so far.
    pub fn next_step(&self) -> Step {
        match (&self.open, &self.ending) {
            (Some(open), _) => {
                let owed = (0..).zip(&open.results).filter(|(_, result)| result.is_none()).map(|(index, _)| index);
                Step::Call(self.turn, open.calls.clone(), owed.collect())
            }
            (None, Some(ending)) => Step::End(ending.clone()),
            (None, None) => Step::Ask(self.turn, self.view.clone(), self.bound),
        }
    }

    /// The number of the next step, from 1. It tells a new step from one that is given again.
    pub fn step_number(&self) -> u64 {
        self.steps + 1
    }

    /// The bound of what the model would be sent now.
    pub fn input_bound(&self) -> InputBound {
        self.bound
    }

    /// The calls of the last three turns that had any, the latest first, each with the messages that follow.
    pub(super) fn last_calls(&self) -> Option<[(&[ToolCall], &[Message]); 3]> {
        let at = |position: Option<usize>| match self.view[position?..].split_first()? {
            (Message::Assistant(turn), following) => Some((&*turn.calls, following)),
            _ => None,
        };
        Some([at(self.calling[0])?, at(self.calling[1])?, at(self.calling[2])?])
    }

    /// The messages that the session started from. The last is its task.
    pub fn opening(&self) -> &[Message] {
        &self.view[..self.opening]
    }

    /// The bytes that tools have returned in the turn whose calls are being made, if there is one.
    pub fn tool_bytes(&self) -> Option<usize> {
        self.open.as_ref().map(|open| open.tool_bytes)
    }

    /// The text of all the model's turns in this session, and then `more`.
    pub fn text(&self, more: &str) -> String {
        let turns = self.view.iter().enumerate().skip(self.opening).filter_map(|(position, message)| match message {
            Message::Assistant(turn) if self.useless.binary_search(&position).is_err() => Some(turn.text.as_str()),
            _ => None,
        });
        turns.chain([self.last_text(), more]).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    fn last_text(&self) -> &str {
        if let Some(Ending::Answer(answer)) = &self.ending { answer } else { &self.last_words }
    }

    /// Whether the call has been asked for, and has no result.
    pub fn owes(&self, key: CallKey) -> bool {
        let result = self.open.as_ref().and_then(|open| open.results.get(key.index as usize));
        key.turn == self.turn && matches!(result, Some(None))
    }

    /// Forgets the provider's count, since a resumed session may have another model.
    #[must_use]
    pub fn recounted(self) -> Self {
        Self { bound: InputBound { counted: None, since: self.view.iter().map(Message::token_bound).sum() }, ..self }
    }

    /// The session's record: its [conversation](Self::into_conversation), with each message whole.
    pub fn into_record(mut self) -> Vec<Message> {
        let originals = std::mem::take(&mut self.originals);
        let mut messages = self.into_conversation();
        originals.into_iter().for_each(|(position, whole)| messages[position] = whole);
        messages
    }

    /// All that was said, as the model last saw it. It is valid once a user's message follows it.
    pub fn into_conversation(mut self) -> Vec<Message> {
        if let Some(open) = self.open.take() {
            self.close(open);
        }
        let last = self.last_text().to_owned();
        let mut messages = Arc::unwrap_or_clone(self.view);
        if !last.trim().is_empty() {
            messages.push(Message::Assistant(Reply::text(last).turn));
        }
        messages
    }

    /// Adds `entry`, and returns whether there is a new step. One that is stale or repeated changes nothing.
    pub fn apply(&mut self, entry: Entry) -> bool {
        let has_step = self.add(entry);
        self.steps += u64::from(has_step);
        has_step
    }

    fn add(&mut self, entry: Entry) -> bool {
        match entry {
            Entry::Replied { turn, .. } | Entry::Corrected { turn, .. } if !self.expects(turn) => false,
            Entry::Replied { reply, counted, cut_to, objection, running, limited_by, .. } => {
                self.cut(cut_to);
                if counted.is_some() {
                    self.bound = InputBound { counted, since: 0 };
                }
                self.replied(reply, objection, running, limited_by);
                true
            }
            Entry::Corrected { said, flaw, cut_to, .. } => {
                self.cut(cut_to);
                self.correct(said, flaw);
                true
            }
            Entry::Started { .. } => false,
            Entry::Returned(key, result) => {
                let owed = self.owes(key);
                let Some(open) = self.open.as_mut().filter(|_| owed) else { return false };
                open.tool_bytes += if result.is_delegation { 0 } else { result.content.len() };
                open.results[key.index as usize] = Some(result);
                open.missing -= 1;
                self.open.take_if(|open| open.missing == 0).map(|open| self.close(open)).is_some()
            }
            Entry::Halted(ending) => {
                let first = self.ending.is_none();
                self.ending.get_or_insert(ending);
                first && self.open.is_none()
            }
        }
    }

    fn expects(&self, turn: u32) -> bool {
        turn == self.turn && self.open.is_none() && self.ending.is_none()
    }

    fn cut(&mut self, cut_to: Option<usize>) {
        if let Some(cap) = cut_to {
            self.originals.extend(shorten::cut_results(Arc::make_mut(&mut self.view).as_mut_slice(), cap));
        }
    }

    fn correct(&mut self, said: String, Flaw { advice, error }: Flaw) {
        if self.corrections == CORRECTIONS {
            self.ending = Some(Ending::error(error));
        } else {
            self.corrections += 1;
            self.useless.push(self.view.len());
            self.send_back(Reply::text(said).turn, advice);
        }
    }

    fn replied(&mut self, reply: Reply, objection: Option<String>, running: usize, limited_by: Option<String>) {
        let Reply { mut turn, finish, .. } = reply;
        self.corrections = 0;
        let ending = match (finish, objection) {
            (Finish::Complete, _) if !turn.calls.is_empty() => return self.open(turn),
            (Finish::Complete, _) if turn.text.trim().is_empty() => Ending::error("the model gave an empty answer"),
            (Finish::Complete, _) if running > 0 && !self.warned => {
                self.warned = true;
                let advice = "Call delegate_wait for their results. If you answer again, they are cancelled.";
                return self.send_back(turn, format!("{running} of your children are still running. {advice}"));
            }
            (Finish::Complete, None) => Ending::Answer(std::mem::take(&mut turn.text)),
            (Finish::Complete, Some(why)) if self.repairs < REPAIRS => {
                self.repairs += 1;
                let advice = "Answer again, with only the JSON.";
                return self.send_back(turn, format!("That does not match the schema: {why}. {advice}"));
            }
            (Finish::Complete, Some(why)) => {
                Ending::error(format!("the answer does not match the output schema: {why}"))
            }
            (Finish::ContextFull, _) => Ending::partial("the model's context window is full"),
            (Finish::Refused(why), _) => Ending::error(format!("the provider stopped the answer: {why}")),
            // Calls that were cut off may be incomplete, so none of them runs.
            _ => Ending::partial(match limited_by {
                Some(limit) => format!("the reply was cut short, since {limit} could pay for no more of it"),
                None => "the reply reached its output limit".to_owned(),
            }),
        };
        (self.ending, self.last_words) = (Some(ending), turn.text);
    }

    fn send_back(&mut self, answer: Turn, why: String) {
        self.push(Message::Assistant(answer));
        self.push(Message::User(why));
        self.turn += 1;
    }

    fn open(&mut self, mut turn: Turn) {
        for (index, call) in Arc::make_mut(&mut turn.calls).iter_mut().enumerate() {
            let mut tries = 0;
            while call.id.is_empty() || !self.ids.insert(hash(&call.id)) {
                call.id = format!("call_{}_{index}_{tries}", self.turn);
                tries += 1;
            }
        }
        let missing = turn.calls.len();
        self.calling = [Some(self.view.len()), self.calling[0], self.calling[1]];
        self.open = Some(OpenTurn { calls: turn.calls.clone(), results: vec![None; missing], missing, tool_bytes: 0 });
        self.push(Message::Assistant(turn));
    }

    /// The results enter the transcript together, in call order.
    fn close(&mut self, open: OpenTurn) {
        for (call, result) in open.calls.iter().zip(open.results) {
            let mut result = result.unwrap_or_else(|| {
                ToolResult::error("the session stopped before this call returned; it may have taken effect")
            });
            result.call_id.clone_from(&call.id);
            self.push(Message::Tool(result));
        }
        self.turn += 1;
    }

    fn push(&mut self, message: Message) {
        self.bound.since += message.token_bound();
        Arc::make_mut(&mut self.view).push(message);
    }
}
