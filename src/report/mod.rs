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
use crate::store::Results;
use sheets::{Quality, RunTables};
use species::SpeciesReports;
use std::path::Path;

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
