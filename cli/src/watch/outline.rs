//! Which sessions get a row when there is no room for all, and how they hang together.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::iter::successors;

use depute::{Activity, SessionView};

/// At most `room` of `sessions`, which come parents first. Each is below its parent, with the lines that lead to it.
pub(super) fn outline(sessions: &[SessionView], room: usize) -> Vec<(Vec<&'static str>, &SessionView)> {
    let places: HashMap<_, _> = sessions.iter().enumerate().map(|(place, session)| (session.id, place)).collect();
    let parent = |place: &usize| places.get(&sessions[*place].parent?).copied();

    let mut by_claim = Vec::from_iter(0..sessions.len());
    by_claim.sort_by_key(|&place| claim(&sessions[place].activity, place));
    let mut chosen = BTreeSet::new();
    for place in by_claim {
        let left = room - chosen.len();
        if left == 0 {
            break;
        }
        let missing = Vec::from_iter(successors(Some(place), parent).take_while(|place| !chosen.contains(place)));
        if missing.len() <= left {
            chosen.extend(missing);
        }
    }

    let mut children = BTreeMap::<_, Vec<_>>::new();
    chosen.iter().for_each(|place| children.entry(parent(place)).or_default().push(*place));
    let roots = children.remove(&None).unwrap_or_default();
    let (mut pending, mut rows) = (Vec::from_iter(roots.into_iter().rev().map(|root| (Vec::new(), root))), Vec::new());
    while let Some((guides, place)) = pending.pop() {
        for (from_last, child) in children.remove(&Some(place)).unwrap_or_default().into_iter().rev().enumerate() {
            let above = guides.iter().map(|&guide| if matches!(guide, "├ " | "│ ") { "│ " } else { "  " });
            pending.push((above.chain([if from_last == 0 { "└ " } else { "├ " }]).collect(), child));
        }
        rows.push((guides, &sessions[place]));
    }
    rows
}

/// The least comes first: those that need the user, those at work, those that wait, and last the latest to be over.
fn claim(activity: &Activity, place: usize) -> (u8, usize) {
    match activity {
        Activity::Approval(_) => (0, place),
        Activity::Delegating => (2, place),
        Activity::Queued => (3, place),
        Activity::Ended(status) => (4 + u8::from(status.is_success()), usize::MAX - place),
        _ => (1, place),
    }
}
