//! `spectuner-mpi example`: the files of inputs/, which the program carries, and a run on them.

use super::inputs::InputArgs;
use super::job::JobArgs;
use crate::store;
use anyhow::{Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};

macro_rules! carried {
    ($($name:literal),*) => { &[$(($name, include_bytes!(concat!("../../inputs/", $name)))),*] };
}

const FILES: &[(&str, &[u8])] =
    carried!("survey.toml", "example-spectrum.h5", "example-catalog.db.gz", "example-model.toml", "README.md");

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  spectuner-mpi example\n  mpirun -n 2 spectuner-mpi example trial")]
#[command(mut_arg("out", |out| out.help("The folder for the results [default: results, in FOLDER]")))]
pub struct Args {
    /// Where to put the example's files
    #[arg(default_value = "spectuner-example")]
    folder: PathBuf,
    #[command(flatten)]
    pub job: JobArgs,
}

pub fn run(Args { folder, mut job }: Args) -> Result<()> {
    let out = job.out.get_or_insert_with(|| folder.join("results"));
    if job.dry_run {
        println!("The example would go to {}, and its results to {}", folder.display(), out.display());
        return Ok(());
    }
    job.launch(|cluster| {
        write_example(&folder, job.force)?;
        super::run::lead(cluster, &InputArgs { files: vec![folder.clone()], ..InputArgs::default() }, None, &job)
    })
}

/// Writes the example's spectrum, catalogue and survey file.
pub fn write_example(folder: &Path, force: bool) -> Result<()> {
    let files = FILES.iter().map(|&(name, bytes)| (folder.join(name), bytes));
    for (path, bytes) in files.clone() {
        ensure!(
            force || !path.exists() || fs::read(&path).is_ok_and(|there| there == bytes),
            "{} is not the example's: name another folder, or add --force to replace it",
            path.display()
        );
    }
    files.clone().try_for_each(|(path, bytes)| store::write_bytes(&path, bytes))?;
    log::info!("Wrote a simulated spectrum, its catalogue and survey.toml to {}", folder.display());
    Ok(())
}
