//! What the library's entry points fail with. Inside it, errors are `anyhow`'s, and are marked where their cause is known.

use std::fmt;

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A survey file, a setting or an argument cannot be meant.
    Settings,
    /// A spectrum or a cube cannot be read.
    Spectrum,
    /// A catalogue cannot be read, or lacks a species.
    Catalog,
    /// A model cannot be read, or has a value that cannot be meant.
    Model,
    /// Earlier results cannot be read.
    Results,
    /// A file or a folder cannot be written, or would replace something.
    Output,
    /// The work was stopped before it had finished.
    Interrupted,
    Other,
}

/// It displays as the message that the command line gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    fn of(error: &anyhow::Error, usual: ErrorKind) -> Self {
        Self::new(error.downcast_ref().map_or(usual, Self::kind), format!("{error:#}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::of(&error, ErrorKind::Other)
    }
}

pub(crate) trait Blame<T> {
    /// Says what an error is about, unless something nearer to its cause has.
    fn blame(self, kind: ErrorKind) -> anyhow::Result<T>;
}

impl<T> Blame<T> for anyhow::Result<T> {
    fn blame(self, kind: ErrorKind) -> Self {
        self.map_err(|error| Error::of(&error, kind).into())
    }
}
