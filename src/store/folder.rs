//! A results folder holds one run, whole: the old one or the new one.
//!
//! A run is written in a staging folder. Renaming that folder commits it. Then the old run's files move out, and only
//! after them the new ones move in. If the program is killed during these moves, the next command completes them.

use super::{SCRATCH_PREFIX, write_bytes};
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::{Component, Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

/// Where `export` writes by default. All that is in it describes the run beside it.
pub const EXPORT_FOLDER: &str = "export";
const STAGING_FOLDER: &str = ".partial-spectuner-run";
const COMMITTED_FOLDER: &str = ".spectuner-new-run";
const MANIFEST_FILE: &str = ".spectuner-files.json";
/// In the committed folder, for as long as the old run's files are moving out.
const RETIRING_FILE: &str = ".retiring.json";
const MANIFEST_VERSION: u32 = 1;
/// Nobody edits these by hand, and they may be too large to read through.
const BULK_EXTENSIONS: [&str; 3] = ["h5", "fits", "html"];

/// The files of a run, by their paths within its folder.
#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    format_version: u32,
    files: BTreeMap<PathBuf, Content>,
}

/// What the program wrote in a file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    Checksum(String),
    Bulk,
    Unknown,
}

impl Content {
    fn of(path: &Path) -> Self {
        if path.extension().is_some_and(|extension| BULK_EXTENSIONS.iter().any(|bulk| extension == *bulk)) {
            return Self::Bulk;
        }
        fs::read(path).map_or(Self::Unknown, |bytes| Self::Checksum(format!("{:016x}", xxh3_64(&bytes))))
    }
}

impl Manifest {
    /// A folder may come from anyone, so paths that lead out of it are dropped.
    fn read(path: &Path) -> Option<Self> {
        let mut manifest: Self = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
        let is_inside = |name: &Path| name.components().all(|part| matches!(part, Component::Normal(_)));
        manifest.files.retain(|name, _| name.file_name().is_some() && is_inside(name));
        Some(manifest)
    }

    fn write(mut self, path: &Path) -> Result<()> {
        self.format_version = MANIFEST_VERSION;
        // JSON cannot hold other names, and the program writes none.
        self.files.retain(|name, _| name.to_str().is_some());
        write_bytes(path, &serde_json::to_vec_pretty(&self)?)
    }
}

/// Keeps other jobs out of the folder until the file is closed. The system does that however the process ends.
pub fn lock(dir: &Path) -> Result<File> {
    let open = || fs::create_dir_all(dir).and_then(|()| File::create(dir.join(".lock")));
    let file =
        open().with_context(|| format!("cannot write to {}; choose another folder with --out", dir.display()))?;
    match file.try_lock() {
        Ok(()) => remove_scratch_files(dir),
        Err(TryLockError::WouldBlock) => bail!(
            "another job is writing to {}. Wait for it, or choose another folder with --out. (If these are the \
             ranks of one job, MPI did not join them: try `srun --mpi=pmix`.)",
            dir.display()
        ),
        // Lustre has no locks unless it is mounted with them, and refusing would leave such a site nowhere to run.
        Err(TryLockError::Error(error)) => {
            log::warn!("cannot lock {} ({error}), so nothing keeps a second job out of it", dir.display());
        }
    }
    move_into_place(dir)?;
    Ok(file)
}

/// Call it before reading a folder: it completes a replacement that was cut short.
pub fn settle(dir: &Path) -> Result<()> {
    if dir.join(COMMITTED_FOLDER).exists() { lock(dir).map(drop) } else { Ok(()) }
}

/// Has `fill` write a run into an empty folder, and then puts its files in the place of the run in `dir`.
///
/// The caller holds the [`lock`]. Of the old run, any file that may have been edited is moved to a folder `kept-N`.
pub fn replace_run<T>(dir: &Path, fill: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let staging = dir.join(STAGING_FOLDER);
    let _ = fs::remove_dir_all(&staging);
    let commit = || {
        fs::create_dir_all(&staging).with_context(|| cannot_write(&dir.join("")))?;
        let filled = fill(&staging)?;
        let names = files_under(&staging, Path::new(""));
        earlier_files(dir, &names).write(&staging.join(RETIRING_FILE))?;
        let files = names.into_iter().map(|name| (name.clone(), Content::of(&staging.join(name)))).collect();
        Manifest { files, ..Manifest::default() }.write(&staging.join(MANIFEST_FILE))?;
        rename(&staging, &dir.join(COMMITTED_FOLDER)).map(|()| filled)
    };
    let filled = commit().inspect_err(|_| _ = fs::remove_dir_all(&staging))?;
    move_into_place(dir).map(|()| filled)
}

/// Notes files that were made from the run in `dir`, so that they go when it does. Any that lie elsewhere are ignored.
pub fn add_to_run(dir: &Path, paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    let Some(mut manifest) = Manifest::read(&dir.join(MANIFEST_FILE)) else { return Ok(()) };
    let within = |path: PathBuf| Some((path.strip_prefix(dir).ok()?.to_owned(), Content::of(&path)));
    let added: Vec<_> = paths.into_iter().filter_map(within).collect();
    if added.is_empty() {
        return Ok(());
    }
    manifest.files.extend(added);
    manifest.write(&dir.join(MANIFEST_FILE))
}

