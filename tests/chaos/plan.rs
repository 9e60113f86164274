//! A plan: all that the host, the models and the tools will do in one seed, as plain data.

use std::ops::Range;
use std::time::Duration;

use depute::testing::Fault;
use depute::{Budget, ClosingAnswer, Effect};

/// How long a started write may go on after a stop.
pub(crate) const GRACE: Duration = Duration::from_secs(1);
/// The longest that anything waits on purpose, short of hanging.
pub(crate) const LONGEST_DELAY: Duration = Duration::from_secs(2);
/// The deadline of a run that sets none, and so the end of every hang.
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// No role is given `vault`.
pub(crate) const TOOLS: [(&str, Effect); 4] =
    [("look", Effect::Read), ("set", Effect::Idempotent), ("send", Effect::Write), ("vault", Effect::Write)];

/// A posture.
#[derive(Debug)]
pub(crate) struct Role {
    pub(crate) name: &'static str,
    pub(crate) tools: &'static [&'static str],
    pub(crate) grants: &'static [&'static str],
    pub(crate) delegates: &'static [&'static str],
}

/// A reader has a route to a writer, but not the tools that one needs.
pub(crate) static ROLES: [Role; 3] = [
    Role { name: "writer", tools: &["look", "set", "send"], grants: &[], delegates: &["writer", "broker", "reader"] },
    Role { name: "broker", tools: &["look"], grants: &["set", "send"], delegates: &["writer", "reader"] },
    Role { name: "reader", tools: &["look"], grants: &[], delegates: &["reader", "writer"] },
];

/// One runtime, and the runs on it.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub(crate) seed: u64,
    pub(crate) runs: Vec<Run>,
    /// A task is an index into these.
    pub(crate) agents: Vec<Agent>,
    /// A tool's argument is an index into these.
    pub(crate) uses: Vec<ToolUse>,
    pub(crate) max_concurrency: usize,
    pub(crate) max_depth: u32,
    pub(crate) max_restarts: u32,
    /// The tokens of an account that all the runs draw on.
    pub(crate) account: Option<u64>,
    /// Whether every posture has `background_children`.
    pub(crate) steers: bool,
    /// Whether the host has middleware, hooks and an approver. Without them, their acts are not played.
    pub(crate) meddles: bool,
    /// How often the ready-made middleware retries a child.
    pub(crate) retries: u32,
    pub(crate) sink: Act,
    /// When the host shuts down, and with how much grace.
    pub(crate) shutdown: Option<(Duration, Duration)>,
    pub(crate) bytes_a_token: usize,
    /// Whether the model can count a request's input.
    pub(crate) counts: bool,
    /// Whether the output limit is the model's own and no posture's, so that depute may lower it.
    pub(crate) may_lower: bool,
    /// When the provider turns every request away.
    pub(crate) outage: Range<Duration>,
    /// How long an outage is waited out.
    pub(crate) patience: Duration,
    pub(crate) long_work: LongWork,
}

/// All that has to do with compaction, handles and closing answers.
#[derive(Clone, Debug)]
pub(crate) struct LongWork {
    /// If it is on, the working size is the smallest.
    pub(crate) compaction: Option<bool>,
    pub(crate) closing_answer: ClosingAnswer,
    /// The input above which the model refuses a request.
    pub(crate) window: Option<u64>,
    /// The bytes that the model says beside its calls, and that a tool adds to its result.
    pub(crate) chatter: usize,
    pub(crate) padding: usize,
    /// Whether the model writes handles, its own and strangers', in its children's contexts and in its answers.
    pub(crate) passes_handles: bool,
    /// What the model does with a request for a summary or a closing answer.
    pub(crate) replies: Vec<Turn>,
}

#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub(crate) start: Duration,
    pub(crate) root: Root,
    pub(crate) budget: Budget,
    /// A tool that the host leaves out of the run's capabilities.
    pub(crate) withheld: Option<&'static str>,
    pub(crate) strikes: Vec<Strike>,
    pub(crate) hang_up: Option<HangUp>,
    /// When the host cancels one of the children that then run, and which.
    pub(crate) prune: Option<(Duration, usize)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Root {
    Agent(usize),
    /// The host delegates to these itself.
    Host(Vec<usize>),
}

