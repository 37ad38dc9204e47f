//! Modules, workspaces and dependencies.

use std::path::Path;

use super::{at_both_levels, ids, minor_version, passing, place, source};
use crate::support::Repo;

const USES_DEP: &str = "import \"dep.test/dep\"\nfunc TestDep(t *testing.T) { dep.Nothing() }";
const NEEDS_DEP: &str = "module example.com/m\n\ngo 1.21\n\nrequire dep.test/dep v1.0.0\n";
const DEP: &str = "package dep\n\nfunc Nothing() {}\n";

#[test]
fn ids_are_unique_and_as_plain_as_they_can_be() {
    let repo = Repo::go(&[
        ("copy/go.mod", "module example.com/m\n"),
        ("other/go.mod", "module example.com/other\n"),
    ]);
    ["a", "b", "copy/a", "other"]
        .iter()
        .for_each(|folder| repo.write(format!("{folder}/x_test.go"), passing("x", "TestX")));
    let listed = || {
        ids(repo.run(&["list"]).exits(0))
            .join(" ")
            .replace("example.com/", "")
            .replace("::TestX", "")
    };
    assert_eq!(listed(), "m/a m/a@go/copy m/b other");
    let suite = |name: &str, path: &str| {
        format!("[[suite]]\nkind = \"go\"\nname = {name:?}\npath = {path:?}\n")
    };
    repo.write("gate.toml", suite("first", "a") + &suite("second", "b"));
    assert_eq!(listed(), "m/a m/b");
    repo.write("gate.toml", suite("first", "a") + &suite("second", "b") + &suite("again", "a"));
    assert_eq!(listed(), "m/a m/a@again m/b");
    repo.run(&["--exact", "example.com/m/a@again::TestX"]).exits(0).gives(&[("TestX", "pass")]);
}

#[test]
fn a_tracked_workspace_is_used_in_paths_with_spaces() {
    let mut repo = Repo::go(&[
        ("go.work", "go 1.21\r\n\r\nuse (\r\n\t. // the top\r\n\t\"./the lib\"\r\n)\r\n"),
        ("the lib/go.mod", "module dep.test/dep\n\ngo 1.21\n"),
        ("the lib/dep.go", DEP),
        ("un used/go.mod", "module example.com/unused\n\ngo 1.21\n"),
    ]);
    repo.write("x_test.go", source("x", USES_DEP));
    repo.write("the lib/x_test.go", source("dep", "func TestLib(t *testing.T) { panic(1) }"));
    repo.write("un used/x_test.go", source("x", "func TestUnused(t *testing.T) { t.Error(1) }"));
    let moved = repo.scratch.path().join("my repo");
    std::fs::rename(&repo.path, &moved).unwrap();
    repo.path = moved;
    let run = at_both_levels(&repo, &[]);
    run.exits(1).gives(&[("TestDep", "pass"), ("TestLib", "fail"), ("TestUnused", "fail")]);
    assert_eq!(
        [place(&run, "TestLib"), place(&run, "TestUnused")],
        ["the lib/x_test.go:2", "un used/x_test.go:2"]
    );
}

#[test]
fn vendored_modules_need_no_proxy() {
    let mut repo = Repo::with(&[
        ("go.mod", NEEDS_DEP),
        ("vendor/modules.txt", "# dep.test/dep v1.0.0\n## explicit\ndep.test/dep\n"),
        ("vendor/dep.test/dep/dep.go", DEP),
        ("vendor/dep.test/dep/dep_test.go", "package dep\n\nfunc TestNotOurs() {}\n"),
    ]);
    repo.write("x_test.go", source("x", USES_DEP));
    repo.set_env("GOPROXY", "off");
    assert!(repo.run(&[]).exits(0).gives(&[("TestDep", "pass")]).report().left_out.is_empty());
    repo.write("vendor/dep.test/dep/dep.go", DEP.replace("{}", "{ panic(1) }"));
    repo.run(&[]).gives(&[("TestDep", "fail")]);
}

