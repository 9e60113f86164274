use std::time::Duration;

use depute::{Activity, Budget, Cost, Output, SessionId, SessionReport, SessionView, Status, Usage};
use unicode_width::UnicodeWidthStr;

use super::answer::Answer;
use super::lines::Lines;
use super::view;
use crate::terminal::Size;

const DONE: Activity = Activity::Ended(Status::Success);

/// A snapshot whose sessions have each spent 1,200 tokens and a cent in 75 seconds.
struct Tree(Vec<SessionView>);

impl Tree {
    fn new() -> Self {
        let output = Output::of(SessionId::random(), "lead".into(), Default::default(), 0, Status::Success);
        let mut usage = Usage::default();
        (usage.tokens, usage.cost) = (1200.into(), Cost::from_dollars(0.01));
        let mut root = SessionView::from(&SessionReport::new(output, None, "Sum it up".into(), usage, 0));
        (root.activity, root.elapsed) = (Activity::Delegating, Duration::from_secs(75));
        Self(vec![root])
    }

    fn add(&mut self, parent: usize, posture: &str, task: &str, activity: Activity) -> usize {
        let mut child = self.0[parent].clone();
        (child.parent, child.id, child.depth) = (Some(child.id), SessionId::random(), child.depth + 1);
        (child.posture, child.task, child.activity) = (posture.into(), task.into(), activity);
        self.0.push(child);
        self.0.len() - 1
    }

    fn rows(&self, rows: usize, columns: usize) -> Vec<String> {
        let limits = Budget::new().tokens(12_000).cost(Cost::from_dollars(1.0));
        view::rows(&self.0, limits, Size { rows, columns }, false)
    }
}

fn team() -> Tree {
    let mut tree = Tree::new();
    let analyst = tree.add(0, "analyst", "Compare\nthe quarters closely", Activity::Delegating);
    tree.add(0, "writer", "四半期の報告書を書いてください", Activity::Approval("write_file".into()));
    tree.add(analyst, "reader", "Read Q3", Activity::Calling("read_file".into()));
    tree.add(analyst, "reader", "Read Q4", Activity::Ended(Status::Timeout));
    tree
}

#[test]
fn a_small_tree_is_shown_whole_in_sixty_columns() {
    let expected = [
        "lead       Sum it up         waiting     1.2k $0.0100  1m15",
        "├ analyst  Compare the quar… waiting     1.2k $0.0100  1m15",
        "│ ├ reader Read Q3           read_file   1.2k $0.0100  1m15",
        "│ └ reader Read Q4           timeout     1.2k $0.0100  1m15",
        "└ writer   四半期の報告書を… asks: wri…  1.2k $0.0100  1m15",
        "██████████░░░░░░░░░ 6.0k of 12.0k tokens",
        "█░░░░░░░░░░░░░░░░░░ $0.0500 of $1.00",
        "children: 3 running, 1 failed",
    ];
    assert_eq!(team().rows(24, 60), expected);
}

#[test]
fn of_a_thousand_children_those_at_work_are_shown_under_their_parents_and_all_are_counted() {
    let mut tree = Tree::new();
    for n in 0..998 {
        tree.add(0, "reader", "wait", if n < 400 { DONE } else { Activity::Queued });
    }
    let analyst = tree.add(0, "analyst", "late", Activity::Delegating);
    tree.add(analyst, "writer", "busy", Activity::Asking);
    let rows = tree.rows(24, 60);
    assert!(rows[10].starts_with("└ analyst") && rows[11].starts_with("  └ writer busy"), "{rows:#?}");
    assert_eq!((rows.len(), &*rows[12]), (16, "… and 989 more"));
    assert_eq!(rows[15], "children: 2 running, 598 queued, 400 done");
}

#[test]
fn the_rows_fit_a_screen_of_any_size_and_foreign_text_cannot_act() {
    let mut tree = team();
    let task = "a\x1b[2J\u{9b}1A\r\n\t\u{202e}👩‍👩‍👧❤️e\u{301}界".repeat(3);
    let deepest =
        (0..8).fold(0, |parent, _| tree.add(parent, &"長".repeat(30), &task, Activity::Calling((*task).into())));
    (tree.0[deepest].usage.tokens, tree.0[deepest].elapsed) = (u64::MAX.into(), Duration::MAX);
    for (height, width) in [1, 2, 4, 7, 24, 200].into_iter().flat_map(|rows| (1..200).map(move |it| (rows, it))) {
        let rows = tree.rows(height, width);
        assert!(rows.len() < height, "{height}: {rows:#?}");
        assert!(rows.iter().all(|row| row.width() < width), "{width}: {rows:#?}");
        assert!(!rows.concat().contains(|it: char| it.is_control() || it == '\u{202e}'), "{rows:#?}");
    }
}

#[test]
fn plain_lines_tell_each_start_and_end_once_however_late_they_look() {
    let (mut tree, mut lines) = (Tree::new(), Lines::default());
    let analyst = tree.add(0, "analyst", "Compare\n[9] forged \x1b[2J", Activity::Asking);
    assert_eq!(lines.news(&tree.0), "[1] analyst started: Compare [9] forged \\u001b[2J\n");
    tree.add(analyst, "reader", "Read", DONE);
    let both = "[2] reader started by [1]: Read\n[2] reader ended: success, 1200 tokens, $0.010000, 75.0 s\n";
    assert_eq!([lines.news(&tree.0), lines.news(&tree.0)], [both, ""]);
}

#[test]
fn an_answer_comes_out_the_same_wherever_it_is_split_and_whatever_is_missed() {
    const TEXT: &str = " a\x1b[2Jb\u{9b}c\rd\r\n\té \n";
    let cuts = || (0..=TEXT.len()).filter(|&at| TEXT.is_char_boundary(at));
    for (first, second) in cuts().flat_map(|first| cuts().filter(move |&it| it >= first).map(move |it| (first, it))) {
        for (misses_a_delta, misses_the_reply) in [(false, false), (false, true), (true, false), (true, true)] {
            let mut answer = Answer::default();
            let mut shown = answer.asked() + &answer.heard(&TEXT[..first]);
            if misses_a_delta {
                answer.missed();
            } else {
                shown += &answer.heard(&TEXT[first..second]);
            }
            shown += &answer.heard(&TEXT[second..]);
            if !misses_the_reply {
                shown += &answer.replied(TEXT, 0);
            }
            assert_eq!(shown + &answer.concluded(TEXT, true), " a\\u001b[2Jb\\u009bc\\u000dd\n\té\n");
        }
    }
}

#[test]
fn text_before_a_call_is_a_paragraph_of_its_own_and_gives_the_screen_back() {
    for (result, is_success) in [("It rose", true), ("I will look.\n\nIt rose", false)] {
        let mut answer = Answer::default();
        let mut shown = answer.asked() + &answer.heard("I will");
        assert!(answer.has_the_floor());
        shown += &answer.replied("I will look.", 1);
        assert!(!answer.has_the_floor());
        shown += &(answer.asked() + &answer.heard("It") + &answer.concluded(result, is_success));
        assert_eq!(shown, "I will look.\n\nIt rose\n");
    }
}

#[test]
fn a_reply_that_is_retried_or_rewritten_is_followed_by_the_whole_answer() {
    let mut answer = Answer::default();
    let mut shown = answer.asked() + &answer.heard("It fe") + &answer.failed();
    assert!(answer.was_cut_off());
    shown += &(answer.asked() + &answer.heard("So: 7") + &answer.replied("So: 7", 0) + &answer.concluded("7", true));
    assert_eq!(shown, "It fe\n\nSo: 7\n\n7\n");
}
