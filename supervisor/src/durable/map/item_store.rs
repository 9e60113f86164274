//! The store of one item's run. It puts that run's records, blobs and items into the map's, under the map's lease.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use depute_messages::inbox::{Item, ItemId, ItemKind, Mail};
use depute_messages::store::{
    Appended, Batch, Claim, InboxUpdate, Lease, Listing, Query, Store, StoreError, StoreFuture,
};
use depute_messages::{Blob, ResultHandle, RunId};
use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::{Line, MapState};
use crate::durable::Writer;
use depute_actors::state::FactSink;

pub(crate) struct ItemStore {
    map: Arc<Writer>,
    state: Arc<Mutex<MapState>>,
    index: u64,
    /// What the item has put into the inbox, and has not closed.
    listed: Mutex<Vec<ItemId>>,
}

impl ItemStore {
    pub(crate) fn new(map: Arc<Writer>, state: Arc<Mutex<MapState>>, index: u64) -> Self {
        Self { map, state, index, listed: Mutex::default() }
    }

    async fn stored(&self) -> Result<(), StoreError> {
        self.map.receipt().await.map_err(|_| self.map.failure().cloned().unwrap_or(StoreError::Fenced))
    }
}

impl MapState {
    /// The open item that has raised what `mail` answers, or has the session that it is for.
    pub(crate) fn recipient(&self, mail: &Mail) -> Option<u64> {
        self.open.keys().copied().find(|&index| self.is_for(index, mail))
    }

    fn is_for(&self, index: u64, mail: &Mail) -> bool {
        let field = match mail {
            Mail::Answer(answer, _) => format!(r#""id":"{}""#, answer.item),
            Mail::Message(message) => {
                format!(r#""of":"{}""#, message.session.map(|id| id.to_string()).unwrap_or_default())
            }
        };
        self.open.get(&index).is_some_and(|open| open.records.iter().any(|record| record.contains(&field)))
    }
}

impl Store for ItemStore {
    fn claim(&self, _: RunId, _: bool) -> StoreFuture<'_, Claim> {
        Box::pin(ready(Ok(Claim::Won(self.map.lease))))
    }

    fn append(&self, _: Lease, batch: Batch) -> StoreFuture<'_, Appended> {
        Box::pin(async move {
            if !batch.records.is_empty() {
                let records = batch.records.into_iter().map(RawValue::from_string).collect::<Result<_, _>>();
                let records = records.map_err(|error| StoreError::Failed(error.to_string()))?;
                let line = Line::Facts { index: self.index, records };
                self.map.append(vec![line.to_json()]);
                self.state.lock().apply(line);
            }
            let mut closing = InboxUpdate::default();
            closing.closed = if batch.finish { std::mem::take(&mut self.listed.lock()) } else { Vec::new() };
            // No effect waits for the last records, and the item's result is stored after them.
            if !batch.finish || !closing.closed.is_empty() {
                self.stored().await?;
            }
            if !closing.closed.is_empty() {
                self.map.store.update_inbox(self.map.lease, closing).await?;
            }
            Ok(Appended::Fine)
        })
    }

    fn release(&self, _: Lease) -> StoreFuture<'_, ()> {
        Box::pin(ready(Ok(())))
    }

    fn read(&self, _: RunId) -> StoreFuture<'_, Vec<String>> {
        Box::pin(ready(Ok(self
            .state
            .lock()
            .open
            .get(&self.index)
            .map(|open| open.records.clone())
            .unwrap_or_default())))
    }

    fn list(&self, _: Query) -> StoreFuture<'_, Vec<Listing>> {
        Box::pin(ready(Ok(Vec::new())))
    }

    fn request_cancel(&self, _: RunId) -> StoreFuture<'_, ()> {
        Box::pin(ready(Ok(())))
    }

    fn prune(&self, _: Duration) -> StoreFuture<'_, u64> {
        Box::pin(ready(Ok(0)))
    }

    fn heartbeat(&self) -> Duration {
        self.map.store.heartbeat()
    }

    /// The map's writer gives up first, with the better error.
    fn patience(&self) -> Duration {
        self.map.store.patience().saturating_mul(3)
    }

    fn keeps_blobs(&self) -> bool {
        self.map.store.keeps_blobs()
    }

    fn put_blobs(&self, _: Lease, blobs: Vec<Blob>) -> StoreFuture<'_, ()> {
        self.map.store.put_blobs(self.map.lease, blobs)
    }

    fn read_blob(&self, handle: ResultHandle) -> StoreFuture<'_, Option<String>> {
        self.map.store.read_blob(handle)
    }

    fn keeps_inbox(&self) -> bool {
        self.map.store.keeps_inbox()
    }

    /// A budget or an outage concerns the whole map, which raises one item for that. And only the map waits.
    fn update_inbox(&self, _: Lease, mut update: InboxUpdate) -> StoreFuture<'_, Vec<ItemId>> {
        let is_of_call = |item: Item| matches!(item.kind, ItemKind::Approval | ItemKind::Question);
        update.opened.retain(|open| serde_json::from_str(&open.json).is_ok_and(is_of_call));
        (update.waits, update.closes_others) = (false, false);
        let listed = &mut *self.listed.lock();
        listed.extend(update.opened.iter().map(|open| open.id));
        listed.retain(|id| !update.closed.contains(id));
        match update == InboxUpdate::default() {
            true => Box::pin(ready(Ok(Vec::new()))),
            false => self.map.store.update_inbox(self.map.lease, update),
        }
    }

    fn answer(&self, id: ItemId, mail: String) -> StoreFuture<'_, Option<String>> {
        self.map.store.answer(id, mail)
    }

    fn mail(&self, run: RunId) -> StoreFuture<'_, Vec<String>> {
        Box::pin(async move {
            let mut mail = self.map.store.mail(run).await?;
            let state = self.state.lock();
            mail.retain(|json| serde_json::from_str(json).is_ok_and(|mail| state.is_for(self.index, &mail)));
            Ok(mail)
        })
    }
}
