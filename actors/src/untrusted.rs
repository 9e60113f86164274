//! Runs the host's code so that its panic is only an error.

use std::panic::AssertUnwindSafe;

use depute_messages::Caller;
use depute_messages::hook::{DynHook, Subject, Veto};
use futures_util::{FutureExt, TryFutureExt};

/// The output of `future`, or the message of its panic.
pub fn contain<T>(future: impl Future<Output = T>) -> impl Future<Output = Result<T, String>> {
    AssertUnwindSafe(future).catch_unwind().map_err(|panic| match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(panic) => panic.downcast_ref::<&str>().map_or("no message", |message| message).to_owned(),
    })
}

/// Asks each hook in turn, until one vetoes or panics.
pub async fn run_hooks(hooks: &[Box<dyn DynHook>], caller: &Caller, mut subject: Subject<'_>) -> Result<(), Veto> {
    for hook in hooks {
        contain(hook.before(caller, &mut subject)).await.map_err(|panic| format!("a hook panicked: {panic}"))??;
    }
    Ok(())
}
