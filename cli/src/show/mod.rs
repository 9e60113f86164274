//! `depute show`: all that the journal has of one run.

mod json;
mod text;

use std::io::{IsTerminal, Write, stdout};

use depute::StartError;
use depute::journal::RunState;

use crate::exit::{Exit, SetupError};
use crate::findings::Finding;
use crate::flags::ShowFlags;
use crate::{page, print};

pub(crate) async fn show(flags: ShowFlags) -> Result<Exit, SetupError> {
    let opened = flags.source.open(None).await?;
    let mut stored = opened.find(flags.which.run.as_ref()).await?;
    let (id, is_map) = (stored.summary.id, stored.summary.items.is_some());
    if let Some(index) = flags.item {
        let item = if is_map { opened.journal.read_map_item(id, index).await? } else { None };
        stored =
            item.ok_or_else(|| Finding::new("", format_args!("run {id} is no map, or has not run an item {index}")))?;
    } else if is_map && flags.html.is_some() {
        return Err(
            Finding::new("", format_args!("run {id} is a map; name the item to make a page of, with --item")).into()
        );
    }
    if let Some(handle) = flags.handle {
        if let Some(file) = opened.journal.read_attachment(stored.summary.id, handle).await.map_err(StartError::from)? {
            if stdout().is_terminal() {
                return Err(Finding::new(
                    "",
                    format_args!("it is of the type {}; redirect stdout to a file", file.media_type()),
                )
                .into());
            }
            return Ok(Exit::after(stdout().write_all(&file.to_bytes()).and_then(|()| stdout().flush())));
        }
        let text = opened.journal.read_result(stored.summary.id, handle).await.map_err(StartError::from)?;
        let text = text.ok_or_else(|| Finding::new("", format_args!("run {} has no {handle}", stored.summary.id)))?;
        return Ok(Exit::after(print::answer(&text)));
    }
    if let Some(file) = flags.html {
        return page::write(&stored, file, &opened).await.map(|()| Exit::Success);
    }
    if flags.json {
        return Ok(Exit::after(print::json(&json::of(&stored))));
    }
    let printed = print::page(text::Text(&stored));
    if matches!(stored.summary.state, RunState::Interrupted | RunState::Waiting) {
        print::note(format_args!("\n{}", opened.resume_hint(&stored)));
    }
    Ok(Exit::after(printed))
}
