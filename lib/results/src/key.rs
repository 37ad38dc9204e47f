//! All that is decided about a command before it starts.
//!
//! Each struct is taken apart with every field named, so a new field doesn't compile until it is
//! hashed here, or has its reason for being left out.

use std::hash::Hash;

use anyhow::{Result, bail, ensure};
use gate_config::{Config, Suite};
use gate_exec::{Command, Environment, RunSettings, SandboxConfig};
use gate_sandbox::{Access, Cover, Layout, Limits, Mount, Network, paths};
use gate_workspace::Workspace;

use crate::digest::Digest;

/// The holes whose contents are in a key or among the reads: a variable, an include, and Python's
/// packages of one user. A port of the host is open only to tests that have its service.
const OPEN_HOLES: [&str; 4] = ["env:", "tree:", "python:", "port:"];

/// One part of a key, and its name in the debug log.
type Condition = (&'static str, Digest);

/// Names a command, and the conditions under which its result holds.
#[derive(Clone)]
pub struct Key {
    pub(crate) shelf: Digest,
    pub(crate) name: Digest,
    /// For the debug log.
    pub(crate) label: String,
    conditions: Vec<Condition>,
}

impl Key {
    /// Adds a condition. `what` names it in the debug log, as in "its fakes".
    pub fn and(mut self, what: &'static str, value: &impl Hash) -> Self {
        self.conditions.push((what, Digest::of(value)));
        self
    }

    /// Adds a `[[suite]]` table, if the suite has one.
    pub fn and_table(self, table: Option<&Suite>) -> Self {
        self.and("its suite's settings", &table.map(of_table))
    }

    pub(crate) fn conditions(&self) -> Vec<Digest> {
        self.conditions.iter().map(|(_, digest)| *digest).collect()
    }

    /// Names the first of its conditions that is not as it was.
    pub(crate) fn change_from(&self, then: &[Digest]) -> Option<String> {
        if then.len() != self.conditions.len() {
            return Some("the gate changed".into());
        }
        let (what, _) = self.conditions.iter().zip(then).find(|(now, then)| now.1 != **then)?.0;
        Some(format!("{what} changed"))
    }
}

/// What the keys of one pool's commands share.
pub struct Common {
    level: &'static str,
    environment: Environment,
    conditions: [Condition; 6],
}

impl Common {
    /// `gate` is the hash of the gate's binary, since two builds can have one version number.
    pub fn new(workspace: &Workspace, sandbox: &SandboxConfig, gate: Digest) -> Result<Self> {
        let is_open = |hole: &&String| OPEN_HOLES.iter().any(|kind| hole.starts_with(kind));
        if let Some(hole) = sandbox.holes.iter().find(|hole| !is_open(hole)) {
            bail!("the gate can't see into the hole {hole}");
        }
        let conditions = [
            ("the gate", gate),
            ("the machine", of_machine()?),
            ("the seed", Digest::of(&sandbox.seed)),
            ("a toolchain's version", Digest::of(&sandbox.report(workspace).toolchains)),
            ("the sandbox's programs, folders or limits", of_layout(&sandbox.layout)?),
            ("the config", of_config(&workspace.config)),
        ];
        let environment = sandbox.environment.clone();
        Ok(Self { level: sandbox.level.as_str(), environment, conditions })
    }

    /// An error says why nothing can be kept for this command.
    pub fn key(&self, group: Digest, command: &Command, settings: &RunSettings) -> Result<Key> {
        // `env` and `path` are among its variables.
        let Command { argv, cwd, env: _, path: _, dumps_on_quit, writes_proc, times } = command;
        let RunSettings {
            ids,
            rules,
            services,
            absent,
            timeout,
            role,
            tree,
            terminal,
            forking,
            watch_moves,
            echo,
            traces_reads: _,
        } = settings;
        if echo.is_some() || *terminal {
            bail!("its output is wanted as it comes");
        } else if !services.is_empty() {
            bail!("it has a service, whose reads are not seen");
        } else if let Some((program, _)) = rules.passed_through().next() {
            bail!("its calls may go to the real {program}");
        }
        let modes = format!("{:?}", (role, tree, forking, watch_moves));
        let key = Key {
            shelf: Digest::of(&(self.level, group)),
            name: Digest::of(ids),
            label: ids.first().cloned().unwrap_or_else(|| "the listing".into()),
            conditions: self.conditions.into(),
        };
        Ok(key
            .and("its variables", &self.environment.of(command))
            .and("its command line", &(argv, cwd, dumps_on_quit, writes_proc, times, modes))
            .and("its timeout or its absent programs", &(timeout, absent))
            .and("the choice of its fakes", rules))
    }
}

/// What a command can learn from the kernel, with no file that the tracer follows.
fn of_machine() -> Result<Digest> {
    let kernel = nix::sys::utsname::uname()?;
    let processors = std::thread::available_parallelism().ok();
    let user = nix::unistd::geteuid().as_raw();
    #[cfg(target_os = "linux")]
    let user = (user, gate_sandbox::landlock_abi());
    Ok(Digest::of(&(kernel.release(), kernel.machine(), processors, user)))
}

fn of_layout(layout: &Layout) -> Result<Digest> {
    let Layout {
        // What a command reads of these is traced.
        tree: _,
        // A condition of its own.
        gate: _,
        // No command finds anything there.
        scratch: _,
        // Each run makes up a new authority.
        trusted: _,
        mounts,
        links,
        masks,
        covers,
        programs,
        only_programs,
        home_files,
        network,
        keeps_changes,
        limits: Limits { scratch, output, processes },
    } = layout;
    ensure!(!keeps_changes, "what tests write is wanted");
    let Network::Private { web } = network else { bail!("tests have the real network") };
    // Where a mount's files come from differs between checkouts, and what they hold is traced.
    let mounts = mounts
        .iter()
        .map(|Mount { host: _, at, access }| (at, std::mem::discriminant::<Access>(access)));
    // The rest, such as the checkout, are out of sight anyway.
    let masks = masks.iter().filter(|mask| paths::is_system(mask));
    let covers = covers.iter().map(|Cover { path, text }| (path, text));
    Ok(Digest::of(&(
        (Vec::from_iter(mounts), links, Vec::from_iter(masks), Vec::from_iter(covers)),
        (format!("{programs:?}"), only_programs, home_files),
        (web, scratch, output, processes),
    )))
}

fn of_config(config: &Config) -> Digest {
    let Config {
        deny,
        image,
        // These shape the layout, the variables or the level.
        level: _,
        tools: _,
        absent: _,
        system_tools: _,
        env: _,
        aws: _,
        tripwires: _,
        tree: _,
        limits: _,
        // The runner adds the parts of these that apply to a test.
        timeout: _,
        suite: _,
        overrides: _,
        fake: _,
        http: _,
        network: _,
        service: _,
        // These decide which tests run, and are checked in every run.
        exclude: _,
        versions: _,
        stage: _,
        // These are for other commands, and for plans.
        poison: _,
        record: _,
        state: _,
        source: _,
    } = config;
    Digest::of(&format!("{deny:?} {image:?}"))
}

fn of_table(table: &Suite) -> Digest {
    let Suite {
        // These decide which tests there are, and when they run.
        name: _,
        stage: _,
        sandbox: _,
        files: _,
        kind,
        path,
        run,
        tags,
        labels,
        features,
        all_features,
        no_default_features,
        args,
        fork,
        target,
        asked,
    } = table;
    let tags = Vec::from_iter(tags.iter().map(|tag| &tag.0));
    Digest::of(&(
        (&**kind, &path.0, run, tags, labels, args, fork, target, asked.is_some()),
        (features, all_features, no_default_features),
    ))
}
