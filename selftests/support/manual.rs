//! The manual's code blocks, so that tests run its examples as they are written.

use std::fs;

use super::project_root;

pub struct Block {
    /// The `##` heading that it stands under.
    pub section: String,
    pub language: String,
    pub text: String,
}

pub fn blocks(page: &str) -> Vec<Block> {
    let page = fs::read_to_string(project_root().join(page)).unwrap();
    let mut blocks = Vec::new();
    let mut section = "";
    let mut lines = page.lines();
    while let Some(line) = lines.next() {
        if let Some(heading) = line.strip_prefix("## ") {
            section = heading;
        } else if let Some(language) = line.trim_start().strip_prefix("```") {
            let code = lines.by_ref().take_while(|line| line.trim() != "```");
            let text = code.map(|line| format!("{line}\n")).collect();
            blocks.push(Block { section: section.into(), language: language.into(), text });
        }
    }
    blocks
}

/// All of a page's blocks in one language, joined.
pub fn code(page: &str, language: &str) -> String {
    code_where(page, |block| block.language == language)
}

/// The blocks of a page that `wanted` picks, joined.
pub fn code_where(page: &str, wanted: impl Fn(&Block) -> bool) -> String {
    blocks(page).into_iter().filter(wanted).map(|block| block.text).collect()
}
