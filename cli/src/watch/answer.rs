//! The root's text as it arrives. Each step returns what to print next, inert.
//!
//! Each reply is a paragraph. Deltas may be missed and a reply may be rewritten, so what has been shown is checked
//! against each whole reply, and last against the result: the screen always ends with all of it.

use crate::print;

const BETWEEN_REPLIES: &str = "\n\n";

#[derive(Default)]
pub(super) struct Answer {
    /// The replies before this one, joined as in the result of a run that ended early.
    earlier: String,
    /// What is known of this reply, from its start.
    reply: String,
    /// How many bytes of it have been shown.
    shown: usize,
    state: State,
    has_spoken: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    /// Deltas count for nothing, since some may be missing.
    #[default]
    Ignoring,
    Listening,
    /// The reply is over, and its last line has been ended.
    Over(ReplyEnd),
}

#[derive(Clone, Copy, PartialEq)]
enum ReplyEnd {
    Calls,
    Final,
    Failure,
}

impl Answer {
    /// Whether the tree should stay away: a reply is on its way to the screen, or seems to have been the last.
    pub(super) fn has_the_floor(&self) -> bool {
        self.shown > 0 && !matches!(self.state, State::Over(ReplyEnd::Calls | ReplyEnd::Failure))
    }

    pub(super) fn was_cut_off(&self) -> bool {
        self.shown > 0 && self.state == State::Over(ReplyEnd::Failure)
    }

    pub(super) fn missed(&mut self) {
        if self.state == State::Listening {
            self.state = State::Ignoring;
        }
    }

    pub(super) fn asked(&mut self) -> String {
        if self.state != State::Over(ReplyEnd::Failure) && !self.reply.is_empty() {
            self.earlier += if self.earlier.is_empty() { "" } else { BETWEEN_REPLIES };
            self.earlier += &self.reply;
        }
        self.start_afresh()
    }

    pub(super) fn heard(&mut self, delta: &str) -> String {
        if self.state == State::Listening {
            self.reply += delta;
        }
        self.unshown()
    }

    pub(super) fn replied(&mut self, whole: &str, calls: usize) -> String {
        let shown = &self.reply[..self.shown];
        let goes_on = if self.is_over() { whole.trim_end() == shown } else { whole.starts_with(shown) };
        let mut text = if goes_on { String::new() } else { self.start_afresh() };
        whole.clone_into(&mut self.reply);
        text += &self.unshown();
        text + self.end(if calls > 0 { ReplyEnd::Calls } else { ReplyEnd::Final })
    }

    pub(super) fn failed(&mut self) -> String {
        self.end(ReplyEnd::Failure).to_owned()
    }

    /// The `result` of a success is its last reply. Any other has all the replies.
    pub(super) fn concluded(&mut self, result: &str, is_success: bool) -> String {
        let last = result.strip_prefix(&self.earlier).filter(|_| !is_success && !self.earlier.is_empty());
        self.replied(last.map_or(result, |last| last.strip_prefix(BETWEEN_REPLIES).unwrap_or(last)), 0)
    }

    fn is_over(&self) -> bool {
        matches!(self.state, State::Over(_))
    }

    fn start_afresh(&mut self) -> String {
        let end = self.end(ReplyEnd::Final);
        self.reply.clear();
        (self.shown, self.state) = (0, State::Listening);
        end.to_owned()
    }

    fn end(&mut self, reply_end: ReplyEnd) -> &'static str {
        let is_mid_line = self.shown > 0 && !self.is_over();
        self.state = State::Over(reply_end);
        if is_mid_line { "\n" } else { "" }
    }

    /// White space waits for what follows it: an answer ends with none, and a CR may be half of a line end.
    fn unshown(&mut self) -> String {
        let text = self.reply[self.shown..].trim_end();
        if text.is_empty() {
            return String::new();
        }
        let gap = if self.has_spoken && self.shown == 0 { "\n" } else { "" };
        (self.shown, self.has_spoken) = (self.shown + text.len(), true);
        gap.to_owned() + &print::inert(text)
    }
}
