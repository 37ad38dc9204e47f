//! Which of the checkout's ignored files no trial may show to a test.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use gate_text::secrets;
use walkdir::WalkDir;

/// A folder with more entries is too large to check.
const MOST_ENTRIES: usize = 5000;
/// Of each file.
const BYTES_READ: u64 = 64 << 10;
/// A name that has one of these between its dots, dashes and underscores looks like a secret's.
const WORDS: &str = "env envrc secret secrets credential credentials creds password passwords \
    passwd token key keys apikey pem p12 pfx p8 ppk jks keystore kdbx gpg asc rsa dsa ecdsa ed25519 \
    ssh gnupg aws kube kubeconfig netrc npmrc pypirc pgpass htpasswd tfstate tfvars git";
/// Code from a protocol's description, which is named for a message such as a token.
const GENERATED: [&str; 4] = ["_pb2.py", "_pb2.pyi", "_pb2_grpc.py", ".pb.go"];
const SECRET: &str = "looks like a secret";

/// Why `path`, in the checkout at `top`, must stay hidden. What can't be checked does.
pub fn why(top: &Path, path: &Path) -> Option<&'static str> {
    let Ok(top) = top.canonicalize() else { return Some("can't be read") };
    for (count, entry) in WalkDir::new(top.join(path)).follow_links(true).into_iter().enumerate() {
        let Some((entry, real)) = entry.ok().and_then(|entry| {
            let real = entry.path().canonicalize().ok()?;
            Some((entry, real))
        }) else {
            return Some("can't be read");
        };
        let names = [entry.path(), &real].map(|path| path.strip_prefix(&top).ok());
        let [Some(written), Some(inside)] = names else { return Some("leads out of the checkout") };
        if count == MOST_ENTRIES {
            return Some("holds too many files to check");
        } else if is_secret_path(written) || is_secret_path(inside) {
            return Some(SECRET);
        } else if !entry.file_type().is_dir() {
            match entry.file_type().is_file().then(|| start_of(&real)).flatten() {
                None => return Some("is no file that can be read"),
                Some(text) if secrets::hide(&text) != text => return Some(SECRET),
                Some(_) => {}
            }
        }
    }
    None
}

/// A folder's name counts only if it is wholly such a word: `aws-sdk` holds code.
fn is_secret_path(path: &Path) -> bool {
    let is_word = |word: &str| WORDS.split_whitespace().any(|known| known == word);
    let lower = path.to_string_lossy().to_lowercase();
    let (folders, name) = lower.rsplit_once('/').unwrap_or(("", &lower));
    let is_private = |folder: &str| {
        ["secrets", "credentials", "keys"].contains(&folder)
            || folder.strip_prefix('.').is_some_and(is_word)
    };
    let is_generated = GENERATED.iter().any(|ending| name.ends_with(ending));
    (name.split(['.', '-', '_']).any(is_word) && !is_generated)
        || folders.split('/').any(is_private)
}

fn start_of(file: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(file).ok()?.take(BYTES_READ).read_to_end(&mut bytes).ok()?;
    Some(gate_text::Text::decode(&bytes).text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_code_may_be_named_for_a_secret() {
        assert!(!is_secret_path("api/token_pb2.py".as_ref()));
        assert!(is_secret_path("api/token.py".as_ref()));
        assert!(is_secret_path("secrets/token_pb2.py".as_ref()));
    }
}
