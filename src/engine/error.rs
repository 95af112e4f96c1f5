//! Why a change did not happen.

use std::fmt::Display;
use std::io;

use leasefs_api::{Failure, Refusal};
use leasefs_authorship::Unavailable;
use leasefs_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    #[error("{0}")]
    Refused(Box<Refusal>),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub type Result<T> = std::result::Result<T, SaveError>;

impl From<Box<Refusal>> for SaveError {
    fn from(refusal: Box<Refusal>) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Refusal> for SaveError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.into())
    }
}

impl From<Unavailable> for SaveError {
    fn from(Unavailable(why): Unavailable) -> Self {
        Self::Store(StoreError::Other(why))
    }
}

impl From<SaveError> for Failure {
    fn from(error: SaveError) -> Self {
        match error {
            SaveError::Refused(refusal) => Self::Refused(refusal),
            other => Self::Error(other.to_string()),
        }
    }
}

/// Background work has no caller to tell, so its failures go to the daemon's log.
pub fn report<T>(doing: &str, outcome: std::result::Result<T, impl Display>) -> Option<T> {
    (outcome.map_err(|error| tracing::warn!("{doing}: {error}"))).ok()
}