/// A fault at these of a run's checkpoints, counted from 0. An interruption counts only those in tools.
#[derive(Clone, Debug)]
pub(crate) struct Strike {
    pub(crate) fault: Fault,
    pub(crate) visits: Range<usize>,
}

/// The host stops a run early.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HangUp {
    pub(crate) after: Duration,
    /// Lets the tree take some steps first, so that the stop lands within an instant's work.
    pub(crate) yields: u32,
    pub(crate) drops_handle: bool,
}

/// The script of a session. Several sessions may follow one, which is how the cache gets its hits.
#[derive(Clone, Debug)]
pub(crate) struct Agent {
    pub(crate) role: &'static Role,
    /// What its parent asks for it.
    pub(crate) budget: Budget,
    /// What the middleware does before it passes the delegation on, and how it then does.
    pub(crate) gate: Act,
    pub(crate) passage: Passage,
    pub(crate) turns: Vec<Turn>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Passage {
    Once,
    /// It asks again, whatever came of the first attempt.
    Twice,
    /// It drops the attempt after so long.
    Abandon(Duration),
}

#[derive(Clone, Debug)]
pub(crate) struct Turn {
    pub(crate) hook: Act,
    /// How the provider turns away the first tries.
    pub(crate) rebuffs: Vec<Rebuff>,
    pub(crate) latency: Duration,
    pub(crate) step: Step,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Rebuff {
    RateLimited(Option<Duration>),
    Unavailable,
    /// The stream breaks off, and the provider goes on to the output limit.
    Cut,
}

/// What the model does with a request.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Calls(Vec<Call>),
    /// An answer with so many bytes of padding.
    Answer(usize),
    Empty,
    /// It talks until the output limit.
    Ramble,
    Reject,
    /// The stream breaks off, every time.
    Cut,
    Panic,
    Hang,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Call {
    Tool(usize),
    Delegate(usize),
    Steer(Steer),
    /// `read_result`, of one of the handles that any session has been shown.
    Read(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Steer {
    Start(usize),
    /// With no `patience`, it waits for as long as it takes.
    Wait {
        whom: Option<Whom>,
        mode: &'static str,
        patience: Duration,
    },
    Cancel(Whom),
    /// The child keeps its role, and follows this agent's script from here on.
    Continue(Whom, usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Whom {
    /// One of the children that it has been told of. If there is none, a stranger.
    Child(usize),
    Stranger,
}

/// One call of a tool, and what each piece of the host's code does on its way.
#[derive(Clone, Debug)]
pub(crate) struct ToolUse {
    pub(crate) tool: &'static str,
    pub(crate) effect: Effect,
    pub(crate) call_hook: Act,
    pub(crate) approver: Act,
    pub(crate) body: Act,
    pub(crate) result_hook: Act,
}

/// What a piece of the host's code does when it is called.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Act {
    pub(crate) after: Duration,
    pub(crate) then: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Pass,
    Fail,
    Panic,
    Hang,
}

impl Agent {
    /// One that is sent back after its answer gives it again.
    pub(crate) fn turn(&self, turn: usize) -> &Turn {
        &self.turns[turn.min(self.turns.len() - 1)]
    }
}

impl Plan {
    /// The output limit of every request that the budget leaves alone. A model's own is high, so that it is often lowered.
    pub(crate) fn output_limit(&self) -> u64 {
        if self.may_lower { 12_000 } else { 2000 }
    }

    /// The agent whose task this is.
    pub(crate) fn agent(&self, task: &str) -> &Agent {
        &self.agents[task.parse::<usize>().unwrap()]
    }

    /// Whether the host's middleware, hook or approver lets through what it meets with `act`.
    pub(crate) fn lets_through(&self, act: Act) -> bool {
        !self.meddles || act.then == Fate::Pass
    }
}
