//! Numbers of things, in words.

/// As in "1 test" and "2 tests".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {}", plural(number, noun))
}

pub fn plural(number: usize, noun: &str) -> String {
    if number == 1 { noun.into() } else { format!("{noun}s") }
}
