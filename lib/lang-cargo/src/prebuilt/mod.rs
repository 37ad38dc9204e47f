//! A program that Cargo hands to its `runner`: a test binary, a doctest, or that of `cargo run`.

mod origin;
mod transcript;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use gate_suite::{
    Chosen, Command, Context, Handover, Prebuilt, RunSettings, SandboxInputs, TestCase, Transcript,
    digest, listed_by,
};

use crate::toolchain::Toolchain;
use crate::{listing, variables, workspaces};
use origin::Origin;
use transcript::{LibtestTranscript, Unchanged};

/// libtest's flags that take the next word.
const WITH_A_VALUE: [&str; 7] =
    ["--skip", "--color", "--format", "--logfile", "--test-threads", "--shuffle-seed", "-Z"];
/// Where a binary that was built for coverage writes its counts.
const PROFILE_FILE: &str = "LLVM_PROFILE_FILE";

struct Binary {
    origin: Origin,
    /// The program, with its folder and variables.
    start: Command,
    folder: PathBuf,
    /// Each flag with its value, and each filter.
    words: Vec<Vec<String>>,
    /// The pattern for [`PROFILE_FILE`] in the sandbox.
    profile: Option<PathBuf>,
    /// How many tests were chosen, and how many it has. Zero if it is run as it was given.
    chosen: usize,
    all: usize,
}

/// None unless Cargo built the program and started the gate.
pub fn adopt(handover: &mut Handover) -> Result<Option<Box<dyn Prebuilt>>> {
    let Some(origin) = Origin::of(handover)? else { return Ok(None) };
    let Handover { workspace, program, folder, .. } = *handover;
    let cwd = &workspace.host.cwd;
    let env = origin::variables(workspace)?;
    let libraries = origin::libraries(workspace.host);
    // A doctest lies in a temp folder, and finds the rest through its libraries.
    let profiles = libraries.iter().filter_map(|folder| origin::profile_of(folder));
    let mut shown: Vec<_> = profiles.chain([&*origin.built]).map(PathBuf::from).collect();
    shown.sort();
    shown.dedup();
    handover.files.shown.extend(shown);

    let mut words = Vec::new();
    let mut given = handover.words()?.into_iter();
    while let Some(word) = given.next() {
        let value = WITH_A_VALUE.contains(&word.as_str()).then(|| given.next()).flatten();
        words.push(Vec::from_iter([word].into_iter().chain(value)));
    }
    for word in words.iter_mut().filter(|_| origin.whole.is_none()) {
        if let Some(file) = value_of(word, "--logfile") {
            let inside = handover.files.file(cwd.join(file))?;
            *word = vec![format!("--logfile={}", inside.display())];
        }
    }
    let mut profile = None;
    if let Some(pattern) = workspace.host.var(PROFILE_FILE).map(|pattern| cwd.join(pattern)) {
        let name = pattern.file_name().unwrap_or_default().to_string_lossy();
        let prefix = name.split('%').next().unwrap_or_default();
        let shared = handover.files.files(pattern.with_file_name(""), prefix, "")?;
        profile = Some(shared.inside.join(&*name));
    }
    Ok(Some(Box::new(Binary {
        origin,
        start: Command { env, ..Command::new([program], folder) },
        folder: folder.into(),
        words,
        profile,
        chosen: 0,
        all: 0,
    })))
}

/// The value, if the word is this flag.
fn value_of<'w>(word: &'w [String], flag: &str) -> Option<&'w str> {
    match word {
        [name, value] => (name == flag).then_some(value),
        [joined] => joined.strip_prefix(flag)?.strip_prefix('='),
        _ => None,
    }
}

/// Whether a word says which tests to run.
fn chooses(word: &[String]) -> bool {
    !word[0].starts_with('-') || word[0] == "--exact" || value_of(word, "--skip").is_some()
}

impl Binary {
    fn has(&self, flag: &str) -> bool {
        self.words.iter().any(|word| word[0] == flag || value_of(word, flag).is_some())
    }

    fn format(&self) -> Option<&str> {
        self.words.iter().rev().find_map(|word| value_of(word, "--format"))
    }

