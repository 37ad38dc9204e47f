//! One module's suite: gives each test and Ginkgo spec a stable id, and builds and runs them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use gate_suite::{
    BatchResult, BuildFailure, Command, Context, Debugger, Lines, Listing, Location, Printed,
    RunSettings, Suite, TestCase, Wanted, built_tree, usage,
};

use crate::build::Builder;
use crate::ginkgo::listing;
use crate::ginkgo::listing::SpecList;
use crate::ginkgo_probe;
use crate::ginkgo_probe::{Spec, Specs};
use crate::package::{INIT, MAIN, Packages};
use crate::probes::START_TEST;
use crate::setup::Setup;
use crate::{arguments, cover, debugger, downloads, ginkgo, output, packages, sources, subtests};

/// The gate ends a late test first. Go's own timeout is set only so that `t.Deadline` has an
/// answer.
const GOS_TIMEOUT_IS_LATER_BY: Duration = Duration::from_secs(5);
const GINKGO_VERBOSITY: [&str; 3] = ["ginkgo.succinct", "ginkgo.v", "ginkgo.vv"];

/// The tests of one module. What follows `is_uncaptured` is empty until it is listed.
pub struct GoSuite {
    setup: Setup,
    wanted: Wanted,
    /// The suite's, and then the command line's.
    args: Vec<String>,
    is_uncaptured: bool,
    packages: Packages,
    /// By target.
    specs: HashMap<usize, Specs>,
    /// The targets that the listing has reported as broken.
    reported: BTreeSet<usize>,

    /// Each spec's place among its package's, by id.
    spec_places: HashMap<String, usize>,
}

impl GoSuite {
    /// A suite that has yet to be listed.
    pub fn new(setup: Setup) -> Self {
        Self {
            args: setup.args.clone(),
            setup,
            wanted: Wanted::default(),
            is_uncaptured: false,
            packages: Packages::default(),
            specs: HashMap::new(),
            reported: BTreeSet::new(),

            spec_places: HashMap::new(),
        }
    }

