//! A node's ending becomes its `Output`, its line in the report, and its parent's or the host's news.

use std::sync::Arc;

use depute_actors::history::Ending;
use depute_actors::journal::Fact;
use depute_messages::event::EventKind;
use depute_messages::output::{Output, Status};
use depute_messages::{SessionReport, Usage, text};
use tokio::sync::oneshot;

use super::{Context, Line};
use crate::cache::{Miss, Reuse};
use crate::journal::Summary;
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
    /// Whether the ending is only for now, and so is not recorded.
    pub(super) set_aside: bool,
    pub(super) restarts: u32,
    /// Its place among the report's sessions.
    pub(super) line: usize,
}

impl Exit {
    pub(super) fn conclude(self, node: &Context, epitaph: Epitaph) {
        let (desk, run) = (&node.desk, &node.run);
        let tally = std::mem::take(&mut *node.tally.lock());
        let own = desk.meter.lock().bill();
        let total = own + tally.below;

        let mut output = Output::empty(&desk.caller, node.version(), Status::Success);
        (output.tokens_used, output.tool_calls_used, output.elapsed) = (total.tokens, total.tool_calls, node.elapsed());
        let short = match epitaph.ending {
            Ending::Answer(answer) => {
                output.result = answer;
                None
            }
            Ending::Short(status, why) => Some((status, why)),
            Ending::Unfunded(why) => {
                run.records.lock().account_ran_out = true;
                Some((Status::Partial, why))
            }
        };
        if let Some((status, why)) = short {
            // The owner of a job names its writes itself.
            let is_job = run.job.is_some() && matches!(self, Self::Host(_));
            let writes = if is_job { String::new() } else { run.describe_writes(&tally.writes) };
            let stop = if writes.is_empty() { "" } else { "." };
            output.status = status;
            output.result = desk.meter.lock().text().to_owned();
            output.error = format!("{}{stop}{writes}", text::cut(&why, MAX_ERROR_BYTES));
        }
        desk.trace.close(&output, total.cost, epitaph.restarts, epitaph.set_aside);
        if let Some((_, past)) = node.past() {
            run.abandon(past.children.values().flatten().copied());
        }
        if let Some(line @ Line::Live(..)) = run.records.lock().sessions.get_mut(epitaph.line) {
            let parent = desk.caller.parent_session();
            *line = Line::Ended(SessionReport::new(&output, parent, node.task.clone(), own, epitaph.restarts));
        }

        match self {
            Self::Parent { parent, reply, miss } => {
                let reuse = if miss.is_some() && output.status.is_success() { tally.reuse } else { Reuse::Never };
                if let (Some(scope), Some(miss)) = (&run.cache, miss) {
                    scope.store(miss, &output.result, reuse);
                }
                // A resumed parent has counted what this subtree did before.
                let (earlier, earlier_writes) =
                    node.past().map(|(all, past)| (past.total(), all.writes.len())).unwrap_or_default();
                {
                    let mut above = parent.tally.lock();
                    above.below = (above.below + total).since(earlier);
                    above.writes.extend(tally.writes.iter().filter(|&&write| write >= earlier_writes));
                    above.limit_reuse(reuse);
                }
                parent.desk.meter.lock().settled.delegations += u64::from(node.past.is_none());
                if !epitaph.set_aside {
                    desk.record(|| Fact::Ended(Box::new(output.clone())));
                }
                desk.emit(desk.origin, || EventKind::completed(&output));
                let _ = reply.send(Finished { output, writes: tally.writes });
            }
            Self::Host(delivery) => finish(node, delivery, output, total, epitaph.set_aside),
        }
    }
}

/// Delivers the report, once the journal has the run's end.
fn finish(root: &Context, delivery: Delivery, output: Output, usage: Usage, set_aside: bool) {
    let desk = &root.desk;
    desk.run.events.close();
    let ended = desk.run.journal.as_ref().filter(|_| !set_aside).map(|_| Fact::Ended(Box::new(output.clone())));
    let mut report = std::mem::take(&mut *root.run.records.lock()).into_report(&desk.caller, output, usage);
    let Some(journal) = &desk.run.journal else { return delivery.deliver(report) };
    report.resumable = set_aside;
    let summary = Summary::of(&report).to_json();
    let deliver = move |stored: Result<(), _>| {
        if let Err(cause) = stored {
            (report.resumable, report.output.status) = (true, Status::Error);
            let rest = std::mem::take(&mut report.output.error);
            report.output.error =
                format!("the journal failed: {cause}{}{rest}", if rest.is_empty() { "" } else { "; " });
        }
        delivery.deliver(report);
    };
    journal.close(ended, summary, Box::new(deliver));
}
