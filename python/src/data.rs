//! Spectra, catalogues and results.

use crate::bridge::{Handle, Module};
use anyhow::{Context, Result};
use bytemuck::{NoUninit, cast_slice, pod_collect_to_vec};
use pyo3::PyResult;
use serde_json::json;
use spectuner_mpi::catalog::Names;
use spectuner_mpi::cli::embedded;
use spectuner_mpi::store::{self, Cells, Table};
use spectuner_mpi::survey::{Survey, hdf5};
use spectuner_mpi::{Results, report};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::mem::take;
use std::path::PathBuf;

/// A name, a unit, NumPy's name for the type, and then either numbers or text.
pub type Column = (String, Option<&'static str>, &'static str, Vec<u8>, Vec<String>);

pub fn define(module: &Module) -> PyResult<()> {
    module.long(c"survey", |(args,): (Vec<OsString>,)| windows(embedded::survey(&args)?))?;
    module.long(c"simulate", |(args,): (Vec<OsString>,)| windows(embedded::simulate(&args)?))?;
    module.long(c"write_spectrum", write_spectrum)?;
    module.long(c"find_species", find_species)?;
    module.long(c"ask", |(args,): (Vec<OsString>,)| Ok(columns(&embedded::ask(&args)?)))?;
    module.long(c"read", |(path,): (PathBuf,)| Ok(Handle::new(store::read(&path)?)))?;
    module.long(c"table", |(results, name): (Handle<Results>, String)| {
        Ok(columns(&results.0.table(&name).with_context(|| format!("results have no table {name}"))?))
    })?;
    module.long(c"facts", |(Handle(results),): (Handle<Results>,)| facts(&results))
}

fn bytes<T: NoUninit>(values: &[T]) -> Vec<u8> {
    cast_slice(values).into()
}

/// Those that its CSV file would have.
pub fn columns(table: &Table) -> Vec<Column> {
    let column = |(name, unit, cells): (&str, _, &Cells)| {
        let (kind, numbers, text) = match cells {
            Cells::Text(cells) => ("str", Vec::new(), cells.iter().map(ToString::to_string).collect()),
            Cells::Labels(cells) => ("str", Vec::new(), cells.iter().map(ToString::to_string).collect()),
            Cells::Numbers(cells) => ("float64", bytes(cells), Vec::new()),
            Cells::Samples(cells) => ("float32", bytes(cells), Vec::new()),
            Cells::Counts(cells) => ("int64", bytes(cells), Vec::new()),
            Cells::Links(_) => return None,
        };
        Some((name.into(), unit, kind, numbers, text))
    };
    table.columns().filter_map(column).collect()
}

/// The survey as JSON, and each window's brightness apart.
fn windows(mut survey: Survey) -> Result<(String, Vec<Vec<u8>>)> {
    let temp_k = survey.windows.iter_mut().map(|window| bytes(&take(&mut window.temp_k))).collect();
    Ok((serde_json::to_string(&survey)?, temp_k))
}

/// A path, the axis and the intensity as doubles, the attributes that a file would have, and the frame as JSON.
type Arrays = (PathBuf, Vec<u8>, Vec<u8>, BTreeMap<String, String>, Option<String>);

/// Arrays go to the readers in a file like any user's, so they are converted and checked in the same way.
fn write_spectrum((path, axis, intensity, attributes, frame): Arrays) -> Result<()> {
    store::write_hdf5(&path, |file| {
        for (name, values) in [("frequency", axis), ("intensity", intensity)] {
            file.new_dataset_builder().with_data(&pod_collect_to_vec::<u8, f64>(&values)).create(name)?;
        }
        attributes.iter().try_for_each(|(key, text)| hdf5::put_text_attribute(file, key, text))?;
        frame.map_or(Ok(()), |frame| hdf5::put_frame(file, serde_json::from_str(&frame)?))
    })
}

/// The place of the first of some names that means the same species as `typed`, however each is spelled.
fn find_species((names, typed): (Vec<String>, String)) -> Result<Option<usize>> {
    let known = Names::new(names.iter().map(String::as_str));
    let meant = known.entries(&typed).unwrap_or_default();
    Ok(names.iter().position(|name| *name == typed || meant.contains(&name.as_str())))
}

fn facts(results: &Results) -> Result<String> {
    let Results { settings, survey, catalog_identity, findings, .. } = results;
    let facts = json!({
        "summary": report::summary(results),
        "settings": store::settings_json(settings)?,
        "catalog_identity": catalog_identity,
        "v_lsr_kms": survey.frame.velocity_kms(findings.v_lsr_kms),
        "fwhm_kms": findings.fwhm_kms,
        "notes": survey.notes.iter().chain(&findings.assumptions).collect::<Vec<_>>(),
    });
    Ok(facts.to_string())
}
