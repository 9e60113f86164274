//! Which sessions get a row when there is no room for all, and how they hang together.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::iter::successors;

use depute::{Activity, SessionView};

/// At most `room` of `sessions`, which come parents first. Each is below its parent, with the lines that lead to it.
pub(super) fn outline(sessions: &[SessionView], room: usize) -> Vec<(Vec<&'static str>, &SessionView)> {
    let indices: HashMap<_, _> = sessions.iter().enumerate().map(|(index, session)| (session.id, index)).collect();
    let parent = |index: &usize| indices.get(&sessions[*index].parent?).copied();

    let mut by_priority = Vec::from_iter(0..sessions.len());
    by_priority.sort_by_key(|&index| priority(&sessions[index].activity, index));
    let mut chosen = BTreeSet::new();
    for index in by_priority {
        let left = room - chosen.len();
        if left == 0 {
            break;
        }
        let missing = Vec::from_iter(successors(Some(index), parent).take_while(|index| !chosen.contains(index)));
        if missing.len() <= left {
            chosen.extend(missing);
        }
    }

    let mut children = BTreeMap::<_, Vec<_>>::new();
    chosen.iter().for_each(|index| children.entry(parent(index)).or_default().push(*index));
    let roots = children.remove(&None).unwrap_or_default();
    let (mut pending, mut rows) = (Vec::from_iter(roots.into_iter().rev().map(|root| (Vec::new(), root))), Vec::new());
    while let Some((guides, index)) = pending.pop() {
        for (from_last, child) in children.remove(&Some(index)).unwrap_or_default().into_iter().rev().enumerate() {
            let above = guides.iter().map(|&guide| if matches!(guide, "├ " | "│ ") { "│ " } else { "  " });
            pending.push((above.chain([if from_last == 0 { "└ " } else { "├ " }]).collect(), child));
        }
        rows.push((guides, &sessions[index]));
    }
    rows
}

/// The least comes first: those that need the user, those at work, those that wait, and last the latest to be over.
fn priority(activity: &Activity, index: usize) -> (u8, usize) {
    match activity {
        Activity::Approval(_) => (0, index),
        Activity::Delegating => (2, index),
        Activity::Queued => (3, index),
        Activity::Ended(status) => (4 + u8::from(status.is_success()), usize::MAX - index),
        _ => (1, index),
    }
}
