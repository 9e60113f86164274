//! Turns a seed into a plan.

use std::ops::RangeInclusive;
use std::time::Duration;

use depute::testing::Fault;
use depute::{Budget, ClosingAnswer, Cost};
use fastrand::Rng;

use crate::plan::{
    Act, Agent, Call, Fate, HangUp, LONGEST_DELAY, LongWork, Passage, Plan, ROLES, Rebuff, Root, Run, Steer, Step,
    Strike, TOOLS, ToolUse, Turn, Whom,
};

/// Delays are few and coarse, so that things often fall on the same instant and race.
const TICK: Duration = Duration::from_millis(250);
/// Past this many agents, no tree grows.
const MOST_AGENTS: usize = 30;

struct Generator {
    rng: Rng,
    /// Scales the chance of each mishap. Calm seeds grow whole trees, and rough ones pile faults up.
    roughness: u32,
    steers: bool,
    agents: Vec<Agent>,
    uses: Vec<ToolUse>,
}

pub(crate) fn plan(seed: u64) -> Plan {
    let mut rng = Rng::with_seed(seed);
    let mut dice =
        Generator { roughness: rng.u32(0..=3), steers: rng.bool(), rng, agents: Vec::new(), uses: Vec::new() };
    Plan {
        seed,
        runs: dice.several(1..=3, Generator::run),
        max_concurrency: dice.pick(&[(1, 1), (1, 3), (2, 256)]),
        max_depth: dice.pick(&[(1, 1), (2, 2), (6, 3)]),
        max_restarts: dice.pick(&[(1, 0), (1, 1), (4, 3)]),
        account: dice.maybe(40, |dice| dice.tokens() * 2),
        steers: dice.steers,
        meddles: dice.chance(60),
        retries: dice.rng.u32(0..=2),
        // A sink that never returns keeps its run's place, by design.
        sink: Act { after: dice.delay(), then: dice.pick(&[(4, Fate::Pass), (1, Fate::Panic)]) },
        shutdown: dice.maybe(8, |dice| (dice.delay() * 2, dice.delay())),
        bytes_a_token: dice.pick(&[(1, 1), (1, 4)]),
        counts: dice.chance(50),
        may_lower: dice.chance(50),
        patience: dice.pick(&[(2, Duration::ZERO), (2, LONGEST_DELAY), (1, LONGEST_DELAY * 30)]),
        outage: dice.maybe(25, |dice| TICK * 3..LONGEST_DELAY * 2 + dice.delay() * 4).unwrap_or_default(),
        long_work: dice.long_work(),
        agents: dice.agents,
        uses: dice.uses,
    }
}

impl Generator {
    fn run(&mut self) -> Run {
        let root = if self.chance(20) { Root::Host(self.children(4, 1)) } else { Root::Agent(self.agent(0)) };
        let mut budget = self.budget();
        budget.cost = self.maybe(10, |dice| Cost::from_micros(dice.tokens()));
        budget.delegations = self.maybe(15, |dice| dice.rng.u64(0..6));
        budget.turns = self.maybe(5, |dice| dice.rng.u32(0..3));
        Run {
            start: self.delay(),
            root,
            budget,
            withheld: self.maybe(10, |dice| dice.pick(&[(1, "set"), (1, "send")])),
            strikes: self.several(0..=self.roughness as usize, Self::strike),
            hang_up: self.maybe(25, |dice| HangUp {
                after: dice.delay() * dice.rng.u32(0..3),
                yields: dice.rng.u32(0..4),
                drops_handle: dice.chance(50),
            }),
            prune: self.maybe(20, |dice| (dice.delay() * dice.rng.u32(1..3), dice.rng.usize(..8))),
        }
    }

