//! From a file to its pairs.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use java_properties::{LineContent, PropertiesIter};

use super::PropertiesError;

const MAX_FILE: u64 = 1 << 20;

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

/// Calls `take` with the number of each pair's line, its key and its value.
pub(super) fn each_pair(
    text: &str,
    mut take: impl FnMut(usize, &str, &str) -> Result<(), PropertiesError>,
) -> Result<(), PropertiesError> {
    let text = tidy(text)?;
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        // The parser's own message may quote a secret.
        let line = line.map_err(|error| PropertiesError::Syntax {
            line: error.line_number(),
            problem: "a \\u needs four hex digits of one character; write a backslash itself as \\\\",
        })?;
        if let LineContent::KVPair(key, value) = line.content() {
            take(line.line_number(), key, value)?;
        }
    }
    Ok(())
}

/// Blanks the comments, trims each line so that a space after a `\` does no harm, and refuses what would be misread.
fn tidy(text: &str) -> Result<String, PropertiesError> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (mut tidied, mut is_continued) = (String::new(), false);
    for (line, number) in text.split(['\n', '\r']).map(str::trim).zip(1..) {
        if is_continued || !line.starts_with(['#', '!']) {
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
            Some(_) => return Err("a backslash starts no escape here; write it as \\\\, or use / in a path"),
        }
    }
    Ok(false)
}
