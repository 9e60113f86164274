//! What the scope of a rule such as `write_file(docs/**)` means: a set of paths, written much as in `.gitignore`.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};

use super::root::{Root, resolve};

const MAX_BYTES: usize = 1024;
const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '\\'];

/// Doubt about a grant makes it narrower, and doubt about a denial makes it wider.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Grant,
    Denial,
}

/// The paths that any of some scopes name.
#[derive(Default)]
pub(crate) struct Patterns {
    /// Each glob is for the paths below its folder.
    globs: Vec<(PathBuf, GlobSet)>,
    /// The files and folders that are named without a wildcard, or with a last `/**`.
    pub(crate) wholes: Vec<Whole>,
}

/// A path that is named with all that is below it.
pub(crate) struct Whole {
    pub(crate) path: PathBuf,
    #[cfg_attr(not(all(feature = "commands", target_os = "linux")), expect(dead_code))]
    pub(crate) is_folder: bool,
}

impl Patterns {
    /// A scope that cannot be read grants nothing, and denies everything.
    pub(crate) fn new<'a>(root: &Root, side: Side, scopes: impl IntoIterator<Item = &'a str>) -> Self {
        let mut patterns = Self::default();
        for scope in scopes {
            if patterns.add(root, side, scope).is_err() && side == Side::Denial {
                patterns.wholes.push(Whole { path: root.real().to_owned(), is_folder: true });
            }
        }
        patterns
    }

    pub(super) fn check(root: &Root, scope: &str) -> Result<(), String> {
        Self::default().add(root, Side::Grant, scope)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.globs.is_empty() && self.wholes.is_empty()
    }

    /// `path` is absolute.
    pub(crate) fn matches(&self, path: &Path) -> bool {
        self.has_whole(path)
            || self.globs.iter().any(|(folder, glob)| path.strip_prefix(folder).is_ok_and(|rest| glob.is_match(rest)))
    }

    /// Whether it has `path` and all that is or will be below it.
    pub(crate) fn has_whole(&self, path: &Path) -> bool {
        self.wholes.iter().any(|whole| path.starts_with(&whole.path))
    }

    fn add(&mut self, root: &Root, side: Side, scope: &str) -> Result<(), String> {
        let is_odd = scope.len() > MAX_BYTES || scope.starts_with('!') || scope.split('/').any(|step| step == "..");
        if scope.is_empty() || is_odd {
            return Err("expected a path or a glob of up to 1 KiB, such as docs/**, with no .. and no !".to_owned());
        }
        let top = root.real();
        if let Some(rest) = scope.strip_prefix("~/") {
            return self.below(&resolve(&std::env::home_dir().ok_or("there is no home folder")?), side, rest);
        }
        if scope.starts_with('/') {
            // Other programs write `/a` for the top of the project, and `//a` for the top of the machine.
            let inside = root.relative(scope);
            if inside.is_relative() || !scope.starts_with("//") {
                self.below(top, side, &inside.to_string_lossy())?;
            }
            return if side == Side::Denial { self.below(Path::new("/"), side, scope) } else { Ok(()) };
        }
        let name = scope.trim_end_matches('/');
        if !name.contains('/') && (side == Side::Denial || name.contains(WILDCARDS)) {
            self.below(top, side, &format!("**/{name}"))?;
        }
        self.below(top, side, scope)
    }

    fn below(&mut self, folder: &Path, side: Side, pattern: &str) -> Result<(), String> {
        let steps: Vec<&str> = pattern.split('/').filter(|step| !["", "."].contains(step)).collect();
        let (plain, wild) = steps.split_at(steps.iter().take_while(|step| !step.contains(WILDCARDS)).count());
        let start: PathBuf = [folder].into_iter().chain(plain.iter().map(Path::new)).collect();
        // A denial also holds for where its path leads.
        let mut starts = vec![start];
        starts.extend((side == Side::Denial).then(|| resolve(&starts[0])));
        starts.dedup();
        for start in starts {
            if matches!(wild, [] | ["**"]) {
                self.wholes.push(Whole { path: start, is_folder: !wild.is_empty() || pattern.ends_with('/') });
            } else {
                self.globs.push((start, glob(&wild.join("/"), side)?));
            }
        }
        // Some file systems ignore case.
        if side == Side::Denial && !plain.is_empty() && !cfg!(target_os = "linux") {
            self.globs.push((folder.to_owned(), glob(&steps.join("/"), side)?));
        }
        Ok(())
    }
}

