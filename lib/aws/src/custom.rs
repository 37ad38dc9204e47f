//! The commonest checks that the CLI makes in code, where the model says nothing.

use crate::argv::Parsed;
use crate::python;
use crate::refusal::Refusal;

const TWO_PATHS: &str = "<LocalPath> <S3Uri> or <S3Uri> <LocalPath> or <S3Uri> <S3Uri>";
const LONGEST_BUCKET: usize = 255;

/// Refuses what the code of the command with these words does.
pub fn check(words: &str, given: &Parsed) -> Result<(), Refusal> {
    // A value from a file is not looked into.
    let value = |flag: &str| given.value(flag).filter(|value| !names_a_file(value));
    let fault = match words.split_once(' ') {
        Some(("s3", command)) => s3_paths(command, given),
        Some(("s3api", _)) => value("--bucket").and_then(bucket),
        Some(("ec2", "run-instances")) => value("--count").and_then(count),
        Some(("ec2", command))
            if command.ends_with("gress") && command.contains("security-group") =>
        {
            let is_given = |flag: &&str| value(flag).is_some_and(|value| !value.is_empty());
            let simple = ["--protocol", "--port", "--cidr", "--source-group", "--group-owner"];
            let is_mixed = given.value("--ip-permissions").is_some();
            let mixed = simple.into_iter().find(|flag| is_mixed && is_given(flag)).map(|flag| {
                let flag = flag[2..].replace('-', "_");
                format!("The --{flag} option is not compatible with the --ip-permissions option")
            });
            mixed.or(value("--protocol").and_then(protocol)).or(value("--port").and_then(port))
        }
        Some(("cloudwatch", "put-metric-data")) => return value("--value").map_or(Ok(()), decimal),
        Some(("cloudformation", "deploy")) => return deployment(given),
        Some(("lambda", command)) => function_code(command, given).map(String::from),
        _ => None,
    };
    fault.map_or(Ok(()), |fault| Err(Refusal::invalid(&fault)))
}

fn names_a_file(value: &str) -> bool {
    value.starts_with("file://") || value.starts_with("fileb://")
}

fn function_code(command: &str, given: &Parsed) -> Option<&'static str> {
    let sources = ["--code", "--zip-file", "--cli-input-json", "--cli-input-yaml"];
    if given.value("--zip-file").is_some_and(|value| !names_a_file(value)) {
        Some(
            "--zip-file must be a zip file with the fileb:// prefix.\nExample usage:  --zip-file \
             fileb://path/to/file.zip",
        )
    } else if command == "create-function" && !sources.iter().any(|flag| given.has(flag)) {
        Some("Parameter validation failed:\nMissing required parameter in input: \"Code\"")
    } else {
        None
    }
}

fn deployment(given: &Parsed) -> Result<(), Refusal> {
    // The CLI takes the file's text for the path, and shows that.
    if let Some(path) = given.value("--template-file").filter(|path| names_a_file(path)) {
        let refusal = Refusal::other(&format!("Invalid template path {path}"));
        return Err(refusal.adding("; give --template-file a plain path"));
    }
    for flag in ["--parameter-overrides", "--tags"] {
        let values = given.values(flag).unwrap_or_default();
        let may_be_json = |it: &&str| names_a_file(it) || it.trim_start().starts_with(['[', '{']);
        let bare = values.iter().find(|value| !value.contains('='));
        if let Some(bare) = bare.filter(|_| !values.iter().any(may_be_json)) {
            let bare = python::quoted(bare);
            let message = format!("[{bare}] value passed to {flag} must be of format Key=Value");
            return Err(Refusal::other(&message));
        }
    }
    Ok(())
}

fn s3_paths(command: &str, given: &Parsed) -> Option<String> {
    let paths = given.values("paths").or(given.values("path"))?;
    let usage = match command {
        "cp" | "mv" | "sync" => format!("usage: aws s3 {command} {TWO_PATHS}"),
        "rm" => "usage: aws s3 rm <S3Uri>".into(),
        "mb" | "rb" => "<S3Uri>".into(),
        _ => return None,
    };
    let may_be_remote = |path: &&str| path.starts_with("s3://") || path.starts_with("file://");
    (!paths.iter().any(may_be_remote)).then(|| format!("{usage}\nError: Invalid argument type"))
}

fn bucket(name: &str) -> Option<String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    // Python's `$` matches before a last newline.
    let bare = name.strip_suffix('\n').unwrap_or(name);
    let is_plain = (1..=LONGEST_BUCKET).contains(&bare.len()) && bare.bytes().all(is_allowed);
    (!is_plain && !name.starts_with("arn:")).then(|| {
        format!(
            "Parameter validation failed:\nInvalid bucket name \"{name}\": Bucket name must match \
             the regex \"^[a-zA-Z0-9.\\-_]{{1,255}}$\" or be an ARN"
        )
    })
}

/// Whether it is a number, or two with this mark between them.
fn is_range(text: &str, mark: char) -> bool {
    text.splitn(2, mark).all(|part| python::int(part).is_some())
}

fn decimal(text: &str) -> Result<(), Refusal> {
    let refusal = || Refusal::other("[<class 'decimal.ConversionSyntax'>]").adding(", in --value");
    python::float(&text.replace('_', "")).map(drop).ok_or_else(refusal)
}

fn count(text: &str) -> Option<String> {
    (!is_range(text, ':'))
        .then(|| "count parameter should be of form min[:max] (e.g. 1 or 1:10)".into())
}

fn port(text: &str) -> Option<String> {
    (!matches!(text, "" | "-1" | "all") && !is_range(text, '-'))
        .then(|| "port parameter should be of the form <from[-to]> (e.g. 22 or 22-25)".into())
}

fn protocol(text: &str) -> Option<String> {
    let fault = match python::int(text) {
        Some(-1..=255) => return None,
        Some(_) => "protocol numbers must be in the range 0-255 or -1 to specify all protocols",
        None if matches!(text, "" | "tcp" | "udp" | "icmp" | "all") => return None,
        None => {
            "protocol parameter should be one of: tcp|udp|icmp|all or any valid protocol number."
        }
    };
    Some(fault.into())
}
