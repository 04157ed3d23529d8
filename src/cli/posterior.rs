//! `spectuner-mpi posterior`.

use super::job::{JobArgs, fingerprint};
use crate::posterior::{self, Options, Posterior};
use crate::report::{self, Format};
use crate::store;
use anyhow::Result;
use std::io::{self, Write};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  spectuner-mpi posterior --species CH3CN               Writes results/posteriors, and adds to the report
  mpirun -n 16 spectuner-mpi posterior orion --species CH3OCHO --chains 16";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("out", |out| out.help("The folder for posteriors/ and a report that shows them [default: the run's]")))]
#[command(mut_arg("force", |force| force.help("Discard a checkpoint from other inputs")))]
pub struct Args {
    /// A run's folder, or its results.h5
    #[arg(default_value = "results")]
    results: PathBuf,
    /// The molecules to sample, each with its isotopologues and states
    #[arg(long, value_name = "A,B,..", required = true)]
    species: Vec<String>,
    #[command(flatten)]
    options: Options,
    /// Of the corner plots
    #[arg(long, default_value = "pdf", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    pub job: JobArgs,
}

pub fn run(args: Args) -> Result<()> {
    let dir = args.job.out.as_deref().unwrap_or(store::folder_of(&args.results));
    let (folder, names) =
        (dir.join(report::POSTERIORS), args.species.iter().flat_map(|text| crate::settings::split_names(text)));
    let names: Vec<String> = names.collect();
    let load = || {
        anyhow::ensure!(!names.is_empty(), "name the species to sample");
        args.options.check()?;
        let results = store::read(&args.results)?;
        let entries: Result<Vec<usize>> =
            names.iter().map(|name| posterior::entry_named(&results.findings, name)).collect();
        anyhow::Ok((entries?, results))
    };
    if args.job.dry_run {
        let (entries, results) = load()?;
        entries.iter().for_each(|&entry| println!("Sample   {}", results.findings.entries[entry].name));
        println!("Results  {}", folder.display());
        return Ok(());
    }
    args.job.launch(|cluster| {
        let (entries, results) = load()?;
        let facts = fingerprint("posterior", &results.settings, &results.survey, &results.catalog_identity)?;
        let facts = facts
            .with("the sampling", &(entries, &args.options))?
            .with_checksum("the model", &results.findings.model_k)?;
        cluster.job(args.job.plan(&folder, &[], facts), |executor| {
            for name in &names {
                let posterior = posterior::run(&results, name, &args.options, executor)?;
                report::write_posterior(dir, &results, &posterior, args.format)?;
                // The results are safe, whether or not anyone is reading.
                let _ = writeln!(io::stdout(), "{}\nFigures and tables: {}", summary(&posterior), folder.display());
                posterior.warnings().iter().for_each(|warning| log::warn!("{warning}"));
            }
            Ok(())
        })
    })
}

fn summary(posterior: &Posterior) -> String {
    let width = posterior
        .quantities
        .iter()
        .map(|quantity| quantity.key().chars().count())
        .fold(posterior.species.chars().count(), usize::max);
    let mut rows =
        vec![format!("{:width$}      Median         Low        High  R-hat  Effective samples", posterior.species)];
    for quantity in &posterior.quantities {
        let number = |value: f64| {
            if (0.01..1e4).contains(&value.abs()) { format!("{value:12.3}") } else { format!("{value:12.3e}") }
        };
        let numbers = [quantity.median, quantity.low, quantity.high].map(number).concat();
        rows.push(format!(
            "{:width$}{numbers}  {:5.3}  {:17.0}",
            quantity.key(),
            quantity.r_hat,
            quantity.effective_samples
        ));
    }
    rows.join("\n")
}
