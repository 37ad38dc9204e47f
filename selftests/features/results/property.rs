//! Random tests that depend on files in every way, and random edits. After each edit, a run with
//! the cache must give what a run without it gives.
//!
//! `RESULTS_SEED` and `RESULTS_ROUNDS` make it try more than the check does.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use gate_report::Status;

use crate::support::{Repo, Run};

/// The first is in the tree, and the config includes the second.
const TOPS: [&str; 2] = ["w", "shown"];
/// Each may become a file, a folder, a link or nothing.
const NAMES: [&str; 6] = ["a", "b", "d", "d/a", "d/e", "d/e/a"];
const TARGETS: [&str; 7] = ["a", "b", "d", "d/e", "../a", "../b", "e/a"];
/// Each prints what it learns of the path `$p`, by one way alone.
const PROBES: [&str; 24] = [
    r#"cat "$p""#,
    r#"test -e "$p""#,
    r#"test -x "$p""#,
    r#"test ! -d "$p" && stat -Lc '%a %s' "$p""#,
    r#"readlink "$p""#,
    r#"echo "$p"/*"#,
    r#"cd -P "$p" && cat a"#,
    r#"cat "$p/../a""#,
    r#"find "$p/" -type f -printf '%P %m\n' >"$TMPDIR/found" && sort "$TMPDIR/found""#,
    r#"grep -rh echo "$p" >"$TMPDIR/found" && sort "$TMPDIR/found""#,
    r#"exec 3<"$p" && cat /dev/fd/3/a"#,
    r#"cat "/proc/self/cwd/$p""#,
    r#"ln -s "$PWD/$p" "$TMPDIR/link" && cat "$TMPDIR/link""#,
    r#"ln "$p" hard && test ! -L hard && cat hard"#,
    r#"mv "$p" moved && cat moved/a moved/e/a"#,
    r#"rmdir "$p""#,
    r#"mkdir "$p/a""#,
    r#"set -C; : >"$p/a""#,
    r#"env "./$p""#,
    r##"echo "#!$PWD/$p" >"$TMPDIR/run" && chmod +x "$TMPDIR/run" && env "$TMPDIR/run""##,
    r#"git log -1 --format=%s -- "$p""#,
    r#"git status --porcelain -- "$p""#,
    "helper",
    "aws s3 ls",
];
const CONFIG: &str = r#"
tools = ["helper"]
[tree]
include = ["shown"]
[[fake]]
match = "23-"
program = "aws"
replies = [{ stdout_file = "reply" }]
"#;
const TESTS_OF_EACH_PROBE: usize = 2;

#[test]
fn a_reused_result_is_that_of_a_fresh_run_at_full() {
    check("--level=full", 1);
}

#[test]
fn a_reused_result_is_that_of_a_fresh_run_at_confined() {
    check("--level=confined", 2);
}

fn check(level: &str, seed: u64) {
    let asked = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let seed = asked("RESULTS_SEED").unwrap_or(seed);
    let rng = &mut Rng::with_seed(seed);
    let repo = fixture(rng);
    let mut edits = Vec::new();
    let mut reused = 0;
    let mut changed = 0;
    let mut last = BTreeMap::new();
    let rounds = asked("RESULTS_ROUNDS").unwrap_or(20);
    for _ in 0..rounds {
        let cached = repo.run(&[level, "--retries=0"]);
        let fresh = seen(&repo.run(&[level, "--retries=0", "--no-cache"]));
        for (name, result) in seen(&cached) {
            let script = || fs::read_to_string(repo.path.join(&name)).unwrap();
            assert_eq!(result, fresh[&name], "seed {seed}, after {edits:#?}:\n{}", script());
        }
        reused += cached.report().tests.iter().filter(|test| test.cached).count();
        changed += last.iter().filter(|(name, result)| fresh[*name] != **result).count();
        last = fresh;
        edits.push((0..rng.usize(1..4)).map(|_| edit(&repo, rng)).collect::<Vec<_>>().join("; "));
    }
    // Otherwise it would have shown nothing.
    assert!(reused >= rounds as usize * last.len() / 3, "only {reused} results were reused");
    assert!(changed >= rounds as usize, "only {changed} results changed");
}

fn seen(run: &Run) -> BTreeMap<String, (Status, String)> {
    let tests = run.report().tests;
    assert_eq!(tests.len(), PROBES.len() * TESTS_OF_EACH_PROBE, "{}", run.text());
    tests.into_iter().map(|test| (test.name, (test.status, test.output))).collect()
}

