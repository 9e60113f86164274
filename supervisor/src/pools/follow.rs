//! The owner's side of a job that has its one worker: take in its notes, answer its questions, and notice its silence.

use std::error::Error;
use std::future::pending;
use std::time::Duration;

use depute_actors::state::{Fact, Record, Relayed, Transaction};
use depute_messages::Stop;
use depute_messages::output::{Output, Status};
use depute_messages::remote::{Answer, Down, Frame, Heard, Inbox, JobId, Note, Side, Transport, Up};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until, timeout};

use super::beat;
use super::intake::Intake;
use super::questions::{Decided, Questions};
use super::relay::Relay;
use crate::tree::node::Node;

/// What may be said once the journal has caught up: so many notes acknowledged, and perhaps an answer.
type Stored = (u64, Option<(u64, Answer)>);

pub(super) struct Owner<'a, 'm> {
    node: &'a Node,
    transport: &'a dyn Transport,
    job: JobId,
    intake: &'m mut Intake<'a>,
    so_far: Relayed,
    questions: Questions<'a>,
    relay: Relay,
    storing: FuturesOrdered<BoxFuture<'a, Stored>>,
    /// The next reply.
    down: Down,
    /// When the worker was last heard from.
    renewed: Instant,
    /// What the worker did that makes no sense. It is told to stop, and then waited out.
    fault: Option<String>,
    /// Whether the worker has been told to set the job aside, since the run is about to wait.
    is_recalling: bool,
    /// Whether it has done so.
    is_recalled: bool,
}

impl<'a, 'm> Owner<'a, 'm> {
    pub(super) fn new(
        node: &'a Node,
        transport: &'a dyn Transport,
        job: JobId,
        intake: &'m mut Intake<'a>,
        so_far: Relayed,
    ) -> Self {
        let (questions, relay, storing, fault) = Default::default();
        let down = Down { worker: so_far.worker, acknowledged: so_far.heard, ..Down::default() };
        Self {
            node,
            transport,
            job,
            intake,
            so_far,
            questions,
            relay,
            storing,
            down,
            renewed: Instant::now(),
            fault,
            is_recalling: false,
            is_recalled: false,
        }
    }

