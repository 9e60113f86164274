//! Finds the posture files in folders, and loads each by its kind.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use depute_messages::posture::Posture;

use super::aliases::Aliases;
use super::schema::PostureFile;
use super::walk::{Found, has_extension, walk};
use super::{LoadError, Problem, agent, read, yaml};

/// The runtime's limit, checked here so that a bad name costs one file and not the whole build.
const MAX_NAME_BYTES: usize = 128;

/// Loads posture files. It goes on past a bad one, and tells of all that it could not honour.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Loader {
    aliases: Aliases,
}

/// What a [`Loader`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct Loaded {
    /// The postures, in the order of their paths.
    pub postures: Vec<Posture>,
    /// What the files that loaded say to no effect.
    pub warnings: Vec<Problem>,
    /// One for each file or folder that did not load.
    pub errors: Vec<Problem>,
}

impl Loaded {
    /// The postures, if every file loaded.
    pub fn into_result(self) -> Result<Vec<Posture>, LoadError> {
        if self.errors.is_empty() { Ok(self.postures) } else { Err(LoadError(self.errors)) }
    }
}

impl Loader {
    /// A loader that maps `Read`, `Bash` and the like in an agent file to the built-in tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes `from` in a file, in any letter case, stand for the tool or pattern `to`.
    ///
    /// It replaces a built-in mapping of `from`. Call it again to make one name stand for several tools.
    pub fn alias(mut self, from: impl AsRef<str>, to: impl AsRef<str>) -> Self {
        self.aliases.add(from.as_ref(), to.as_ref());
        self
    }

    /// Maps `Read`, `Bash` and the like in YAML postures too (default: no, since a host may have tools of those names).
    pub fn built_in_aliases_in_yaml(mut self, maps: bool) -> Self {
        self.aliases.in_yaml = maps;
        self
    }

    /// What a tool's name or a rule such as `Bash(git diff:*)` would stand for in a YAML posture.
    pub fn translate(&self, rule: &str) -> Vec<String> {
        self.aliases.in_posture(vec![rule.trim().to_owned()]).iter().map(ToString::to_string).collect()
    }

    /// Loads each `*.yaml`, `*.yml` and `*.md` file in the folders and below them.
    ///
    /// Hidden files and folders are skipped, as are each `SKILL.md` and Markdown with no front matter. What is reached twice is read once.
    pub fn load_dirs(&self, folders: impl IntoIterator<Item = impl AsRef<Path>>) -> Loaded {
        let mut scan = Scan::default();
        for found in walk(folders) {
            match found {
                Found::File(path, _) if path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md")) => {}
                Found::File(path, _) if has_extension(&path, &["yaml", "yml", "md"]) => scan.file(self, &path),
                Found::File(..) => {}
                Found::UnreadableFolder(folder, error) => {
                    let message = format!("cannot read it as a folder of postures: {error}");
                    scan.loaded.errors.push(Problem::new(&folder, None, message));
                }
            }
        }
        scan.loaded
    }

    /// Loads one file: as an agent file if it is `*.md`, and else as YAML.
    pub fn load_file(&self, path: impl AsRef<Path>) -> Loaded {
        let mut scan = Scan::default();
        scan.file(self, path.as_ref());
        scan.loaded
    }

    fn posture(&self, path: &Path, warnings: &mut Vec<Problem>) -> Result<Option<Posture>, Problem> {
        let bytes = read(path)?;
        let fields = if has_extension(path, &["md"]) {
            agent::read(path, &bytes, &self.aliases, warnings)?
        } else {
            Some(yaml::parse::<PostureFile>(path, &bytes)?.into_fields(path, &self.aliases)?)
        };
        let Some(fields) = fields else { return Ok(None) };
        if fields.name.len() > MAX_NAME_BYTES || fields.name.contains(char::is_control) {
            return Err(Problem::new(path, None, format!("`name` must be one line of at most {MAX_NAME_BYTES} bytes")));
        }
        Ok(Some(Posture::from_fields(fields)))
    }
}

#[derive(Default)]
struct Scan {
    loaded: Loaded,
    files_by_name: HashMap<String, PathBuf>,
}

impl Scan {
    fn file(&mut self, loader: &Loader, path: &Path) {
        let mut warnings = Vec::new();
        let posture = match loader.posture(path, &mut warnings) {
            Ok(posture) => posture,
            Err(error) => return self.loaded.errors.push(error),
        };
        if let Some(posture) = posture {
            let name = posture.name();
            if let Some(first) = self.files_by_name.get(name) {
                if !first.canonicalize().is_ok_and(|first| path.canonicalize().is_ok_and(|path| path == first)) {
                    let message = format!("the name `{name}` is taken by {}; give one another `name`", first.display());
                    self.loaded.errors.push(Problem::new(path, None, message));
                }
                return;
            }
            self.files_by_name.insert(name.to_owned(), path.to_owned());
            self.loaded.postures.push(posture);
        }
        warnings.sort_by_key(Problem::line);
        self.loaded.warnings.append(&mut warnings);
    }
}
