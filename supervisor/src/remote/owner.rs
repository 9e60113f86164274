//! The flight of a node whose child runs in a pool: it queues the job, and then follows it to its end.

use std::pin::pin;
use std::sync::Arc;

use depute_actors::history::{Ending, Keepsake};
use depute_actors::journal::Record;
use depute_actors::{Flight, Node};
use depute_messages::chat::Message;
use depute_messages::output::{Output, Status};
use depute_messages::remote::{Answer, Down, Frame, Heard, Inbox, JobId, Note, Side, Up};
use depute_messages::{Name, Stop};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::mirror::Mirror;
use super::questions::{Decided, Questions};
use super::relay::Relay;
use super::{Pools, beat, queueing};
use crate::node::Context;

/// What a node is to have done in a pool.
pub(crate) struct Errand {
    pub(crate) pool: Name,
    pub(crate) opening: Vec<Message>,
    pub(crate) turns: Option<u32>,
    pub(crate) keepsake: Option<Keepsake>,
}

pub(crate) fn launch(node: &Arc<Context>, errand: Errand) {
    let Some(node) = Flight::new(node) else { return };
    tokio::spawn(async move {
        let (desk, settings) = (&node.desk, &node.run.runtime);
        let Some(pools) = &settings.pools else { return node.ended(Ending::error("the runtime has no pools")) };
        let mut mirror = Mirror::new(&node, &errand.opening);
        // A run that is set aside leaves the job running, for its next owner.
        let abandoned = async {
            desk.stopped().await;
            if !desk.caller.is_set_aside() {
                sleep(pools.lease.saturating_add(settings.restart.grace)).await;
            }
        };
        let outcome = tokio::select! {
            biased;
            () = abandoned => None,
            outcome = own(&node, pools, &errand, &mut mirror) => outcome,
        };
        let ending = outcome.map(|outcome| match outcome {
            Ok(output) if output.status == Status::Success => Ending::Answer(output.result),
            Ok(output) => {
                mirror.text = Some(output.result);
                Ending::Short(output.status, output.error)
            }
            Err(why) => Ending::error(why),
        });
        mirror.merge(errand.keepsake);
        // Whoever is stopping the node says why, and that is the ending.
        if let Some(ending) = ending.filter(|_| !desk.caller.is_stopping()) {
            node.ended(ending);
        }
    });
}

/// The job's `Output`, or why there is none. Nothing if the node stopped while the job was in the queue.
async fn own<'a>(
    node: &'a Context,
    pools: &'a Pools,
    errand: &Errand,
    mirror: &mut Mirror<'a>,
) -> Option<Result<Output, String>> {
    let (desk, relayed) = (&node.desk, node.past().and_then(|(_, past)| past.relayed.as_ref()));
    if let Some(output) = relayed.and_then(|relayed| relayed.output.clone()) {
        return Some(Ok(*output));
    }
    let job = JobId { run: desk.caller.run(), session: desk.caller.session() };
    let mut inbox = match timeout(pools.lease, pools.transport.listen(job, Side::Owner)).await {
        Ok(Ok(inbox)) => inbox,
        Ok(Err(error)) => return Some(Err(format!("the pool `{}` is out of reach: {error}", errand.pool))),
        Err(_) => return Some(Err(format!("the pool `{}` is out of reach", errand.pool))),
    };
    let (first, worker, heard) = match relayed {
        Some(relayed) => (None, relayed.worker, relayed.heard),
        None => match desk.unless_stopped(pin!(queueing::first_words(node, pools, errand, job, &mut inbox))).await? {
            Ok(up) => (Some(up.clone()), up.worker, 0),
            Err(why) => return Some(Err(why)),
        },
    };
    let (questions, relay, storing) = Default::default();
    let down = Down { worker, acknowledged: heard, ..Down::default() };
    let owner = Owner { node, pools, job, mirror, questions, relay, storing, heard, down, output: None };
    Some(owner.follow(first, inbox).await.map_err(|why| format!("its worker in the pool `{}` {why}", errand.pool)))
}

/// What may be said once the journal has caught up: so many notes acknowledged, and perhaps an answer.
type Stored = (u64, Option<(u64, Answer)>);

/// The owner of a job that has its one worker.
struct Owner<'a, 'm> {
    node: &'a Context,
    pools: &'a Pools,
    job: JobId,
    mirror: &'m mut Mirror<'a>,
    questions: Questions<'a>,
    relay: Relay,
    storing: FuturesOrdered<BoxFuture<'a, Stored>>,
    /// How many notes have been taken in.
    heard: u64,
    /// The next reply.
    down: Down,
    output: Option<Output>,
}

