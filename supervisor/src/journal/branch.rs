//! One session's subtree as a journal of its own, for the owner of a job to add to.

use std::collections::{BTreeMap, HashMap};

use depute_messages::chat::Message;
use depute_messages::{Budget, Caller, Usage};

use super::{Past, Replay};

/// A subtree, and where its parts are in the whole run's replay. Those that it gains later have no place there.
pub(crate) struct Branch {
    pub(crate) replay: Replay,
    pub(crate) sessions: Vec<usize>,
    pub(crate) writes: Vec<usize>,
}

impl Branch {
    /// That of a session that has yet to do anything.
    pub(crate) fn new(caller: Caller, opening: Vec<Message>) -> Self {
        let replay = Replay::starting(Default::default(), Past::new(caller, None, opening, Budget::new(), 0));
        Self { replay, sessions: Vec::new(), writes: Vec::new() }
    }

    /// Its bill, without the requests that are in flight.
    pub(crate) fn settled(&self) -> Usage {
        self.replay.root().total().since(self.replay.unsettled)
    }
}

impl Replay {
    /// The subtree of `top`.
    pub(crate) fn branch(&self, top: &Past) -> Branch {
        let mut sessions = vec![self.places[&top.caller.session()]];
        let mut visited = 0;
        while let Some(&place) = sessions.get(visited) {
            sessions.extend(self.sessions[place].children.values().flatten());
            visited += 1;
        }
        let inside: HashMap<usize, usize> = sessions.iter().copied().zip(0..).collect();
        // A subtree's writes are in the order that they started.
        let write = |index: &usize| top.writes.partition_point(|earlier| earlier < index);
        let copy = |&place: &usize| {
            let past = &self.sessions[place];
            Past {
                parent: past.parent.and_then(|parent| inside.get(&parent).copied()),
                writes: past.writes.iter().map(write).collect(),
                open_writes: past
                    .open_writes
                    .iter()
                    .map(|(&key, (index, effect))| (key, (write(index), *effect)))
                    .collect(),
                children: BTreeMap::new(),
                ..past.clone()
            }
        };
        let mut replay = Self::starting(Default::default(), copy(&sessions[0]));
        replay.sessions.extend(sessions[1..].iter().map(copy));
        replay.places = replay.sessions.iter().map(|past| past.caller.session()).zip(0..).collect();
        replay.writes = top.writes.iter().map(|&index| self.writes[index].clone()).collect();
        replay.clock = self.clock;
        Branch { replay, sessions, writes: top.writes.clone() }
    }
}
