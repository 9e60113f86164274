//! What a worker has yet to get across to the owner of its job. No I/O and no clock.

use std::collections::{BTreeMap, VecDeque};

use depute_messages::remote::{Answer, Note, Question, Up};
use tokio::sync::oneshot::Sender;

/// A frame takes notes until it has about so many bytes.
const FRAME_BYTES: usize = 256 * 1024;

/// The notes that are not acknowledged, and the questions that are not answered, each with whoever waits for it.
#[derive(Default)]
pub(super) struct Outbox {
    /// How many notes are acknowledged, and so come before `notes`.
    pub(super) acknowledged: u64,
    notes: VecDeque<Note>,
    /// How many notes have been sent, now and at the last beat.
    sent: u64,
    sent_by_last_beat: u64,
    pub(super) questions: BTreeMap<u64, (Question, Sender<Answer>)>,
    /// How many questions there have been, and how many of those have been sent.
    asked: u64,
    asked_sent: u64,
    pub(super) wants_reply: bool,
}

fn size(note: &Note) -> usize {
    match note {
        Note::Record(json) | Note::Done(json) | Note::Event { kind: json, .. } => json.len() + 64,
        Note::Withdrawn(_) => 16,
    }
}

impl Outbox {
    /// How many notes there have been.
    pub(super) fn told(&self) -> u64 {
        self.acknowledged + self.notes.len() as u64
    }

    pub(super) fn tell(&mut self, note: Note) {
        self.notes.push_back(note);
    }

    pub(super) fn ask(&mut self, question: Question, waiter: Sender<Answer>) -> u64 {
        self.questions.insert(self.asked, (question, waiter));
        self.asked += 1;
        self.asked - 1
    }

    pub(super) fn acknowledge(&mut self, count: u64) {
        let count = count.clamp(self.acknowledged, self.told());
        self.notes.drain(..(count - self.acknowledged) as usize);
        (self.acknowledged, self.sent) = (count, self.sent.max(count));
    }

    /// Takes it that the open questions were lost, and any note that a whole beat has not acknowledged.
    pub(super) fn beat(&mut self) {
        let was_lost = self.acknowledged < self.sent_by_last_beat;
        self.sent_by_last_beat = self.sent;
        self.sent = if was_lost { self.acknowledged } else { self.sent };
        (self.asked_sent, self.wants_reply) = (0, true);
    }

    /// The next frame to send. A question follows all the notes before it, so that a bill precedes the next hold.
    pub(super) fn next(&mut self) -> Option<Up> {
        let mut up = Up { acknowledged: self.acknowledged, first: self.sent, ..Up::default() };
        let mut bytes = 0;
        for note in self.notes.range((self.sent - self.acknowledged) as usize..) {
            if bytes > 0 && bytes + size(note) > FRAME_BYTES {
                break;
            }
            bytes += size(note);
            up.notes.push(note.clone());
        }
        self.sent += up.notes.len() as u64;
        if self.sent == self.told() {
            let unsent = self.questions.range(std::mem::replace(&mut self.asked_sent, self.asked)..);
            up.questions = unsent.map(|(&number, (question, _))| (number, question.clone())).collect();
            up.wants_reply = std::mem::take(&mut self.wants_reply);
        }
        (up.wants_reply || !up.notes.is_empty() || !up.questions.is_empty()).then_some(up)
    }

    /// Every note that is not acknowledged.
    pub(super) fn rest(&self) -> Up {
        let notes = self.notes.iter().cloned().collect();
        Up { acknowledged: self.acknowledged, first: self.acknowledged, notes, ..Up::default() }
    }
}
