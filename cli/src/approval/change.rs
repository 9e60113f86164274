//! What an edit or an overwrite would do to a file, as a diff.

use std::fs;
use std::path::Path;
use std::time::Duration;

use depute::Approval;
use similar::TextDiff;

/// A longer file is not read, and the call is shown as it is.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// After this long, the diff is made quickly and may be longer than it need be.
const PATIENCE: Duration = Duration::from_millis(200);

pub(super) struct Change {
    pub(super) diff: String,
    /// The arguments that it stands for.
    pub(super) arguments: &'static [&'static str],
}

impl Change {
    /// The change that a call of a file tool makes in `workspace`, unless it makes a new file or changes nothing.
    pub(super) fn of(approval: &Approval, workspace: &Path, journal: Option<&Path>) -> Option<Self> {
        let text = |name: &str| approval.arguments[name].as_str();
        let (old, new, arguments) = match &*approval.tool {
            "edit_file" => (text("old_string")?.to_owned(), text("new_string")?, &["old_string", "new_string"][..]),
            "write_file" => (contents(workspace, journal, text("path")?)?, text("content")?, &["content"][..]),
            _ => return None,
        };
        let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(old.as_str(), new);
        let diff = diff.unified_diff().missing_newline_hint(&*approval.tool == "write_file").to_string();
        (!diff.is_empty()).then_some(Self { diff, arguments })
    }
}

/// The text of a plain file inside `workspace`. To open a file of the `journal` would drop SQLite's locks on it.
fn contents(workspace: &Path, journal: Option<&Path>, path: &str) -> Option<String> {
    let (workspace, file) = (workspace.canonicalize().ok()?, workspace.join(path).canonicalize().ok()?);
    let is_readable = file.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES);
    let journal = journal.and_then(|journal| journal.canonicalize().ok());
    let is_journal = journal.is_some_and(|journal| file.to_string_lossy().starts_with(&*journal.to_string_lossy()));
    (is_readable && !is_journal && file.starts_with(workspace)).then(|| fs::read_to_string(file).ok())?
}
