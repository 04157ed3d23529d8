//! A source's lines, rewritten once into blocks of frequency so that a run reads only its band.
//!
//! The file holds the blocks, then the [`Contents`], then a footer that says where those start.

use super::{Line, Tabulated};
use crate::cores;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

/// Ends the file. Change it with the layout, or with what the readers make of a source.
const FORMAT: &[u8; 8] = b"spindex5";
const FOOTER_BYTES: usize = 24;
/// Lines sorted in memory at once, which bounds the memory that indexing takes.
const RUN_LINES: usize = 1 << 18;
const BLOCK_LINES: usize = 512;
/// The blocks are read in so many pieces side by side. Each has a list for every entry.
const MOST_PIECES: usize = 32;
/// Smaller sources are read in a few milliseconds, and would only litter the cache.
const CACHED_BYTES: u64 = 1 << 20;

/// An entry without its lines.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub origin: String,
    /// Or why there is none that can be used.
    pub partition: Result<Tabulated, String>,
    pub lines: usize,
    /// Rows left out, as a value that the model needs is missing or impossible.
    pub unusable: usize,
    pub range_mhz: [f64; 2],
}

#[derive(Serialize, Deserialize)]
struct Block {
    range_mhz: [f64; 2],
    start: u64,
    bytes: usize,
    checksum: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Contents {
    stamp: String,
    digest: u64,
    records: Vec<Record>,
    blocks: Vec<Block>,
}

impl Contents {
    /// What follows the blocks, which take so many bytes.
    fn ending(&self, start: u64) -> Result<Vec<u8>> {
        let mut bytes = postcard::to_vec(self)?;
        bytes.extend([start.to_le_bytes(), xxh3_64(&bytes).to_le_bytes(), *FORMAT].as_flattened());
        Ok(bytes)
    }
}

/// The record's number, then a [`Line`]'s fields, with the label borrowed.
type Row<'a> = (usize, [f64; 5], &'a str);

pub struct Index {
    file: File,
    path: PathBuf,
    contents: Contents,
}

impl Index {
    /// The index of the files behind a path, from the cache if they have not changed since, and otherwise as `fill` makes it.
    pub fn open(
        name: &Path,
        sources: &[PathBuf],
        cache: &Path,
        fill: impl FnOnce(&mut Builder) -> Result<()>,
    ) -> Result<Self> {
        let (stamp, bytes) = stamp(sources)?;
        let path = place_in(cache, name)?;
        if let Some(index) = Self::load(&path).filter(|index| index.contents.stamp == stamp) {
            return Ok(index);
        }
        let mut kept = None;
        if bytes >= CACHED_BYTES {
            log::info!("Indexing {}; later starts skip this", name.display());
            kept = draft_in(cache);
            wait_out_clock_tick(sources)?;
        }
        let file = kept
            .as_ref()
            .map_or_else(tempfile::tempfile, |kept| kept.reopen())
            .context("cannot make a temporary file")?;
        let mut builder = Builder {
            scratch: if kept.is_some() { cache.to_path_buf() } else { std::env::temp_dir() },
            out: BufWriter::new(file),
            written: 0,
            waiting: Vec::new(),
            repeats: HashMap::new(),
            contents: Contents { stamp, digest: digest(sources)?, ..Contents::default() },
        };
        fill(&mut builder)?;
        let (file, contents) = builder.finish().context("cannot write the catalogue's index")?;
        // Renaming is atomic, so runs that start together at worst each build it.
        if let Some(Err(error)) = kept.map(|kept| kept.persist(&path)) {
            log::warn!("Cannot keep the index as {}: {error}", path.display());
        }
        Ok(Self { file, path, contents })
    }

    /// Makes it the cache's index of a source that has been moved since it was read.
    pub fn follow(mut self, source: &Path, cache: &Path) -> Result<()> {
        let (stamp, bytes) = stamp(&[source.into()])?;
        if bytes >= CACHED_BYTES {
            let end = self.contents.blocks.last().map_or(0, |block| block.start + block.bytes as u64);
            self.contents.stamp = stamp;
            self.file.set_len(end)?;
            self.file.write_all_at(&self.contents.ending(end)?, end)?;
            fs::create_dir_all(cache)?;
            fs::rename(&self.path, place_in(cache, source)?)?;
        }
        Ok(())
    }

