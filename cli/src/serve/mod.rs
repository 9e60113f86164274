//! `depute mcp`: serves the `delegate` tool over stdio, from its flags to its exit status.
//!
//! Stdout carries the protocol alone.

mod calls;
mod input;
mod progress;
mod protocol;

use std::pin::pin;
use std::time::Duration;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio::sync::{mpsc, watch};

use self::calls::Calls;
use self::input::Input;
use self::protocol::Server;
use crate::config::{Config, Mode};
use crate::events::EventFile;
use crate::exit::{Exit, SetupError};
use crate::flags::ServeFlags;
use crate::servers::Servers;
use crate::{print, reload, setup, signals};

/// Events on their way from the calls to `--events`.
const EVENT_BUFFER: usize = 256;

pub(crate) async fn serve(flags: ServeFlags, servers: &Servers) -> Result<Exit, SetupError> {
    let mut config = Config::resolve(&flags.settings)?;
    config.mode = Mode::Server;
    config.forgo_pauses(&flags.settings)?;
    let (runtime, root) = setup::runtime(&mut config, None, servers).await?;
    let event_file = flags.events.map(|path| EventFile::open(path, None)?.emptied()).transpose()?;
    let interrupted = signals::listen();

    let (log, mut logged) = mpsc::channel(EVENT_BUFFER);
    let recording = event_file.map(|file| file.record(async move || logged.recv().await));
    let ending = watch::Sender::new(false);
    if config.posture.is_none() {
        // The client is the coordinator, so the built-in one is not among its choices.
        runtime.remove_posture(&root);
    }
    let calls = Calls::new(&runtime, config.posture.is_some().then_some(root), servers.rest_of(config.budget()));
    let _watch = reload::watch(&runtime, config)?;
    // What would refuse every call is a mistake in the settings.
    if calls.tools().await?.is_empty() {
        print::warning("no posture can be reached, so there is no tool to serve; check --posture and --max-depth");
    }
    let server = Server { calls, ending: ending.subscribe(), log: log.downgrade() };

    let mut serving = pin!(speak(server, Input::new(ending.clone())));
    let mut exit = tokio::select! {
        exit = &mut serving => exit,
        Ok(()) = interrupted => {
            ending.send_replace(true);
            serving.await;
            Exit::Cancelled
        }
    };
    runtime.shutdown(Duration::ZERO).await;
    drop(log);
    if let Some(recording) = recording
        && let Err(loss) = recording.finish(None).await
    {
        print::error(loss);
        exit = if exit == Exit::Success { Exit::Error } else { exit };
    }
    Ok(exit)
}

/// Serves until the input has ended, and the calls in flight have their answers.
async fn speak(server: Server, input: Input) -> Exit {
    let failure = match server.serve((input, tokio::io::stdout())).await {
        Ok(service) => service.waiting().await.err().map(|error| error.to_string()),
        Err(ServerInitializeError::ConnectionClosed(_)) => None,
        Err(error) => Some(error.to_string()),
    };
    failure.map_or(Exit::Success, |failure| {
        print::error(format_args!("cannot speak MCP with the client: {failure}"));
        Exit::Error
    })
}
