//! The file tools: they read, list, find, search, write and edit, confined to one folder.

mod edit;
mod find;
pub(crate) mod git;
mod list;
pub(crate) mod patterns;
mod read;
mod replace;
pub(crate) mod root;
mod search;
mod version;
mod view;
pub(crate) mod walk;
mod write;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use depute_messages::Caller;
use depute_messages::tool::{Parts, Returned, Tool};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use self::root::Root;
use self::view::{FileTool, View};

pub(crate) const READ_FILE: &str = "read_file";
pub(crate) const WRITERS: [&str; 2] = ["write_file", "edit_file"];

/// A folder that models may work in. No path leads out of it, whether by `..` or by a symlink.
///
/// Every result is bounded, and says so when it was cut.
#[derive(Clone, Debug)]
pub struct Workspace {
    pub(crate) root: Arc<Root>,
    pub(crate) protected: Vec<PathBuf>,
    protects_git: bool,
}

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
        Ok(Self { root: Arc::new(Root::open(path.as_ref(), databases)?), protected: Vec::new(), protects_git: false })
    }

    /// Lets neither the tools nor a sandboxed command change or make these files and folders, such as the host's own
    /// postures and configuration. A relative path is from the workspace's top.
    #[must_use]
    pub fn protect(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        self.protected.extend(paths.into_iter().map(|path| self.root.absolute(path.as_ref())));
        self
    }

    /// Keeps the tools from changing any `.git`, or the hooks that the top one names. A sandboxed command never can.
    #[must_use]
    pub fn protect_git(self) -> Self {
        Self { protects_git: true, ..self }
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

    fn tool<A>(&self, name: &'static str, description: &str, run: fn(&View, A, &Caller) -> Returned) -> Tool
    where
        A: DeserializeOwned + JsonSchema + 'static,
    {
        let walks = name != READ_FILE && !WRITERS.contains(&name);
        let own = Arc::new(FileTool { workspace: self.clone(), name, walks });
        let scoping = Some(own.clone() as _);
        let run = move |arguments, caller: Caller| run(&own.view(&caller.access().rules), arguments, &caller);
        Tool::from_parts(Parts { scoping, ..Tool::blocking(name, description, run).into_parts() })
    }
}
