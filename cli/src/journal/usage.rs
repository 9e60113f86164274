//! `depute usage`: what stored runs have spent, in groups.

use std::collections::BTreeMap;

use depute::Usage;
use depute::journal::GroupBy;
use serde_json::{Value, json};

use crate::bill::is_priced;
use crate::exit::{Exit, SetupError};
use crate::flags::UsageFlags;
use crate::{print, table};

pub(crate) async fn usage(flags: UsageFlags) -> Result<Exit, SetupError> {
    let groups = match flags.source.open_if_used().await? {
        Some(opened) => opened.journal.usage(flags.filter.into(), flags.by.clone()).await?,
        None => BTreeMap::new(),
    };
    if flags.json {
        let group =
            |(name, usage): (&String, &Usage)| json!({"group": Some(name).filter(|it| !it.is_empty()), "usage": usage});
        return Ok(Exit::after(print::json(&groups.iter().map(group).collect::<Value>())));
    }
    let title = match &flags.by {
        GroupBy::Label(key) => key.to_uppercase(),
        other => format!("{other:?}").to_uppercase(),
    };
    let total = groups.values().fold(Usage::default(), |sum, &usage| sum + usage);
    let named = groups.iter().map(|(name, usage)| (if name.is_empty() { "(none)" } else { name }, usage));
    let rows = named.chain([("total", &total)]).map(|(name, usage)| {
        let cost = if is_priced(usage) || usage.tokens == 0 { usage.cost.to_string() } else { "no price".to_owned() };
        let unpriced = if total.unpriced_tokens > 0 && is_priced(&total) {
            usage.unpriced_tokens.to_string()
        } else {
            String::new()
        };
        [name.to_owned(), usage.requests.to_string(), usage.tokens.to_string(), cost, unpriced]
    });
    Ok(Exit::after(print::page(table::of([&title, "REQUESTS", "TOKENS", "COST", "UNPRICED TOKENS"], 1..5, rows))))
}
