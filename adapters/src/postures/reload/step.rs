//! One reload: from what the files say, and what the runtime has, to one change of its catalog.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use depute_messages::posture::Posture;
use depute_supervisor::Runtime;

use crate::postures::{Loaded, Problem};

/// What one reload did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reload {
    /// The names of the postures that are new or changed.
    pub registered: Vec<String>,
    /// The names of the postures that are gone.
    pub removed: Vec<String>,
    /// Why files did not load. Each keeps its last good version, and is told of again only when it is saved again.
    pub errors: Vec<Problem>,
    /// What will not work as the authors of the files meant.
    pub warnings: Vec<Problem>,
}

pub(super) fn apply(runtime: &Runtime, folders: &[PathBuf], loaded: Loaded) -> Reload {
    let Loaded { mut postures, warnings, mut errors } = loaded;
    let is_ours = |it: &Posture| it.file().is_some_and(|file| folders.iter().any(|folder| file.starts_with(folder)));
    let (mut ours, mut staying): (Vec<Posture>, Vec<Posture>) = runtime.postures().into_iter().partition(is_ours);

    // A posture stays if it is not ours, or if its file is still there and gives none. To be
    // refused the name of one that stays makes another file give none, so this goes on until none is.
    loop {
        let good: HashSet<PathBuf> = postures.iter().filter_map(|posture| file(posture).canonicalize().ok()).collect();
        let is_broken = |posture: &mut Posture| match file(posture).canonicalize() {
            Ok(real) => !good.contains(&real) && !real.is_dir(),
            Err(error) => !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        };
        for kept in ours.extract_if(.., is_broken) {
            if !errors.iter().any(|error| file(&kept).starts_with(error.file())) {
                let message = format!("it no longer holds a posture; to remove `{}`, delete the file", kept.name());
                errors.push(Problem::new(file(&kept), None, message));
            }
            staying.push(kept);
        }
        let (holders, before) = (by_name(&staying), postures.len());
        postures.retain(|posture| {
            let Some(holder) = holders.get(posture.name()) else { return true };
            let holder = holder.file().map_or_else(|| "the program".into(), Path::to_string_lossy);
            let message = format!("the name `{}` is taken by {holder}; give this another `name`", posture.name());
            errors.push(Problem::new(file(posture), None, message));
            false
        });
        if postures.len() == before {
            break;
        }
    }

    let (old, new) = (by_name(&ours), by_name(&postures));
    let mut changed: Vec<&Posture> = postures.iter().filter(|it| old.get(it.name()) != Some(it)).collect();
    let mut removed: Vec<&Posture> = ours.iter().filter(|posture| !new.contains_key(posture.name())).collect();
    let refused = runtime.update_postures(changed.iter().copied().cloned(), removed.iter().map(|it| it.name()));
    for (name, error) in refused {
        let path = file(new[&*name]);
        errors.push(Problem::new(path, None, error.to_string()));
        changed.retain(|posture| posture.name() != &*name);
        // The edit gave it a name that cannot be had, so it comes back under the one that it had.
        removed.retain(|&earlier| file(earlier) != path || runtime.register_posture(earlier.clone()).is_err());
    }
    let names = |postures: Vec<&Posture>| postures.into_iter().map(|posture| posture.name().to_owned()).collect();
    Reload { registered: names(changed), removed: names(removed), errors, warnings }
}

fn by_name(postures: &[Posture]) -> HashMap<&str, &Posture> {
    postures.iter().map(|posture| (posture.name(), posture)).collect()
}

/// Every posture that a loader gives has one.
fn file(posture: &Posture) -> &Path {
    posture.file().unwrap_or(Path::new(""))
}
