//! Plans the file system of one command's sandbox.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use depute_messages::rule::Access;

use super::placeholders::Placing;
use super::{Commands, writable};
use crate::files::git::{self, GIT};
use crate::files::patterns::{Patterns, Side};
use crate::files::root::{is_part_of, resolve};
use crate::files::walk::SKIPPED;
use crate::files::{READ_FILE, WRITERS};

/// Programs and their settings. `/var`, `/run`, `/home` and the rest are not there at all.
const SYSTEM: [&str; 10] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix/store"];
/// What root could read among them.
const SYSTEM_SECRETS: [&str; 6] =
    ["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"];

/// What is at a path, and below it as far as the next mount.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Mount {
    ReadOnly,
    Writable,
    /// It can be written, and the changes are thrown away.
    Copy,
    /// An empty folder that can be written.
    Scratch,
    /// It cannot be read.
    Hidden,
    Symlink(PathBuf),
}

/// By path, so each comes after those above it. No path has a symlink on the way.
#[derive(Default)]
pub(super) struct Mounts(pub(super) BTreeMap<PathBuf, Mount>);

impl Mounts {
    pub(super) fn plan(commands: &Commands, access: &Access, placing: &Placing) -> io::Result<Self> {
        let (root, mut mounts) = (&commands.workspace.root, Self::system(commands));
        let writes = writable::writes_files(access);
        for folder in commands.write.iter().filter(|folder| writes || !resolve(folder).starts_with(root.real())) {
            mounts.add(folder, if writes { Mount::Writable } else { Mount::Copy });
        }
        mounts.0.insert(root.real().to_owned(), Mount::Copy);
        // Through a symlink, a grant would reach what it does not name.
        for part in writable::parts(commands, access).into_iter().filter(|part| resolve(&part.path) == part.path) {
            if part.is_folder {
                placing.make_all(&part.path);
            }
            mounts.0.extend(part.path.exists().then_some((part.path, Mount::Writable)));
        }

        let denied = |tools: &[&'static str]| {
            Patterns::new(root, Side::Denial, tools.iter().flat_map(|tool| access.rules.denials_of(tool).flatten()))
        };
        let (hidden, unwritable) = (denied(&[READ_FILE]), if writes { denied(&WRITERS) } else { Patterns::default() });
        let (mut to_hide, mut to_protect) = find(root.real(), &hidden, writes.then_some(&unwritable))?;
        to_protect.extend(commands.workspace.protected.iter().cloned().chain(git::files(root.real())));
        to_protect.extend(unwritable.wholes.into_iter().map(|whole| whole.path));
        to_protect.iter().for_each(|path| mounts.protect(&resolve(path), placing));

        to_hide.extend(hidden.wholes.into_iter().map(|whole| whole.path).chain(SYSTEM_SECRETS.map(PathBuf::from)));
        for database in &root.reserved {
            let beside = database.parent().map(fs::read_dir).transpose()?.into_iter().flatten().flatten();
            to_hide.extend(beside.map(|entry| entry.path()).filter(|file| is_part_of(database, file)));
        }
        to_hide.iter().for_each(|path| mounts.hide(&resolve(path)));
        Ok(mounts)
    }

    /// What every command has.
    fn system(commands: &Commands) -> Self {
        let mut mounts = Self::default();
        for path in SYSTEM.map(Path::new).into_iter().filter(|path| path.exists()) {
            mounts.0.insert(path.to_owned(), path.read_link().map_or(Mount::ReadOnly, Mount::Symlink));
        }
        let home = commands.variables.iter().rfind(|(name, _)| name == "HOME").map(|(_, home)| Path::new(home));
        for folder in [Path::new("/tmp")].into_iter().chain(home.filter(|it| it.is_absolute() && it.parent().is_some()))
        {
            if mounts.at(folder).is_none() || resolve(folder).is_dir() {
                mounts.add(folder, Mount::Scratch);
            }
        }
        // It is often a symlink into `/run`.
        let resolver = Some(resolve(Path::new("/etc/resolv.conf"))).filter(|file| commands.network && file.exists());
        resolver.iter().chain(&commands.read).for_each(|path| mounts.add(path, Mount::ReadOnly));
        mounts
    }

    /// Mounts where `path` leads, so that it is found under either name.
    fn add(&mut self, path: &Path, mount: Mount) {
        let real = resolve(path);
        if real != path
            && self.at(path).is_none_or(|above| *above == Mount::Scratch)
            && !path.iter().any(|it| it == "..")
        {
            self.0.insert(path.to_owned(), Mount::Symlink(real.clone()));
        }
        self.0.insert(real, mount);
    }

    fn at(&self, path: &Path) -> Option<&Mount> {
        path.ancestors().find_map(|step| self.0.get(step))
    }

    fn protect(&mut self, path: &Path, placing: &Placing) {
        let below = self.0.iter_mut().filter(|(other, mount)| other.starts_with(path) && **mount == Mount::Writable);
        below.for_each(|(_, mount)| *mount = Mount::ReadOnly);
        if self.at(path) == Some(&Mount::Writable) {
            let path = placing.make(path);
            self.pin_folders_above(&path);
            self.0.extend(path.exists().then_some((path, Mount::ReadOnly)));
        }
    }

    fn hide(&mut self, path: &Path) {
        self.0.retain(|other, _| other == path || !other.starts_with(path));
        if matches!(self.at(path), Some(Mount::ReadOnly | Mount::Writable | Mount::Copy)) && path.exists() {
            self.pin_folders_above(path);
            self.0.insert(path.to_owned(), Mount::Hidden);
        }
    }

    /// Makes each writable folder above `path` a mount, which cannot be renamed to get `path` out of the way.
    fn pin_folders_above(&mut self, path: &Path) {
        for folder in path.ancestors().skip(1) {
            if self.at(folder) == Some(&Mount::Writable) {
                self.0.insert(folder.to_owned(), Mount::Writable);
            }
        }
    }
}

/// What is below `top` and is `hidden`, and if the session can write, what is `unwritable` or a nested repository's.
fn find(top: &Path, hidden: &Patterns, unwritable: Option<&Patterns>) -> io::Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let (mut to_hide, mut to_protect) = (Vec::new(), Vec::new());
    let has_rules = !hidden.is_empty() || unwritable.is_some_and(|patterns| !patterns.is_empty());
    let mut folders = Vec::from_iter((has_rules || unwritable.is_some()).then(|| top.to_owned()));
    while let Some(folder) = folders.pop() {
        let entries = match fs::read_dir(&folder) {
            Ok(entries) => entries,
            // A command could make it readable again.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && has_rules => {
                to_hide.push(folder);
                continue;
            }
            Err(error) if folder == top => return Err(error),
            Err(_) => continue,
        };
        for entry in entries.flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            if hidden.matches(&path) {
                to_hide.push(path);
                continue;
            }
            let is_first = |patterns: &Patterns| name == GIT || (patterns.matches(&path) && !patterns.matches(&folder));
            to_protect.extend(unwritable.is_some_and(is_first).then(|| path.clone()));
            let is_skipped = name == GIT || (!has_rules && SKIPPED.iter().any(|skipped| name == *skipped));
            folders.extend((!is_skipped && entry.file_type().is_ok_and(|kind| kind.is_dir())).then_some(path));
        }
    }
    Ok((to_hide, to_protect))
}
