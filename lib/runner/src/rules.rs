//! What the config says about particular tests: overrides, and fakes from `gate.toml` and from
//! files beside them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use gate_config::{Override, OverrideIndex, Scope, Source, TestIds};
use gate_exec::{RunSettings, Service};
use gate_fakes::{RULE_FILES, Rules};
use gate_results::Digest;
use gate_workspace::Workspace;
use gate_workspace::common::resolve;

/// Looks up the overrides and fakes of a test.
pub struct TestRules<'a> {
    workspace: &'a Workspace<'a>,
    /// `--timeout`, which stands in for the config's own.
    timeout: Option<Duration>,
    /// Every test that was listed, selected or not.
    pub listed: Arc<TestIds>,
    /// The config's overrides.
    pub index: OverrideIndex<'a>,
    everywhere: Rules,
    by_folder: BTreeMap<PathBuf, Rules>,
    /// The files that those rules take their replies from.
    reply_files: BTreeSet<PathBuf>,
    /// Of all that the config's rules say, with their files.
    digest: Digest,
    /// The same for the rule files of each folder.
    folder_digests: BTreeMap<PathBuf, Digest>,
    /// Of each override's `known` entries.
    known_digests: Vec<Digest>,
}

impl<'a> TestRules<'a> {
    /// Compiles the config's own fakes. `timeout` is `--timeout`.
    pub fn new(workspace: &'a Workspace<'a>, timeout: Option<Duration>) -> Result<Self> {
        let Workspace { config, snapshot, project, .. } = workspace;
        let reply_files = RefCell::new(BTreeSet::new());
        let digest = Digest::of(&format!("{:?}", (&config.fake, &config.http, &config.network)));
        let digest = Cell::new(digest);
        let read = |path: &str| {
            reply_files.borrow_mut().insert(resolve(&project.folder, path));
            snapshot.read(&project.folder.join(path)).inspect(|bytes| add_to(&digest, bytes))
        };
        let everywhere = Rules::compile(config, &read)?;
        Ok(Self {
            workspace,
            timeout,
            listed: Arc::default(),
            index: OverrideIndex::new(&config.overrides),
            everywhere,
            by_folder: BTreeMap::new(),
            reply_files: reply_files.into_inner(),
            digest: digest.get(),
            folder_digests: BTreeMap::new(),
            known_digests: config.overrides.iter().map(|it| digest_of_known(it)).collect(),
        })
    }

    /// Takes in the ids of all the tests, so that a `match` that is one of them selects no other.
    pub fn set_listed(&mut self, listed: TestIds) {
        self.listed = Arc::new(listed);
        self.everywhere = self.everywhere.clone().among(Arc::clone(&self.listed));
    }

    /// Reads the rule files for the tests of one folder.
    pub fn read_files_in(&mut self, folder: &Path) -> Result<()> {
        if self.by_folder.contains_key(folder) {
            return Ok(());
        }
        let snapshot = &self.workspace.snapshot;
        let reply_files = RefCell::new(&mut self.reply_files);
        let digest = Cell::default();
        let read = |path: &str| {
            reply_files.borrow_mut().insert(resolve(folder, path));
            snapshot.read(&folder.join(path)).inspect(|bytes| add_to(&digest, bytes))
        };
        let mut rules = Rules::default();
        for file in snapshot.ending(folder, RULE_FILES).filter(|file| file.parent() == Some(folder))
        {
            let bytes = snapshot.read(file)?;
            add_to(&digest, &bytes);
            let source = Source::from_reader(&*bytes, &file.display().to_string())?;
            rules = rules.then(&Rules::parse(&source, &read)?);
        }
        self.folder_digests.insert(folder.into(), digest.get());
        self.by_folder.insert(folder.into(), rules.then(&self.everywhere));
        Ok(())
    }

    /// Changes with the leaks that a test is excused.
    pub fn digests_of_known(&self, id: &str) -> Vec<Digest> {
        self.excusing(id).into_iter().map(|place| self.known_digests[place]).collect()
    }

    /// Changes with any rule that the tests of a folder could get, and with its files.
    pub fn digest_of_fakes(&self, folder: &Path) -> Digest {
        Digest::of(&(self.digest, self.folder_digests.get(folder)))
    }

    /// Whether a file holds rules, or a reply of those that have been read.
    pub fn is_part_of_a_fake(&self, file: &Path) -> bool {
        file.to_string_lossy().ends_with(RULE_FILES) || self.reply_files.contains(file)
    }

    /// A warning for each fake that checks nothing, and each filter of a service that selects
    /// nothing. It holds only for a run of the whole project.
    pub fn warnings(&self) -> BTreeSet<String> {
        let of_fakes = self.by_folder.values().chain([&self.everywhere]).flat_map(Rules::warnings);
        let of_services = self.workspace.config.service.iter().flat_map(|service| {
            let unused = service.tests.iter().flat_map(|tests| tests.unused(&self.listed));
            let name = &service.name.0;
            unused.map(move |filter| format!("service {name}: `{filter}` matches no test"))
        });
        of_fakes.chain(of_services).collect()
    }

    fn overrides(&self, id: &str) -> impl DoubleEndedIterator<Item = &'a Override> {
        let all = self.index.all;
        self.index.selecting(id, &self.listed).into_iter().map(move |place| &*all[place])
    }

    /// What an override says shares its process.
    pub fn scope(&self, id: &str) -> Option<Scope> {
        self.overrides(id).rev().find_map(|entry| entry.sandbox)
    }

    /// The places of the overrides whose `known` entries apply to it.
    pub fn excusing(&self, id: &str) -> Vec<usize> {
        let mut places = self.index.excusing(id, &self.listed);
        places.retain(|place| !self.index.all[*place].known.is_empty());
        places
    }

    /// Whether it is excused a leak of this kind and target.
    pub fn excuses(&self, id: &str, kind: &str, target: &str) -> bool {
        self.index.covering(&self.excusing(id), kind, target).next().is_some()
    }

    /// For tests of one folder that share a sandbox. It gets the longest of their timeouts.
    pub fn settings(&self, ids: &[&str], folder: &Path) -> RunSettings {
        let usual = self.timeout.unwrap_or(self.workspace.config.timeout());
        let timeout = |id: &&str| {
            self.overrides(id)
                .rev()
                .find_map(|entry| entry.timeout.as_ref())
                .map_or(usual, |time| time.0)
        };
        RunSettings {
            ids: ids.iter().map(|id| id.to_string()).collect(),
            rules: self.by_folder.get(folder).unwrap_or(&self.everywhere).for_tests(ids),
            absent: ids
                .iter()
                .flat_map(|id| self.overrides(id))
                .flat_map(|entry| &entry.absent)
                .map(|name| name.0.clone())
                .collect(),
            services: Service::of_tests(&self.workspace.config, ids, &self.listed),
            timeout: ids.iter().map(timeout).max(),
            ..RunSettings::default()
        }
    }
}

/// Every field is named, so that a new one can't be left out of a result's key.
fn digest_of_known(entry: &Override) -> Digest {
    // The rest reach the key through a test's settings and its batch.
    let Override { known, tests: _, timeout: _, absent: _, sandbox: _ } = entry;
    Digest::of(&Vec::from_iter(known.iter().map(ToString::to_string)))
}

fn add_to(digest: &Cell<Digest>, bytes: &[u8]) {
    digest.set(Digest::of(&(digest.get(), bytes)));
}
