//! `gate watch`.

use std::fs;

use super::{LEVELS, Started};
use crate::support::Repo;
use crate::support::levels::is_running;

const WAITING: &str = "Waiting for a change";

#[test]
fn a_save_starts_a_run_with_the_same_flags_and_ends_the_one_before() {
    for level in LEVELS {
        let scripts =
            [("watch-a", "test ! -e new/deep/file"), ("watch-b", "false"), ("other", "false")];
        let repo = Repo::scripts("", &scripts);
        repo.write(".gitignore", "*.log\nbuild/\n");
        let flags = [level, "-j1", "--retries=0", "--verbose", "--no-capture", "--json", "watch"];
        let mut gate = Started::new(&repo, &[&flags[..], &["watch", "watch"]].concat());
        assert!(!gate.until(WAITING).contains("other"));

        // None of these is a change, and neither is the report.
        repo.write("a.log", "");
        repo.write("build/out", "");
        fs::create_dir_all(repo.path.join("new/deep")).unwrap();
        repo.write("watch-b.sh", "#!/bin/sh\nexit 3");
        let second = gate.until(WAITING);
        assert!(second.starts_with("\nwatch-b.sh changed\n"), "{second}");
        let place = |id| second.find(id).unwrap();
        assert!(place("sh::watch-b.sh") < place("sh::watch-a.sh"), "{second}");

        repo.write("new/deep/file", "");
        let third = gate.until(WAITING);
        assert!(third.starts_with("\nnew/deep/file changed\n"), "{third}");
        assert!(third.contains("0 passed, 2 failed"), "{third}");

        let nap = format!("sleep 290.{}", level.len());
        repo.write("watch-b.sh", format!("#!/bin/sh\necho 'in the test'; {nap}"));
        gate.until("in the test");
        repo.write("watch-b.sh", "#!/bin/sh\necho 'it is fixed'");
        gate.until("it is fixed");
        gate.until(WAITING);
        assert!(!is_running(&nap.replace(' ', "\0")));
        gate.terminate();
        gate.finish().exits(143);
    }
}

#[test]
fn a_copy_of_the_output_in_the_checkout_starts_at_most_one_run() {
    let mut repo = Repo::scripts("", &[("a", "echo text; sleep 1")]);
    repo.wrapper = ["bash", "-c", "exec \"$@\" &> >(tee log)", "bash"].map(Into::into).into();
    let mut gate = Started::new(&repo, &["--no-capture", "watch"]);
    gate.until("log changed");
    for line in gate.lines.by_ref().map(Result::unwrap).take_while(|it| !it.contains(WAITING)) {
        assert_ne!(line, "log changed");
    }
}
