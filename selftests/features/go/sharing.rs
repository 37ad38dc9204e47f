//! Tests that share a process keep their verdicts.

use std::collections::BTreeSet;

use super::{at_both_levels, module};

const SHARED: &str = "[[suite]]\nkind = \"go\"\nsandbox = \"package\"\n";

#[test]
fn more_tests_than_one_command_can_name_all_run() {
    let test = |number| {
        let body = if number == 3000 { "t.Fail()" } else { "" };
        format!("func TestPicked{number}{}(t *testing.T) {{ {body} }}\n", "WithALongName".repeat(3))
    };
    let tests: String = (0..3333).map(test).collect();
    let repo = module(&[("a", &format!("{tests}func TestOther(t *testing.T) {{ panic(1) }}"))]);
    repo.write("gate.toml", SHARED);
    let tests = repo.run(&["TestPicked"]).exits(1).report().tests;
    let red: Vec<_> = tests.iter().filter(|test| test.status.as_str() != "pass").collect();
    assert_eq!((tests.len(), red.len()), (3333, 1));
    assert!(red[0].name.starts_with("TestPicked3000W"));
    assert!(red[0].notes[0].target.contains("did not fit in one command"));
}

const FAKED: &str = r#"
func expect(t *testing.T, wanted string) {
	said, _ := exec.Command("aws", "s3", "ls").Output()
	if string(said) != wanted { t.Errorf("got %q", said) }
}
var started = time.Now().UnixNano()
func TestOne(t *testing.T)      { expect(t, "one") }
func TestTwo(t *testing.T)      { expect(t, "two") }
func TestCountedA(t *testing.T) { expect(t, "first") }
func TestCountedB(t *testing.T) { expect(t, "first") }
func TestAlikeA(t *testing.T)   { expect(t, "alike"); fmt.Println(started) }
func TestAlikeB(t *testing.T)   { expect(t, "alike"); fmt.Println(started) }
func TestKnown(t *testing.T)    { exec.Command("gh", "api").Run() }
func TestAbsent(t *testing.T)   { if _, err := exec.LookPath("sh"); err == nil { t.Fail() } }
func TestPlainA(t *testing.T)   { if exec.Command("sh").Run() != nil { t.Fail() }; fmt.Println(started) }
func TestPlainB(t *testing.T)   { fmt.Println(started) }
func TestUnfaked(t *testing.T)  { expect(t, "one") }
"#;
const RULES: &str = r#"
fake = [
  { match = "TestOne", program = "aws", times = 1, replies = [{ stdout = "one" }] },
  { match = "TestTwo", program = "aws", replies = [{ stdout = "two" }] },
  { match = "TestCounted", program = "aws", replies = [{ stdout = "first" }, { stdout = "next" }] },
  { match = "TestAlike", program = "aws", replies = [{ stdout = "alike" }] },
]
override = [{ match = "TestKnown", known = ["exec:gh"] }, { match = "TestAbsent", absent = ["sh"] }]
"#;

#[test]
fn each_test_keeps_its_own_fakes_and_those_with_the_same_still_share() {
    let repo = module(&[("a", FAKED)]);
    repo.write("gate.toml", format!("{RULES}{SHARED}"));
    let green = ["TestOne", "TestTwo", "Counted", "Alike", "Known", "Absent", "Plain"];
    let run = at_both_levels(&repo, &green);
    let start = |name| run.exits(0).test(name).output;
    let starts = ["TestAlikeA", "TestAlikeB", "TestPlainA", "TestPlainB"].map(start);
    assert_eq!(BTreeSet::from(starts).len(), 2);
    repo.run(&["TestOne", "TestUnfaked"])
        .gives(&[("TestOne", "pass"), ("TestUnfaked", "leak")])
        .says("so that each test kept its own fakes");
}

#[test]
fn sharing_is_not_advised_where_it_would_add_up_the_counts() {
    let test = |number| {
        format!(
            "func Test{number}(t *testing.T) {{ exec.Command(\"aws\", \"s3\", \"ls\").Run() }}\n"
        )
    };
    let slow = "func init() { time.Sleep(300 * time.Millisecond) }\n";
    let repo = module(&[("a", &(slow.to_owned() + &(0..5).map(test).collect::<String>()))]);
    let advice = "to share one, add an [[override]]";
    repo.write("gate.toml", "[[fake]]\nprogram = \"aws\"\n");
    repo.run(&["-j", "5"]).exits(0).says(advice);
    repo.write("gate.toml", "[[fake]]\nprogram = \"aws\"\ntimes = 1\n");
    repo.run(&["-j", "5"]).exits(0).never_says(advice);
}
