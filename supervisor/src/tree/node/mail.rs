//! Brings answers and messages into a running run, and wakes whoever waits for them.

use std::sync::atomic::Ordering::SeqCst;

use depute_actors::node::Pausing;
use depute_actors::state::Fact;
use depute_messages::event::{Event, EventKind};
use depute_messages::inbox::{InboxError, ItemId, Mail, UserMessage};

use super::{Body, Node};
use crate::tree::cache::Reuse;

impl Node {
    /// Takes in the mail that the store has for the run, and returns its ids.
    pub(crate) async fn collect_mail(&self) -> Vec<ItemId> {
        let Some(sink) = &self.context.run.recorder.sink else { return Vec::new() };
        // It stays in the store, so nothing is lost by going on. A store that has failed fails the next record.
        let mail = sink.mail().await.inspect_err(|error| tracing::warn!(%error, "cannot read a run's mail"));
        let mail = mail.unwrap_or_default();
        let ids = mail.iter().map(Mail::id).collect();
        self.take_in(mail);
        ids
    }

    /// Takes in all the mail that was stored before now. Sessions that ask together share one look in the store.
    pub(super) async fn catch_up_on_mail(&self) {
        let Pausing { looks, last_look, .. } = &self.context.run.pausing;
        let begun_before = looks.load(SeqCst);
        let mut last_look = last_look.lock().await;
        if *last_look <= begun_before {
            let number = looks.fetch_add(1, SeqCst) + 1;
            self.collect_mail().await;
            *last_look = number;
        }
    }

    /// Gives `message` to its session, or says why that cannot read it.
    pub(crate) fn send(&self, message: UserMessage) -> Result<(), InboxError> {
        message.check()?;
        if self.context.run.pausing.is_recalling.load(SeqCst) {
            return Err(InboxError::Undelivered("the run is waiting; send it through the journal".to_owned()));
        }
        let index = self.run.state().reader_of(&message)?;
        if self.run.node(index).is_some_and(|node| matches!(node.body, Body::Job(_))) {
            return Err(InboxError::Undelivered("the session is at work in a pool".to_owned()));
        }
        self.take_in(vec![Mail::Message(message)]);
        Ok(())
    }

    fn take_in(&self, mail: Vec<Mail>) {
        let (shared, is_news) = (&self.context.run, !mail.is_empty());
        let root = self.run.node(0).filter(|_| is_news);
        for mut mail in mail {
            let (attachments, mut state) = (mail.take_attachments(), self.run.state());
            let Some((session, fact)) = state.fact_for(mail) else { continue };
            let (reader, kind) = match &fact {
                Fact::Answered(answer) => (
                    state.inbox.get(answer.item).map(|it| it.item.session),
                    Some(EventKind::inbox_answer(answer.clone())),
                ),
                Fact::Sent(message) => (Some(session), Some(EventKind::session_message(message.text.clone()))),
                _ => (None, None),
            };
            state.attach(session, attachments.iter().filter(|_| matches!(fact, Fact::Sent(_))));
            state.record(session, fact);
            let Some((index, kind)) = reader.and_then(|reader| state.index_of(reader)).zip(kind) else { continue };
            let caller = root.as_ref().map(|root| state.caller(&root.context.caller, index));
            drop(state);
            // The cache's key has nothing of what a session is told on its way.
            self.run.node(index).inspect(|node| node.limit_reuse(Reuse::Never));
            shared.events.emit(|| Event::new(caller, None, kind));
        }
        if is_news {
            shared.pausing.news.notify_waiters();
        }
    }
}
