//! Makes small images, whose system is a few of this machine's programs.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tar::{EntryType, Header};

pub const ARCHITECTURE: &str = if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" };
const LAYER: &str = "application/vnd.oci.image.layer.v1.tar";

/// A tar archive, whose names are not checked.
#[derive(Default)]
pub struct Layer(Vec<u8>);

impl Layer {
    /// `sh`, `cat` and `ls`, with their libraries.
    pub fn system() -> Self {
        let mut files = BTreeSet::new();
        for program in ["/bin/sh", "/bin/cat", "/bin/ls"] {
            let listed = Command::new("ldd").arg(program).output().unwrap().stdout;
            let listed = String::from_utf8(listed).unwrap();
            let paths = listed.split_whitespace().filter(|word| word.starts_with('/'));
            files.extend(paths.chain([program]).map(String::from));
        }
        files.iter().fold(Self::default(), |layer, file| layer.file(file, fs::read(file).unwrap()))
    }

    pub fn file(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.add(EntryType::Regular, name, "", bytes.as_ref())
    }

    pub fn link(self, name: &str, target: &str) -> Self {
        self.add(EntryType::Symlink, name, target, b"")
    }

    pub fn add(mut self, kind: EntryType, name: &str, target: &str, bytes: &[u8]) -> Self {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(0o4700);
        header.set_mtime(1);
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        self.0.extend(header.as_bytes().iter().chain(bytes));
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    pub fn plain(self) -> (String, Vec<u8>) {
        (LAYER.into(), self.0)
    }

    /// In two members, as parallel compressors write it.
    pub fn gzip(self) -> (String, Vec<u8>) {
        let member = |half: &[u8]| {
            let mut encoder =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(half).unwrap();
            encoder.finish().unwrap()
        };
        (format!("{LAYER}+gzip"), self.0.chunks(self.0.len() / 2).flat_map(member).collect())
    }

    /// In two frames, each after one that is to be skipped.
    pub fn zstd(self) -> (String, Vec<u8>) {
        let frame = |half: &[u8]| {
            let level = ruzstd::encoding::CompressionLevel::Fastest;
            [b"\x50\x2a\x4d\x18\x02\0\0\0ab".into(), ruzstd::encoding::compress_to_vec(half, level)]
        };
        let frames: Vec<Vec<u8>> = self.0.chunks(self.0.len() / 2).flat_map(frame).collect();
        (format!("{LAYER}+zstd"), frames.concat())
    }
}

/// An OCI layout on disk.
pub struct Layout(pub PathBuf);

impl Layout {
    pub fn new(folder: &Path) -> Self {
        fs::create_dir_all(folder.join("blobs/sha256")).unwrap();
        fs::write(folder.join("oci-layout"), r#"{"imageLayoutVersion": "1.0.0"}"#).unwrap();
        Self(folder.into())
    }

    pub fn path_of(&self, descriptor: &Value) -> PathBuf {
        self.0.join("blobs").join(digest(descriptor).replace(':', "/"))
    }

    /// Returns its descriptor.
    pub fn blob(&self, media_type: &str, bytes: &[u8]) -> Value {
        let hash = ring::digest::digest(&ring::digest::SHA256, bytes);
        let hex: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        let digest = format!("sha256:{hex}");
        let descriptor = json!({"mediaType": media_type, "digest": digest, "size": bytes.len()});
        fs::write(self.path_of(&descriptor), bytes).unwrap();
        descriptor
    }

    fn document(&self, kind: &str, value: Value) -> Value {
        self.blob(
            &format!("application/vnd.oci.image.{kind}.v1+json"),
            value.to_string().as_bytes(),
        )
    }

    pub fn manifest(&self, architecture: &str, layers: &[(String, Vec<u8>)]) -> Value {
        let config = json!({
            "os": "linux",
            "architecture": architecture,
            "rootfs": {"type": "layers", "diff_ids": []},
            "config": {"Env": ["PATH=/sdk/bin:/root/.kit/bin:/usr/bin:/bin"]},
        });
        let layers: Vec<_> = layers.iter().map(|(kind, bytes)| self.blob(kind, bytes)).collect();
        let config = self.document("config", config);
        let mut manifest = self
            .document("manifest", json!({"schemaVersion": 2, "config": config, "layers": layers}));
        manifest["platform"] = json!({"os": "linux", "architecture": architecture});
        manifest
    }

    /// It gets the tag `v1`.
    pub fn index(&self, manifests: &[&Value]) -> Value {
        let mut index = self.document("index", json!({"schemaVersion": 2, "manifests": manifests}));
        index["annotations"] = json!({"org.opencontainers.image.ref.name": "v1"});
        let top = json!({"schemaVersion": 2, "manifests": [index]});
        fs::write(self.0.join("index.json"), top.to_string()).unwrap();
        index
    }

    /// The line of config.
    pub fn line(&self, descriptor: &Value) -> String {
        format!("image = \"oci:{}@{}\"\n", self.0.display(), digest(descriptor))
    }
}

pub fn digest(descriptor: &Value) -> &str {
    descriptor["digest"].as_str().unwrap()
}
