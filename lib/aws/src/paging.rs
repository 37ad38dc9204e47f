//! What the CLI prints of an operation that has pages, when a response is the only page.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::argv::Parsed;
use crate::json::Json;
use crate::model::Paging;
use crate::refusal::Refusal;
use crate::request::Request;

/// In the CLI's own tokens, how many items to skip.
const SKIPPED: &str = "boto_truncate_amount";

/// The part of the results that a call asks for.
pub struct Window {
    paging: &'static Paging,
    skip: usize,
    most: Option<usize>,
}

impl Window {
    /// None if the call turns paging off.
    pub fn of(
        paging: &'static Paging,
        given: &Parsed,
        request: &Request,
        no_paginate: bool,
    ) -> Result<Option<Self>, Refusal> {
        // Where the API has a `PageSize` of its own, that flag is the API's.
        let own_size =
            given.has("--page-size") && !paging.flags.iter().any(|it| it == "--page-size");
        let picks_page =
            paging.tokens.iter().chain(&paging.limit).any(|member| request.has(member));
        if no_paginate || picks_page || own_size {
            let is_used =
                |flag: &&String| given.value(flag).is_some_and(|it| !matches!(it, "" | "0"));
            let used: Vec<&str> = paging.flags.iter().filter(is_used).map(String::as_str).collect();
            // A member from `--cli-input-json` turns paging off too late for this check.
            if used.is_empty() || !no_paginate && given.has("--cli-input-json") {
                return Ok(None);
            }
            let used = used.join(", ");
            return Err(Refusal::invalid(&format!(
                "Cannot specify --no-paginate along with pagination arguments: {used}"
            )));
        }
        let most = given.whole_number("--max-items")?;
        given.whole_number("--page-size")?;
        Ok(Some(Self {
            paging,
            skip: given.value("--starting-token").and_then(skipped).unwrap_or(0),
            most: most.and_then(|most| most.try_into().ok()),
        }))
    }

    /// The members that are printed, and the token for the items that are not. As text, a member
    /// that the response lacks is printed too.
    pub fn apply(&self, response: &Json, as_text: bool) -> (Json, Option<Json>) {
        let mut shown = Json::object([]);
        let mut token = self.most.and(response.field("NextToken")).cloned();
        for (index, path) in self.paging.results.iter().enumerate() {
            let mut value = at(response, path);
            if let Json::List(items) = &mut value {
                // Only the first list is counted; the others come whole with the first items.
                let skip = if index == 0 || self.skip == 0 { self.skip } else { usize::MAX };
                items.drain(..skip.min(items.len()));
                if let Some(most) = self.most.filter(|most| index == 0 && *most < items.len()) {
                    items.truncate(most);
                    token = Some(self.token(self.skip + most));
                }
            }
            if as_text || value != Json::Null {
                put(&mut shown, path, value);
            }
        }
        self.paging.kept.iter().for_each(|path| put(&mut shown, path, at(response, path)));
        (shown, token.filter(|token| *token != Json::Null))
    }

    fn token(&self, skip: usize) -> Json {
        let tokens: String =
            self.paging.tokens.iter().map(|member| format!("\"{member}\": null, ")).collect();
        Json::Text(STANDARD.encode(format!("{{{tokens}\"{SKIPPED}\": {skip}}}")))
    }
}

fn skipped(token: &str) -> Option<usize> {
    let token = Json::parse(str::from_utf8(&STANDARD.decode(token).ok()?).ok()?).ok()?;
    Some(token.field(SKIPPED)?.number()? as usize)
}

fn at(value: &Json, path: &str) -> Json {
    path.split('.').try_fold(value, Json::field).cloned().unwrap_or_default()
}

/// Sets the member at a path with dots, and makes the objects on the way.
pub fn put(target: &mut Json, path: &str, value: Json) {
    let Json::Object(fields) = target else { return };
    match path.split_once('.') {
        Some((name, rest)) => {
            put(fields.entry(name.into()).or_insert(Json::object([])), rest, value)
        }
        None => drop(fields.insert(path.into(), value)),
    }
}
