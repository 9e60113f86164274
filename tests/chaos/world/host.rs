//! The host's side: its runtime, with middleware, hooks, an approver and a sink, and its runs.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use depute::middleware::{Middleware, Next, Outcome, Retry};
use depute::testing::{Checkpoint, Fault};
use depute::{
    Approval, Approver, Caller, CapabilitySet, Delegation, Hook, Posture, Refusal, Request, RestartPolicy, RunBuilder,
    Runtime, RuntimeBuilder, Task, ToolCall, ToolResult, Veto,
};
use tokio::time::timeout;

use super::tools::{self, use_in};
use super::{Stage, World};
use crate::plan::{Act, GRACE, Passage, ROLES, Root, Run, Strike, TOOLS, ToolUse};

impl World {
    pub(crate) fn runtime(self: &Arc<Self>) -> RuntimeBuilder {
        let (plan, stage, world) = (&self.plan, Stage(self.clone()), self.clone());
        let postures = ROLES.iter().map(|role| {
            let posture = Posture::new(role.name).allowed_tools(role.tools.to_vec()).grant_tools(role.grants.to_vec());
            let posture = posture.delegates(role.delegates.to_vec()).background_children(plan.steers);
            if plan.may_lower { posture } else { posture.max_output_tokens(plan.output_limit()) }
        });
        let mut builder = Runtime::builder()
            .model(stage.clone())
            .tools(tools::all(self))
            .postures(postures)
            .max_concurrency(plan.max_concurrency)
            .patience(plan.patience)
            .working_size(2000)
            .closing_answer(plan.long_work.closing_answer)
            .max_depth(plan.max_depth)
            .restart_policy(RestartPolicy::default().max_restarts(plan.max_restarts).grace(GRACE))
            .on_finish(move |report| {
                let world = world.clone();
                world.trace.lock().reports.push((world.now(), report));
                async move { world.perform("sink", world.plan.sink).await.unwrap() }
            });
        builder = plan.long_work.compaction.into_iter().fold(builder, RuntimeBuilder::compaction);
        if plan.meddles {
            builder = builder.middleware(Retry::times(plan.retries)).middleware(stage.clone());
            builder = builder.hook(stage.clone()).approver(stage);
        }
        builder
    }

    pub(crate) fn run(self: &Arc<Self>, runtime: &Runtime, run: &Run) -> RunBuilder {
        let agents = &self.plan.agents;
        let builder = match &run.root {
            Root::Agent(index) => runtime.run(agents[*index].role.name, index.to_string()),
            Root::Host(children) => runtime.delegate_all(children.iter().map(|&index| {
                Delegation::new(agents[index].role.name, index.to_string()).budget(agents[index].budget)
            })),
        };
        let names = TOOLS.iter().map(|(name, _)| *name).chain(ROLES.iter().map(|role| role.name));
        let held: CapabilitySet = names.filter(|&name| Some(name) != run.withheld).collect();
        builder.budget(run.budget).capabilities(held).inject_faults(self.clone().injector(run.strikes.clone()))
    }

    fn injector(self: Arc<Self>, strikes: Vec<Strike>) -> impl Fn(&Caller, Checkpoint) -> Option<Fault> + Send + Sync {
        let (anywhere, in_tools) = (AtomicUsize::new(0), AtomicUsize::new(0));
        move |caller, checkpoint| {
            let visit = Some(anywhere.fetch_add(1, Relaxed));
            let tool_visit = (checkpoint == Checkpoint::InTool).then(|| in_tools.fetch_add(1, Relaxed));
            let is_due = |strike: &&Strike| {
                let visit = if strike.fault == Fault::InterruptTool { tool_visit } else { visit };
                visit.is_some_and(|visit| strike.visits.contains(&visit))
            };
            let fault = strikes.iter().find(is_due)?.fault;
            self.trace.lock().strikes.push((caller.session(), fault));
            if fault == Fault::InterruptTool {
                self.trace.lock().tools.last_mut().unwrap().interrupted = true;
            }
            self.note(format!("{fault:?} {checkpoint:?}"));
            Some(fault)
        }
    }
}

impl Middleware for Stage {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        let (world, agent) = (&self.0, self.0.plan.agent(&task.text));
        world.perform("middleware", agent.gate).await.map_err(Refusal::Denied)?;
        let attempt = || {
            world.trace.lock().passed.push((next.caller().session(), task.text.clone()));
            next.run(task.clone())
        };
        let result = match agent.passage {
            Passage::Once => attempt().await,
            Passage::Twice => {
                let _first = attempt().await;
                attempt().await
            }
            Passage::Abandon(after) => timeout(after, attempt()).await.unwrap_or_else(|_| {
                world.note("middleware Abandon");
                Err(Refusal::Denied("it took too long".to_owned()))
            }),
        };
        if matches!(result, Err(Refusal::Stopping | Refusal::MayHaveWritten)) {
            world.trace.lock().cut_short.push((next.caller().session(), task.text.clone(), world.now().at));
        }
        result
    }
}

impl Stage {
    async fn hook_on(&self, call: &ToolCall, act: fn(&ToolUse) -> Act) -> Result<(), Veto> {
        let Some(index) = use_in(&call.arguments.parse().unwrap()) else { return Ok(()) };
        Ok(self.0.perform("hook", act(&self.0.plan.uses[index])).await?)
    }
}

impl Hook for Stage {
    async fn before_request(&self, _: &Caller, request: &mut Request) -> Result<(), Veto> {
        Ok(self.0.perform("hook", self.0.turn(request).hook).await?)
    }

    async fn before_call(&self, _: &Caller, call: &mut ToolCall) -> Result<(), Veto> {
        self.hook_on(call, |planned| planned.call_hook).await
    }

    async fn before_result(&self, _: &Caller, call: &ToolCall, _: &mut ToolResult) -> Result<(), Veto> {
        self.hook_on(call, |planned| planned.result_hook).await
    }
}

impl Approver for Stage {
    async fn approve(&self, approval: &Approval) -> Result<(), Veto> {
        let planned = &self.0.plan.uses[use_in(&approval.arguments).unwrap()];
        Ok(self.0.perform("approver", planned.approver).await?)
    }
}
