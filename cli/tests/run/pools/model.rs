//! The provider. A root's task is `CHILDREN` or `CHILDREN PADDING`. A child adds its name to a ledger in its first
//! turn, so a write that ran twice shows there, and answers with its task in the second.
//!
//! It knows a worker by its key, and can keep that worker's requests in flight, so that a fault finds them there.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex};

use serde_json::json;

use super::process::until;
use crate::world::{Reply, Request, delegate};

pub(super) const WRITING: usize = 0;
pub(super) const ANSWERING: usize = 1;

/// The replies that are held back from one key.
struct Held {
    turn: usize,
    spared: Vec<String>,
    waiting: Vec<String>,
}

static HELD: Mutex<BTreeMap<String, Held>> = Mutex::new(BTreeMap::new());
static RELEASED: Condvar = Condvar::new();

pub(super) fn reply(request: &Request) -> Reply {
    let (task, turn) = (request.task(), request.turn());
    let (name, padding) = task.split_once(' ').unwrap_or((task, "0"));
    wait_if_held(request.key().unwrap(), turn, name);
    let reply = match (name.parse::<usize>(), turn) {
        (Ok(children), 0) => {
            let padding = "x".repeat(padding.parse().unwrap());
            Reply::Calls((0..children).map(|n| delegate("far", format!("child{n} {padding}").trim())).collect())
        }
        (Ok(_), _) => Reply::Text("done"),
        (Err(_), WRITING) => {
            let edit = json!({"path": "ledger", "old_string": "END", "new_string": format!("{name}\nEND")});
            Reply::Calls(vec![("edit_file", edit)])
        }
        (Err(_), _) => Reply::Text(task.to_owned().leak()),
    };
    Reply::Billed(request.max_output(), Box::new(reply))
}

fn wait_if_held(key: &str, turn: usize, child: &str) {
    let (mut all, child) = (HELD.lock().unwrap(), child.to_owned());
    if let Some(held) = all.get_mut(key).filter(|held| held.turn == turn && !held.spared.contains(&child)) {
        held.waiting.push(child.clone());
        drop(RELEASED.wait_while(all, |all| all.get(key).is_some_and(|held| held.waiting.contains(&child))));
    }
}

/// Holds back the replies to one key in one turn, until it is dropped.
pub(super) struct Hold(String);

impl Hold {
    pub(super) fn new(key: &str, turn: usize) -> Self {
        HELD.lock().unwrap().insert(key.to_owned(), Held { turn, spared: Vec::new(), waiting: Vec::new() });
        Self(key.to_owned())
    }

    pub(super) fn sparing(self, children: &[String]) -> Self {
        HELD.lock().unwrap().get_mut(&self.0).unwrap().spared = children.to_vec();
        self
    }

    /// Waits until so many children are held, and names them.
    #[track_caller]
    pub(super) fn catch(&self, children: usize) -> Vec<String> {
        let held = || HELD.lock().unwrap()[&self.0].waiting.clone();
        until(&format!("{children} requests are in flight"), || held().len() >= children);
        held()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        HELD.lock().unwrap().remove(&self.0);
        RELEASED.notify_all();
    }
}
