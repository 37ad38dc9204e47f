//! Names a suite's specs with a dry run, and works out which of them must share a process.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use gate_suite::{
    BuildFailure, ClippedOutput, Context, End, Lines, Location, RunSettings, Snapshot, digest,
};
use regex::Regex;

use crate::ginkgo_probe::{Event, Kind, Node, Spec, Specs};
use crate::order::{Declared, call_at};
use crate::output;
use crate::package::Package;
use crate::setup::Setup;

/// A dry run only builds the tree of specs.
const LONGEST_DRY_RUN: Duration = Duration::from_secs(120);
const BAD_LABELS: &str = "Syntax Error Parsing Label Filter";

/// What a dry run of a suite found.
pub enum SpecList {
    Specs(Specs),
    /// The suite runs as one Go test.
    Whole,
    /// Committed focus would keep some specs from running.
    Focused(Box<BuildFailure>),
}

struct DryRun {
    suite: Event,
    /// In the order of their sources.
    specs: Vec<Event>,
}

/// Lists the specs of a package that has been built. `bootstrap` is the test that runs them, and
/// `args` are the suite's, with any from the command line after them.
pub fn list(
    setup: &Setup,
    context: &mut Context,
    package: &Package,
    bootstrap: &str,
    args: &[String],
) -> Result<SpecList> {
    let Context { workspace, snapshot, work_dir, .. } = *context;
    let name = format!("{}.specs", digest(&(&package.import_path, &setup.labels, args)));
    let record = work_dir.path.join(setup.out()).join(name);
    // Specs may be made from git's tags, and their texts may have the date.
    let key = setup.tree_key(context).and(&(Vec::from_iter(snapshot.refs()), context.day()));
    if let Some(specs) = key.recall(&record) {
        return Ok(SpecList::Specs(specs));
    }
    let id = format!("{}::{bootstrap}", setup.label(package));
    let whole = |why: &str| {
        workspace
            .notify(gate_suite::Event::Warning(&format!("{id} runs as one test, because {why}")));
        Ok(SpecList::Whole)
    };
    let first = match dry_run(setup, context, package, bootstrap, args)? {
        Ok(first) => first,
        Err(End::Code(0)) => return Ok(SpecList::Whole),
        // The flag may be another package's. If a spec of this one is selected, it fails.
        Err(_) if args != setup.args => {
            return list(setup, context, package, bootstrap, &setup.args);
        }
        Err(_) => return whole("Ginkgo's dry run of it failed"),
    };
    if first.suite.focused {
        return Ok(SpecList::Focused(Box::new(focused(id, package, &first, snapshot))));
    }
    if first.specs.is_empty() {
        return Ok(SpecList::Whole);
    }
    // A text with an address or a random name in it would match nothing in the next process.
    let keys = |run: &DryRun| run.specs.iter().map(|spec| spec.key.clone()).collect::<Vec<_>>();
    if !dry_run(setup, context, package, bootstrap, args)?
        .is_ok_and(|second| keys(&second) == keys(&first))
    {
        return whole("the texts of its specs change from run to run");
    }
    let mut specs = describe(first, package, bootstrap, snapshot);
    join_dependent(&mut specs.specs, package, snapshot)?;
    key.remember(&record, &specs)?;
    Ok(SpecList::Specs(specs))
}

/// Its leaks are dropped: they are in start-up code, which each spec runs again.
fn dry_run(
    setup: &Setup,
    context: &mut Context,
    package: &Package,
    bootstrap: &str,
    args: &[String],
) -> Result<Result<DryRun, End>> {
    let config = &context.workspace.config;
    let command = setup
        .binary(package)
        .arg(format!("-test.run=^{bootstrap}$"))
        .args(["-ginkgo.dry-run", "-gate.list"])
        .args(args);
    let mut events = Vec::new();
    let mut rest = ClippedOutput::default();
    let mut lines = Lines::new(|line| match Event::read(line) {
        Some((_, event)) => events.push(event),
        None => rest.push(line),
    });
    let settings = RunSettings {
        timeout: Some(config.timeout().min(LONGEST_DRY_RUN)),
        ..RunSettings::default()
    };
    let end = context.test(&command, &settings, &mut lines)?.exit.end;
    lines.finish();
    if let Some(labels) =
        setup.labels.as_ref().filter(|_| events.is_empty() && rest.into_text().contains(BAD_LABELS))
    {
        let message = format!(
            "Ginkgo can't read labels = {labels:?}; write a filter such as \"fast && !cloud\""
        );
        return Err(config.source.error(setup.span.clone(), message).into());
    }
    let Some(suite) = events
        .pop()
        .filter(|last| last.kind == Kind::Suite && last.dry_run && last.total == events.len())
    else {
        return Ok(Err(end));
    };
    events.sort_by(|a, b| a.nodes.cmp(&b.nodes));
    Ok(Ok(DryRun { suite, specs: events }))
}

fn focused(id: String, package: &Package, run: &DryRun, snapshot: &Snapshot) -> BuildFailure {
    let chosen: Vec<_> = run.specs.iter().filter(|spec| spec.state == "passed").collect();
    let mut output = format!(
        "committed focus lets only {} of {} specs run; remove FIt, FDescribe, FEntry or Focus\n",
        chosen.len(),
        run.specs.len()
    );
    output.extend(chosen.iter().map(|spec| format!("    {}\n", full_text(&spec.nodes))));
    let location = chosen.first().and_then(|spec| defined(&spec.nodes, snapshot));
    BuildFailure { id, output, folder: package.folder.clone(), location, ..BuildFailure::default() }
}

