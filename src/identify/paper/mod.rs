//! The paper's method: each formula is fitted alone, and the fits are merged greedily.

pub mod fit;
pub mod matching;
mod merge;
mod pack;

pub use pack::parameters;

use super::conditions::Conditions;
use super::features::Lines;
use super::findings::{Estimate, Findings, Status, Verdict};
use crate::catalog::{Entry, recombination};
use crate::executor::Executor;
use crate::forward::ForwardModel;
use crate::identify::paper::matching::Observed;
use crate::inference::FixedModel;
use crate::settings::Settings;
use crate::source::{Layer, Molecule};
use crate::survey::Survey;
use crate::survey::band::Band;
use anyhow::Result;
use merge::Combined;
use pack::Pack;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Table 1.
pub const BOUNDS: [[f64; 2]; 5] = [[5.012, 199.5], [10.0, 400.0], [1e12, 1e20], [1.0, 31.62], [-10.0, 10.0]];
const BIN: usize = 8;
/// Binning has already smoothed the data over much of a line, so the table's peaks need only this much more.
const SMOOTHING_FWHM: f64 = 0.6;
/// Lines are lost in channels wider than this many times their own width.
const WIDEST_CHANNEL_FWHM: f64 = 1.5;

pub fn run(
    settings: &Settings,
    survey: &Survey,
    mut conditions: Conditions,
    entries: Vec<Entry>,
    known: Vec<Molecule>,
    executor: &mut dyn Executor,
) -> Result<Findings> {
    let bin = |window: &_| BIN.min((WIDEST_CHANNEL_FWHM * conditions.channels_per_fwhm(window)) as usize);
    let band = Band::new(survey, |window| settings.bin.unwrap_or(bin(window)));
    conditions.describe(&band, false);
    let bounds = conditions.bounds(&settings.bounds, BOUNDS);
    let forward = Arc::new(ForwardModel::new(band, &entries, conditions.v_lsr_kms));
    let observed = Observed::new(&forward.band, &ignored_channels(settings, survey, &forward));

    let mut states: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    let is_known =
        |entry: usize| known.iter().flat_map(|molecule| &molecule.members).any(|member| member.entry == entry);
    for (index, entry) in
        entries.iter().enumerate().filter(|(index, _)| forward.line_count(*index) > 0 && !is_known(*index))
    {
        states.entry(entry.formula()).or_default().push(index);
    }
    let packs = states.iter().map(|(formula, states)| Pack::new(formula, states, settings, &bounds)).collect();
    let mut combined = Combined::new(settings, forward.clone(), observed, executor);
    let packs = combined.algorithm_1(packs, &known)?;

    let mut findings = conclude(&forward, entries, known, &packs, SMOOTHING_FWHM * conditions.fwhm_kms);
    (findings.bounds, findings.assumptions) = (bounds, conditions.assumptions);
    Ok(findings)
}

/// Where the recombination lines of H and He are, and the frequencies that the user listed.
fn ignored_channels(settings: &Settings, survey: &Survey, forward: &ForwardModel) -> Vec<f64> {
    let series = recombination::series(&super::rest_ranges_mhz(settings, survey));
    let strong = series.iter().filter(|(_, expected)| expected.ratio > 0.04).flat_map(|(entry, _)| &entry.lines);
    let rest_mhz = strong.map(|line| line.rest_mhz).chain(settings.ignore_mhz.iter().copied());
    let mut channels: Vec<f64> = rest_mhz.filter_map(|rest_mhz| forward.channel_of(rest_mhz, 0.0)).collect();
    channels.sort_by(f64::total_cmp);
    channels
}

/// Of a pack that was merged, only the states that carry a peak are accepted.
fn conclude(
    forward: &ForwardModel,
    entries: Vec<Entry>,
    known: Vec<Molecule>,
    packs: &[Pack],
    fwhm_kms: f64,
) -> Findings {
    let mut verdicts: Vec<Verdict> = (0..entries.len()).map(Verdict::out_of_band).collect();
    let mut merged = known.clone();
    merged.extend(packs.iter().filter(|pack| pack.is_merged).flat_map(Pack::molecules));
    let tabulate = |molecules: &[Molecule]| {
        let layers: Vec<Layer> = molecules.iter().flat_map(Molecule::layers).collect();
        let mut fixed = FixedModel::new(forward.band.data_k.clone(), forward.band.noise_k.clone());
        fixed.exchange(forward, &[], &layers);
        (Lines { forward, entries: &entries, fixed: &fixed, fwhm_kms }.table(&layers, false), fixed.model_k().to_vec())
    };
    let carriers = super::carriers(&tabulate(&merged).0);
    for layer in known.iter().flat_map(Molecule::layers) {
        let verdict = &mut verdicts[layer.entry];
        (verdict.status, verdict.reason) = (Status::Accepted, super::KNOWN.into());
        verdict.components.push(Estimate::new(layer.component, &forward.band));
    }
    for (pack, state) in packs.iter().flat_map(|pack| pack.molecules().into_iter().map(move |state| (pack, state))) {
        let entry = state.members[0].entry;
        let components = state.components.iter().map(|&component| Estimate::new(component, &forward.band)).collect();
        verdicts[entry] = Verdict {
            entry,
            components,
            ..pack.verdict(if pack.is_merged { carriers.contains(&entry) } else { pack.matched.contains(&entry) })
        };
    }
    merged.retain(|molecule| molecule.members.iter().any(|member| verdicts[member.entry].status == Status::Accepted));
    let (lines, model_k) = tabulate(&merged);
    let (band, baseline_k) = (forward.band.clone(), vec![0.0; model_k.len()]);
    let v_lsr_kms = forward.v_lsr_kms;
    Findings {
        v_lsr_kms,
        fwhm_kms,
        band,
        baseline_k,
        model_k,
        entries,
        molecules: merged,
        verdicts,
        lines,
        ..Default::default()
    }
}
