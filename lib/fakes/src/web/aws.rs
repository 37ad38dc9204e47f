//! Names the service and operation of a signed AWS request, whose path is often just `/`.

use std::fmt;

use super::request::Request;
use crate::text::quoted_glob;

pub struct Signed {
    /// The signing name: CloudWatch is `monitoring`.
    service: String,
    /// REST protocols name none.
    operation: Option<String>,
    /// What a rule needs to tell this operation from others on the same path.
    pub rule_line: Option<String>,
}

impl Signed {
    pub fn of(request: &Request) -> Option<Self> {
        let in_header = request.header("authorization").and_then(|value| value.split_once("Credential="));
        let scope = match in_header {
            Some((_, rest)) => rest.split([',', ' ']).next()?.to_string(),
            None => field(request.query.as_bytes(), "X-Amz-Credential")?.replace("%2F", "/").replace("%2f", "/"),
        };
        let service = scope.strip_suffix("/aws4_request")?.rsplit('/').next()?.into();
        let action = |form, key: &str| {
            let action =
                field(form, "Action").filter(|action| action.bytes().all(|byte| byte.is_ascii_alphanumeric()))?;
            Some((action, Some(format!("{key} = '(^|&)Action={action}(&|$)'\n"))))
        };
        let found = match request.header("x-amz-target") {
            Some(target) => {
                let line = format!("headers = {{ X-Amz-Target = {} }}\n", quoted_glob(target));
                target.rsplit('.').next().map(|operation| (operation, Some(line)))
            }
            None => (request.path.strip_prefix("/service/").and_then(|rest| rest.split_once("/operation/")))
                .map(|(_, operation)| (operation, None))
                .or_else(|| action(request.query.as_bytes(), "query_matches"))
                .or_else(|| action(&request.body.bytes, "body_matches")),
        };
        let (operation, rule_line) = found.unzip();
        Some(Self { service, operation: operation.map(String::from), rule_line: rule_line.flatten() })
    }
}

impl fmt::Display for Signed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.service)?;
        self.operation.iter().try_for_each(|operation| write!(formatter, " {operation}"))
    }
}

/// A short value in `a=1&b=2`.
fn field<'a>(form: &'a [u8], name: &str) -> Option<&'a str> {
    let value =
        form.split(|byte| *byte == b'&').find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
    str::from_utf8(value.filter(|value| value.len() <= crate::limits::TARGET)?).ok()
}
