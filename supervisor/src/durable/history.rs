//! The conversation that a continued run starts from, kept as a chain of blobs so that each message is stored once.
//!
//! Each part needs the one before it, and the texts of its handles. So the store keeps all that a later run rests on
//! when an earlier run is pruned. A compaction rewrites the messages, so the chain then goes on from its last part that
//! has none. Such parts are at its start, and gather the handles and the writes from before each compaction.

use std::collections::HashSet;

use depute_actors::state::{ChainEnd, Fact, FactSink, Handles, Record, RunSpec, TreeState, Work};
use depute_messages::chat::Message;
use depute_messages::store::StoreError;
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
    /// Likewise, a line for each write.
    writes: Vec<String>,
}

impl Part {
    fn into_blob(self) -> Blob {
        let mut blob = Blob::new(serde_json::to_string(&self).expect("messages always serialise"));
        blob.needs = self.before.into_iter().chain(self.handles).collect();
        blob
    }
}

/// What a continued run adds to the chain of its conversation.
pub(crate) struct History {
    /// A part with no messages, after a compaction.
    lasting: Option<Blob>,
    last: Blob,
    /// All the root's handles whose texts are in the store.
    handles: Handles,
}

impl History {
    /// The history of a run whose `opening` is the conversation of `earlier` and one more message, unless that is short.
    pub(crate) fn of(earlier: &TreeState, opening: &[Message]) -> Option<Self> {
        let (messages, root, chain) = (opening.split_last()?.1, earlier.sessions[0].progress(), &earlier.spec.earlier);
        let handles: Handles = root.handles.iter().filter(|(_, text)| text.is_none()).collect();
        let (mut writes, is_compacted) = (earlier.write_lines(0), root.log.view().is_compacted);
        let bytes = messages.iter().map(Message::token_bound).chain(writes.iter().map(|line| line.len() as u64));
        if handles.is_empty() && bytes.sum::<u64>() <= INLINE_BYTES {
            return None;
        }
        let end = if is_compacted { chain.lasting } else { chain.whole };
        let stored: HashSet<_> = chain.handles[..end.handles].iter().collect();
        let mut part = Part {
            before: end.part,
            messages: Vec::new(),
            handles: handles.iter().map(|(handle, _)| handle).filter(|handle| !stored.contains(handle)).collect(),
            writes: writes.split_off(end.writes),
        };
        let mut lasting = None;
        if is_compacted {
            let before = Some(lasting.insert(part.into_blob()).handle);
            part = Part { before, messages: Vec::new(), handles: Vec::new(), writes: Vec::new() };
        }
        part.messages = messages[end.messages..].to_vec();
        Some(Self { lasting, last: part.into_blob(), handles })
    }

    /// Queues the new parts, and gives `spec` the handles. Returns the run's first facts, which have only its task.
    pub(crate) fn open(self, spec: &mut RunSpec, journal: &impl FactSink) -> Vec<Fact> {
        self.lasting.iter().chain([&self.last]).for_each(|part| _ = journal.put(part));
        let mut stored = RunSpec { earlier_writes: Vec::new(), ..spec.clone() };
        if let Work::Session(opening) = &mut stored.work {
            opening.drain(..opening.len().saturating_sub(1));
        }
        spec.handles = self.handles;
        vec![Fact::Opened(Box::new(stored)), Fact::Follows(self.last.handle)]
    }
}

/// Puts the conversation that a run follows, if any, into the first of its `records`.
pub(super) async fn restore<F>(
    records: &mut [Record],
    mut read_blob: impl FnMut(ResultHandle) -> F,
) -> Result<(), StoreError>
where
    F: Future<Output = Result<Option<String>, StoreError>>,
{
    let [Record { fact: Fact::Opened(spec), .. }, Record { fact: Fact::Follows(last_part), .. }, ..] = records else {
        return Ok(());
    };
    let (mut parts, mut next) = (Vec::new(), Some(*last_part));
    while let Some(handle) = next {
        // A part cannot have its own hash in it, so a chain that passes this check has an end.
        let text = read_blob(handle).await?.filter(|text| ResultHandle::of(text) == handle);
        let part: Part = text.and_then(|text| serde_json::from_str(&text).ok()).ok_or_else(|| {
            StoreError::Unreadable(format!("the part {handle} of its conversation is missing or damaged"))
        })?;
        next = part.before;
        parts.push((handle, part));
    }
    let (mut messages, chain) = (Vec::new(), &mut spec.earlier);
    for (handle, part) in parts.into_iter().rev() {
        messages.extend(part.messages);
        chain.handles.extend(part.handles);
        spec.earlier_writes.extend(part.writes);
        let (handles, writes) = (chain.handles.len(), spec.earlier_writes.len());
        chain.whole = ChainEnd { part: Some(handle), messages: messages.len(), handles, writes };
        if messages.is_empty() {
            chain.lasting = chain.whole;
        }
    }
    spec.handles = chain.handles.iter().map(|&handle| (handle, None)).collect();
    if let Work::Session(opening) = &mut spec.work {
        opening.splice(..0, messages);
    }
    Ok(())
}
