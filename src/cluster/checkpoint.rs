//! A job's finished and running tasks, on disk.
//!
//! The methods are deterministic, so a resumed job simply starts again and finds its outputs here, each under a
//! key made from its scene and task. That replays the merge. Outputs are only ever added, in new files, so a
//! checkpoint costs the same however long the job has run.

use super::Fingerprint;
use super::parcel::Key;
use crate::store;
use crate::survey::hdf5::put_attribute;
use anyhow::{Context, Result, ensure};
use hdf5::types::VarLenUnicode;
use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Release 0.1.0 wrote version 1, whose tasks this release no longer has.
const FORMAT_VERSION: u32 = 2;
const FOLDER: &str = "checkpoint";
/// It exists for as long as the job is unfinished.
const INPUTS_FILE: &str = "inputs.h5";
const RUNNING_FILE: &str = "running.h5";
const FINISHED_PREFIX: &str = "finished-";

/// An encoded output, or an encoded task part-way through.
pub type Record = (Key, Arc<Vec<u8>>);

#[derive(Clone, hdf5::H5Type)]
#[repr(C)]
struct Row {
    key: [u8; 16],
    start: u64,
    length: u64,
}

pub struct Checkpoint {
    dir: PathBuf,
}

impl Checkpoint {
    pub fn in_folder(out: &Path) -> Self {
        Self { dir: out.join(FOLDER) }
    }

    pub fn path(&self) -> &Path {
        &self.dir
    }

    /// What the unfinished job in this folder was started from, if there is one.
    pub fn inputs(&self) -> Result<Option<Fingerprint>> {
        let path = self.dir.join(INPUTS_FILE);
        let parse = |file: &hdf5::File| {
            let json: VarLenUnicode = file.dataset("inputs")?.read_scalar()?;
            Ok(serde_json::from_str(&json)?)
        };
        path.exists().then(|| read(&path, parse)).transpose()
    }

    pub fn holds_work(&self) -> bool {
        self.finished_file(0).exists() || self.dir.join(RUNNING_FILE).exists()
    }

    /// Whether all of it can be read.
    pub fn is_sound(&self) -> bool {
        self.read_running().is_ok() && self.read_finished().is_ok()
    }

    pub fn begin(&self, inputs: &Fingerprint) -> Result<()> {
        let json: VarLenUnicode = serde_json::to_string_pretty(inputs)?.parse()?;
        write(&self.dir.join(INPUTS_FILE), |file| {
            Ok(file.new_dataset::<VarLenUnicode>().create("inputs")?.write_scalar(&json)?)
        })
    }

    /// Removes our own files only, the inputs first: without them the rest counts for nothing.
    pub fn remove(&self) -> Result<()> {
        let names = fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let is_ours = |name: &str| {
            [INPUTS_FILE, RUNNING_FILE].contains(&name)
                || (name.starts_with(FINISHED_PREFIX) && name.ends_with(".h5"))
                || name.starts_with(store::SCRATCH_PREFIX)
        };
        let mut ours: Vec<_> = names.filter(|name| name.to_str().is_some_and(is_ours)).collect();
        ours.sort_by_key(|name| name != INPUTS_FILE);
        for path in ours.iter().map(|name| self.dir.join(name)) {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        // It stays if someone has put other files in it.
        let _ = fs::remove_dir(&self.dir);
        Ok(())
    }

    pub fn write_finished(&self, number: usize, outputs: &[Record]) -> Result<()> {
        write_records(&self.finished_file(number), outputs)
    }

    pub fn write_running(&self, tasks: &[Record]) -> Result<()> {
        write_records(&self.dir.join(RUNNING_FILE), tasks)
    }

    pub fn read_running(&self) -> Result<Vec<Record>> {
        let path = self.dir.join(RUNNING_FILE);
        let records = |file: &hdf5::File| {
            let record = |row: &Row| Ok((Key::from_le_bytes(row.key), Arc::new(read_bytes(file, row)?)));
            read_index(file)?.iter().map(record).collect()
        };
        if path.exists() { read(&path, records) } else { Ok(Vec::new()) }
    }

    pub fn read_finished(&self) -> Result<Finished> {
        let paths: Vec<_> = (0..).map(|number| self.finished_file(number)).take_while(|path| path.exists()).collect();
        let mut rows = HashMap::new();
        for (number, path) in paths.iter().enumerate() {
            rows.extend(read(path, read_index)?.into_iter().map(|row| (Key::from_le_bytes(row.key), (number, row))));
        }
        Ok(Finished { paths, rows, open: None })
    }

    fn finished_file(&self, number: usize) -> PathBuf {
        self.dir.join(format!("{FINISHED_PREFIX}{number:05}.h5"))
    }
}

/// The outputs of earlier runs, read as they are needed: a cube's may not fit in memory.
#[derive(Default)]
pub struct Finished {
    paths: Vec<PathBuf>,
    rows: HashMap<Key, (usize, Row)>,
    open: Option<(usize, hdf5::File)>,
}

impl Finished {
    pub fn files(&self) -> usize {
        self.paths.len()
    }

