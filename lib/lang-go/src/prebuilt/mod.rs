//! A test binary that `go test -exec` hands over. It was built without the gate's probes, so it is
//! steered by Go's and Ginkgo's own flags.

mod flags;
mod outputs;
mod specs;
mod transcript;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::Result;
use gate_suite::{
    Chosen, Command, Context, Handover, Prebuilt, RunSettings, SharedFolder, Snapshot, TestCase,
    Transcript, listed_by, usage,
};
use regex::Regex;

use crate::ginkgo_probe::{self, Specs};
use crate::order::Declared;
use crate::package::MAIN;
use crate::{modules, sources};
use flags::{Flags, alternatives};
use outputs::Outputs;
use transcript::GoTranscript;

const BENCHMARK: &str = "Benchmark";

struct Binary {
    program: PathBuf,
    folder: PathBuf,
    /// The package's import path.
    label: String,
    /// Without `-test.run` and the outputs.
    flags: Flags,
    /// The value of `-test.run`.
    pattern: String,
    outputs: Outputs,
    scratch: SharedFolder,
    /// For each chosen test, what the pattern asks of its subtests. Empty until it is listed.
    subtests: HashMap<String, Vec<String>>,
    /// The test that runs the package's Ginkgo specs, and those.
    suite: Option<(String, Specs)>,
    /// How many cases were chosen.
    chosen: usize,
}

/// None unless the program is named like a test binary, and was started in a module.
pub fn adopt(handover: &mut Handover) -> Result<Option<Box<dyn Prebuilt>>> {
    let Handover { workspace, program, folder, .. } = *handover;
    let is_test = program.extension().is_some_and(|extension| extension == "test");
    let Some(top) = modules::enclosing(&workspace.snapshot, folder).filter(|_| is_test) else {
        return Ok(None);
    };
    let module = modules::read(&workspace.snapshot, top, folder)?;
    let inside = folder.strip_prefix(top)?.iter();
    let mut flags = Flags(handover.words()?);
    if flags.value("test.fuzz").is_some() {
        return Err(usage("the gate does no fuzzing, as what it found would be thrown away"));
    }
    handover.files.shown.push(program.into());
    Ok(Some(Box::new(Binary {
        program: program.into(),
        folder: folder.into(),
        label: inside.fold(module.path, |path, part| format!("{path}/{}", part.display())),
        pattern: flags.take("test.run").unwrap_or_default(),
        outputs: Outputs::take(&mut flags, handover)?,
        scratch: handover.files.scratch()?,
        flags,
        subtests: HashMap::new(),
        suite: None,
        chosen: 0,
    })))
}

impl Binary {
    /// The gate's flags go first, as a word that is no flag ends them.
    fn start(&self, own: Vec<String>, given: &Flags) -> Command {
        let command = Command::new([&self.program], &self.folder).args(own).args(&given.0);
        Command { dumps_on_quit: true, ..command }
    }

    fn case(&self, name: &str, group: Option<String>) -> TestCase {
        let id = format!("{}::{name}", self.label);
        let skip = self.flags.value("test.skip").unwrap_or_default();
        let is_narrowed =
            self.subtests.get(name).is_some_and(|rests| !rests.contains(&String::new()));
        let is_part = is_narrowed || alternatives(&skip).iter().any(|(_, rest)| !rest.is_empty());
        let folder = self.folder.clone();
        // The patterns themselves go to the binary.
        let part = is_part.then(Box::default);
        TestCase { id, name: name.into(), folder, group, part, ..TestCase::default() }
    }

    /// The texts of the package's test files.
    fn sources(&self, snapshot: &Snapshot) -> Result<Vec<String>> {
        let files = snapshot.ending(&self.folder, "_test.go");
        let own = files.filter(|file| file.parent() == Some(&self.folder));
        own.map(|file| snapshot.text(file)).collect()
    }

