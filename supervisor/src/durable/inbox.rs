//! A journal's inbox as any process uses it: to list items, answer them and send messages.

use depute_actors::state::check_nesting;
use depute_messages::RunId;
use depute_messages::inbox::{Answer, Decision, InboxError, Item, ItemId, ItemKind, MAX_TEXT_BYTES, Mail, UserMessage};
use depute_messages::store::{InboxQuery, Store, StoreError};
use serde::de::DeserializeOwned;

use super::Journal;

impl Journal {
    /// The items that match and wait for an answer, the oldest first.
    pub async fn inbox(&self, query: InboxQuery) -> Result<Vec<Item>, StoreError> {
        self.0.items(query).await?.iter().map(|json| parse(json)).collect()
    }

    /// One item, whether it is still open or not.
    pub async fn inbox_item(&self, id: ItemId) -> Result<Option<Item>, StoreError> {
        self.0.item(id).await?.map(|json| parse(&json)).transpose()
    }

    /// Answers an item, unless another answer came first, and returns the item. `by` is stored as who decided.
    ///
    /// The answer is durable once this returns. A live run hears it within a second. One that is waiting becomes
    /// interrupted, for [`take_over`](crate::Runtime::take_over) or a resume.
    pub async fn answer(&self, id: ItemId, decision: Decision, by: impl Into<String>) -> Result<Item, InboxError> {
        let item = self.inbox_item(id).await?.ok_or(InboxError::NoSuchItem(id))?;
        check(item.kind, &decision).map_err(InboxError::Invalid)?;
        if item.has_expired() {
            expire(&*self.0, &item).await?;
        }
        let own = to_json(&Mail::Answer(Answer::new(id, decision, by.into()), ItemId::random()));
        match self.0.answer(id, own.clone()).await? {
            Some(kept) if kept == own => Ok(item),
            Some(kept) => Err(match parse(&kept)? {
                Mail::Answer(answer, _) => InboxError::Answered(Box::new(answer)),
                Mail::Message(_) => InboxError::NoSuchItem(id),
            }),
            None => Err(InboxError::Closed(id)),
        }
    }

    /// Sends a message to a session of a run that has not ended, whichever process owns it, if any.
    ///
    /// The message is durable once this returns. If its session ends without having read it, the run's report lists it
    /// as `undelivered`.
    pub async fn send(&self, run: RunId, message: impl Into<UserMessage>) -> Result<(), InboxError> {
        let message = message.into();
        message.check()?;
        match self.0.send(run, message.id, to_json(&Mail::Message(message))).await? {
            true => Ok(()),
            false => Err(InboxError::Undelivered(format!("run {run} has ended, or does not exist"))),
        }
    }

    /// Tells the runs that wait for money in `account` to try again.
    pub(super) async fn wake_runs_of(&self, account: &str) -> Result<(), StoreError> {
        if !self.0.keeps_inbox() {
            return Ok(());
        }
        for item in self.inbox(InboxQuery::default().account(account)).await? {
            let answer = Answer::new(item.id, Decision::Approve, "a top-up".to_owned());
            self.0.answer(item.id, to_json(&Mail::Answer(answer, ItemId::random()))).await?;
        }
        Ok(())
    }
}

fn check(kind: ItemKind, decision: &Decision) -> Result<(), String> {
    if serde_json::to_string(decision).unwrap_or_default().len() > MAX_TEXT_BYTES {
        return Err("the answer is over 1 MiB".to_owned());
    }
    match (kind, decision) {
        (ItemKind::Approval, Decision::ApproveWith(arguments)) if arguments.is_object() => {
            check_nesting("an argument", arguments).map_err(|refusal| refusal.to_string())
        }
        (ItemKind::Approval, Decision::ApproveWith(_)) => Err("the arguments must be one JSON object".to_owned()),
        (ItemKind::Question, Decision::Reply(_)) | (_, Decision::Deny(_)) => Ok(()),
        (ItemKind::Question, _) => Err("the item is a question; answer it with a text, or deny it".to_owned()),
        (_, Decision::Approve) => Ok(()),
        (_, Decision::ApproveWith(_)) => Err(format!("an item of the kind `{kind}` has no arguments to edit")),
        _ => Err(format!("an item of the kind `{kind}` takes no text; approve it or deny it")),
    }
}

/// Denies an item that has expired, unless it has an answer. The store decides which came first.
pub(crate) async fn expire(store: &dyn Store, item: &Item) -> Result<(), StoreError> {
    let answer = Answer::new(item.id, Decision::Deny("nobody answered in time".to_owned()), "expiry".to_owned());
    store.answer(item.id, to_json(&Mail::Answer(answer, ItemId::random()))).await.map(drop)
}

/// The answers and the messages for `run` that its owner has yet to close.
pub(crate) async fn mail(store: &dyn Store, run: RunId) -> Result<Vec<Mail>, StoreError> {
    if store.keeps_inbox() { store.mail(run).await?.iter().map(|json| parse(json)).collect() } else { Ok(Vec::new()) }
}

fn to_json(mail: &Mail) -> String {
    serde_json::to_string(mail).expect("mail has no map with keys that are not strings")
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, StoreError> {
    let why = |error| format!("the inbox has an entry that is damaged, or that a newer depute wrote ({error})");
    serde_json::from_str(json).map_err(|error| StoreError::Unreadable(why(error)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_that_cannot_be_taken_are_refused_with_the_cause() {
        let refusal = |kind, arguments| check(kind, &Decision::ApproveWith(arguments)).unwrap_err();
        assert!(refusal(ItemKind::Approval, serde_json::json!([9])).contains("one JSON object"));
        assert!(refusal(ItemKind::Budget, serde_json::json!({})).contains("no arguments to edit"));
    }
}
