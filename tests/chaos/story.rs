//! One run's part of the trace, put together as a tree for the checks to read.

use std::time::Duration;

use depute::{Budget, Caller, Event, EventKind, Purpose, Report, SessionId, SessionReport, Status, ToolCall};

use crate::plan::{Agent, HOUR, Passage, Plan, ROLES, Role, Root, Run};
use crate::trace::{Invoked, Moment, Sent, Started, Trace};

pub(crate) struct Story<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) trace: &'a Trace,
    pub(crate) run: &'a Run,
    pub(crate) report: &'a Report,
    /// When the sink got the report.
    pub(crate) reported: Moment,
    pub(crate) events: &'a [(Duration, Event)],
    /// The root, if it is a session, and then each child and cache hit as it started.
    pub(crate) sessions: Vec<Session<'a>>,
}

pub(crate) struct Session<'a> {
    pub(crate) id: SessionId,
    /// Nearest first. The last may be the host, which is no session.
    pub(crate) ancestors: Vec<SessionId>,
    pub(crate) task: String,
    pub(crate) parent_turn: u32,
    pub(crate) agent: &'a Agent,
    /// Its agent's, unless it continues another session.
    pub(crate) role: &'static Role,
    pub(crate) budget: Budget,
    /// The earliest along its ancestry, as the plan has them.
    pub(crate) deadline: Duration,
    pub(crate) cancelled: Moment,
    pub(crate) ended: Duration,
    pub(crate) status: Status,
    pub(crate) result: &'a str,
    /// A cache hit has none.
    pub(crate) line: Option<&'a SessionReport>,
    /// Those for its turns.
    pub(crate) requests: Vec<&'a Sent>,
    /// Those for summaries and closing answers too.
    pub(crate) all_requests: Vec<&'a Sent>,
    pub(crate) tools: Vec<&'a Invoked>,
}

/// The only item, since `what` is to happen exactly once.
pub(crate) fn only<T>(what: &str, mut items: impl Iterator<Item = T>) -> T {
    let first = items.next().unwrap_or_else(|| panic!("{what} is missing"));
    assert!(items.next().is_none(), "{what} came twice");
    first
}

impl<'a> Story<'a> {
    pub(crate) fn all(plan: &'a Plan, trace: &'a Trace) -> Vec<Self> {
        trace.runs.iter().map(|started| Self::new(plan, trace, started)).collect()
    }

    fn new(plan: &'a Plan, trace: &'a Trace, started: &'a Started) -> Self {
        let (run, events) = (&plan.runs[started.index], &started.events);
        let (reported, report) = only("a run's report", trace.reports.iter().filter(|(_, r)| r.run_id == started.id));
        let mut story = Self { plan, trace, run, report, reported: *reported, events, sessions: Vec::new() };
        if let Root::Agent(index) = run.root {
            let output = &report.output;
            let root = story.session(output.session, index.to_string(), (reported.at, output.status, &output.result));
            story.sessions.push(root);
        }
        for (at, event) in events {
            if let EventKind::DelegateStart { task, parent_turn, .. } = &event.kind {
                let child = story.child(*at, event.caller.as_ref().unwrap(), task, *parent_turn);
                story.sessions.push(child);
            }
        }
        story
    }

