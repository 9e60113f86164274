//! Checks the options by which a run takes up a conversation, and puts the host's history before the task.

use depute_actors::state::Work;
use depute_messages::chat::{self, Message};

use super::{Launch, Origin};
use crate::error::StartError;

pub(super) fn prepare(launch: &mut Launch) -> Result<(), StartError> {
    let refuse = |why: &str| Err(StartError::BadSetting(why.to_owned()));
    if launch.options.posture.is_some() && !matches!(launch.origin, Origin::Continue(..)) {
        return refuse("only a run from `continue_run` can be given another `posture`");
    }
    let history = std::mem::take(&mut launch.options.history);
    if history.is_empty() {
        return Ok(());
    }
    let Origin::New(_, Work::Session(opening)) = &mut launch.origin else {
        return refuse("only a run from `Runtime::run` can be given a `history`");
    };
    if let Some(position) = history.iter().position(is_blank) {
        return refuse(&format!("message {position} of the history, from 0, is empty, and no provider takes that"));
    }
    opening.splice(..0, history);
    match chat::is_valid(opening) {
        true => Ok(()),
        false => refuse(
            "no provider takes this history; start with a user's message, put no two answers in a row, \
             and give each call an id of its own and its result next to it",
        ),
    }
}

fn is_blank(message: &Message) -> bool {
    match message {
        Message::User(text) => text.trim().is_empty(),
        Message::Assistant(turn) => turn.text.trim().is_empty() && turn.calls.is_empty(),
        _ => false,
    }
}
