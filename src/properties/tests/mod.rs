mod files;
mod keys;
#[cfg(feature = "msk-iam")]
mod logins;
mod table;

use std::fmt::Debug;
use std::path::PathBuf;

use super::{Properties, PropertiesError};

/// These lines, after one for the brokers.
fn with(lines: &str) -> Properties {
    Properties::parse(&format!("bootstrap.servers=kafka:9092\n{lines}")).unwrap()
}

#[track_caller]
fn assert_fails<T: Debug>(result: Result<T, PropertiesError>, phrases: &[&str]) {
    let error = result.unwrap_err();
    assert!(
        phrases.iter().all(|phrase| error.to_string().contains(phrase)),
        "{phrases:?} should be in: {error}"
    );
    assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
}

/// A config has no equality, but its `Debug` shows its settings.
#[track_caller]
fn assert_same<T: Debug>(read: Result<T, PropertiesError>, expected: T) {
    assert_eq!(format!("{:#?}", read.unwrap()), format!("{expected:#?}"));
}

/// A file that lasts as long as this.
struct Saved(PathBuf);

impl Saved {
    fn new(name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = std::env::temp_dir().join(format!("kloop-{}-{name}", std::process::id()));
        std::fs::write(&path, content).unwrap();
        Self(path)
    }
}

impl Drop for Saved {
    fn drop(&mut self) {
        std::fs::remove_file(&self.0).unwrap();
    }
}
