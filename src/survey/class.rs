//! CLASS's own binary files, of type 1 and type 2.
//!
//! Each spectrum is given the cards that CLASS would write for it in FITS, and is then treated as a row of a table.

use super::fits::{Header, Rows};
use super::trace::{Trace, ensure_channels};
use crate::settings::Spectrum;
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The sections of a spectrum's header.
const GENERAL: i32 = -2;
const POSITION: i32 = -3;
const SPECTROSCOPY: i32 = -4;
const CALIBRATION: i32 = -14;
const OWN_AXIS: i32 = -16;
const MAX_SECTIONS: usize = 100;
/// The quality that CLASS's TAG gives to a spectrum that is never to be used.
const DELETED: i32 = 9;
const EXPORT: &str = "write it as FITS from CLASS";

/// The first four bytes give the file's type and its byte order. Without a letter, numbers are in the VAX's format.
pub(super) fn is_class(head: &[u8]) -> bool {
    matches!(head, [b'1' | b'2' | b'9', b'A' | b'B' | b' ', b' ', b' ', rest @ ..] if rest.iter().take(16).any(|&byte| byte == 0))
}

/// A stretch of the file. CLASS counts in words of four bytes. What lies past its end reads as zero.
struct Words {
    bytes: Vec<u8>,
    is_big_endian: bool,
}

impl Words {
    fn at<const N: usize>(&self, word: usize) -> [u8; N] {
        let mut bytes = self.bytes.get(4 * word..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N]);
        if self.is_big_endian {
            bytes.reverse();
        }
        bytes
    }

    fn int(&self, word: usize) -> i32 {
        i32::from_le_bytes(self.at(word))
    }

    /// A count or an address, of one word or of two.
    fn size(&self, word: usize, words: usize) -> usize {
        let size =
            if words == 1 { u32::from_le_bytes(self.at(word)).into() } else { u64::from_le_bytes(self.at(word)) };
        // No file is this long, and sums of such numbers cannot overflow.
        size.min(1 << 40) as usize
    }

    fn single(&self, word: usize) -> f64 {
        f32::from_le_bytes(self.at(word)).into()
    }

    fn double(&self, word: usize) -> f64 {
        f64::from_le_bytes(self.at(word))
    }

    fn name(&self, word: usize) -> String {
        String::from_utf8_lossy(self.bytes.get(4 * word..4 * word + 12).unwrap_or_default())
            .trim_matches([' ', '\0'])
            .into()
    }
}

struct Class {
    file: File,
    words: usize,
    is_big_endian: bool,
    /// The words in a count or an address: 1 in a file of type 1, and 2 in one of type 2.
    wide: usize,
}

/// What the index says about one spectrum.
struct Entry {
    /// Its first word.
    start: usize,
    number: usize,
    /// Negative once the spectrum has been written again.
    version: i32,
    /// The source, the line, the telescope and the scan.
    names: [String; 4],
    offsets_rad: [f64; 2],
    /// Of its coordinates: 2 is equatorial, 3 Galactic and 5 ICRS.
    system: i32,
    is_spectrum: bool,
    quality: i32,
}

pub(super) fn read(path: &Path, options: &Spectrum) -> Result<Vec<Trace>> {
    let (file, mut code) = (File::open(path)?, [0; 2]);
    file.read_exact_at(&mut code, 0)?;
    ensure!(code[1] != b' ', "it is a CLASS file with the numbers of a VAX: {EXPORT}");
    let (words, wide) = (file.metadata()?.len() as usize / 4, if code[0] == b'2' { 2 } else { 1 });
    let class = Class { file, words, is_big_endian: code[1] == b'B', wide };
    let entries = class.index()?;
    let identity = |entry: &Entry| (entry.number, entry.names.clone());
    let current: BTreeSet<_> = entries.iter().filter(|entry| entry.version > 0).map(identity).collect();
    let (mut rows, mut skipped) = (Rows::new(options)?, 0);
    for (number, entry) in (1..).zip(&entries) {
        let is_dropped = entry.quality == DELETED || (entry.version < 0 && current.contains(&identity(entry)));
        if !entry.is_spectrum || (is_dropped && options.rows.is_empty()) {
            skipped += 1;
        } else if rows.wants(number, &entry.names) {
            let added = class.spectrum(entry).and_then(|(header, values)| rows.add(number, header, values));
            added.with_context(|| format!("row {number}"))?;
        }
    }
    let mut traces = rows.finish(entries.len())?;
    ensure!(!traces.is_empty(), "it is a CLASS file with no spectra");
    let note = format!("{skipped} entries were left out, as older versions, tagged as deleted, or no spectra");
    traces[0].stated.notes.extend((skipped > 0).then_some(note));
    Ok(traces)
}

impl Class {
    fn read(&self, start: usize, count: usize) -> Result<Words> {
        ensure!(start.saturating_add(count) <= self.words, "it is a CLASS file that is damaged or cut short");
        let mut bytes = vec![0; 4 * count];
        self.file.read_exact_at(&mut bytes, 4 * start as u64)?;
        Ok(Words { bytes, is_big_endian: self.is_big_endian })
    }

