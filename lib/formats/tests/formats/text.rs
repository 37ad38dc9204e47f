//! Text for terminals and logs.

use std::borrow::Cow;

use gate_formats::{one_line, printable};
use proptest::prelude::*;

use crate::{hostile_text, seeded};

#[test]
fn controls_become_visible_and_colour_goes() {
    for (raw, shown) in [
        ("\x1b[1;31mred\x1b[m", "red"),
        ("\x1b[2J\x1b]0;title\x07", r"\x1b[2J\x1b]0;title\x07"),
        ("a\rb\0\x7f", r"a\rb\x00\x7f"),
        ("\u{9b}31m\u{202e}", r"\u{9b}31m\u{202e}"),
        ("\x1b\x1b[0m[31m", r"\x1b[31m"),
        ("cut\x1b[3", r"cut\x1b[3"),
    ] {
        assert_eq!(printable(raw), shown);
    }
    assert!(matches!(printable("plain\tcafé 👩‍💻\n"), Cow::Borrowed(_)));
}

#[test]
fn one_line_joins_and_shortens() {
    assert_eq!(one_line("  a\n\n\tb  c\n", 20), "a b  c");
    assert_eq!(one_line("ééé", 3), "ééé");
    assert_eq!(one_line("éééé", 3), "éé…");
    assert_eq!(one_line("abc", 0), "");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_control_survives(text in hostile_text(), most in 0..40usize) {
        let shown = printable(&text);
        prop_assert!(!shown.contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
        prop_assert_eq!(printable(&shown), &*shown);
        let line = one_line(&text, most);
        prop_assert!(line.chars().count() <= most && !line.contains(char::is_control));
    }
}
