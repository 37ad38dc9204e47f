//! Ginkgo suites. They get Ginkgo from the module cache that `check.sh` fills.

use super::go::{LEVELS, assert_reason, at_both_levels, ids, minor_version, place, source};
use crate::support::{Repo, project_root};

const BOOTSTRAP: &str = "func TestSuite(t *testing.T) { RunSpecs(t, \"The (suite)\") }";

fn specs(package: &str, body: &str) -> String {
    source(package, body).replacen('\n', "; import . \"github.com/onsi/ginkgo/v2\"\n", 1)
}

pub fn suite(body: &str) -> Repo {
    // The newest Ginkgo needs a new Go.
    let pins = if minor_version() < 26 { "selftests/ginkgo/oldest" } else { "selftests/ginkgo" };
    let pins = project_root().join(pins);
    let modules = project_root().join(".tools/go-mod");
    assert!(
        modules.join("github.com/onsi").exists(),
        "Ginkgo is not in {}; run ./check.sh all",
        modules.display()
    );
    let mut repo = Repo::new();
    ["go.mod", "go.sum"]
        .iter()
        .for_each(|name| repo.write(name, std::fs::read(pins.join(name)).unwrap()));
    repo.write("a/a_test.go", specs("a", body));
    repo.set_env("GOMODCACHE", modules);
    repo.set_env("GOPROXY", "off");
    repo
}

#[cfg(target_os = "linux")]
#[test]
fn a_spec_is_reused_until_a_file_that_it_read_changes() {
    let body = r#"var _ = It("reads", func() { if _, err := os.Stat("veto"); err == nil { Fail("no") } })
        var _ = It("rests", func() {})"#;
    let repo = suite(&format!("{BOOTSTRAP}\n{body}")).keeping_results();
    // A signal in a traced call puts the storing off by one run.
    for _ in 0..2 {
        repo.run(&[]).exits(0);
    }
    repo.run(&[]).says("2 passed, 0 failed, 2 cached");
    repo.write("a/veto", "");
    let run = repo.run(&[]);
    run.gives(&[("reads", "fail"), ("rests", "pass")]).says("1 cached");
}

const SPECS: &str = r#"
var ran []string
func after(earlier ...string) {
	if fmt.Sprint(ran) != fmt.Sprint(earlier) { Fail(fmt.Sprint("it ran after ", ran), 1) }
	ran = append(ran, CurrentSpecReport().LeafNodeText)
}
var _ = Describe("Book", func() {
	It("fails", func() { GinkgoWriter.Println("written"); Fail("Expected\n    one") })
	It("panics", func() { panic("torn") })
	It("opens", func() { fmt.Println("opened"); after() })
	It("opens wide", func() { after() })
	It("costs $5 (or [so]+?) \\ é|", func() { after() })
	It("twin", func() { after() })
	It("twin", func() { after(); exec.Command("gh", "api").Run() })
	It("skips", func() { Skip("not today") })
	PIt("waits")
	It("exits", func() { syscall.Exit(0) })
	It("is faked", Label("cloud"), func() {
		if text, _ := exec.Command("aws", "s3", "ls").Output(); string(text) != "bucket" { Fail(string(text)) }
	})
	for _, word := range []string{"a", "b"} {
		word := word
		It("reads "+word, func() { after() })
		It("loops", func() { if word == "b" { Fail("the second") } })
	}
})
var _ = Describe("Shelf", func() {
	Context("filled", Ordered, func() {
		It("first", func() { after() })
		Context("then", func() { It("second", func() { after("first") }) })
	})
	Context("broken", Ordered, func() {
		It("breaks", func() { after(); Fail("broke") })
		It("follows", func() {})
	})
})
var _ = It("TestPlain", func() { after() })
var _ = It("has a child", func() {
	if os.Getenv("CHILD") != "" { Fail("the child") }
	child := exec.Command(os.Args[0], os.Args[1:]...)
	child.Env, child.Stdout = []string{"CHILD=1"}, os.Stdout
	if child.Run() == nil || os.Stderr == os.Stdout { Fail("the parent") }
})
var _ = It("is alone", Serial, func() { fmt.Print(time.Now().UnixNano()) })
var _ = It("is late", func() { time.Sleep(300 * time.Millisecond);
	fmt.Print(time.Now().UnixNano()) })
