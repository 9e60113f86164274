//! Takes up the children that a resumed node had in the background.

use std::sync::Arc;

use depute_actors::node::TaskGuard;
use depute_messages::CallKey;

use super::Pending;
use crate::tree::gateway;
use crate::tree::node::Node;

pub(in crate::tree) fn resume(parent: &Arc<Node>) {
    let index = parent.context.index;
    let (running, abandoned) = {
        let state = parent.run.state();
        let (session, named) = (&state.sessions[index], |key| state.named(index, key));
        let hosts = (index == 0).then(|| &named(CallKey::of_host(0)).running);
        let keys = session.progress().named.running.iter().chain(hosts.into_iter().flatten());
        let running: Vec<_> =
            keys.filter_map(|&key| Some((key, (*named(key).all.get(&key)?.background.as_ref()?.1).clone()))).collect();
        // A model makes its open calls again. The host does not, but can continue such a child from where it got to.
        let is_abandoned = |key: CallKey| {
            let is_background = named(key).all.get(&key).is_some_and(|child| child.background.is_some());
            (key.is_hosts() || is_background) && !named(key).running.contains(&key)
        };
        let abandoned = session.progress().children.iter().filter(|&&(key, _)| is_abandoned(key));
        (running, abandoned.map(|&(_, child)| child).collect::<Vec<_>>())
    };
    gateway::end_abandoned(parent, &abandoned);
    for (key, delegation) in running {
        let mut pending = parent.children(key).with(|active, _| Pending::new(parent, key, active));
        match (parent.run.resolver.route(&parent.resolved, &delegation.posture), TaskGuard::new(parent)) {
            // As a task, because a delegation runs middleware, which a node's handler must not.
            (Ok(route), Some(guard)) => _ = tokio::spawn(pending.in_background(guard, route.clone(), delegation)),
            (Err(refusal), _) => pending.result = Err(gateway::refuse_again(parent, key, refusal)),
            (Ok(_), None) => {}
        }
    }
}
