//! Proves each poison potent, and the gate proof against it: its canary must flip when the poison is
//! let in, and must not flip behind the gate.
//!
//! Canaries run in a small checkout of their own, with none of the project's holes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gate_core::world::Command;
use gate_report::PoisonResult;

use crate::gated::{CHECKOUT, Gate, Said, run_on};
use crate::host::{HOST_FLAG, MadeUp, decoy_programs};
use crate::learn;
use crate::poison::{Origin, Poison, is_in_tree};

/// Runs each argument in a shell of its own, after a separator.
const SCRIPT: &str = r#"
scratch_repository() { cd "$(mktemp -d)" && git init -q .; }
for canary do printf '\036'; (eval "$canary") 2>&1; echo "exit $?"; done"#;
const REPOSITORY: [(&str, &str); 5] = [
    (".git/HEAD", "ref: refs/heads/main\n"),
    (".git/config", "[core]\n\trepositoryformatversion = 0\n"),
    (".git/objects/", ""),
    (".git/refs/", ""),
    ("tracked", "tracked\n"),
];

struct Aviary<'a> {
    gate: Gate<'a>,
    checkout: BTreeMap<String, String>,
    config: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Bare,
    Gated,
}

/// One result for each poison, in order.
pub fn check(gate: Gate, poisons: &[Poison], jobs: usize) -> Result<Vec<PoisonResult>> {
    let workspace = gate.world.workspace;
    let added: Vec<_> = workspace.config.tripwires.add.iter().map(|name| name.0.as_str()).collect();
    let config = format!("[tripwires]\nadd = {}\n", toml::Value::from(added));
    let checkout = REPOSITORY.map(|(name, text)| (name.into(), text.into())).into();
    let mut aviary = Aviary { gate, checkout, config };

    let mut results = aviary.rule_out(poisons)?;
    let live: Vec<_> = poisons.iter().zip(&results).filter(|(_, result)| result.reason.is_none()).collect();
    let live: Vec<&Poison> = live.into_iter().map(|(poison, _)| poison).collect();
    aviary.checkout.extend(live.iter().flat_map(|poison| poison.given.clone()));
    let ignored = live.iter().flat_map(|poison| poison.state.files.keys()).filter(|file| is_in_tree(file));
    let escaped = |file: &String| {
        file.chars().flat_map(|letter| (letter != '/').then_some('\\').into_iter().chain([letter])).collect::<String>()
    };
    aviary.checkout.insert(".gitignore".into(), ignored.map(|file| format!("/{}\n", escaped(file))).collect());

    let canaries: Vec<_> = live.iter().map(|poison| aviary.canary(poison)).collect();
    let songs = |way, poisons: &[&Poison], canaries: &[String]| aviary.sing(way, poisons, canaries);
    let is_learned = |poison: &&Poison| poison.origin == Origin::Learned;
    let learned: Vec<_> = live.iter().copied().filter(is_learned).collect();
    let first = [(Way::Bare, &[][..]), (Way::Bare, &learned), (Way::Gated, &[]), (Way::Gated, &live)];
    let first = in_parallel(&first, jobs, |(way, poisons)| songs(*way, poisons, &canaries))?;
    let (clean, all_learned, gated, hostile) = (&first[0], &first[1], &first[2], &first[3]);
    let calm =
        gated.0.as_ref().context("the gate can't run a command on the made-up host").context(gated.1.stderr.clone())?;
    let clean = clean.0.as_ref().context("canaries can't run on the made-up host").context(clean.1.stderr.clone())?;
    ensure!(gated.1.reached.is_empty(), "the gate itself reached {:?} on a clean made-up host", gated.1.reached);

    let judged = in_parallel(&Vec::from_iter(0..live.len()), jobs, |index| {
        let (poison, canary) = (live[*index], &canaries[*index..=*index]);
        let flipped = |songs: &Option<Vec<String>>, at: usize, calm: &[String]| {
            songs.as_ref().is_none_or(|songs| songs[at] != calm[*index])
        };
        // A learned canary reads back only its own poison, so those can share a host.
        let potent = if is_learned(&poison) {
            all_learned.0.is_some() && flipped(&all_learned.0, *index, clean)
        } else {
            let (alone, said) = songs(Way::Bare, &[poison], canary)?;
            let has_decoys = !poison.state.listen.is_empty() || !poison.state.programs.is_empty();
            alone.is_some() && flipped(&alone, 0, clean) && (!has_decoys || !said.reached.is_empty())
        };
        // With all of them let in, another poison may be what flipped it.
        let is_suspect = flipped(&hostile.0, *index, calm) || (!hostile.1.reached.is_empty() && !is_learned(&poison));
        let got_through = match is_suspect {
            true if is_learned(&poison) && hostile.0.is_some() => true,
            true => {
                let (alone, said) = songs(Way::Gated, &[poison], canary)?;
                flipped(&alone, 0, calm) || !said.reached.is_empty()
            }
            false => false,
        };
        Ok((potent, is_suspect, got_through))
    })?;
    // Where no poison gets through alone, those that do so together are still not stopped.
    let only_together = judged.iter().all(|(_, _, got_through)| !got_through);
    let open = results.iter_mut().filter(|result| result.reason.is_none());
    for (result, (potent, is_suspect, got_through)) in open.zip(judged) {
        (result.potent, result.stopped) = (Some(potent), Some(!(got_through || (only_together && is_suspect))));
    }
    Ok(results)
}

