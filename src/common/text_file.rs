//! Reads a small file of text, as people save it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_FILE: u64 = 1 << 20;

/// Up to 1 MiB, in UTF-8 or in the encoding that its byte order mark names.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    let size = File::open(path)?.take(MAX_FILE + 1).read_to_end(&mut bytes)?;
    if size as u64 > MAX_FILE {
        return Err(io::Error::other("it is over 1 MiB"));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
