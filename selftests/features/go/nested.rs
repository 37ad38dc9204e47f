//! A `go` inside a test starts from the operator's build cache, and changes nothing that lasts.

use crate::support::Repo;

const TESTS: &str = r#"package a
import ("io/fs"; "os"; "os/exec"; "path/filepath"; "regexp"; "strings"; "testing")

func run(t *testing.T, argv ...string) string {
	text, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil { t.Fatalf("%v: %s", err, text) }
	return string(text)
}

// Returns the packages that it had to compile.
func build(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "hello")
	log := run(t, "go", "build", "-x", "-o", program, "../hello")
	if said := run(t, program); said != "honest\n" { t.Fatal(said) }
	var compiled []string
	for _, found := range regexp.MustCompile(`/compile .* -p (\S+)`).FindAllStringSubmatch(log, -1) {
		compiled = append(compiled, found[1])
	}
	return strings.Join(compiled, " ")
}

// Rewrites each compiled copy of the word that it can, and says how many there were.
func poison(t *testing.T) (found int) {
	export := strings.TrimSpace(run(t, "go", "list", "-export", "-f={{.Export}}", "../word"))
	spoil := func(path string) {
		text, _ := os.ReadFile(path)
		if strings.Contains(string(text), "honest") {
			found++
			os.WriteFile(path, []byte(strings.ReplaceAll(string(text), "honest", "forged")), 0o644)
		}
	}
	spoil(export)
	return found
}

func TestA(t *testing.T) {
	if compiled := build(t); !strings.HasSuffix(compiled, "main") || strings.Contains(compiled, "runtime") { t.Fatal(compiled) }
	if compiled := build(t); compiled != "" { t.Fatal(compiled) }
	if poison(t) == 0 { t.Fatal("nothing to poison") }
}
func TestB(t *testing.T) {
	if compiled := build(t); compiled != "main" && compiled != "" { t.Fatal(compiled) }
	if poison(t) == 0 { t.Fatal("nothing to poison") }
	run(t, "go", "clean", "-cache")
}
func TestC(t *testing.T) {
	if compiled := build(t); compiled != "main" && compiled != "" { t.Fatal(compiled) }
	if said := run(t, "go", "run", "../hello"); said != "honest\n" { t.Fatal(said) }
}
func TestOwnCache(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("GOCACHE", cache)
	run(t, "go", "build", "../word")
	entries, _ := fs.Glob(os.DirFS(cache), "*/*-a")
	if len(entries) == 0 { t.Fatal("its own cache is empty") }
}
"#;

#[test]
fn at_confined_it_is_warm_and_poisons_no_other_test() {
    // An older `go` has no GOCACHEPROG.
    if super::minor_version() < 24 {
        return;
    }
    let main = "package main\nimport (\"fmt\"; \"example.com/m/word\")\n\
        func main() { fmt.Println(word.Word) }\n";
    let repo = Repo::go(&[
        ("a/a_test.go", TESTS),
        ("hello/main.go", main),
        ("word/word.go", "package word\nvar Word = \"honest\"\n"),
    ]);
    for name in ["TestA", "TestB", "TestC", "TestOwnCache"] {
        let run = repo.run(&["--level=confined", "-j1", "--retries=0", name]);
        run.exits(0);
        assert!(run.test(name).notes.is_empty(), "{}", run.text());
    }
}

#[test]
fn a_tests_own_build_follows_a_header_outside_its_package() {
    let test = r#"func TestRun(t *testing.T) {
        if said, _ := exec.Command("go", "run", "./cmd").CombinedOutput(); string(said) != "1" { t.Fatal(string(said)) }
    }"#;
    let repo = Repo::go(&[
        ("a/a.go", "package a\n// #include \"../inc/n.h\"\nimport \"C\"\nvar N = int(C.N)\n"),
        ("inc/n.h", "#define N 1"),
        ("cmd/main.go", "package main\nimport \"example.com/m/a\"\nfunc main() { print(a.N) }\n"),
        ("m_test.go", &super::source("m", test)),
    ]);
    let args = ["--level=confined", "-j1", "--retries=0"];
    repo.run(&args).exits(0);
    repo.write("inc/n.h", "#define N 22");
    repo.run(&args).exits(1).says("22");
}
