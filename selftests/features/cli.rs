//! The commands, their exit codes and what they print.

use crate::support::Repo;

#[test]
fn a_swallowed_call_is_red_and_named() {
    let repo = Repo::scripts("", &[("quiet", "aws ec2 run-instances 2>/dev/null || true"), ("clean", "true")]);
    let run = repo.run(&[]);
    run.exits(1).gives(&[("quiet.sh", "leak"), ("clean.sh", "pass")]).says("leak: exec aws ec2 run-instances");
    assert_eq!(run.leaks("quiet.sh"), ["exec:aws ec2 run-instances"]);
}

#[test]
fn an_ordinary_user_gets_the_same_sandbox() {
    let mut repo = Repo::with(&[("a", "")]);
    repo.leave_root();
    repo.exec("id -un; grep SigIgn /proc/self/status").exits(0).says("gate\nSigIgn:\t0000000000000000");
}
