//! The ledger against a simple model: a list of every hold and bill, summed afresh at each check.

use std::cell::RefCell;
use std::rc::Rc;

use depute_messages::{Budget, Cost, Funds, Price, Usage};
use fastrand::Rng;

use super::ledger::{Ask, Ledger, Waiter};
use super::sharing::Sharing;
use super::terms::{Amount, Child, Denial, Grant, Hint, Outcome, Payer, Settlement, Share, Ticket, Verdict, Want};

type Answers = Rc<RefCell<Vec<(Ticket, Verdict)>>>;

impl Waiter for (Ticket, Answers) {
    fn answer(self, verdict: Result<Grant, Denial>) {
        self.1.borrow_mut().push((self.0, verdict.map(|grant| grant.output)));
    }
}

struct Session {
    payer: Payer,
    limits: Budget,
    /// Itself first, then its ancestors.
    line: Vec<usize>,
    tool_calls: u64,
}

#[derive(Debug)]
enum State {
    Waiting,
    Held(Amount),
    Spent(Amount),
}

struct World {
    ledger: Ledger<(Ticket, Answers)>,
    answers: Answers,
    sessions: Vec<Session>,
    requests: Vec<(usize, Want, State)>,
}

fn limits(rng: &mut Rng) -> Budget {
    let mut budget = Budget::new();
    budget.tokens = rng.bool().then(|| rng.u64(..6000).into());
    budget.cost = (rng.u8(..4) == 0).then(|| Cost::from_micros(rng.u64(..20_000)));
    budget.tool_calls = (rng.u8(..4) == 0).then(|| rng.u64(..4));
    budget.delegations = (rng.u8(..4) == 0).then(|| rng.u64(..6));
    budget
}

impl World {
    fn new(limits: Budget) -> Self {
        let root = Session { payer: Payer::ROOT, limits, line: vec![0], tool_calls: 0 };
        Self {
            ledger: Ledger::new(&limits, Share(10)),
            answers: Answers::default(),
            sessions: vec![root],
            requests: vec![],
        }
    }

    fn subtree(&self, top: usize) -> impl Iterator<Item = &Session> {
        self.sessions.iter().filter(move |session| session.line.contains(&top))
    }

    /// Whether `amount` more from `session` fits all along its ancestry.
    fn fits(&self, session: usize, amount: Amount, with_holds: bool) -> bool {
        self.sessions[session].line.iter().enumerate().all(|(levels, &top)| {
            let below = self.requests.iter().filter(|(from, ..)| self.sessions[*from].line.contains(&top));
            let total = below.fold(amount, |total, (_, _, state)| match state {
                State::Spent(spent) => total.plus(*spent),
                State::Held(held) if with_holds => total.plus(*held),
                _ => total,
            });
            let cap = |limit: u64| (0..levels).fold(limit, |limit, _| limit * 9 / 10);
            let limits = self.sessions[top].limits;
            limits.tokens.is_none_or(|limit| total.tokens <= cap(limit.get()))
                && limits.cost.is_none_or(|limit| total.micros <= cap(limit.micros()))
        })
    }

    fn ask(&mut self, session: usize, want: Want) {
        let ticket = self.requests.len() as Ticket;
        self.requests.push((session, want, State::Waiting));
        let ask = Ask { payer: self.sessions[session].payer, want, hint: Hint::default(), spare: Amount::default() };
        self.ledger.reserve(ticket, ask, (ticket, self.answers.clone()));
        self.check_answers();
    }

    /// Settles any request, even one that waits or is settled already.
    fn settle(&mut self, ticket: usize, percent: u64) {
        let state = &mut self.requests[ticket].2;
        let spent = match *state {
            State::Held(held) => Amount { tokens: held.tokens * percent / 100, micros: held.micros * percent / 100 },
            State::Spent(spent) => spent,
            State::Waiting => Amount::default(),
        };
        *state = State::Spent(spent);
        self.ledger.settle(ticket as Ticket, Settlement { spent, outcome: Outcome::Replied(0) });
        self.check_answers();
    }

    fn check_answers(&mut self) {
        for (ticket, verdict) in self.answers.take() {
            let (session, want, ref state) = self.requests[ticket as usize];
            assert!(matches!(state, State::Waiting), "answered twice, or after it was withdrawn");
            self.requests[ticket as usize].2 = match verdict {
                Ok(output) => {
                    assert!((want.min_output..=want.output).contains(&output));
                    assert!(self.fits(session, want.amount(output), true), "granted past a limit");
                    assert!(
                        output == want.output || !self.fits(session, want.amount(output + 1), false),
                        "clamped for holds"
                    );
                    State::Held(want.amount(output))
                }
                Err(_) => {
                    let mut path = self.ledger.path(self.sessions[session].payer.account);
                    let has_run_out = path.any(|account| self.ledger.accounts[account].ran_out_for > 0);
                    let could_fit = self.fits(session, want.amount(want.min_output), false);
                    assert!(!could_fit || has_run_out, "denied what could fit");
                    State::Spent(Amount::default())
                }
            };
        }
    }

    /// With nothing in flight, only claims can be in a request's way, and they lapse.
    fn check_progress(&mut self) {
        let any = |world: &Self, wanted: fn(&State) -> bool| world.requests.iter().any(|(.., state)| wanted(state));
        for _ in 0..=2 * self.sessions.len() + 1 {
            if any(self, |state| matches!(state, State::Held(_))) || !any(self, |it| matches!(it, State::Waiting)) {
                return;
            }
            self.ledger.lapse(true);
            self.check_answers();
        }
        panic!("stuck");
    }

