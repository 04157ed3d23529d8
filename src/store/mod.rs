//! HDF5 and CSV.

mod columns;
mod constraints;
mod details;
pub mod folder;
mod group;
pub(crate) mod line_table;
mod load;
pub(crate) mod maps;
pub mod model_file;
mod rates;
mod save;
pub mod seal;
mod tables;
mod totals;

pub use crate::survey::hdf5::without_locks;
pub use columns::{Cells, Table, inert};
pub use tables::{carrier_name, line_of_sight};

use crate::cores;
use crate::error::{Blame, Error, ErrorKind};
use crate::identify::findings::Findings;
use crate::settings::Settings;
use crate::source::spec::MoleculeSpec;
use crate::survey::Survey;
use anyhow::{Context, Result, bail, ensure};
use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Of results.h5, lines.csv, species.csv and totals.csv. It rises when an older release could misread them.
pub const FORMAT_VERSION: u32 = 1;
const FORMAT: &str = "spectuner-mpi results";
pub const RESULTS_FILE: &str = "results.h5";
pub const LINES_FILE: &str = "lines.csv";
pub const SPECIES_FILE: &str = "species.csv";
pub const TOTALS_FILE: &str = "totals.csv";
/// Starts the name of a file until it is whole.
pub const SCRATCH_PREFIX: &str = ".partial-spectuner-";

/// A run: what went in, and what came out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Results {
    /// They would repeat the run. The findings have the velocity on the survey's own axis.
    pub settings: Settings,
    pub survey: Survey,
    pub catalog_identity: String,
    pub findings: Findings,
    /// The findings' molecules, with what is fixed, bounded or tied in them. It may be empty if all is free.
    pub specs: Vec<MoleculeSpec>,
}

impl Results {
    /// One of the tables of results.h5, by its path there. The catalogue's lines and the input's channels are not among them.
    pub fn table(&self, name: &str) -> Option<Table<'_>> {
        match name {
            "lines" => Some(tables::lines(&self.findings)),
            "species" => Some(tables::species(&self.findings)),
            _ => save::SHORT.iter().find(|(path, _)| *path == name).map(|(_, table)| table(self)),
        }
    }

    /// The rest frequencies whose lines could matter to this run.
    pub fn rest_ranges_mhz(&self) -> Vec<[f64; 2]> {
        let settings = Settings { v_lsr_kms: Some(self.findings.v_lsr_kms), ..self.settings.clone() };
        crate::identify::rest_ranges_mhz(&settings, &self.survey)
    }
}

/// Writes results.h5 and the tables into a folder, in the place of any run that is there.
pub fn write(dir: &Path, results: &Results) -> Result<(), Error> {
    let _lock = folder::lock(dir).blame(ErrorKind::Output)?;
    Ok(folder::replace_run(dir, |staging| write_data(staging, results)).blame(ErrorKind::Output)?)
}

/// The files of [`write`], for a caller of [`folder::replace_run`].
pub(crate) fn write_data(dir: &Path, results: &Results) -> Result<()> {
    let (lines, species) = cores::join(|| tables::lines(&results.findings), || tables::species(&results.findings));
    let totals = totals::table(&results.findings);
    let write_csv = |(name, table): (&str, &Table)| write_bytes(&dir.join(name), &table.csv()?);
    let (whole, tables) = cores::join(
        || write_sealed(&dir.join(RESULTS_FILE), |file| save::save(file, results, &lines, &species)),
        || cores::map([(LINES_FILE, &lines), (SPECIES_FILE, &species), (TOTALS_FILE, &totals)], write_csv),
    );
    whole.and(tables.into_iter().collect())
}

/// Reads a results.h5, or the one in a run's folder.
pub fn read(path: &Path) -> Result<Results, Error> {
    Ok(find_and_load(path).blame(ErrorKind::Results)?)
}

fn find_and_load(path: &Path) -> Result<Results> {
    let file = if path.is_dir() { path.join(RESULTS_FILE) } else { path.into() };
    folder::settle(folder_of(path))?;
    let maps = folder_of(path).join(maps::MAPS_FILE);
    if maps.is_file() && (path.ends_with(maps::MAPS_FILE) || path.is_dir() && !file.exists()) {
        seal::verify(&maps).with_context(|| format!("cannot read {}", maps.display()))?;
        let reference = folder_of(path).join("reference");
        bail!("{} holds maps, not the run of one spectrum. Try {}", maps.display(), reference.display());
    }
    let remedy = "give the folder that a run wrote, or its results.h5";
    ensure!(file.is_file(), "{} does not exist: {remedy}", file.display());
    File::open(&file).with_context(|| format!("cannot open {}", file.display()))?;
    seal::read(&file, || load::load(&file)).with_context(|| format!("cannot read {}", file.display()))
}

/// The folder that holds the results which [`read`] finds at a path.
pub fn folder_of(path: &Path) -> &Path {
    if path.is_dir() { path } else { parent_of(path) }
}

fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file that a person or a spreadsheet wrote, in UTF-8 or UTF-16.
fn read_text(path: &Path, most_mb: u64) -> Result<String> {
    let (mut file, mut bytes) = (File::open(path)?.take((most_mb << 20) + 1), Vec::new());
    encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(&mut file).read_to_end(&mut bytes)?;
    ensure!(!bytes.contains(&0), "it is not text");
    ensure!(file.limit() > 0, "it is over the limit of {most_mb} MB");
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// The settings as results.h5 holds them.
pub fn settings_json(settings: &Settings) -> Result<String> {
    let catalog = settings.catalog.iter().map(|path| path.to_string_lossy().as_ref().into()).collect();
    Ok(serde_json::to_string_pretty(&Settings { catalog, ..settings.clone() })?)
}

/// Has `fill` write a scratch file, then moves it to `path`: a reader sees the old file or the whole new one.
pub fn write_atomically(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let dir = parent_of(path);
    let write = || -> Result<()> {
        fs::create_dir_all(dir)?;
        // The umask narrows this, as for any other new file.
        let scratch = tempfile::Builder::new()
            .prefix(SCRATCH_PREFIX)
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(dir)?;
        fill(scratch.path())?;
        File::open(scratch.path())?.sync_data()?;
        scratch.persist(path)?;
        Ok(())
    };
    write().with_context(|| folder::cannot_write(path)).blame(ErrorKind::Output)
}

pub fn write_hdf5(path: &Path, fill: impl FnOnce(&hdf5::File) -> Result<()>) -> Result<()> {
    write_atomically(path, |scratch| crate::survey::hdf5::create(scratch, fill))
}

/// As [`write_hdf5`], for a file whose reader calls [`seal::read`].
pub fn write_sealed(path: &Path, fill: impl FnOnce(&hdf5::File) -> Result<()>) -> Result<()> {
    write_atomically(path, |scratch| crate::survey::hdf5::create(scratch, fill).and_then(|()| seal::seal(scratch)))
}

pub fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically(path, |scratch| Ok(fs::write(scratch, bytes)?))
}

#[cfg(test)]
mod tests;