    fn builder(&self, context: &Context) -> Builder<'_> {
        Builder::new(&self.setup, &self.packages, context)
    }

    /// Only a built suite can name its specs. Packages that are not wanted are passed over.
    fn list_specs(&mut self, context: &mut Context) -> Result<Vec<BuildFailure>> {
        let setup = &self.setup;
        let mut suites = BTreeMap::new();
        for (target, package) in self.packages.all.iter().enumerate() {
            let is_own = |id: &String| id.split("::").next() == Some(&setup.label(package));
            let is_own_file = |place: &Path| {
                place.parent() == Some(&package.folder) && context.snapshot.has(place)
            };
            if let Some(bootstrap) = &package.bootstrap
                && self.wanted.ids.as_ref().is_none_or(|ids| ids.iter().any(is_own))
                && self.wanted.has(&package.folder, is_own_file)
            {
                suites.insert(target, bootstrap);
            }
        }
        if suites.is_empty() {
            return Ok(Vec::new());
        }
        let mut broken = self.builder(context).build(context, &suites.keys().copied().collect())?;
        self.reported = broken.iter().filter_map(|broken| broken.target).collect();
        for (target, bootstrap) in
            suites.into_iter().filter(|(target, _)| !self.reported.contains(target))
        {
            match listing::list(setup, context, &self.packages.all[target], bootstrap, &self.args)?
            {
                SpecList::Specs(specs) => drop(self.specs.insert(target, specs)),
                SpecList::Whole => {}
                SpecList::Focused(entry) => {
                    broken.push(*entry);
                    // With no specs, the test that would run them is not listed either.
                    self.specs.insert(target, Specs::default());
                }
            }
        }
        Ok(broken)
    }

    fn cases(&mut self) -> Vec<TestCase> {
        let mut cases = Vec::new();
        for (target, package) in self.packages.all.iter().enumerate() {
            let label = self.setup.label(package);
            let case = |name: &str, defined: &Option<(String, u32)>| TestCase {
                id: format!("{label}::{name}"),
                name: name.into(),
                target,
                folder: package.folder.clone(),
                location: defined.clone().map(|(file, line)| Location { file, line: Some(line) }),
                ..TestCase::default()
            };
            if package.tests.is_empty() {
                cases.push(TestCase { id: label.clone(), build_only: true, ..case(&label, &None) });
            }
            let specs = self.specs.get(&target);
            let replaced = package.bootstrap.as_ref().filter(|_| specs.is_some());
            let plain = package.tests.iter().filter(|test| Some(&test.name) != replaced);
            cases.extend(plain.map(|test| TestCase {
                group: test.group.clone(),
                has_subtests: ![MAIN, INIT].contains(&test.name.as_str()),
                ..case(&test.name, &test.defined)
            }));
            for (place, spec) in specs.iter().flat_map(|specs| &specs.specs).enumerate() {
                let case = TestCase {
                    group: spec.group.clone(),
                    serial: spec.serial,
                    is_inseparable: spec.group.as_ref() == Some(&spec.key),
                    ..case(&spec.name, &spec.defined)
                };
                self.spec_places.insert(case.id.clone(), place);
                cases.push(case);
            }
        }
        cases
    }

    /// The binary, told to run these cases.
    fn selecting(&self, cases: &[&TestCase]) -> Command {
        let package = &self.packages.all[cases[0].target];
        let (tests, specs) = self.split(cases);
        let bootstrap = package.bootstrap.as_deref().filter(|_| !specs.is_empty());
        let whole = tests.iter().filter(|case| case.part.iter().all(|part| part.only.is_empty()));
        let mut names: Vec<_> = whole.map(|case| case.name.as_str()).chain(bootstrap).collect();
        // A Go function's name has nothing in it that a regular expression would read. All of a
        // large package's names would not fit in one argument.
        let is_all = names.len() > 1 && names.len() == package.tests.len();
        names.insert(0, START_TEST);
        let mut run = vec![format!("^({})$", names.join("|"))];
        run.extend(subtests::patterns(&tests, |part| &part.only));
        let skip = subtests::patterns(&tests, |part| &part.skip);
        let run = (!is_all).then(|| format!("-test.run={}", run.join("|")));
        let skip = (!skip.is_empty()).then(|| format!("-test.skip={}", skip.join("|")));
        // Ginkgo holds back what a spec writes unless it is verbose, and takes only one such flag.
        let has_verbosity = self.args.iter().any(|word| {
            GINKGO_VERBOSITY.contains(&word.trim_start_matches('-').split('=').next().unwrap_or(""))
        });
        let is_verbose = self.is_uncaptured && package.bootstrap.is_some() && !has_verbosity;
        let verbose = is_verbose.then_some("-ginkgo.v");
        self.setup.binary(package).args(run).args(skip).args(verbose).args(
            self.specs.get(&cases[0].target).map(|all| all.selecting(&specs)).unwrap_or_default(),
        )
    }

    /// The plain Go tests among these cases, and the specs.
    fn split<'c>(&self, cases: &[&'c TestCase]) -> (Vec<&'c TestCase>, Vec<&Spec>) {
        let tests = cases.iter().copied().filter(|case| self.spec(case).is_none());
        (tests.collect(), cases.iter().filter_map(|case| self.spec(case)).collect())
    }

    fn spec(&self, case: &TestCase) -> Option<&Spec> {
        self.specs.get(&case.target)?.specs.get(*self.spec_places.get(&case.id)?)
    }
}

impl Suite for GoSuite {
    fn narrow(&mut self, wanted: &Wanted) {
        self.wanted = wanted.clone();
    }

    fn add_args(&mut self, args: &[String]) -> Result<bool> {
        let mut args = args.to_vec();
        self.setup.labels = arguments::take_labels(&mut args).or(self.setup.labels.take());
        self.args.extend(arguments::for_binary("", &args, "what follows `--`").map_err(usage)?);
        Ok(true)
    }

    fn uncapture(&mut self) -> Printed {
        self.is_uncaptured = true;
        output::printed
    }

