//! The command line.

use std::ffi::OsString;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use gate_config::{Glob, Level, Time};

const EXAMPLES: &str = "\
Examples:
  gate                          run every test, each in its own sandbox
  gate --race 'TestCreate*'     run some, with Go's race detector
  gate TestCreate/no_region     run one row of a table
  gate ./maker -- -short        run a folder's tests, with a flag of their own
  gate exec -- ./deploy.sh      see what a script would try to reach
  gate shell TestCreate         look around in the sandbox that a test gets

Exit codes: 0 green, 1 red, 2 bad usage or config, 3 no verdict on this machine, 4 no test \
    matched.";

/// Runs each test in its own sandbox, and names every call that tried to get out.
#[derive(Parser)]
#[command(name = "gate", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub filters: Filters,
    /// Check the operator's live state; the same as `gate records`
    #[arg(long)]
    pub records: bool,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Subcommand)]
pub enum Command {
    /// Build and run the tests (the default)
    Run(Filters),
    /// Print the ids of the tests that `run` would run
    List(Filters),
    /// Run one command in the sandbox; exits with its code, or 1 if it leaked
    Exec {
        #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
        argv: Vec<OsString>,
    },
    /// Open a shell in the sandbox that a test gets
    Shell {
        /// Its name or id
        test: Option<Glob>,
    },
    /// Start dlv, gdb or pdb on one test, in its sandbox
    Debug(Debug),
    /// Run the tests, and again on each save
    Watch(Filters),
    /// Prove the verdict on a poisoned tree and a hostile host
    Isolation(Isolation),
    /// Run a test-plan.yaml against a throwaway copy of a target
    Plan(Plan),
    /// Script and inspect fakes, from inside a test
    #[command(subcommand)]
    Fake(Fake),
    /// Check the operator's records, this machine and the gate's own state
    Records,
    /// Join the JSON reports of shards into one
    Merge {
        #[arg(required = true, value_name = "REPORT")]
        reports: Vec<PathBuf>,
    },
    /// Work with the OCI image that tests run on
    #[command(subcommand)]
    Image(Image),
    /// Run the tests once, and write a first gate.toml
    Init,
    /// Empty the gate's cache, apart from what running gates are using
    Clean,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// Print the JSON Schema of gate.toml or of a report
    Schema { of: Schema },
}

#[derive(Args)]
pub struct Debug {
    /// Its name or id
    pub test: Glob,
    /// Wait for an editor to attach on this port of 127.0.0.1; 0 takes a free one
    #[arg(long, value_name = "PORT")]
    pub listen: Option<u16>,
    /// Arguments for the test binary, or for pytest
    #[arg(last = true, value_name = "ARGS")]
    args: Vec<String>,
}

#[derive(Args)]
pub struct Isolation {
    #[command(flatten)]
    pub filters: Filters,
    /// Try only this poison; give it again for more
    #[arg(long = "poison", value_name = "NAME")]
    pub poisons: Vec<String>,
}

#[derive(Args)]
pub struct Plan {
    pub file: PathBuf,
    /// A substring or glob of a case's name
    #[arg(value_name = "FILTER")]
    pub filters: Vec<Glob>,
    /// What to run it against [default: the plan's own targets, or else this repository]
    #[arg(long, value_name = "DIR|MODULE@VERSION")]
    pub target: Option<String>,
    /// Print the cases, and what the gate can't check, and run nothing
    #[arg(long)]
    pub list: bool,
    /// Keep the workspace of a failed case, to look at
    #[arg(long)]
    pub keep: bool,
}

#[derive(clap::ValueEnum, Clone, Copy)]
pub enum Schema {
    Config,
    Report,
    Isolation,
    Records,
}

#[derive(Args, Default)]
pub struct Filters {
    /// A substring or glob of a test's id, a subtest, or a folder or file
    #[arg(value_name = "FILTER")]
    pub filters: Vec<Glob>,
    /// For the isolation proof, whose filters may start with a dash
    #[arg(long = "filter", hide = true)]
    more: Vec<Glob>,
    /// Arguments for the test binary, or for pytest
    #[arg(last = true, value_name = "ARGS")]
    args: Vec<String>,
}

impl Filters {
    /// Whether the command line has none of these.
    pub fn is_empty(&self) -> bool {
        self.filters.is_empty() && self.more.is_empty() && self.args.is_empty()
    }
}

impl Command {
    /// Moves what follows `--` to the flags, so that only filters are left.
    pub fn settle(&mut self, flags: &mut Flags) {
        let given = match self {
            Self::Run(given) | Self::List(given) => given,
            Self::Isolation(asked) => &mut asked.filters,
            Self::Debug(asked) => return flags.args.append(&mut asked.args),
            _ => return,
        };
        given.filters.append(&mut given.more);
        flags.args = std::mem::take(&mut given.args);
    }
}

#[derive(Subcommand)]
pub enum Image {
    /// Print the line for gate.toml that pins what a tag names now
    Pin {
        /// Like registry.example/org/ci:v1, or oci:PATH:TAG for a layout on disk
        #[arg(value_name = "REF")]
        name: String,
    },
}

#[derive(Subcommand, Clone, Copy)]
pub enum Fake {
    /// Read [[fake]] and [[http]] rules on standard input; they outrank the config's
    Add,
    /// Print this test's calls, one JSON object a line
    Calls,
    /// Drop the added rules and the calls so far; leaks stay
    Reset,
}

