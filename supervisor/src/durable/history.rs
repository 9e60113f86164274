//! The conversation that a continued run starts from, kept as a chain of blobs so that each message is stored once.
//!
//! Each part needs the one before it, and the texts of its handles. So the store keeps all that a later run rests on
//! when an earlier run is pruned. A compaction rewrites the conversation, and starts a new chain.

use depute_actors::state::{Earlier, Fact, FactSink, Handles, Record, RunSpec, TreeState, Work};
use depute_messages::chat::Message;
use depute_messages::store::{Store, StoreError};
use depute_messages::{Blob, ResultHandle};
use serde::{Deserialize, Serialize};

/// A conversation up to this size stays in the run's first record, which every release can read.
const INLINE_BYTES: u64 = 16 << 10;

/// The stored form of one blob of a chain.
#[derive(Serialize, Deserialize)]
struct Part {
    before: Option<ResultHandle>,
    messages: Vec<Message>,
    /// Those that the root holds, and that no part before this one has.
    handles: Vec<ResultHandle>,
}

/// What a continued run adds to the chain of its conversation.
pub(crate) struct History {
    part: Blob,
    /// All the root's handles whose texts are in the store.
    handles: Handles,
}

impl History {
    /// The history of a run whose `opening` is the conversation of `earlier` and one more message, unless that is short.
    pub(crate) fn of(earlier: &TreeState, opening: &[Message]) -> Option<Self> {
        let (messages, root) = (opening.split_last()?.1, earlier.sessions[0].progress());
        let handles: Handles = root.handles.iter().filter(|(_, text)| text.is_none()).collect();
        if handles.is_empty() && messages.iter().map(Message::token_bound).sum::<u64>() <= INLINE_BYTES {
            return None;
        }
        let chain = earlier.spec.earlier.as_ref().filter(|_| !root.log.view().is_compacted);
        let is_new = |&handle: &ResultHandle| chain.is_none() || earlier.spec.handles.get(handle).is_none();
        let part = Part {
            before: chain.map(|chain| chain.last_part),
            messages: messages[chain.map_or(0, |chain| chain.messages)..].to_vec(),
            handles: handles.iter().map(|(handle, _)| handle).filter(is_new).collect(),
        };
        let mut blob = Blob::new(serde_json::to_string(&part).expect("messages always serialise"));
        blob.needs = part.before.into_iter().chain(part.handles).collect();
        Some(Self { part: blob, handles })
    }

    /// Queues the new part, and gives `spec` the handles. Returns the run's first facts, which have only its task.
    pub(crate) fn open(self, spec: &mut RunSpec, journal: &impl FactSink) -> Vec<Fact> {
        journal.put(&self.part);
        let mut stored = spec.clone();
        if let Work::Session(opening) = &mut stored.work {
            opening.drain(..opening.len().saturating_sub(1));
        }
        spec.handles = self.handles;
        vec![Fact::Opened(Box::new(stored)), Fact::Follows(self.part.handle)]
    }
}

/// Puts the conversation that a run follows, if any, into the first of its `records`.
pub(super) async fn restore(store: &dyn Store, records: &mut [Record]) -> Result<(), StoreError> {
    let [Record { fact: Fact::Opened(spec), .. }, Record { fact: Fact::Follows(last_part), .. }, ..] = records else {
        return Ok(());
    };
    let (mut parts, mut next) = (Vec::new(), Some(*last_part));
    while let Some(handle) = next {
        // A part cannot have its own hash in it, so a chain that passes this check has an end.
        let text = store.read_blob(handle).await?.filter(|text| ResultHandle::of(text) == handle);
        let part: Part = text.and_then(|text| serde_json::from_str(&text).ok()).ok_or_else(|| {
            StoreError::Unreadable(format!("the part {handle} of its conversation is missing or damaged"))
        })?;
        next = part.before;
        parts.push(part);
    }
    spec.handles = parts.iter().flat_map(|part| &part.handles).map(|&handle| (handle, None)).collect();
    let messages: Vec<Message> = parts.into_iter().rev().flat_map(|part| part.messages).collect();
    spec.earlier = Some(Earlier { last_part: *last_part, messages: messages.len() });
    if let Work::Session(opening) = &mut spec.work {
        opening.splice(..0, messages);
    }
    Ok(())
}
