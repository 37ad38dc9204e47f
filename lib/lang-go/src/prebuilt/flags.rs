//! Takes apart the arguments that `go test` gives a test binary.

/// A binary's arguments, less those that have been taken out.
#[derive(Clone)]
pub struct Flags(pub Vec<String>);

impl Flags {
    /// Takes out each `-NAME=VALUE` and `-NAME VALUE`, and returns the last value.
    pub fn take(&mut self, name: &str) -> Option<String> {
        let mut last = None;
        while let Some(place) = self.place_of(name) {
            let word = self.0.remove(place);
            last = match word.split_once('=') {
                Some((_, value)) => Some(value.into()),
                None => (place < self.0.len()).then(|| self.0.remove(place)),
            };
        }
        last.filter(|value| !value.is_empty())
    }

    /// The last value of a flag that has one.
    pub fn value(&self, name: &str) -> Option<String> {
        self.clone().take(name)
    }

    /// What follows the `=` of a flag that may stand alone, which then means `true`.
    pub fn switch(&self, name: &str) -> Option<&str> {
        let word = self.0.iter().rfind(|word| is_named(word, name))?;
        Some(word.split_once('=').map_or("true", |(_, value)| value)).filter(|it| *it != "false")
    }

    fn place_of(&self, name: &str) -> Option<usize> {
        self.0.iter().take_while(|word| *word != "--").position(|word| is_named(word, name))
    }
}

fn is_named(word: &str, name: &str) -> bool {
    word.starts_with('-') && word.trim_start_matches('-').split('=').next() == Some(name)
}

/// The alternatives in a pattern for `-test.run`. Each is the part for the test's own name, and the
/// rest from its first `/` on. Like `go`, this heeds neither `|` nor `/` in brackets.
pub fn alternatives(pattern: &str) -> Vec<(&str, &str)> {
    let mut found = Vec::new();
    let mut start = 0;
    let mut slash = None;
    let mut classes = 0u32;
    let mut groups = 0i32;
    let mut bytes = pattern.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        let is_outside = classes == 0 && groups == 0;
        match byte {
            b'\\' => drop(bytes.next()),
            b'[' => classes += 1,
            b']' => classes = classes.saturating_sub(1),
            b'(' if classes == 0 => groups += 1,
            b')' if classes == 0 => groups -= 1,
            b'/' if is_outside => slash = slash.or(Some(at)),
            b'|' if is_outside => {
                found.push(pattern[start..at].split_at(slash.take().unwrap_or(at) - start));
                start = at + 1;
            }
            _ => {}
        }
    }
    found.push(pattern[start..].split_at(slash.unwrap_or(pattern.len()) - start));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_cut_where_go_cuts_it() {
        assert_eq!(alternatives(""), [("", "")]);
        assert_eq!(alternatives("^(A|B)$/x/y"), [("^(A|B)$", "/x/y")]);
        assert_eq!(alternatives(r"A/x|B[|/]\||/z"), [("A", "/x"), (r"B[|/]\|", ""), ("", "/z")]);
    }

    #[test]
    fn a_flag_is_taken_in_each_spelling_and_the_last_wins() {
        let words = "-test.run=A -test.runs -test.v --test.run B -x -- -test.run=C";
        let mut flags = Flags(words.split(' ').map(String::from).collect());
        assert_eq!(flags.take("test.run").as_deref(), Some("B"));
        assert_eq!(flags.0.join(" "), "-test.runs -test.v -x -- -test.run=C");
        assert_eq!((flags.switch("test.v"), flags.switch("test.short")), (Some("true"), None));
    }
}
