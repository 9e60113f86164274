//! A node's ending becomes its `Output`, which goes to its parent, or in the run's report to the host.

use depute_actors::state::{Closed, Ending, Fact, Record};
use depute_messages::event::EventKind;
use depute_messages::output::{Output, Status};
use depute_messages::{Cost, text};
use tokio::sync::oneshot;

use super::Body;
use super::actor::State;
use crate::tree::cache::Reuse;

const MAX_ERROR_BYTES: usize = 4 * 1024;

/// Who waits for a node.
pub(crate) enum Exit {
    Parent(oneshot::Sender<Finished>),
    Host(Closed),
}

/// What the gateway learns of a child.
pub(crate) struct Finished {
    pub(crate) output: Output,
    /// Its subtree's writes, as indices into the run's.
    pub(crate) writes: Vec<usize>,
    pub(crate) reuse: Reuse,
}

impl Exit {
    pub(super) fn conclude(self, actor: &State, ending: Ending) {
        let (node, set_aside) = (&actor.node, actor.stopping.set_aside);
        let (context, run, index) = (&node.context, &node.run, node.context.index);
        let (output, cost, restarts) = output(actor, ending);
        context.trace.close(&output, cost, restarts, set_aside);
        let ended = Fact::Ended(Box::new(output.clone()));
        run.nodes.lock().remove(&index);
        context.member.leave(output.result.len());
        let mut state = run.state();
        match self {
            Self::Parent(reply) => {
                state.record_ending(output.session, ended, set_aside);
                // Only it could name its descendants, so none of them can be continued any more.
                let has_kept = node.resolved.steers() || matches!(node.body, Body::Job(_));
                for descendant in if has_kept { state.subtree(index).split_off(1) } else { Vec::new() } {
                    state.release(descendant);
                }
                if !actor.is_named {
                    state.release(index);
                }
                let writes = state.writes_of(index);
                drop(state);
                context.emit(context.origin, || EventKind::completed(&output));
                let _ = reply.send(Finished { output, writes, reuse: *node.reuse.lock() });
            }
            Self::Host(deliver) => {
                let recorder = &context.run.recorder;
                // The journal gets this fact as it is closed, together with the run's summary.
                let last = (run.has_journal() && !set_aside)
                    .then(|| Record::new(recorder.clock.now(), output.session, ended.clone()));
                match set_aside {
                    true => state.record_ending(output.session, ended, true),
                    false => state.apply(output.session, ended),
                }
                let mut report = state.report(context.caller.host_data().clone());
                report.waiting = state.inbox.open().filter(|_| set_aside).cloned().collect();
                state.release_all();
                drop(state);
                report.resumable = set_aside && run.has_journal();
                context.run.events.close();
                match &recorder.sink {
                    Some(sink) => sink.close(last, report, deliver),
                    None => deliver(report),
                }
            }
        }
    }
}

/// The node's `Output`, the cost of its subtree, and how often its session was restarted.
fn output(actor: &State, ending: Ending) -> (Output, Cost, u32) {
    let (node, index) = (&actor.node, actor.node.context.index);
    let state = node.run.state();
    let (session, mut output) = (&state.sessions[index], state.blank_output(index, Status::Success));
    (output.posture_version, output.elapsed) = (node.resolved.version(), actor.started.0.elapsed() + actor.started.1);
    let short = match ending {
        Ending::Answer(answer) => {
            output.result = answer;
            None
        }
        Ending::Short(status, why) => Some((status, why)),
        Ending::Unfunded(why) => Some((Status::Partial, why)),
    };
    if let Some((status, why)) = short {
        // The owner of a job names its writes itself.
        let is_job = index == 0 && node.run.owner.is_some();
        let writes = if is_job { String::new() } else { state.describe_writes(&session.writes) };
        let stop = if writes.is_empty() { "" } else { "." };
        output.status = status;
        output.result = session.progress().log.text(&node.context.streamed.lock().text);
        output.error = format!("{}{stop}{writes}", text::cut(&why, MAX_ERROR_BYTES));
    }
    (output, session.total().cost, session.restarts)
}
