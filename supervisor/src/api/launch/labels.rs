//! The labels and the name with which a run is stored.

use depute_messages::store::Labels;

use super::{Launch, Options};
use crate::durable::{Journal, NAME_LABEL};
use crate::error::StartError;

const MAX_LABELS: usize = 64;
const MAX_KEY_BYTES: usize = 128;
const MAX_VALUE_BYTES: usize = 512;

pub(super) fn check(launch: &Launch) -> Result<(), StartError> {
    let labels = &launch.options.labels;
    let is_odd = |(key, value): &(&String, &String)| {
        let has_control = key.contains(char::is_control) || value.contains(char::is_control);
        !(1..=MAX_KEY_BYTES).contains(&key.len()) || value.len() > MAX_VALUE_BYTES || has_control || *key == NAME_LABEL
    };
    let why = match (labels.iter().find(is_odd), launch.journal()) {
        (Some((key, _)), _) => format!(
            "the label `{:.128}` cannot be stored; give a key of 1 to {MAX_KEY_BYTES} bytes, other than {NAME_LABEL}, and a value of \
             up to {MAX_VALUE_BYTES}, with no control character",
            key.escape_debug().to_string()
        ),
        _ if labels.len() > MAX_LABELS => format!("a run can have at most {MAX_LABELS} labels"),
        (_, Some(journal)) if !labels.is_empty() && !journal.0.keeps_labels() => {
            "a run can have labels only in a store that keeps them, and this one has no `keeps_labels` or no tables for it".to_owned()
        }
        _ => return Ok(()),
    };
    Err(StartError::BadSetting(why))
}

/// What `journal` is to keep. A store without labels goes without the name, which is only for show.
pub(in crate::api) fn take_labels(options: &mut Options, journal: &Journal) -> Labels {
    let mut labels = std::mem::take(&mut options.labels);
    let name = options.name.take().filter(|_| journal.0.keeps_labels());
    labels.extend(
        name.map(|name| (NAME_LABEL.to_owned(), name[..name.floor_char_boundary(MAX_VALUE_BYTES)].replace('\0', ""))),
    );
    labels
}
