//! The workspace as one call sees it: without what its session's rules deny, or leave out.

use std::ffi::OsString;
use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use cap_std::fs::{File, FileType, OpenOptions};
use depute_messages::rule::{Access, Place, Rules, Scoping};
use serde_json::Value;

use super::git::{self, GIT};
use super::patterns::{Patterns, Side};
use super::root::{Root, resolve};
use super::{READ_FILE, WRITERS, Workspace};

/// One of the file tools.
#[derive(Clone)]
pub(super) struct FileTool {
    pub(super) workspace: Workspace,
    pub(super) name: &'static str,
    /// Whether it goes through a folder.
    pub(super) walks: bool,
}

impl FileTool {
    fn writes(&self) -> bool {
        WRITERS.contains(&self.name)
    }

    /// The tool and the scope of each denial that holds for it. What may not be read is hidden from every file
    /// tool, and what may not be written is denied to both that write.
    fn denials<'a>(&self, rules: &'a Rules) -> Vec<(&'static str, &'a str)> {
        let mut tools = if self.writes() { WRITERS.to_vec() } else { vec![self.name] };
        tools.extend((self.name != READ_FILE).then_some(READ_FILE));
        tools.into_iter().flat_map(|tool| rules.denials_of(tool).flatten().map(move |scope| (tool, scope))).collect()
    }

    pub(super) fn view(&self, rules: &Rules) -> View<'_> {
        let root = &*self.workspace.root;
        View {
            root,
            limits: rules.limits_of(self.name).map(|scopes| Patterns::new(root, Side::Grant, scopes)).collect(),
            denied: Patterns::new(root, Side::Denial, self.denials(rules).into_iter().map(|(_, scope)| scope)),
            written: self.writes().then_some(&self.workspace),
        }
    }

    fn path(&self, arguments: &Value) -> PathBuf {
        let root = &self.workspace.root;
        root.absolute(root.relative(arguments["path"].as_str().unwrap_or(".")))
    }
}

impl Scoping for FileTool {
    fn check(&self, scope: &str) -> Result<(), String> {
        Patterns::check(&self.workspace.root, scope)
    }

    fn is_within(&self, arguments: &Value, scopes: &[&str]) -> bool {
        Patterns::new(&self.workspace.root, Side::Grant, scopes.iter().copied())
            .matches(&resolve(&self.path(arguments)))
    }

    fn may_start(&self, arguments: &Value, scopes: &[&str]) -> bool {
        self.walks || self.is_within(arguments, scopes)
    }

    fn denial(&self, arguments: &Value, rules: &Rules) -> Option<String> {
        let (root, path) = (&self.workspace.root, self.path(arguments));
        let applies = |&(_, scope): &(&str, &str)| is_denied(&Patterns::new(root, Side::Denial, [scope]), &path);
        self.denials(rules).into_iter().find(applies).map(|(tool, scope)| format!("{tool}({scope})"))
    }

    fn place(&self, arguments: &Value, _: &Access) -> Option<Place> {
        Some(Place { path: resolve(&self.path(arguments)), changes: self.writes() })
    }
}

/// A denial holds for a path as it is spelt, and for where it leads.
fn is_denied(denied: &Patterns, path: &Path) -> bool {
    let named = || Some(resolve(path.parent()?).join(path.file_name()?));
    !denied.is_empty() && named().into_iter().chain([resolve(path)]).any(|path| denied.matches(&path))
}

/// The rules were checked before the call started. They are checked again here, for each file of a folder and
/// because a symlink may have changed since.
pub(super) struct View<'a> {
    root: &'a Root,
    limits: Vec<Patterns>,
    denied: Patterns,
    /// The workspace, if the call writes.
    written: Option<&'a Workspace>,
}

impl View<'_> {
    fn is_in_limits(&self, path: &Path) -> bool {
        self.limits.iter().all(|limit| limit.matches(&resolve(path)))
    }

    fn is_protected(&self, real: &Path) -> bool {
        let Some(Workspace { protected, protects_git, .. }) = self.written else { return false };
        let (is_in, top) = (|folder: &PathBuf| real.starts_with(resolve(folder)), self.root.real());
        let is_nested =
            || real.strip_prefix(top).is_ok_and(|inside| inside.iter().any(|step| step.eq_ignore_ascii_case(GIT)));
        protected.iter().any(is_in) || (*protects_git && (is_nested() || git::files(top).any(|path| is_in(&path))))
    }

    /// Opens a regular file that the call may use.
    pub(super) fn open_file(&self, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        let absolute = self.root.absolute(path);
        if is_denied(&self.denied, &absolute) || !self.is_in_limits(&absolute) {
            return Err(io::Error::other("a rule denies it"));
        }
        if self.is_protected(&resolve(&absolute)) {
            return Err(io::Error::other("it is protected, and only the user can change it"));
        }
        self.root.open_file(path, options)
    }

    /// The entries of a folder that the call may see.
    pub(super) fn entries(&self, path: &Path) -> io::Result<Vec<(OsString, FileType)>> {
        let (mut entries, folder) = (self.root.entries(path)?, self.root.absolute(path));
        entries.retain(|(name, kind)| {
            let path = folder.join(name);
            !is_denied(&self.denied, &path) && (kind.is_dir() || self.is_in_limits(&path))
        });
        Ok(entries)
    }
}

impl Deref for View<'_> {
    type Target = Root;

    fn deref(&self) -> &Root {
        self.root
    }
}
