//! Reads a model's JSON files.

use std::path::Path;

use super::LocalModelError;

/// The text of a JSON file, without the byte order mark that an editor may have added.
pub(super) fn json_text(file: &Path) -> Result<String, LocalModelError> {
    let text = std::fs::read_to_string(file).map_err(|error| LocalModelError::unusable(file, error))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
