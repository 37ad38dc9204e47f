//! Turns a suite's `args` and the command line's, which are written as for `go test`, into those of
//! a test binary.

/// The flags of `go test` that are passed on, with `test.` before their names.
const SWITCHES: [&str; 4] = ["artifacts", "failfast", "fullpath", "short"];
const OPTIONS: [&str; 3] = ["count", "cpu", "parallel"];

/// The flags that are the gate's to give, and what to do instead.
const REFUSED: [(&str, &str); 9] = [
    (
        "run skip list ginkgo.focus ginkgo.skip ginkgo.focus-file ginkgo.skip-file ginkgo.dry-run \
         ginkgo.dryRun gate.list gate.spec",
        "the gate picks the tests; give it a filter",
    ),
    ("ginkgo.label-filter", "use the suite's `labels`"),
    ("timeout ginkgo.timeout", "use `timeout`, or run `gate --timeout`"),
    ("tags", "use the suite's `tags`"),
    ("race", "run `gate --race`"),
    ("cover covermode coverpkg coverprofile gocoverdir", "run `gate --cover FILE`"),
    (
        "asan asmflags buildvcs gcflags ldflags mod modfile msan p pgo trimpath vet",
        "it is for the build; put it in GOFLAGS, under [env]",
    ),
    (
        "bench benchmem benchtime fuzz fuzzminimizetime fuzztime",
        "the gate runs no benchmarks and does no fuzzing; remove it",
    ),
    (
        "c exec json o overlay paniconexit0 shuffle",
        "the gate decides how tests are started and read; remove it",
    ),
];

/// The binary's arguments, or what is wrong with `args`. As under `go test`, the test flags in
/// `goflags` come first, and a flag that Go doesn't know is the test's own. `list` is what a
/// message calls `args`.
pub fn for_binary(goflags: &str, args: &[String], list: &str) -> Result<Vec<String>, String> {
    let mut passed: Vec<_> = goflags.split_whitespace().filter_map(with_prefix).collect();
    let mut is_verbatim = false;
    let mut may_be_a_value = false;
    for word in args {
        let Some(flag) = name_of(word) else {
            if !(may_be_a_value || is_verbatim) {
                return Err(format!(
                    "{list} has {word:?}, which is no flag; a filter or `path` picks packages"
                ));
            }
            may_be_a_value = false;
            passed.push(word.clone());
            continue;
        };
        let name = flag.strip_prefix("test.").unwrap_or(flag);
        // After `-args`, a name like `run` is the test's own.
        let is_own = is_verbatim && !flag.contains('.');
        may_be_a_value = !word.contains('=') && !SWITCHES.contains(&name) && name != "v";
        let refusal = REFUSED.iter().find(|(names, _)| names.split(' ').any(|it| it == name));
        match (name, refusal) {
            _ if is_own => passed.push(word.clone()),
            (_, Some((_, fix))) => return Err(format!("{list} can't have -{flag}: {fix}")),
            ("args", _) => is_verbatim = true,
            // Tests are always verbose.
            ("v", _) => {}
            _ => passed.push(with_prefix(word).unwrap_or_else(|| word.clone())),
        }
    }
    Ok(passed)
}

/// Takes Ginkgo's label filter out of the command line's arguments, since only some packages know
/// that flag.
pub fn take_labels(args: &mut Vec<String>) -> Option<String> {
    let place = args.iter().position(|word| name_of(word) == Some("ginkgo.label-filter"))?;
    let joined = args.remove(place).split_once('=').map(|(_, labels)| labels.into());
    joined.or_else(|| (place < args.len()).then(|| args.remove(place)))
}

/// `count` for `--count=2`.
fn name_of(word: &str) -> Option<&str> {
    word.strip_prefix('-')?.trim_start_matches('-').split('=').next()
}

/// `-test.short` for `-short`, if it is a flag that is passed on.
fn with_prefix(word: &str) -> Option<String> {
    let is_passed = |name: &&str| SWITCHES.contains(name) || OPTIONS.contains(name);
    name_of(word).filter(is_passed).map(|_| format!("-test.{}", word.trim_start_matches('-')))
}

#[cfg(test)]
mod tests {
    #[test]
    fn flags_are_passed_on_as_go_test_would_and_the_gates_own_are_refused() {
        let table = [
            ("", "-short --count 2 -v -cpu=1,2", Ok("-test.short -test.count 2 -test.cpu=1,2")),
            ("-mod=mod -short -run=X", "-short=false", Ok("-test.short -test.short=false")),
            ("", "-test.short -region eu -update", Ok("-test.short -region eu -update")),
            ("", "-args -short -run x y", Ok("-short -run x y")),
            ("", "-short ./...", Err("which is no flag")),
            ("", "-run=X", Err("give it a filter")),
            ("", "-args -test.skip=X", Err("give it a filter")),
            ("", "-args --ginkgo.dry-run", Err("give it a filter")),
            ("", "-race", Err("gate --race")),
        ];
        for (goflags, args, expected) in table {
            let args: Vec<_> = args.split(' ').map(String::from).collect();
            match (super::for_binary(goflags, &args, "`args`"), expected) {
                (Ok(passed), Ok(expected)) => assert_eq!(passed.join(" "), expected),
                (Err(why), Err(expected)) => assert!(why.contains(expected), "{why}"),
                (found, _) => panic!("{args:?} gave {found:?}"),
            }
        }
    }
}
