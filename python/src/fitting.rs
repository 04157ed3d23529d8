//! Stacks, posteriors, and models that are prepared for a user's own fit.

use crate::bridge::{Handle, Module, detached};
use crate::data::{Column, columns};
use anyhow::Result;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use spectuner_mpi::cli::embedded;
use spectuner_mpi::prepared::PreparedModel;
use spectuner_mpi::report::{self, Format};
use spectuner_mpi::{Error, ErrorKind, Results, cluster, posterior, stack, store};
use std::ffi::OsString;
use std::path::PathBuf;

type Prepared = Handle<PreparedModel>;
/// A model, and the bytes of an array of doubles, which are quicker to pass than a list.
type Point = (Prepared, Vec<u8>);
/// A run, the species, the options as JSON, and the run's folder if the outcome is to be saved there.
type FollowUp = (Handle<Results>, String, String, Option<PathBuf>);

pub fn define(module: &Module) -> PyResult<()> {
    module.long(c"stack", stack)?;
    module.long(c"posterior", posterior)?;
    module.long(c"prepare", |(args, vary, bin): (Vec<OsString>, Vec<String>, usize)| {
        Ok(Handle::new(embedded::prepare(&args, &vary, bin)?))
    })?;
    module.long(c"describe", |(Handle(model),): (Prepared,)| {
        Ok((serde_json::to_string(&model.parameters)?, columns(&model.channel_table())))
    })?;
    module.short(c"spectrum", |py, (Handle(model), values): Point| {
        floats(py, model.channels(), |out| model.spectrum(&doubles(&values), out))
    })?;
    module.short(c"jacobian", |py, (Handle(model), values): Point| {
        floats(py, model.channels() * model.parameters.len(), |out| model.jacobian(&doubles(&values), out))
    })?;
    module.long(c"chi_square", |(Handle(model), values): Point| model.chi_square(&doubles(&values)))?;
    module.long(c"model_toml", |(Handle(model), values): Point| model.toml(&doubles(&values)))?;
    module.long(c"pack", |(Handle(model),): (Prepared,)| model.to_bytes())?;
    module.long(c"unpack", |(bytes,): (Vec<u8>,)| Ok(Handle::new(PreparedModel::from_bytes(&bytes)?)))
}

fn doubles(bytes: &[u8]) -> Vec<f64> {
    bytemuck::pod_collect_to_vec(bytes)
}

/// Zeroed memory that `fill` writes in, and that NumPy can then take without a copy.
fn floats(py: Python, count: usize, fill: impl FnOnce(&mut [f32]) -> Result<()> + Send) -> PyResult<Py<PyByteArray>> {
    let fill = |bytes: &mut [u8]| detached(py, || fill(bytemuck::cast_slice_mut(bytes)));
    PyByteArray::new_with(py, count * size_of::<f32>(), fill).map(Bound::unbind)
}

fn bad_options(error: serde_json::Error) -> Error {
    // The place is in text that the caller never saw.
    Error::new(ErrorKind::Settings, error.to_string().split(" at line ").next().unwrap_or_default())
}

/// A row for each entry, and then each one's spectrum.
fn stack((Handle(results), species, options, dir): FollowUp) -> Result<Vec<Vec<Column>>> {
    let stacks = stack::run(&results, &[species], &serde_json::from_str(&options).map_err(bad_options)?)?;
    if let Some(dir) = dir {
        report::write_stacks(store::folder_of(&dir), &results, &stacks, Format::Pdf)?;
    }
    let spectra = stacks.iter().map(|stack| columns(&stack.spectrum_table()));
    Ok([columns(&stack::table(&stacks))].into_iter().chain(spectra).collect())
}

/// The summary, the samples, and the warnings.
fn posterior((Handle(results), species, options, dir): FollowUp) -> Result<(Vec<Column>, Vec<Column>, Vec<String>)> {
    let options = serde_json::from_str(&options).map_err(bad_options)?;
    let posterior = cluster::on_threads(|executor| posterior::run(&results, &species, &options, executor))?;
    if let Some(dir) = dir {
        report::write_posterior(store::folder_of(&dir), &results, &posterior, Format::Pdf)?;
    }
    Ok((columns(&posterior.summary_table()), columns(&posterior.samples_table()), posterior.warnings()))
}
