//! `ask_user`: a model's question, for the person at the terminal or for the inbox.

use depute::{Tool, ToolError};

use crate::approval::layout;
use crate::terminal::{self, Dialogue};

/// With `may_ask`, it asks at the terminal if somebody is there. With `may_wait`, a question with no answer waits.
pub(crate) fn tool(may_ask: bool, may_wait: bool) -> Tool {
    Tool::ask_user(move |question, caller| async move {
        if may_ask && terminal::is_attended() {
            let mut dialogue = Dialogue::open().await;
            dialogue.show(&layout::question(caller.posture(), &question, terminal::size().columns));
            let prompt = if may_wait { "Your answer, or Enter to answer later: " } else { "Your answer: " };
            if let Some(answer) = dialogue.ask(prompt).await.filter(|answer| !answer.trim().is_empty()) {
                return Ok(answer);
            }
        }
        Err(match may_wait {
            true => ToolError::pending(question),
            false => {
                ToolError::rejected("nobody has answered, so do not ask again; the user can pass --pause-on question")
            }
        })
    })
}
