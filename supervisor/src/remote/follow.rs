//! The owner's side of a job that has its one worker: take in its notes, answer its questions, and notice its silence.

use std::error::Error;
use std::future::ready;
use std::time::Duration;

use depute_actors::journal::{Record, Relayed};
use depute_messages::Stop;
use depute_messages::output::Output;
use depute_messages::remote::{Answer, Down, Frame, Heard, Inbox, JobId, Note, Side, Transport, Up};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until, timeout};

use super::beat;
use super::mirror::Mirror;
use super::questions::{Decided, Questions};
use super::relay::Relay;
use crate::node::Context;

/// What may be said once the journal has caught up: so many notes acknowledged, and perhaps an answer.
type Stored = (u64, Option<(u64, Answer)>);

pub(super) struct Owner<'a, 'm> {
    node: &'a Context,
    transport: &'a dyn Transport,
    job: JobId,
    mirror: &'m mut Mirror<'a>,
    so_far: Relayed,
    questions: Questions<'a>,
    relay: Relay,
    storing: FuturesOrdered<BoxFuture<'a, Stored>>,
    /// The next reply.
    down: Down,
    /// When the worker's lease was last renewed.
    renewed: Instant,
    /// What the worker did that makes no sense. It is told to stop, and then waited out.
    fault: Option<String>,
}

impl<'a, 'm> Owner<'a, 'm> {
    pub(super) fn new(
        node: &'a Context,
        transport: &'a dyn Transport,
        job: JobId,
        mirror: &'m mut Mirror<'a>,
        so_far: Relayed,
    ) -> Self {
        let (questions, relay, storing, fault) = Default::default();
        let down = Down { worker: so_far.worker, acknowledged: so_far.heard, ..Down::default() };
        Self { node, transport, job, mirror, so_far, questions, relay, storing, down, renewed: Instant::now(), fault }
    }

    /// The job's `Output`, or what became of its worker. A resumed owner has no `first` words.
    pub(super) async fn follow(mut self, first: Option<Up>, mut inbox: Inbox) -> Result<Output, String> {
        let (desk, lease, mut is_told_to_stop) = (&self.node.desk, self.so_far.lease, false);
        // After so long a silence, or at once after a resume, the worker may have left its ending.
        let (silence, mut looked) = (beat(lease) * 3, first.as_ref().map(|_| self.renewed));
        let mut has_news = first.is_some_and(|up| self.receive(up));
        loop {
            if has_news {
                self.reply().await;
            }
            if let Some(output) = self.so_far.output.take_if(|_| self.storing.is_empty() || desk.is_stopping()) {
                return Ok(*output);
            }
            let next_look = looked.map_or(self.renewed, |looked| looked.max(self.renewed) + silence);
            has_news = tokio::select! {
                biased;
                () = desk.stopped(), if !is_told_to_stop => {
                    is_told_to_stop = true;
                    self.questions.stop();
                    true
                }
                Some((heard, answer)) = self.storing.next() => self.stored(heard, answer),
                Some(decided) = self.questions.decided() => self.decided(decided),
                Some(heard) = inbox.next() => match heard {
                    Heard::Frame(Frame::Up(up)) => self.receive(up),
                    // Any other worker learns from the reply that the job is not its own.
                    heard => matches!(heard, Heard::Frame(_)),
                },
                () = sleep_until(next_look.min(self.renewed + lease)), if self.so_far.output.is_none() => {
                    self.look(silence).await?;
                    looked = Some(Instant::now());
                    false
                }
            };
        }
    }

    /// Takes in what the worker has left, or gives it up if its lease has lapsed.
    async fn look(&mut self, patience: Duration) -> Result<(), String> {
        let (lease, silent) = (self.so_far.lease, self.renewed.elapsed());
        if let Ok(Some(Frame::Up(up))) = timeout(patience, self.transport.collect(self.job)).await {
            self.receive(up);
        }
        if silent < lease || self.so_far.output.is_some() {
            return Ok(());
        }
        Err(self
            .fault
            .take()
            .unwrap_or_else(|| format!("died or lost touch, and has not been heard from for {lease:?}")))
    }

