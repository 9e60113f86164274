//! The tools: one of each effect, and one that nobody is given.

use std::sync::Arc;

use depute::{Caller, Effect, Tool, ToolError};
use serde_json::Value;

use super::{Finally, World, signature};
use crate::plan::{LONGEST_DELAY, TOOLS};
use crate::trace::Invoked;

/// The place in the plan of the call with these arguments. A delegation has none.
pub(super) fn use_in(arguments: &Value) -> Option<usize> {
    arguments["use"].as_u64().map(|index| index as usize)
}

pub(super) fn all(world: &Arc<World>) -> [Tool; 4] {
    TOOLS.map(|(name, effect)| {
        let world = world.clone();
        let tool = Tool::with_caller(name, "", move |arguments, caller| run(world.clone(), arguments, caller));
        match effect {
            Effect::Idempotent => tool.effect(effect).timeout(LONGEST_DELAY),
            _ => tool.effect(effect).max_concurrency(2),
        }
    })
}

async fn run(world: Arc<World>, arguments: Value, caller: Caller) -> Result<String, ToolError> {
    let (session, index) = (caller.session(), use_in(&arguments).unwrap());
    let line = {
        let tools = &mut world.trace.lock().tools;
        tools.push(Invoked { session, index, span: world.begin(), returned: None, interrupted: false });
        tools.len() - 1
    };
    let _end = Finally(|| world.trace.lock().tools[line].span.to = world.now());
    let act = world.plan.uses[index].body;
    let result = world.perform("tool", act).await;
    world.trace.lock().tools[line].returned = Some(act.then);
    result?;
    Ok(format!("the secret of {}{}", signature(session), "y".repeat(world.plan.long_work.padding)))
}
