//! The rules that share out a scarce budget, one at a time.

use depute_messages::{Budget, Usage};

use super::ledger::{Ask, Ledger, Waiter};
use super::sharing::Sharing;
use super::terms::{Amount, Child, Denial, Grant, Hint, Outcome, Payer, Reading, Settlement, Share, Want};

struct Nobody;

impl Waiter for Nobody {
    fn answer(self, _: Result<Grant, Denial>) {}
}

fn tokens(tokens: u64) -> Amount {
    Amount { tokens, micros: 0 }
}

fn join(ledger: &mut Ledger<Nobody>, limits: Budget) -> Payer {
    ledger.join(Payer::ROOT.below(1), &Child { posture: "any".into(), limits, spent: Usage::default() })
}

/// A run with a limit of so many tokens, and its children.
fn run<const N: usize>(limit: u64, sharing: Sharing) -> (Ledger<Nobody>, [Payer; N]) {
    let mut ledger = Ledger::after(&Budget::new().tokens(limit), Share(0), &Usage::default(), sharing);
    let children = [(); N].map(|()| join(&mut ledger, Budget::new()));
    (ledger, children)
}

fn ask(payer: Payer, input: u64, output: u64) -> Ask {
    let hint = Hint { input, may_lower: true, needs_permit: false };
    Ask { payer, want: Want { input, output, min_output: 0, price: None }, hint, spare: Amount::default() }
}

#[test]
fn a_request_waits_for_the_claims_of_those_at_work_and_beside_slow_ones_counts_only_its_own_cost() {
    // Either session is likely to need 400 in all.
    for (limit, is_slow, waits) in [(800, false, false), (799, false, true), (500, true, false), (499, true, true)] {
        let (mut ledger, [working, asking]) = run(limit, Sharing::default());
        assert!(!ledger.is_claimed(0, &ask(asking, 10_000, 0)), "nobody else is at work");
        ledger.claims.start(working, Some(tokens(100)), tokens(limit));
        (0..2).filter(|_| is_slow).for_each(|_| ledger.lapse(false));
        assert_eq!(ledger.is_claimed(0, &ask(asking, 100, 0)), waits, "{limit}");
    }
}

#[test]
fn what_the_hosts_account_has_left_bounds_only_the_room_of_the_run() {
    let (mut ledger, []) = run(9000, Sharing::default());
    let child = join(&mut ledger, Budget::new().tokens(5000));
    ledger.sharing.backer = Some((tokens(1000), tokens(1000)));
    assert_eq!([0, 1].map(|account| ledger.likely_room(account, child).tokens), [1000, 5000]);
}

#[test]
fn a_journalled_map_has_a_third_of_its_budget_in_flight_and_a_tenth_more_beside_a_few_slow_requests() {
    let is_too_much = |sharing, lapses, holds, amount| {
        let (mut ledger, [child]) = run(90_000, sharing);
        (ledger.sharing.lapses, ledger.accounts[0].holds) = (lapses, holds);
        ledger.risks_too_much(0, &ask(child, 10, 0), tokens(amount))
    };
    assert!(is_too_much(Sharing::of_map(true), 0, 1, 31_000) && !is_too_much(Sharing::of_map(true), 0, 1, 29_000));
    assert!(is_too_much(Sharing::of_map(true), 1, 16, 38_000) && !is_too_much(Sharing::of_map(true), 1, 15, 38_000));
    assert!(!is_too_much(Sharing::of_map(false), 0, 1, 89_000) && !is_too_much(Sharing::new(16, true), 0, 1, 71_000));
}

#[test]
fn a_limit_is_guessed_only_after_a_wait_or_a_lost_reply_and_never_far_below_the_input() {
    let (mut ledger, [child, ..]) = run::<4>(100_000, Sharing::default());
    let lowered = |ledger: &Ledger<Nobody>, input, output| ledger.lowered(&ask(child, input, output), output);
    assert_eq!(lowered(&ledger, 1000, 64_000), None);
    ledger.sharing.lapses = 1;
    assert_eq!([1000, 10_000, 30_000].map(|input| lowered(&ledger, input, 64_000)), [Some(2048), Some(5000), None]);

    let grant = Grant { output: 0, shortfall: None, is_guess: false, kept: tokens(0) };
    ledger.sharing.lapses = 0;
    ledger.sharing.settle(grant, Settlement { spent: tokens(0), outcome: Outcome::Lost });
    assert_eq!([64_000, 2048].map(|output| lowered(&ledger, 1000, output)), [Some(2048), None]);
}

#[test]
fn a_parent_keeps_back_its_reading_up_to_three_quarters_unless_it_could_never_pay_for_it() {
    for (input, least_input, kept) in [(10_000, 0, 14_000), (200_000, 1000, 75_000), (200_000, 80_000, 0)] {
        let (mut ledger, [child]) = run(100_000, Sharing::default());
        let want = Want { input, output: 64_000, min_output: 1, price: None };
        ledger.keep(Payer::ROOT, Reading { want, saving: (0, 0), least_input, bytes_a_token: 4 });
        assert_eq!(ledger.claims.kept(child, 0).tokens, kept);
    }
}