    fn list(&mut self, context: &mut Context) -> Result<Listing> {
        let mut files = context.snapshot.ending(&self.setup.module.covered, ".go");
        if !files.any(|file| self.wanted.reaches(file)) {
            // It has no Go files here, so there is nothing to ask `go`.
            return Ok(Listing::default());
        }
        self.specs.clear();
        self.spec_places.clear();
        self.packages = match packages::find(&self.setup, context)? {
            Ok(packages) => packages,
            Err(broken) => return Ok(Listing { broken: vec![*broken], ..Listing::default() }),
        };
        downloads::for_tools(&self.setup, context)?;
        let left_out = sources::left_out(context, &self.setup.module, &self.packages.all)?;
        let broken = self.list_specs(context)?;
        Ok(Listing { cases: self.cases(), left_out, broken })
    }

    fn stale(&self, context: &Context, targets: &BTreeSet<usize>) -> BTreeSet<usize> {
        self.builder(context).stale(&(targets - &self.reported))
    }

    fn build(&self, context: &mut Context, targets: &BTreeSet<usize>) -> Result<Vec<BuildFailure>> {
        let broken = self.builder(context).build(context, &(targets - &self.reported))?;
        if self.setup.build_flags.cover {
            let failed = broken.iter().filter_map(|broken| broken.target).collect();
            cover::record_untested(&self.setup, &self.packages, context, &(targets - &failed))?;
        }
        Ok(broken)
    }

    fn command(&self, cases: &[&TestCase]) -> Command {
        self.selecting(cases).args(&self.args)
    }

    fn run(
        &self,
        cases: &[&TestCase],
        context: &mut Context,
        settings: &RunSettings,
    ) -> Result<BatchResult> {
        let package = &self.packages.all[cases[0].target];
        let mut command = self.selecting(cases);
        if let Some(timeout) = settings.timeout.map(|timeout| timeout + GOS_TIMEOUT_IS_LATER_BY) {
            command = command.arg(format!("-test.timeout={}ms", timeout.as_millis()));
            command = command
                .args(package.bootstrap.as_ref().map(|_| ginkgo_probe::timeout_flag(timeout)));
        }
        if self.setup.build_flags.cover {
            command = cover::record(context.work_dir, command)?;
        }
        let (mut tests, specs) = self.split(cases);
        let bootstrap = package.bootstrap.clone().filter(|_| !specs.is_empty());
        let bootstrap = bootstrap.map(|name| TestCase {
            name,
            folder: package.folder.clone(),
            ..TestCase::default()
        });
        tests.extend(&bootstrap);

        let mut of_tests = output::Reader::new(&tests);
        let mut of_specs = ginkgo::reader::Reader::new(&specs);
        let mut lines =
            Lines::new(|line| of_specs.take(line).into_iter().for_each(|rest| of_tests.take(rest)));
        let command = command.args(&self.args);
        let execution = context.test(&command, settings, &mut lines)?;
        lines.finish();

        let mut of_tests = of_tests.finish(execution.exit.end, context.snapshot);
        let bootstrap = bootstrap.as_ref().and_then(|_| of_tests.pop()).unwrap_or_default();
        let mut of_specs =
            of_specs.finish(&bootstrap, &package.folder, context.snapshot).into_iter();
        let mut of_tests = of_tests.into_iter();
        let reported = cases.iter().filter_map(|case| {
            if self.spec(case).is_some() { of_specs.next() } else { of_tests.next() }
        });
        let mut reported: Vec<_> = reported.collect();
        if let Some(first) = reported.first_mut()
            && self.setup.build_flags.cover
            && context.is_storing()
        {
            first.products = cover::products(context.work_dir, &command)?;
        }
        Ok(BatchResult { execution, reported })
    }

    fn put_back(&self, context: &Context, products: &[String]) -> Result<()> {
        if products.is_empty() { Ok(()) } else { cover::put_back(context.work_dir, products) }
    }

    fn debugger(
        &self,
        case: &TestCase,
        port: Option<u16>,
        context: &mut Context,
    ) -> Result<Debugger> {
        let command = debugger::command(self.command(&[case]), case, port, context)?;
        Ok(Debugger { command, sources: built_tree(context)? })
    }

    fn is_test_file(&self, file: &Path) -> bool {
        file.as_os_str().as_encoded_bytes().ends_with(b"_test.go")
            || file.iter().any(|part| part == "testdata")
    }
}
