//! What people type.

mod catalog;
mod compare;
mod describe;
pub mod embedded;
mod evaluate;
mod example;
mod excite;
mod export;
mod frequency;
mod import;
mod init;
mod inputs;
mod job;
mod manual;
mod map;
mod model;
mod posterior;
mod refit;
mod report;
mod run;
mod stack;
mod what;

use crate::cluster::{self, Interrupted, Watcher, progress};
use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use log::{Level, LevelFilter};
use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

/// The exit status of a job that was stopped with its work saved: `EX_TEMPFAIL` of sysexits.h.
const UNFINISHED: u8 = 75;

const EXAMPLES: &str = "\
Examples:
  spectuner-mpi example                        Identify a simulated spectrum; needs no other file
  spectuner-mpi catalog fetch                  Download the line catalogue, once
  spectuner-mpi spectrum.fits --dish-m 30      Search one spectrum for every molecule
  mpirun -n 64 spectuner-mpi                   Run ./survey.toml on 64 ranks
  spectuner-mpi run a.toml b.toml --out all    Two surveys, into all/a and all/b
  spectuner-mpi --method paper --species CH3OH,CH3CN
                                               The method of Qiu et al. (2025), on two molecules

Exit status:
  0 finished, 1 failed, 2 bad arguments, 75 stopped by a signal: run the same command again to resume";

/// Says which molecule made each line of a radio spectrum.
///
/// Without a command it does `run`. Under mpirun or srun the ranks share the work; the answer is the same.
#[derive(Debug, Parser)]
#[command(version, args_conflicts_with_subcommands = true, after_help = EXAMPLES, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: run::Args,
    /// Log only warnings and errors
    #[arg(long, short, global = true, help_heading = "Messages")]
    quiet: bool,
    /// Log each step
    #[arg(long, short, global = true, help_heading = "Messages", conflicts_with = "quiet")]
    verbose: bool,
}

#[derive(Debug, Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
enum Command {
    /// Identify the lines of one survey or several
    #[command(after_help = EXAMPLES)]
    Run(run::Args),
    /// Write a simulated survey to a folder and identify it; needs no other file
    Example(example::Args),
    /// Fit molecules in every pixel of a cube
    Map(map::Args),
    /// Write a survey file for some spectra
    Init(init::Args),
    /// Convert spectra to one HDF5 file
    Import(import::Args),
    /// Fetch and inspect line catalogues
    Catalog(catalog::Args),
    /// Fit a run's model again, after you have edited it
    Refit(refit::Args),
    /// Rank the possible carriers of a line
    What(what::Args),
    /// Stack the lines of a faint molecule, and weigh them against chance
    Stack(stack::Args),
    /// Sample the posterior of a molecule's parameters
    Posterior(posterior::Args),
    /// Put the columns and abundances of several runs side by side
    Compare(compare::Args),
    /// Compute the spectrum of a model
    Model(model::Args),
    /// Solve the excitation of a molecule out of LTE, for one cloud or a grid
    Excite(excite::Args),
    /// Write a run's report again
    Report(report::Args),
    /// Write a run's tables and figures for a paper or another program
    Export(export::Args),
    /// Score a run against known identifications
    Evaluate(evaluate::Args),
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Print the man page, or write one for every command
    Man(manual::Man),
}

impl Command {
    /// Whether ranks other than 0 have a part in it.
    fn uses_ranks(&self) -> bool {
        match self {
            Self::Run(args) => !args.job.dry_run,
            Self::Map(args) => !args.job.dry_run,
            Self::Example(args) => !args.job.dry_run,
            Self::Refit(args) => !args.job.dry_run,
            Self::Posterior(args) => !args.job.dry_run,
            _ => false,
        }
    }

