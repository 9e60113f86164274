//! `--writes deny` and `--writes ask`.

mod layout;

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use depute::{Approval, Approver, Veto};

use crate::print;
use crate::terminal::{self, Dialogue};

/// Denies every call.
pub(crate) struct Deny;

impl Approver for Deny {
    async fn approve(&self, approval: &Approval) -> Result<(), Veto> {
        // The user is told as well, because a model may not pass the reason on.
        print::warning(format_args!(
            "denied {} to {}; pass --writes allow to permit it",
            approval.tool,
            approval.caller.posture()
        ));
        Err("writes are denied in this run, so do not try again; the user can pass --writes allow".into())
    }
}

/// Asks the person at the terminal, and with nobody there, denies.
#[derive(Default)]
pub(crate) struct Ask {
    always: Mutex<BTreeSet<String>>,
}

enum Answer {
    Yes,
    No,
    Always,
}

impl Ask {
    fn always(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.always.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Approver for Ask {
    async fn approve(&self, approval: &Approval) -> Result<(), Veto> {
        let is_allowed = || self.always().contains(&*approval.tool);
        if is_allowed() {
            return Ok(());
        }
        let mut dialogue = Dialogue::open().await;
        // An earlier question may have settled it.
        if is_allowed() {
            return Ok(());
        }
        if !terminal::is_attended() {
            return Deny.approve(approval).await;
        }
        match ask(&mut dialogue, approval).await {
            Answer::Yes => {}
            Answer::Always => _ = self.always().insert(approval.tool.to_string()),
            Answer::No => return Err("the user said no to this call, so do not repeat it".into()),
        }
        Ok(())
    }
}

/// Shows the call a screen at a time. Only after the last can it be allowed.
async fn ask(dialogue: &mut Dialogue, approval: &Approval) -> Answer {
    let size = terminal::size();
    let rows = layout::rows(approval, size.columns);
    // The question may wrap, and its answer ends with a new row.
    let screen = size.rows.saturating_sub(3).max(1);
    let (mut unseen, mut to_show) = (&rows[..], screen);
    loop {
        dialogue.show(unseen.split_off(..to_show.min(unseen.len())).unwrap_or_default());
        let question = match unseen.len() {
            0 => format!("Allow {}? [y]es, [n]o, [a]lways for this tool: ", approval.tool),
            left => format!("{left} more to see. Enter for the next screen, [r]est at once, [n]o: "),
        };
        let Some(answer) = dialogue.ask(&question).await else { return Answer::No };
        to_show = match (answer.trim().to_lowercase().as_str(), unseen) {
            ("n" | "no", _) => return Answer::No,
            ("y" | "yes", []) => return Answer::Yes,
            ("a" | "always", []) => return Answer::Always,
            ("r" | "rest", _) => usize::MAX,
            ("", _) => screen,
            _ => 0,
        };
    }
}