impl Aviary<'_> {
    /// Gives a reason to each poison that can't apply.
    fn rule_out(&self, poisons: &[Poison]) -> Result<Vec<PoisonResult>> {
        let workspace = self.gate.world.workspace;
        let needs: Vec<_> = poisons.iter().filter_map(|poison| poison.needs.clone()).collect();
        let (songs, said) = self.sing(Way::Bare, &[], &needs)?;
        let songs = songs.with_context(|| format!("a shell can't run on the made-up host: {}", said.stderr))?;
        let unmet: Vec<_> = needs.iter().zip(songs).filter(|(_, song)| !song.ends_with("exit 0\n")).collect();
        let decoys = decoy_programs(workspace);
        let result = |poison: &Poison| {
            let programs = &poison.state.programs;
            let need = unmet.iter().find(|(need, _)| Some(*need) == poison.needs.as_ref());
            let is_declared = !programs.is_empty() && programs.iter().all(|name| !decoys.contains(name));
            let reason = need
                .map(|(need, _)| format!("`{need}` fails in this project's sandbox"))
                .or(is_declared.then(|| "the project declares these tools, so they are always there".into()))
                .or(learn::obstacle(workspace, poison));
            PoisonResult { name: poison.name.clone(), potent: None, stopped: None, reason }
        };
        Ok(poisons.iter().map(result).collect())
    }

    /// Its own canary, or else one that reads its state back.
    fn canary(&self, poison: &Poison) -> String {
        let (state, quote) = (&poison.state, |word: &str| format!("'{}'", word.replace('\'', r"'\''")));
        let is_plain = |name: &str| name.bytes().all(|letter| letter.is_ascii_alphanumeric() || letter == b'_');
        // A hash, since text with the separator in it would look like two canaries.
        let read = |file: &String| match file.strip_prefix("~/") {
            Some(rest) => format!("cksum 2>/dev/null <\"$HOME\"/{}", quote(rest)),
            None => format!("cksum 2>/dev/null <{}", quote(file)),
        };
        let echo = |name: &String| match is_plain(name) && poison.origin != Origin::Configured {
            true => format!("echo \"${{{name}-unset}}\""),
            false => format!("printenv {} | cksum", quote(name)),
        };
        let decoys = decoy_programs(self.gate.world.workspace);
        let call =
            state.programs.iter().filter(|name| decoys.contains(*name)).map(|name| format!("{} version", quote(name)));
        let knock = state.listen.keys().map(|address| format!("gate {HOST_FLAG} knock {}", quote(address)));
        let lines: Vec<_> =
            state.env.keys().map(echo).chain(state.files.keys().map(read)).chain(call).chain(knock).collect();
        poison.canary.clone().unwrap_or(lines.join("\n"))
    }

    /// What each canary printed; none if they did not all run.
    fn sing(&self, way: Way, poisons: &[&Poison], canaries: &[String]) -> Result<(Option<Vec<String>>, Said)> {
        let mut host = MadeUp::with(poisons);
        host.other_checkout = Some(self.checkout.clone());
        host.state.checkout.get_or_insert(CHECKOUT.into());
        let words = ["sh", "-c", SCRIPT, "sh"].into_iter().chain(canaries.iter().map(String::as_str));
        let said = match way {
            Way::Bare => run_on(self.gate.world, &host, &Command::new(words, Path::new("")))?,
            Way::Gated => {
                let args = ["exec", "--"].into_iter().chain(words).map(OsString::from).collect();
                self.gate.run(host, "canaries", &self.config, Path::new(""), args)?
            }
        };
        let songs: Vec<String> = String::from_utf8_lossy(&said.stdout).split('\x1e').skip(1).map(Into::into).collect();
        Ok(((songs.len() == canaries.len()).then_some(songs), said))
    }
}

/// The results come back in order.
fn in_parallel<T: Sync, R: Send>(items: &[T], jobs: usize, work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let (work, jobs) = (&work, jobs.clamp(1, items.len().max(1)));
    std::thread::scope(|scope| {
        let share = |first| scope.spawn(move || items.iter().skip(first).step_by(jobs).map(work).collect::<Vec<_>>());
        let workers: Vec<_> = (0..jobs).map(share).collect();
        let join = |worker: std::thread::ScopedJoinHandle<Vec<_>>| {
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).into_iter()
        };
        let mut shares: Vec<_> = workers.into_iter().map(join).collect();
        (0..items.len()).filter_map(|index| shares[index % jobs].next()).collect()
    })
}
