//! `spectuner-mpi import`: any spectra, to one HDF5 file in MHz and K.

use super::describe::describe_survey;
use super::inputs::{InputArgs, ensure_replaceable};
use crate::settings::Spectrum;
use crate::{store, survey};
use anyhow::{Result, ensure};
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  spectuner-mpi import survey.toml --out survey.h5
  spectuner-mpi import spw*.txt --beam-arcsec 0.6,0.4 --out core.h5
  spectuner-mpi import cube.fits --pixel 17,16 --radius-arcsec 0.5 --out core.h5")]
pub struct Args {
    /// A survey file, or spectra [default: survey.toml]
    #[arg(value_name = "SURVEY.toml|SPECTRUM")]
    files: Vec<PathBuf>,
    /// The file to write
    #[arg(long, short, value_name = "FILE", default_value = "spectra.h5")]
    out: PathBuf,
    /// Replace that file if it exists
    #[arg(long)]
    force: bool,
    /// Say what was read, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reading: Spectrum,
}

pub fn run(Args { files, out, force, dry_run, reading }: Args) -> Result<()> {
    let settings = InputArgs { files, reading, ..InputArgs::default() }.survey()?;
    let shown = out.display();
    let is_input = |spectrum: &Spectrum| spectrum.file.canonicalize().ok() == out.canonicalize().ok();
    ensure!(dry_run || !settings.spectra.iter().any(is_input), "{shown} is one of the inputs: give another --out");
    ensure_replaceable(&out, dry_run || force)?;
    let survey = survey::load(&settings)?;
    if !dry_run {
        store::write_hdf5(&out, |file| survey::hdf5::save(file, &survey))?;
    }
    print!("{}", describe_survey(&survey));
    if !dry_run {
        println!("Wrote {shown}");
    }
    Ok(())
}
