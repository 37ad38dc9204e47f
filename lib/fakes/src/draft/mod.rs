//! `--draft-fakes`: rules that answer a run's calls as they were answered, with nothing secret.
//!
//! Each rule is for one test and one whole command line, so it answers no call that wasn't seen.

mod arguments;
mod find;
mod names;
mod outputs;
mod scrub;

use std::sync::LazyLock;

use gate_config::{Glob, Name};
use gate_text::secrets::HIDDEN;
use regex::{Captures, Regex};

use crate::cli::{faults, strict};
use crate::limits;
use crate::passthrough::{Exchange, Reply};
use crate::text::{quoted, short};
use scrub::Scrubber;

/// The rest of a longer argument is matched by a `*`.
const LONGEST_ARGUMENT: usize = 2000;

/// Starts the rules of one sandbox's tests, and is followed by their filters as JSON.
const SECTION: &str = "\n## ";

static UUID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}").expect("it is valid")
});

/// What one sandbox's tests called.
pub struct Recorded {
    /// The filters for `match`. With none, the rules are for every test.
    pub tests: Vec<String>,
    /// In the order in which they ended.
    pub exchanges: Vec<Exchange>,
    /// The rules that the report offers for its requests.
    pub http_rules: Vec<String>,
    /// One skipped, or only some of its subtests ran.
    pub is_partial: bool,
}

/// What a draft needs to know of the operator and the sandbox.
pub struct DraftContext<'a> {
    /// The text of the draft that this one replaces.
    pub earlier: &'a str,
    /// Replaces each of the operator's own secrets.
    pub hide: &'a dyn Fn(&mut String),
    /// Puts a `*` for each part of an argument that will be another in the next run.
    pub steady: &'a dyn Fn(&str) -> String,
}

/// A file of rules.
#[derive(Default)]
pub struct Draft {
    /// As TOML.
    pub text: String,
    /// Each call that it lacks, and why.
    pub left_out: Vec<String>,
    /// The tests whose rules are those of the earlier draft, since they did not run whole.
    pub kept: Vec<String>,
}

/// The calls that one rule answers.
struct Rule<'a> {
    first: &'a Exchange,
    words: Vec<Glob>,
    replies: Vec<String>,
}

impl Draft {
    /// Drafts the rules for a whole run, so that one value gets one stand-in throughout.
    pub fn new(recorded: &[Recorded], context: &DraftContext) -> Self {
        let mut draft = Self::default();
        let mut recorded = Vec::from_iter(recorded);
        for section in context.earlier.split(SECTION).skip(1) {
            let heading = section.lines().next().unwrap_or_default();
            let tests: Vec<String> = serde_json::from_str(heading).unwrap_or_default();
            // A command that is no test has no filter.
            let is_of_it = |new: &&Recorded| {
                new.tests == tests || new.tests.iter().any(|test| tests.contains(test))
            };
            let ran = |test| recorded.iter().any(|new| new.tests.contains(test) && !new.is_partial);
            if !recorded.iter().any(is_of_it) || !tests.iter().all(ran) {
                recorded.retain(|new| !is_of_it(new));
                draft.text += &format!("{SECTION}{section}");
                draft.kept.extend(tests);
            }
        }
        let scrubber =
            Scrubber::new(recorded.iter().flat_map(|test| &test.exchanges), context.hide);
        for test in recorded {
            if !test.exchanges.is_empty() || !test.http_rules.is_empty() {
                draft.text += &format!("{SECTION}{}\n", serde_json::json!(test.tests));
            }
            let tests = match &test.tests[..] {
                [] => String::new(),
                [one] => format!("match = {}\n", quoted(one)),
                several => format!("match = {}\n", list(several.iter().map(String::as_str))),
            };
            for rule in draft.rules(&test.exchanges, &scrubber, context) {
                draft.text += &rule.text(&tests);
            }
            for rule in &test.http_rules {
                let rule = scrubber.pattern(rule).replace(HIDDEN, "*");
                draft.text += "\n# Nothing answered this request. Fill in the reply.\n";
                draft.text += &rule.replacen('\n', &format!("\n{tests}"), 1);
            }
        }
        draft
    }

    fn rules<'a>(
        &mut self,
        exchanges: &'a [Exchange],
        scrubber: &Scrubber,
        context: &DraftContext,
    ) -> Vec<Rule<'a>> {
        let mut rules: Vec<Rule> = Vec::new();
        let mut given = Vec::new();
        for exchange in exchanges {
            let words = words(exchange, &given, scrubber, context);
            let reply = match fault(exchange, &words).map_or_else(|| reply(exchange, scrubber), Err)
            {
                Ok(reply) => reply,
                Err(why) => {
                    let line = Vec::from_iter(words.iter().map(Glob::as_str)).join(" ");
                    self.left_out.push(format!("`{} {}` {why}", exchange.program, short(&line)));
                    continue;
                }
            };
            given.extend(UUID.find_iter(&reply).map(|id| id.as_str().to_owned()));
            // The first rule that matches will take the call, so the reply must be that rule's.
            let takes = |rule: &&mut Rule| {
                rule.first.program == exchange.program
                    && (rule.words == words || strict::states(&rule.words, &exchange.args))
            };
            match rules.iter_mut().find(takes) {
                Some(rule) => rule.replies.push(reply),
                None => rules.push(Rule { first: exchange, words, replies: vec![reply] }),
            }
        }
        rules
    }
}