    /// The tests and benchmarks whose names match, in the order that they run. The binary is asked,
    /// because only Go reads every pattern as Go does.
    fn matching(
        &self,
        patterns: &[&str],
        context: &mut Context,
        settings: &RunSettings,
    ) -> Result<Vec<String>> {
        if patterns.is_empty() {
            return Ok(Vec::new());
        }
        let pattern = Vec::from_iter(patterns.iter().map(|one| format!("(?:{one})"))).join("|");
        let command = self.start(vec![format!("-test.list={pattern}")], &self.flags);
        let printed = listed_by(&command, context, settings)?;
        let name = Regex::new(r"^(Test|Example|Fuzz|Benchmark)\w*$")?;
        // Start-up code may print too, and leave its last line unfinished.
        let texts = self.sources(context.snapshot)?;
        let written: Vec<_> =
            texts.iter().flat_map(|text| sources::tests_in(text, &self.folder)).collect();
        let in_line = |line: &str| match name.is_match(line) {
            true => Some(line.to_owned()),
            false => {
                let endings = written.iter().filter(|test| line.ends_with(&test.name));
                endings.map(|test| test.name.clone()).max_by_key(String::len)
            }
        };
        let mut names: Vec<_> = printed.lines().filter_map(in_line).collect();
        names.dedup();
        Ok(names)
    }

    /// Fills in `subtests`, and returns the names of the tests and benchmarks to run.
    fn choose(
        &mut self,
        all: &[String],
        context: &mut Context,
        settings: &RunSettings,
    ) -> Result<Vec<String>> {
        let mut by_rest: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (own, rest) in alternatives(&self.pattern) {
            by_rest.entry(rest).or_default().push(own);
        }
        let mut subtests: HashMap<_, Vec<_>> = HashMap::new();
        for (rest, patterns) in by_rest {
            let is_all = patterns.contains(&"");
            let names =
                if is_all { all.into() } else { self.matching(&patterns, context, settings)? };
            for name in names.into_iter().filter(|name| !name.starts_with(BENCHMARK)) {
                subtests.entry(name).or_default().push(rest.to_owned());
            }
        }
        let mut named_by = |flag: &str, whole_only: bool| {
            let pattern = self.flags.value(flag);
            let parts = pattern.iter().flat_map(|pattern| alternatives(pattern));
            let parts = parts.filter(|(_, rest)| rest.is_empty() || !whole_only);
            self.matching(&Vec::from_iter(parts.map(|(own, _)| own)), context, settings)
        };
        let benchmarks = named_by("test.bench", false)?;
        let skipped = named_by("test.skip", true)?;
        let is_chosen = |name: &&String| match name.starts_with(BENCHMARK) {
            true => benchmarks.contains(name),
            false => subtests.contains_key(*name),
        };
        let chosen = all.iter().filter(is_chosen).filter(|name| !skipped.contains(name));
        let chosen = chosen.cloned().collect();
        self.subtests = subtests;
        Ok(chosen)
    }

    /// Fills in `suite`, if one of these tests is the only one that calls `RunSpecs`.
    fn list_specs(
        &mut self,
        names: &[String],
        texts: &[String],
        context: &mut Context,
        settings: &RunSettings,
    ) -> Result<()> {
        let callers = Vec::from_iter(texts.iter().flat_map(|it| sources::tests_running_specs(it)));
        let [bootstrap] = &callers[..] else { return Ok(()) };
        if !names.contains(bootstrap) || !texts.iter().any(|it| it.contains(ginkgo_probe::MODULE)) {
            return Ok(());
        }
        // Each process must make the same specs.
        self.flags.0.splice(0..0, ginkgo_probe::flags(None, context.seed()));
        let command = self.start(vec![format!("-test.run=^{bootstrap}$")], &self.flags);
        let specs = specs::list(command, bootstrap, &self.scratch, context, settings)?;
        self.suite = specs.map(|specs| (bootstrap.clone(), specs));
        Ok(())
    }
}

