//! Where an image's blobs come from: a registry, or a layout on disk. No blob leaves here unchecked.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gate_config::Image;
use gate_workspace::host::Host;
use gate_workspace::usage;
use oci_spec::distribution::Reference;
use oci_spec::image::{ANNOTATION_REF_NAME, Arch, Descriptor, ImageIndex, ImageManifest, Os};
use ring::digest::{Context as Hasher, SHA256};

use crate::http::{Passing, with_retries};
use crate::registry::Registry;

/// Starts the name of a layout on disk.
const LAYOUT: &str = "oci:";
/// Of an index, a manifest or a config.
const LONGEST_DOCUMENT: u64 = 4 << 20;
/// An index may name further indexes.
const DEEPEST_INDEX: usize = 4;

/// Told how many more bytes were read.
pub type Progress<'a> = &'a dyn Fn(u64);

/// One repository, or one layout.
pub enum Source {
    Registry(Box<Registry>),
    Layout(PathBuf),
}

/// Turns a name with a tag into one with its digest. A relative layout is looked for in `folder`.
pub fn pin(host: &Host, folder: &Path, name: &str) -> Result<Image> {
    if name.contains('@') {
        let image: Image = name.parse().map_err(usage)?;
        Source::new(host, folder, &image.name)?.manifest(&image.digest)?;
        return Ok(image);
    }
    let (mut source, tag) = Source::with_tag(host, folder, name)?;
    let digest = match &mut source {
        Source::Layout(layout) => tagged(layout, tag.as_deref())?,
        Source::Registry(registry) => with_retries(|| {
            let reader = registry.manifest(tag.as_deref().unwrap_or("latest"))?;
            copy(reader, &mut std::io::sink(), LONGEST_DOCUMENT, &|_| {})
        })?,
    };
    source.manifest(&digest)?;
    Ok(Image { name: name.into(), digest })
}

impl Source {
    /// `name` has no digest. A tag in it is only for the reader.
    pub fn new(host: &Host, folder: &Path, name: &str) -> Result<Self> {
        Ok(Self::with_tag(host, folder, name)?.0)
    }

    fn with_tag(host: &Host, folder: &Path, name: &str) -> Result<(Self, Option<String>)> {
        let Some(place) = name.strip_prefix(LAYOUT) else {
            let reference: Reference = name.parse().map_err(|error| {
                usage(format!("{name:?} is no image's name ({error}); write REGISTRY/NAME:TAG"))
            })?;
            let registry = Box::new(Registry::new(host, &reference)?);
            return Ok((Self::Registry(registry), reference.tag().map(String::from)));
        };
        let (path, tag) = place.split_once(':').map_or((place, None), |it| (it.0, Some(it.1)));
        let layout = host.expand(path, folder);
        ensure!(
            layout.join("oci-layout").is_file(),
            "{} is no OCI layout: it has no file `oci-layout`",
            layout.display()
        );
        Ok((Self::Layout(layout), tag.map(String::from)))
    }

    /// The manifest for this machine that a digest names or leads to, with its own digest.
    pub fn manifest(&mut self, digest: &str) -> Result<(ImageManifest, String)> {
        let mut digest = digest.to_owned();
        for _ in 0..=DEEPEST_INDEX {
            let document: serde_json::Value = serde_json::from_slice(&self.read(&digest, true)?)
                .with_context(|| format!("{digest} is no manifest"))?;
            if document.get("manifests").is_none() {
                let manifest = serde_json::from_value(document);
                let why = || format!("{digest} is no OCI manifest, and no Docker one of schema 2");
                return Ok((manifest.with_context(why)?, digest));
            }
            let index = serde_json::from_value(document).context("read the image's index")?;
            digest = for_this_machine(&index)?.digest().to_string();
        }
        bail!("its indexes are more than {DEEPEST_INDEX} deep")
    }

    /// A small blob, or with `is_manifest` an index or a manifest.
    pub fn read(&mut self, digest: &str, is_manifest: bool) -> Result<Vec<u8>> {
        with_retries(|| {
            let mut bytes = Vec::new();
            let found =
                copy(self.open(digest, is_manifest)?, &mut bytes, LONGEST_DOCUMENT, &|_| {});
            check(digest, &found?).map(|()| bytes)
        })
    }