    /// The job's `Output`, or what became of its worker. A resumed owner has no `first` words.
    pub(super) async fn follow(mut self, first: Option<Up>, mut inbox: Inbox) -> Result<Output, String> {
        let (context, worker_timeout, mut is_told_to_stop) = (&self.node.context, self.so_far.worker_timeout, false);
        // After so long a silence, or at once after a resume, the worker may have left its ending.
        let (silence, mut looked) = (beat(worker_timeout) * 3, first.as_ref().map(|_| self.renewed));
        let mut has_news = first.is_some_and(|up| self.receive(up));
        loop {
            if has_news {
                self.reply().await;
            }
            if self.is_recalled && self.storing.is_empty() {
                return pending().await;
            }
            if let Some(output) =
                self.so_far.output.take_if(|_| self.storing.is_empty() || context.is_stopping_or_late())
            {
                return Ok(*output);
            }
            let next_look = looked.map_or(self.renewed, |looked| looked.max(self.renewed) + silence);
            has_news = tokio::select! {
                biased;
                () = context.stopped(), if !is_told_to_stop => {
                    is_told_to_stop = true;
                    self.questions.stop();
                    true
                }
                () = context.run.pausing.recall(), if !self.is_recalling && !is_told_to_stop => {
                    self.is_recalling = true;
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
                () = sleep_until(next_look.min(self.renewed + worker_timeout)), if self.so_far.output.is_none() => {
                    self.look(silence).await?;
                    looked = Some(Instant::now());
                    false
                }
            };
        }
    }

    /// Takes in what the worker has left, or gives it up if it has been silent for `worker_timeout`.
    async fn look(&mut self, patience: Duration) -> Result<(), String> {
        let (worker_timeout, silent) = (self.so_far.worker_timeout, self.renewed.elapsed());
        if let Ok(Some(Frame::Up(up))) = timeout(patience, self.transport.collect(self.job)).await {
            self.receive(up);
        }
        if silent < worker_timeout || self.so_far.output.is_some() {
            return Ok(());
        }
        let silence = || format!("died or lost touch, and has not been heard from for {worker_timeout:?}");
        Err(self.fault.take().unwrap_or_else(silence))
    }

    async fn reply(&mut self) {
        let context = &self.node.context;
        if context.caller.is_set_aside() {
            return;
        }
        let stop = context.is_stopping_or_late().then(|| context.caller.stop_cause().unwrap_or(Stop::Deadline));
        let stop =
            stop.or(self.fault.as_ref().map(|_| Stop::Orphaned)).or(self.is_recalling.then_some(Stop::Suspended));
        // After a stop an acknowledgement starts nothing, so the last need not wait for the journal.
        let is_last = stop.is_some() && self.so_far.output.is_some();
        let acknowledged = if is_last { self.so_far.heard } else { self.down.acknowledged };
        let down = Down { stop, acknowledged, answers: std::mem::take(&mut self.down.answers), ..self.down };
        // What is lost here, the worker asks for again.
        let _ =
            timeout(beat(self.so_far.worker_timeout), self.transport.send(self.job, Side::Owner, Frame::Down(down)))
                .await;
    }

    /// Takes in a frame, and returns whether to reply now.
    fn receive(&mut self, up: Up) -> bool {
        if up.worker != self.so_far.worker || self.fault.is_some() || self.so_far.output.is_some() || self.is_recalled {
            return true;
        }
        // An earlier owner acknowledged some that needed no record.
        self.so_far.heard = self.so_far.heard.max(up.acknowledged);
        // One that follows a gap renews nothing, or a note that can never get through would hold the job for good.
        let Some(known) = self.so_far.heard.checked_sub(up.first) else { return true };
        (self.renewed, self.down.stamp) = (Instant::now(), self.down.stamp.max(up.stamp));
        let is_beat = up.notes.is_empty() && up.questions.is_empty();
        let mut state = self.node.run.state();
        let taken = up.notes.into_iter().skip(known as usize).try_for_each(|note| self.take(&mut state, note));
        let is_new = self.commit(state);
        if let Err(why) = taken {
            self.blame(format!("sent what this depute cannot read: {why}"));
            return self.acknowledge(is_new, None);
        }
        for (number, question) in
            up.questions.into_iter().filter(|_| !self.node.context.is_stopping_or_late() && !self.is_recalling)
        {
            self.down.answers.extend(self.questions.ask(self.node, number, question).map(|answer| (number, answer)));
        }
        let is_wanted = up.wants_reply || self.so_far.output.is_some() || !self.down.answers.is_empty();
        (self.acknowledge(is_new, None) && is_wanted) || is_beat
    }

    fn take(&mut self, state: &mut Transaction<'_>, note: Note) -> Result<(), Box<dyn Error>> {
        match note {
            Note::Record(json) => {
                Record::parse(&json).and_then(|record| self.intake.add(state, record.of, record.fact))?
            }
            Note::Withdrawn(number) => {
                self.questions.withdraw(number);
                self.intake.take_back(state, number)?;
            }
            Note::Event { below, sequence, cause, kind } => {
                self.relay.publish(self.node, below, sequence, cause, &kind);
            }
            Note::Done(json) => match serde_json::from_str::<Box<Output>>(&json)? {
                output if self.is_recalling && output.status == Status::Cancelled => self.is_recalled = true,
                output => self.so_far.output = Some(output),
            },
        }
        self.so_far.heard = self.so_far.heard.saturating_add(1);
        Ok(())
    }

    /// Stores the facts of `state` and the count of notes received, all or none of them. Returns whether the
    /// journal has anything new.
    fn commit(&mut self, mut state: Transaction<'_>) -> bool {
        let is_first = state.sessions[self.node.context.index].progress().relayed.is_none();
        if self.is_recalled {
            state.record(self.job.session, Fact::Recalled);
        } else if state.has_records() || self.so_far.output.is_some() || is_first {
            state.record(self.job.session, Fact::Relayed(self.so_far.clone()));
        }
        let is_new = state.has_records();
        drop(state);
        self.intake.billed.clear();
        is_new
    }

    fn blame(&mut self, fault: String) {
        self.questions.stop();
        self.fault = Some(fault);
    }

    fn decided(&mut self, Decided { number, answer, hold }: Decided<'a>) -> bool {
        let Some((session, hold)) = hold else { return self.stored(0, Some((number, answer))) };
        let mut state = self.node.run.state();
        let granted = self.intake.grant(&mut state, number, session, hold);
        let is_new = self.commit(state);
        if granted.is_err() {
            self.blame("asked for a hold for a session that it never started".to_owned());
            return true;
        }
        self.acknowledge(is_new, Some((number, answer)))
    }

    /// Acknowledges all that was heard, and gives `answer`, once the journal has it. Returns whether that is now.
    fn acknowledge(&mut self, is_new: bool, answer: Option<(u64, Answer)>) -> bool {
        let heard = self.so_far.heard;
        let stored = match self.node.context.run.recorder.sink.as_ref().filter(|_| is_new) {
            Some(journal) => journal.stored(),
            None if self.storing.is_empty() => return self.stored(heard, answer),
            None => std::future::ready(()).boxed(),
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
