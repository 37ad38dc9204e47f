//! `go test -exec 'gate exec --'`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{LEVELS, read, run_tool};
use crate::features::ginkgo::suite;
use crate::features::go::source;
use crate::support::{Repo, Run};

const CODE: &str = "package a\nfunc One() int { return 1 }\nfunc Two() int { return 2 }\n";
const TESTS: &str = r#"
func aws() string { text, _ := exec.Command("aws", "s3", "ls").Output(); return string(text) }
func TestMain(m *testing.M) { fmt.Print("no newline"); os.Exit(m.Run()) }
func TestFaked(t *testing.T) { if One() != 1 || aws() != "first" { t.Fatal("no fake") } }
func TestFakedToo(t *testing.T) { if Two() != 2 || aws() != "second" { t.Fatal("no fake") } }
func TestKnown(t *testing.T) { aws() }
func TestKnownNot(t *testing.T) { t.Run("row", func(t *testing.T) { aws() }) }
func TestFails(t *testing.T) { t.Error("by itself") }
func TestHangs(t *testing.T) { time.Sleep(time.Minute) }
func TestRows(t *testing.T) {
	t.Run("quiet", func(t *testing.T) {})
	t.Run("calls", func(t *testing.T) { aws() })
}
func TestFiles(t *testing.T) {
	_, file, _, _ := runtime.Caller(0)
	checkout := filepath.Dir(file)
	for _, name := range []string{"testdata/in", checkout + "/testdata/in"} {
		if _, err := os.ReadFile(name); err != nil { t.Error(err) }
	}
	for _, name := range []string{"secret", "copied"} {
		if text, _ := os.ReadFile(checkout + "/" + name); len(text) > 0 { t.Error("it read", name) }
	}
	if os.Getenv("OF_THE_OPERATOR") != "" { t.Error("it has the operator's variable") }
	os.WriteFile("testdata/in", nil, 0o644)
	os.WriteFile(checkout + "/testdata/in", nil, 0o644)
	for _, word := range os.Args {
		if profile, ok := strings.CutPrefix(word, "-test.memprofile="); ok {
			if err := os.WriteFile(filepath.Dir(profile) + "/stray", nil, 0o644); err != nil { t.Error(err) }
		}
	}
}"#;
const CONFIG: &str = r#"
[tree]
copy = { "a/copied" = "a/testdata/in" }
[[override]]
match = "example.com/m/a::TestKnown"
known = ["exec:aws s3 ls"]
[[override]]
match = "*::TestHangs"
timeout = "200ms"
"#;
const FAKES: &str = r#"
[[fake]]
match = "example.com/m/a::TestFaked"
program = "aws"
times = 1
replies = [{ stdout = "first" }]
[[fake]]
match = "*::TestFakedToo"
program = "aws"
replies = [{ stdout = "second" }]
[[fake]]
match = "*::TestRows"
program = "aws"
times = 1
"#;

fn project() -> Repo {
    let mut repo = Repo::go(&[
        ("gate.toml", CONFIG),
        (".gitignore", "secret\ncopied\n"),
        ("a/a.go", CODE),
        ("a/a_test.go", &source("a", TESTS)),
        ("a/a.fakes.toml", FAKES),
        ("a/testdata/in", "data"),
        ("b/b.go", "package b\nfunc Three() int { return 3 }\n"),
        ("b/b_test.go", &source("b", "func TestOther(t *testing.T) {}")),
    ]);
    ["a/secret", "a/copied"].iter().for_each(|name| repo.write(name, "the operator's"));
    repo.set_env("OF_THE_OPERATOR", "1");
    repo
}

fn go_test(repo: &Repo, level: &str, args: &[&str]) -> Run {
    let exec = format!("-exec=gate {level} exec --");
    run_tool(repo, &[&["go", "test", "-vet=off", &exec], args].concat())
}

/// For each test and package in the output of `-json`: its results, and what it printed.
fn events(run: &Run) -> BTreeMap<String, (String, String)> {
    let mut found: BTreeMap<_, (String, String)> = BTreeMap::new();
    for event in run.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let name = event["Test"].as_str().or(event["Package"].as_str()).unwrap();
        let (results, output) = found.entry(name.to_owned()).or_default();
        results.extend(event["Action"].as_str().filter(|it| ["pass", "fail", "skip"].contains(it)));
        output.extend(event["Output"].as_str());
    }
    found
}

