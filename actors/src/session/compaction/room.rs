//! The thresholds of compaction: what is too long, and which edit is worth making. All sizes are bytes. No I/O and no clock.

use depute_messages::chat::Message;

use crate::session::fit;
use crate::state::{Size, View, bytes_of};

/// How much of a result that is set aside the model reads at once.
const START_BYTES: usize = 2048;
/// A result of more pages than this will be searched or passed on, and not read, so its start need only say what it is.
const READABLE_PAGES: usize = 8;
const SHORT_START_BYTES: usize = 200;
/// Less than this is not worth a summary.
const LEAST_SUMMARISED: u64 = 1024;
/// After so many summaries in a row have failed, a full window is no reason to ask for another.
const MOST_FAILURES: u32 = 3;

/// How much of a text a session with a working size of so many `tokens` reads in one call: about an eighth of that size.
pub(super) fn page(tokens: u64) -> usize {
    (tokens / 2) as usize
}

/// How much stays of a tool's result of this `length`, if that is above about a twelfth of a working size of so many `tokens`.
pub(super) fn start_of_result(length: usize, tokens: u64) -> Option<usize> {
    let largest = (tokens / 3) as usize;
    let start = if length > READABLE_PAGES * page(tokens) { SHORT_START_BYTES } else { START_BYTES.min(largest / 2) };
    (length > largest).then_some(start)
}

/// The room of a transcript that is too long.
#[derive(Clone, Copy)]
pub(super) struct Room {
    /// What the messages are to fit in, apart from the task and what is kept word for word.
    pub(super) bytes: u64,
    /// Whether the transcript is above the window, and not only above the working size.
    pub(super) is_full: bool,
}

impl Room {
    /// By how much a newest turn of so many bytes is above half of the room.
    pub(super) fn excess(self, newest_bytes: u64) -> u64 {
        newest_bytes.saturating_sub(self.bytes / 2)
    }

    /// The position of the first message that stays as it is. The turn at `newest` does, and those before it up to an
    /// eighth of the room.
    pub(super) fn first_kept(self, view: &View, newest: usize, newest_bytes: u64) -> usize {
        let (mut first, mut left) = (newest, (self.bytes / 8).saturating_sub(newest_bytes));
        for turn in fit::turns(&view.messages[..newest]).rev() {
            let Some(rest) = left.checked_sub(bytes_of(turn)) else { break };
            (first, left) = (first - turn.len(), rest);
        }
        // In a chat, an answer goes with the message that it answers.
        let before_task = view.messages[first..].iter().take(view.task.saturating_sub(first));
        first + before_task.take_while(|it| !matches!(it, Message::User(_))).count()
    }

    /// Results that the model has yet to read go into a summary only if the window has no room for them.
    pub(super) fn summarises_newest(self, newest_bytes: u64) -> bool {
        self.is_full && newest_bytes > self.bytes / 4 * 3
    }

    /// Whether a summary is needed, if clearing would free `cleared` and leave so much of the `old` messages.
    pub(super) fn needs_summary(self, old: u64, cleared: u64) -> bool {
        let is_clearing_enough = cleared > 0 && old <= self.bytes / 3;
        !is_clearing_enough && old >= LEAST_SUMMARISED.max(if self.is_full { 0 } else { self.bytes / 4 })
    }

    /// Whether a summary may be asked for. After one has failed, that is once the transcript has grown by a quarter, or
    /// if nothing else can be done about a full window.
    pub(super) fn may_summarise(self, size: Size, cleared: u64) -> bool {
        size.failed_summaries == 0
            || size.bytes > size.failed_at / 4 * 5
            || (self.is_full && cleared == 0 && size.failed_summaries < MOST_FAILURES)
    }

    /// Whether to void the provider's cache in order to free `cleared`.
    pub(super) fn is_worth_clearing(self, cleared: u64) -> bool {
        self.is_full || cleared >= self.bytes / 4
    }

    /// The length to ask of a summary.
    pub(super) fn summary_bytes(self) -> u64 {
        self.bytes / 12
    }

