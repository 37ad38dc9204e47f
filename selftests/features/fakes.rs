//! `[[fake]]`, `[[http]]` and `gate fake`. The finer points of matching are tested in `lib/fakes`.

mod assertions;
mod aws;
mod bans;
mod misses;
mod programs;
mod requests;
mod rule_files;
mod walkthrough;

use crate::support::{Repo, Run};

/// `is GOT WANTED`, and `add RULES`.
const HELPERS: &str = r#"is() { [[ $1 == "$2" ]] ||
    { echo "line ${BASH_LINENO[0]}: got [$1], wanted [$2]" >&2; exit 1; }; }
add() { gate fake add <<<"$1"; }"#;

/// A test `NAME.sh` for each script, with the helpers.
fn scripts(config: &str, scripts: &[(&str, &str)]) -> Repo {
    let texts: Vec<_> =
        scripts.iter().map(|(name, text)| (*name, format!("{HELPERS}\n{text}"))).collect();
    Repo::scripts(
        config,
        &texts.iter().map(|(name, text)| (*name, text.as_str())).collect::<Vec<_>>(),
    )
}

fn run_once(repo: &Repo) -> Run {
    repo.run(&["--retries", "0"])
}

#[track_caller]
fn all_pass(run: &Run, tests: &[(&str, &str)]) {
    let names: Vec<_> = tests.iter().map(|(name, _)| format!("{name}.sh")).collect();
    run.gives(&names.iter().map(|name| (name.as_str(), "pass")).collect::<Vec<_>>()).exits(0);
}

/// The calls in a test's entry, each on one line.
#[track_caller]
fn calls(run: &Run, name: &str) -> Vec<String> {
    run.test(name).calls.iter().map(ToString::to_string).collect()
}