impl<'a> Owner<'a, '_> {
    async fn follow(mut self, first: Option<Up>, mut inbox: Inbox) -> Result<Output, String> {
        let (desk, Pools { transport, lease }) = (&self.node.desk, self.pools);
        let (mut last_word, mut is_told_to_stop) = (Instant::now(), false);
        // A resumed owner looks at once for what the worker may have left.
        let mut next_look = last_word + if first.is_some() { beat(*lease) * 3 } else { Default::default() };
        let mut has_news = first.map(|up| self.receive(up)).transpose()?.unwrap_or(false);
        loop {
            if has_news {
                self.reply().await;
            }
            if let Some(output) = self.output.take_if(|_| self.storing.is_empty() || desk.is_stopping()) {
                return Ok(output);
            }
            has_news = tokio::select! {
                biased;
                () = desk.stopped(), if !is_told_to_stop => {
                    is_told_to_stop = true;
                    self.questions.stop();
                    true
                }
                Some((heard, answer)) = self.storing.next() => self.stored(heard, answer),
                Some(decided) = self.questions.decided() => self.decided(decided)?,
                Some(heard) = inbox.next() => match heard {
                    Heard::Frame(Frame::Up(up)) if up.worker == self.down.worker => {
                        (last_word, next_look) = (Instant::now(), Instant::now() + beat(*lease) * 3);
                        self.receive(up)?
                    }
                    // Any other worker learns from the reply that the job is not its own.
                    heard => matches!(heard, Heard::Frame(_)),
                },
                () = sleep_until(next_look), if self.output.is_none() => {
                    let has_lapsed = last_word.elapsed() >= *lease;
                    match timeout(beat(*lease) * 3, transport.collect(self.job)).await {
                        Ok(Some(Frame::Up(up))) if up.worker == self.down.worker => _ = self.receive(up)?,
                        _ => {}
                    }
                    if has_lapsed && self.output.is_none() {
                        return Err(format!("died or lost touch, and has not been heard from for {lease:?}"));
                    }
                    next_look = (Instant::now() + beat(*lease) * 3).min(last_word + *lease);
                    false
                }
            };
        }
    }

    async fn reply(&mut self) {
        let (desk, Pools { transport, lease }) = (&self.node.desk, self.pools);
        if desk.caller.is_set_aside() {
            return;
        }
        let stop = desk.is_stopping().then(|| desk.caller.stop_cause().unwrap_or(Stop::Deadline));
        // After a stop an acknowledgement starts nothing, so it need not wait for the journal.
        let acknowledged = if stop.is_some() && self.output.is_some() { self.heard } else { self.down.acknowledged };
        let down = Down { stop, acknowledged, answers: std::mem::take(&mut self.down.answers), ..self.down };
        // What is lost here, the worker asks for again.
        let _ = timeout(beat(*lease), transport.send(self.job, Side::Owner, Frame::Down(down))).await;
    }

    /// Takes in a frame of the worker's, and returns whether to reply now.
    fn receive(&mut self, up: Up) -> Result<bool, String> {
        // An earlier owner acknowledged some that needed no record.
        self.heard = self.heard.max(up.acknowledged);
        let is_beat = up.notes.is_empty() && up.questions.is_empty();
        self.down.stamp = self.down.stamp.max(up.stamp);
        let Some(known) = self.heard.checked_sub(up.first).filter(|_| self.output.is_none()) else { return Ok(true) };
        for note in up.notes.into_iter().skip(known as usize) {
            self.take(note).map_err(|why| format!("sent what this depute cannot read: {why}"))?;
            self.heard += 1;
        }
        for (number, question) in up.questions.into_iter().filter(|_| !self.node.desk.is_stopping()) {
            self.down.answers.extend(self.questions.ask(self.node, number, question).map(|answer| (number, answer)));
        }
        Ok(self.store(None) || is_beat)
    }

    fn take(&mut self, note: Note) -> Result<(), Box<dyn std::error::Error>> {
        match note {
            Note::Record(json) => Record::parse(&json).and_then(|record| self.mirror.add(record.of, record.fact))?,
            Note::Withdrawn(number) => {
                self.questions.withdraw(number);
                self.mirror.take_back(number)?;
            }
            Note::Event { below, sequence, cause, kind } => {
                self.relay.publish(&self.node.desk, below, sequence, cause, &kind);
            }
            Note::Done(json) => self.output = Some(serde_json::from_str(&json)?),
        }
        Ok(())
    }

    fn decided(&mut self, Decided { number, answer, lease }: Decided<'a>) -> Result<bool, String> {
        let Some((session, lease)) = lease else { return Ok(self.stored(0, Some((number, answer)))) };
        self.mirror
            .lend(number, session, lease)
            .map_err(|_| "asked for a lease for a session that it never started")?;
        Ok(self.store(Some((number, answer))))
    }

    /// Acknowledges all that was heard, and gives `answer`, once the journal has it. Returns whether that is now.
    fn store(&mut self, answer: Option<(u64, Answer)>) -> bool {
        let (heard, journal) = (self.heard, self.node.desk.run.journal.as_ref());
        let is_new = self.mirror.record(self.down.worker, heard, self.output.as_ref());
        let stored = match journal.filter(|_| is_new) {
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
