//! `spectuner-mpi stack`.

use crate::report::{self, Format};
use crate::stack::{self, Options, Stack};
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
    let summaries: String = stacks.iter().map(summary).collect();
    super::say_written(format_args!("{summaries}Figures and tables: {}", dir.join(report::STACKS).display()));
    Ok(())
}

fn summary(stack: &Stack) -> String {
    let Stack { species, sigmas, lines, column_cm2, column_error_cm2, t_ex_k, size_arcsec, .. } = stack;
    let (verdict, column) = match stack.is_significant() {
        true => ("significant", format!("= {column_cm2:.1e} +- {column_error_cm2:.1e}")),
        false => ("not significant", format!("< {:.1e}", stack.upper_limit_cm2())),
    };
    format!(
        "{species}  {sigmas:.1} sigma in {lines} lines: {verdict}\n  \
         {} of {} decoys are as high. N {column} cm-2, for {t_ex_k:.0} K in {size_arcsec:.2}\".\n",
        stack.decoys_above(),
        stack.decoy_sigmas.len(),
    )
}