    fn run(self) -> Result<()> {
        match self {
            Self::Run(args) => run::run(args),
            Self::Example(args) => example::run(args),
            Self::Map(args) => map::run(args),
            Self::Init(args) => init::run(args),
            Self::Import(args) => import::run(args),
            Self::Catalog(args) => catalog::run(args),
            Self::Refit(args) => refit::run(args),
            Self::What(args) => what::run(args),
            Self::Stack(args) => stack::run(args),
            Self::Posterior(args) => posterior::run(args),
            Self::Compare(args) => compare::run(args),
            Self::Model(args) => model::run(args),
            Self::Excite(args) => excite::run(args),
            Self::Report(args) => report::run(args),
            Self::Export(args) => export::run(args),
            Self::Evaluate(args) => evaluate::run(args),
            Self::Completions(args) => manual::completions(args),
            Self::Man(args) => manual::man(args),
        }
    }
}

/// The whole program.
pub fn main() -> ExitCode {
    status_of(std::env::args_os().collect()).into()
}

/// The same, for a process that has other arguments than the program's. Call it once, before other threads start.
pub fn status_of(args: Vec<OsString>) -> u8 {
    // Rank 0 speaks for all. If another failed first, the launcher could end rank 0 before it has said why.
    let is_worker = cluster::launcher_rank() > Some(0);
    let cli = match parse(args) {
        Ok(cli) => cli,
        Err(_) if is_worker => return 0,
        Err(error) => error.exit(),
    };
    let command = cli.command.unwrap_or(Command::Run(cli.run));
    if !command.uses_ranks() {
        if is_worker {
            return 0;
        }
        // SAFETY: no other thread runs yet. This ends the program quietly when `head` has read enough.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    }
    start_log(match (cli.quiet, cli.verbose) {
        (true, _) => LevelFilter::Warn,
        (_, true) => LevelFilter::Debug,
        _ => LevelFilter::Info,
    });
    match command.run() {
        Ok(()) => 0,
        Err(error) if error.is::<Interrupted>() => {
            log::warn!("{error:#}");
            UNFINISHED
        }
        Err(error) => {
            log::error!("{error:#}");
            1
        }
    }
}

/// As `run` is the default, a command that is mistyped or follows a flag would be taken for a spectrum.
fn parse(mut args: Vec<OsString>) -> Result<Cli, clap::Error> {
    let mut definition = Cli::command();
    // Leniently, since the flags after such a command are not those of `run`.
    let matches = definition.clone().ignore_errors(true).disable_help_flag(true).try_get_matches_from(&args).ok();
    let first = matches.as_ref().and_then(|matches| matches.get_one::<PathBuf>("files"));
    let Some(word) = first.filter(|path| !path.exists()).and_then(|path| path.to_str()) else {
        return Cli::try_parse_from(args);
    };
    let likeness = |name: &str| strsim::normalized_damerau_levenshtein(name, &word.to_lowercase());
    let names = definition.get_subcommands().map(|command| command.get_name().to_owned());
    match names.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|name| likeness(name) > 0.6) {
        Some(name) if name == word => {
            let place = args.iter().rposition(|arg| arg == word).unwrap_or(1);
            args[1..=place].rotate_right(1);
            Cli::try_parse_from(args)
        }
        Some(name) => {
            let message = format!("`{word}` is neither a command nor a file. Did you mean `{name}`?");
            Err(definition.error(ErrorKind::InvalidSubcommand, message))
        }
        None => Cli::try_parse_from(args),
    }
}

/// Prints what a command has written, or logs it for a program that has called the command.
fn say_written(text: std::fmt::Arguments) {
    if Watcher::current().is_some() {
        return log::info!("{text}");
    }
    // The results are safe, whether or not anyone is reading.
    let _ = writeln!(std::io::stdout(), "{text}");
}

fn start_log(level: LevelFilter) {
    env_logger::Builder::new()
        .filter_module(env!("CARGO_CRATE_NAME"), level)
        .target(env_logger::Target::Pipe(Box::new(progress::Stderr)))
        .format(|out, record| {
            let label = match record.level() {
                Level::Error => "error: ",
                Level::Warn => "warning: ",
                _ => "",
            };
            progress::PREFIX.with_borrow(|prefix| writeln!(out, "{label}{prefix}{}", record.args()))
        })
        .init();
}

#[test]
fn the_arguments_are_consistent() {
    Cli::command().debug_assert();
}
