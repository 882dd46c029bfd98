//! Where certificates and keys are kept.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use zeroize::Zeroizing;

use super::TlsError;

const MAX_SIZE: u64 = 16 << 20;

pub(super) type Content = Zeroizing<Vec<u8>>;

#[derive(Clone)]
pub(super) enum Source {
    File(PathBuf),
    /// Its PEM files, one after another.
    Folder(PathBuf),
    Memory(Content),
}

impl Source {
    pub(super) fn may_change(&self) -> bool {
        !matches!(self, Self::Memory(_))
    }

    pub(super) fn read(&self) -> Result<Content, TlsError> {
        let content = match self {
            Self::File(path) => read_file(path),
            Self::Folder(path) => read_folder(path),
            Self::Memory(content) => Ok(content.clone()),
        };
        content.map_err(|error| TlsError::Read { what: format!("{self:?}"), error })
    }

    pub(super) fn unusable(&self, problem: impl fmt::Display) -> TlsError {
        TlsError::Content { what: format!("{self:?}"), problem: problem.to_string() }
    }
}

fn read_file(path: &Path) -> io::Result<Content> {
    let file = fs::File::open(path)?;
    // With room for it all, growing leaves no copy of a key behind.
    let mut content = Content::new(Vec::with_capacity(file.metadata()?.len().min(MAX_SIZE) as usize + 1));
    file.take(MAX_SIZE + 1).read_to_end(&mut content)?;
    within_limit(content)
}

fn read_folder(folder: &Path) -> io::Result<Content> {
    let is_pem = |path: &PathBuf| path.extension().is_some_and(|it| it == "pem" || it == "crt" || it == "0");
    let mut paths = Vec::from_iter(fs::read_dir(folder)?.flatten().map(|file| file.path()).filter(is_pem));
    paths.sort();
    let mut bundle = Content::default();
    // A system's folder often has links to certificates that were removed.
    for content in paths.iter().filter_map(|path| read_file(path).ok()) {
        bundle.extend_from_slice(&content);
        bundle.push(b'\n');
        bundle = within_limit(bundle)?;
    }
    Ok(bundle)
}

fn within_limit(content: Content) -> io::Result<Content> {
    if content.len() as u64 > MAX_SIZE { Err(io::Error::other("it is over 16 MiB")) } else { Ok(content) }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) if path.to_string_lossy().contains("-----") => {
                f.write_str("PEM text that was given as a path")
            }
            Self::File(path) => write!(f, "the file {path:?}"),
            Self::Folder(path) => write!(f, "the folder {path:?}"),
            Self::Memory(_) => f.write_str("the text in memory"),
        }
    }
}
