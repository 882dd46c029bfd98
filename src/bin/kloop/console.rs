//! What people read: messages and progress.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::result::Result;

/// One line on standard error. If that is closed, there is nobody to tell.
pub(crate) fn tell(message: impl Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

/// A count of records on standard error, if that is a terminal and `data` is not.
pub(crate) fn progress(data: &impl IsTerminal, verb: &'static str) -> ProgressBar {
    if data.is_terminal() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{spinner} {human_pos} records {msg} in {elapsed}");
    let bar = ProgressBar::new_spinner().with_style(style.expect("the template is constant"));
    bar.with_message(verb).with_finish(ProgressFinish::AndClear)
}

/// Whether a terminal might take it for an order, or let it reorder the text around it.
pub(crate) fn steers(char: char) -> bool {
    char.is_control()
        || matches!(char, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
}

pub(crate) fn escape(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for char in chunk.valid().chars() {
            if steers(char) { text.extend(char.escape_default()) } else { text.push(char) }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// A closed pipe is no failure.
pub(crate) fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}").into())
        }
        _ => Ok(()),
    }
}
