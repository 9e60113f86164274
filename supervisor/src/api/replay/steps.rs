//! Follows the facts of a recording, and checks each that today's runtime would have had a say in.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use depute_actors::run_hooks;
use depute_actors::state::{Ending, Entry, Fact, Record, RequestDigest, RunSpec, Step, TreeState, Work};
use depute_messages::chat::{Reply, ToolCall, ToolResult};
use depute_messages::hook::Subject;
use depute_messages::model::Request;
use depute_messages::output::Status;
use depute_messages::posture::{Delegates, Fields};
use depute_messages::shape::Shape;
use depute_messages::store::StoreError;
use depute_messages::tool::Effect;
use depute_messages::{Budget, CallKey, Caller, CapabilitySet, Name, Usage, arguments};

use super::{Change, Difference, Replay, limits, request};
use crate::catalog::{Admission, Resolved, Resolver};

/// One of each: under the postures that the run recorded, and under today's.
struct Both<T> {
    recorded: T,
    today: T,
}

struct Session {
    caller: Caller,
    /// None in a pool, for a posture that only its workers have.
    resolved: Option<Both<Arc<Resolved>>>,
    is_in_pool: bool,
    /// Those that are lower today.
    limits: Budget,
    /// Whether one of its own limits or an ancestor's is higher today.
    has_more: bool,
    /// The settled bills of its subtree.
    spent: Usage,
    turn: u32,
    /// The request that has been checked, until its reply.
    request: Option<Request>,
    /// Its calls of this turn that have started.
    started: BTreeSet<CallKey>,
}

struct Steps<'a> {
    replay: Replay<'a>,
    resolvers: Both<Arc<Resolver>>,
    shape: Option<Arc<Shape>>,
    state: TreeState,
    /// By their places in the state.
    sessions: Vec<Session>,
    /// Whether replies and results are recorded as hooks left them, so that to rewrite them again would prove nothing.
    had_hooks: bool,
}

pub(super) async fn first_difference(replay: Replay<'_>) -> Result<Option<Difference>, StoreError> {
    let (run, records) = (replay.recording.report.run_id, replay.recording.records().await?);
    let Some(Record { of: root, fact: Fact::Opened(spec), .. }) = records.first() else {
        return Err(StoreError::Unreadable("the recording has no first record".to_owned()));
    };
    let (spec, today) = (RunSpec::clone(spec), replay.runtime.0.resolver.read().clone());
    let facts = || records.iter().map(|record| &record.fact);
    let postures =
        Vec::from_iter(facts().filter_map(|fact| if let Fact::Posture(it) = fact { Some(&**it) } else { None }));
    let recorded = today
        .clone()
        .with_postures(replay.postures.iter().flatten().chain(postures.iter().copied()), spec.depth_cap)
        .unwrap_or_else(|_| today.clone());
    let raised = facts().rev().find_map(|fact| if let Fact::Limits(it) = fact { Some(*it) } else { None });
    let caller = Caller::root(run, *root, spec.posture.clone().unwrap_or_default(), replay.data.clone());
    let mut steps = Steps {
        shape: spec
            .schema
            .clone()
            .map(|schema| Shape::new(schema, None))
            .transpose()
            .map_err(StoreError::Unreadable)?,
        had_hooks: facts()
            .any(|fact| matches!(fact, Fact::Held { digest: Some(RequestDigest { has_hooks: true, .. }), .. })),
        state: TreeState::new(run, *root, 0, spec),
        sessions: vec![Session::new(caller)],
        resolvers: Both { recorded, today },
        replay,
    };
    if let Err(change) = steps.open(&postures, raised) {
        return Ok(Some(steps.locate(0, change)));
    }
    for record in records.into_iter().skip(1) {
        let (at, of, fact) = (record.at, record.of, record.fact.clone());
        let is_spawn = matches!(fact, Fact::Spawned { .. });
        if is_spawn {
            steps.state.apply(Record::new(at, of, fact.clone()))?;
        }
        if let Some(index) = steps.state.index_of(of)
            && let Err(change) = steps.check(index, at, fact).await
        {
            return Ok(Some(steps.locate(index, change)));
        }
        if !is_spawn {
            steps.state.apply(record)?;
        }
    }
    Ok(None)
}

