//! Both ends of a job that goes on from where it was recalled: the records that its owner sends, and the worker's state.

use std::collections::HashSet;
use std::sync::Arc;

use depute_actors::state::{Fact, Record, TreeState};
use depute_messages::chat::Message;
use depute_messages::store::StoreError;

use crate::tree::node::Node;

/// What a job starts from.
#[derive(Clone, Default)]
pub(super) struct Start {
    pub(super) opening: Vec<Message>,
    /// The texts of the child's handles.
    pub(super) texts: Vec<Arc<str>>,
    /// What its subtree had done when it was recalled, in its own running time.
    pub(super) records: Vec<String>,
}

impl Start {
    pub(super) async fn of(node: &Node) -> Result<Self, StoreError> {
        let (recorder, index) = (&node.context.run.recorder, node.context.index);
        let (opening, handles, was_recalled) = node.context.read(|session| {
            let progress = session.progress();
            (progress.log.opening().to_vec(), progress.handles.clone(), progress.was_recalled)
        });
        let mut start = Self { opening, ..Self::default() };
        for (handle, held) in handles.iter() {
            start.texts.push(recorder.text(handle, held).await?);
        }
        let Some(journal) = recorder.sink.as_ref().filter(|_| was_recalled) else { return Ok(start) };
        let (subtree, started) = {
            let state = recorder.lock();
            (
                state.subtree(index).iter().map(|&it| state.sessions[it].id).collect::<HashSet<_>>(),
                state.sessions[index].started,
            )
        };
        journal.stored().await;
        for json in journal.records().await? {
            let Record { at, of, fact, .. } = Record::parse(&json)?;
            let fact = match fact {
                _ if !subtree.contains(&of) => continue,
                Fact::Relayed(_) | Fact::Recalled => continue,
                // A summary may have changed the opening that the log has now.
                Fact::Spawned { after, opening, .. } if of == node.context.caller.session() => {
                    let state = recorder.lock();
                    let earlier =
                        after.and_then(|id| state.index_of(id)).map(|it| state.sessions[it].progress().log.clone());
                    start.opening =
                        earlier.into_iter().flat_map(|log| log.into_conversation()).chain(opening).collect();
                    continue;
                }
                Fact::Kept { handle, text } => Fact::Kept { handle, text: Some(recorder.text(handle, text).await?) },
                fact => fact,
            };
            start.records.push(Record::new(at.saturating_sub(started), of, fact).to_json());
        }
        Ok(start)
    }
}

/// Takes the new `state` of a job to where `records` leave it, as a resume would.
pub(crate) fn replay(state: &mut TreeState, records: &[String]) -> Result<(), StoreError> {
    records.iter().try_for_each(|json| state.apply(Record::parse(json)?).map(drop))?;
    // The job's time limit is what is left from now, and a resumed node takes its running time off that.
    let (root, mut limits) = (state.sessions[0].id, state.spec.limits);
    limits.timeout = limits.timeout.map(|left| left.saturating_add(std::time::Duration::from_millis(state.clock)));
    [Fact::Limits(limits), Fact::Resumed]
        .into_iter()
        .try_for_each(|fact| state.apply(Record::new(0, root, fact)).map(drop))
}
