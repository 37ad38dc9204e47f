//! How the CLI reports an error from a service, which differs from command to command.

use crate::call::Call;
use crate::json::Json;
use crate::output;
use crate::refusal::error_text;

/// The CLI tries again after these, twice by default, and then says so.
const RETRIED: &str = "BandwidthLimitExceeded EC2ThrottledException LimitExceededException \
    PriorRequestNotComplete ProvisionedThroughputExceededException RequestLimitExceeded \
    RequestThrottled RequestThrottledException RequestTimeout RequestTimeoutException SlowDown \
    ThrottledException Throttling ThrottlingException TooManyRequestsException \
    TransactionInProgressException \
    InternalError InternalFailure InternalServerError ServiceUnavailable ServiceUnavailableException";
const TRANSFER_FAILED: u8 = 1;
const SERVICE_ERROR: u8 = 254;
const WAIT_FAILED: u8 = 255;

/// How the CLI ends after an error from a service.
#[derive(Debug, PartialEq)]
pub struct Failure {
    /// What it prints.
    pub stderr: String,
    /// Its exit code.
    pub exit: u8,
}

impl Call {
    /// What the CLI does when the service answers each try with this error.
    pub fn failure(&self, code: &str, message: &str) -> Failure {
        if let Some(waiter) = self.command.and_then(|command| command.waiter.as_ref()) {
            let has = |codes: &[String]| codes.iter().any(|known| known == code);
            if has(&waiter.success) {
                return Failure { stderr: String::new(), exit: 0 };
            }
            let matched = format!("Matched expected service error code: {code}");
            let why = if has(&waiter.retry) {
                format!("Max attempts exceeded. Previously accepted state: {matched}")
            } else if has(&waiter.failure) {
                format!("Waiter encountered a terminal failure state: {matched}")
            } else {
                format!("An error occurred ({code}): {message}")
            };
            let stderr = error_text(&format!("Waiter {} failed: {why}", waiter.name));
            return Failure { stderr, exit: WAIT_FAILED };
        }
        let (operation, transfer) = self.first_request();
        let is_retried = RETRIED.split(' ').any(|known| known == code);
        let tries = if is_retried { " (reached max retries: 2)" } else { "" };
        let text = format!(
            "An error occurred ({code}) when calling the {operation} operation{tries}: {message}"
        );
        if let Some(transfer) = transfer {
            return Failure { stderr: format!("{transfer} {text}\n"), exit: TRANSFER_FAILED };
        }
        let fields = Json::object([("Code", code.into()), ("Message", message.into())]);
        let formatted =
            self.error_format.as_ref().and_then(|format| output::print(format, &fields));
        Failure { stderr: formatted.unwrap_or_else(|| error_text(&text)), exit: SERVICE_ERROR }
    }

    /// The operation that the command calls first, and what a failed transfer's message starts with.
    fn first_request(&self) -> (String, Option<String>) {
        if let Some(operation) = self.command.and_then(|command| command.operation.clone()) {
            return (operation, None);
        }
        let paths: Vec<&str> = self.paths.iter().map(String::as_str).collect();
        let is_remote = |path: &str| path.starts_with("s3://");
        let fatal = Some("fatal error:".into());
        let (operation, transfer) = match (self.words.as_str(), &paths[..]) {
            ("s3 ls", [] | ["s3://"]) => ("ListBuckets", None),
            ("s3 ls", _) => ("ListObjectsV2", None),
            ("s3 sync", _) => ("ListObjectsV2", fatal),
            ("s3 cp" | "s3 mv" | "s3 rm", [from, ..]) if is_remote(from) && self.is_recursive => {
                ("ListObjectsV2", fatal)
            }
            ("s3 cp" | "s3 mv", [from, _]) if is_remote(from) => ("HeadObject", fatal),
            (words @ ("s3 cp" | "s3 mv"), [from, to]) => {
                ("PutObject", Some(failed_upload(words == "s3 mv", from, to)))
            }
            ("s3 rm", [path]) => ("DeleteObject", Some(format!("delete failed: {path}"))),
            ("s3 mb", [path]) => ("CreateBucket", Some(format!("make_bucket failed: {path}"))),
            ("s3 rb", [path]) => ("DeleteBucket", Some(format!("remove_bucket failed: {path}"))),
            ("ecr get-login-password" | "ecr-public get-login-password", _) => {
                ("GetAuthorizationToken", None)
            }
            ("eks update-kubeconfig", _) => ("DescribeCluster", None),
            ("logs tail", _) => ("FilterLogEvents", None),
            ("cloudformation deploy", _) => ("CreateChangeSet", None),
            (words, _) => return (capitalized(words.rsplit(' ').next().unwrap_or_default()), None),
        };
        (operation.into(), transfer)
    }
}

fn failed_upload(is_move: bool, from: &str, to: &str) -> String {
    let verb = if is_move { "move" } else { "upload" };
    let name = from.rsplit('/').next().unwrap_or_default();
    let key = match to.trim_start_matches("s3://").rsplit_once('/') {
        None => format!("/{name}"),
        Some((_, "")) => name.into(),
        Some(_) => String::new(),
    };
    let folder = if from.contains('/') || from == "-" { "" } else { "./" };
    format!("{verb} failed: {folder}{from} to {to}{key}")
}

/// The likely name of an operation that the model lacks.
fn capitalized(command: &str) -> String {
    let parts = command.split('-').flat_map(|part| {
        part.chars().take(1).flat_map(char::to_uppercase).chain(part.chars().skip(1))
    });
    Some(parts.collect::<String>()).filter(|name| !name.is_empty()).unwrap_or("Unknown".into())
}
