//! What is known of a run's selection before any test is listed.

use std::path::{Path, PathBuf};

/// The tests that a run may select, so that the rest need not be built. Paths are relative to the
/// top of the tree, and each is a file or a folder with all that is below it.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// Only the tests of these ids, if they are known.
    pub ids: Option<Vec<String>>,
    /// Only the tests in these places, if each filter is one.
    pub places: Option<Vec<PathBuf>>,
    /// None of the tests in these.
    pub skipped: Vec<PathBuf>,
}

impl Wanted {
    /// Whether some place is left out.
    pub fn is_by_place(&self) -> bool {
        self.places.is_some() || !self.skipped.is_empty()
    }

    /// Whether a test in this file or below this folder may be selected.
    pub fn reaches(&self, path: &Path) -> bool {
        self.has(path, |place| place.starts_with(path))
    }

    /// Whether something at `path` may be selected: it lies in a wanted place, or `holds` one.
    pub fn has(&self, path: &Path, holds: impl Fn(&Path) -> bool) -> bool {
        let selects = |place: &PathBuf| path.starts_with(place) || holds(place);
        !self.skipped.iter().any(|place| path.starts_with(place))
            && self.places.as_ref().is_none_or(|places| places.iter().any(selects))
    }
}