    fn delegate(&mut self, parent: usize, limits: Budget) {
        let has_room = |&top: &usize| {
            self.sessions[top].limits.delegations.is_none_or(|most| self.subtree(top).count() as u64 <= most)
        };
        let expected = self.sessions[parent].line.iter().all(has_room);
        let (above, child) =
            (self.sessions[parent].payer.below(1), Child { posture: "any".into(), limits, spent: Usage::default() });
        let payer = self.ledger.delegate(above).then(|| self.ledger.join(above, &child));
        assert_eq!(payer.is_some(), expected);
        let line = [&[self.sessions.len()], &self.sessions[parent].line[..]].concat();
        self.sessions.extend(payer.map(|payer| Session { payer, limits, line, tool_calls: 0 }));
    }

    fn call_tool(&mut self, session: usize) {
        let used = |top| self.subtree(top).map(|session| session.tool_calls).sum::<u64>();
        let expected = self.sessions[session]
            .line
            .iter()
            .all(|&top| self.sessions[top].limits.tool_calls.is_none_or(|most| used(top) < most));
        assert_eq!(self.ledger.call_tool(self.sessions[session].payer), expected);
        self.sessions[session].tool_calls += u64::from(expected);
    }
}

#[test]
fn the_ledger_agrees_with_the_model() {
    for seed in 0..400 {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        let mut world = World::new(limits(rng));
        for _ in 0..80 {
            let session = rng.usize(..world.sessions.len());
            match rng.u8(..10) {
                0..2 => world.delegate(session, limits(rng)),
                2 => world.call_tool(session),
                3..7 => {
                    let (input, output) = (rng.u64(..300), rng.u64(1..1500));
                    let min_output = if rng.bool() { output } else { rng.u64(1..=output) };
                    let price = Some(Price::per_million(rng.f64() * 3.0, rng.f64() * 15.0));
                    world.ask(session, Want { input, output, min_output, price });
                }
                _ if world.requests.is_empty() => {}
                _ => world.settle(rng.usize(..world.requests.len()), rng.u64(..=100).min(rng.u64(..=100))),
            }
            world.check_progress();
        }
        (0..world.requests.len()).for_each(|ticket| world.settle(ticket, 50));
        assert!(world.ledger.accounts.iter().all(|account| account.held == Amount::default()));
    }
}

#[test]
fn a_small_request_does_not_overtake_a_large_one_that_waits() {
    let mut world = World::new(Budget::new().tokens(1000));
    for output in [600, 600, 100] {
        world.ask(0, Want { input: 0, output, min_output: output, price: None });
    }
    assert!(matches!(world.requests[2].2, State::Waiting));
    world.settle(0, 10);
    assert!(matches!(world.requests[1..], [(.., State::Held(_)), (.., State::Held(_))]));
}

#[test]
fn a_model_with_no_price_is_never_counted_as_free() {
    let World { mut ledger, answers, .. } = World::new(Budget::new().cost(Cost::from_dollars(1.0)));
    let want = Want { input: 1, output: 1, min_output: 1, price: None };
    ledger.reserve(
        0,
        Ask { payer: Payer::ROOT, want, hint: Hint::default(), spare: Amount::default() },
        (0, answers.clone()),
    );
    assert_eq!(answers.take(), [(0, Err(Denial::Unpriced))]);
}

#[test]
fn a_denial_names_what_ran_out_and_the_input_that_would_fit() {
    let want = Want { input: 100, output: 50, min_output: 10, price: Some(Price::per_million(1.0, 1.0)) };
    let lack = |tokens, micros| match want.clamp(Amount { tokens, micros }) {
        Err(Denial::Exhausted { dimension, max_input, .. }) => format!("{dimension} {max_input}"),
        other => format!("{other:?}"),
    };
    assert_eq!(
        [lack(109, 500), lack(20, 500), lack(110, 109), lack(110, 110)],
        ["token 99", "token 10", "cost 99", "Ok(10)"]
    );
}

#[test]
fn a_resumed_ledger_has_only_what_was_not_spent() {
    let mut spent = Usage::default();
    (spent.tokens, spent.cost, spent.tool_calls, spent.delegations) = (900.into(), Cost::from_micros(7), 2, 3);
    let mut ledger =
        Ledger::after(&Budget::new().tokens(1000).tool_calls(2).delegations(3), Share(10), &spent, Sharing::default());
    assert_eq!(Funds::from(ledger.accounts[0].spent), Funds::new(spent.tokens, spent.cost));
    assert!(!ledger.call_tool(Payer::ROOT) && !ledger.delegate(Payer::ROOT));
    let (want, answers) = (Want { input: 0, output: 500, min_output: 1, price: None }, Answers::default());
    ledger.reserve(
        0,
        Ask { payer: Payer::ROOT, want, hint: Hint::default(), spare: Amount::default() },
        (0, answers.clone()),
    );
    assert_eq!(answers.take(), [(0, Ok(100))]);
}

#[test]
fn once_a_started_child_has_run_out_a_sibling_that_is_unlikely_to_finish_is_not_started() {
    // The least output that the first child's second request takes, whether the other is already there, and its fate.
    for (min_output, is_there, is_refused) in [(10, true, true), (100, true, false), (10, false, false)] {
        let mut world = World::new(Budget::new().tokens(1000));
        (0..1 + usize::from(is_there)).for_each(|_| world.delegate(0, Budget::new()));
        world.ask(1, Want { input: 600, output: 100, min_output: 100, price: None });
        world.settle(0, 100);
        world.ask(1, Want { input: 600, output: 100, min_output, price: None });
        world.delegate(0, Budget::new());
        let (want, hint) =
            (Want { input: 100, output: 50, min_output: 50, price: None }, Hint { input: 100, ..Hint::default() });
        let ask = Ask { payer: world.sessions[2].payer, want, hint, spare: Amount::default() };
        assert_eq!(world.ledger.worth_starting(&ask).is_err(), is_refused);
    }
}