impl Rule<'_> {
    fn text(mut self, tests: &str) -> String {
        // The last reply repeats by itself.
        while matches!(&self.replies[..], [.., before, last] if before == last) {
            self.replies.pop();
        }
        let Exchange { program, reply, refusal, .. } = self.first;
        let mut text = String::from("\n");
        if reply.is_none() {
            text += "# Nothing answered this call. Fill in the reply.\n";
        }
        if outputs::may_print_a_secret(self.first) || outputs::may_write_a_secret(self.first) {
            text += "# This call may give a secret with no name, so all its values are replaced.\n";
        }
        let words = list(self.words.iter().map(Glob::as_str));
        text += &format!("[[fake]]\n{tests}program = {}\n", quoted(program));
        text += &format!("args = {words}\nexact = true\n");
        // The real CLI took it, so it is newer than the model.
        if refusal.is_some() && reply.as_ref().is_some_and(|reply| reply.exit == 0) {
            text += "check = false\n";
        }
        match &self.replies[..] {
            [one] => text + &format!("replies = [{one}]\n"),
            several => text + &format!("replies = [\n  {},\n]\n", several.join(",\n  ")),
        }
    }
}

/// A glob for each argument. `given` has the UUIDs of earlier replies; the caller made any other.
fn words(
    exchange: &Exchange,
    given: &[String],
    scrubber: &Scrubber,
    context: &DraftContext,
) -> Vec<Glob> {
    let glob = |(index, whole): (usize, &String)| {
        let arg = arguments::before_a_secret(&exchange.args, index)
            .map_or_else(|| scrubber.pattern(whole), |start| scrubber.pattern(start) + HIDDEN);
        let arg = arg.replace('*', "?").replace(HIDDEN, "*");
        let arg = UUID.replace_all(&arg, |id: &Captures| {
            given.iter().find(|known| **known == id[0]).map_or("*".into(), String::clone)
        });
        let arg = (context.steady)(&arg);
        match arg.char_indices().nth(LONGEST_ARGUMENT) {
            Some((end, _)) => Glob::new(&format!("{}*", &arg[..end])),
            None => Glob::new(&arg),
        }
    };
    exchange.args.iter().enumerate().map(glob).collect()
}

/// Why no rule can, or should, answer it.
fn fault(exchange: &Exchange, words: &[Glob]) -> Option<&'static str> {
    let Exchange { program, reply, refusal, .. } = exchange;
    if reply.is_none() && refusal.is_some() {
        return Some("would be refused by the AWS CLI");
    }
    if reply.as_ref().is_some_and(|reply| reply.filled_a_folder) {
        return Some("wrote into a folder, which no reply can do");
    }
    let is_a_mistake = program.parse::<Name>().is_err()
        || faults::in_program(program).is_some()
        || faults::in_words(program, words).is_some();
    is_a_mistake.then_some("can't be written as a rule")
}

/// As an inline table.
fn reply(exchange: &Exchange, scrubber: &Scrubber) -> Result<String, &'static str> {
    let Some(Reply { stdout, stderr, exit, written, .. }) = &exchange.reply else {
        return Ok(match &exchange.outline {
            Some(outline) => format!("{{ json = {} }}", string(outline)),
            None => "{ stdout = \"\" }".into(),
        });
    };
    let text = |bytes: &[u8]| match std::str::from_utf8(bytes) {
        _ if bytes.len() > limits::DRAFTED => Err("gave more than 1 MiB"),
        Ok(text) => Ok(string(&scrubber.output(text, exchange))),
        Err(_) => Err("gave something that is not text"),
    };
    let mut keys = Vec::new();
    if *exit != 0 {
        keys.push(format!("exit = {exit}"));
    }
    if !stderr.is_empty() {
        keys.push(format!("stderr = {}", text(stderr)?));
    }
    if let Some((place, body)) = written {
        keys.push(format!("write = {{ {place}, body = {} }}", text(body)?));
    }
    if !stdout.is_empty() || keys.is_empty() {
        keys.push(format!("stdout = {}", text(stdout)?));
    }
    Ok(format!("{{ {} }}", keys.join(", ")))
}

/// A TOML string, with its lines as they are if it has several.
fn string(text: &str) -> String {
    let is_plain = !text.contains(|letter: char| letter.is_control() && !"\n\t".contains(letter))
        && !format!("\n{text}").contains(SECTION);
    match is_plain && text.trim_end().contains('\n') && !text.contains("'''") {
        true if !text.ends_with('\'') => format!("'''\n{text}'''"),
        _ => quoted(text),
    }
}

fn list<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    format!("[{}]", Vec::from_iter(texts.map(quoted)).join(", "))
}
