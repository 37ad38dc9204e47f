//! `match`: which tests an override or a fake is for.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::values::Glob;

/// The ids of every test that was listed, selected or not.
pub type TestIds = HashSet<String>;

/// One filter of test ids, or a list of them.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
pub struct Match(Vec<Glob>);

/// One filter of test ids, or a list of them.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "write `match` as a quoted filter, or a list of them")]
enum Written {
    One(Glob),
    Several(Vec<Glob>),
}

impl TryFrom<Written> for Match {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        match written {
            Written::One(filter) => Ok(Self(vec![filter])),
            Written::Several(filters) if filters.is_empty() => {
                Err("an empty `match` selects no test; add a filter")
            }
            Written::Several(filters) => Ok(Self(filters)),
        }
    }
}

impl Match {
    /// Whether any of its filters selects this test. One that is the whole id of a test selects no
    /// other.
    pub fn selects(&self, id: &str, listed: &TestIds) -> bool {
        self.0.iter().any(|filter| selects(filter, id, listed))
    }

    /// The same, for an excuse. A filter like `m::TestList` then never selects `m::TestListAll`,
    /// not even once the test that it was written for is gone.
    pub fn excuses(&self, id: &str, listed: &TestIds) -> bool {
        self.0.iter().any(|filter| excuses(filter, id, listed))
    }

    pub(crate) fn filters(&self) -> &[Glob] {
        &self.0
    }

    /// The filters that select none of the listed tests.
    pub fn unused<'a>(&'a self, listed: &'a TestIds) -> impl Iterator<Item = &'a Glob> {
        self.0.iter().filter(|filter| {
            !listed.contains(filter.as_str()) && !listed.iter().any(|id| filter.selects(id))
        })
    }
}

pub(crate) fn selects(filter: &Glob, id: &str, listed: &TestIds) -> bool {
    if listed.contains(filter.as_str()) { filter.as_str() == id } else { filter.selects(id) }
}

pub(crate) fn excuses(filter: &Glob, id: &str, listed: &TestIds) -> bool {
    selects(filter, id, listed) && !cuts_a_name_short(filter.as_str(), id)
}

fn cuts_a_name_short(filter: &str, id: &str) -> bool {
    let is_like_an_id = filter.contains("::") && !filter.ends_with("::");
    let rest = id.split_once(filter).map(|(_, rest)| rest);
    is_like_an_id
        && rest.is_some_and(|rest| {
            !rest.is_empty() && !rest.starts_with("::") && !rest.starts_with('[')
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(written: &str) -> Result<Match, toml::de::Error> {
        toml::Value::try_into(written.parse().unwrap())
    }

    #[test]
    fn a_whole_id_selects_only_its_test_and_an_excuse_never_a_longer_name() {
        let ids = [
            "m::List",
            "m::ListAll",
            "x/m::List",
            "m::Get[a]",
            "m::Get[*]",
            "m::Put::one",
            "m::PutAll",
        ];
        let listed = TestIds::from(ids.map(String::from));
        let table: [(&str, &[&str], &[&str]); 9] = [
            ("'m::List'", &["m::List"], &["m::List"]),
            ("'List'", &ids[..3], &ids[..3]),
            ("'m::Lis'", &ids[..3], &[]),
            ("'m::List*'", &ids[..2], &ids[..2]),
            ("'x/m::'", &["x/m::List"], &["x/m::List"]),
            ("'m::Get'", &ids[3..5], &ids[3..5]),
            ("'m::Get[*]'", &["m::Get[*]"], &["m::Get[*]"]),
            ("'m::Put'", &ids[5..], &["m::Put::one"]),
            ("['m::List', 'm:?PutAll']", &["m::List", "m::PutAll"], &["m::List", "m::PutAll"]),
        ];
        for (written, selected, excused) in table {
            let tests = parse(written).unwrap();
            assert_eq!(
                Vec::from_iter(ids.into_iter().filter(|id| tests.selects(id, &listed))),
                selected,
                "{written}"
            );
            assert_eq!(
                Vec::from_iter(ids.into_iter().filter(|id| tests.excuses(id, &listed))),
                excused,
                "{written}"
            );
        }
    }

    #[test]
    fn each_filter_that_selects_nothing_is_named() {
        let listed = TestIds::from(["m::List".into()]);
        let tests = parse("['m::List', 'Lis', 'Typo']").unwrap();
        assert_eq!(Vec::from_iter(tests.unused(&listed).map(Glob::as_str)), ["Typo"]);
        assert!(parse("[]").is_err() && parse("3").is_err());
    }
}