    fn load(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let end = file.metadata().ok()?.len().checked_sub(FOOTER_BYTES as u64)?;
        let mut footer = [[0; 8]; 3];
        file.read_exact_at(footer.as_flattened_mut(), end).ok().filter(|()| footer[2] == *FORMAT)?;
        let start = u64::from_le_bytes(footer[0]);
        let mut bytes = vec![0; end.checked_sub(start)? as usize];
        file.read_exact_at(&mut bytes, start).ok().filter(|()| xxh3_64(&bytes).to_le_bytes() == footer[1])?;
        Some(Self { file, path: path.into(), contents: postcard::from_bytes(&bytes).ok()? })
    }

    pub fn records(&self) -> &[Record] {
        &self.contents.records
    }

    /// A hash of the sources' bytes.
    pub fn digest(&self) -> u64 {
        self.contents.digest
    }

    /// For each record, its lines in the ranges in ascending order of frequency; none unless it is wanted.
    pub fn lines(&self, ranges_mhz: &[[f64; 2]], wanted: &[bool]) -> Result<Vec<Vec<Line>>> {
        let touches = |low: f64, high: f64| ranges_mhz.iter().any(|range| range[0] <= high && low <= range[1]);
        let read = |blocks: &[&Block]| -> Result<Vec<Vec<Line>>> {
            let mut lines = vec![Vec::new(); wanted.len()];
            for block in blocks {
                let bytes = self.read(block)?;
                let rows: Vec<Row> = postcard::from_bytes(&bytes)?;
                for (record, [rest_mhz, uncertainty_mhz, einstein_a, e_low_k, g_up], label) in rows {
                    if wanted[record] && touches(rest_mhz, rest_mhz) {
                        lines[record].push(Line {
                            rest_mhz,
                            uncertainty_mhz,
                            einstein_a,
                            e_low_k,
                            g_up,
                            label: label.into(),
                        });
                    }
                }
            }
            Ok(lines)
        };
        let blocks = if wanted.contains(&true) { &self.contents.blocks[..] } else { &[] };
        let blocks: Vec<&Block> =
            blocks.iter().filter(|block| touches(block.range_mhz[0], block.range_mhz[1])).collect();
        let mut parts = vec![Vec::new(); wanted.len()];
        for piece in cores::map(blocks.chunks(blocks.len() / MOST_PIECES + 1), read) {
            parts.iter_mut().zip(piece?).for_each(|(parts, lines)| parts.push(lines));
        }
        Ok(cores::map(parts, |parts| {
            let mut lines = Vec::with_capacity(parts.iter().map(Vec::len).sum());
            parts.into_iter().for_each(|part| lines.extend(part));
            lines.sort_by(|a, b| a.rest_mhz.total_cmp(&b.rest_mhz));
            lines
        }))
    }

    fn read(&self, block: &Block) -> Result<Vec<u8>> {
        let (mut bytes, path) = (vec![0; block.bytes], self.path.display());
        self.file.read_exact_at(&mut bytes, block.start)?;
        ensure!(xxh3_64(&bytes) == block.checksum, "{path} is damaged: delete it, and it is made again");
        Ok(bytes)
    }
}

/// Takes a source's entries and lines, in any order.
pub struct Builder {
    /// Where a reader may put a large temporary file.
    pub scratch: PathBuf,
    out: BufWriter<File>,
    written: u64,
    waiting: Vec<(usize, Line)>,
    repeats: HashMap<String, usize>,
    contents: Contents,
}

impl Builder {
    /// Returns the entry's number. A name that is taken gets `#1`, `#2` and so on, as in the CDMS database.
    pub fn add_entry(&mut self, name: String, origin: String, partition: Result<Tabulated, String>) -> usize {
        let repeats = self.repeats.entry(name.clone()).and_modify(|count| *count += 1).or_default();
        let name = if *repeats == 0 { name } else { format!("{name}#{repeats}") };
        let range_mhz = [f64::INFINITY, 0.0];
        self.contents.records.push(Record { name, origin, partition, lines: 0, unusable: 0, range_mhz });
        self.contents.records.len() - 1
    }

