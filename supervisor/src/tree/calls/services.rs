//! What a tool's `Caller` leads to while its call is under way.
//!
//! The tool may run on another thread, or keep its `Caller` too long. So it only sends requests, and the call's own task
//! serves them. When the call ends, that task settles what is still held and stops the children that still run.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use depute_actors::node::Spending;
use depute_actors::state::Fact;
use depute_messages::call::{CallServices, Hold, SpendError};
use depute_messages::event::EventKind;
use depute_messages::output::Output;
use depute_messages::rule::Access;
use depute_messages::{Attachment, CallKey, Delegation, Funds, Name, Refusal, ResultHandle};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use crate::tree::gateway::{self, Order};
use crate::tree::node::{Node, Strays};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const MAX_PROGRESS_BYTES: usize = 200;
/// A child takes one of these, and a hold takes all.
const PERMITS: u32 = 1 << 24;

enum Ask {
    Hold(Funds, oneshot::Sender<Result<oneshot::Sender<Funds>, SpendError>>),
    Delegate(Box<Delegation>, oneshot::Sender<Result<Output, Refusal>>),
    /// The tool's progress is no longer `None`.
    Progress,
}

/// The tool's end.
#[derive(Debug)]
pub(super) struct Port {
    node: Weak<Node>,
    access: Arc<Access>,
    asks: mpsc::UnboundedSender<Ask>,
    permits: Arc<Semaphore>,
    /// What the tool last said, until it is published.
    progress: Mutex<Option<String>>,
    attachments: Mutex<Vec<Attachment>>,
    saw: Mutex<Option<(Name, u64)>>,
}

impl Port {
    fn permit(&self, permits: u32) -> Option<OwnedSemaphorePermit> {
        self.permits.clone().try_acquire_many_owned(permits).ok()
    }
}

impl CallServices for Port {
    fn hold(&self, most: Funds) -> BoxFuture<'_, Result<Hold, SpendError>> {
        Box::pin(async move {
            let (permit, (reply, granted)) = (self.permit(PERMITS).ok_or(SpendError::Busy)?, oneshot::channel());
            let _ = self.asks.send(Ask::Hold(most, reply));
            let settle = granted.await.unwrap_or(Err(SpendError::NoCall))?;
            Ok(Hold::new(move |spent| _ = (settle.send(spent), permit)))
        })
    }

    fn delegate(&self, delegation: Delegation) -> BoxFuture<'_, Result<Output, Refusal>> {
        Box::pin(async move {
            let why = "a call that has a hold cannot delegate, since the child might wait for it; settle it first";
            let (_permit, (reply, ended)) =
                (self.permit(1).ok_or(Refusal::Denied(why.to_owned()))?, oneshot::channel());
            let _ = self.asks.send(Ask::Delegate(Box::new(delegation), reply));
            ended.await.unwrap_or(Err(Refusal::Stopping))
        })
    }

    fn progress(&self, mut message: String) {
        message.truncate(message.floor_char_boundary(MAX_PROGRESS_BYTES));
        if self.progress.lock().replace(message).is_none() {
            let _ = self.asks.send(Ask::Progress);
        }
    }

    fn attach(&self, attachment: Attachment) {
        self.attachments.lock().push(attachment);
    }

    fn access(&self) -> Arc<Access> {
        self.access.clone()
    }

    fn last_seen(&self, file: &str) -> Option<u64> {
        self.node.upgrade()?.context.read(|session| session.progress().seen.get(file).copied())
    }

    fn saw(&self, file: Name, version: u64) {
        *self.saw.lock() = Some((file, version));
    }
}

/// The call's end.
pub(super) struct Services<'a> {
    node: &'a Arc<Node>,
    key: CallKey,
    /// The id of the call, and the event of its start.
    call: (&'a str, Option<u64>),
    pub(super) port: Arc<Port>,
    asks: mpsc::UnboundedReceiver<Ask>,
    /// The hold of the tool's price, until the tool asks for something that might have to wait for that.
    pub(super) price: Option<Spending<'a>>,
    /// How often the tool has asked for each delegation.
    asked: HashMap<ResultHandle, u32>,
    strays: Vec<Arc<Strays>>,
}