    /// Copies a layer to a nameless file in `folder`, so that what was checked is what is unpacked.
    pub fn layer(&mut self, layer: &Descriptor, folder: &Path, progress: Progress) -> Result<File> {
        let digest = layer.digest().as_ref();
        with_retries(|| {
            let mut file = tempfile::tempfile_in(folder)?;
            check(digest, &copy(self.open(digest, false)?, &mut file, layer.size(), progress)?)?;
            Ok(file.rewind().map(|()| file)?)
        })
    }

    fn open(&mut self, digest: &str, is_manifest: bool) -> Result<Box<dyn Read>> {
        let hex =
            Image::hex_of(digest).with_context(|| format!("{digest} is no SHA-256 digest"))?;
        Ok(match self {
            Self::Registry(registry) if is_manifest => Box::new(registry.manifest(digest)?),
            Self::Registry(registry) => Box::new(registry.blob(digest)?),
            Self::Layout(layout) => {
                let path = layout.join("blobs/sha256").join(hex);
                Box::new(File::open(&path).with_context(|| format!("open {}", path.display()))?)
            }
        })
    }
}

/// Returns the digest of what it copied. A broken connection is worth another try, and a full disk
/// is not.
fn copy(mut from: impl Read, to: &mut impl Write, most: u64, progress: Progress) -> Result<String> {
    let mut hasher = Hasher::new(&SHA256);
    let mut buffer = vec![0; 64 << 10];
    let mut total = 0;
    loop {
        let read = from.read(&mut buffer).map_err(|error| Passing(error.to_string(), None))?;
        if read == 0 {
            let digest = hasher.finish();
            let hex: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
            return Ok(format!("sha256:{hex}"));
        }
        total += read as u64;
        ensure!(total <= most, "a blob is over the {most} bytes that its digest may stand for");
        hasher.update(&buffer[..read]);
        to.write_all(&buffer[..read]).context("write to the cache")?;
        progress(read as u64);
    }
}

fn check(wanted: &str, found: &str) -> Result<()> {
    ensure!(wanted == found, "the blob {wanted} does not match its digest: it has {found}");
    Ok(())
}

/// As an image's config names it.
pub fn this_platform() -> String {
    format!("{}/{}", Os::Linux, Arch::default())
}

/// A variant above the lowest needs a newer processor, which would make the choice the machine's.
fn for_this_machine(index: &ImageIndex) -> Result<&Descriptor> {
    let name = |entry: &Descriptor| {
        let platform = entry.platform().as_ref()?;
        let variant = platform.variant().as_deref().filter(|it| !["", "v1", "v8"].contains(it));
        let variant = variant.map(|it| format!("/{it}")).unwrap_or_default();
        Some(format!("{}/{}{variant}", platform.os(), platform.architecture()))
    };
    let own = this_platform();
    let entries = index.manifests();
    let named = entries.iter().find(|entry| name(entry).as_ref() == Some(&own));
    named.or_else(|| entries.iter().find(|entry| name(entry).is_none())).with_context(|| {
        let names: Vec<_> = entries.iter().filter_map(name).collect();
        format!("it is not built for {own}, only for: {}", names.join(", "))
    })
}

/// The digest that a layout has under a tag, or with none its only one.
fn tagged(layout: &Path, tag: Option<&str>) -> Result<String> {
    let file = layout.join("index.json");
    let read = || {
        let mut bytes = Vec::new();
        File::open(&file)?.take(LONGEST_DOCUMENT).read_to_end(&mut bytes)?;
        anyhow::Ok(serde_json::from_str::<ImageIndex>(&gate_text::Text::decode(&bytes).text)?)
    };
    let index = read().with_context(|| format!("read {}", file.display()))?;
    let tag_of =
        |entry: &Descriptor| entry.annotations().as_ref()?.get(ANNOTATION_REF_NAME).cloned();
    let entries = index.manifests().iter();
    let found = entries.clone().filter(|entry| tag.is_none() || tag_of(entry).as_deref() == tag);
    match found.collect::<Vec<_>>()[..] {
        [only] => Ok(only.digest().to_string()),
        _ => Err(usage(format!(
            "write {LAYOUT}PATH:TAG, with a tag that {} has once: {}",
            file.display(),
            gate_text::one_line(&entries.filter_map(tag_of).collect::<Vec<_>>().join(", "), 300)
        ))),
    }
}