#[derive(Args)]
pub struct Flags {
    /// Act as if started in this folder
    #[arg(short = 'C', global = true, value_name = "DIR")]
    pub folder: Option<PathBuf>,
    /// Use this config in place of the project's gate.toml
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Run this many tests at once [default: one for each processor]
    #[arg(short, long, global = true, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// End a test after this long, like 90s [default: 10m]
    #[arg(long, global = true, value_name = "DURATION", value_parser = timeout)]
    pub timeout: Option<Duration>,
    /// Use exactly this level: full, confined or env
    #[arg(long, global = true)]
    pub level: Option<Level>,
    /// Test this commit in place of the working tree
    #[arg(long, global = true)]
    pub rev: Option<String>,
    /// Start the tests' random generators from this number
    #[arg(long, global = true, value_name = "N", default_value_t = 0)]
    pub seed: u32,
    /// Build Go tests with the race detector
    #[arg(long, global = true)]
    pub race: bool,
    /// Copy what passing tests changed in the tree, such as golden files, to the checkout
    #[arg(long, global = true, conflicts_with = "rev")]
    pub write_back: bool,
    /// Make findings and problems red, for `isolation` and `records`
    #[arg(long, global = true)]
    pub strict: bool,
    /// Run every test, even one whose stored result still holds
    #[arg(long, global = true)]
    pub no_cache: bool,
    /// Print a line for every test, every note, and a red test's calls to fakes
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// Print what tests print, as they run
    #[arg(long, global = true, alias = "nocapture")]
    pub no_capture: bool,
    /// What follows `--`; see [`Command::settle`].
    #[arg(skip)]
    pub args: Vec<String>,
    /// Log what the gate does and why, on standard error; so does GATE_LOG=debug
    #[arg(long, global = true)]
    pub debug: bool,

    /// Take each filter as a whole id
    #[arg(long, global = true, help_heading = "Selection")]
    pub exact: bool,
    /// Leave out what this filter selects; give it again for more
    #[arg(long = "skip", global = true, help_heading = "Selection", value_name = "FILTER")]
    pub skips: Vec<Glob>,
    /// For the isolation proof, which runs one stage at a time of a selection that it has checked
    #[arg(long, global = true, hide = true)]
    pub allow_unmatched: bool,
    /// Run only what was red when it last ran
    #[arg(long, global = true, help_heading = "Selection", conflicts_with = "exact")]
    pub failed: bool,
    /// Run only this stage
    #[arg(long, global = true, help_heading = "Selection", value_name = "NAME")]
    pub stage: Option<String>,
    /// Also run live stages, which reach the real network with real credentials
    #[arg(long, global = true, help_heading = "Selection")]
    pub live: bool,
    /// Run part K of N
    #[arg(long, global = true, help_heading = "Selection")]
    #[arg(value_name = "K/N", value_parser = shard)]
    pub shard: Option<(u32, u32)>,
    /// Balance shards by the times in this JSON report
    #[arg(
        long,
        global = true,
        help_heading = "Selection",
        value_name = "FILE",
        requires = "shard"
    )]
    pub times: Option<PathBuf>,

    /// Run each test this many times, and count its failures
    #[arg(long, global = true, help_heading = "Triage", value_name = "N")]
    #[arg(conflicts_with = "retries")]
    pub repeat: Option<NonZeroU32>,
    /// Start no more tests once one is red
    #[arg(long, global = true, help_heading = "Triage")]
    pub fail_fast: bool,
    /// Run each failure again alone, up to this many times; it stays red [default: 1]
    #[arg(long, global = true, help_heading = "Triage", value_name = "N")]
    pub retries: Option<u32>,
    /// Also try each failure at this commit, and its old test on the new code
    #[arg(long, global = true, help_heading = "Triage", value_name = "REV")]
    pub base: Option<String>,

    /// Write the report as JSON; - is standard output
    #[arg(long, global = true, help_heading = "Reports", value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write the report as JUnit XML
    #[arg(long, global = true, help_heading = "Reports", value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Write the report as one HTML page
    #[arg(long, global = true, help_heading = "Reports", value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write one Go coverage profile for the whole run
    #[arg(long, global = true, help_heading = "Reports", value_name = "FILE")]
    pub cover: Option<PathBuf>,
    /// Write fakes for the calls that were passed through, made live, or not answered
    #[arg(long, global = true, help_heading = "Reports", value_name = "FILE")]
    #[arg(conflicts_with_all = ["base", "retries"])]
    pub draft_fakes: Option<PathBuf>,
}

impl Flags {
    /// The start of a command that runs a test again: `gate`, and the flags that change how it
    /// runs.
    pub fn for_a_rerun(&self) -> Vec<String> {
        let shown = |path: &PathBuf| path.display().to_string();
        let valued = [
            ("-C", self.folder.as_ref().map(shown)),
            ("--config", self.config.as_ref().map(shown)),
            ("--rev", self.rev.clone()),
            ("--level", self.level.map(|level| level.as_str().into())),
            ("--timeout", self.timeout.map(|time| humantime::format_duration(time).to_string())),
            ("--seed", (self.seed != 0).then(|| self.seed.to_string())),
            ("--repeat", self.repeat.map(|times| times.to_string())),
        ];
        let given = valued.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?]));
        let mut words = vec!["gate".into()];
        words.extend(given.flatten().chain(self.race.then(|| "--race".into())));
        words
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    let Time(time) = text.parse()?;
    if time.is_zero() { Err("it must be more than zero".into()) } else { Ok(time) }
}

fn shard(text: &str) -> Result<(u32, u32), String> {
    const MOST: u32 = 10_000;
    let numbers = text
        .split_once('/')
        .and_then(|(index, of)| index.trim().parse().ok().zip(of.trim().parse().ok()));
    let valid = numbers.filter(|(index, of)| (1..=*of).contains(index) && *of <= MOST);
    valid.ok_or_else(|| format!("write it like 2/4, with K from 1 to N, and N at most {MOST}"))
}
