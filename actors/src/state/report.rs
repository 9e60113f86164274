//! What a run's state comes to: its sessions' places in the tree, each `Output`, the report, and the cut-off writes.

use std::iter;
use std::sync::Arc;
use std::time::Duration;

use depute_messages::inbox::ItemKind;
use depute_messages::output::{Output, Status};
use depute_messages::tool::Effect;
use depute_messages::{CallKey, Caller, HostData, Refusal, Report, ResultHandle, SessionId, SessionReport, Write};

use super::{TreeState, Work};

impl TreeState {
    /// The index of a session, and then those of its ancestors.
    pub fn upwards(&self, index: usize) -> impl Iterator<Item = usize> {
        iter::successors(Some(index), |&index| self.parent_of(index))
    }

    /// The index of a session, and then those of its descendants, each after its parent.
    pub fn subtree(&self, top: usize) -> Vec<usize> {
        let (mut indices, mut visited) = (vec![top], 0);
        while let Some(&index) = indices.get(visited) {
            indices.extend(self.sessions[index].progress().children.iter().map(|&(_, child)| child));
            visited += 1;
        }
        indices
    }

    /// The session at `index` as its tools and its events see it, in the run whose root is `root`.
    pub fn caller(&self, root: &Caller, index: usize) -> Caller {
        let below: Vec<_> = self.upwards(index).take_while(|&it| it > 0).map(|it| &self.sessions[it]).collect();
        root.descendant(below.iter().rev().map(|session| (session.id, session.posture.clone())))
    }

    /// Whether the host acts at this index, and no model.
    pub fn is_host(&self, index: usize) -> bool {
        index == 0 && !matches!(self.spec.work, Work::Session(_))
    }

    /// Whether a session can go no further, since it or an ancestor has ended.
    pub fn is_over(&self, index: usize) -> bool {
        self.upwards(index).any(|index| self.sessions[index].ended.is_some())
    }

    /// The index of the highest session, from this one up, that runs on a worker and has not ended.
    pub fn job_of(&self, index: usize) -> Option<usize> {
        let is_job = |&index: &usize| self.sessions[index].progress().relayed.is_some() && !self.is_over(index);
        self.upwards(index).filter(is_job).last()
    }

    /// Whether any session holds `handle`, and if so, its text unless that is in the store.
    pub fn held(&self, handle: ResultHandle) -> Option<Option<Arc<str>>> {
        self.sessions.iter().find_map(|session| session.progress().handles.get(handle))
    }

    /// The writes of a session's subtree that may have touched something.
    pub fn writes_of(&self, index: usize) -> Vec<usize> {
        self.sessions[index].writes.iter().copied().filter(|&write| self.writes[write].is_some()).collect()
    }

    /// A sentence that names these writes, to follow an error. Empty if there are none.
    pub fn describe_writes(&self, writes: &[usize]) -> String {
        Write::warning(writes.iter().filter_map(|&write| self.writes[write].as_ref()).collect())
    }

    /// A line for each write of a session's subtree, after those of the sessions or runs that it continues.
    pub fn write_lines(&self, index: usize) -> Vec<String> {
        let own = self.sessions[index].writes.iter().filter_map(|&write| self.writes[write].as_ref());
        self.sessions[index].progress().earlier_writes.iter().cloned().chain(own.map(Write::to_string)).collect()
    }

    /// An `Output` of a session as of now, with its counts and no result.
    pub fn blank_output(&self, index: usize, status: Status) -> Output {
        let (session, total) = (&self.sessions[index], self.sessions[index].total());
        let mut output = Output::of(session.id, session.posture.clone(), session.version, session.depth, status);
        (output.tokens_used, output.tool_calls_used) = (total.tokens, total.tool_calls);
        output.elapsed = Duration::from_millis(self.clock - session.started);
        output
    }

    /// How a session ended. One that has not is given as it would end if it went no further.
    pub fn output(&self, index: usize) -> Output {
        let session = &self.sessions[index];
        session.ended.clone().unwrap_or_else(|| {
            let mut output = self.blank_output(index, Status::Cancelled);
            output.result = session.progress().log.text("");
            output.error = format!("it did not get to its end.{}", self.describe_writes(&session.writes));
            output
        })
    }

    /// A session's line in the report, with this `output`.
    pub fn line(&self, index: usize, output: Output) -> SessionReport {
        let session = &self.sessions[index];
        let parent =
            self.parent_of(index).filter(|&parent| !self.is_host(parent)).map(|parent| self.sessions[parent].id);
        SessionReport::new(output, parent, session.task.clone(), session.own, session.restarts)
    }

    /// The indices of all the sessions, without the host.
    pub fn listed(&self) -> impl Iterator<Item = usize> + use<> {
        usize::from(self.is_host(0))..self.sessions.len()
    }

    /// The results of the host's batch, in order. One that has none yet counts as refused.
    pub fn batch_results(&self) -> impl Iterator<Item = &Result<Output, Refusal>> {
        static STOPPED: Result<Output, Refusal> = Err(Refusal::Stopping);
        let asked = if let Work::Host(delegations) = &self.spec.work { delegations.len() } else { 0 };
        (0..).take(asked).map(|index| self.delegated.get(&index).unwrap_or(&STOPPED))
    }

    /// The report of the run as far as it has got, for a host that has put `data` on it.
    pub fn report(&self, data: HostData) -> Report {
        let root = &self.sessions[0];
        let delegated: Vec<_> = self.batch_results().cloned().collect();
        let output = if let [Ok(only)] = delegated.as_slice() { only.clone() } else { self.output(0) };
        let mut report =
            Report::new(&Caller::root(self.run, root.id, root.posture.clone(), data), output, root.total());
        report.sessions = self.listed().map(|index| self.line(index, self.output(index))).collect();
        report.writes = self.writes.iter().flatten().cloned().collect();
        (report.delegated, report.account_ran_out, report.resumable) =
            (delegated, self.account_ran_out, root.ended.is_none());
        report.waiting = self.inbox.open().filter(|_| report.resumable).cloned().collect();
        report.undelivered.clone_from(&self.inbox.undelivered);
        (report.problems, report.first_problems) = (self.problems, self.first_problems.clone());
        if self.spec.schema.is_some() && report.output.status.is_success() {
            report.answer = report.output.parse().ok();
        }
        report
    }

    /// The writes that are not to run again, and have no result: each with its session and its call.
    pub fn interrupted(&self) -> impl Iterator<Item = (SessionId, CallKey, &Write)> {
        // A worker may still be at its writes, and they are not this host's to run.
        let is_here = |&index: &usize| self.upwards(index).all(|it| self.sessions[it].progress().relayed.is_none());
        let unfinished = (0..self.sessions.len()).filter(is_here).map(|index| &self.sessions[index]);
        unfinished.filter(|session| session.ended.is_none()).flat_map(move |session| {
            let is_cut_off =
                |&(&key, _): &(&CallKey, _)| !session.progress().items.contains_key(&(key, ItemKind::Question));
            session.progress().open_calls.iter().filter(is_cut_off).filter_map(move |(&key, call)| {
                let (write, _) = call.write.filter(|&(_, effect)| effect != Effect::Idempotent)?;
                Some((session.id, key, self.writes[write].as_ref()?))
            })
        })
    }
}
