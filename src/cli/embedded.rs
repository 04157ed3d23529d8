//! The commands, for a program that calls them in its own process, as the Python package does.
//!
//! Each takes the arguments of the command line, so the two cannot differ. Call them inside [`crate::Watcher::watch`].

pub use super::example::write_example;

use super::inputs::InputArgs;
use super::{Command, catalog, model, what};
use crate::cluster::Interrupted;
use crate::error::{Error, ErrorKind};
use crate::prepared::PreparedModel;
use crate::store::Table;
use crate::survey::Survey;
use anyhow::{Result, bail};
use std::ffi::OsString;

#[derive(clap::Args)]
struct Invocation {
    #[command(subcommand)]
    command: Command,
}

/// Runs a command that writes its outcome to files. The first argument is its name.
pub fn execute(args: &[OsString]) -> Result<()> {
    let typed = |error: anyhow::Error| match error.is::<Interrupted>() {
        true => Error::new(ErrorKind::Interrupted, format!("{error:#}")).into(),
        false => error,
    };
    parse::<Invocation>(args)?.command.run().map_err(typed)
}

/// What `what`, `catalog list` or `catalog lines` would print.
pub fn ask(args: &[OsString]) -> Result<Table<'static>> {
    match parse::<Invocation>(args)?.command {
        Command::What(args) => what::table(&args),
        Command::Catalog(args) => catalog::table(&args),
        _ => bail!("that command gives no table"),
    }
}

/// The spectra that `run` would read, given these arguments.
pub fn survey(args: &[OsString]) -> Result<Survey> {
    crate::survey::load(&parse::<InputArgs>(args)?.survey()?)
}

/// The spectrum that `model` would write.
pub fn simulate(args: &[OsString]) -> Result<Survey> {
    Ok(of_model(args)?.spectrum()?.0)
}

/// The model that `model` would compute, ready for other values of the species or the parameters in `vary`.
pub fn prepare(args: &[OsString], vary: &[String], bin: usize) -> Result<PreparedModel> {
    of_model(args)?.prepare(vary, bin)
}

fn of_model(args: &[OsString]) -> Result<model::Args> {
    parse(&[args, &["--out=unused".into()]].concat())
}

fn parse<A: clap::Args>(args: &[OsString]) -> Result<A> {
    let definition = A::augment_args(clap::Command::new("spectuner-mpi").no_binary_name(true));
    definition.try_get_matches_from(args).and_then(|matches| A::from_arg_matches(&matches)).map_err(|error| {
        // The usage, and the advice on `--`, are for a shell.
        let text = error.to_string();
        let lines = text.lines().take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
        let lines: Vec<&str> = lines.filter(|line| !line.is_empty() && !line.contains("use '-- ")).collect();
        Error::new(ErrorKind::Settings, lines.join("\n").trim_start_matches("error: ")).into()
    })
}
