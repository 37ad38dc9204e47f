//! The Landlock rules: the system's folders, a few files in `/etc`, and what the command may reach.

use std::fs;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope,
};

use crate::files::{self, PathContext};
use crate::layout::{Layout, Network};
use crate::locales;
use crate::lower::guard::{AllowedPaths, real_programs};
use crate::paths::{NOT_SYSTEM, SYSTEM_ROOTS};

/// What the system's programs need in order to start. With no `resolv.conf` or `nsswitch.conf` to
/// read, resolvers ask port 53 of loopback, with no search list.
const IN_ETC: [&str; 28] = [
    "alternatives",
    "apache2/mime.types",
    "bash.bashrc",
    "crypto-policies",
    "debian_version",
    "fonts",
    "group",
    "host.conf",
    "hosts",
    "httpd/conf/mime.types",
    "inputrc",
    "ld.so.cache",
    "locale.alias",
    "localtime",
    "magic",
    "mime.types",
    "os-release",
    "passwd",
    "perl",
    "pki/ca-trust/extracted",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "services",
    "shells",
    "ssl/certs",
    "ssl/openssl.cnf",
    "terminfo",
];
/// Names that carry a version.
const IN_ETC_BY_PREFIX: [&str; 3] = ["java-", "ld-musl-", "python3"];
const FOR_THE_HOSTS_NETWORK: [&str; 2] = ["/etc/resolv.conf", "/etc/gai.conf"];
/// Landlock itself closes the private parts of other processes' folders.
const KERNEL: [&str; 2] = ["/proc", "/sys"];
const DEVICES: [&str; 8] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
];
/// Shared with the host, because POSIX semaphores can be nowhere else.
pub const SHARED_MEMORY: &str = "/dev/shm";

struct Rules {
    abi: ABI,
    ruleset: RulesetCreated,
}

/// Makes the rules, without enforcing them yet.
pub fn build(abi: i32, layout: &Layout, allowed: &AllowedPaths) -> Result<RulesetCreated> {
    let abi = ABI::from(abi).min(ABI::V9);
    let all = AccessFs::from_all(abi);
    let read = AccessFs::from_read(abi);
    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(all)?;
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let mut rules = Rules { abi, ruleset: ruleset.create()? };

    let real_programs = real_programs(layout);
    let hidden: Vec<_> = real_programs
        .iter()
        .chain(&layout.masks)
        .cloned()
        .chain(NOT_SYSTEM.map(Into::into))
        .chain(locales::others()?)
        .collect();
    for root in SYSTEM_ROOTS.iter().map(Path::new).filter(|root| !root.is_symlink()) {
        rules.allow_around(root, read, &hidden)?;
    }
    let mut system = files::in_etc(&IN_ETC, &IN_ETC_BY_PREFIX)?;
    system.extend(KERNEL.map(PathBuf::from));
    if layout.network == Network::Host {
        system.extend(FOR_THE_HOSTS_NETWORK.map(PathBuf::from));
    }
    system.iter().try_for_each(|path| rules.allow(path, read))?;
    if allowed.writes_proc {
        rules.allow(Path::new("/proc"), AccessFs::WriteFile.into())?;
    }
    DEVICES
        .iter()
        .try_for_each(|device| rules.allow(Path::new(device), AccessFs::from_file(abi)))?;

    let shown = (read | AccessFs::ResolveUnix) & all;
    allowed.readable.iter().try_for_each(|path| rules.allow_around(path, shown, &real_programs))?;
    allowed.writable.iter().try_for_each(|path| rules.allow(path, all))?;
    // With no listing, a command finds there only what it can name.
    rules.allow(Path::new(SHARED_MEMORY), all & !AccessFs::ReadDir)?;
    Ok(rules.ruleset)
}

/// Rules that close no file. A process that enters them can't trace those outside, or from ABI 6
/// signal them.
pub fn for_copies(abi: i32) -> Result<Option<OwnedFd>> {
    let abi = ABI::from(abi).min(ABI::V9);
    // Any rules that don't allow it forbid moving a file to another folder.
    let moves = BitFlags::from(AccessFs::Refer);
    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(moves)?;
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::Signal)?;
    }
    let mut rules = Rules { abi, ruleset: ruleset.create()? };
    rules.allow(Path::new("/"), moves)?;
    Ok(rules.ruleset.into())
}

/// Restricts this process and all that it starts. Fails unless every rule holds.
pub fn enforce(ruleset: &RulesetCreated) -> Result<()> {
    let status = ruleset.try_clone()?.restrict_self().context("enforce the Landlock rules")?;
    ensure!(
        status.ruleset == RulesetStatus::FullyEnforced,
        "Landlock enforced only some of the rules"
    );
    Ok(())
}

impl Rules {
    /// What isn't there, or is closed to the operator too, needs no rule.
    fn allow(&mut self, path: &Path, access: BitFlags<AccessFs>) -> Result<()> {
        let access = match fs::metadata(path) {
            Ok(file) if file.is_dir() => access,
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
            {
                return Ok(());
            }
            _ => access & AccessFs::from_file(self.abi),
        };
        let added = (&mut self.ruleset).add_rule(PathBeneath::new(PathFd::new(path)?, access));
        added.map(drop).path_context("allow", path)
    }

    /// A rule can only allow, so a folder with something hidden in it is allowed entry by entry.
    fn allow_around(
        &mut self,
        path: &Path,
        access: BitFlags<AccessFs>,
        hidden: &[PathBuf],
    ) -> Result<()> {
        let inside: Vec<_> =
            hidden.iter().filter(|hidden| hidden.starts_with(path)).cloned().collect();
        if inside.is_empty() {
            return self.allow(path, access);
        } else if inside.iter().any(|hidden| hidden == path) {
            return Ok(());
        }
        self.allow(path, AccessFs::ReadDir.into())?;
        for entry in fs::read_dir(path).path_context("list", path)? {
            let entry = entry?;
            if !entry.file_type()?.is_symlink() {
                self.allow_around(&entry.path(), access, &inside)?;
            }
        }
        Ok(())
    }
}