/// Names a staged file by the path that it was to have.
pub(super) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display()).replace(&format!("{STAGING_FOLDER}/"), "")
}

/// All that must make way for a run with files of these names.
fn earlier_files(dir: &Path, names: &[PathBuf]) -> Manifest {
    let listed = Manifest::read(&dir.join(MANIFEST_FILE));
    let mut unlisted = names.to_vec();
    if dir.join(super::RESULTS_FILE).exists() {
        unlisted.extend(files_under(dir, Path::new(EXPORT_FOLDER)));
    }
    // Release 0.1.0 wrote no manifest.
    if listed.is_none() && dir.join(super::maps::MAPS_FILE).exists() {
        unlisted.extend(["maps", "reference"].into_iter().flat_map(|folder| files_under(dir, Path::new(folder))));
    }
    let mut manifest = listed.unwrap_or_default();
    for name in unlisted {
        manifest.files.entry(name).or_insert(Content::Unknown);
    }
    manifest
}

/// Does whatever is left to do for a committed run. It can be cut short at any point, and called again.
fn move_into_place(dir: &Path) -> Result<()> {
    let committed = dir.join(COMMITTED_FOLDER);
    if !committed.exists() {
        return Ok(());
    }
    // Deleting large files takes a while, so that is left until the new ones are in place.
    let trash = committed.join(format!("{SCRATCH_PREFIX}old"));
    let mut names = files_under(&committed, Path::new(""));
    names.retain(|name| name != Path::new(RETIRING_FILE));
    names.sort_by_key(|name| is_main_file(name));
    if let Some(earlier) = Manifest::read(&committed.join(RETIRING_FILE)) {
        retire(dir, earlier, &trash)?;
        fs::remove_file(committed.join(RETIRING_FILE))?;
    }
    names.iter().try_for_each(|name| rename(&committed.join(name), &dir.join(name)))?;
    // On NFS, an old file that another program has open cannot be removed yet. As scratch, it is in nobody's way.
    let spent = tempfile::TempDir::with_prefix_in(SCRATCH_PREFIX, dir).with_context(|| cannot_write(dir))?;
    rename(&committed, spent.path())
}

fn retire(dir: &Path, earlier: Manifest, trash: &Path) -> Result<()> {
    let present = earlier.files.into_iter().filter(|(name, _)| dir.join(name).symlink_metadata().is_ok());
    let is_as_written = |name: &Path, written| written != Content::Unknown && written == Content::of(&dir.join(name));
    let mut moves: Vec<_> = present.map(|(name, written)| (is_as_written(&name, written), name)).collect();
    moves.sort_by_key(|(_, name)| !is_main_file(name));
    let mut folders = (1..).map(|number| dir.join(format!("kept-{number}")));
    // A kill may have left an empty one.
    let is_free = |folder: &PathBuf| folder.symlink_metadata().is_err() || fs::remove_dir(folder).is_ok();
    let kept = folders.find(is_free).expect("the numbers do not end");
    for (is_as_written, name) in &moves {
        rename(&dir.join(name), &if *is_as_written { trash } else { &kept }.join(name))?;
        for folder in name.ancestors().skip(1).filter(|folder| folder.file_name().is_some()) {
            // It stays if it holds anything else.
            let _ = fs::remove_dir(dir.join(folder));
        }
    }
    let edited: Vec<_> = moves.iter().filter(|(is_as_written, _)| !is_as_written).map(|(_, name)| name).collect();
    if let Some(first) = edited.iter().find(|name| name.ends_with(super::model_file::MODEL_FILE)).or(edited.first()) {
        let others = if edited.len() > 1 { format!(" and {} more", edited.len() - 1) } else { String::new() };
        log::warn!("Kept the earlier {}{others}, which you may have edited, in {}", first.display(), kept.display());
    }
    Ok(())
}

/// It is the first to leave and the last to come, so a folder that has it is whole.
fn is_main_file(name: &Path) -> bool {
    [super::RESULTS_FILE, super::maps::MAPS_FILE].iter().any(|main| name == Path::new(main))
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    let done = fs::create_dir_all(super::parent_of(to)).and_then(|()| fs::rename(from, to));
    done.with_context(|| cannot_write(to))
}

/// The files under `dir/folder` but for scratch files, as paths from `dir`. Links are not followed.
fn files_under(dir: &Path, folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir.join(folder)).into_iter().flatten().flatten().filter(|entry| !is_scratch(entry));
    let files = |entry: fs::DirEntry| {
        let name = folder.join(entry.file_name());
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) { files_under(dir, &name) } else { vec![name] }
    };
    entries.flat_map(files).collect()
}

fn is_scratch(entry: &fs::DirEntry) -> bool {
    entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX)
}

/// A job that was killed while writing leaves some, which for a cube can be large.
fn remove_scratch_files(dir: &Path) {
    for path in fs::read_dir(dir).into_iter().flatten().flatten().filter(is_scratch).map(|entry| entry.path()) {
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    }
}
