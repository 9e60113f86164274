//! The step log, folded: what its entries add up to. No I/O and no clock.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use depute_messages::CallKey;
use depute_messages::chat::{Finish, Message, Reply, ToolCall, ToolResult, Turn};
use depute_messages::inbox::UserMessage;

use super::entry::{Edit, Ending, Entry, Flaw, Summary};
use super::view::{InputBound, View};

/// How often a model may mend an answer that does not match its schema. A stored journal is read with this number
/// and with the wording below, so a change to either needs a new kind of entry.
const REPAIRS: u8 = 2;
/// How often in a row a model is asked again after a reply that was of no use. Journals are read with this number too.
const CORRECTIONS: u8 = 2;
/// What a model said on the way is left out of a result that has its closing answer, if it is longer than this.
const BESIDE_CLOSING_ANSWER: usize = 1024;

/// What a session does next.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Ask the model for this turn. The transcript is always valid.
    Ask(u32, Arc<Vec<Message>>, InputBound),
    /// Make those of this turn's calls whose indices are listed.
    Call(u32, Arc<[ToolCall]>, Vec<u32>),
    /// Ask the model for a closing answer, in place of this turn.
    Close(u32, Ending),
    /// Report the ending.
    End(Ending),
}

/// One session's history.
#[derive(Clone, Debug, Default)]
pub struct Log {
    view: View,
    /// How many steps have come before the next.
    steps: u64,
    turn: u32,
    open: Option<OpenTurn>,
    ending: Option<Ending>,
    closing: Closing,
    /// The reply that ended it, unless its text is the ending's answer.
    last_words: String,
    /// The messages that are to join the transcript at the next turn.
    told: Vec<UserMessage>,
    /// Those that have joined it, and to which the model has yet to reply.
    unread: Vec<UserMessage>,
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

/// Where a session that has its ending stands with its closing answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Closing {
    #[default]
    None,
    Due,
    Given,
}

