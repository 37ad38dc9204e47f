//! The model, as it is built into the binary. Nothing is read before the first call; then a service
//! is inflated when a call names it, and each of its lines is parsed when a call needs it.
//! `index/build.py` describes the file. A unit test reads all of it, so a fault in it may panic.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use serde::de::DeserializeOwned;

use crate::model::{Command, Shape, ShapeId};

static FILE: &[u8] = include_bytes!("../index/index.bin");
static INDEX: LazyLock<Index> = LazyLock::new(Index::read);

/// The name under which the index has the global flags.
pub const ROOT: &str = "aws";

struct Index {
    version: &'static str,
    services: BTreeMap<&'static str, (&'static [u8], OnceLock<Service>)>,
}

impl Index {
    fn read() -> Self {
        let end = FILE.windows(2).position(|pair| pair == b"\n\n").expect("the index has a head");
        let mut lines = str::from_utf8(&FILE[..end]).expect("the index's head is text").lines();
        let version = lines.next().expect("the index has a version");
        let mut rest = &FILE[end + 2..];
        let services = lines.map(|line| {
            let (name, length) = line.split_once(' ').expect("each service has a length");
            let packed = length.parse().ok().and_then(|length: usize| rest.split_off(..length));
            (name, (packed.expect("each service is in the index"), OnceLock::new()))
        });
        Self { version, services: services.collect() }
    }
}

/// The version of the AWS CLI that the model was taken from.
pub fn cli_version() -> &'static str {
    INDEX.version
}

/// The words that may follow `aws`.
pub fn service_names() -> impl Iterator<Item = &'static str> {
    INDEX.services.keys().copied().filter(|name| *name != ROOT)
}

/// The commands and shapes under one top-level command.
pub struct Service {
    text: String,
    shapes: Vec<Line<Shape>>,
    /// In the order of their keys.
    commands: Vec<Line<Command>>,
}

struct Line<T> {
    key: Range<usize>,
    end: usize,
    parsed: OnceLock<Box<T>>,
}

impl<T: DeserializeOwned> Line<T> {
    fn get(&self, text: &str) -> &T {
        self.parsed.get_or_init(|| {
            serde_json::from_str(&text[self.key.end..self.end]).expect("the index's JSON is valid")
        })
    }
}

impl Service {
    /// Loads the service, unless that is done.
    pub fn named(name: &str) -> Option<&'static Service> {
        let (packed, loaded) = INDEX.services.get(name)?;
        Some(loaded.get_or_init(|| Self::load(packed)))
    }

    fn load(packed: &[u8]) -> Self {
        let bytes =
            miniz_oxide::inflate::decompress_to_vec_zlib(packed).expect("the index inflates");
        let text = String::from_utf8(bytes).expect("the index is text");
        let mut shapes = Vec::new();
        let mut commands = Vec::new();
        let mut start = 0;
        for (end, _) in text.match_indices('\n') {
            let key = start..start + text[start..end].find('\t').expect("each line has a key");
            if &text[key.clone()] == "#" {
                shapes.push(Line { key, end, parsed: OnceLock::new() });
            } else {
                commands.push(Line { key, end, parsed: OnceLock::new() });
            }
            start = end + 1;
        }
        Self { text, shapes, commands }
    }

    /// The shape that a command or another shape of this service refers to.
    pub fn shape(&self, id: ShapeId) -> &Shape {
        self.shapes[id].get(&self.text)
    }

    /// The command with these words, joined by spaces. The first is the service's name.
    pub fn command(&self, words: &str) -> Option<&Command> {
        let place = self.commands.binary_search_by(|line| self.key(line).cmp(words)).ok()?;
        Some(self.commands[place].get(&self.text))
    }

    /// The words that may follow these.
    pub fn subcommands(&self, words: &str) -> impl Iterator<Item = &str> {
        let prefix = format!("{words} ");
        let first = self.commands.partition_point(|line| self.key(line) < prefix.as_str());
        let below = self.commands[first..].iter();
        below
            .map_while(move |line| self.key(line).strip_prefix(&prefix))
            .filter(|rest| !rest.contains(' '))
    }

    fn key(&self, line: &Line<Command>) -> &str {
        &self.text[line.key.clone()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_whole_index_is_readable_and_small() {
        assert!(FILE.len() < 5_000_000, "{}", FILE.len());
        assert!(service_names().count() > 400);
        for (name, (packed, _)) in &INDEX.services {
            let service = Service::load(packed);
            assert!(service.command(name).is_some(), "{name}");
            assert!(service.commands.is_sorted_by_key(|line| service.key(line)), "{name}");
            service.shapes.iter().for_each(|line| _ = line.get(&service.text));
            service.commands.iter().for_each(|line| _ = line.get(&service.text));
        }
    }
}