    pub fn tasks(&self) -> usize {
        self.rows.len()
    }

    pub fn contains(&self, key: Key) -> bool {
        self.rows.contains_key(&key)
    }

    pub fn output(&mut self, key: Key) -> Result<Vec<u8>> {
        let (number, row) = &self.rows[&key];
        let path = &self.paths[*number];
        let file = match self.open.take() {
            Some((open, file)) if open == *number => file,
            // Its seal was checked when its index was read.
            _ => store::without_locks().open(path).with_context(|| unreadable(path))?,
        };
        read_bytes(&self.open.insert((*number, file)).1, row).with_context(|| unreadable(path))
    }
}

fn span(row: &Row) -> Range<usize> {
    row.start as usize..row.start.saturating_add(row.length) as usize
}

fn read_index(file: &hdf5::File) -> Result<Vec<Row>> {
    Ok(file.dataset("index")?.read_raw()?)
}

fn read_bytes(file: &hdf5::File, row: &Row) -> Result<Vec<u8>> {
    Ok(file.dataset("bytes")?.read_slice_1d::<u8, _>(span(row))?.into_raw_vec_and_offset().0)
}

fn write_records(path: &Path, records: &[Record]) -> Result<()> {
    let (mut index, mut all) = (Vec::new(), Vec::with_capacity(records.iter().map(|(_, bytes)| bytes.len()).sum()));
    for (key, bytes) in records {
        let (start, length) = (all.len() as u64, bytes.len() as u64);
        index.push(Row { key: key.to_le_bytes(), start, length });
        all.extend_from_slice(bytes);
    }
    write(path, |file| {
        file.new_dataset_builder().with_data(&index).create("index")?;
        file.new_dataset_builder().with_data(&all).create("bytes")?;
        Ok(())
    })
}

fn unreadable(path: &Path) -> String {
    format!("cannot resume from {}; add --force to start again", path.display())
}

fn read<T>(path: &Path, parse: impl Fn(&hdf5::File) -> Result<T>) -> Result<T> {
    let attempt = || {
        let file = store::without_locks().open(path)?;
        let version: u32 = file.attr("format_version")?.read_scalar()?;
        ensure!(version <= FORMAT_VERSION, "a later release wrote it, in format {version}");
        ensure!(version == FORMAT_VERSION, "release 0.1.0 wrote it, and only that release can finish the job");
        parse(&file)
    };
    store::seal::read(path, attempt).with_context(|| unreadable(path))
}

fn write(path: &Path, fill: impl FnOnce(&hdf5::File) -> Result<()>) -> Result<()> {
    store::write_sealed(path, |file| {
        put_attribute(file, "format_version", FORMAT_VERSION)?;
        fill(file)
    })
}