    async fn reply(&mut self) {
        let desk = &self.node.desk;
        if desk.caller.is_set_aside() {
            return;
        }
        let stop = desk.is_stopping().then(|| desk.caller.stop_cause().unwrap_or(Stop::Deadline));
        let stop = stop.or(self.fault.as_ref().map(|_| Stop::Orphaned));
        // After a stop an acknowledgement starts nothing, so the last need not wait for the journal.
        let is_last = stop.is_some() && self.so_far.output.is_some();
        let acknowledged = if is_last { self.so_far.heard } else { self.down.acknowledged };
        let down = Down { stop, acknowledged, answers: std::mem::take(&mut self.down.answers), ..self.down };
        // What is lost here, the worker asks for again.
        let _ = timeout(beat(self.so_far.lease), self.transport.send(self.job, Side::Owner, Frame::Down(down))).await;
    }

    /// Takes in a frame, and returns whether to reply now.
    fn receive(&mut self, up: Up) -> bool {
        if up.worker != self.so_far.worker || self.fault.is_some() || self.so_far.output.is_some() {
            return true;
        }
        // An earlier owner acknowledged some that needed no record.
        self.so_far.heard = self.so_far.heard.max(up.acknowledged);
        // One that follows a gap renews nothing, or a note that can never get through would hold the job for good.
        let Some(known) = self.so_far.heard.checked_sub(up.first) else { return true };
        (self.renewed, self.down.stamp) = (Instant::now(), self.down.stamp.max(up.stamp));
        let is_beat = up.notes.is_empty() && up.questions.is_empty();
        for note in up.notes.into_iter().skip(known as usize) {
            if let Err(why) = self.take(note) {
                self.blame(format!("sent what this depute cannot read: {why}"));
                return self.store(None);
            }
            self.so_far.heard = self.so_far.heard.saturating_add(1);
        }
        for (number, question) in up.questions.into_iter().filter(|_| !self.node.desk.is_stopping()) {
            self.down.answers.extend(self.questions.ask(self.node, number, question).map(|answer| (number, answer)));
        }
        let is_wanted = up.wants_reply || self.so_far.output.is_some() || !self.down.answers.is_empty();
        (self.store(None) && is_wanted) || is_beat
    }

    fn take(&mut self, note: Note) -> Result<(), Box<dyn Error>> {
        match note {
            Note::Record(json) => Record::parse(&json).and_then(|record| self.mirror.add(record.of, record.fact))?,
            Note::Withdrawn(number) => {
                self.questions.withdraw(number);
                self.mirror.take_back(number)?;
            }
            Note::Event { below, sequence, cause, kind } => {
                self.relay.publish(&self.node.desk, below, sequence, cause, &kind);
            }
            Note::Done(json) => self.so_far.output = Some(serde_json::from_str(&json)?),
        }
        Ok(())
    }

    fn blame(&mut self, fault: String) {
        self.questions.stop();
        self.fault = Some(fault);
    }

    fn decided(&mut self, Decided { number, answer, lease }: Decided<'a>) -> bool {
        let Some((session, lease)) = lease else { return self.stored(0, Some((number, answer))) };
        if self.mirror.lend(number, session, lease).is_err() {
            self.blame("asked for a lease for a session that it never started".to_owned());
            return true;
        }
        self.store(Some((number, answer)))
    }

    /// Acknowledges all that was heard, and gives `answer`, once the journal has it. Returns whether that is now.
    fn store(&mut self, answer: Option<(u64, Answer)>) -> bool {
        let (heard, is_new) = (self.so_far.heard, self.mirror.record(&self.so_far));
        let stored = match self.node.desk.run.journal.as_ref().filter(|_| is_new) {
            Some(journal) => journal.stored(),
            None if self.storing.is_empty() => return self.stored(heard, answer),
            None => ready(()).boxed(),
        };
        self.storing.push_back(stored.map(move |()| (heard, answer)).boxed());
        false
    }

    fn stored(&mut self, heard: u64, answer: Option<(u64, Answer)>) -> bool {
        self.down.acknowledged = self.down.acknowledged.max(heard);
        self.down.answers.extend(answer.filter(|(number, answer)| self.questions.answer(*number, answer)));
        true
    }
}
