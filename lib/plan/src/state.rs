//! The keys under `expected.state`. Built in or defined by the project, each is a shell command and a rule.

use std::collections::BTreeMap;

use gate_config::{Glob, Pattern, did_you_mean};

use crate::Case;
use crate::check::{Check, Rule, Subject};
use crate::yaml::{Node, Result, Value};

/// A shell command for each key.
pub type Definitions = BTreeMap<String, String>;

const BUILT_IN: [&str; 18] = [
    "current_branch",
    "clean_tree",
    "branches_exist",
    "branches_absent",
    "tags_exist",
    "tags_absent",
    "git_log_contains",
    "git_log_not_contains",
    "git_log_order",
    "files_exist",
    "files_absent",
    "dirs_exist",
    "dirs_absent",
    "binary_exists",
    "file_contains",
    "file_not_contains",
    "file_matches",
    "file_equals",
];
/// A key that is longer or shorter than another by more than this is a different key, not a slip.
const LONGEST_SLIP: usize = 2;

/// The commands behind the built-in keys.
pub mod probes {
    pub const BRANCH: &str = "git branch --show-current";
    pub const STATUS: &str = "git status --porcelain --untracked-files=normal";
    pub const BRANCHES: &str = "git for-each-ref --format='%(refname:lstrip=2)' refs/heads";
    pub const TAGS: &str = "git for-each-ref --format='%(refname:lstrip=2)' refs/tags";
    pub const LOG: &str = "git log --format=%B";

    /// Prints what is at a path, if anything is.
    pub fn kind(path: &str) -> String {
        format!(
            "p={}; if [ -d \"$p\" ]; then echo a folder; elif [ -f \"$p\" ] && [ -x \"$p\" ]; then echo a program; \
             elif [ -e \"$p\" ]; then echo a file; elif [ -L \"$p\" ]; then echo a broken link; fi",
            quoted(path)
        )
    }

    pub fn contents(path: &str) -> String {
        format!("cat -- {}", quoted(path))
    }

    pub fn program(name: &str) -> String {
        format!("type -P -- {} || true", quoted(name))
    }

    fn quoted(path: &str) -> String {
        let (home, rest) = path.strip_prefix("~/").map_or(("", path), |rest| ("\"$HOME\"/", rest));
        format!("{home}'{}'", rest.replace('\'', r"'\''"))
    }
}

/// Adds one key's checks to a case, or notes that nothing defines it.
pub fn add(node: Node, definitions: &Definitions, case: &mut Case) -> Result<()> {
    let checks = match definitions.get(node.key).filter(|command| !command.trim().is_empty()) {
        Some(command) => defined(node, command)?,
        None => built_in(node)?,
    };
    if checks.is_empty() {
        let known = BUILT_IN.into_iter().chain(definitions.keys().map(String::as_str));
        let near = known.filter(|key| key.len().abs_diff(node.key.len()) <= LONGEST_SLIP);
        let meant = did_you_mean(node.key, near).filter(|meant| *meant != node.key);
        case.undefined.push((node.key.into(), meant.map(String::from)));
    }
    case.checks.extend(checks);
    Ok(())
}

/// `how` is the end of a key such as `stdout_not_contains`.
pub fn text_rules(how: &str, node: Node) -> Result<Vec<Rule>> {
    if how == "equals" {
        return Ok(vec![Rule::Equals(node.text()?)]);
    }
    let rule = |item: Node| {
        let text = item.filled()?;
        Ok(match how {
            "contains" => Rule::Contains(text),
            "not_contains" => Rule::Lacks(text),
            _ => {
                // Parsed as written first, so that an error quotes what the plan has.
                let parsed = text.parse::<Pattern>().and_then(|_| format!("(?m){text}").parse::<Pattern>());
                Rule::Matches(text, parsed.map_err(|why| item.error(why))?)
            }
        })
    };
    node.some_items()?.into_iter().map(rule).collect()
}

