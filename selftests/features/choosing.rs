//! The daily loop's ways to choose, repeat and watch tests.

mod arguments;
mod places;
mod repeats;
mod subtests;
#[cfg(target_os = "linux")]
mod watching;

fn package(name: &str, more: &str) -> String {
    format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n{more}\n")
}
