//! From a file to its pairs.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use java_properties::{LineContent, PropertiesIter};

use super::{Defaults, Entry, PropertiesError, kcat};

const MAX_FILE: u64 = 1 << 20;
const STRAY_BACKSLASH: &str = "a backslash starts no escape here; write it as \\\\, or use / in a path; \
    for kcat's key=value lines, pick librdkafka's defaults";

pub(super) fn read(path: &Path) -> Result<String, PropertiesError> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 <= MAX_FILE => Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned()),
        other => {
            let error = other.err().unwrap_or_else(|| io::Error::other("it is over 1 MiB"));
            Err(PropertiesError::Read { path: path.to_owned(), error })
        }
    }
}

/// The pairs as that client reads them, by their canonical keys.
pub(super) fn entries(text: &str, defaults: Defaults) -> Result<BTreeMap<String, Entry>, PropertiesError> {
    let text = tidy(text, defaults)?;
    let mut entries = BTreeMap::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        // The parser's own message may quote a secret.
        let line = line.map_err(|error| PropertiesError::Syntax {
            line: error.line_number(),
            problem: "a \\u needs four hex digits of one character; write a backslash itself as \\\\",
        })?;
        if let LineContent::KVPair(key, value) = line.content() {
            let (name, entry) = Entry::named(key, value, Some(line.line_number()))?;
            entries.insert(name, entry);
        }
    }
    Ok(entries)
}

/// Blanks the comments, trims each line so that a space after a `\` does no harm, and refuses what would be misread.
/// What comes out is in Java's syntax, line for line.
fn tidy(text: &str, defaults: Defaults) -> Result<String, PropertiesError> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(str::trim).zip(1..).peekable();
    let mut tidied = String::new();
    let mut is_continued = false;
    while let Some((line, number)) = lines.next() {
        if is_continued || !line.starts_with(['#', '!']) {
            let next_line = lines.peek().map_or("", |&(next, _)| next);
            let may_be_kcats = defaults == Defaults::Librdkafka && !is_continued;
            let translated = if may_be_kcats { kcat::line_for_java(line, next_line) } else { None };
            let line = translated.as_deref().unwrap_or(line);
            is_continued =
                check(line).map_err(|problem| PropertiesError::Syntax { line: Some(number), problem })?;
            tidied.push_str(line);
        }
        tidied.push('\n');
    }
    Ok(tidied)
}

/// Whether the next line continues this one.
fn check(line: &str) -> Result<bool, &'static str> {
    if line.contains([char::REPLACEMENT_CHARACTER, '\0']) {
        return Err("this is not UTF-8; save the file as UTF-8");
    }
    let mut chars = line.chars();
    while chars.any(|char| char == '\\') {
        match chars.next() {
            None => return Ok(true),
            Some(escaped) if "tnrfu\\ :=#!\"'".contains(escaped) => {}
            // Java would drop the backslash and librdkafka's tools would keep it.
            Some(_) => return Err(STRAY_BACKSLASH),
        }
    }
    Ok(false)
}