/// Empty if the key is not built in.
fn built_in(node: Node) -> Result<Vec<Check>> {
    let all = |node: Node, detail: &str, probe: &str, rules: Vec<Rule>| -> Vec<Check> {
        rules.into_iter().map(|rule| Check::new(node, detail, Subject::Probe(probe.into()), rule)).collect()
    };
    let texts = || node.some_items()?.iter().map(Node::filled).collect::<Result<Vec<_>>>();
    let names = |probe: &str, wanted: bool| {
        Ok(all(node, "", probe, texts()?.iter().map(|name| Rule::Listed(Glob::new(name), wanted)).collect()))
    };
    let paths = |rule: Rule| {
        Ok(texts()?.iter().flat_map(|path| all(node, path, &probes::kind(path), vec![rule.clone()])).collect())
    };
    match node.key {
        // With `true` or `false` in place of a name, only the project knows what is meant.
        key if key != "clean_tree" && matches!(node.value(), Value::Bare) && node.flag().is_ok() => Ok(Vec::new()),
        "current_branch" => Ok(all(node, "", probes::BRANCH, vec![Rule::Like(Glob::new(&node.filled()?))])),
        "clean_tree" => Ok(all(node, "", probes::STATUS, vec![Rule::Clean(node.flag()?)])),
        "branches_exist" => names(probes::BRANCHES, true),
        "branches_absent" => names(probes::BRANCHES, false),
        "tags_exist" => names(probes::TAGS, true),
        "tags_absent" => names(probes::TAGS, false),
        "git_log_contains" => Ok(all(node, "", probes::LOG, text_rules("contains", node)?)),
        "git_log_not_contains" => Ok(all(node, "", probes::LOG, text_rules("not_contains", node)?)),
        "git_log_order" => Ok(all(node, "", probes::LOG, vec![Rule::InOrder(texts()?)])),
        "files_exist" => paths(Rule::Is(&["a file", "a program"])),
        "dirs_exist" => paths(Rule::Is(&["a folder"])),
        "binary_exists" => paths(Rule::Is(&["a program"])),
        "files_absent" | "dirs_absent" => paths(Rule::Exists(false)),
        "file_contains" | "file_not_contains" | "file_matches" | "file_equals" => {
            let files = node.entries()?;
            if files.is_empty() {
                return Err(node.error(format!("`{}` names no file; write `PATH: TEXT` under it", node.key)));
            }
            let mut checks = Vec::new();
            for file in files {
                let mut named = file;
                named.key = node.key;
                let rules = text_rules(&node.key["file_".len()..], file)?;
                checks.extend(all(named, file.key, &probes::contents(file.key), rules));
            }
            Ok(checks)
        }
        _ => Ok(Vec::new()),
    }
}

/// The expected value says how to read what the key's command prints.
fn defined(node: Node, command: &str) -> Result<Vec<Check>> {
    let is_bare = matches!(node.value(), Value::Bare);
    let rules = match node.value() {
        _ if is_bare && node.flag().is_ok() => vec![Rule::Truth(node.flag()?)],
        _ if node.key.contains("not_contain") => text_rules("not_contains", node)?,
        _ if node.key.split('_').any(|word| matches!(word, "contain" | "contains")) => text_rules("contains", node)?,
        Value::List(items) if items.is_empty() => vec![Rule::Nothing],
        Value::List(_) => {
            let listed = |item: &Node| Ok(Rule::Listed(Glob::new(&item.filled()?), true));
            node.items().iter().map(listed).collect::<Result<_>>()?
        }
        _ => {
            let text = node.text()?;
            let number = if is_bare { Rule::number(&format!("== {text}")) } else { Rule::number(&text) };
            vec![match text.as_str() {
                "none" => Rule::Nothing,
                "unchanged" => Rule::Unchanged,
                _ => number.unwrap_or(Rule::Equals(text)),
            }]
        }
    };
    Ok(rules.into_iter().map(|rule| Check::new(node, "", Subject::Probe(command.into()), rule)).collect())
}
