//! The workspace's folder, through which every path from a model is opened.
//!
//! Confinement is cap-std's work. What is here only reads a path as it was meant, and explains refusals.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, File, FileType, OpenOptions};
use depute_messages::text;
use depute_messages::tool::ToolError;
use parking_lot::Mutex;

use super::replace::{Writer, is_draft};

/// As many as Linux follows.
const MAX_SYMLINKS: usize = 40;

#[derive(Debug)]
pub(crate) struct Root {
    pub(super) dir: Dir,
    /// Held through each change, or an edit would undo what a sibling wrote since it read the file.
    pub(super) writer: Mutex<Writer>,
    /// Its absolute path as the host gave it and with symlinks resolved, since a task may quote either.
    spellings: [PathBuf; 2],
    /// The databases that are not for models, with symlinks resolved.
    pub(crate) reserved: Vec<PathBuf>,
}

impl Root {
    pub(super) fn open(path: &Path, databases: &[&Path]) -> io::Result<Self> {
        let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
        let reserved = databases.iter().map(|database| database.canonicalize()).collect::<io::Result<_>>()?;
        Ok(Self {
            dir,
            writer: Mutex::default(),
            spellings: [std::path::absolute(path)?, path.canonicalize()?],
            reserved,
        })
    }

    /// Its absolute path, with symlinks resolved.
    pub(crate) fn real(&self) -> &Path {
        &self.spellings[1]
    }

    /// `path`, which is from its top, as an absolute one.
    pub(super) fn absolute(&self, path: &Path) -> PathBuf {
        self.real().join(path)
    }

    /// Where a write to `path` lands, from the top and with symlinks resolved.
    pub(super) fn target(&self, path: &Path) -> io::Result<PathBuf> {
        let real = resolve(&self.absolute(path));
        real.strip_prefix(self.real()).map(Path::to_owned).map_err(|_| ErrorKind::PermissionDenied.into())
    }

    /// Whether `path` leads to a reserved database or one of its side files, which need not exist yet.
    fn is_reserved(&self, path: &Path) -> bool {
        let mut inside = self.reserved.iter().filter(|database| database.starts_with(self.real())).peekable();
        inside.peek().is_some() && {
            let real = resolve(&self.absolute(path));
            inside.any(|database| is_part_of(database, &real))
        }
    }

    /// `path` from the top of the workspace. An absolute path elsewhere stays so, and fails to open.
    pub(super) fn relative<'a>(&self, path: &'a str) -> &'a Path {
        let path = Path::new(path);
        let inside = self.spellings.iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(path);
        if inside.as_os_str().is_empty() { Path::new(".") } else { inside }
    }

    /// Opens a regular file, and nothing else: a pipe or a device could block the thread for good.
    pub(super) fn open_file(&self, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        if self.is_reserved(path) {
            return Err(io::Error::other("it belongs to the program that runs you; use another file"));
        }
        // Checked before, because merely opening a device can do something, and after, in case of a swap.
        if let Ok(metadata) = self.dir.metadata(path) {
            regular(metadata.file_type())?;
        }
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::custom_flags(options, libc::O_NONBLOCK);
        let file = self.dir.open_with(path, options)?;
        regular(file.metadata()?.file_type())?;
        Ok(file)
    }

    /// The entries of a folder, by name. Symlinks among them are not followed.
    pub(super) fn entries(&self, path: &Path) -> io::Result<Vec<(OsString, FileType)>> {
        let mut entries = Vec::new();
        for entry in self.dir.read_dir(path)? {
            let entry = entry?;
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            if !(kind.is_file() && (is_draft(&name) || self.is_reserved(&path.join(&name)))) {
                entries.push((name, kind));
            }
        }
        entries.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(entries)
    }
}

/// Whether `file` is `database` or one of its side files.
pub(crate) fn is_part_of(database: &Path, file: &Path) -> bool {
    // Some file systems ignore case.
    let [database, file] = [database, file].map(|path| path.to_string_lossy().to_lowercase());
    let is_side = |rest: &str| rest.starts_with('-') && !rest.contains(std::path::is_separator);
    file.strip_prefix(&database).is_some_and(|rest| rest.is_empty() || is_side(rest))
}

/// Where the absolute `path` leads, through `..` and symlinks. Unlike `canonicalize`, it need not exist.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let (mut real, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    'again: loop {
        let mut steps = rest.components();
        while let Some(step) = steps.next() {
            match step {
                Component::CurDir => {}
                Component::ParentDir => _ = real.pop(),
                Component::Normal(name) if links < MAX_SYMLINKS => match real.join(name).read_link() {
                    Ok(target) => {
                        (rest, links) = (target.join(steps), links + 1);
                        continue 'again;
                    }
                    Err(_) => real.push(name),
                },
                other => real.push(other),
            }
        }
        return real;
    }
}

fn regular(kind: FileType) -> io::Result<()> {
    if kind.is_file() {
        Ok(())
    } else if kind.is_dir() {
        Err(ErrorKind::IsADirectory.into())
    } else {
        Err(io::Error::other("it is a pipe, a socket or a device; name a regular file"))
    }
}

/// Why `path` could not be used, for a call that has changed nothing.
pub(super) fn refusal(path: &str, error: &io::Error) -> ToolError {
    let why = match error.kind() {
        // cap-std's own refusal is the one that carries no code from the system.
        ErrorKind::PermissionDenied if error.raw_os_error().is_none() => {
            "it leads outside the workspace; give a relative path that stays inside".to_owned()
        }
        ErrorKind::NotFound => "it does not exist; list_dir shows what does, starting from \".\"".to_owned(),
        ErrorKind::IsADirectory => "it is a folder; name a file in it".to_owned(),
        ErrorKind::NotADirectory => "it treats a file as a folder; list_dir marks folders with \"/\"".to_owned(),
        _ => error.to_string(),
    };
    ToolError::rejected(format!("cannot use {:?}: {why}", text::cut(path, 256)))
}
