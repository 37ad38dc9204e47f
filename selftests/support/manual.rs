use std::fs;

use super::project_root;

/// The code blocks of a page of the manual, as (language, text).
pub fn blocks(page: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(project_root().join(page)).unwrap();
    let blocks = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    blocks.map(|(language, text)| (language.into(), text.into())).collect()
}

/// All of a page's blocks in one language, joined.
pub fn code(page: &str, language: &str) -> String {
    blocks(page).into_iter().filter(|block| block.0 == language).map(|block| block.1).collect()
}
