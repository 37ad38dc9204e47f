//! The name of the OCI image that tests run on.

use std::fmt;
use std::str::FromStr;

use crate::values::from_text;

from_text!(Image);

/// `NAME@sha256:HEX`, where the name is a registry's or `oci:PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// Where to get it. A tag in it is only for the reader.
    pub name: String,
    /// Of its manifest or its index, with `sha256:` in front.
    pub digest: String,
}

impl Image {
    /// The 64 digits of a SHA-256 digest. None for any other text.
    pub fn hex_of(digest: &str) -> Option<&str> {
        let is_hex = |hex: &&str| hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        digest.strip_prefix("sha256:").filter(|hex| hex.len() == 64).filter(is_hex)
    }
}

impl FromStr for Image {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        match text.rsplit_once('@') {
            None => Err(format!(
                "{text:?} has no digest, and a tag can move; \
                 write the line that `gate image pin {text}` prints"
            )),
            Some((name, digest)) if !name.is_empty() && Self::hex_of(digest).is_some() => {
                Ok(Self { name: name.into(), digest: digest.into() })
            }
            Some(_) => Err(format!(
                "{text:?} is not NAME@sha256:DIGEST, with 64 hexadecimal digits in lower case"
            )),
        }
    }
}

impl fmt::Display for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}@{}", self.name, self.digest)
    }
}
