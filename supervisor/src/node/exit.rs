//! A node's ending becomes its `Output`, its line in the report, and its parent's or the host's news.

use std::sync::Arc;
use std::time::Duration;

use depute_actors::history::Ending;
use depute_messages::event::EventKind;
use depute_messages::output::{Output, Status};
use depute_messages::{Report, SessionReport, Usage, text};
use tokio::sync::oneshot;

use super::Context;
use crate::cache::{Miss, Reuse};
use crate::live::Delivery;

const MAX_ERROR_BYTES: usize = 4 * 1024;

/// Who waits for a node.
pub(crate) enum Exit {
    Parent { parent: Arc<Context>, reply: oneshot::Sender<Finished>, miss: Option<Miss> },
    Host(Delivery),
}

/// What the gateway learns of a child.
pub(crate) struct Finished {
    pub(crate) output: Output,
    /// Its subtree's writes, as indices into the run's records.
    pub(crate) writes: Vec<usize>,
}

/// What only the node's actor knows.
pub(super) struct Epitaph {
    pub(super) ending: Ending,
    pub(super) elapsed: Duration,
    pub(super) restarts: u32,
    /// Its place among the report's sessions.
    pub(super) line: Option<usize>,
}

impl Exit {
    pub(super) fn conclude(self, node: &Context, epitaph: Epitaph) {
        let (desk, run) = (&node.desk, &node.run);
        let tally = std::mem::take(&mut *node.tally.lock());
        let own = desk.meter.lock().bill();
        let mut total = own;
        total += tally.below;

        let version = node.seat.route.as_ref().map(|route| route.version).unwrap_or_default();
        let mut output = Output::empty(&desk.caller, version, Status::Success);
        (output.tokens_used, output.tool_calls_used, output.elapsed) =
            (total.tokens, total.tool_calls, epitaph.elapsed);
        match epitaph.ending {
            Ending::Answer(answer) => output.result = answer,
            Ending::Short(status, why) => {
                let writes = run.describe_writes(&tally.writes);
                let stop = if writes.is_empty() { "" } else { "." };
                output.status = status;
                output.result = desk.meter.lock().text().to_owned();
                output.error = format!("{}{stop}{writes}", text::cut(&why, MAX_ERROR_BYTES));
            }
        }
        if let Some(line) = epitaph.line {
            let parent = desk.caller.parent().filter(|parent| !parent.posture().is_empty());
            let report = SessionReport::new(&output, parent.map(|parent| parent.session()), own, epitaph.restarts);
            if let Some(slot) = run.records.lock().sessions.get_mut(line) {
                *slot = Some(report);
            }
        }

        match self {
            Self::Parent { parent, reply, miss } => {
                let reuse = if miss.is_some() && output.status.is_success() { tally.reuse } else { Reuse::Never };
                if let (Some(scope), Some(miss)) = (&run.cache, miss) {
                    scope.store(miss, &output.result, reuse);
                }
                {
                    let mut above = parent.tally.lock();
                    above.below += total;
                    above.writes.extend(&tally.writes);
                    above.limit_reuse(reuse);
                }
                parent.desk.meter.lock().settled.delegations += 1;
                desk.emit(desk.origin, || EventKind::completed(&output));
                let _ = reply.send(Finished { output, writes: tally.writes });
            }
            Self::Host(delivery) => {
                desk.run.events.close();
                delivery.deliver(report(node, output, total));
            }
        }
    }
}

fn report(root: &Context, output: Output, usage: Usage) -> Report {
    let records = std::mem::take(&mut *root.run.records.lock());
    let mut report = Report::new(&root.desk.caller, output, usage);
    report.sessions = records.sessions.into_iter().flatten().collect();
    report.writes = records.writes.into_iter().flatten().collect();
    report.delegated = records.delegated;
    if let [Ok(only)] = report.delegated.as_slice() {
        report.output = only.clone();
    }
    report
}
