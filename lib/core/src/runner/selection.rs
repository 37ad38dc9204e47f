//! Which tests a run is about.

use std::collections::HashSet;

use super::options::Options;

pub struct Selection<'a> {
    options: &'a Options,
    only: Option<HashSet<&'a str>>,
}

impl<'a> Selection<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, only: options.only.as_ref().map(|ids| ids.iter().map(String::as_str).collect()) }
    }

    pub fn is_everything(&self) -> bool {
        self.options.filters.is_empty() && self.only.is_none() && self.options.shard.is_none()
    }

    pub fn wants(&self, id: &str) -> bool {
        let filters = &self.options.filters;
        let named =
            |only: &HashSet<&str>| only.contains(id) || id.match_indices("::").any(|(at, _)| only.contains(&id[..at]));
        (filters.is_empty() || filters.iter().any(|filter| filter.selects(id))) && self.only.as_ref().is_none_or(named)
    }
}
