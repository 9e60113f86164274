//! The `depute` command, built on the public API of the `depute` crate alone. This library is no API for users.

mod approval;
mod attach;
mod bill;
mod builtin;
mod check;
mod config;
mod drive;
mod events;
mod exit;
mod findings;
mod flags;
mod inbox;
mod init;
mod journal;
mod lint;
#[cfg(feature = "local")]
mod local;
mod map;
mod models;
mod nats;
mod outcome;
mod page;
mod print;
mod question;
mod reload;
mod replay;
mod resume;
mod run;
mod serve;
mod servers;
mod setup;
mod show;
mod signals;
mod stdin;
mod table;
mod telemetry;
mod terminal;
mod time;
mod tools;
mod watch;
mod worker;

use std::ffi::OsString;

use depute::inbox::Decision;

use crate::exit::{Exit, SetupError};
use crate::flags::{Cli, Command};
use crate::servers::Servers;

/// Carries out a command line, and returns its exit status. It takes over the signals of the process, and may end it.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = Cli::read(arguments).command;
    let threads = match tokio::runtime::Runtime::new() {
        Ok(threads) => threads,
        Err(error) => {
            print::error(format_args!("cannot start threads: {error}"));
            return Exit::Error as u8;
        }
    };
    let servers = Servers::default();
    let export = telemetry::Export::start(threads.handle());
    telemetry::warnings::show();
    let exit = threads.block_on(carry_out(command, &servers)).unwrap_or_else(|error| {
        print::error(&error);
        if matches!(error, SetupError::SlowServers) { Exit::Timeout } else { Exit::Usage }
    });
    threads.block_on(servers.close());
    drop(export);
    // A task may hold the journal last, and SQLite empties its log into the file only when that closes. Without a limit,
    // this would also wait for a tool that is stuck in a blocking call.
    threads.shutdown_timeout(std::time::Duration::from_millis(250));
    exit as u8
}

async fn carry_out(command: Command, servers: &Servers) -> Result<Exit, SetupError> {
    signals::install().map_err(SetupError::Signals)?;
    match command {
        Command::Run(flags) => run::run(flags, servers).await,
        Command::Map(flags) => map::map(flags, servers).await,
        Command::Resume(flags) => resume::resume(flags, servers).await,
        Command::Inbox(flags) => inbox::list(flags).await,
        Command::Approve { item, arguments } => {
            inbox::answer(item, arguments.map_or(Decision::Approve, Decision::ApproveWith)).await
        }
        Command::Deny { item, reason } => inbox::answer(item, Decision::Deny(reason)).await,
        Command::Answer { item, text } => inbox::answer(item, Decision::Reply(text)).await,
        Command::Send(flags) => inbox::send(flags).await,
        Command::Runs(flags) => journal::runs(flags).await,
        Command::Usage(flags) => journal::usage(flags).await,
        Command::Show(flags) => show::show(flags).await,
        Command::Export(flags) => replay::export(flags).await,
        Command::Replay(flags) => replay::replay(flags).await,
        Command::Cancel(flags) => journal::cancel(flags).await,
        Command::Delete(flags) => journal::delete(flags).await,
        Command::Prune(flags) => journal::prune(flags).await,
        Command::Check(flags) => Ok(check::check(flags, servers).await),
        Command::Worker(flags) => worker::work(flags, servers).await,
        Command::Init { folder } => init::init(&folder),
        Command::Completions { shell } => Ok(Exit::after(print::page(flags::completions(shell)))),
        Command::Mcp(flags) => serve::serve(flags, servers).await,
    }
}
