//! A checksum of a whole HDF5 file, kept after the file's last byte, where the HDF5 library does not look.
//!
//! HDF5's own checksums leave out texts, and are read by the very code that damaged bytes can crash. The library cuts
//! the seal off when it changes a file, so a deliberate edit is not taken for damage.

use crate::survey::hdf5::guarded;
use anyhow::{Result, ensure};
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use xxhash_rust::xxh3::Xxh3;

const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
const BUFFER_BYTES: usize = 1 << 18;

/// Call it once HDF5 has closed the file.
pub fn seal(path: &Path) -> Result<()> {
    let mut file = File::options().read(true).append(true).open(path)?;
    let seal = seal_of(&file, file.metadata()?.len())?;
    Ok(file.write_all(seal.as_bytes())?)
}

/// Reads a file that should be sealed, and fails if it is damaged. `read` must not log, nor use other threads.
pub fn read<T>(path: &Path, read: impl Fn() -> Result<T>) -> Result<T> {
    if !verify(path)? {
        guarded(path, || read().map(drop))?;
    }
    read()
}

/// False for a file without a seal: release 0.1.0 wrote it, or another program has changed it.
pub fn verify(path: &Path) -> Result<bool> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let Some(end) = end_of_hdf5(&file).filter(|&end| end < length) else { return Ok(false) };
    let expected = seal_of(&file, end)?;
    let mut found = vec![0; expected.len()];
    ensure!(
        file.read_exact_at(&mut found, end).is_ok() && found == expected.as_bytes(),
        "it is damaged: its bytes no longer match the checksum that was written with them"
    );
    Ok(true)
}

fn seal_of(file: &File, length: u64) -> io::Result<String> {
    let mut hasher = Xxh3::new();
    io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, file.take(length)), &mut hasher)?;
    Ok(format!("\nspectuner-mpi xxh3 {:016x}\n", hasher.digest()))
}

/// The superblock's End of File Address (HDF5 File Format Specification, II.A), in a file with 8-byte addresses.
fn end_of_hdf5(file: &File) -> Option<u64> {
    let mut superblock = [0; 48];
    file.read_exact_at(&mut superblock, 0).ok()?;
    let at = if superblock.strip_prefix(SIGNATURE)?[0] == 0 { 40 } else { 28 };
    Some(u64::from_le_bytes(*superblock[at..].first_chunk()?))
}