#[derive(Clone, Debug)]
struct OpenTurn {
    /// The positions of the calls that have an item for their approval, and have not started.
    unapproved: BTreeSet<u32>,
    calls: Arc<[ToolCall]>,
    results: Vec<Option<ToolResult>>,
    missing: usize,
    /// The bytes of the results so far that came from tools, with those that were set aside.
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
        Self { view: View::new(opening), ids, ..Self::default() }
    }

    /// What follows from the entries so far.
    pub fn next_step(&self) -> Step {
        match (&self.open, &self.ending) {
            (Some(open), _) => {
                let owed = (0..).zip(&open.results).filter(|(_, result)| result.is_none()).map(|(index, _)| index);
                Step::Call(self.turn, open.calls.clone(), owed.collect())
            }
            (None, Some(ending)) if self.closing == Closing::Due => Step::Close(self.turn, ending.clone()),
            (None, Some(ending)) => Step::End(ending.clone()),
            (None, None) => Step::Ask(self.turn, self.view.messages.clone(), self.view.bound),
        }
    }

    /// The number of the next step, from 1. It tells a new step from one that is given again.
    pub fn step_number(&self) -> u64 {
        self.steps + 1
    }

    /// What the model would be sent now.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// The calls of the last three turns that had any, the latest first, each with the messages that follow.
    pub(super) fn last_calls(&self) -> Option<[(&[ToolCall], &[Message]); 3]> {
        let at = |position: Option<usize>| match self.view.messages[position?..].split_first()? {
            (Message::Assistant(turn), following) => Some((&*turn.calls, following)),
            _ => None,
        };
        Some([at(self.calling[0])?, at(self.calling[1])?, at(self.calling[2])?])
    }

    /// The ending that the session has, though its model is still to give a closing answer.
    pub fn pending_ending(&self) -> Option<&Ending> {
        self.ending.as_ref().filter(|_| self.closing == Closing::Due && self.open.is_none())
    }

    /// The messages that the session started from. The last is its task. A summary replaces those before it.
    pub fn opening(&self) -> &[Message] {
        self.view.messages.get(..=self.view.task).unwrap_or_default()
    }

    /// The bytes that tools have returned in the turn whose calls are being made, if there is one.
    pub fn tool_bytes(&self) -> Option<usize> {
        self.open.as_ref().map(|open| open.tool_bytes)
    }

    /// The text of the model's turns since its task, for which a summary may stand, and then `more`.
    pub fn text(&self, more: &str) -> String {
        let turns =
            self.view.messages.iter().enumerate().skip(self.view.task).filter_map(
                |(position, message)| match message {
                    Message::Assistant(turn) if self.view.summary == Some(position) => {
                        Some(Summary::without_note(&turn.text))
                    }
                    Message::Assistant(turn) if self.useless.binary_search(&position).is_err() => {
                        Some(turn.text.as_str())
                    }
                    _ => None,
                },
            );
        let mut texts: Vec<_> = turns.collect();
        if self.closing == Closing::Given && texts.iter().map(|text| text.len()).sum::<usize>() > BESIDE_CLOSING_ANSWER
        {
            texts.clear();
        }
        texts.extend([self.last_text(), more]);
        texts.retain(|text| !text.is_empty());
        texts.join("\n\n")
    }

    fn last_text(&self) -> &str {
        if let Some(Ending::Answer(answer)) = &self.ending { answer } else { &self.last_words }
    }

    /// Whether the call has been asked for, and has no result.
    pub fn owes(&self, key: CallKey) -> bool {
        let result = self.open.as_ref().and_then(|open| open.results.get(key.index as usize));
        key.turn == self.turn && matches!(result, Some(None))
    }

    /// The call `key`, while it has no result.
    pub fn call(&self, key: CallKey) -> Option<&ToolCall> {
        self.open.as_ref().filter(|_| self.owes(key))?.calls.get(key.index as usize)
    }

    /// Whether it takes no more turns.
    pub fn has_ending(&self) -> bool {
        self.ending.is_some()
    }

    /// Whether a message is to join the transcript at the next turn.
    pub fn has_message(&self) -> bool {
        !self.told.is_empty()
    }

    /// Whether such a message withdraws the calls that have not begun.
    pub(super) fn withdraws_calls(&self) -> bool {
        self.told.iter().any(|message| message.withdraws)
    }

    pub(super) fn await_approval(&mut self, key: CallKey) {
        self.open.iter_mut().for_each(|open| _ = open.unapproved.insert(key.index));
    }

    pub(super) fn tell(&mut self, message: UserMessage) {
        self.told.push(message);
    }

    /// The messages that the model has not read, the oldest first.
    pub(super) fn take_unread(&mut self) -> impl Iterator<Item = UserMessage> {
        self.unread.drain(..).chain(self.told.drain(..))
    }

    fn hear(&mut self) {
        for message in self.told.drain(..) {
            self.view.told.push(Message::user(&message.text));
            self.view.push(Message::user(&message.text));
            self.unread.push(message);
        }
    }

    /// Forgets the provider's count, since a resumed session may have another model.
    pub(super) fn recount(&mut self) {
        self.view.recount();
    }

    /// Keeps each message as it first was, for [`into_record`](Self::into_record).
    pub(super) fn keep_record(&mut self) {
        self.view.keep_record();
    }

    /// The session's [conversation](Self::into_conversation), with each message whole if the record was kept.
    pub fn into_record(self) -> Vec<Message> {
        self.into_messages(true)
    }

    /// All that was said, as the model last saw it. It is valid once a user's message follows it.
    pub fn into_conversation(self) -> Vec<Message> {
        self.into_messages(false)
    }

    fn into_messages(mut self, whole: bool) -> Vec<Message> {
        if let Some(open) = self.open.take() {
            self.close(open);
        }
        let last = self.last_text().to_owned();
        let mut messages = self.view.into_messages(whole);
        messages.extend((!last.trim().is_empty()).then(|| Message::assistant(last)));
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
            Entry::Replied { turn, .. }
            | Entry::Corrected { turn, .. }
            | Entry::Compacted { turn, .. }
            | Entry::Heard(turn)
                if !self.expects(turn) =>
            {
                false
            }
            Entry::Replied { reply, counted, cut_to, objection, running, limited_by, .. } => {
                self.cut(cut_to);
                counted.into_iter().for_each(|tokens| self.view.counted(tokens));
                self.replied(reply, objection, running, limited_by);
                true
            }
            Entry::Corrected { said, flaw, cut_to, .. } => {
                self.cut(cut_to);
                self.correct(said, flaw);
                true
            }
            Entry::Heard(_) => {
                self.hear();
                true
            }
            Entry::Started { key, .. } => {
                self.open.iter_mut().for_each(|open| _ = open.unapproved.remove(&key.index));
                false
            }
            Entry::Returned(key, result) => {
                let owed = self.owes(key);
                let Some(open) = self.open.as_mut().filter(|_| owed) else { return false };
                open.tool_bytes += if result.is_delegation { 0 } else { result.content.len() };
                open.results[key.index as usize] = Some(result);
                open.missing -= 1;
                self.open.take_if(|open| open.missing == 0).map(|open| self.close(open)).is_some()
            }
            Entry::SetAside { whole, freed, .. } => {
                self.open.iter_mut().for_each(|open| open.tool_bytes += whole.map_or(0, |_| freed as usize));
                false
            }
            Entry::Compacted { edit, .. } if !self.view.takes(&edit) => false,
            Entry::Compacted { edit, window, .. } => {
                self.view.size.window = window.or(self.view.size.window);
                self.compact(edit);
                true
            }
            Entry::SummaryFailed => {
                let size = &mut self.view.size;
                (size.failed_summaries, size.failed_at) = (size.failed_summaries.saturating_add(1), size.bytes);
                false
            }
            Entry::Halted(ending) => self.halt(ending, Closing::None),
            Entry::Closing(ending) if self.has_just_answered() => self.halt(ending, Closing::None),
            Entry::Closing(ending) => self.halt(ending, Closing::Due),
            Entry::Closed(ending, account) => {
                let has_step = self.halt(ending, Closing::Given);
                if has_step {
                    self.last_words = account;
                    self.unread.clear();
                }
                has_step
            }
        }
    }

    fn expects(&self, turn: u32) -> bool {
        turn == self.turn && self.open.is_none() && self.ending.is_none()
    }

    fn cut(&mut self, cut_to: Option<usize>) {
        cut_to.into_iter().for_each(|cap| self.view.cut_results(cap));
    }

    /// Whether the last reply was an answer that was sent back, so that a closing answer would add nothing.
    fn has_just_answered(&self) -> bool {
        let [earlier @ .., Message::Assistant(_), Message::User(_)] = self.view.messages.as_slice() else {
            return false;
        };
        let position = Some(earlier.len());
        earlier.len() > self.view.task && position != self.view.summary && position != self.useless.last().copied()
    }

    /// The first ending stands. One that comes while the model is asked for a closing answer ends the asking.
    fn halt(&mut self, ending: Ending, closing: Closing) -> bool {
        let is_first = self.ending.is_none();
        self.ending.get_or_insert(ending);
        let has_step = self.open.is_none() && (is_first || (self.closing == Closing::Due && closing != Closing::Due));
        if is_first || has_step {
            self.closing = closing;
        }
        has_step
    }

    fn compact(&mut self, edit: Edit) {
        if let Edit::Summarised(Summary { replaced, by, .. }) = &edit {
            let moved = |position: usize| Some(position.checked_sub(*replaced)? + by.len());
            self.calling = self.calling.map(|position| moved(position?));
            self.useless = self.useless.iter().filter_map(|&position| moved(position)).collect();
        }
        self.view.compact(edit);
    }

    fn correct(&mut self, said: String, Flaw { advice, error }: Flaw) {
        if self.corrections == CORRECTIONS {
            self.ending = Some(Ending::error(error));
        } else {
            self.corrections += 1;
            self.useless.push(self.view.messages.len());
            self.send_back(Reply::text(said).turn, advice);
        }
    }

    fn replied(&mut self, reply: Reply, objection: Option<String>, running: usize, limited_by: Option<String>) {
        let Reply { mut turn, finish, .. } = reply;
        self.corrections = 0;
        self.unread.clear();
        let ending = match (finish, objection) {
            (Finish::Complete, _) if !turn.calls.is_empty() => return self.open(turn),
            (Finish::Complete, _) if turn.text.trim().is_empty() => Ending::error("the model gave an empty answer"),
            (Finish::Complete, _) if self.has_message() => {
                self.view.push(Message::Assistant(turn));
                self.turn += 1;
                return self.hear();
            }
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
        self.view.push(Message::Assistant(answer));
        self.view.push(Message::User(why));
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
        self.calling = [Some(self.view.messages.len()), self.calling[0], self.calling[1]];
        let (calls, results) = (turn.calls.clone(), vec![None; missing]);
        self.open = Some(OpenTurn { calls, results, missing, tool_bytes: 0, unapproved: BTreeSet::new() });
        self.view.push(Message::Assistant(turn));
    }

    /// The results enter the transcript together, in call order.
    fn close(&mut self, open: OpenTurn) {
        for ((call, result), position) in open.calls.iter().zip(open.results).zip(0..) {
            let mut result = result.unwrap_or_else(|| match open.unapproved.contains(&position) {
                true => ToolResult::error("the session stopped while this call waited for approval; it did not run"),
                false => ToolResult::error("the session stopped before this call returned; it may have taken effect"),
            });
            result.call_id.clone_from(&call.id);
            self.view.push(Message::Tool(result));
        }
        self.turn += 1;
    }
}