    /// The index lies in pieces, which the file's first record lists.
    fn index(&self) -> Result<Vec<Entry>> {
        let (head, wide) = (self.read(0, 14)?, self.wide);
        let size = |word| head.size(word, 1);
        let (record, each, count, mut per_piece, pieces, list) = match wide {
            1 => (128, 32, size(4), size(2), size(3), 5),
            _ => (size(1), size(4), head.size(6, 2), size(11), size(12), 14),
        };
        ensure!(wide == 1 || head.int(2) == 1, "it is a GILDAS file, but not one of CLASS's");
        let count = count.saturating_sub(1);
        ensure!((26..=64).contains(&each) && count <= self.words / each, "its CLASS index is damaged");
        let (starts, mut entries) = (self.read(list, pieces * wide)?, Vec::new());
        let word_of = |record_number: usize| record_number.saturating_sub(1).saturating_mul(record).min(1 << 40);
        for piece in 0..pieces {
            for at in 0..per_piece.min(count - entries.len()) {
                let row = self.read(word_of(starts.size(piece * wide, wide)) + at * each, each)?;
                let (within, number, names) = if wide == 1 { (1, 1, 3) } else { (row.size(2, 1), 3, 6) };
                let scan = row.size(names + if wide == 1 { 16 } else { 17 }, wide);
                entries.push(Entry {
                    start: word_of(row.size(0, wide)) + within.saturating_sub(1),
                    number: row.size(number, wide),
                    version: row.int(names - 1),
                    names: [row.name(names), row.name(names + 3), row.name(names + 6), format!("scan{scan}")],
                    offsets_rad: [row.single(names + 11), row.single(names + 12)],
                    system: row.int(names + 13),
                    is_spectrum: row.int(names + 14) == 0,
                    quality: row.int(names + 15),
                });
            }
            // The growth of the pieces is given in tenths.
            per_piece = per_piece.saturating_mul(if wide == 2 && head.int(13) == 20 { 2 } else { 1 });
        }
        ensure!(entries.len() == count, "its CLASS index is damaged");
        Ok(entries)
    }

    fn spectrum(&self, entry: &Entry) -> Result<(Header, Vec<f32>)> {
        let (head, wide) = (self.read(entry.start, 11)?, self.wide);
        let (sections, list, data) = if wide == 1 { (head.size(7, 1), 9, 4) } else { (head.size(2, 1), 11, 5) };
        ensure!(head.bytes.starts_with(b"2 ") && sections <= MAX_SECTIONS, "its CLASS header is damaged");
        let list = self.read(entry.start + list, sections * (1 + 2 * wide))?;
        let part = |address: usize, count| self.read((entry.start + address).saturating_sub(1), count);
        let section = |id: i32| {
            let size = |at: usize| list.size(sections + at * wide, wide);
            (0..sections)
                .find(|&at| list.int(at) == id)
                .map(|at| part(size(sections + at), size(at).min(32)))
                .transpose()
        };
        ensure!(section(OWN_AXIS)?.is_none(), "its channels are unevenly spaced: RESAMPLE it in CLASS");
        let axis = section(SPECTROSCOPY)?.context("it has no frequency axis")?;
        let channels = head.size(data + wide, wide);
        ensure_channels(channels)?;
        if axis.size(5, 1) != channels {
            bail!("its header is damaged, or is in a layout that this program does not know: {EXPORT}");
        }
        let data = part(head.size(data, wide), channels)?;
        let values =
            (0..channels).map(|at| data.single(at)).map(|k| if k == axis.single(11) { f32::NAN } else { k as f32 });

        let mut header = Header::default();
        let [object, _, telescope, _] = &entry.names;
        let texts =
            [("ORIGIN", "CLASS"), ("CTYPE1", "FREQ"), ("BUNIT", "K"), ("OBJECT", object), ("TELESCOP", telescope)];
        texts.iter().for_each(|(key, text)| header.push_text(key, text));
        // The channels' spacing is the observatory's, and the axis is the source's. A factor of −1 means "not known".
        let doppler = Some(axis.double(15)).filter(|doppler| doppler.abs() < 0.99).unwrap_or(0.0);
        let velocity =
            ["VELO-HEL", "VELO-OBS", "VELO-EAR"].get(axis.size(14, 1).wrapping_sub(2)).unwrap_or(&"VELO-LSR");
        let mut numbers = vec![
            ("RESTFREQ", axis.double(3) * 1e6),
            ("CRVAL1", 0.0),
            ("CRPIX1", axis.single(6)),
            ("CDELT1", axis.single(7) * 1e6 / (1.0 + doppler)),
            (velocity, axis.single(10) * 1e3),
            ("CDELT2", entry.offsets_rad[0].to_degrees()),
            ("CDELT3", entry.offsets_rad[1].to_degrees()),
        ];
        if let Some(general) = section(GENERAL)? {
            numbers.extend([("TSYS", general.single(7)), ("OBSTIME", general.single(8))]);
        }
        if let Some(calibration) = section(CALIBRATION)?.filter(|calibration| calibration.single(0) > 0.0) {
            numbers.extend([("BEAMEFF", calibration.single(0)), ("FORWEFF", calibration.single(1))]);
        }
        if let (Some(position), 2 | 3 | 5) = (section(POSITION)?, entry.system) {
            // Newer files put the code of the system where older ones have the equinox.
            let (equinox, lon) = if position.int(3) == entry.system { (4, 6) } else { (3, 4) };
            let kinds = if entry.system == 3 { ["GLON", "GLAT"] } else { ["RA", "DEC"] };
            header.push_text("CTYPE2", kinds[0]);
            header.push_text("CTYPE3", kinds[1]);
            let [lon, lat] = [lon, lon + 2].map(|word| position.double(word).to_degrees());
            numbers.extend([("EQUINOX", position.single(equinox)), ("CRVAL2", lon), ("CRVAL3", lat)]);
        }
        numbers.into_iter().for_each(|(key, number)| header.push_number(key, number));
        Ok((header, values.collect()))
    }
}