    /// In half of the seeds, transcripts grow long and the agents read handles.
    fn long_work(&mut self) -> LongWork {
        let is_long = usize::from(self.chance(50));
        for turn in self.agents.iter_mut().flat_map(|agent| &mut agent.turns) {
            if let Step::Calls(calls) = &mut turn.step {
                calls.extend((0..self.rng.usize(..=2 * is_long)).map(|_| Call::Read(self.rng.usize(..100))));
            }
        }
        let replies = self.several(5..=5, |dice| {
            let step = dice.pick(&[(6, Some(0)), (2, Some(400)), (1, Some(5000)), (1, None)]);
            dice.turn(step.map_or(Step::Calls(vec![Call::Read(0)]), Step::Answer))
        });
        LongWork {
            compaction: self.pick(&[(2, None), (4 * is_long, Some(true)), (1, Some(false))]),
            closing_answer: self.pick(&[(1, ClosingAnswer::Off), (2, ClosingAnswer::On), (1, ClosingAnswer::Early)]),
            window: self.pick(&[(2, None), (is_long, Some(3000)), (is_long, Some(6000))]),
            chatter: is_long * self.pick(&[(1, 0), (1, 600), (1, 1800)]),
            padding: is_long * self.pick(&[(1, 500), (2, 3000)]),
            passes_handles: self.chance(70),
            replies,
        }
    }

    fn strike(&mut self) -> Strike {
        let (fault, horizon) = self.pick(&[
            (6, (Fault::KillSession, 40)),
            (3, (Fault::InterruptTool, 5)),
            (2, (Fault::KillHistory, 40)),
            (2, (Fault::KillLedger, 40)),
        ]);
        let first = self.rng.usize(0..horizon);
        Strike { fault, visits: first..first + self.pick(&[(3, 1), (1, 8)]) }
    }

    /// An agent is numbered after its children, so reusing one makes no cycle.
    fn agent(&mut self, depth: u32) -> usize {
        if !self.agents.is_empty() && self.chance(15) {
            return self.rng.usize(..self.agents.len());
        }
        let busy_turns = if depth == 0 { 1..=3 } else { 0..=2 };
        let mut has_children = false;
        let mut turns = self.several(busy_turns, |dice| {
            let calls = dice.calls(depth, has_children);
            has_children |= calls.iter().any(|call| !matches!(call, Call::Tool(_)));
            dice.turn(Step::Calls(calls))
        });
        let padding = self.pick(&[(2, 0), (1, 400), (2, 1500), (1, 5000)]);
        turns.push(self.turn(Step::Answer(padding)));
        let abandon = Passage::Abandon(self.delay());
        let agent = Agent {
            role: &ROLES[self.pick(&[(4, 0), (1, 1), (1, 2)])],
            budget: if self.chance(40) { self.budget() } else { Budget::new() },
            gate: self.act(3),
            passage: self.pick(&[(10, Passage::Once), (1, Passage::Twice), (1, abandon)]),
            turns,
        };
        self.agents.push(agent);
        self.agents.len() - 1
    }

    /// No two are the same, so a second child with one task in one turn is a retry.
    fn children(&mut self, most: usize, depth: u32) -> Vec<usize> {
        let mut children = self.several(1..=most, |dice| dice.agent(depth));
        children.sort_unstable();
        children.dedup();
        children
    }

    fn calls(&mut self, depth: u32, has_children: bool) -> Vec<Call> {
        // A depth of 3 is the highest cap, so some of these ask for too much.
        let delegates = depth <= 3 && self.agents.len() < MOST_AGENTS && self.chance(85 - 15 * depth);
        let children = if delegates { self.children(3, depth + 1) } else { Vec::new() };
        let mut calls = self.several(usize::from(!delegates)..=2, |dice| Call::Tool(dice.tool_use()));
        let (steers, names) = (usize::from(self.steers), usize::from(self.steers && has_children));
        for child in children {
            let (start, resume) = (Steer::Start(child), Steer::Continue(self.whom(), child));
            let ways = [(2, Call::Delegate(child)), (4 * steers, Call::Steer(start)), (3 * names, Call::Steer(resume))];
            calls.push(self.pick(&ways));
        }
        calls.extend(self.several(0..=steers + 2 * names, |dice| Call::Steer(dice.wait_or_cancel())));
        self.rng.shuffle(&mut calls);
        calls
    }

