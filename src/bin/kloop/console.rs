//! What people read: messages, progress and tables.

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

/// Aligned columns, with every cell escaped.
pub(crate) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows = [heading.map(str::to_owned)].into_iter().chain(rows);
    let rows = Vec::from_iter(rows.map(|row| row.map(|cell| escape(cell.as_bytes()))));
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(100);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        String::from_iter(row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")))
    };
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}

pub(crate) fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    or_dash((!items.is_empty()).then(|| items.join(",")))
}