func TestPlain(t *testing.T) {}
"#;
const FAKE: &str = "[[fake]]\nmatch = \"*is faked\"\nprogram = \"aws\"\ntimes = 1\n\
    replies = [{ stdout = \"bucket\" }]\n";

#[test]
fn each_spec_is_a_test() {
    let repo = suite(&format!("{SPECS}{BOOTSTRAP}"));
    repo.write("gate.toml", FAKE);
    let run = at_both_levels(&repo, &["-j", "4"]);
    run.exits(1).gives(&[
        ("Book fails", "fail"),
        ("Book panics", "fail"),
        ("Book opens", "pass"),
        ("Book opens wide", "pass"),
        ("Book costs $5 (or [so]+?) \\ é|", "pass"),
        ("Book twin", "pass"),
        ("Book twin #2", "leak"),
        ("Book skips", "skip"),
        ("Book waits", "skip"),
        ("Book exits", "fail"),
        ("Book is faked", "pass"),
        ("Book reads a", "pass"),
        ("Book reads b", "pass"),
        ("Book loops", "pass"),
        ("Book loops #2", "fail"),
        ("Shelf filled first", "pass"),
        ("Shelf filled then second", "pass"),
        ("Shelf broken breaks", "fail"),
        ("Shelf broken follows", "skip"),
        ("TestPlain", "pass"),
        ("TestPlain #2", "pass"),
        ("has a child", "pass"),
        ("is alone", "pass"),
        ("is late", "pass"),
    ]);
    let table = [
        ("Book fails", "a/a_test.go:8", "Expected one"),
        ("Book panics", "a/a_test.go:9", "torn"),
        ("Book skips", "a/a_test.go:15", "not today"),
        ("Book waits", "a/a_test.go:16", "pending"),
        ("Book exits", "a/a_test.go:17", "exited 0 with no result"),
        ("Shelf broken breaks", "a/a_test.go:33", "broke"),
        ("Shelf broken follows", "a/a_test.go:34", "an earlier spec"),
    ];
    for (test, line, reason) in table {
        assert_eq!(place(&run, test), line, "{test}");
        assert_reason(&run, test, reason);
    }
    assert!(
        run.test("Book fails").output.contains("written")
            && run.test("Book opens").output.starts_with("opened\n")
    );
    run.never_says("gate-ginkgo");
    let ended = |test| run.test(test).output[..19].parse::<u64>().unwrap();
    assert!(ended("is alone") > ended("is late"));

    assert_eq!(ids(&repo.run(&["list"])), ids(&run));
    repo.run(&["--exact", &run.test("Book twin #2").id]).gives(&[("Book twin #2", "leak")]);
    repo.run(&["then second"])
        .exits(0)
        .gives(&[("Shelf filled first", "pass"), ("Shelf filled then second", "pass")]);

    let configure =
        |keys: &str| repo.write("gate.toml", format!("{FAKE}[[suite]]\nkind = \"go\"\n{keys}\n"));
    configure("labels = \"cloud\"");
    repo.run(&[]).exits(0).gives(&[
        ("Book is faked", "pass"),
        ("Book waits", "skip"),
        ("TestPlain", "pass"),
    ]);
    configure("labels = \"cloud &&\"");
    repo.run(&[]).exits(2).says("gate.toml:6").says("can't read labels");

    configure("sandbox = \"package\"");
    let run = repo.run(&["--retries", "0", "opens", "is faked", "waits", "*::TestPlain"]);
    let shared = [
        ("Book opens", "pass"),
        ("Book opens wide", "fail"),
        ("Book is faked", "pass"),
        ("Book waits", "skip"),
    ];
    run.exits(1).gives(&[&shared[..], &[("TestPlain", "pass")]].concat());
    assert_reason(&run, "Book opens wide", "it ran after [opens]");
    assert!(!run.test("Book opens wide").output.contains("opened"));
}

