//! What the commands that fit have in common: their flags, their launch, and the folder that they write.

use crate::cluster::{self, Cluster, Fingerprint, Plan};
use crate::settings::{Settings, Spectrum};
use crate::store::model_file::MODEL_FILE;
use crate::store::{self, Results};
use crate::survey::Survey;
use anyhow::Result;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The files of [`write_results`].
pub const RESULT_FILES: &[&str] =
    &[store::RESULTS_FILE, store::LINES_FILE, store::SPECIES_FILE, store::TOTALS_FILE, crate::report::FILE, MODEL_FILE];
const MOST_THREADS: usize = 4096;

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct JobArgs {
    /// The folder for the results [default: results]
    #[arg(long, short, value_name = "DIR", help_heading = HEADING)]
    pub out: Option<PathBuf>,
    /// Threads for each rank [default: its share of the job's CPUs on its node]
    #[arg(long, value_name = "N", value_parser = threads, help_heading = HEADING)]
    pub threads: Option<NonZeroUsize>,
    /// Replace earlier results, and a checkpoint from other inputs. Files that you edited move to kept-N
    #[arg(long, help_heading = HEADING)]
    pub force: bool,
    /// Check the inputs, say what would be done, and write nothing
    #[arg(long, help_heading = HEADING)]
    pub dry_run: bool,
    /// Seconds between checkpoints
    #[arg(long, value_name = "S", default_value = "30", value_parser = seconds, help_heading = HEADING)]
    pub checkpoint_s: Duration,
    /// Record each task's time and dependencies in trace.json
    #[arg(long, help_heading = HEADING)]
    pub trace: bool,
}

const HEADING: &str = "The job";

fn threads(text: &str) -> Result<NonZeroUsize, String> {
    let count = text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MOST_THREADS);
    count.ok_or_else(|| format!("give a whole number from 1 to {MOST_THREADS}"))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok()).ok_or("give a number of seconds, 0 or more")
}

impl JobArgs {
    pub fn out(&self) -> &Path {
        self.out.as_deref().unwrap_or(Path::new("results"))
    }

    /// Runs `lead` on rank 0, with the other ranks at its service. Read the inputs inside it, so that only it does.
    pub fn launch(&self, lead: impl FnOnce(&Cluster) -> Result<()> + Send) -> Result<()> {
        cluster::launch(self.threads, lead, |_, _| Ok(()))
    }

    /// For [`Cluster::job`]. `outputs` are the files that must not be replaced without `--force`.
    pub fn plan<'a>(&self, dir: &'a Path, outputs: &'a [&'a str], inputs: Fingerprint) -> Plan<'a> {
        Plan { dir, outputs, inputs, force: self.force, checkpoint_every: self.checkpoint_s, trace: self.trace }
    }
}

/// What decides a job's answer. Folders are left out, so that a job can be moved and then resumed.
pub fn fingerprint(command: &str, settings: &Settings, survey: &Survey, catalog_identity: &str) -> Result<Fingerprint> {
    let bare = |path: &Path| PathBuf::from(&*path.file_name().unwrap_or_default().to_string_lossy());
    let spectra = settings.spectra.iter().map(|one| Spectrum { file: bare(&one.file), ..one.clone() }).collect();
    let mask = settings.mask.as_deref().map(bare);
    Fingerprint::of_command(command)
        .with(
            "settings",
            &Settings {
                spectra,
                catalog: Vec::new(),
                rates: settings.rates.iter().map(|path| bare(path)).collect(),
                mask,
                ..settings.clone()
            },
        )?
        .with("the catalogue", &catalog_identity)?
        .with_checksum("the data", &survey.windows)
}

/// Writes a results folder and prints its summary. Call it inside the job, which holds the folder's lock.
pub fn write_results(dir: &Path, results: &Results) -> Result<()> {
    store::folder::replace_run(dir, |staging| crate::report::write_folder(staging, results))?;
    super::say_written(format_args!("{}\nResults: {}", crate::report::summary(results), dir.display()));
    Ok(())
}
