//! `depute inbox`, `approve`, `deny`, `answer` and `send`.

use std::time::Duration;

use depute::RunId;
use depute::inbox::{Decision, InboxError, InboxQuery, Item, ItemKind, UserMessage};
use depute::journal::{Query, RunState};
use tokio::time::sleep;

use crate::attach::Attached;
use crate::exit::{Exit, SetupError};
use crate::flags::{InboxFlags, ItemFlags, SendFlags};
use crate::journal::{Location, OpenJournal};
use crate::print;

/// The most items that a command names beside its own output.
pub(crate) const SHOWN_ITEMS: usize = 10;
/// How often, and how long each time, `send` waits to see whether a live run ends without its message.
const LOOKS: (u32, Duration) = (6, Duration::from_millis(200));

pub(crate) async fn list(flags: InboxFlags) -> Result<Exit, SetupError> {
    let mut query = InboxQuery::default();
    (query.after, query.limit) = (flags.after, flags.limit);
    let mut items = Vec::new();
    if let Some(opened) = flags.source.open_if_used().await? {
        if let Some(name) = &flags.run {
            query.run = Some(opened.id_of(name).await?);
        }
        items = opened.journal.inbox(query).await?;
    }
    if flags.json {
        return Ok(Exit::after(print::json(&items)));
    }
    if items.is_empty() {
        print::note("nothing is waiting");
    }
    let lines = items.iter().map(|item| format!("{}  of run {}\n", line(item), item.run_id));
    Ok(Exit::after(print::page(lines.collect::<String>())))
}

/// An item in one line, with all that is to be decided on.
pub(crate) fn line(item: &Item) -> String {
    let what = match (&item.tool, &item.arguments, item.question.as_ref().or(item.reason.as_ref())) {
        (Some(tool), Some(arguments), _) => format!("{tool} {arguments}"),
        (.., text) => text.cloned().unwrap_or_default(),
    };
    print::one_line(&format!("{}  {:8}  {}: {what}", item.id, item.kind, item.posture))
}

/// What to type to answer `item`.
pub(crate) fn hint(item: &Item, journal: &Location) -> String {
    let (id, run) = (item.id, item.run_id);
    let command = |words: String| journal.command(words);
    match item.kind {
        ItemKind::Approval => format!("{}, or {}", command(format!("approve {id}")), command(format!("deny {id}"))),
        ItemKind::Question => command(format!("answer {id} TEXT")),
        kind => {
            let more = if kind == ItemKind::Budget { " with a higher limit" } else { "" };
            format!(
                "{}{more}; or to finish with what there is, {}",
                command(format!("resume {run}")),
                command(format!("deny {id}"))
            )
        }
    }
}

pub(crate) async fn answer(flags: ItemFlags, decision: Decision) -> Result<Exit, SetupError> {
    let opened = flags.source.open(None).await?;
    let user = || ["USER", "LOGNAME", "USERNAME"].iter().find_map(|name| std::env::var(name).ok());
    let by = flags.by.or_else(user).unwrap_or_else(|| "the command line".to_owned());
    match opened.journal.answer(flags.id, decision, by).await {
        Ok(item) => next_step(&opened, item.run_id, &format!("item {} is answered", item.id)).await,
        Err(error) => refused(error),
    }
}

pub(crate) async fn send(flags: SendFlags) -> Result<Exit, SetupError> {
    let opened = flags.source.open(None).await?;
    let stored = opened.find(Some(&flags.run)).await?;
    if stored.summary.items.is_some() {
        return refused(InboxError::Invalid(format!(
            "run {} is a map, which has no model to read a message",
            stored.summary.id
        )));
    }
    let Attached { text, attachments, .. } = Attached::read(flags.text, &flags.attach, usize::MAX)?;
    let (run, mut message) =
        (stored.summary.id, attachments.into_iter().fold(UserMessage::new(text), UserMessage::attach));
    (message.session, message.withdraws) = (flags.session, flags.withdraw);
    let session = flags.session.map(|id| stored.sessions.iter().find(|session| session.id == id).ok_or(id));
    match session {
        Some(Err(id)) => return refused(InboxError::Invalid(format!("run {run} has no session {id}"))),
        Some(Ok(session)) if session.ended => {
            return refused(InboxError::Undelivered("the session has ended".to_owned()));
        }
        _ => {}
    }
    if let Err(error) = opened.journal.send(run, message.clone()).await {
        return refused(error);
    }
    for _ in 0..LOOKS.0 {
        if !is_running(&opened, run).await? {
            break;
        }
        sleep(LOOKS.1).await;
    }
    if opened.read(run).await?.is_some_and(|stored| stored.report.undelivered.iter().any(|it| it.id == message.id)) {
        return refused(InboxError::Undelivered("the session has ended, or is at work in a pool".to_owned()));
    }
    let reader = flags.session.unwrap_or(stored.sessions[0].id);
    let of_others = stored.report.waiting.iter().filter(|it| it.kind == ItemKind::Approval && it.session != reader);
    for item in of_others.filter(|_| flags.withdraw).take(SHOWN_ITEMS) {
        print::warning(format_args!(
            "this is not withdrawn, unless you pass --session {}: {}",
            item.session,
            line(item)
        ));
    }
    next_step(&opened, run, "the message is sent").await
}

async fn is_running(opened: &OpenJournal, run: RunId) -> Result<bool, SetupError> {
    Ok(!opened.journal.runs(Query::default().run(run).state(RunState::Running)).await?.is_empty())
}

async fn next_step(opened: &OpenJournal, run: RunId, done: &str) -> Result<Exit, SetupError> {
    match opened.journal.runs(Query::default().run(run).state(RunState::Interrupted)).await?.is_empty() {
        true => print::note(done),
        false => {
            print::note(format_args!("{done}; to go on: {}", opened.location.command(format_args!("resume {run}"))))
        }
    }
    Ok(Exit::Success)
}

/// To come too late is an error, and anything else is bad usage.
fn refused(error: InboxError) -> Result<Exit, SetupError> {
    let why = print::one_line(&error.to_string());
    if let InboxError::Answered(_) | InboxError::Closed(_) | InboxError::Undelivered(_) = error {
        print::error(why);
        return Ok(Exit::Error);
    }
    Err(SetupError::Journal(why))
}
