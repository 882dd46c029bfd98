//! Keeps a TLS configuration up to date with the files that it was made from.

use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use super::TlsError;
use super::source::Source;
use crate::common::lock;

pub(super) trait Settings {
    type Built;

    fn sources(&self) -> impl Iterator<Item = &Source>;
    fn load(&self) -> Result<Self::Built, TlsError>;
}

pub(super) struct Renewing<S: Settings>(Mutex<State<S>>);

struct State<S: Settings> {
    /// With the fingerprint of its files when they were last looked at. `None` for a ready configuration.
    settings: Option<(S, Vec<u8>)>,
    built: Arc<S::Built>,
}

/// By content, since a renewed file may keep its size and its time.
fn fingerprint(settings: &impl Settings) -> Vec<u8> {
    let texts =
        settings.sources().filter(|source| source.may_change()).filter_map(|source| source.read().ok());
    texts.fold(Sha256::new(), |digest, text| digest.chain_update(&*text)).finalize().to_vec()
}

impl<S: Settings> Renewing<S> {
    pub(super) fn new(settings: S) -> Result<Self, TlsError> {
        let fingerprint = fingerprint(&settings);
        let built = Arc::new(settings.load()?);
        Ok(Self(Mutex::new(State { settings: Some((settings, fingerprint)), built })))
    }

    pub(super) fn fixed(built: Arc<S::Built>) -> Self {
        Self(Mutex::new(State { settings: None, built }))
    }

    pub(super) fn replace(&self, settings: S) -> Result<(), TlsError> {
        let new = Self::new(settings)?;
        std::mem::swap(&mut *lock(&self.0), &mut *lock(&new.0));
        Ok(())
    }

    pub(super) fn current(&self) -> Arc<S::Built> {
        let State { settings, built } = &mut *lock(&self.0);
        if let Some((settings, last)) = settings
            && std::mem::replace(last, fingerprint(settings)) != *last
        {
            // A certificate and its key are seldom replaced at the same instant.
            match settings.load() {
                Ok(renewed) => *built = Arc::new(renewed),
                Err(error) => log::warn!("the TLS files have changed, and the old ones stay in use: {error}"),
            }
        }
        Arc::clone(built)
    }
}
