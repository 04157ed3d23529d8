//! What people see.

mod carriers;
pub(crate) mod evaluate;
pub(crate) mod figure;
mod latex;
pub(crate) mod maps;
mod naming;
mod page;
mod sheets;
pub mod species;
mod summary;
pub(crate) mod typeset;

pub(crate) use naming::{Naming, file_stems, source_name};
pub use page::{FILE, write};
pub use summary::summary;

use crate::identify::findings::Status;
use crate::store::Results;
use sheets::{Quality, Sources};
use species::SpeciesReports;

/// A run's tables as LaTeX: each file's name and text.
pub(crate) fn tables(results: &Results, reports: &SpeciesReports) -> Vec<(String, String)> {
    let findings = &results.findings;
    let mut qualities = vec![Quality::default(); findings.entries.len()];
    for verdict in findings.verdicts.iter().filter(|verdict| verdict.status != Status::Rejected) {
        qualities[verdict.entry] = reports.of(verdict).as_ref().map(Quality::of).unwrap_or_default();
    }
    let sheets = Sources { results, naming: &Naming::new(findings), qualities: &qualities }.all();
    let notes: Vec<&str> = findings.assumptions.iter().map(String::as_str).collect();
    latex::files(&sheets, &notes)
}
