//! Tells what kind of file a spectrum is, and unzips it.

use anyhow::{Context, Result, bail, ensure};
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

const MAX_UNZIPPED_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    Text,
    Fits,
    Hdf5,
}

/// A file that the readers can open by name.
pub(super) enum Plain {
    InPlace(PathBuf),
    Unzipped(tempfile::NamedTempFile),
}

impl Plain {
    pub fn path(&self) -> &Path {
        match self {
            Self::InPlace(path) => path,
            Self::Unzipped(file) => file.path(),
        }
    }
}

impl Format {
    /// Tells a file's format by its first bytes, whatever its name.
    pub fn open(path: &Path) -> Result<(Self, Plain)> {
        let kind = std::fs::metadata(path)?;
        ensure!(
            !kind.is_dir(),
            "it is a folder: name the spectra in it, or export a CASA or MIRIAD image to FITS (exportfits)"
        );
        ensure!(kind.is_file(), "it is a pipe or a device: save the spectrum to a file");
        let mut file = File::open(path)?;
        let head = head_of(&mut file)?;
        if !head.starts_with(b"\x1f\x8b") {
            return Ok((Self::of(&head)?, Plain::InPlace(path.into())));
        }
        file.rewind()?;
        let mut stream = flate2::read::MultiGzDecoder::new(file).take(MAX_UNZIPPED_BYTES);
        let damaged = "its gzip stream is damaged or cut short";
        let head = head_of(&mut stream).context(damaged)?;
        let (format, mut copy) = (Self::of(&head)?, tempfile::NamedTempFile::new()?);
        let bytes = std::io::copy(&mut head.chain(stream), &mut copy).context(damaged)?;
        ensure!(bytes < MAX_UNZIPPED_BYTES, "it unzips to over 1 GB: run gunzip on it first");
        Ok((format, Plain::Unzipped(copy)))
    }

    fn of(head: &[u8]) -> Result<Self> {
        let is_utf16 = head.starts_with(b"\xff\xfe") || head.starts_with(b"\xfe\xff");
        let has_hdf5_mark = |&at: &usize| head.get(at..).is_some_and(|rest| rest.starts_with(b"\x89HDF\r\n\x1a\n"));
        let kind = match head {
            [] => bail!("it is empty"),
            _ if head.starts_with(b"SIMPLE  =") => return Ok(Self::Fits),
            _ if [0, 512, 1024, 2048].iter().any(has_hdf5_mark) => return Ok(Self::Hdf5),
            _ if head.starts_with(b"SQLite format") => "a SQLite database (a catalogue goes after --catalog)",
            _ if head.starts_with(b"PK\x03\x04") => "a zip archive or a spreadsheet (unzip it, or save it as CSV)",
            _ if head.starts_with(b"\x93NUMPY") => "a NumPy array (save it with numpy.savetxt)",
            _ if is_utf16 || !head.contains(&0) => return Ok(Self::Text),
            _ => "binary data (export a CLASS or CASA file to FITS)",
        };
        bail!("it is {kind}, and a spectrum is text, FITS or HDF5")
    }
}

fn head_of(stream: &mut impl Read) -> std::io::Result<Vec<u8>> {
    let mut head = Vec::new();
    stream.take(4096).read_to_end(&mut head)?;
    Ok(head)
}
