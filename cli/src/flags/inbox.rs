//! The flags of the commands that concern the inbox. Doc comments here are the text of `--help`.

use std::path::PathBuf;

use clap::Args;
use depute::SessionId;
use depute::inbox::ItemId;
use serde_json::Value;

use super::journal::name;
use super::{JournalSource, RunName, positive};

#[derive(Debug, Args)]
pub(crate) struct InboxFlags {
    #[command(flatten)]
    pub(crate) source: JournalSource,
    /// List only the items of this run
    #[arg(long, value_name = "RUN_ID", value_parser = name)]
    pub(crate) run: Option<RunName>,
    /// List only the oldest N
    #[arg(long, value_name = "N", value_parser = positive::<usize>)]
    pub(crate) limit: Option<usize>,
    /// List only the items that came after this one
    #[arg(long, value_name = "ID")]
    pub(crate) after: Option<ItemId>,
    /// Print them as one JSON array
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct ItemFlags {
    /// The item, as `depute inbox` lists it
    pub(crate) id: ItemId,
    /// Who decides, for the record [default: $USER]
    #[arg(long, value_name = "NAME")]
    pub(crate) by: Option<String>,
    #[command(flatten)]
    pub(crate) source: JournalSource,
}

#[derive(Debug, Args)]
pub(crate) struct SendFlags {
    /// The run's id, the start of it, or the name that --id gave it
    #[arg(value_name = "RUN_ID", value_parser = name)]
    pub(crate) run: RunName,
    /// The message, in quotes
    pub(crate) text: String,
    /// A PNG, JPEG, GIF, WebP, PDF or text file to go with it, or - for stdin; repeatable
    #[arg(long, value_name = "FILE")]
    pub(crate) attach: Vec<PathBuf>,
    /// The session that is to read it, as `depute show` lists it [default: the root]
    #[arg(long, value_name = "ID")]
    pub(crate) session: Option<SessionId>,
    /// Withdraw that session's calls that have not started, or that wait for approval
    #[arg(long)]
    pub(crate) withdraw: bool,
    #[command(flatten)]
    pub(crate) source: JournalSource,
}

pub(super) fn json_object(text: &str) -> Result<Value, String> {
    let value: Value = text.parse().map_err(|error| format!("it is not JSON: {error}"))?;
    if value.is_object() {
        Ok(value)
    } else {
        Err("expected one JSON object, with all the call's arguments".to_owned())
    }
}
