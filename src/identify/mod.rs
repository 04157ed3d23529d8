//! The two methods of identification.

pub mod conditions;
pub mod features;
pub mod findings;
pub mod joint;
pub mod paper;
#[cfg(test)]
mod tests;
mod total;
mod velocity;
mod width;

use crate::catalog::Entry;
use crate::executor::Executor;
use crate::physics::{VELOCITY_REACH_KMS, combined_kms, shifted_mhz};
use crate::settings::{Method, Settings};
use crate::source::Molecule;
use crate::survey::Survey;
use anyhow::Result;
use findings::{Feature, Findings};
use std::collections::BTreeSet;

/// The reason given for a molecule that the run started from.
const KNOWN: &str = "It is in the model that this run started from.";

/// The rest frequencies whose lines a run may need: ascending ranges that do not overlap.
pub fn rest_ranges_mhz(settings: &Settings, survey: &Survey) -> Vec<[f64; 2]> {
    let centre_kms = settings.v_lsr_kms.unwrap_or(0.0);
    let reach_kms = VELOCITY_REACH_KMS + 200.0;
    let mut ranges: Vec<[f64; 2]> = Vec::new();
    for [low, high] in survey.windows.iter().map(|window| window.range_mhz()) {
        let range = [(low, -reach_kms), (high, reach_kms)]
            .map(|(mhz, kms)| mhz / shifted_mhz(1.0, combined_kms(centre_kms, kms)));
        match ranges.last_mut() {
            Some(last) if last[1] >= range[0] => last[1] = range[1],
            _ => ranges.push(range),
        }
    }
    ranges
}

/// Identifies the survey's lines. `known` molecules are taken as found, and only further ones are sought.
pub fn run(
    settings: &Settings,
    survey: &Survey,
    entries: Vec<Entry>,
    known: Vec<Molecule>,
    executor: &mut dyn Executor,
) -> Result<Findings> {
    let mut findings = match settings.method {
        Method::Paper => paper::run(settings, survey, entries, known, executor)?,
        Method::Joint => joint::run(settings, survey, entries, known, executor)?,
    };
    findings.sort_verdicts();
    Ok(findings)
}

/// The entries that have a line to their name.
fn carriers<'a>(lines: impl IntoIterator<Item = &'a Feature>) -> BTreeSet<usize> {
    lines.into_iter().filter_map(|line| Some(line.carrier.as_ref()?.entry)).collect()
}
