//! Runs steps, a command and probes in one sandbox, by way of `driver.sh`, and reads what it says.
//!
//! They share a sandbox because its private layer, and so the state to be checked, ends with it.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use anyhow::{Context as _, Result, bail};
use gate_plan::{Answer, Check, Observed, Step};
use gate_suite::{
    Command, Context, End, Execution, Executor, Mount, RunSettings, Stdio, TreeMode, paths,
    result_of,
};
use shlex::Quoter;

const DRIVER: &str = include_str!("driver.sh");
/// The script comes on standard input, where it has no size limit and `pkill -f` can't match it.
pub const SHELL: [&str; 4] = ["bash", "--norc", "-c", "eval \"$(cat)\""];

/// What one sandbox is to run, in this order.
#[derive(Clone, Copy, Default)]
pub struct Script<'a> {
    /// Set-up commands. The first that fails ends the script.
    pub steps: &'a [Step],
    /// The command under test, or nothing.
    pub command: &'a str,
    /// Those whose probes are run around the command.
    pub checks: &'a [Check],
}

/// What happened when a script ran.
pub struct Transcript<'a> {
    /// How the sandbox ended, and what it saw.
    pub execution: Execution,
    /// Each step, and what it printed.
    pub log: String,
    /// The step at which the script stopped. The command was then not run, and its code is the
    /// step's.
    pub stopped_at: Option<&'a Step>,
    /// The driver got to its end, so every probe was asked.
    pub finished: bool,
    /// What the checks are judged by.
    pub observed: Observed,
}

impl<'a> Script<'a> {
    /// Runs it by way of `shell`, which starts [`SHELL`]. With [`TreeMode::Direct`], HOME and
    /// exported variables last too.
    pub fn run(
        self,
        context: &mut Context,
        shell: &Command,
        settings: &RunSettings,
    ) -> Result<Transcript<'a>> {
        let mark = format!("{:016x}", RandomState::new().hash_one(0));
        let text = self.text(&mark, &context.sandbox.layout.mounts, settings.tree)?;
        let limit = context.sandbox.layout.limits.output;
        let (our_end, shell_end) =
            UnixStream::pair().context("make a socket for the plan's shell")?;
        let stdin = shell_end.try_clone()?.into();
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let (execution, received) = std::thread::scope(|scope| {
            let listener = scope.spawn(|| send_and_receive(&our_end, &text, limit));
            let execution = context.execute(
                shell,
                settings,
                Stdio { stdin: Some(stdin), stdout: &mut stdout, stderr: Some(&mut stderr) },
            );
            let closed = shell_end.shutdown(Shutdown::Both).or_else(unless_closed);
            (execution, closed.and(result_of(listener)))
        });
        let mut execution = execution?;
        // The workspace is there to be written to.
        execution.exit.traces.written.clear();
        let received = received.context("talk to the plan's shell")?;
        let [received, stdout, stderr] =
            [received, stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let messages = Messages::read(&received, &mark);
        // A service that never got ready kept it from starting.
        let is_red = execution.exit.end == End::TimedOut
            || execution.findings.broken.len() > execution.findings.short_of_calls;
        if !messages.has("started") && !is_red {
            bail!("test plans need bash, which did not start: {}", stderr.trim());
        }
        // What each placeholder stands for.
        let names = messages
            .0
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix("name.")?.into(), (*value).into())));
        let observed = Observed {
            command: Answer { code: messages.get("code").parse().unwrap_or(-1), stdout, stderr },
            inner_codes: messages
                .get("codes")
                .split_whitespace()
                .filter_map(|code| code.parse().ok())
                .collect(),
            is_malformed: messages.has("malformed"),
            before: messages.answers("before", self.probes(Check::looks_back)).collect(),
            after: messages.answers("after", self.probes(|_| true)).collect(),
            names: names.collect(),
        };
        let last_step =
            messages.get("step").parse().ok().and_then(|index: usize| self.steps.get(index));
        let stopped_at = if messages.has("ready") { None } else { last_step };
        let finished = messages.has("finished") && (messages.has("ready") || stopped_at.is_some());
        Ok(Transcript {
            execution,
            log: messages.get("log").into(),
            stopped_at,
            finished,
            observed,
        })
    }

    fn probes(self, wanted: fn(&Check) -> bool) -> BTreeSet<&'a str> {
        self.checks.iter().filter(|check| wanted(check)).filter_map(Check::probe).collect()
    }

    /// The driver, after the variables that tell it what to do.
    fn text(self, mark: &str, mounts: &[Mount], tree: TreeMode) -> Result<String> {
        let names = self.checks.iter().flat_map(Check::placeholders);
        // What the config shows in HOME is read-only, and is there in every sandbox anyway.
        let shown = mounts.iter().filter_map(|mount| mount.at.strip_prefix(paths::HOME).ok());
        let lasts = if tree == TreeMode::Direct { "1" } else { "" };
        let watches = if self.checks.iter().any(Check::watches_programs) { "1" } else { "" };
        Ok(format!(
            "gate_mark={mark} gate_lasts={lasts} gate_watches={watches} gate_command={}\n\
             gate_steps=({})\ngate_names=({})\ngate_before=({})\ngate_after=({})\n\
             gate_excluded=({})\n{DRIVER}",
            words([self.command])?,
            words(self.steps.iter().map(|step| &step.text))?,
            words(names.flat_map(|name| [name.to_owned(), name.to_uppercase()]))?,
            words(self.probes(Check::looks_back))?,
            words(self.probes(|_| true))?,
            words(shown.map(|path| format!("--exclude=./{}", path.display())))?,
        ))
    }
}

fn words(words: impl IntoIterator<Item = impl AsRef<str>>) -> Result<String> {
    let words: Vec<_> = words.into_iter().collect();
    Ok(Quoter::new().allow_nul(true).join(words.iter().map(AsRef::as_ref))?)
}

/// What the driver sent with `gate_say`: the last value of each key.
struct Messages<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Messages<'a> {
    fn read(received: &'a str, mark: &str) -> Self {
        Self(
            received
                .split(&format!("\0{mark} "))
                .filter_map(|entry| entry.split_once('\0'))
                .collect(),
        )
    }

    fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    fn get(&self, key: &str) -> &'a str {
        self.0.get(key).copied().unwrap_or_default()
    }

    /// Each of the probes that got as shell_end as an exit code.
    fn answers(
        &self,
        when: &str,
        probes: BTreeSet<&str>,
    ) -> impl Iterator<Item = (String, Answer)> {
        probes.into_iter().enumerate().filter_map(move |(index, probe)| {
            let part = |name: &str| self.get(&format!("{when}.{index}.{name}"));
            let answer = Answer {
                code: part("code").parse().ok()?,
                stdout: part("out").into(),
                stderr: part("err").into(),
            };
            Some((probe.into(), answer))
        })
    }
}

/// Past `limit` the socket is shut, which ends the driver before it has finished.
fn send_and_receive(mut socket: &UnixStream, script: &str, limit: u64) -> io::Result<Vec<u8>> {
    socket
        .write_all(script.as_bytes())
        .and_then(|()| socket.shutdown(Shutdown::Write))
        .or_else(unless_closed)?;
    let mut received = Vec::new();
    let read = socket.take(limit).read_to_end(&mut received);
    socket.shutdown(Shutdown::Both).or_else(unless_closed).and(read).map(|_| received)
}

/// A shell that went away early shows in what it did not say.
fn unless_closed(error: io::Error) -> io::Result<()> {
    if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::NotConnected) {
        Ok(())
    } else {
        Err(error)
    }
}
