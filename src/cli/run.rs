//! `spectuner-mpi run`: from survey files to results folders.

use super::describe::describe;
use super::inputs::InputArgs;
use super::job::{JobArgs, RESULT_FILES, fingerprint, write_results};
use crate::cluster::{self, Cluster, Fingerprint, Interrupted, catching, progress};
use crate::pipeline::Inputs;
use crate::settings::Settings;
use crate::store;
use anyhow::{Error, Result, bail};
use std::path::{Path, PathBuf};

/// While one survey is merged or written, the others keep the ranks busy. More at once would only cost memory.
const MOST_SURVEYS_AT_ONCE: usize = 8;

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Args {
    #[command(flatten)]
    pub inputs: InputArgs,
    /// Start from an earlier run's folder or a model file, and search only for further species
    #[arg(long, value_name = "RUN|MODEL")]
    pub from: Option<PathBuf>,
    #[command(flatten)]
    pub job: JobArgs,
}

pub fn run(Args { inputs, from, job }: Args) -> Result<()> {
    if job.dry_run {
        return each(inputs.surveys()?, 1, |name, settings| {
            let Inputs { settings, survey, entries, .. } = load(settings, from.as_deref())?;
            let dir = folder(&job, name);
            println!("{}{:<12} {}\n", describe(&settings, &survey, &entries), "Results", dir.display());
            Ok(())
        });
    }
    job.launch(|cluster| lead(cluster, &inputs, from.as_deref(), &job))
}

/// Rank 0's part.
pub fn lead(cluster: &Cluster, inputs: &InputArgs, from: Option<&Path>, job: &JobArgs) -> Result<()> {
    each(inputs.surveys()?, cluster.slots().min(MOST_SURVEYS_AT_ONCE), |name, settings| {
        let dir = folder(job, name);
        cluster.stop_if_signalled(&dir)?;
        run_one(cluster, job, &dir, load(settings, from)?, name.is_some())
    })
}

fn load(settings: Settings, from: Option<&Path>) -> Result<Inputs> {
    match from {
        Some(earlier) => Inputs::load_from(settings, earlier),
        None => Inputs::load(settings),
    }
}

/// Each of several surveys has a folder of its own.
fn folder(job: &JobArgs, name: Option<&str>) -> PathBuf {
    name.map_or(job.out().into(), |name| job.out().join(name))
}

fn run_one(cluster: &Cluster, job: &JobArgs, dir: &Path, inputs: Inputs, is_one_of_several: bool) -> Result<()> {
    let facts = fingerprint("run", &inputs.stated_settings(), &inputs.survey, &inputs.catalog_identity)?;
    // So that the same command resumes a job of several surveys, or finishes it once a bad one is mended.
    if is_one_of_several && !job.force && !cluster::is_unfinished(dir) && holds_results_of(dir, &facts) {
        log::info!("already finished, in {}", dir.display());
        return Ok(());
    }
    let facts = facts.with_checksum("the model to start from", &inputs.known)?;
    cluster.job(job.plan(dir, RESULT_FILES, facts), |executor| {
        inputs.survey.notes.iter().for_each(|note| log::info!("{note}"));
        let results = inputs.identify(executor)?;
        if !is_one_of_several {
            cluster.dismiss_ranks();
        }
        results.findings.assumptions.iter().for_each(|assumption| log::info!("{assumption}"));
        executor.announce("writing the results");
        let written = write_results(dir, &results);
        // Freeing a catalogue's lines takes a while, and the program need not wait for that to end.
        _ = std::thread::Builder::new().spawn(|| drop(results));
        written
    })
}

fn holds_results_of(dir: &Path, facts: &Fingerprint) -> bool {
    let earlier =
        store::read(dir).and_then(|old| fingerprint("run", &old.settings, &old.survey, &old.catalog_identity));
    earlier.is_ok_and(|earlier| earlier == *facts)
}

/// Does `work` for every survey, giving it the survey's name if there are several. One failure stops no other.
fn each(
    mut surveys: Vec<(String, Result<Settings>)>,
    at_once: usize,
    work: impl Fn(Option<&str>, Settings) -> Result<()> + Sync,
) -> Result<()> {
    let count = surveys.len();
    if count == 1 {
        return work(None, surveys.remove(0).1?);
    }
    let outcomes = cluster::side_by_side(surveys, at_once, |(name, settings)| {
        progress::PREFIX.set(format!("{name}: "));
        let error = catching(|| work(Some(&name), settings?)).err()?;
        if !error.is::<Interrupted>() {
            log::error!("{error:#}");
        }
        Some((name, error))
    })?;
    let (stopped, failed): (Vec<(String, Error)>, Vec<_>) =
        outcomes.into_iter().flatten().partition(|(_, error)| error.is::<Interrupted>());
    // Unfinished outranks failed: a job script must requeue the others, and the last run reports the failure again.
    let unfinished = stopped.len();
    if let Some((_, error)) = stopped.into_iter().next() {
        return Err(error.context(format!("{unfinished} of {count} surveys are unfinished")));
    }
    if !failed.is_empty() {
        let names: Vec<_> = failed.into_iter().map(|(name, _)| name).collect();
        bail!("{} of {count} surveys failed: {}", names.len(), names.join(", "));
    }
    Ok(())
}
