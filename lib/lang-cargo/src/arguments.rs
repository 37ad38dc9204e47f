//! A suite's `args`, with the command line's: what would follow `--` in `cargo test`.
//!
//! The gate names the tests that a binary runs, and reads what libtest prints. So the words that
//! choose tests go to the listing alone, and those that change what is printed go nowhere.

/// With these the gate could not read the results, or no test would run.
const REFUSED: [&str; 8] =
    ["--format", "-q", "--quiet", "--list", "--bench", "--logfile", "-h", "--help"];
/// The gate captures and shows output in its own way.
const DROPPED: [&str; 4] = ["--nocapture", "--no-capture", "--show-output", "--color"];
const CHOOSING: [&str; 2] = ["--skip", "--exact"];
const WITH_A_VALUE: [&str; 5] = ["--skip", "--color", THREADS, "--shuffle-seed", "-Z"];
const THREADS: &str = "--test-threads";

/// The words, sorted by where they go.
#[derive(Clone, Default, Hash)]
pub struct Arguments {
    /// As they were given, for a target with its own harness.
    pub given: Vec<String>,
    /// For libtest where it is not told the tests' names: in a listing, and for doctests.
    pub choosing: Vec<String>,
    /// For libtest where it is.
    pub running: Vec<String>,
}

impl Arguments {
    /// The error is a message for the user.
    pub fn parse(given: &[String]) -> Result<Self, String> {
        let mut arguments = Self { given: given.into(), ..Self::default() };
        let mut has_threads = false;
        let mut words = given.iter();
        while let Some(word) = words.next() {
            let flag = word.split_once('=').map_or(word.as_str(), |(flag, _)| flag);
            if word == "--" {
                return Err(
                    "`args` holds what follows `--` in `cargo test`; remove the `--`".into()
                );
            } else if REFUSED.contains(&flag) {
                return Err(format!(
                    "the gate can't read libtest's results with `{flag}`; remove it"
                ));
            }
            let mut whole = vec![word.clone()];
            if WITH_A_VALUE.contains(&word.as_str()) {
                let value = words.next().ok_or(format!("`{word}` needs a value"))?;
                whole.push(value.clone());
            }
            has_threads |= flag == THREADS;
            if !DROPPED.contains(&flag) {
                if word.starts_with('-') && !CHOOSING.contains(&flag) {
                    arguments.running.extend(whole.clone());
                }
                arguments.choosing.extend(whole);
            }
        }
        if !has_threads {
            arguments.running.push(format!("{THREADS}=1"));
        }
        Ok(arguments)
    }
}
