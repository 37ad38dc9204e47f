//! Which names a draft takes for those of secrets.

use std::sync::LazyLock;

use gate_text::secrets::is_secret_name;
use regex::Regex;

/// Members of AWS's responses that hold secrets, under names that don't say so.
const MEMBERS: [&str; 10] = [
    "AccessKeyId",
    "CustomerGatewayConfiguration",
    "KeyMaterial",
    "PasswordData",
    "Plaintext",
    "PrivateKeyBase64",
    "PrivateKeyPlaintext",
    "SecretBinary",
    "Base32StringSeed",
    "QRCodePNG",
];

/// Names that only may be a secret's. A report would have too many false alarms with these, but a
/// draft loses little by a stand-in.
static LIKELY_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[A-Z]_KEY(?:_BASE)?$|[a-z]Pass$|(?i:passwords|pre.?shared.?key)$")
        .expect("it is valid")
});
static TIME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\d{4}-\d\d-\d\dT[\d:.+Z-]+$").expect("it is valid"));

/// Whether a member, a flag or a variable of this name may hold one.
pub fn is_secret(name: &str) -> bool {
    is_secret_name(name) || MEMBERS.contains(&name) || LIKELY_NAME.is_match(name)
}

/// Whether a value is a blank, a reference or a time, whatever it is called.
pub fn is_no_secret(text: &str) -> bool {
    matches!(text.trim(), "" | "None" | "null" | "true" | "false" | "True" | "False")
        || ["arn:", "file://", "fileb://"].iter().any(|start| text.starts_with(start))
        || TIME.is_match(text)
}

/// Whether any word of a text is such a name.
pub fn has_a_secrets_name(text: &str) -> bool {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(is_secret)
}
