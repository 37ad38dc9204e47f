//! The health check, through the real binary. `lib/records` tests each rule by itself.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use nix::sys::stat::Mode;
use serde_json::json;
use walkdir::WalkDir;

use crate::support::{Repo, Run, project_root};

const SECRET: &str = "made-up-hunter2";

/// Each as `KIND NAME`.
fn problems(run: &Run) -> Vec<String> {
    let all = run.json["problems"]
        .as_array()
        .unwrap_or_else(|| panic!("no report:\n{}", run.text()))
        .iter();
    let name =
        |path: &serde_json::Value| path.as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    all.map(|problem| format!("{} {}", problem["kind"].as_str().unwrap(), name(&problem["path"])))
        .collect()
}

fn write_private(repo: &Repo, file: PathBuf, text: &str) {
    repo.write(&file, text);
    fs::set_permissions(file, Permissions::from_mode(0o600)).unwrap();
}

/// Any write moves the change time of a file or of its folder.
fn stamps(folders: &[&Path]) -> Vec<(PathBuf, i64, i64)> {
    let all =
        folders.iter().flat_map(WalkDir::new).map(|entry| entry.unwrap().path().to_path_buf());
    let stamp = |path: PathBuf| {
        path.symlink_metadata().map(|file| (path, file.ctime(), file.ctime_nsec())).unwrap()
    };
    all.map(stamp).collect()
}

#[test]
fn the_makers_rules_and_the_built_in_ones_find_each_kind_of_problem() {
    let config = fs::read_to_string(project_root().join("selftests/maker/gate.toml")).unwrap();
    let repo =
        Repo::with(&[("gate.toml", &config), (".gitignore", ".env"), (".env.example", "A=\nB=\n")]);
    repo.write(".env", format!("A={SECRET}\n"));
    let now = humantime::format_rfc3339(std::time::SystemTime::now()).to_string();
    let checkpoint = |time: &str, bindings| {
        json!({"updatedAt": time, "region": "r", "bindings": bindings, "done": []}).to_string()
    };
    let files = [
        ("good.json", checkpoint(&now, json!({"VPC_ID": "vpc-1"}))),
        ("cut.json", checkpoint(&now, json!({}))[..20].into()),
        ("old.json", checkpoint("2001-01-01T00:00:00Z", json!({}))),
        ("odd.json", checkpoint(&now, json!([]))),
        ("told.json", checkpoint(&now, json!({"DB_PASSWORD": SECRET}))),
        ("good.json.tmp", String::new()),
    ];
    let folder = repo.home.join(".maker/checkpoints");
    files.iter().for_each(|(name, text)| write_private(&repo, folder.join(name), text));
    repo.write(folder.join("open.json"), &files[0].1);
    fs::set_permissions(folder.join("open.json"), Permissions::from_mode(0o644)).unwrap();
    nix::unistd::mkfifo(&folder.join("pipe.json"), Mode::S_IRWXU).unwrap();
    write_private(&repo, repo.home.join(".clanker/checkpoints/real.json"), "{");

    let run = repo.run(&["--records"]);
    run.exits(0).says("9 problems.").says("/bindings/DB_PASSWORD").never_says(SECRET);
    let expected = "malformed real.json, malformed cut.json, leftover good.json.tmp, shape \
        odd.json, stale old.json, \
                    permissions open.json, unreadable pipe.json, secret told.json, example .env";
    assert_eq!(problems(&run).join(", "), expected);
    assert!(!run.json.to_string().contains(SECRET));
    let output = repo.assert(&["records", "--strict", "--json", "-"]).code(1).get_output().clone();
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["problems"],
        run.json["problems"]
    );
    repo.run(&["records", "--junit", "-"]).exits(2).says("use --json");
}

#[test]
fn it_names_what_is_exposed_and_touches_nothing() {
    let mut repo = Repo::scripts("", &[("leaky", "aws s3 ls || true")]).keeping_results();
    let bin = repo.home.join("bin");
    let temp = repo.scratch.path().join("tmp");
    let agent = repo.home.join("agent");
    ["aws", "docker"].iter().for_each(|name| {
        repo.write(bin.join(name), format!("#!/bin/sh\n: >{}/ran", bin.display()))
    });
    repo.write(
        repo.home.join(".aws/credentials"),
        format!("[prod]\naws_secret_access_key = {SECRET}\n"),
    );
    fs::create_dir(&temp).unwrap();
    let listener = UnixListener::bind(&agent).unwrap();
    listener.set_nonblocking(true).unwrap();
    repo.prepend_path(&bin);
    repo.set_env("TMPDIR", &temp);
    repo.set_env("SSH_AUTH_SOCK", &agent);
    repo.set_env("DEPLOY_TOKEN", SECRET);
    let check = || {
        let before = stamps(&[&repo.home, &repo.path]);
        let run = repo.run(&["--records", "--strict"]);
        run.exits(0).says("No problems.").never_says(SECRET);
        assert_eq!(stamps(&[&repo.home, &repo.path]), before);
        assert_eq!(fs::read_dir(&temp).unwrap().count(), 0);
        run.json
    };

    let health = check();
    assert!(listener.accept().is_err());
    assert_eq!(health["machine"]["level"], "full");
    assert!(
        health["machine"]["toolchains"]["go"].as_str().unwrap().starts_with("go version go1."),
        "{health}"
    );
    assert!(
        health["machine"]["toolchains"]["cargo"].as_str().unwrap().starts_with("cargo 1."),
        "{health}"
    );
    let exposure = &health["exposure"];
    assert_eq!(exposure["variables"], json!(["DEPLOY_TOKEN", "SSH_AUTH_SOCK"]));
    assert_eq!(
        (&exposure["aws_profiles"], &exposure["sockets"]),
        (&json!(["prod"]), &json!([agent]))
    );
    assert_eq!(exposure["programs"]["docker"], json!(bin.join("docker")));
    assert_eq!(
        (&health["state"]["cache_bytes"], &health["state"]["runs"]),
        (&json!(0), &json!([]))
    );

    repo.run(&[]).exits(1);
    let state = &check()["state"];
    assert_eq!(state["cache"], json!(repo.home.join(".cache/gate")));
    assert!(state["cache_bytes"].as_u64().unwrap() > 0);
    assert_eq!(
        (&state["runs"][0]["verdict"], &state["runs"][0]["leaks"]),
        (&json!("fail"), &json!(["sh::leaky.sh"]))
    );
}

#[test]
fn nothing_that_is_broken_stops_it() {
    let mut repo = Repo::folder();
    let check = |repo: &Repo, expected: &[&str]| {
        let run = repo.run(&["records"]);
        assert_eq!(problems(run.exits(0).never_says(SECRET)), expected);
        assert!(!run.json.to_string().contains(SECRET));
        run
    };
    check(&repo, &[]);
    write_private(&repo, repo.home.join(".clanker.yaml"), "a: [");
    repo.write("gate.toml", format!("[env]\nset = {{ KEY = \"{SECRET}\" oops }}\n"));
    check(&repo, &["malformed .clanker.yaml", "config gate.toml"]).says("line 2");
    fs::remove_file(repo.path.join("gate.toml")).unwrap();
    nix::unistd::mkfifo(&repo.path.join("gate.toml"), Mode::S_IRWXU).unwrap();
    repo.write(".git", "gitdir: nowhere");
    repo.env.remove("HOME");
    check(&repo, &["unreadable repo", "config gate.toml"]);
}