/// A file of the tree says what goes wrong, so that one binary serves every case.
const FAULTY: &str = r#"
func fault(name string) bool { text, _ := os.ReadFile("fault"); return string(text) == name }
func isListing() bool { settings, _ := GinkgoConfiguration(); return settings.DryRun }
var _ = BeforeSuite(func() { if fault("before") { Fail("no database") }; if fault("skip") { Skip("no cluster") } })
var _ = AfterSuite(func() { if fault("after") { Fail("no clean-up") } })
var _ = Describe("A", func() {
	It("one", func() { if fault("abort") { AbortSuite("enough") }; if fault("hang") { time.Sleep(time.Minute) } })
	if !fault("vanish") || isListing() { It("two", func() {}) }
	if fault("focus") { FIt("mine", func() {}) }
	if fault("random") { It(fmt.Sprint(time.Now().UnixNano()), func() {}) }
	if fault("tree") { panic("no tree") }
})
func TestMain(m *testing.M) { m.Run(); os.Exit(0) }
func TestSuite(t *testing.T) {
	if fault("off") { t.Skip("turned off") }
	if fault("leak") { exec.Command("aws", "sts").Run() }
	RunSpecs(t, "suite")
	if fault("late") { t.Error("too late") }
}
"#;

#[test]
fn a_fault_of_the_suite_is_never_a_pass() {
    let repo = suite(FAULTY);
    repo.write("a/a_test.go", format!("//go:build specs\n\n{}", specs("a_test", FAULTY)));
    let config = "[[suite]]\nkind = \"go\"\ntags = [\"specs\"]\n";
    repo.write("gate.toml", config);
    let both = |status| vec![("A one", status), ("A two", status)];
    let table = [
        ("none", both("pass"), ""),
        ("before", both("fail"), "BeforeSuite: no database"),
        ("after", both("fail"), "AfterSuite: no clean-up"),
        ("skip", both("skip"), "no cluster"),
        ("late", both("fail"), "too late"),
        ("leak", both("leak"), "aws sts"),
        ("vanish", vec![("A two", "fail"), ("A one", "pass")], "no spec had this text"),
        (
            "focus",
            vec![("gate.invalid/ginkgo/a::TestSuite", "error")],
            "committed focus lets only 1 of 3 specs run",
        ),
        ("tree", vec![("TestSuite", "fail")], "exited 1"),
        ("off", vec![("TestSuite", "skip")], "turned off"),
        ("random", vec![("TestSuite", "pass")], ""),
    ];
    // A level at a time, so that each builds once.
    let runs = LEVELS.iter().flat_map(|level| table.iter().map(move |row| (level, row)));
    for (level, &(fault, ref expected, reason)) in runs {
        repo.write("a/fault", fault);
        let run = repo.run(&["--level", level, "--retries", "0"]);
        run.gives(expected).exits(i32::from(!["pass", "skip"].contains(&expected[0].1)));
        match fault {
            "none" => {}
            "random" => drop(run.says("runs as one test, because the texts of its specs change")),
            _ => assert_reason(&run, expected[0].0, reason),
        }
    }

    repo.write("a/fault", "hang");
    let run = repo.run(&["--timeout", "3s", "A one"]);
    assert_eq!(place(run.gives(&[("A one", "timeout")]), "A one"), "a/a_test.go:9");
    repo.write("a/fault", "abort");
    repo.write("gate.toml", format!("{config}sandbox = \"package\"\n"));
    repo.run(&["--retries", "0"]).gives(&both("fail"));
    repo.write("a/b_test.go", "package a_test\nvar _ int = \"text\"\n");
    repo.run(&["A two"]).exits(1).gives(&[("gate.invalid/ginkgo/a", "error")]);
    repo.run(&[]).exits(1).gives(&[("gate.invalid/ginkgo/a", "error")]);
}

