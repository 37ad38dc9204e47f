//! Shows what a test prints as it runs, for `--no-capture`.

use std::io::{self, Write};

use gate_exec::Printed;
use gate_workspace::{Event, Workspace};

/// A line is held until it ends, so that a secret in it is seen whole, or until it is this long.
const LONGEST_LINE: usize = 1 << 20;
/// Of a longer line, this much is still held, since a secret may start there.
const HELD_BACK: usize = 64 << 10;

/// Passes output on, and tells the operator each line of it.
pub struct Echo<'a> {
    workspace: &'a Workspace<'a>,
    output: &'a mut dyn Write,
    printed: Printed,
    by: &'a str,
    line: Vec<u8>,
}

impl<'a> Echo<'a> {
    /// For a process that runs the tests of these ids.
    pub fn new(
        workspace: &'a Workspace<'a>,
        ids: &'a [String],
        printed: Printed,
        output: &'a mut dyn Write,
    ) -> Self {
        let id = ids.first().map_or("", String::as_str);
        let (target, name) = id.split_once("::").unwrap_or((id, id));
        let by = if ids.len() == 1 { name } else { target };
        Self { workspace, output, printed, by, line: Vec::new() }
    }

    /// Shows a last line that has no line break.
    pub fn finish(mut self) {
        self.show(0);
    }

    /// Shows what it holds, but for the last `held` bytes.
    fn show(&mut self, held: usize) {
        let mut text = String::from_utf8_lossy(&(self.printed)(&self.line)).into_owned();
        self.workspace.secrets.hide(&mut text);
        let cut = (0..=text.len().saturating_sub(held)).rfind(|at| text.is_char_boundary(*at));
        self.line = text.split_off(cut.unwrap_or(0)).into_bytes();
        for line in text.lines() {
            self.workspace.notify(Event::Printed { by: self.by, line });
        }
    }
}

impl Write for Echo<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece);
            if piece.ends_with(b"\n") {
                self.show(0);
            } else if self.line.len() > LONGEST_LINE {
                self.show(HELD_BACK);
            }
        }
        self.output.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