impl Session {
    fn new(caller: Caller) -> Self {
        let (limits, spent, started) = Default::default();
        Self {
            caller,
            resolved: None,
            is_in_pool: false,
            has_more: false,
            limits,
            spent,
            turn: 0,
            request: None,
            started,
        }
    }
}

impl Both<Arc<Resolved>> {
    /// The default limits of the posture, and its highest.
    fn budgets(&self) -> Both<(Budget, Budget)> {
        let of =
            |resolved: &Resolved| resolved.route.as_ref().map(|it| (it.posture.default_budget, it.posture.max_budget));
        Both { recorded: of(&self.recorded).unwrap_or_default(), today: of(&self.today).unwrap_or_default() }
    }

    /// The limits that the posture has lowered, for a session that was `given` these.
    fn lowered_limits(&self, given: Budget) -> Budget {
        let Both { recorded, today } = self.budgets();
        limits::not_overridden(limits::lowered(recorded.0, today.0), recorded.0, given)
            .within(limits::lowered(recorded.1, today.1))
    }

    fn has_raised_limits(&self) -> bool {
        let Both { recorded, today } = self.budgets();
        limits::is_raised(recorded.0, today.0) || limits::is_raised(recorded.1, today.1)
    }
}

fn names_in(posture: &Fields) -> impl Iterator<Item = &Name> {
    let delegates = if let Delegates::Named(names) = &posture.delegates { Some(names) } else { None };
    posture.named_tools().chain(delegates.into_iter().flat_map(CapabilitySet::iter))
}