    /// A session under the run's own limits.
    fn session(&self, id: SessionId, task: String, ending: (Duration, Status, &'a str)) -> Session<'a> {
        let (ended, status, result) = ending;
        let requests = || self.trace.requests.iter().filter(|sent| sent.request.session() == id);
        Session {
            id,
            ancestors: Vec::new(),
            agent: self.plan.agent(&task),
            role: self.plan.agent(&task).role,
            task,
            parent_turn: 0,
            budget: self.run.budget,
            deadline: self.deadline(),
            cancelled: self.cancelled(),
            ended,
            status,
            result,
            line: self.report.sessions.iter().find(|line| line.id == id),
            requests: requests().filter(|sent| sent.request.purpose() == Purpose::Turn).collect(),
            all_requests: requests().collect(),
            tools: self.trace.tools.iter().filter(|invoked| invoked.session == id).collect(),
        }
    }

    fn child(&self, started: Duration, caller: &Caller, task: &str, parent_turn: u32) -> Session<'a> {
        let endings = self.events.iter().filter_map(|(at, event)| match &event.kind {
            EventKind::DelegateComplete { session: child_id, status, result, .. } => {
                (*child_id == caller.session()).then_some((*at, *status, result.as_str()))
            }
            _ => None,
        });
        let mut child = self.session(caller.session(), task.to_owned(), only("a child's ending", endings));
        child.ancestors = std::iter::successors(caller.parent(), |above| above.parent()).map(Caller::session).collect();
        child.role = ROLES.iter().find(|role| role.name == caller.posture()).unwrap();
        (child.budget, child.parent_turn) = (child.agent.budget, parent_turn);
        if let Some(parent) = self.parent(&child) {
            (child.deadline, child.cancelled) = (parent.deadline, parent.cancelled.min(self.dismissal(parent, &child)));
        }
        child.cancelled = child.cancelled.min(self.trace.pruned.get(&child.id).copied().unwrap_or(Moment::NEVER));
        child.deadline = child.deadline.min(started + child.budget.timeout.unwrap_or(HOUR));
        if let (Passage::Abandon(after), true) = (child.agent.passage, self.plan.meddles) {
            child.cancelled = child.cancelled.min(Moment::end_of(started + after));
        }
        child
    }

    /// When `parent` cancelled the delegation of `child`, or gave its last answer.
    pub(crate) fn dismissal(&self, parent: &Session, child: &Session) -> Moment {
        let ids: Vec<_> = self.attempts(child).chain([child]).map(|attempt| attempt.id.to_string()).collect();
        let cancels = |sent: &&&Sent| {
            let (calls, is_its_turn) = (sent.calls(), sent.request.turn() == child.parent_turn);
            let is_cancel = |call: &&ToolCall| call.name == "delegate_cancel";
            let mut after_its_continue =
                calls.iter().skip_while(|call| !(is_its_turn && continues_as(call, &child.task))).filter(is_cancel);
            calls.iter().filter(is_cancel).any(|call| ids.iter().any(|id| call.arguments.contains(id)))
                || after_its_continue.any(|call| self.first_of(parent, id_in(call)) == self.first_of(parent, child.id))
        };
        let answer = parent.requests.last().filter(|_| parent.status == Status::Success);
        parent.requests.iter().find(cancels).or(answer).map_or(Moment::NEVER, |sent| Moment::end_of(sent.span.to.at))
    }

    /// The delegation that `parent`'s child `id` goes back to, through any number of continues.
    ///
    /// A delegation is known by its turn and its task. Neither is enough, since another turn may give the same task.
    fn first_of(&self, parent: &Session, id: SessionId) -> Option<(u32, &'a str)> {
        let (turn, task) = self.events.iter().find_map(|(_, event)| match &event.kind {
            EventKind::DelegateStart { session, task, parent_turn, .. } if *session == id => {
                (event.caller.as_ref()?.parent()?.session() == parent.id).then_some((*parent_turn, task.as_str()))
            }
            _ => None,
        })?;
        let mut calls = parent.requests.iter().filter(|sent| sent.request.turn() == turn).flat_map(|sent| sent.calls());
        match calls.find(|call| continues_as(call, task)) {
            Some(call) => self.first_of(parent, id_in(call)),
            None => Some((turn, task)),
        }
    }

    /// The sessions of the delegation that started `child`, in order.
    pub(crate) fn attempts(&self, child: &Session) -> impl Iterator<Item = &Session<'a>> {
        self.children().filter(|other| {
            (&other.ancestors, other.parent_turn, &other.task) == (&child.ancestors, child.parent_turn, &child.task)
        })
    }

    pub(crate) fn deadline(&self) -> Duration {
        self.run.start + self.run.budget.timeout.unwrap_or(HOUR)
    }

    /// When the host cancelled the run, dropped it or gave up waiting for it.
    pub(crate) fn cancelled(&self) -> Moment {
        let shutdown = self.plan.shutdown.map(|(at, grace)| Moment::end_of(at + grace));
        self.trace.hung_up.get(&self.report.run_id).copied().into_iter().chain(shutdown).min().unwrap_or(Moment::NEVER)
    }

    pub(crate) fn parent(&self, child: &Session) -> Option<&Session<'a>> {
        self.sessions.iter().find(|session| child.ancestors.first() == Some(&session.id))
    }

    pub(crate) fn above(&self, child: &Session) -> impl Iterator<Item = &Session<'a>> {
        self.sessions.iter().filter(|session| child.ancestors.contains(&session.id))
    }

    /// `top` and its descendants.
    pub(crate) fn subtree(&self, top: &Session) -> impl Iterator<Item = &Session<'a>> {
        self.sessions.iter().filter(|session| session.id == top.id || session.ancestors.contains(&top.id))
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = &Session<'a>> {
        self.sessions.iter().filter(|session| !session.ancestors.is_empty())
    }
}

fn continues_as(call: &ToolCall, task: &str) -> bool {
    call.name == "delegate_continue" && call.arguments.parse::<serde_json::Value>().unwrap()["task"] == task
}

fn id_in(call: &ToolCall) -> SessionId {
    call.arguments.parse::<serde_json::Value>().unwrap()["id"].as_str().unwrap().parse().unwrap()
}