    fn names<'w>(
        &self,
        words: impl IntoIterator<Item = &'w str>,
        context: &mut Context,
        settings: &RunSettings,
    ) -> Result<Vec<String>> {
        let command = self.start.clone().arg("--list").args(words);
        let printed = listed_by(&command, context, settings)?;
        listing::names_in(&printed).context("the binary did not list its tests as libtest does")
    }

    /// Adds the `[env]` of the project's own Cargo config, and the sandbox's `cargo`.
    fn add_configured(&mut self, context: &Context) -> Result<()> {
        let Some(root) = workspaces::find(context.snapshot, &self.folder, true).into_iter().next()
        else {
            return Ok(());
        };
        let toolchain =
            Toolchain::find(context.workspace, &root.folder, &mut SandboxInputs::default())?;
        let configured = variables::configured(&toolchain, &root.folder, context)?;
        self.start
            .env
            .splice(0..0, configured.into_iter().map(|(name, value)| (name, value.into())));
        self.start
            .env
            .push(("CARGO".into(), Path::new(gate_suite::paths::BIN).join("cargo").into()));
        Ok(())
    }
}

impl Prebuilt for Binary {
    fn list(&mut self, context: &mut Context, settings: &RunSettings) -> Result<Chosen> {
        self.add_configured(context)?;
        let label = &self.origin.label;
        if let Some(name) = &self.origin.whole {
            return Ok(Chosen::whole(label, name, &self.folder, true));
        }
        let nothing = Chosen::whole(label, "main", &self.folder, false);
        if ["--list", "--help", "-h"].iter().any(|flag| self.has(flag)) {
            return Ok(nothing);
        }
        let all = self.names([], context, settings)?;
        let ignored = self.names(["--ignored"], context, settings)?;
        let choosing = self.words.iter().filter(|word| chooses(word) || word[0] == "--ignored");
        let choosing: Vec<_> = choosing.flatten().map(String::as_str).collect();
        let names = if choosing.is_empty() {
            all.clone()
        } else {
            self.names(choosing, context, settings)?
        };
        let runs_ignored = self.has("--ignored") || self.has("--include-ignored");
        let id = |name: &String| format!("{label}::{name}");
        let case = |name: &String| TestCase {
            id: id(name),
            name: name.clone(),
            folder: self.folder.clone(),
            // Its process only says so.
            build_only: ignored.contains(name) && !runs_ignored,
            ..TestCase::default()
        };
        let cases: Vec<_> = names.iter().map(case).collect();
        // `app::a` is part of `app/bin/app::a`. As a `match`, it is taken for the library's test.
        let package = label.split('/').next().unwrap_or(label);
        let ids = all.iter().flat_map(|name| [id(name), format!("{package}::{name}")]).collect();
        let is_unread = self.format().is_some_and(|it| !["pretty", "terse", "json"].contains(&it));
        let needs_one_process =
            [(self.has("--logfile"), "--logfile"), (is_unread, "this --format")]
                .into_iter()
                .find_map(|(is_given, flag)| is_given.then(|| flag.into()));
        self.chosen = if is_unread { 0 } else { cases.len() };
        self.all = all.len();
        let cases = if cases.is_empty() { nothing.cases } else { cases };
        Ok(Chosen { ids, cases, needs_one_process, stops_at_a_failure: self.has("--fail-fast") })
    }

    fn command(&self, cases: &[&TestCase]) -> Command {
        let mut command = self.start.clone();
        if let Some(pattern) = self.profile.as_ref().map(|path| path.to_string_lossy()) {
            // At `full`, every process has the same id.
            let ids = Vec::from_iter(cases.iter().map(|case| &case.id));
            let unique = format!("%p-{}", digest(&(std::process::id(), ids)));
            command = command.env(PROFILE_FILE, pattern.replace("%p", &unique));
        }
        if cases.len() >= self.chosen {
            return command.args(self.words.concat());
        }
        let kept = self.words.iter().filter(|word| !chooses(word)).flatten();
        command.args(kept).arg("--exact").args(cases.iter().map(|case| &case.name))
    }

    fn transcript(&self) -> Box<dyn Transcript> {
        match self.chosen {
            0 => Box::new(Unchanged),
            chosen => {
                Box::new(LibtestTranscript::new(self.format() == Some("json"), chosen, self.all))
            }
        }
    }
}
