//! Says what a level lacks, and how this machine can get a better one.

use std::path::Path;

use gate_config::Level;

/// A level that could not be had, and why.
pub type Refusal = (Level, String);

/// One line on what this level leaves open, and how to get a better one. None at `full`.
pub fn lacks(level: Level, refusals: &[Refusal]) -> Option<String> {
    let open = match level {
        Level::Full => return None,
        Level::Confined if cfg!(target_os = "macos") => {
            "the host's loopback can be reached, only tripwire calls are named, and there is no \
             private /tmp"
        }
        Level::Confined => {
            "ports, /dev/shm and the process list are shared with the host, hidden files can be \
             seen to exist, and there is no private /tmp"
        }
        Level::Env => {
            "nothing keeps a test from the network, your files, your processes or a real CLI \
             called by its path"
        }
    };
    let root = match nix::unistd::geteuid().is_root() {
        true if cfg!(target_os = "linux") => "; tests run as uid 0, with no capabilities",
        true => "; tests run as root",
        false => "",
    };
    let fix = match refusals.last() {
        Some((better, why)) => {
            format!(
                "{} was refused ({why}): {}",
                better.as_str(),
                fix(*better, why, &Machine::read())
            )
        }
        None => "It was asked for with --level".into(),
    };
    Some(format!("{open}{root}. {fix}"))
}

/// The error for when every level that was tried is refused.
pub fn unavailable(refusals: &[Refusal], was_asked: bool) -> String {
    let machine = Machine::read();
    let refused = |(level, why): &Refusal| {
        format!(
            "this machine refuses the {} sandbox: {why}\nTo get it: {}.",
            level.as_str(),
            fix(*level, why, &machine)
        )
    };
    let lower = match refusals.last() {
        Some((Level::Full, _)) if was_asked => {
            Some("Without --level, the gate takes the best level that it can get.")
        }
        Some((Level::Full, _)) => Some("Or accept less, with level = \"confined\" in gate.toml."),
        Some((Level::Confined, _)) => {
            Some("Or pass --level env, which keeps no test from your files or the network.")
        }
        _ => None,
    };
    refusals.iter().map(refused).chain(lower.map(String::from)).collect::<Vec<_>>().join("\n")
}

/// The error for a config with `image`, on a machine that refuses `full` for this reason.
pub fn refused_for_an_image(why: &str) -> String {
    let fix = fix(Level::Full, why, &Machine::read());
    format!(
        "`image` needs level full, and this machine refuses it: {why}\nTo get it: {fix}.\n\
         Or start the gate in a container of that image, with a config that has no `image`."
    )
}

/// What is known to stand in the way.
#[derive(Default)]
struct Machine {
    is_mac: bool,
    in_container: bool,
    apparmor_restricts: bool,
    clone_is_off: bool,
    has_no_namespaces: bool,
    tracing_is_off: bool,
    has_landlock: bool,
}

impl Machine {
    fn read() -> Self {
        let settings = |name| {
            std::fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().parse::<u64>().ok()
        };
        Self {
            is_mac: cfg!(target_os = "macos"),
            in_container: ["/.dockerenv", "/run/.containerenv"]
                .iter()
                .any(|mark| Path::new(mark).exists()),
            apparmor_restricts: settings("kernel/apparmor_restrict_unprivileged_userns") == Some(1),
            clone_is_off: settings("kernel/unprivileged_userns_clone") == Some(0),
            has_no_namespaces: settings("user/max_user_namespaces") == Some(0),
            tracing_is_off: settings("kernel/yama/ptrace_scope") > Some(1),
            #[cfg(target_os = "linux")]
            has_landlock: gate_sandbox::landlock_abi() >= 2,
            #[cfg(not(target_os = "linux"))]
            has_landlock: false,
        }
    }
}

fn fix(level: Level, why: &str, machine: &Machine) -> &'static str {
    match (level, machine) {
        (Level::Full, Machine { is_mac: true, .. }) => {
            "run the gate on Linux; docs/machines.md has a recipe for a virtual machine"
        }
        // The probe got that far, so the namespaces work.
        (Level::Full, _) if why.contains("the tree's overlay") => "use Linux 6.6 or later",
        (Level::Full, Machine { has_no_namespaces: true, .. }) => {
            "run `sudo sysctl user.max_user_namespaces=15000`"
        }
        (Level::Full, Machine { in_container: true, .. }) => {
            "start the container with `--privileged`"
        }
        (Level::Full, Machine { apparmor_restricts: true, .. }) => {
            "run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, or give the gate \
             an AppArmor profile with `userns,`"
        }
        (Level::Full, Machine { clone_is_off: true, .. }) => {
            "run `sudo sysctl kernel.unprivileged_userns_clone=1`"
        }
        (Level::Full, _) => {
            "run the gate outside any other sandbox, or in a container started with `--privileged`"
        }
        (Level::Confined, Machine { is_mac: true, .. }) => "run the gate outside any other sandbox",
        (Level::Confined, Machine { has_landlock: false, .. }) => {
            "use Linux 5.19 or later with `landlock` in its `lsm=` list, and a container runtime \
             that allows it"
        }
        (Level::Confined, Machine { tracing_is_off: true, .. }) => {
            "run `sudo sysctl kernel.yama.ptrace_scope=1`"
        }
        (Level::Confined, _) => {
            "run the gate outside any other sandbox, with its cache where programs may run"
        }
        (Level::Env, _) => "give the gate a cache and a temp folder that it can write",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fix_is_the_one_for_this_machine() {
        let ubuntu =
            || Machine { apparmor_restricts: true, has_landlock: true, ..Machine::default() };
        let table = [
            (Level::Full, ubuntu(), "apparmor_restrict_unprivileged_userns=0"),
            // A container sees its host's setting, and can't change it.
            (Level::Full, Machine { in_container: true, ..ubuntu() }, "start the container"),
            (
                Level::Full,
                Machine { clone_is_off: true, ..Machine::default() },
                "unprivileged_userns_clone=1",
            ),
            (Level::Full, Machine { is_mac: true, ..Machine::default() }, "on Linux"),
            (Level::Confined, Machine::default(), "Linux 5.19"),
            (Level::Confined, Machine { tracing_is_off: true, ..ubuntu() }, "ptrace_scope=1"),
        ];
        for (level, machine, words) in table {
            assert!(fix(level, "", &machine).contains(words), "{words}");
        }
    }
}
