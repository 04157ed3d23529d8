//! `spectuner-mpi stack`.

use crate::report::{self, Format};
use crate::stack::{self, Options};
use crate::store;
use anyhow::Result;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  spectuner-mpi stack --species HC7N                    Writes results/stacks, and adds to the report
  spectuner-mpi stack orion --species glycine,urea --t-ex-k 150";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A run's folder, or its results.h5
    #[arg(default_value = "results")]
    results: PathBuf,
    /// What to stack
    #[arg(long, value_name = "A,B,..", required = true)]
    species: Vec<String>,
    #[command(flatten)]
    options: Options,
    /// Of the figures
    #[arg(long, default_value = "pdf", ignore_case = true)]
    format: Format,
}

pub fn run(args: Args) -> Result<()> {
    let (dir, results) = (store::folder_of(&args.results), store::read(&args.results)?);
    let stacks = stack::run(&results, &args.species, &args.options)?;
    report::write_stacks(dir, &results, &stacks, args.format)?;
    for stack in &stacks {
        let verdict = if stack.is_significant() { "significant" } else { "not significant" };
        println!("{}  {:.1} sigma in {} lines: {verdict}", stack.species, stack.sigmas, stack.lines);
        println!(
            "  {} of {} decoys are as high. N = {:.1e} +- {:.1e} cm-2, for {:.0} K in {:.2}\".",
            stack.decoys_above(),
            stack.decoy_sigmas.len(),
            stack.column_cm2,
            stack.column_error_cm2,
            stack.t_ex_k,
            stack.size_arcsec
        );
    }
    println!("Figures and tables: {}", dir.join(report::STACKS).display());
    Ok(())
}
