//! The `known` entries and the `match` that excuse the leaks that were seen, and no others.

use std::sync::LazyLock;

use gate_report::{Leak, LeakKind};
use gate_text::secrets;
use regex::Regex;

/// Parts of a word that differ between runs or levels, with what stands for each.
static CHANGING: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
    let table = [
        // Each level has the temp folder, HOME and the tree in its own place.
        (
            concat!(
                r"(^|[=,@'\x22]|://)/",
                r"(?:(?:tmp|var|private|home|src|run|dev/shm)\b|\S*/gate\b)[^\s,'\x22]*"
            ),
            "$1*",
        ),
        (r"(127\.0\.0\.1|localhost|\[::1\]):\d{5}\b", "$1:*"),
        // A date with or without its time, and Unix time.
        (r"(^|\D)(?:20[2-9]\d-?[01]\d-?[0-3]\d[\dT:.Z+-]*|1[7-9]\d{8}(?:\d{3})*\b)", "$1*"),
    ];
    table.map(|(pattern, stand_in)| (Regex::new(pattern).expect("the pattern is valid"), stand_in))
});

/// The `match` for one test.
pub fn matching(id: &str) -> String {
    // A doctest's name has its line, which any edit above it moves.
    match id.rsplit_once(" (line ") {
        Some((start, _)) if id.ends_with(')') => format!("{} (line *)", start.replace('*', "?")),
        _ => id.into(),
    }
}

/// An argument, with a `*` for each part that will change.
pub fn steady(word: &str) -> String {
    CHANGING.iter().fold(word.to_owned(), |word, (changing, stand_in)| {
        changing.replace_all(&word, *stand_in).into()
    })
}

/// The `known` entry for one leak: its whole target, with a `*` for each secret and each part that
/// will change.
pub fn known(leak: &Leak) -> String {
    let target = secrets::hide(&leak.target.replace('*', "?")).replace(secrets::HIDDEN, "*");
    if !matches!(leak.kind, LeakKind::Exec | LeakKind::Process | LeakKind::Http) {
        return format!("{}:{target}", leak.kind);
    }
    let mut words = target.split_whitespace();
    let first = words.next().unwrap_or("*").to_owned();
    let line = Vec::from_iter([first].into_iter().chain(words.map(steady))).join(" ");
    match line.strip_suffix('…') {
        // Only the start of a long line is recorded, and where it is cut moves with the length of
        // its paths.
        Some(start) => format!(
            "{}:{}*",
            leak.kind,
            String::from_iter(start.chars().take(start.chars().count() / 2))
        ),
        None => format!("{}:{line}$", leak.kind),
    }
}

/// One entry for two that a test gave in two runs, if they are the same call with some arguments
/// changed.
pub fn joined(one: &str, other: &str) -> Option<String> {
    let ones: Vec<_> = one.split(' ').collect();
    let others: Vec<_> = other.split(' ').collect();
    let is_one_kind = one.split(':').next() == other.split(':').next();
    // The first word of a command is its program.
    let is_one_program = ones.len() == 1 && !one.ends_with('$') || ones[0] == others[0];
    let words = ones.iter().zip(&others).map(|(one, other)| joined_word(one, other));
    (is_one_kind && is_one_program && ones.len() == others.len())
        .then(|| Vec::from_iter(words).join(" "))
}

/// Keeps the two ends that both words have, as far as whole runs of letters and digits go.
fn joined_word(one: &str, other: &str) -> String {
    static PIECE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[[:alnum:]]+|.").expect("the pattern is valid"));
    if one == other {
        return one.into();
    }
    let [ones, others] =
        [one, other].map(|word| Vec::from_iter(PIECE.find_iter(word).map(|piece| piece.as_str())));
    let start = ones.iter().zip(&others).take_while(|(one, other)| one == other).count();
    let ends = ones[start..].iter().rev().zip(others[start..].iter().rev());
    let end = ends.take_while(|(one, other)| one == other).count();
    format!("{}*{}", ones[..start].concat(), ones[ones.len() - end..].concat())
}

#[cfg(test)]
mod tests {
    use gate_config::Known;

    use super::*;

    #[test]
    fn an_entry_covers_its_call_in_another_run_and_no_other_call() {
        let long = format!("aws s3 cp /tmp/1 {}…", "x".repeat(490));
        let table = [
            ("aws", "aws", "aws ec2 delete-vpc"),
            ("aws --version", "aws --version", "aws ec2 delete-vpc"),
            ("aws --profile dev sts get-caller-identity", "", "aws --profile dev ec2 delete-vpc"),
            ("gcloud container clusters list", "", "gcloud container clusters delete"),
            ("aws s3 rm s3://scratch/a", "", "aws s3 rm s3://scratch/a --recursive"),
            ("aws s3 rm s3://scratch/*", "", "aws s3 rm s3://scratch/live"),
            ("aws ec2 stop --ids i-0123456789", "", "aws ec2 stop --ids i-0123456780"),
            (
                "aws s3 cp /tmp/T41/f s3://b",
                "aws s3 cp /var/tmp/x/T7/f s3://b",
                "aws s3 cp /tmp/T41/f s3://prod",
            ),
            ("aws x --doc=file:///tmp/1", "aws x --doc=file:///tmp/22", "aws x --doc=other"),
            (
                "aws x --url http://127.0.0.1:41234",
                "aws x --url http://127.0.0.1:50000",
                "aws x --url http://a.test",
            ),
            (
                "aws x --at 2026-12-29T10:00:00Z k-1798540000",
                "aws x --at 2027-01-01T00:00:01Z k-1798540001",
                "aws x",
            ),
            (
                "gh auth --token made-up-secret",
                "gh auth --token another-0ne",
                "gh auth logout --token made-up-secret",
            ),
            (&long, &long.replace("/tmp/1 xx", "/tmp/123 "), "aws s3 rm /tmp/1"),
        ];
        for (seen, again, other) in table {
            let entry = known(&Leak::new(LeakKind::Exec, seen));
            let covers = |target| entry.parse::<Known>().unwrap().excuses("exec", target);
            assert!(
                covers(seen) && (again.is_empty() || covers(again)) && !covers(other),
                "{entry}"
            );
            assert!(!entry.contains("made-up-secret"));
        }
        assert_eq!(known(&Leak::new(LeakKind::Http, "GET api.test/v1")), "http:GET api.test/v1$");
        assert_eq!(known(&Leak::new(LeakKind::Network, "192.0.2.1:443")), "network:192.0.2.1:443");
        assert_eq!(matching("r/doc::src/lib.rs - f (line 7)"), "r/doc::src/lib.rs - f (line *)");
    }

    #[test]
    fn two_runs_of_one_call_join_where_they_differ() {
        let table = [
            (
                "exec:aws mb s3://b-x71/a$",
                "exec:aws mb s3://b-x93/a$",
                Some("exec:aws mb s3://b-*/a$"),
            ),
            ("exec:aws mb 71$", "exec:aws mb 93$", Some("exec:aws mb *$")),
            ("dns:a1.b.test", "dns:a2.b.test", Some("dns:*.b.test")),
            ("exec:aws$", "exec:gh$", None),
            ("exec:aws a$", "exec:gh a$", None),
            ("exec:aws a$", "exec:aws a b$", None),
            ("dns:a", "write:a", None),
        ];
        for (one, other, expected) in table {
            assert_eq!(joined(one, other).as_deref(), expected, "{one} and {other}");
        }
    }
}