/// Serves `dep.test/dep` from a folder, and writes the project's `go.sum`.
fn make_proxy(repo: &Repo, proxy: &Path) {
    let maker = Repo::with(&[
        ("go.mod", "module dep.test/dep\n"),
        ("dep.go", DEP),
        ("hello/main.go", "package main\n\nfunc main() { print(\"hello\") }\n"),
    ]);
    let versions = proxy.join("dep.test/dep/@v");
    repo.write(versions.join("v1.0.0.mod"), "module dep.test/dep\n");
    repo.write(versions.join("v1.0.0.info"), r#"{"Version":"v1.0.0"}"#);
    let zip = format!("--output={}/v1.0.0.zip", versions.display());
    maker.git(&["archive", "--prefix=dep.test/dep@v1.0.0/", &zip, "HEAD"]);
    let mut go = assert_cmd::Command::new("go");
    go.env_clear()
        .envs(&maker.env)
        .env("GOPROXY", format!("file://{}", proxy.display()))
        .env("GOSUMDB", "off");
    go.env("GOFLAGS", "-modcacherw")
        .current_dir(&repo.path)
        .args(["mod", "tidy"])
        .assert()
        .success();
}

#[test]
fn missing_modules_are_fetched_first_also_for_an_ordinary_user() {
    let mut repo = Repo::with(&[("go.mod", NEEDS_DEP)]);
    repo.write("x_test.go", source("x", USES_DEP));
    let proxy = repo.scratch.path().join("proxy");
    make_proxy(&repo, &proxy);
    repo.commit();
    repo.write(
        repo.home.join(".config/go/env"),
        format!("GOPROXY=file://{}\nGOFLAGS=-mod=vendor\n", proxy.display()),
    );
    repo.leave_root();

    repo.set_env("GOPROXY", "http://127.0.0.1:9");
    repo.run(&[])
        .exits(3)
        .says("could not fetch the modules that example.com/m needs")
        .says("127.0.0.1:9");
    repo.env.remove("GOPROXY");
    repo.run(&[]).exits(0).gives(&[("TestDep", "pass")]);
    // The module cache is read-only.
    let unlock =
        || assert_cmd::Command::new("chmod").args(["-R", "u+w"]).arg(&repo.home).assert().success();
    unlock();
    std::fs::remove_dir_all(repo.home.join("go/pkg/mod")).unwrap();
    repo.run(&[]).exits(0).says("Fetching");
    std::fs::remove_dir_all(proxy).unwrap();
    repo.write("README", "A new file, so that `go` looks again.");
    repo.run(&[]).exits(0);
    assert_eq!(repo.git(&["status", "--short"]), "?? README");
    unlock();
}

#[test]
fn the_programs_that_a_module_pins_are_fetched() {
    let in_go_mod = format!("{}tool dep.test/dep/hello\n", NEEDS_DEP.replace("1.21", "1.24"));
    let in_source = "//go:build tools\n\npackage x\n\nimport _ \"dep.test/dep/hello\"\n";
    let mut table = vec![("tools.go", in_source, r#""run", "dep.test/dep/hello""#)];
    table.extend((minor_version() >= 24).then_some(("go.mod", &*in_go_mod, r#""tool", "hello""#)));
    for (file, text, words) in table {
        let mut repo = Repo::with(&[("go.mod", NEEDS_DEP), (file, text)]);
        let test = format!(
            "func TestTool(t *testing.T) {{
                said, _ := exec.Command(\"go\", {words}).CombinedOutput()
                if string(said) != \"hello\" {{ t.Fatal(string(said)) }}
            }}
            func TestOther(t *testing.T) {{}}"
        );
        repo.write("x_test.go", source("x", &test));
        let proxy = repo.scratch.path().join("proxy");
        make_proxy(&repo, &proxy);
        repo.set_env("GOPROXY", "off");
        repo.run(&["TestOther"]).exits(0).says("could not fetch dep.test/dep/hello");
        repo.set_env("GOPROXY", format!("file://{}", proxy.display()));
        let level = if file == "go.mod" { "confined" } else { "full" };
        repo.run(&["--level", level]).exits(0);
        repo.run(&["--level", level, "TestOther"]).exits(0).never_says("Fetching");
        // The module cache is read-only.
        assert_cmd::Command::new("chmod").args(["-R", "u+w"]).arg(&repo.home).assert().success();
    }
}

#[test]
fn an_edit_to_the_file_that_goflags_names_builds_again() {
    let module = |version| format!("module example.com/m\ngo {version}\n");
    let repo = Repo::go(&[
        ("gate.toml", "env.set.GOFLAGS = '-modfile=other.mod'"),
        ("other.mod", &module("1.18")),
        (
            "a_test.go",
            &source("a", "func one[T any]() {}\nfunc TestA(t *testing.T) { one[int]() }"),
        ),
    ]);
    repo.run(&[]).exits(0);
    repo.write("other.mod", module("1.17"));
    repo.run(&[]).exits(1).says("go1.18");
}