    /// Whether a summary has failed at its job, since it `freed` less than half of what it `replaced`, and most of the
    /// room is still taken by what is `left`.
    pub(super) fn freed_too_little(self, freed: u64, replaced: u64, left: u64) -> bool {
        left > self.bytes / 4 * 3 && freed < replaced / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOM: Room = Room { bytes: 12_000, is_full: false };
    const FULL: Room = Room { is_full: true, ..ROOM };

    #[test]
    fn a_long_result_keeps_its_start_and_one_of_over_eight_pages_only_a_few_lines() {
        let starts = [10_000, 10_001, 120_000, 120_001].map(|length| start_of_result(length, 30_000));
        assert_eq!(starts, [None, Some(2048), Some(2048), Some(200)]);
        assert_eq!((start_of_result(1001, 3000), page(3000)), (Some(500), 1500));
    }

    #[test]
    fn the_newest_turn_gets_half_of_the_room_and_is_summarised_only_in_a_full_window() {
        assert_eq!([6000, 6500].map(|newest| ROOM.excess(newest)), [0, 500]);
        let cases = [(FULL, 9001), (FULL, 9000), (FULL, 5000), (ROOM, 50_000)];
        assert_eq!(cases.map(|(room, newest)| room.summarises_newest(newest)), [true, false, false, false]);
    }

    #[test]
    fn recent_turns_stay_within_an_eighth_of_the_room_and_an_answer_never_without_its_question() {
        let chat = (0..3).flat_map(|_| [Message::user("q".repeat(500)), Message::assistant("a".repeat(500))]);
        let mut view = View::default();
        (view.messages, view.task) = (Vec::from_iter(chat.chain([Message::user("task")])).into(), 6);
        let first_kept =
            [0, 700, 1200, 1700, 2200].map(|eighth| Room { bytes: 8 * eighth, ..ROOM }.first_kept(&view, 6, 0));
        assert_eq!(first_kept, [6, 6, 4, 4, 2]);
        assert_eq!(Room { bytes: 8 * 2200, ..ROOM }.first_kept(&view, 6, 1000), 4);
    }

    #[test]
    fn a_summary_is_needed_if_clearing_is_not_enough_and_there_is_enough_to_summarise() {
        for (room, old, cleared, is_needed) in [
            (ROOM, 4000, 1, false),
            (ROOM, 4001, 1, true),
            (ROOM, 3000, 0, true),
            (ROOM, 2999, 0, false),
            (FULL, 1024, 0, true),
            (FULL, 1023, 0, false),
        ] {
            assert_eq!(room.needs_summary(old, cleared), is_needed, "{old}, {cleared}");
        }
    }

    #[test]
    fn after_a_failure_a_summary_waits_for_growth_unless_nothing_else_helps_a_full_window() {
        for (room, failed_summaries, bytes, cleared, may) in [
            (ROOM, 0, 4000, 0, true),
            (ROOM, 1, 5000, 0, false),
            (ROOM, 9, 5001, 0, true),
            (FULL, 2, 4000, 0, true),
            (FULL, 3, 4000, 0, false),
            (FULL, 1, 4000, 1, false),
        ] {
            let size = Size { bytes, failed_summaries, failed_at: 4000, ..Size::default() };
            assert_eq!(room.may_summarise(size, cleared), may, "{size:?}");
        }
    }

    #[test]
    fn clearing_has_to_free_a_quarter_of_the_room_unless_the_window_is_full() {
        let cases = [(ROOM, 3000), (ROOM, 2999), (FULL, 1)];
        assert_eq!(cases.map(|(room, cleared)| room.is_worth_clearing(cleared)), [true, false, true]);
    }

    #[test]
    fn a_summary_is_to_take_a_twelfth_of_the_room_and_fails_if_it_neither_halves_the_text_nor_makes_room() {
        assert_eq!(ROOM.summary_bytes(), 1000);
        let cases = [(4999, 9001), (5000, 9001), (4999, 9000), (0, 5000)];
        assert_eq!(cases.map(|(freed, left)| ROOM.freed_too_little(freed, 10_000, left)), [true, false, false, false]);
    }
}
