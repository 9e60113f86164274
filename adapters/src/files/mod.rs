//! The file tools: they read, list, find, search, write and edit, confined to one folder.

mod edit;
mod find;
mod list;
mod read;
mod root;
mod search;
mod walk;
mod write;

use std::io;
use std::path::Path;
use std::sync::Arc;

use depute_messages::Caller;
use depute_messages::tool::{Returned, Tool};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use self::root::Root;

/// A folder that models may work in. No path leads out of it, whether by `..` or by a symlink.
///
/// Every result is bounded, and says so when it was cut.
#[derive(Clone, Debug)]
pub struct Workspace(Arc<Root>);

impl Workspace {
    /// Opens a folder that exists.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::open_without(path, &[])
    }

    /// Opens a folder in which the tools neither list nor open `databases`, which must exist, nor what is named as
    /// one of them and then a `-`, as SQLite names its side files.
    ///
    /// Name a SQLite journal that may lie inside: merely to read it would drop the locks that this process has on it.
    pub fn open_without(path: impl AsRef<Path>, databases: &[&Path]) -> io::Result<Self> {
        Ok(Self(Arc::new(Root::open(path.as_ref(), databases)?)))
    }

    /// `read_file`, `list_dir`, `find_files` and `search_files`, which are read-only, and `write_file` and `edit_file`.
    pub fn tools(&self) -> Vec<Tool> {
        vec![
            self.tool("read_file", "Read a text file.", read::run).read_only(),
            self.tool("list_dir", "List a folder. \".\" is the top one.", list::run).read_only(),
            self.tool("find_files", "Find files by a glob, such as src/**/*.rs.", find::run).read_only(),
            self.tool("search_files", "Find the lines in files that match a regex.", search::run).read_only(),
            // One at a time, so that siblings wait their turn where they can be cancelled, and not on a thread.
            self.tool("write_file", "Create or replace a text file.", write::run).max_concurrency(1),
            self.tool("edit_file", "Replace an exact piece of a text file.", edit::run).max_concurrency(1),
        ]
    }

    fn tool<A>(&self, name: &str, description: &str, run: fn(&Root, A, &Caller) -> Returned) -> Tool
    where
        A: DeserializeOwned + JsonSchema + 'static,
    {
        let root = Arc::clone(&self.0);
        Tool::blocking(name, description, move |arguments, caller| run(&root, arguments, &caller))
    }
}
