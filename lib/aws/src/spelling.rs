//! Finds the name that a wrong one was meant to be.

/// No name in the model is nearly this long, and comparing takes more than quadratic time.
const LONGEST: usize = 200;
const HINT_LIKENESS: f64 = 0.6;
const CLI_LIKENESS: f64 = 0.8;
const CLI_MATCHES: usize = 3;

/// `; did you mean …?`, or nothing if no name is near.
pub fn hint<'a>(wrong: &str, names: impl Iterator<Item = &'a str>) -> String {
    let plain = |name: &str| name.trim_start_matches('-').to_lowercase().replace(['-', '_'], "");
    let wrong = plain(wrong);
    let scored = names.map(|name| (likeness(&plain(name), &wrong), name));
    let nearest = scored.max_by(|one, other| one.0.total_cmp(&other.0).then(other.1.cmp(one.1)));
    let nearest = nearest.filter(|(score, _)| *score >= HINT_LIKENESS);
    nearest.map(|(_, name)| format!("; did you mean `{name}`?")).unwrap_or_default()
}

/// The names that the CLI itself offers, best first.
pub fn close_matches<'a>(wrong: &str, names: &[&'a str]) -> Vec<&'a str> {
    let scored = names.iter().map(|name| (likeness(name, wrong), *name));
    let mut close: Vec<_> = scored.filter(|(score, _)| *score >= CLI_LIKENESS).collect();
    close.sort_by(|one, other| other.0.total_cmp(&one.0).then(other.1.cmp(one.1)));
    close.into_iter().take(CLI_MATCHES).map(|(_, name)| name).collect()
}

/// From 0 to 1, by the Ratcliff-Obershelp measure.
fn likeness(one: &str, other: &str) -> f64 {
    if other.len() > LONGEST {
        return 0.0;
    }
    2.0 * in_common(one.as_bytes(), other.as_bytes()) as f64
        / (one.len() + other.len()).max(1) as f64
}

/// The length of the first longest common run, and of what is in common on each side of it.
fn in_common(one: &[u8], other: &[u8]) -> usize {
    let mut best = (0, 0, 0);
    for at in 0..one.len() {
        for other_at in (0..other.len()).filter(|other_at| other[*other_at] == one[at]) {
            let length =
                one[at..].iter().zip(&other[other_at..]).take_while(|(a, b)| a == b).count();
            if length > best.0 {
                best = (length, at, other_at);
            }
        }
    }
    let (length @ 1.., at, other_at) = best else { return 0 };
    length
        + in_common(&one[..at], &other[..other_at])
        + in_common(&one[at + length..], &other[other_at + length..])
}