impl<'a> Services<'a> {
    pub(super) fn new(
        node: &'a Arc<Node>,
        key: CallKey,
        call: (&'a str, Option<u64>),
        price: Option<Spending<'a>>,
    ) -> Self {
        let ((sender, asks), permits) = (mpsc::unbounded_channel(), Arc::new(Semaphore::new(PERMITS as usize)));
        let (access, (progress, attachments, saw)) = (node.resolved.access.clone(), Default::default());
        let port =
            Arc::new(Port { node: Arc::downgrade(node), access, asks: sender, permits, progress, attachments, saw });
        Self { node, key, call, port, asks, price, asked: HashMap::new(), strays: Vec::new() }
    }

    /// Serves the tool until its `work` ends, and returns once its children have stopped.
    pub(super) async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let (mut work, mut serving) = (pin!(work), FuturesUnordered::new());
        let (mut has_progress, mut next_progress) = (false, Instant::now());
        let output = loop {
            tokio::select! {
                biased;
                output = &mut work => break output,
                Some(()) = serving.next() => {}
                Some(ask) = self.asks.recv() => match ask {
                    Ask::Hold(most, reply) => serving.push(self.hold(most, reply)),
                    Ask::Delegate(delegation, reply) => serving.push(self.delegate(*delegation, reply)),
                    Ask::Progress => has_progress = true,
                },
                () = async { sleep_until(next_progress).await }, if has_progress => {
                    (has_progress, next_progress) = (false, Instant::now() + PROGRESS_INTERVAL);
                    self.publish_progress();
                }
            }
        };
        while self.asks.try_recv().is_ok() {}
        self.publish_progress();
        drop(serving);
        for stray in Vec::from_iter(self.strays.drain(..).flat_map(|strays| std::mem::take(&mut *strays.lock()))) {
            let _ = stray.await;
        }
        self.asked.clear();
        output
    }

    /// Ends the children from before a resume that the tool did not ask for again, and returns what it attached and saw.
    pub(super) fn finish(self) -> (Vec<Attachment>, Option<(Name, u64)>) {
        let children = self.node.context.read(|session| Vec::from_iter(session.children_of_tool(self.key)));
        gateway::end_abandoned(self.node, &children);
        (std::mem::take(&mut self.port.attachments.lock()), self.port.saw.lock().take())
    }

    fn publish_progress(&self) {
        let (context, (id, event)) = (&self.node.context, self.call);
        let Some(message) = self.port.progress.lock().take() else { return };
        context.record(Fact::Progressed { key: self.key, message: message.as_str().into() });
        context.emit(event, || EventKind::tool_progress(id.to_owned(), message));
    }

    fn hold(
        &mut self,
        most: Funds,
        mut reply: oneshot::Sender<Result<oneshot::Sender<Funds>, SpendError>>,
    ) -> BoxFuture<'a, ()> {
        let (context, key) = (&self.node.context, self.key);
        self.price = None;
        Box::pin(async move {
            let granted = tokio::select! {
                granted = async { context.unless_stopped(pin!(context.spend(key, most, false))).await } => granted,
                () = reply.closed() => None,
            };
            let mut open = match granted.filter(|_| !context.is_stopping_or_late()).unwrap_or(Err(SpendError::NoCall)) {
                Ok(spending) => Open { spending, settled: None },
                Err(error) => return drop(reply.send(Err(error))),
            };
            let (settle, settled) = oneshot::channel();
            if reply.send(Ok(settle)).is_ok() {
                open.spending.spent = None;
                open.spending.spent = open.settled.insert(settled).await.ok();
            }
        })
    }

    fn delegate(
        &mut self,
        delegation: Delegation,
        mut reply: oneshot::Sender<Result<Output, Refusal>>,
    ) -> BoxFuture<'a, ()> {
        let (node, alias, strays) = (self.node, self.alias(&delegation), Arc::<Strays>::default());
        self.price = None;
        self.strays.push(strays.clone());
        let Delegation { posture, task, budget, .. } = delegation;
        async move {
            let delegating = async {
                let route = node.run.resolver.route(&node.resolved, &posture)?;
                let mut order = Order::new(node, alias, route, budget);
                order.strays = Some(&strays);
                let result = gateway::delegate(&order, task).await;
                // A child that was only suspended has no result yet, and the tool must not go on as if it had.
                if node.context.caller.is_set_aside() { std::future::pending().await } else { result }
            };
            tokio::select! {
                result = delegating => drop(reply.send(result.inspect_err(|refusal| node.refused(&posture, refusal)))),
                () = reply.closed() => {}
            }
        }
        .boxed()
    }

    /// The key under which the state has the children of `delegation`. It is the same whenever this call asks for the same.
    fn alias(&mut self, delegation: &Delegation) -> CallKey {
        let same = ResultHandle::of(&format!("{}\n{}", delegation.posture, delegation.task.prompt()));
        let times = self.asked.entry(same).and_modify(|times| *times += 1).or_default();
        let (key, digest, context) = (self.key, ResultHandle::of(&format!("{same} {times}")), &self.node.context);
        let mut state = self.node.run.state();
        let progress = state.sessions[context.index].progress();
        if let Some(&alias) = progress.aliases.get(&key).and_then(|aliases| aliases.get(&digest)) {
            return alias;
        }
        // No turn has so many calls.
        let alias = CallKey { index: u32::MAX - progress.alias_count, ..key };
        state.record(context.caller.session(), Fact::ToolDelegated { key, digest, alias });
        alias
    }
}

/// A hold that the tool has. If the call ends first, a settlement that is on its way still counts.
struct Open<'a> {
    spending: Spending<'a>,
    settled: Option<oneshot::Receiver<Funds>>,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.spending.spent = self.spending.spent.or_else(|| self.settled.as_mut()?.try_recv().ok());
    }
}
