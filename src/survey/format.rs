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
    Class,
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
        if head.starts_with(b"PK\x03\x04") {
            return Self::of_archive(file);
        }
        if !head.starts_with(b"\x1f\x8b") {
            return Ok((Self::of(&head)?, Plain::InPlace(path.into())));
        }
        file.rewind()?;
        Self::unzipped(flate2::read::MultiGzDecoder::new(file), "gzip stream")
    }

    /// MADCUBA's `.spec` is a zip archive of one FITS table and its history.
    fn of_archive(file: File) -> Result<(Self, Plain)> {
        let (damaged, mut buffer) =
            ("its zip archive is damaged or cut short", vec![0; rawzip::RECOMMENDED_BUFFER_SIZE]);
        let archive = rawzip::ZipArchive::from_file(file, &mut buffer).context(damaged)?;
        let (mut entries, mut found) = (archive.entries(&mut buffer), Vec::new());
        while let Some(entry) = entries.next_entry().context(damaged)? {
            let name = entry.file_path().as_bytes().to_ascii_lowercase();
            if name.ends_with(b".fits") && !name.starts_with(b"__macosx") {
                found.push((entry.wayfinder(), entry.compression_method()));
            }
        }
        let [(place, method)] = found[..] else {
            bail!("it is a zip archive or a spreadsheet, and holds no single FITS file: unzip it, or save it as CSV");
        };
        let entry = archive.get_entry(place).context(damaged)?;
        let stream: Box<dyn Read> = match method {
            rawzip::CompressionMethod::DEFLATE => Box::new(flate2::read::DeflateDecoder::new(entry.reader())),
            _ => Box::new(entry.reader()),
        };
        Self::unzipped(entry.verifying_reader(stream), "zip archive")
    }

    fn unzipped(stream: impl Read, what: &str) -> Result<(Self, Plain)> {
        let (mut stream, damaged) = (stream.take(MAX_UNZIPPED_BYTES), || format!("its {what} is damaged or cut short"));
        let head = head_of(&mut stream).with_context(damaged)?;
        let (format, mut copy) = (Self::of(&head)?, tempfile::NamedTempFile::new()?);
        let bytes = std::io::copy(&mut head.chain(stream), &mut copy).with_context(damaged)?;
        ensure!(bytes < MAX_UNZIPPED_BYTES, "it unzips to over 1 GB: unzip it first");
        Ok((format, Plain::Unzipped(copy)))
    }

    fn of(head: &[u8]) -> Result<Self> {
        let is_utf16 = head.starts_with(b"\xff\xfe") || head.starts_with(b"\xfe\xff");
        let has_hdf5_mark = |&at: &usize| head.get(at..).is_some_and(|rest| rest.starts_with(b"\x89HDF\r\n\x1a\n"));
        let kind = match head {
            [] => bail!("it is empty"),
            _ if head.starts_with(b"SIMPLE  =") => return Ok(Self::Fits),
            _ if [0, 512, 1024, 2048].iter().any(has_hdf5_mark) => return Ok(Self::Hdf5),
            _ if super::class::is_class(head) => return Ok(Self::Class),
            _ if head.starts_with(b"SQLite format") => "a SQLite database (a catalogue goes after --catalog)",
            _ if head.starts_with(b"PK\x03\x04") => "a zip archive or a spreadsheet (unzip it, or save it as CSV)",
            _ if head.starts_with(b"\x93NUMPY") => "a NumPy array (save it with numpy.savetxt)",
            _ if is_utf16 || !head.contains(&0) => return Ok(Self::Text),
            _ => "binary data (export a GILDAS or CASA image to FITS)",
        };
        bail!("it is {kind}, and a spectrum is text, FITS, HDF5, or a file of CLASS or MADCUBA")
    }
}

fn head_of(stream: &mut impl Read) -> std::io::Result<Vec<u8>> {
    let mut head = Vec::new();
    stream.take(4096).read_to_end(&mut head)?;
    Ok(head)
}