impl Steps<'_> {
    /// Resolves the root. It holds what it held, and today also what its `postures` have come to name.
    fn open(&mut self, postures: &[&Fields], raised: Option<Budget>) -> Result<(), Change> {
        let (spec, Both { recorded, today }) = (&self.state.spec, &self.resolvers);
        let newly_named = postures.iter().flat_map(|&old| {
            let new = today.catalog.postures.get(&old.name).into_iter().flat_map(|route| names_in(&route.posture));
            new.filter(move |&name| names_in(old).all(|other| other != name))
        });
        let is_new =
            |name: &&Name| self.replay.postures.as_ref().is_some_and(|all| all.iter().all(|old| old.name != **name));
        let newly_named = newly_named.chain(today.catalog.postures.keys().filter(is_new));
        let root = |resolver: &Resolver, held: Vec<&Name>| {
            let everything = resolver.catalog.everything();
            let held = held.into_iter().filter(|name| everything.contains(name)).cloned().collect();
            let root = resolver.root(spec.posture.as_deref(), Some(held), Admission::New)?;
            Ok::<_, crate::StartError>(self.shape.as_ref().map(|shape| resolver.shaped(&root, shape)).unwrap_or(root))
        };
        let today = root(today, spec.held.iter().chain(newly_named).collect());
        let today = today.map_err(|error| Change::new(format_args!("the run would not start: {error}")))?;
        let both =
            Both { recorded: root(recorded, spec.held.iter().collect()).unwrap_or_else(|_| today.clone()), today };
        let given = raised.unwrap_or(spec.limits);
        let limits = limits::lowered(given, self.replay.budget.or(both.lowered_limits(given)));
        self.sessions[0].has_more = both.has_raised_limits() || limits::is_raised(given, self.replay.budget.or(given));
        (self.sessions[0].limits, self.sessions[0].resolved) = (limits, Some(both));
        Ok(())
    }

    async fn check(&mut self, index: usize, at: u64, fact: Fact) -> Result<(), Change> {
        let mut charge = Usage::default();
        match fact {
            Fact::Spawned { key, route, limits, .. } => {
                let parent = self.spawn(index, route.as_deref(), limits)?;
                self.hooked_call(parent, key).await?;
                charge.delegations = 1;
                return self.charge(parent, at, charge);
            }
            Fact::Held { digest: Some(digest), .. } => self.ask(index, Some(digest)).await?,
            Fact::Billed(bill) => (charge.tokens, charge.cost) = (bill.tokens, bill.cost),
            Fact::ToolBilled { bill, .. } => (charge.tokens, charge.cost) = (bill.tokens, bill.cost),
            Fact::Step(Entry::Replied { reply, .. }) => self.review_reply(index, reply).await?,
            Fact::Step(Entry::Started { key, tool, effect, .. }) => {
                self.clear(index, key, &tool, effect).await?;
                charge.tool_calls = 1;
            }
            Fact::Step(Entry::Returned(key, result)) => self.review_result(index, key, result).await?,
            Fact::Step(
                Entry::Closing(Ending::Short(Status::Partial, why))
                | Entry::Halted(Ending::Short(Status::Partial, why)),
            ) if self.sessions[index].has_more => {
                return Err(Change::new(format_args!(
                    "a limit is higher today, so it may go on; it stopped here with this error: {why}"
                )));
            }
            _ => return Ok(()),
        }
        self.charge(index, at, charge)
    }

    /// Resolves the child at `index`, and returns its parent's.
    fn spawn(&mut self, index: usize, route: Option<&str>, recorded_limits: Budget) -> Result<usize, Change> {
        let state = &self.state.sessions[index];
        let place = state.parent.map_or(0, |(parent, _)| parent);
        let mut session = Session::new(self.sessions[place].caller.child(state.id, state.posture.clone()));
        (session.is_in_pool, session.has_more) = (self.sessions[place].is_in_pool, self.sessions[place].has_more);
        self.sessions.push(session);
        let Some(parent) = &self.sessions[place].resolved else { return Ok(place) };
        let child = |resolver: &Resolver, parent: &Resolved| {
            let route = match route.and_then(|name| parent.child_route(name)) {
                Some(route) => route,
                None => resolver.route(parent, route.unwrap_or(&state.posture))?,
            };
            let child = resolver.child(parent, route, Admission::New)?;
            let shape = self.shape.as_ref().filter(|_| place == 0 && !matches!(self.state.spec.work, Work::Session(_)));
            Ok::<_, depute_messages::Refusal>(shape.map(|shape| resolver.shaped(&child, shape)).unwrap_or(child))
        };
        let today = match child(&self.resolvers.today, &parent.today) {
            Err(_) if self.sessions[index].is_in_pool => return Ok(place),
            today => {
                today.map_err(|refusal| Change::new(format_args!("the delegation would be refused: {refusal}")))?
            }
        };
        let both = Both {
            recorded: child(&self.resolvers.recorded, &parent.recorded).unwrap_or_else(|_| today.clone()),
            today,
        };
        let session = &mut self.sessions[index];
        session.has_more |= both.has_raised_limits();
        session.is_in_pool |= both.today.route.as_ref().is_some_and(|route| route.posture.pool.is_some());
        (session.limits, session.resolved) =
            (limits::lowered(recorded_limits, both.lowered_limits(recorded_limits)), Some(both));
        Ok(place)
    }

    async fn ask(&mut self, index: usize, digest: Option<RequestDigest>) -> Result<(), Change> {
        let Step::Ask(turn, transcript, _) = self.state.sessions[index].progress().log.next_step() else {
            return Ok(());
        };
        self.sessions[index].turn = turn;
        let session = &self.sessions[index];
        let Some(Both { recorded, today }) = &session.resolved else { return Ok(()) };
        if session.limits.turns.or(self.replay.budget.turns).is_some_and(|limit| turn >= limit) {
            return Err(Change::new("it would have stopped here, at its limit on turns"));
        }
        if turn == 0 {
            request::compare_postures(recorded, today)?;
        }
        if !session.is_in_pool {
            let request = request::compare(&self.replay, (&session.caller, today), (turn, transcript), digest).await?;
            self.sessions[index].request = Some(request);
        }
        Ok(())
    }

    async fn hooks(&self, caller: &Caller, subject: Subject<'_>, what: &str) -> Result<(), Change> {
        let verdict = run_hooks(&self.replay.runtime.0.services.hooks, caller, subject).await;
        verdict.map_err(|veto| Change::new(format_args!("a hook denies {what}: {veto}")))
    }

    async fn review_reply(&mut self, index: usize, reply: Reply) -> Result<(), Change> {
        if self.sessions[index].request.is_none() {
            self.ask(index, None).await?;
        }
        self.sessions[index].started.clear();
        let (Some(request), mut reviewed) = (self.sessions[index].request.take(), reply.clone()) else { return Ok(()) };
        self.hooks(&self.sessions[index].caller, Subject::Reply(&request, &mut reviewed), "the reply").await?;
        let text = |reply: &Reply| format!("{}\n{:#}", reply.turn.text, serde_json::json!(reply.turn.calls));
        match self.had_hooks || reviewed == reply {
            true => Ok(()),
            false => Change::between("a hook changes the reply", &text(&reply), &text(&reviewed)),
        }
    }

    /// The model's call `key` as today's hooks leave it, unless it is no call of a model here.
    async fn hooked_call(&self, index: usize, key: CallKey) -> Result<Option<ToolCall>, Change> {
        let (session, log) = (&self.sessions[index], &self.state.sessions[index].progress().log);
        let Some(asked) = log.call(key).filter(|_| !session.is_in_pool) else { return Ok(None) };
        let (mut call, what) = (asked.clone(), format!("the call of `{}`", asked.name));
        self.hooks(&session.caller.calling(key), Subject::Call(&mut call), &what).await?;
        if !self.had_hooks {
            let text = |call: &ToolCall| format!("{} {}", call.name, call.arguments);
            Change::between("a hook changes the call", &text(asked), &text(&call))?;
        }
        Ok(Some(call))
    }

    async fn clear(&mut self, index: usize, key: CallKey, tool: &str, effect: Effect) -> Result<(), Change> {
        self.sessions[index].started.insert(key);
        let (Some(call), Some(both)) = (self.hooked_call(index, key).await?, &self.sessions[index].resolved) else {
            return Ok(());
        };
        let objection = match self.objection(&both.today, &call) {
            None if call.name != tool => Some(format!("it went to `{tool}`")),
            None if both.today.access.rules.read_only && effect != Effect::Read => {
                Some("this session may change nothing".to_owned())
            }
            objection => objection,
        };
        objection.map_or(Ok(()), |why| {
            Err(Change::new(format_args!("the call of `{}` would not be made: {why}", call.name)))
        })
    }

    /// Why the authority and the rules of `resolved` do not let it make `call`.
    fn objection(&self, resolved: &Resolved, call: &ToolCall) -> Option<String> {
        let tool = self
            .resolvers
            .today
            .catalog
            .tools
            .get(&*call.name)
            .filter(|_| resolved.authority.callable.contains(&call.name));
        let Some(tool) = tool else { return Some("the tool is not allowed here".to_owned()) };
        let arguments = arguments::parse(&call.arguments, &tool.parts.spec.parameters).ok()?;
        resolved.access.rules.objection(&call.name, tool.parts.scoping.as_deref(), &arguments)
    }

    async fn review_result(&self, index: usize, key: CallKey, result: ToolResult) -> Result<(), Change> {
        let (session, log) = (&self.sessions[index], &self.state.sessions[index].progress().log);
        let (Some(call), Some(both)) = (log.call(key).filter(|_| !session.is_in_pool), &session.resolved) else {
            return Ok(());
        };
        let has_run = session.started.contains(&key);
        if !has_run
            && result.is_error
            && self.objection(&both.recorded, call).is_some()
            && self.objection(&both.today, call).is_none()
        {
            return Err(Change::new(format_args!("the call of `{}` was denied, and would be made", call.name)));
        }
        // An error may be a denial or a veto, which the hooks never saw.
        if result.is_error {
            return Ok(());
        }
        let (mut reviewed, what) = (result.clone(), format!("the result of `{}`", call.name));
        self.hooks(&session.caller.calling(key), Subject::Result(call, &mut reviewed), &what).await?;
        match self.had_hooks {
            true => Ok(()),
            false => Change::between(&format!("a hook changes {what}"), &result.content, &reviewed.content),
        }
    }

    /// Adds `charge` to the session at `index` and to its ancestors.
    fn charge(&mut self, index: usize, at: u64, charge: Usage) -> Result<(), Change> {
        let states = &self.state.sessions;
        for index in std::iter::successors(Some(index), |&index| states[index].parent.map(|(parent, _)| parent)) {
            let (session, elapsed) =
                (&mut self.sessions[index], Duration::from_millis(at.saturating_sub(states[index].started)));
            session.spent += charge;
            limits::check(&states[index].posture, &session.limits, &session.spent, elapsed)?;
        }
        Ok(())
    }

    fn locate(&self, index: usize, Change { reason, diff }: Change) -> Difference {
        let (session, task) = (&self.sessions[index], self.state.sessions[index].task.to_string());
        let ancestors = std::iter::successors(Some(&session.caller), |caller| caller.parent());
        let mut path =
            Vec::from_iter(ancestors.map(|caller| caller.posture().to_owned()).filter(|name| !name.is_empty()));
        path.reverse();
        Difference { session: session.caller.session(), path, task, turn: session.turn, reason, diff }
    }
}