fn describe(run: DryRun, package: &Package, bootstrap: &str, snapshot: &Snapshot) -> Specs {
    let mut taken: HashSet<_> = package.tests.iter().map(|test| test.name.clone()).collect();
    let mut repeats: HashMap<String, usize> = HashMap::new();
    let mut alike: HashMap<&str, usize> = HashMap::new();
    run.specs.iter().for_each(|spec| *alike.entry(&spec.key).or_default() += 1);
    let mut containers = Containers::new(&run.specs, snapshot);
    let mut specs = Vec::new();
    // Those that the label filter passes over are the skipped ones.
    for spec in run.specs.iter().filter(|spec| spec.state != "skipped") {
        let text = full_text(&spec.nodes);
        let plain = if text.is_empty() { bootstrap } else { &text };
        let mut name = plain.to_owned();
        let repeat = repeats.entry(plain.into()).or_insert(1);
        while !taken.insert(name.clone()) {
            *repeat += 1;
            name = format!("{plain} #{repeat}");
        }
        // Nothing tells apart specs of one text and line, so only one process can run each of them
        // once.
        let group = match spec.ordered {
            true => Some(digest(&containers.ordered(&spec.nodes))),
            false => (alike[spec.key.as_str()] > 1).then(|| spec.key.clone()),
        };
        let defined =
            defined(&spec.nodes, snapshot).and_then(|place| Some((place.file, place.line?)));
        specs.push(Spec {
            name,
            text,
            key: spec.key.clone(),
            defined,
            group,
            serial: spec.serial,
            pending: spec.state == "pending",
        });
    }
    Specs { description: run.suite.description, specs }
}

/// Makes a spec that skips without an earlier one share that one's process.
fn join_dependent(specs: &mut [Spec], package: &Package, snapshot: &Snapshot) -> Result<()> {
    let files: Vec<_> = package
        .test_files
        .iter()
        .map(|name| package.folder.join(name))
        .filter(|file| snapshot.has(file))
        .collect();
    let sources = files.iter().map(|file| snapshot.text(file)).collect::<Result<Vec<_>>>()?;
    let Some(declared) = Declared::read(&sources) else { return Ok(()) };
    let code = |spec: &Spec| {
        let (file, line) = spec.defined.as_ref()?;
        Some(call_at(&sources[files.iter().position(|own| own == Path::new(file))?], *line))
    };
    let codes: Vec<_> = specs.iter().map(|spec| code(spec).unwrap_or_default()).collect();
    let mut groups: Vec<_> = specs.iter_mut().map(|spec| spec.group.take()).collect();
    declared.join(&codes, &mut groups);
    specs.iter_mut().zip(groups).for_each(|(spec, group)| spec.group = group);
    Ok(())
}

fn full_text(nodes: &[Node]) -> String {
    nodes
        .iter()
        .map(|node| node.text.as_str())
        .filter(|text| !text.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

fn defined(nodes: &[Node], snapshot: &Snapshot) -> Option<Location> {
    nodes
        .iter()
        .rev()
        .find_map(|node| output::locate(&node.file, node.line, Path::new(""), snapshot))
}

/// Ginkgo says that a spec is in an Ordered container, but not in which.
struct Containers<'a> {
    /// Those that hold a spec which is in no Ordered container.
    unordered: HashSet<&'a [Node]>,
    is_bare: HashMap<&'a Node, bool>,
    snapshot: &'a Snapshot,
}

impl<'a> Containers<'a> {
    fn new(specs: &'a [Event], snapshot: &'a Snapshot) -> Self {
        let unordered = specs
            .iter()
            .filter(|spec| !spec.ordered)
            .flat_map(|spec| around(&spec.nodes))
            .collect();
        Self { unordered, is_bare: HashMap::new(), snapshot }
    }

    /// The outermost one that may be Ordered. At worst that keeps too much together, and never too
    /// little.
    fn ordered(&mut self, nodes: &'a [Node]) -> &'a [Node] {
        let snapshot = self.snapshot;
        let may_be_ordered = |container: &&'a [Node]| {
            let node = &container[container.len() - 1];
            !self.unordered.contains(container)
                && !*self.is_bare.entry(node).or_insert_with(|| is_bare(node, snapshot))
        };
        around(nodes).find(may_be_ordered).or(around(nodes).next()).unwrap_or(nodes)
    }
}

/// The containers around a spec, from the outermost.
fn around(nodes: &[Node]) -> impl Iterator<Item = &[Node]> {
    (1..nodes.len()).map(|depth| &nodes[..depth])
}

/// Whether the source shows that a container has no decorator.
fn is_bare(node: &Node, snapshot: &Snapshot) -> bool {
    static BARE: LazyLock<Regex> = LazyLock::new(|| {
        let call = r#"(ginkgo\.)?(Describe|Context|When)\("([^"\\]|\\.)*", func\(\) \{"#;
        Regex::new(&format!(r"^\s*((var )?_ = )?{call}\s*$")).expect("it is valid")
    });
    defined(std::slice::from_ref(node), snapshot)
        .and_then(|place| snapshot.text(place.file.as_ref()).ok())
        .is_some_and(|source| {
            source.lines().zip(1..).any(|(line, number)| number == node.line && BARE.is_match(line))
        })
}
