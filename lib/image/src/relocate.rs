//! Makes the gate's binary run where the machine's C library is not.
//!
//! A released one is static, and needs nothing. Any other is copied, and pointed at its own loader
//! and libraries. They are not the image's, which may be older, musl, or absent.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use elf::ElfStream;
use elf::abi::DT_SONAME;
use elf::endian::AnyEndian;
use gate_sandbox::paths::LIBRARIES;
use gate_sandbox::{files, mounts};
use procfs::process::{MMapPath, Process};

/// The search path that `gate/build.rs` links in. It is as long as [`LIBRARIES`].
const PLACEHOLDER: &[u8] = b"/gate/---";
const LOADER: &str = "ld.so";

type Elf = ElfStream<AnyEndian, fs::File>;

/// The files that this process was loaded from.
pub struct Loaded {
    binary: PathBuf,
    /// By the name that programs ask for.
    libraries: Vec<(String, PathBuf)>,
}

impl Loaded {
    /// Call it before leaving the mount namespace, after which the kernel may not know their paths.
    pub fn find() -> Result<Self> {
        let starts = Process::myself()?.maps()?.into_iter().filter(|mapped| mapped.offset == 0);
        let libraries = starts.filter_map(|mapped| match mapped.pathname {
            MMapPath::Path(file) => Some((library_name(&file)?, file)),
            _ => None,
        });
        Ok(Self { binary: std::env::current_exe()?, libraries: libraries.collect() })
    }
}

/// Puts the binary at `place`, and what it loads in the folder `libraries`.
pub fn show_gate(loaded: &Loaded, place: &Path, libraries: &Path) -> Result<()> {
    let own = &loaded.binary;
    let mut elf = Elf::open_stream(fs::File::open(own)?)?;
    let Some(loader) = section(&mut elf, ".interp")? else {
        return mounts::show_read_only(own, place);
    };
    let mut bytes = fs::read(own)?;
    let texts = section(&mut elf, ".dynstr")?.context("it has no dynamic section")?;
    let texts = &mut bytes[texts];
    let is_it = |text: &[u8]| text == PLACEHOLDER || text == LIBRARIES.as_bytes();
    let at = texts.windows(PLACEHOLDER.len()).position(is_it);
    let at = at.context("it was linked with no search path; use a released binary")?;
    texts[at..][..LIBRARIES.len()].copy_from_slice(LIBRARIES.as_bytes());

    let loader = &mut bytes[loader];
    let before = String::from_utf8_lossy(loader).trim_end_matches('\0').to_owned();
    mounts::show_read_only(before.as_ref(), &libraries.join(LOADER))?;
    let after = format!("{LIBRARIES}/{LOADER}");
    loader.fill(0);
    let room = loader.split_last_mut().and_then(|(_, room)| room.get_mut(..after.len()));
    room.context("its loader's path is too short")?.copy_from_slice(after.as_bytes());
    files::write(place, bytes)?;
    fs::set_permissions(place, fs::Permissions::from_mode(0o755))?;

    let mut shown = loaded.libraries.iter();
    shown.try_for_each(|(name, file)| mounts::show_read_only(file, &libraries.join(name)))
}

fn section(elf: &mut Elf, name: &str) -> Result<Option<Range<usize>>> {
    let header = elf.section_header_by_name(name)?;
    Ok(header.map(|it| it.sh_offset as usize..(it.sh_offset + it.sh_size) as usize))
}

/// The name by which programs ask for it. None if it is no library.
fn library_name(file: &Path) -> Option<String> {
    let mut elf = Elf::open_stream(fs::File::open(file).ok()?).ok()?;
    let name = elf.dynamic().ok()??.iter().find(|entry| entry.d_tag == DT_SONAME)?.d_val();
    let texts = *elf.section_header_by_name(".dynstr").ok()??;
    Some(elf.section_data_as_strtab(&texts).ok()?.get(name as usize).ok()?.into())
}
