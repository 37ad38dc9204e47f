//! From what happened to a status. Pure, so that it can be tested on every combination.

use gate_config::{Denied, Known};
use gate_report::{Leak, LeakKind, Note, NoteKind, Outcome, Status};
use gate_sandbox::{End, Traces};

/// What is known about one test after its process has ended.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    pub outcome: Option<Outcome>,
    pub end: End,
    /// Another test in the same process failed or gave no result, which accounts for a bad end.
    pub neighbour_failed: bool,
    pub leaked: bool,
    pub broke_an_assertion: bool,
    pub filled_its_disk: bool,
}

pub fn judge(facts: Facts) -> Status {
    let excused = facts.neighbour_failed && facts.outcome.is_some();
    match facts {
        Facts { end: End::TimedOut, .. } if !excused => Status::Timeout,
        Facts { leaked: true, .. } => Status::Leak,
        Facts { broke_an_assertion: true, .. } | Facts { filled_its_disk: true, .. } => Status::Fail,
        Facts { end, .. } if end != End::Code(0) && !excused => Status::Fail,
        Facts { outcome: Some(Outcome::Pass), .. } => Status::Pass,
        Facts { outcome: Some(Outcome::Skip), .. } => Status::Skip,
        Facts { outcome: Some(Outcome::Fail) | None, .. } => Status::Fail,
    }
}

/// Sorts what a sandbox saw into what is red and what is only noted, as `deny` and `known` say.
pub fn sort_out(seen: &[Leak], traces: &Traces, deny: &[Denied], known: &[&Known]) -> (Vec<Leak>, Vec<Note>) {
    let (mut leaks, mut notes) = (seen.to_vec(), Vec::new());
    let left = [
        (&traces.leftovers, Denied::Process, LeakKind::Process, NoteKind::Process),
        (&traces.written, Denied::Write, LeakKind::Write, NoteKind::Write),
    ];
    for (targets, denied, leak, note) in left {
        match deny.contains(&denied) {
            true => leaks.extend(targets.iter().map(|target| Leak::new(leak, target))),
            false => notes.extend(targets.iter().map(|target| Note { kind: note, target: target.clone() })),
        }
    }
    let excused =
        leaks.extract_if(.., |leak| known.iter().any(|known| excuses(known, leak.kind.as_str(), &leak.target)));
    notes.extend(excused.map(|leak| Note { kind: NoteKind::Known, target: format!("{}:{}", leak.kind, leak.target) }));
    (leaks, notes)
}

/// An entry may give the whole target or its start: a command's first words, an address, a request's host.
pub fn excuses(known: &Known, kind: &str, target: &str) -> bool {
    let starts = |text: &str, ends: &[char]| {
        known.target.matches(text) || text.match_indices(ends).any(|(at, _)| known.target.matches(&text[..at]))
    };
    known.kind == kind
        && match kind {
            "exec" | "process" => starts(target, &[' ']),
            "network" => {
                let address = target.rsplit_once(':').map_or(target, |(address, _)| address);
                [target, address, address.trim_matches(['[', ']'])].iter().any(|text| known.target.matches(text))
            }
            "http" => [target, target.split_once(' ').map_or(target, |(_, rest)| rest)]
                .iter()
                .any(|text| starts(text, &['/', ' '])),
            _ => known.target.matches(target),
        }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_test_is_green_only_when_nothing_is_wrong(
            outcome in prop::option::of(prop::sample::select(vec![Outcome::Pass, Outcome::Fail, Outcome::Skip])),
            end in prop::sample::select(vec![End::Code(0), End::Code(1), End::Signal(9), End::TimedOut, End::Flooded]),
            [neighbour_failed, leaked, broke_an_assertion, filled_its_disk] in any::<[bool; 4]>(),
        ) {
            let status = judge(Facts { outcome, end, neighbour_failed, leaked, broke_an_assertion, filled_its_disk });
            let said_so = matches!(outcome, Some(Outcome::Pass | Outcome::Skip));
            let clean = !leaked && !broke_an_assertion && !filled_its_disk && (end == End::Code(0) || neighbour_failed);
            prop_assert_eq!(!status.is_red(), said_so && clean);
            prop_assert!(!leaked || matches!(status, Status::Leak | Status::Timeout));
        }
    }

    #[test]
    fn a_known_entry_excuses_whole_words_of_its_own_kind() {
        let table = [
            ("exec:gcloud", "exec", "gcloud container list", true),
            ("exec:aws s3", "exec", "aws s3 ls", true),
            ("exec:aws s3", "exec", "aws s3api put-object", false),
            ("exec:gh", "exec", "ghx auth", false),
            ("exec:aws", "dns", "aws", false),
            ("dns:*.example.test", "dns", "api.example.test", true),
            ("dns:example.test", "dns", "api.example.test", false),
            ("network:192.0.2.1", "network", "192.0.2.1:443", true),
            ("network:192.0.2.1", "network", "192.0.2.10:443", false),
            ("network:2001:db8::1", "network", "[2001:db8::1]:443", true),
            ("http:api.test", "http", "POST api.test/v1/chat", true),
            ("http:GET api.test", "http", "POST api.test/v1/chat", false),
        ];
        for (entry, kind, target, expected) in table {
            assert_eq!(excuses(&entry.parse().unwrap(), kind, target), expected, "{entry} against {target}");
        }
    }
}
