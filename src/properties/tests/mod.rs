mod extremes;
mod files;
mod keys;
#[cfg(feature = "msk-iam")]
mod logins;
mod meanings;
mod running;
mod table;

use std::fmt::Debug;
use std::path::PathBuf;
use std::time::Duration;

use log::Level;

use super::reader::Reader;
use super::{Defaults, Properties, PropertiesError};

impl Properties {
    /// With no `${...}` filled in.
    fn reader(&self, client: &'static str) -> Result<Reader<'_>, PropertiesError> {
        Reader::new(&self.entries, &self.file, self.defaults, client)
    }
}

/// Either `with` or `librdkafkas`.
type Load = fn(&str) -> Properties;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// These lines, after one for the brokers.
fn with(lines: &str) -> Properties {
    Properties::parse(&format!("bootstrap.servers=kafka:9092\n{lines}")).unwrap()
}

/// The same, under librdkafka's defaults.
fn librdkafkas(lines: &str) -> Properties {
    with(lines).defaults(Defaults::Librdkafka)
}

/// What is logged when a client's settings are read.
fn notes<T>(
    properties: &Properties,
    read: fn(&Reader<'_>) -> Result<T, PropertiesError>,
) -> Vec<(Level, String)> {
    let reader = properties.reader("this client").unwrap();
    read(&reader).unwrap();
    reader.notes()
}

#[track_caller]
fn assert_warns(notes: &[(Level, String)], phrase: &str) {
    assert!(notes.iter().any(|(level, note)| *level == Level::Warn && note.contains(phrase)), "{notes:?}");
    assert!(!format!("{notes:?}").contains("hunter2"), "{notes:?}");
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
