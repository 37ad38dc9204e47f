//! The `match` of an override that excuses one test's leaks.

/// As it is, an id would be a substring of longer ones, and excuse them too.
pub fn exactly(id: &str) -> String {
    let glob = id.replace('*', "?").replacen("::", ":?", 1);
    // A doctest's name has its line, which any edit above it moves.
    match glob.rsplit_once(" (line ") {
        Some((start, _)) if glob.ends_with(')') => format!("{start} (line *)"),
        _ => glob,
    }
}