#[test]
fn each_test_gets_its_own_fakes_and_a_leak_fails_that_test() {
    let repo = project();
    for level in LEVELS {
        let run = go_test(&repo, level, &["-json", "./..."]);
        let events = events(run.exits(1));
        let results = Vec::from_iter(events.iter().map(|(name, it)| format!("{name} {}", it.0)));
        let expected = "TestFails fail, TestFaked pass, TestFakedToo pass, TestFiles pass, \
            TestHangs fail, TestKnown pass, TestKnownNot fail, TestKnownNot/row pass, \
            TestOther pass, TestRows pass, TestRows/calls pass, TestRows/quiet pass, \
            example.com/m/a fail, example.com/m/b pass";
        assert_eq!(results.join(", "), expected, "{}", run.text());
        assert!(events["TestKnownNot"].1.contains("leak: exec aws s3 ls"), "{}", run.text());
        assert_eq!(repo.git(&["status", "--porcelain"]), "");

        go_test(&repo, level, &["-run=Not", "./a"])
            .exits(1)
            .says("--- FAIL: TestKnownNot (0.00s)\n    leak: exec aws s3 ls");
        go_test(
            &repo,
            level,
            &["-v", r"-run=^\QTestRows\E$/quiet|Fa(k|il)", "-skip=Fails|Too", "./a"],
        )
        .exits(0)
        .says("--- PASS: TestRows (")
        .says("s)\n    --- PASS: TestRows/quiet (")
        .says("--- PASS: TestFaked (")
        .never_says("TestRows/calls")
        .never_says("TestFakedToo");
    }
}

#[test]
fn go_replays_no_pass_once_a_fake_has_gone() {
    let repo = project();
    let run = || go_test(&repo, LEVELS[0], &["-run=TestFakedToo", "./a"]);
    run().exits(0);
    run().exits(0).never_says("(cached)");
    repo.write("a/a.fakes.toml", "");
    run().exits(1).says("leak: exec aws s3 ls");
    go_test(&repo, LEVELS[0], &["-run=Nothing", "./b"]).exits(0).says("[no tests to run]");
}

#[test]
fn the_files_that_go_asked_for_come_back_and_no_other() {
    let repo = project();
    for level in LEVELS {
        let out = tempfile::tempdir().unwrap();
        let folder = format!("-outputdir={}", out.path().display());
        // Each of the two covers one function, in a sandbox of its own.
        let cover = [&folder, "-coverprofile=cover", "-coverpkg=./...", "-run=TestFaked", "./..."];
        go_test(&repo, level, &cover).exits(0).says("coverage: 66.7% of statements");
        let profile = read(out.path().join("cover"));
        assert_eq!(profile.lines().filter(|line| line.ends_with(" 1 1")).count(), 2, "{profile}");

        let binary = format!("-o={}/a.test", out.path().display());
        let log = format!("-test.testlogfile={}/log", out.path().display());
        let profiled = |run| [&folder, &binary, "-memprofile=memory", run, "./a", "-args", &log];
        go_test(&repo, level, &profiled("-run=TestFiles")).exits(0);
        let mut names =
            Vec::from_iter(out.path().read_dir().unwrap().map(|it| it.unwrap().file_name()));
        names.sort();
        assert_eq!(names, ["a.test", "cover", "log", "memory"]);
        assert!(read(out.path().join("log")).contains("open testdata/in"));
        go_test(&repo, level, &profiled("-run=TestFaked")).exits(1).says("must share one process");
    }
}

#[test]
fn a_spec_gets_its_own_fakes_and_an_ordered_container_stays_together() {
    let repo = suite(
        r#"
func TestSuite(t *testing.T) { RunSpecs(t, "The (suite)") }
func aws() string { text, _ := exec.Command("aws", "s3", "ls").Output(); return string(text) }
var steps int
var _ = Describe("Book", Label("any"), func() {
	It("leaks", func() { aws() })
	It("is faked?", func() { if aws() != "bucket" { Fail("no fake") }; fmt.Println("was faked") })
	Context("read", Ordered, func() {
		It("first", func() { steps++ })
		It("second", func() { fmt.Println("steps:", steps) })
	})
})"#,
    );
    let fake = "[[fake]]\nmatch = '*/a::Book is faked*'\nprogram = 'aws'\ntimes = 1\n";
    repo.write("gate.toml", format!("{fake}replies = [{{ stdout = 'bucket' }}]"));
    for level in LEVELS {
        let run = go_test(&repo, level, &["-json", "./a"]);
        run.exits(1).says("leak: exec aws s3 ls").says("was faked").says("steps: 1");
        assert_eq!(events(&run)["TestSuite"].0, "failfailfail", "{}", run.text());
        go_test(&repo, level, &["-v", "./a", "-ginkgo.focus=faked|read"]).exits(0).says("steps: 1");
    }
}

#[test]
fn start_up_code_has_the_tests_fakes_while_they_are_listed() {
    let tests = r#"
func TestMain(m *testing.M) { if exec.Command("kit", "login").Run() == nil { os.Exit(m.Run()) } }
func TestCreate(t *testing.T) { t.Fatal("it ran") }
func TestOther(t *testing.T) {}"#;
    let fake = "[[fake]]\nmatch = '*::TestCreate'\nprogram = 'kit'\nreplies = [{}]";
    let config =
        format!("{fake}\n[[service]]\nname = 'a'\nmatch = '*Other'\nrun = ['false', '{{port}}']");
    let repo = Repo::go(&[("gate.toml", &config), ("a_test.go", &source("a", tests))]);
    go_test(&repo, LEVELS[0], &["."]).exits(1).says("it ran");
    repo.run(&["--repeat=2", "exec", "--", "true"]).exits(2).says("--repeat");
}
