//! The README and the reference pages, followed as they are written. Other features run their own
//! pages' examples.

use std::fs;

use regex::Regex;

use crate::support::manual::{Block, blocks, code};
use crate::support::{Repo, project_root};

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_readme_leads_to_a_leak_a_fake_and_a_finding() {
    let repo = Repo::with(&[("go.mod", "module example.com/deploy\n\ngo 1.22\n")]);
    let mut codes = Vec::new();
    for Block { language, text, .. } in
        blocks("README.md").into_iter().filter(|block| block.language != "text")
    {
        let words: Vec<_> = text.lines().next().unwrap().split(' ').collect();
        if language != "console" {
            repo.write(words[1], &text);
            continue;
        }
        let run = repo.run(&words[2..]);
        for line in text.lines().skip(1) {
            assert!(
                squeezed(&run.stdout).contains(&squeezed(line)),
                "{line:?} is not in:\n{}",
                run.text()
            );
        }
        codes.push(run.code.unwrap());
    }
    assert_eq!(codes, [1, 0, 0]);
}

#[test]
fn the_config_examples_run() {
    let go_test = "package api\nimport \"testing\"\nfunc TestA(t *testing.T) {}\n";
    let repo = Repo::with(&[
        ("conf/agent.example.conf", ""),
        ("scripts/a-selftest.sh", "test $MAKER_MODE = test -a -e conf/agent.conf"),
        ("services/api/go.mod", "module example.com/api\n\ngo 1.22\n"),
        ("services/api/a_test.go", go_test),
        (
            "crates/app/Cargo.toml",
            "[package]\nname = \"app\"\nversion = \"0.1.0\"\n[features]\nserde = []\n",
        ),
        ("crates/app/src/lib.rs", "#[cfg(feature = \"serde\")]\n#[test]\nfn a() {}\n"),
        ("tests/unit/test_a.py", "def test_a(): pass\n"),
    ]);
    for page in ["config", "stages", "go", "cargo", "pytest", "isolation"] {
        let config = code(&format!("docs/{page}.md"), "toml");
        assert!(!config.is_empty(), "{page} has no example");
        repo.write("gate.toml", config);
        repo.run(&[]).exits(0);
    }
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_in_the_readme() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let readme = project_root().join("README.md");
    let pages =
        fs::read_dir(project_root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages
        .filter(|page| page.extension().is_some_and(|extension| extension == "md"))
        .chain([readme.clone()])
    {
        let name = page.strip_prefix(project_root()).unwrap().display().to_string();
        assert!(
            page == readme || fs::read_to_string(&readme).unwrap().contains(&name),
            "the README lacks {name}"
        );
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            assert!(target.exists(), "{name} links to {}", &found[0]);
            let Some(anchor) = found.get(2) else { continue };
            let text = fs::read_to_string(target).unwrap().to_lowercase();
            let mut headings =
                text.lines().filter_map(|line| line.trim_start_matches('#').strip_prefix(' '));
            let is_dropped = |it: char| !it.is_alphanumeric() && !"-_".contains(it);
            let slug = |heading: &str| heading.replace(' ', "-").replace(is_dropped, "");
            assert!(
                headings.any(|heading| slug(heading) == anchor.as_str()),
                "{name} links to {}",
                &found[0]
            );
        }
    }
}
