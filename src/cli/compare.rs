//! `spectuner-mpi compare`.

use super::export::write_unless_edited;
use super::inputs::absolute;
use crate::compare::{self, Options, Source};
use crate::report::{self, Format};
use crate::store;
use anyhow::Result;
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "\
Examples:
  spectuner-mpi compare orion sgrb2 w51                 Writes comparison/
  spectuner-mpi compare all/*/ --relative-to CH3CN --species CH3OH,HNCO,SO2 --out figure";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The runs' folders, or their results.h5
    #[arg(required = true)]
    results: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
    /// Of the figure
    #[arg(long, default_value = "pdf", ignore_case = true)]
    format: Format,
    /// The folder to write to
    #[arg(long, short, value_name = "DIR", default_value = "comparison")]
    out: PathBuf,
    /// Replace files that differ from the new ones
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> Result<()> {
    let folders: Vec<PathBuf> = args.results.iter().map(|path| absolute(store::folder_of(path))).collect();
    let comparison = compare::run(sources(&args.results, &folders)?, &args.options)?;
    let out = absolute(&args.out);
    let links: Vec<PathBuf> = folders.iter().map(|folder| relative(folder, &out)).collect();
    write_unless_edited(&args.out, &report::comparison_files(&comparison, &links, args.format)?, args.force)?;
    super::say_written(format_args!(
        "Compared {} species in {} sources, relative to {}",
        comparison.species.len(),
        folders.len(),
        comparison.relative_to
    ));
    Ok(())
}

/// For a job of several surveys, whose folders lie in `dir`.
pub fn write_for_job(dir: &Path, names: &[String]) -> Result<()> {
    let folders: Vec<PathBuf> = names.iter().map(|name| dir.join(name)).collect();
    let comparison = compare::run(sources(&folders, &folders)?, &Options::default())?;
    report::write_comparison(dir, &comparison, names, Format::Pdf)?;
    log::info!("The sources are compared in {}", dir.join(report::COMPARISON_FILE).display());
    Ok(())
}

/// A source goes by its stated name, or else by as much of its folder's path as tells it from the others.
fn sources(paths: &[PathBuf], folders: &[PathBuf]) -> Result<Vec<Source>> {
    let tail = |folder: &Path, count: usize| {
        PathBuf::from_iter(folder.iter().skip(folder.iter().count().saturating_sub(count)))
    };
    let is_shared =
        |folder: &Path, count| folders.iter().any(|other| other != folder && tail(other, count) == tail(folder, count));
    let mut sources: Vec<Source> = Vec::new();
    for (path, folder) in paths.iter().zip(folders) {
        let results = store::read(path)?;
        let own = tail(folder, (1..).find(|&count| !is_shared(folder, count)).unwrap_or(1)).display().to_string();
        let stated = results.settings.name.clone().filter(|name| sources.iter().all(|source| source.name != *name));
        sources.push(Source::new(&stated.unwrap_or(own), &results)?);
    }
    Ok(sources)
}

/// So that links still work after both folders have been moved.
fn relative(path: &Path, from: &Path) -> PathBuf {
    let shared = path.iter().zip(from).take_while(|(a, b)| a == b).count();
    from.iter().skip(shared).map(|_| "..".as_ref()).chain(path.iter().skip(shared)).collect()
}
