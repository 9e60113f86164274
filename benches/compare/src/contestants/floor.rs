//! Two bare ractor actors for each agent, linked in a tree: what supervision costs with no transcript, budget or check.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;

use super::{Contestant, Ending, Stop};
use crate::script::{Move, Script};

pub struct Floor(pub Arc<Script>);

impl Contestant for Floor {
    fn run(&self, stop: Stop) -> BoxFuture<'_, Result<Ending>> {
        Box::pin(async move {
            let (root, answer) = spawn_agent(&self.0, None).await?;
            tokio::select! {
                answer = answer => Ok(answer.map(|_| Ending::Answered)?),
                () = stop => {
                    // ractor kills the descendants of an actor that stops.
                    root.stop(None);
                    Ok(Ending::Cancelled)
                }
            }
        })
    }
}

/// Starts an agent, which is a lead if it has no parent. Returns its node, and its answer to come.
async fn spawn_agent(
    script: &Arc<Script>,
    parent: Option<&ActorCell>,
) -> Result<(ActorCell, oneshot::Receiver<String>)> {
    let (node, _) = match parent {
        Some(parent) => Actor::spawn_linked(None, Node, (), parent.clone()).await?,
        None => Actor::spawn(None, Node, ()).await?,
    };
    let (session, _) = Actor::spawn_linked(None, Session(script.clone()), (), node.get_cell()).await?;
    let (reply, answer) = oneshot::channel();
    session.get_cell().send_message(Work { node: node.get_cell(), is_lead: parent.is_none(), reply })?;
    Ok((node.get_cell(), answer))
}

/// Supervises a session and the nodes of its children.
struct Node;

impl Actor for Node {
    type Msg = ();
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<()>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    /// The default would stop this node when a child ends.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<()>,
        _: SupervisionEvent,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}

struct Work {
    node: ActorCell,
    is_lead: bool,
    reply: oneshot::Sender<String>,
}

/// Does one agent's work, and then stops its node.
struct Session(Arc<Script>);

impl Session {
    async fn lead(&self, node: &ActorCell) -> Result<String> {
        let (mut turn, mut results) = (0, Vec::<String>::new());
        loop {
            let calls = match self.0.lead(turn, results.iter().map(String::as_str)) {
                Move::Delegate(calls) => calls,
                Move::Answer(text) => return Ok(text.to_owned()),
            };
            let mut answers = Vec::with_capacity(calls.len());
            for _ in calls {
                answers.push(spawn_agent(&self.0, Some(node)).await?.1);
            }
            results.clear();
            for answer in answers {
                results.push(answer.await?);
            }
            turn += 1;
        }
    }
}

impl Actor for Session {
    type Msg = Work;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Work>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(&self, _: ActorRef<Work>, work: Work, (): &mut ()) -> Result<(), ActorProcessingErr> {
        // Boxed, so that a waiting worker does not carry the room for a lead's future.
        let answer = if work.is_lead { Box::pin(self.lead(&work.node)).await? } else { self.0.work(None).await.0 };
        // Nobody listens after a cancel.
        let _ = work.reply.send(answer);
        work.node.stop(None);
        Ok(())
    }
}
