//! A private layer on the operator's build cache, for the levels that can't mount one.
//!
//! From Go 1.24, `GOCACHEPROG` names a program that `go` asks for each entry. This one answers from
//! the command's own cache, then from the operator's, and writes only the first. Both have the files
//! that `go` itself would write.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, BufRead, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use gate_suite::paths::{BIN, HOME, TREE, original};
use gate_suite::{CacheLayer, Command, digest};
use regex::bytes::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

/// The argument that makes the gate's binary this program. Then come the command's own cache, the
/// operator's, the tree, and the folder for notes.
pub const FLAG: &str = "--go-cache";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Request {
    #[serde(rename = "ID")]
    id: i64,
    command: String,
    #[serde(default, rename = "ActionID")]
    action: String,
    #[serde(default, rename = "OutputID")]
    output: String,
    #[serde(default)]
    body_size: u64,
}

/// What makes this `go` use the program, for the cache that is mounted `at` this path.
pub(crate) fn layer(go: PathBuf, at: &str) -> CacheLayer {
    let own = format!("{HOME}/.cache/go-build");
    let operators = original(at.as_ref());
    let operators = operators.display();
    let program = format!(r#""{BIN}/gate" {FLAG} "{own}" "{operators}" "{TREE}" "{at}""#);
    let refill = Command::new([go], Path::new(""))
        .args(["list", "-buildvcs=false", "-e", "-export", "-f="])
        .env("GOPROXY", "off")
        // See `module_index`.
        .env("GODEBUG", "goindex=0");
    CacheLayer {
        variable: "GOCACHE",
        at: at.into(),
        own: own.into(),
        setting: ("GOCACHEPROG", program.into()),
        refill: refill.argv,
        refill_env: refill.env,
    }
}

/// Answers `go` on the standard streams until it hangs up.
pub fn serve(args: &[OsString]) -> ExitCode {
    match answer_all(args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("gate: Go's build cache: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn answer_all(args: &[OsString]) -> Result<()> {
    let [own, operators, tree, notes] = args else { bail!("{FLAG} takes four folders") };
    // A test that names a cache of its own gets that, and no other.
    let named = std::env::var_os("GOCACHE").filter(|named| named != own);
    let caches = named.as_ref().map_or(vec![own, operators], |named| vec![named]);
    let caches: Vec<_> = caches.into_iter().map(Path::new).collect();
    let tree = regex::escape(&tree.to_string_lossy());
    let sources = Regex::new(&format!(r"{tree}/((?-u:[^\x00-\x1f]){{1,500}}?)\.go"))?;

    let mut lines =
        io::stdin().lock().lines().filter(|it| !it.as_ref().is_ok_and(String::is_empty));
    let send = |response: Value| io::stdout().write_all(format!("{response}\n").as_bytes());
    send(json!({ "ID": 0, "KnownCommands": ["get", "put", "close"] }))?;
    while let Some(line) = lines.next() {
        let request: Request = serde_json::from_str(&line?)?;
        let answer = match &*request.command {
            "get" => {
                let action = hex(&request.action)?;
                let found = caches.iter().find_map(|cache| get(cache, &action));
                Ok(found.unwrap_or(json!({ "Miss": true })))
            }
            "put" => {
                let line = if request.body_size > 0 { lines.next() } else { None };
                let body = BASE64_STANDARD
                    .decode(line.transpose()?.unwrap_or_default().trim_matches('"'))?;
                ensure!(body.len() as u64 == request.body_size, "an entry is cut short");
                note(&body, &sources, notes.as_ref());
                put(caches[0], &request, &body)
            }
            _ => return Ok(send(json!({ "ID": request.id }))?),
        };
        let mut response = answer.unwrap_or_else(|error| json!({ "Err": format!("{error:#}") }));
        response["ID"] = request.id.into();
        send(response)?;
    }
    Ok(())
}

/// None if the entry is missing or damaged.
fn get(cache: &Path, action: &str) -> Option<Value> {
    let entry = fs::read_to_string(file(cache, action, "a")?).ok()?;
    let ["v1", id, output, size, time] = entry.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let size: u64 = size.parse().ok()?;
    let time = UNIX_EPOCH + Duration::from_nanos(time.parse().ok()?);
    let byte = |at| u8::from_str_radix(output.get(at..at + 2)?, 16).ok();
    let bytes: Vec<u8> = (0..output.len()).step_by(2).map(byte).collect::<Option<_>>()?;
    let path = file(cache, output, "d")?;
    let is_whole = path.metadata().is_ok_and(|found| found.is_file() && found.len() == size);
    (id == action && is_whole).then_some(json!({
        "OutputID": BASE64_STANDARD.encode(bytes),
        "Size": size,
        "Time": humantime::format_rfc3339_nanos(time).to_string(),
        "DiskPath": path.to_str()?,
    }))
}

fn put(cache: &Path, request: &Request, body: &[u8]) -> Result<Value> {
    // Another `go` of the same test may be reading, so each file appears whole.
    let write = |id: &str, kind: &str, bytes: &[u8]| -> Result<PathBuf> {
        let path = file(cache, id, kind).context("an entry has no id")?;
        let draft = path.with_extension(std::process::id().to_string());
        let written = fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| fs::write(&draft, bytes))
            .and_then(|()| fs::rename(&draft, &path));
        written.with_context(|| format!("write {}", path.display())).map(|()| path)
    };
    let action = hex(&request.action)?;
    let output = hex(&request.output)?;
    let path = write(&output, "d", body)?;
    let now = UNIX_EPOCH.elapsed()?.as_nanos();
    write(&action, "a", format!("v1 {action} {output} {:20} {now:20}\n", body.len()).as_bytes())?;
    Ok(json!({ "DiskPath": path.to_string_lossy() }))
}

/// Leaves a [note](CacheLayer::at) for each folder of the tree that a compiled package names.
fn note(body: &[u8], sources: &Regex, notes: &Path) {
    if !body.starts_with(b"!<arch>") {
        return;
    }
    let files = sources.captures_iter(body).filter_map(|found| found.get(1));
    let folders = files.filter_map(|file| Path::new(OsStr::from_bytes(file.as_bytes())).parent());
    for folder in BTreeSet::from_iter(folders) {
        // Another test may have left this note, or closed the folder. That must not fail this one.
        drop(std::os::unix::fs::symlink(Path::new(".").join(folder), notes.join(digest(&folder))));
    }
}

/// Kind `a` names an action's output, and `d` holds an output.
fn file(cache: &Path, id: &str, kind: &str) -> Option<PathBuf> {
    Some(cache.join(id.get(..2)?).join(format!("{id}-{kind}")))
}

fn hex(base64: &str) -> Result<String> {
    Ok(BASE64_STANDARD.decode(base64)?.iter().map(|byte| format!("{byte:02x}")).collect())
}
