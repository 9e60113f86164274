//! What is piped to the command.

use std::io::{self, IsTerminal};

use crate::attach;
use crate::exit::SetupError;
use crate::findings::Finding;
use crate::print;

/// The task of `depute run -`.
pub(crate) fn task() -> Result<String, SetupError> {
    if io::stdin().is_terminal() {
        print::note("type the task, and end it with Ctrl-D");
    }
    let task = attach::bytes(io::stdin()).and_then(|bytes| attach::text(&bytes));
    Ok(task.map_err(|why| Finding::new("", format_args!("cannot take the task from stdin: {why}")))?)
}

/// Warns once if stdin has data that nothing will read. It looks when it is made and when it is dropped, and never waits.
pub(crate) struct Unread(Option<&'static str>);

impl Unread {
    /// `advice` says how to have it read.
    pub(crate) fn watch(advice: &'static str) -> Self {
        let mut unread = Self(Some(advice));
        unread.look();
        unread
    }

    fn look(&mut self) {
        #[cfg(unix)]
        let has_data =
            !io::stdin().is_terminal() && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|bytes| bytes > 0);
        #[cfg(not(unix))]
        let has_data = false;
        if let Some(advice) = self.0.take_if(|_| has_data) {
            print::warning(format_args!("stdin has data that nothing reads; {advice}"));
        }
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        self.look();
    }
}
