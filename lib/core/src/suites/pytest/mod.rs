use anyhow::Result;

use super::Suite;
use super::discover::Request;

pub fn suites(request: &mut Request) -> Result<Vec<Box<dyn Suite>>> {
    if request.declared { Err(request.error("this build has no suites of kind \"pytest\"")) } else { Ok(Vec::new()) }
}
