//! The two methods of identification.

pub mod conditions;
pub mod features;
pub mod findings;
pub mod joint;
pub mod listed;
pub mod paper;
mod summits;
#[cfg(test)]
mod tests;
mod total;

use crate::catalog::Entry;
use crate::catalog::chemistry::Chemistry;
use crate::executor::Executor;
use crate::physics::{VELOCITY_REACH_KMS, combined_kms, shifted_mhz};
use crate::settings::{Method, Settings};
use crate::source::Molecule;
use crate::survey::Survey;
use anyhow::Result;
use conditions::Conditions;
use findings::{Feature, Findings};
use std::collections::BTreeSet;

/// The reason given for a molecule that the run started from.
const KNOWN: &str = "It is in the model that this run started from.";

/// The rest frequencies whose lines a run may need: ascending ranges that do not overlap.
pub fn rest_ranges_mhz(settings: &Settings, survey: &Survey) -> Vec<[f64; 2]> {
    let [least_kms, most_kms] = conditions::searched_kms(settings);
    let reach_kms = VELOCITY_REACH_KMS + 200.0;
    let mut ranges: Vec<[f64; 2]> = Vec::new();
    for [low, high] in survey.windows.iter().map(|window| window.range_mhz()) {
        let range = [(low, least_kms, -reach_kms), (high, most_kms, reach_kms)]
            .map(|(mhz, source_kms, kms)| mhz / shifted_mhz(1.0, combined_kms(source_kms, kms)));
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
    mut entries: Vec<Entry>,
    known: Vec<Molecule>,
    executor: &mut dyn Executor,
) -> Result<Findings> {
    let chemistry = Chemistry::of(settings)?;
    let mut conditions = Conditions::find(settings, &chemistry, survey, &mut entries);
    let ranges_mhz = rest_ranges_mhz(&Settings { v_lsr_kms: Some(conditions.v_lsr_kms), ..settings.clone() }, survey);
    if settings.v_lsr_kms.is_none() && known.is_empty() {
        keep_lines_in(&mut entries, &ranges_mhz);
        let mut has_lines = entries.iter().map(|entry| !entry.lines.is_empty());
        conditions.visibility.retain(|_| has_lines.next() == Some(true));
        entries.retain(|entry| !entry.lines.is_empty());
    }
    let mut findings = match settings.method {
        Method::Paper => paper::run(settings, survey, conditions, entries, known, executor)?,
        Method::Joint => {
            let inputs = joint::Inputs { settings, chemistry: &chemistry, survey, ranges_mhz: &ranges_mhz };
            joint::run(inputs, conditions, entries, known, executor)?
        }
    };
    findings.sort_verdicts();
    Ok(findings)
}

/// Drops the lines that only the search for the velocity needed.
fn keep_lines_in(entries: &mut [Entry], ranges_mhz: &[[f64; 2]]) {
    let is_inside = |mhz: f64| {
        ranges_mhz.get(ranges_mhz.partition_point(|range| range[1] < mhz)).is_some_and(|range| range[0] <= mhz)
    };
    entries.iter_mut().for_each(|entry| entry.lines.retain(|line| is_inside(line.rest_mhz)));
}

/// The entries that have a line to their name.
fn carriers<'a>(lines: impl IntoIterator<Item = &'a Feature>) -> BTreeSet<usize> {
    lines.into_iter().filter_map(|line| Some(line.carrier.as_ref()?.entry)).collect()
}