/// A denial of a folder is one of all that is in it.
fn glob(pattern: &str, side: Side) -> Result<GlobSet, String> {
    let is_denial = side == Side::Denial;
    let pattern = if is_denial { pattern.trim_end_matches("/**") } else { pattern };
    let all = [pattern.to_owned()].into_iter().chain(is_denial.then(|| format!("{pattern}/**")));
    let globs = all.map(|it| GlobBuilder::new(&it).literal_separator(true).case_insensitive(is_denial).build());
    globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).map_err(|error| error.kind().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_from_the_top_is_of_the_workspace_and_for_a_denial_also_of_the_machine() {
        let folder = tempfile::tempdir().unwrap();
        let root = Root::open(folder.path(), &[]).unwrap();
        let (inside, outside) = (root.real().join("srv/key"), Path::new("/srv/key"));
        let spelled_out = format!("/{}", inside.display());
        for (side, scope, expected) in [
            (Side::Grant, "/srv/**", [true, false]),
            (Side::Denial, "/srv/**", [true, true]),
            (Side::Grant, "//srv/**", [false, false]),
            (Side::Denial, "//srv/**", [false, true]),
            (Side::Grant, &spelled_out, [true, false]),
            (Side::Grant, "SRV/KEY", [false, false]),
            (Side::Grant, "srv/K*", [false, false]),
            (Side::Denial, "srv/K*", [true, false]),
        ] {
            let patterns = Patterns::new(&root, side, [scope]);
            assert_eq!([&*inside, outside].map(|path| patterns.matches(path)), expected, "{scope}");
        }
        assert!(Patterns::new(&root, Side::Grant, []).is_empty());
    }

    #[test]
    fn a_plain_path_is_known_to_be_a_folder_only_if_it_is_written_as_one() {
        let folder = tempfile::tempdir().unwrap();
        let root = Root::open(folder.path(), &[]).unwrap();
        let is_folder = |scope| Patterns::new(&root, Side::Grant, [scope]).wholes[0].is_folder;
        assert_eq!(["a/b", "a/b/", "a/b/**"].map(is_folder), [false, true, true]);
    }

    #[test]
    #[cfg(unix)]
    fn only_a_denial_also_holds_for_where_its_link_leads() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("real")).unwrap();
        std::os::unix::fs::symlink("real", folder.path().join("link")).unwrap();
        let root = Root::open(folder.path(), &[]).unwrap();
        let matches = |side| Patterns::new(&root, side, ["link/**"]).matches(&root.real().join("real/key"));
        assert_eq!([Side::Grant, Side::Denial].map(matches), [false, true]);
    }

    #[test]
    fn a_scope_that_cannot_be_read_grants_nothing_and_denies_everything() {
        let folder = tempfile::tempdir().unwrap();
        let root = Root::open(folder.path(), &[]).unwrap();
        assert_eq!(Patterns::check(&root, &"a".repeat(MAX_BYTES)), Ok(()));
        for scope in ["", "!a", "a/../b", "[", &"a".repeat(2 * MAX_BYTES)] {
            let matches = |side| Patterns::new(&root, side, [scope]).matches(&root.real().join("b"));
            assert!(
                Patterns::check(&root, scope).is_err() && !matches(Side::Grant) && matches(Side::Denial),
                "{scope}"
            );
        }
    }
}