/// A test fails if it learns a number that ends in 0.
fn fixture(rng: &mut Rng) -> Repo {
    let mut scripts = Vec::new();
    for (number, probe) in PROBES.iter().enumerate() {
        for copy in 0..TESTS_OF_EACH_PROBE {
            // An include is read-only, and git knows nothing of it.
            let is_for_the_tree = ["ln \"", "mv ", "rmdir", "mkdir", "set -C", "git "];
            let is_for_the_tree = is_for_the_tree.iter().any(|start| probe.starts_with(start));
            let path =
                format!("{}/{}", TOPS[if is_for_the_tree { 0 } else { copy }], pick(rng, &NAMES));
            let script = format!(
                "p={path}\nseen=$( ({probe}) 2>/dev/null || echo failed)\necho \"$seen\"\n\
                 [[ $seen != *n??0* ]]"
            );
            scripts.push((format!("{number}-{copy}"), script));
        }
    }
    let scripts = Vec::from_iter(scripts.iter().map(|(name, text)| (&**name, &**text)));
    let mut repo = Repo::scripts(CONFIG, &scripts).keeping_results();
    repo.write(".gitignore", "/shown\n");
    for top in TOPS {
        for name in ["keep", "a", "b", "d/a", "d/e/a"] {
            repo.write(format!("{top}/{name}"), program(rng));
        }
    }
    repo.write("reply", program(rng));
    repo.write(helper(&repo), program(rng));
    repo.prepend_path(helper(&repo).parent().unwrap());
    repo.commit();
    repo
}

fn helper(repo: &Repo) -> PathBuf {
    repo.scratch.path().join("tools/helper")
}

/// All have one size.
fn program(rng: &mut Rng) -> String {
    format!("#!/bin/sh\necho n{}\n", rng.u32(100..1000))
}

fn pick<'a>(rng: &mut Rng, all: &[&'a str]) -> &'a str {
    all[rng.usize(..all.len())]
}

/// Makes one edit, and says what it was.
fn edit(repo: &Repo, rng: &mut Rng) -> String {
    let top = repo.path.join(pick(rng, &TOPS));
    let path = top.join(pick(rng, &NAMES));
    let is_file = path.symlink_metadata().is_ok_and(|found| found.is_file());
    let (what, path) = match rng.usize(..12) {
        0 => {
            repo.git(&["add", "--all"]);
            repo.git(&["commit", "--quiet", "--allow-empty", "-m", &format!("m{}", rng.u8(..))]);
            ("commit", top)
        }
        1 => (in_place(&helper(repo), rng), helper(repo)),
        2 => (in_place(&repo.path.join("reply"), rng), "reply".into()),
        3..=5 if is_file => (in_place(&path, rng), path),
        6 if is_file => {
            let mode = path.metadata().unwrap().permissions().mode() ^ 0o111;
            fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
            ("change the mode of", path)
        }
        7 => {
            clear(&top, &path);
            ("remove", path)
        }
        8 => {
            clear(&top, &path);
            let target = pick(rng, &TARGETS);
            symlink(target, &path).unwrap();
            ("link", format!("{} to {target}", path.display()).into())
        }
        9 => {
            clear(&top, &path);
            repo.write(path.join("a"), program(rng));
            ("make the folder", path)
        }
        _ => {
            clear(&top, &path);
            repo.write(&path, program(rng));
            ("write", path)
        }
    };
    format!("{what} {}", path.display())
}

/// The file keeps its inode, its size and its time.
fn in_place(file: &Path, rng: &mut Rng) -> &'static str {
    let time = file.metadata().unwrap().modified().unwrap();
    fs::write(file, program(rng)).unwrap();
    File::open(file).unwrap().set_modified(time).unwrap();
    "change only the bytes of"
}

/// Leaves nothing at `path`, and only real folders above it.
fn clear(top: &Path, path: &Path) {
    let below_top = Vec::from_iter(path.ancestors().take_while(|above| *above != top));
    for step in below_top.into_iter().rev() {
        match step.symlink_metadata() {
            Ok(found) if found.is_dir() && step == path => fs::remove_dir_all(step).unwrap(),
            Ok(found) if !found.is_dir() => fs::remove_file(step).unwrap(),
            _ => {}
        }
    }
    fs::create_dir_all(path.parent().unwrap()).unwrap();
}