impl Prebuilt for Binary {
    fn written_ids(&self, snapshot: &Snapshot) -> Result<Vec<String>> {
        let texts = self.sources(snapshot)?;
        let written = texts.iter().flat_map(|text| sources::tests_in(text, &self.folder));
        Ok(written.map(|test| self.case(&test.name, None).id).collect())
    }

    fn list(&mut self, context: &mut Context, settings: &RunSettings) -> Result<Chosen> {
        if self.flags.value("test.list").is_some() {
            return Ok(Chosen::whole(&self.label, MAIN, &self.folder, false));
        }
        let all = self.matching(&[""], context, settings)?;
        let names = self.choose(&all, context, settings)?;
        let mut ids: Vec<_> = all.iter().map(|name| self.case(name, None).id).collect();
        if names.is_empty() {
            return Ok(Chosen {
                ids,
                ..Chosen::whole(&self.label, MAIN, &self.folder, all.is_empty())
            });
        }
        let texts = self.sources(context.snapshot)?;
        self.list_specs(&names, &texts, context, settings)?;
        let mut groups = vec![None; names.len()];
        if let Some(declared) = Declared::read(&texts) {
            declared.join(&Vec::from_iter(names.iter().map(String::as_str)), &mut groups);
        }
        let mut cases = Vec::new();
        for (name, group) in names.iter().zip(groups) {
            match self.suite.as_ref().filter(|(bootstrap, _)| bootstrap == name) {
                Some((_, Specs { specs, .. })) => {
                    ids.extend(specs.iter().map(|spec| self.case(&spec.name, None).id));
                    let chosen = specs.iter().filter(|spec| !spec.pending);
                    cases.extend(chosen.map(|spec| self.case(&spec.name, spec.group.clone())));
                }
                None => cases.push(self.case(name, group)),
            }
        }
        self.chosen = cases.len();
        let benchmarking = self.flags.value("test.bench").map(|_| "-test.bench".into());
        Ok(Chosen {
            ids,
            cases,
            needs_one_process: self.outputs.needs_one_process.clone().or(benchmarking),
            stops_at_a_failure: ["test.failfast", "ginkgo.fail-fast"]
                .iter()
                .any(|flag| self.flags.switch(flag).is_some()),
        })
    }

    fn command(&self, cases: &[&TestCase]) -> Command {
        let mut given = self.flags.clone();
        let mut own = self.outputs.flags.clone();
        let mut pattern = self.pattern.clone();
        if cases.len() < self.chosen {
            let mut names: Vec<_> = cases.iter().map(|case| &case.name).collect();
            if let Some((bootstrap, all)) = &self.suite {
                let wanted: Vec<_> =
                    all.specs.iter().filter(|it| names.contains(&&it.name)).collect();
                // A spec must match only one focus, so the user's would let in all that it chose.
                given.take("ginkgo.focus");
                own.extend(
                    all.selecting(&wanted).into_iter().filter(|it| it.starts_with("-ginkgo.")),
                );
                names.extend((!wanted.is_empty()).then_some(bootstrap));
            }
            let of_test = |name: &String| {
                let rests = self.subtests.get(name).into_iter().flatten();
                Vec::from_iter(rests.map(|rest| format!("^{name}${rest}")))
            };
            pattern = Vec::from_iter(names.into_iter().flat_map(of_test)).join("|");
        }
        own.push(format!("-test.run={pattern}"));
        // With the race detector, every process would sleep for a second as it exits.
        let command = self.start(own, &given).env("GORACE", "atexit_sleep_ms=0");
        self.outputs
            .counts
            .iter()
            .fold(command, |command, counts| command.env("GOCOVERDIR", counts))
    }

    fn transcript(&self) -> Box<dyn Transcript> {
        let specs = self.suite.iter().flat_map(|(_, all)| &all.specs).map(|spec| spec.name.clone());
        Box::new(GoTranscript::new(
            self.flags.switch("test.v") == Some("test2json"),
            self.suite.as_ref().map(|(bootstrap, _)| bootstrap.clone()),
            specs.collect(),
        ))
    }
}