    fn wait_or_cancel(&mut self) -> Steer {
        if self.chance(35) {
            return Steer::Cancel(self.whom());
        }
        let (whom, mode) = (self.maybe(25, Self::whom), self.pick(&[(1, "any"), (1, "all")]));
        Steer::Wait { whom, mode, patience: self.maybe(30, Self::delay).unwrap_or_default() }
    }

    fn whom(&mut self) -> Whom {
        if self.chance(10) { Whom::Stranger } else { Whom::Child(self.rng.usize(..6)) }
    }

    fn tool_use(&mut self) -> usize {
        let (tool, effect) = TOOLS[self.pick(&[(5, 0), (2, 1), (4, 2), (1, 3)])];
        let body = Act { after: self.delay(), ..self.act(6) };
        let (call_hook, approver, result_hook) = (self.act(1), self.act(6), self.act(1));
        self.uses.push(ToolUse { tool, effect, call_hook, approver, body, result_hook });
        self.uses.len() - 1
    }

    fn turn(&mut self, intended: Step) -> Turn {
        let mishaps = [Step::Empty, Step::Ramble, Step::Reject, Step::Cut, Step::Panic, Step::Hang];
        let step = if self.mishap(4) { self.rng.choice(mishaps).unwrap() } else { intended };
        let tries = if self.mishap(3) { self.pick(&[(4, 1), (2, 2), (1, 5), (1, 7)]) } else { 0 };
        let rebuffs = self.several(tries..=tries, |dice| {
            let pause = dice.maybe(70, Self::delay);
            dice.pick(&[(2, Rebuff::RateLimited(pause)), (2, Rebuff::Unavailable), (1, Rebuff::Cut)])
        });
        Turn { hook: self.act(1), rebuffs, latency: self.delay(), step }
    }

    /// The limits that a model can ask for.
    fn budget(&mut self) -> Budget {
        let mut budget = Budget::new();
        budget.tokens = self.maybe(40, |dice| dice.tokens().into());
        budget.tool_calls = self.maybe(15, |dice| dice.rng.u64(1..5));
        budget.timeout = self.maybe(30, |dice| Duration::from_secs(dice.rng.u64(1..8)));
        budget
    }

    /// From less than one request to more than a tree needs.
    fn tokens(&mut self) -> u64 {
        self.rng.u64(1_000..2_000) << self.rng.u32(0..6)
    }

    fn act(&mut self, percent: u32) -> Act {
        let mishap = self.pick(&[(3, Fate::Fail), (3, Fate::Panic), (2, Fate::Hang)]);
        let then = if self.mishap(percent) { mishap } else { Fate::Pass };
        Act { after: self.maybe(10, Self::delay).unwrap_or_default(), then }
    }

    fn delay(&mut self) -> Duration {
        self.pick(&[(3, Duration::ZERO), (2, TICK), (2, TICK * 2), (2, TICK * 4), (1, LONGEST_DELAY)])
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(0..100) < percent
    }

    fn mishap(&mut self, percent: u32) -> bool {
        self.chance(percent * self.roughness)
    }

    fn maybe<T>(&mut self, percent: u32, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.chance(percent).then(|| make(self))
    }

    fn several<T>(&mut self, count: RangeInclusive<usize>, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.rng.usize(count)).map(|_| make(self)).collect()
    }

    /// One of `choices`, each as likely as its weight.
    fn pick<T: Copy>(&mut self, choices: &[(usize, T)]) -> T {
        let lots: Vec<T> = choices.iter().flat_map(|&(weight, choice)| std::iter::repeat_n(choice, weight)).collect();
        lots[self.rng.usize(..lots.len())]
    }
}
