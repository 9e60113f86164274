//! What a folded journal comes to: each session's `Output`, the report, and the writes that were cut off.

use std::time::Duration;

use depute_actors::journal::Work;
use depute_messages::output::{Output, Status};
use depute_messages::tool::Effect;
use depute_messages::{CallKey, Caller, HostData, Refusal, Report, SessionId, SessionReport, Write};

use super::{Past, Replay};
use crate::node::{Line, Records};

impl Replay {
    /// How a session ended. One that has not is given as it would end if it went no further.
    pub(crate) fn output(&self, past: &Past) -> Output {
        past.ended.clone().unwrap_or_else(|| {
            let (mut output, total) = (Output::empty(&past.caller, past.version, Status::Cancelled), past.total());
            (output.tokens_used, output.tool_calls_used) = (total.tokens, total.tool_calls);
            (output.result, output.elapsed) = (past.text.clone(), self.time_of(past));
            let writes = past.writes.iter().filter_map(|&write| self.writes[write].as_ref());
            output.error = format!("it did not get to its end.{}", Write::warning(writes.collect()));
            output
        })
    }

    /// The running time since a session started.
    pub(crate) fn time_of(&self, past: &Past) -> Duration {
        Duration::from_millis(self.clock - past.started)
    }

    /// The makings of the report, which a resumed run goes on with.
    pub(crate) fn records(&self) -> Records {
        let line = |past: &Past| match past.caller.posture().is_empty() {
            true => Line::Host,
            false => {
                let parent = past.caller.parent_session();
                let line =
                    if self.upwards_from(past).any(|it| it.ended.is_some()) { Line::Ended } else { Line::Dormant };
                line(SessionReport::new(&self.output(past), parent, past.task.clone(), past.own, past.restarts))
            }
        };
        let asked = if let Work::Host(delegations) = &self.charter.work { delegations.len() } else { 0 };
        let result = |index| self.delegated.get(&index).cloned().unwrap_or(Err(Refusal::Stopping));
        Records {
            sessions: self.sessions.iter().map(line).collect(),
            writes: self.writes.clone(),
            delegated: (0..).take(asked).map(result).collect(),
            account_ran_out: self.account_ran_out,
            cancelled: Default::default(),
        }
    }

    /// The report of the run, as far as it has got, for a host that has put `data` on it.
    pub(crate) fn report(&self, data: HostData) -> Report {
        let root = self.root();
        let caller = Caller::root(root.caller.run(), root.caller.session(), root.caller.posture_name(), data);
        let mut report = self.records().into_report(&caller, self.output(root), root.total());
        report.resumable = root.ended.is_none();
        report
    }

    /// A session and its ancestors.
    fn upwards_from<'a>(&'a self, past: &'a Past) -> impl Iterator<Item = &'a Past> {
        std::iter::successors(Some(past), |past| Some(&self.sessions[past.parent?]))
    }

    /// Whether the session at `place` is a worker's to take up. So is any dormant one that came after the resume.
    pub(crate) fn is_below_job(&self, place: usize) -> bool {
        self.sessions.get(place).is_none_or(|past| self.upwards_from(past).skip(1).any(|it| it.relayed.is_some()))
    }

    /// The writes that are not to run again, and have no result: each with its session and its call.
    pub(crate) fn interrupted(&self) -> impl Iterator<Item = (SessionId, CallKey, &Write)> {
        // A worker may still be at its writes, and they are not this host's to run.
        let is_here = |past: &&Past| self.upwards_from(past).all(|past| past.relayed.is_none());
        self.sessions.iter().filter(|past| past.ended.is_none()).filter(is_here).flat_map(move |past| {
            let writes = past.open_writes.iter().filter(|(_, (_, effect))| *effect != Effect::Idempotent);
            writes
                .filter_map(move |(&key, &(index, _))| Some((past.caller.session(), key, self.writes[index].as_ref()?)))
        })
    }
}
