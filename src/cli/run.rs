//! `spectuner-mpi run`: from survey files to results folders.

use super::describe::describe;
use super::inputs::InputArgs;
use super::job::{JobArgs, RESULT_FILES, fingerprint, write_results};
use crate::catalog::Catalog;
use crate::cluster::{self, Cluster, Ending, Fingerprint, Interrupted, catching, progress};
use crate::pipeline::Inputs;
use crate::settings::Settings;
use crate::store;
use anyhow::{Error, Result, anyhow, ensure};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// A survey's name, and its settings or what is wrong with its file.
type Listed = (String, Result<Settings>);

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
    let from = from.as_deref();
    if job.dry_run {
        return dry_run(inputs.surveys()?, from, &job);
    }
    let follow = |cluster: &Cluster, offer| {
        let surveys = inputs.surveys().unwrap_or_default();
        let work = |at: usize| run_listed(cluster, &surveys[at], from, &job);
        cluster.follow_list(offer, job.out(), || checksum(&surveys, from), work)
    };
    cluster::launch(job.threads, |cluster| lead(cluster, &inputs, from, &job), follow)
}

fn dry_run(mut surveys: Vec<Listed>, from: Option<&Path>, job: &JobArgs) -> Result<()> {
    let show = |dir: &Path, settings| {
        let Inputs { settings, survey, entries, .. } = load(settings, from)?;
        println!("{}{:<12} {}\n", describe(&settings, &survey, &entries), "Results", dir.display());
        Ok(())
    };
    if surveys.len() == 1 {
        return show(job.out(), surveys.remove(0).1?);
    }
    let endings: Vec<_> = surveys.iter().map(|survey| attempt(survey, job, show)).collect();
    conclude(&surveys, &endings, job)
}

/// Rank 0's part.
pub fn lead(cluster: &Cluster, inputs: &InputArgs, from: Option<&Path>, job: &JobArgs) -> Result<()> {
    let mut surveys = inputs.surveys()?;
    if surveys.len() == 1 {
        return run_one(cluster, job, job.out(), load(surveys.remove(0).1?, from)?, false);
    }
    let work = |at: usize| run_listed(cluster, &surveys[at], from, job);
    let endings = cluster.lead_list(surveys.len(), job.out(), || checksum(&surveys, from), work)?;
    let finished = surveys.iter().zip(&endings).filter(|(_, ending)| **ending == Ending::Finished);
    let names: Vec<String> = finished.map(|((name, _), _)| name.clone()).collect();
    if names.len() > 1 && !endings.contains(&Ending::Interrupted) {
        // Each survey's own results are safe, whatever becomes of this.
        super::compare::write_for_job(job.out(), &names).unwrap_or_else(|error| log::warn!("no comparison: {error:#}"));
    }
    conclude(&surveys, &endings, job)
}

fn run_listed(cluster: &Cluster, survey: &Listed, from: Option<&Path>, job: &JobArgs) -> Ending {
    attempt(survey, job, |dir, settings| {
        cluster.stop_if_signalled(dir)?;
        run_one(cluster, job, dir, load(settings, from)?, true)
    })
}

/// Ranks on which this is the same see the same surveys, spectra and catalogues.
fn checksum(surveys: &[Listed], from: Option<&Path>) -> u64 {
    let settings = surveys.iter().flat_map(|(_, settings)| settings);
    let spectra = settings.clone().flat_map(|settings| &settings.spectra).map(|spectrum| &*spectrum.file);
    let files = spectra.chain(settings.clone().flat_map(|settings| settings.priors.as_deref())).chain(from);
    let sizes: Vec<_> = files.map(|file| file.metadata().ok().map(|file| file.len())).collect();
    let catalogs: BTreeSet<_> = settings.clone().map(|settings| &settings.catalog).collect();
    let identities: Vec<_> = catalogs.iter().map(|paths| Catalog::open(paths).ok().map(|all| all.identity())).collect();
    cluster::key_of(format!("{:?}", (settings.collect::<Vec<_>>(), sizes, identities)).as_bytes()) as u64
}

fn load(settings: Settings, from: Option<&Path>) -> Result<Inputs> {
    match from {
        Some(earlier) => Inputs::load_from(settings, earlier),
        None => Inputs::load(settings),
    }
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
    let earlier = store::read(dir).map(|old| fingerprint("run", &old.settings, &old.survey, &old.catalog_identity));
    matches!(earlier, Ok(Ok(earlier)) if earlier == *facts)
}

/// Does `work` for one of several surveys, each of which has a folder of its own. Its failure stops no other.
fn attempt((name, settings): &Listed, job: &JobArgs, work: impl Fn(&Path, Settings) -> Result<()>) -> Ending {
    progress::PREFIX.set(format!("{name}: "));
    let settings = || settings.as_ref().cloned().map_err(|error| anyhow!("{error:#}"));
    let ending = match catching(|| work(&job.out().join(name), settings()?)) {
        Ok(()) => Ending::Finished,
        Err(error) if error.is::<Interrupted>() => Ending::Interrupted,
        Err(error) => {
            log::error!("{error:#}");
            Ending::Failed
        }
    };
    progress::PREFIX.take();
    ending
}

fn conclude(surveys: &[Listed], endings: &[Ending], job: &JobArgs) -> Result<()> {
    let names = |wanted| -> Vec<&str> {
        surveys.iter().zip(endings).filter(|(_, ending)| **ending == wanted).map(|((name, _), _)| &**name).collect()
    };
    let (count, stopped, failed) = (surveys.len(), names(Ending::Interrupted).len(), names(Ending::Failed));
    // Unfinished outranks failed: a job script must requeue the others, and the last run reports the failure again.
    ensure!(
        stopped == 0,
        Error::new(Interrupted(job.out().into())).context(format!("{stopped} of {count} surveys are unfinished"))
    );
    ensure!(failed.is_empty(), "{} of {count} surveys failed: {}", failed.len(), failed.join(", "));
    Ok(())
}
