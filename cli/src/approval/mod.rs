//! `--writes deny` and `--writes ask`.

mod change;
pub(crate) mod layout;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use depute::{Approval, Approver, Veto};

use self::change::Change;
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

/// Asks the person at the terminal, and with nobody there, defers or denies.
pub(crate) struct Ask {
    workspace: PathBuf,
    journal: Option<PathBuf>,
    /// Whether a call can wait in the inbox.
    may_defer: bool,
    always: Mutex<BTreeSet<String>>,
}

enum Answer {
    Yes,
    /// With the reason, which may be empty.
    No(String),
    Always,
    Later,
}

impl Ask {
    pub(crate) fn new(workspace: &Path, journal: Option<&Path>, may_defer: bool) -> Self {
        Self {
            workspace: workspace.to_owned(),
            journal: journal.map(Path::to_owned),
            may_defer,
            always: Mutex::default(),
        }
    }

    fn always(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.always.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Approver for Ask {
    async fn approve(&self, approval: &Approval) -> Result<(), Veto> {
        let is_allowed = || self.always().contains(&*approval.tool);
        // Whoever edited the arguments has approved them.
        if is_allowed() || approval.is_edit {
            return Ok(());
        }
        let mut dialogue = Dialogue::open().await;
        // An earlier question may have settled it.
        if is_allowed() {
            return Ok(());
        }
        if !terminal::is_attended() {
            return if self.may_defer { approval.defer() } else { Deny.approve(approval).await };
        }
        let change = Change::of(approval, &self.workspace, self.journal.as_deref());
        match ask(&mut dialogue, approval, change.as_ref(), self.may_defer).await {
            Answer::Yes => {}
            Answer::Always => _ = self.always().insert(approval.tool.to_string()),
            Answer::No(reason) if reason.is_empty() => {
                return Err("the user said no to this call, so do not repeat it".into());
            }
            Answer::No(reason) => return Err(format!("the user said no to this call: {reason}").into()),
            Answer::Later => return approval.defer(),
        }
        Ok(())
    }
}

/// Shows the call a screen at a time. Only after the last can it be allowed.
async fn ask(dialogue: &mut Dialogue, approval: &Approval, change: Option<&Change>, may_defer: bool) -> Answer {
    let size = terminal::size();
    let rows = layout::rows(approval, change, size.columns);
    let later = if may_defer { "[l]ater, " } else { "" };
    // The question may wrap, and its answer ends with a new row.
    let screen = size.rows.saturating_sub(3).max(1);
    let (mut unseen, mut to_show) = (&rows[..], screen);
    loop {
        dialogue.show(unseen.split_off(..to_show.min(unseen.len())).unwrap_or_default());
        let question = match unseen.len() {
            0 => format!("Allow {}? [y]es, [n]o, {later}[a]lways for this tool: ", approval.tool),
            left => format!("{left} more to see. Enter for the next screen, [r]est at once, [n]o: "),
        };
        let Some(answer) = dialogue.ask(&question).await else { return Answer::No(String::new()) };
        let answer = answer.trim();
        if let Some((_, reason)) =
            answer.split_once([' ', ',', ':']).filter(|(word, _)| ["n", "no"].contains(&&*word.to_lowercase()))
        {
            return Answer::No(reason.trim().to_owned());
        }
        to_show = match (answer.to_lowercase().as_str(), unseen) {
            ("n" | "no", _) => return Answer::No(String::new()),
            ("l" | "later", _) if may_defer => return Answer::Later,
            ("y" | "yes", []) => return Answer::Yes,
            ("a" | "always", []) => return Answer::Always,
            ("r" | "rest", _) => usize::MAX,
            ("", _) => screen,
            _ => 0,
        };
    }
}