const WAITING: &str = r#"
var _ = Describe("Order", func() {
	var id string
	It("is made", func() {
		id = "x"
	})
	It("is alone", func() {
		id := id
		if id == "" { Skip("as it should") }
	})
	It("is paid", func() {
		if id == "" {
			Skip("nothing was made")
		}
		Fail("wrong")
	})
})
"#;

#[test]
fn a_spec_that_skips_without_an_earlier_one_runs_after_it() {
    let run = at_both_levels(&suite(&format!("{BOOTSTRAP}{WAITING}")), &[]);
    run.exits(1).gives(&[
        ("Order is made", "pass"),
        ("Order is alone", "skip"),
        ("Order is paid", "fail"),
    ]);
}

#[test]
fn the_seed_follows_the_runs_and_specs_that_draw_their_texts_are_found_again() {
    let repo = suite(
        r#"var _ = It(fmt.Sprint("drawn ", rand.Int()), func() { fmt.Println("seed", GinkgoRandomSeed()) })
func TestSpecs(t *testing.T) { RunSpecs(t, "Specs") }"#,
    );
    let source = std::fs::read_to_string(repo.path.join("a/a_test.go")).unwrap();
    repo.write("a/a_test.go", source.replacen('\n', "; import \"math/rand\"\n", 1));
    for (seed, given) in [("--seed=0", "seed 1\n"), ("--seed=8", "seed 9\n")] {
        let test = &repo.run(&[seed]).exits(0).report().tests[0];
        assert!(test.name.starts_with("drawn ") && test.output.contains(given), "{test:?}");
    }
}

const CHOSEN: &str = r#"
var _ = DescribeTable("Sum", func(n int) { if testing.Short() { Fail("short") } }, Entry("of 1/2", 1), Entry("of 2", Label("even"), 2))
var _ = Describe("Steps", Ordered, func() {
	It("first", func() {})
	It("waits", func() { GinkgoWriter.Println("written"); time.Sleep(2 * time.Minute) })
	It("last", func() {})
})
"#;

#[test]
fn specs_are_chosen_by_entry_place_and_skip_and_get_arguments() {
    let repo = suite(&format!("{BOOTSTRAP}{CHOSEN}"));
    repo.write("b/b_test.go", specs("b", &format!("{BOOTSTRAP}\nvar _ = no")));
    let run = at_both_levels(&repo, &["./a", "--skip", "waits", "--skip", "Sum of 1/2"]);
    run.exits(0).gives(&[("Sum of 2", "pass"), ("Steps first", "pass"), ("Steps last", "pass")]);
    let run = repo.run(&["--retries=0", "--skip=./b", "Sum of 1/2", "--", "-short"]);
    assert_reason(run.exits(1).gives(&[("Sum of 1/2", "fail")]), "Sum of 1/2", "short");
    let run = repo.run(&["./a", "--", "-ginkgo.label-filter", "even"]);
    run.exits(0).gives(&[("Sum of 2", "pass")]);
    let args = ["--no-capture", "--skip=./b", "waits"];
    assert!(!repo.interrupt_after(&args, &["|   written"]).contains("gate-ginkgo"));
}

#[test]
fn specs_that_are_made_from_git_are_listed_again_when_that_changes() {
    let repo = suite(
        r#"func TestSuite(t *testing.T) { RunSpecs(t, "Suite") }
var _ = Describe("tag", func() {
	tags, _ := exec.Command("git", "tag").Output()
	It("has "+fmt.Sprint(len(tags)), func() {})
})"#,
    );
    repo.commit();
    repo.run(&[]).gives(&[("tag has 0", "pass")]);
    repo.git(&["tag", "v1"]);
    repo.run(&[]).gives(&[("tag has 3", "pass")]);
}