    pub fn add_line(&mut self, entry: usize, line: Line) -> Result<()> {
        let record = &mut self.contents.records[entry];
        // Rounding leaves some lowest levels slightly below zero; -1 cm⁻¹ is how catalogues mark an unknown one.
        let known = line.e_low_k > -1.0 && line.e_low_k.is_finite();
        if !(known && [line.rest_mhz, line.einstein_a, line.g_up].iter().all(|x| x.is_finite() && *x > 0.0)) {
            record.unusable += 1;
            return Ok(());
        }
        record.lines += 1;
        record.range_mhz = [record.range_mhz[0].min(line.rest_mhz), record.range_mhz[1].max(line.rest_mhz)];
        let uncertainty_mhz = if line.uncertainty_mhz.is_finite() { line.uncertainty_mhz.abs() } else { 0.0 };
        self.waiting.push((entry, Line { uncertainty_mhz, e_low_k: line.e_low_k.max(0.0), ..line }));
        if self.waiting.len() == RUN_LINES {
            self.write_run().context("cannot write the catalogue's index")?;
        }
        Ok(())
    }

    fn write_run(&mut self) -> Result<()> {
        // Positive floats sort as their bits do.
        self.waiting.sort_by_cached_key(|(_, line)| line.rest_mhz.to_bits());
        for lines in self.waiting.chunks(BLOCK_LINES) {
            let rows = lines.iter().map(|(entry, l)| {
                (*entry, [l.rest_mhz, l.uncertainty_mhz, l.einstein_a, l.e_low_k, l.g_up], &*l.label)
            });
            let bytes = postcard::to_vec(&rows.collect::<Vec<Row>>())?;
            self.out.write_all(&bytes)?;
            let range_mhz = [lines[0].1.rest_mhz, lines[lines.len() - 1].1.rest_mhz];
            self.contents.blocks.push(Block {
                range_mhz,
                start: self.written,
                bytes: bytes.len(),
                checksum: xxh3_64(&bytes),
            });
            self.written += bytes.len() as u64;
        }
        self.waiting.clear();
        Ok(())
    }

    fn finish(mut self) -> Result<(File, Contents)> {
        self.write_run()?;
        self.out.write_all(&self.contents.ending(self.written)?)?;
        Ok((self.out.into_inner()?, self.contents))
    }
}

fn place_in(cache: &Path, source: &Path) -> Result<PathBuf> {
    let key = xxh3_64(fs::canonicalize(source)?.as_os_str().as_encoded_bytes());
    Ok(cache.join(format!("{key:016x}.index")))
}

/// A file for a new index, unless the cache cannot be written.
fn draft_in(cache: &Path) -> Option<tempfile::NamedTempFile> {
    let draft = fs::create_dir_all(cache).and_then(|()| tempfile::NamedTempFile::new_in(cache));
    if let Err(error) = &draft {
        let (cache, variable) = (cache.display(), super::CACHE_VARIABLE);
        log::warn!("Cannot keep the index in {cache} ({error}): set {variable} to a folder that you can write");
    }
    draft.ok()
}

/// What changes whenever one of the files does, and their total size. Unlike its mtime, a file's ctime cannot be set back.
fn stamp(sources: &[PathBuf]) -> Result<(String, u64)> {
    let (mut stamp, mut bytes) = (String::new(), 0);
    for source in sources {
        let meta = fs::metadata(source)?;
        let times = [meta.mtime(), meta.mtime_nsec(), meta.ctime(), meta.ctime_nsec()];
        stamp += &format!("{:?} {} {} {times:?};", source.file_name(), meta.ino(), meta.len());
        bytes += meta.len();
    }
    Ok((stamp, bytes))
}

/// A second change within one tick of the file system's clock would leave the stamp as it is, so read only after that tick.
fn wait_out_clock_tick(sources: &[PathBuf]) -> Result<()> {
    for source in sources {
        let meta = fs::metadata(source)?;
        let tick = Duration::from_millis(if meta.ctime_nsec() == 0 { 2000 } else { 20 });
        let changed = UNIX_EPOCH + Duration::new(meta.ctime().max(0) as u64, meta.ctime_nsec() as u32);
        std::thread::sleep(tick.saturating_sub(changed.elapsed().unwrap_or_default()));
    }
    Ok(())
}

fn digest(sources: &[PathBuf]) -> Result<u64> {
    let mut hash = Xxh3::new();
    for source in sources {
        io::copy(&mut BufReader::with_capacity(1 << 16, File::open(source)?), &mut hash)?;
    }
    Ok(hash.digest())
}
