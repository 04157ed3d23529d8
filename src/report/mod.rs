//! What people see.

mod carriers;
mod comparison;
pub(crate) mod evaluate;
pub(crate) mod figure;
mod follow_ups;
mod latex;
pub(crate) mod maps;
mod naming;
mod page;
mod sheets;
pub mod species;
mod summary;
pub(crate) mod typeset;

pub use comparison::{FILE as COMPARISON_FILE, comparison_files, write_comparison};
pub use figure::Format;
pub use follow_ups::{POSTERIORS, STACKS, write_posterior, write_stacks};
pub(crate) use naming::{Naming, file_stems, source_name};
pub use page::{FILE, write};
pub use summary::summary;

use crate::identify::findings::Status;
use crate::store::model_file::{MODEL_FILE, model_toml};
use crate::store::{self, Results};
use crate::survey::Window;
use anyhow::Result;
use sheets::{Quality, RunTables};
use species::SpeciesReports;
use std::path::Path;

/// Writes all the files of a run, for a caller of [`store::folder::replace_run`].
pub(crate) fn write_folder(dir: &Path, results: &Results) -> Result<()> {
    let model = || store::write_bytes(&dir.join(MODEL_FILE), model_toml(&results.findings, &results.specs).as_bytes());
    let (data, (report, model)) =
        crate::cores::join(|| store::write_data(dir, results), || crate::cores::join(|| write(dir, results), model));
    data.and(report).and(model)
}

/// The tables of the run in a folder, as LaTeX: each file's name and text.
pub(crate) fn tables(dir: &Path, results: &Results, reports: &SpeciesReports) -> Vec<(String, String)> {
    let findings = &results.findings;
    let mut qualities = vec![Quality::default(); findings.entries.len()];
    for verdict in findings.verdicts.iter().filter(|verdict| verdict.status != Status::Rejected) {
        qualities[verdict.entry] = reports.of(verdict).as_ref().map(Quality::of).unwrap_or_default();
    }
    let follow_ups = &follow_ups::FollowUps::of(dir, findings, &reports.whole);
    let sheets = RunTables { results, naming: &Naming::new(findings), qualities: &qualities, follow_ups }.all();
    let notes: Vec<&str> = findings.assumptions.iter().map(String::as_str).collect();
    latex::files(&sheets, &notes)
}

/// Its range, channels, beam and peak, in words.
pub(crate) fn describe_window(window: &Window) -> String {
    let (channels, blank) = (window.temp_k.len(), window.temp_k.iter().filter(|temp| temp.is_nan()).count());
    let (first, last) = (window.first_mhz, window.freq_mhz(channels as f64 - 1.0));
    let peak_k = window.temp_k.iter().copied().fold(f32::NAN, f32::max);
    let mut parts =
        vec![format!("{first:.4} to {last:.4} MHz"), format!("{channels} channels of {:.6} MHz", window.step_mhz)];
    parts.extend((blank > 0).then(|| format!("{blank} blank")));
    parts.push(window.beam.to_string());
    parts.push(format!("peak {peak_k:.3} K"));
    parts.extend(window.noise_k.map(|noise_k| format!("noise {noise_k} K")));
    parts.extend((window.continuum_k != 0.0).then(|| format!("continuum {:.3} K", window.continuum_k)));
    parts.join(", ")
}
