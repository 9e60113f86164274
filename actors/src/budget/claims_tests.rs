//! What sessions claim, and in which order they are served.

use depute_messages::{Budget, Usage};

use super::claims::{Claims, Rank};
use super::terms::{Amount, Child, Outcome, Payer, Reading, Settlement, Want};

fn tokens(tokens: u64) -> Amount {
    Amount { tokens, micros: 0 }
}

fn join(claims: &mut Claims, parent: Payer) -> Payer {
    claims.join(parent.below(1), 0, &Child { posture: "any".into(), limits: Budget::new(), spent: Usage::default() })
}

/// Starts a request that is likely to cost 100 tokens.
fn start(claims: &mut Claims, payer: Payer) {
    claims.start(payer, Some(tokens(100)), tokens(1_000_000));
}

fn pay(claims: &mut Claims, payer: Payer, spent: u64) {
    claims.settle(payer, Settlement { spent: tokens(spent), outcome: Outcome::Replied(10) }, true);
}

/// What the others claim, and how many of them are working and slow.
fn seen_by(claims: &mut Claims, payer: Payer) -> (u64, u64, u64) {
    claims.refresh();
    claims.others(payer, 0).map(|it| (it.claimed.tokens, it.working, it.slow)).unwrap()
}

fn siblings<const N: usize>() -> (Claims, [Payer; N]) {
    let mut claims = Claims::new();
    let payers = [(); N].map(|()| join(&mut claims, Payer::ROOT));
    (claims, payers)
}

#[test]
fn a_claim_is_more_cautious_once_the_budget_is_scarce_within_a_quarter_of_the_room() {
    let (mut claims, [one, other]) = siblings();
    assert_eq!(seen_by(&mut claims, other), (0, 0, 0));
    start(&mut claims, one);
    assert_eq!(seen_by(&mut claims, other), (700, 1, 0));
    claims.note_scarcity();
    assert_eq!(seen_by(&mut claims, other), (2500, 1, 0));
    assert_eq!([4000, 0].map(|room| claims.need(other, tokens(100), tokens(room)).tokens), [1000, 400]);
}

#[test]
fn a_silent_session_claims_only_what_is_likely_and_then_nothing_once_no_other_is_working() {
    let (mut claims, [first, second, observer]) = siblings();
    start(&mut claims, first);
    start(&mut claims, second);
    for (wholly, expected) in
        [(true, (1400, 2, 0)), (true, (1100, 1, 1)), (true, (800, 0, 2)), (false, (800, 0, 2)), (true, (400, 0, 1))]
    {
        claims.lapse(1, wholly);
        assert_eq!(seen_by(&mut claims, observer), expected);
    }
    assert_eq!(seen_by(&mut claims, second), (0, 0, 0), "the one that was silent longest goes first");
}

#[test]
fn a_session_claims_nothing_while_its_only_request_waits() {
    let (mut claims, [one, other]) = siblings();
    start(&mut claims, one);
    claims.queue(one, true);
    assert_eq!(seen_by(&mut claims, other), (700, 1, 0));
    pay(&mut claims, one, 100);
    assert_eq!(seen_by(&mut claims, other), (0, 0, 0));
    claims.queue(one, false);
    assert_eq!(seen_by(&mut claims, other), (600, 1, 0));
}

#[test]
fn the_first_ending_lowers_the_claims_of_the_others() {
    let (mut claims, [ended, working, observer]) = siblings();
    start(&mut claims, ended);
    start(&mut claims, working);
    pay(&mut claims, ended, 100);
    claims.leave(ended, 0);
    assert!((150..170).contains(&seen_by(&mut claims, observer).0));
}

#[test]
fn sessions_are_served_in_the_order_that_they_started_and_a_resumed_one_has_started() {
    let (mut claims, [late, early, new]) = siblings();
    start(&mut claims, early);
    start(&mut claims, late);
    start(&mut claims, early);
    let mut spent = Usage::default();
    spent.requests = 1;
    assert_eq!(claims.next_key(), 4);
    let resumed = claims.join(Payer::ROOT, 0, &Child { posture: "any".into(), limits: Budget::new(), spent });
    assert!([early, late, resumed, new].map(|payer| claims.rank(payer)).is_sorted_by(|one, next| one < next));
    assert!(matches!(claims.rank(new), Rank::New { .. }));
}

#[test]
fn a_parent_claims_what_it_takes_to_read_its_children_once_one_has_started() {
    let (mut claims, [parent, observer]) = siblings();
    start(&mut claims, parent);
    pay(&mut claims, parent, 100);
    let want = Want { input: 1000, output: 100, min_output: 1, price: None };
    claims.keep(parent, Reading { want, saving: (0, 0), least_input: 0, bytes_a_token: 4 }, tokens(1_000_000));
    let [one, other] = [(); 2].map(|()| join(&mut claims, parent));
    assert_eq!((seen_by(&mut claims, observer).0, claims.leaves(0)), (0, 3));
    start(&mut claims, one);
    claims.leave(one, 400);
    assert_eq!((seen_by(&mut claims, observer).0, claims.kept(other, 0).tokens), (1200, 1200));
    assert_eq!(claims.leaves(0), 2);
    claims.leave(other, 0);
    assert_eq!((seen_by(&mut claims, observer).1, claims.leaves(0)), (1, 2));
}

#[test]
fn a_parent_reads_more_of_a_child_that_took_a_turn_or_has_a_result_and_still_claims_after_a_turn_of_its_own() {
    for (turns, result_bytes, kept) in [(0, 0, 700), (1, 0, 800), (0, 40, 810)] {
        let (mut claims, [parent, observer]) = siblings();
        let want = Want { input: 1000, output: 0, min_output: 0, price: None };
        claims.keep(parent, Reading { want, saving: (100, 300), least_input: 0, bytes_a_token: 4 }, tokens(1500));
        let [child, _] = [(); 2].map(|()| join(&mut claims, parent));
        (0..turns).for_each(|_| pay(&mut claims, child, 1));
        claims.leave(child, result_bytes);
        pay(&mut claims, parent, 1);
        assert_eq!(seen_by(&mut claims, observer).0, kept);
    }
}

#[test]
fn a_session_that_has_cost_many_times_the_others_is_served_after_new_ones() {
    let (mut claims, [long, usual, new]) = siblings();
    for (payer, spent) in [(long, 1000), (usual, 100)] {
        start(&mut claims, payer);
        pay(&mut claims, payer, spent);
    }
    for _ in 0..4 {
        let short = join(&mut claims, Payer::ROOT);
        pay(&mut claims, short, 100);
        claims.leave(short, 0);
    }
    assert!([usual, new, long].map(|payer| claims.priority(payer)).is_sorted_by(|one, next| one < next));
}

#[test]
fn a_request_is_likely_to_cost_its_estimated_input_and_the_replies_so_far_and_no_claim_is_unbounded() {
    let (mut claims, [one, other]) = siblings();
    pay(&mut claims, one, 100);
    assert_eq!(claims.likely(other, &Want { input: 1000, output: 100, min_output: 1, price: None }, 50).tokens, 60);
    claims.start(one, Some(Amount::UNLIMITED), Amount::UNLIMITED);
    assert_eq!(seen_by(&mut claims, other).0, 1 << 40);
}
