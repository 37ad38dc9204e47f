//! The files in which the kernel tells of its processors and its clock.

use std::path::Path;
use std::{fs, io};

use crate::request::Request;

const CPU_LISTS: [&str; 3] = [
    "/sys/devices/system/cpu/online",
    "/sys/devices/system/cpu/possible",
    "/sys/devices/system/cpu/present",
];

/// What the command gets in place of `path`, if that differs on the requested machine.
pub fn replacement(path: &Path, request: &Request) -> io::Result<Option<String>> {
    let is = |known: &str| path == Path::new(known);
    // The tracer is on the command's one processor too.
    let cpu = nix::sched::sched_getcpu;
    let text = if request.one_cpu && CPU_LISTS.into_iter().any(is) {
        format!("{}\n", cpu()?)
    } else if request.one_cpu && is("/proc/cpuinfo") {
        fs::read_to_string(path)?.split_inclusive("\n\n").take(1).collect()
    } else if (request.one_cpu || request.clock_ahead > 0) && is("/proc/stat") {
        let only = request.one_cpu.then(cpu).transpose()?;
        let real = fs::read_to_string(path)?;
        real.lines().filter_map(|line| stat_line(line, only, request.clock_ahead)).collect()
    } else {
        return Ok(None);
    };
    Ok(Some(text))
}

/// Programs work out when a process started from the time of the boot.
fn stat_line(line: &str, only: Option<usize>, ahead: u32) -> Option<String> {
    let number_after = |prefix| line.strip_prefix(prefix)?.split(' ').next()?.parse::<usize>().ok();
    if let Some(boot) = number_after("btime ") {
        return Some(format!("btime {}\n", boot + ahead as usize));
    }
    let is_hidden = number_after("cpu").zip(only).is_some_and(|(cpu, only)| cpu != only);
    (!is_hidden).then(|| format!("{line}\n"))
}
