//! Upper limits, and the parameters that they assume.

use super::Measurer;
use super::census::{LineStatus, PredictedLine, predicted_lines};
use super::parents::Parents;
use super::tasks::LimitTask;
use crate::cores;
use crate::forward::{ForwardModel, line_opacity, thermal_likeness};
use crate::identify::findings::{Estimate, Findings, Flag, LOOSE, Status, Verdict};
use crate::inference::FixedModel;
use crate::physics::{combined_kms, shifted_mhz};
use crate::settings::{Numbers, Settings};
use crate::source::{Component, Layer};
use anyhow::Result;
use std::collections::BTreeSet;

/// Where no molecule has a measured temperature: that at which ices evaporate.
const USUAL_K: f64 = 100.0;
/// A line this many standard deviations high is no noise, whoever made it.
const BRIGHT_SIGMAS: f32 = 5.0;
pub const ASSUMPTION: &str = "Upper limits assume";
/// What is added to a verdict's reason, before one of the two causes.
const NO_LIMIT: &str = " It has no upper limit, as ";
const MAY_BE_SEEN: &str = "a bright line may be its own.";
const TOO_FAINT: &str = "no column would make its lines show in the gas that is assumed.";

pub(super) fn fill_in(
    measurer: &mut Measurer,
    fixed: &FixedModel,
    settings: &Settings,
    findings: &mut Findings,
) -> Result<()> {
    let (assumed, forward) = (Assumed::new(settings, findings), measurer.forward.clone());
    let mut undetected: Vec<usize> = (0..findings.verdicts.len()).collect();
    undetected.retain(|&at| !assumed.modelled.contains(&findings.verdicts[at].entry));
    let starts = cores::map(&undetected, |&at| {
        let verdict = &findings.verdicts[at];
        let (entry, gas) = (verdict.entry, overridden(&settings.numbers, assumed.component(verdict.entry)));
        if fits_a_bright_line(&forward, fixed, findings, verdict) {
            return Err(MAY_BE_SEEN);
        }
        let column_cm2 = noise_column_cm2(findings, entry, &gas).ok_or(TOO_FAINT)?;
        Ok(Layer { entry, component: Component { column_cm2, ..gas } })
    });
    let Component { size_arcsec, t_ex_k, fwhm_kms, offset_kms, foreground, .. } =
        overridden(&settings.numbers, assumed.typical);
    let jobs: Vec<_> = starts.iter().flatten().map(|&layer| LimitTask { layer, scatter: measurer.scatter }).collect();
    if !jobs.is_empty() {
        // Adding zero turns -0 into 0.
        let offset_kms = (100.0 * offset_kms).round() / 100.0 + 0.0;
        let place =
            if foreground { "a cloud in the foreground".into() } else { format!("a size of {size_arcsec:.2}\"") };
        findings.assumptions.push(format!(
            "{ASSUMPTION} {place}, {t_ex_k:.1} K, a width of {fwhm_kms:.2} km/s and an offset of {offset_kms:.2} km/s, \
             or the gas of a parent that is well measured."
        ));
    }
    for verdict in &mut findings.verdicts {
        verdict.upper_limit = None;
        verdict.reason.truncate(verdict.reason.find(NO_LIMIT).unwrap_or(usize::MAX));
    }
    let mut columns_cm2 = measurer.run_all(fixed, jobs)?.into_iter();
    for (at, start) in undetected.into_iter().zip(starts) {
        let verdict = &mut findings.verdicts[at];
        let limit = |layer: Layer| {
            Ok(Component { column_cm2: columns_cm2.next().flatten().ok_or(TOO_FAINT)?, ..layer.component })
        };
        match start.and_then(limit) {
            Ok(limit) => verdict.upper_limit = Some(limit),
            Err(_) if *verdict == Verdict::out_of_band(verdict.entry) => {}
            Err(why) => verdict.reason += &format!("{NO_LIMIT}{why}"),
        }
    }
    Ok(())
}

/// Whether it is a candidate whose best trial accounts for a bright line that nothing else does.
fn fits_a_bright_line(forward: &ForwardModel, fixed: &FixedModel, findings: &Findings, verdict: &Verdict) -> bool {
    let entry = verdict.entry;
    let trial: Vec<Layer> = verdict.components.iter().map(|own| Layer { entry, component: own.component }).collect();
    let is_bright = |line: &PredictedLine| line.status == LineStatus::Clean && line.sigmas > BRIGHT_SIGMAS;
    verdict.status == Status::Candidate
        && predicted_lines(forward, fixed, &findings.entries[entry], &trial, findings.fwhm_kms).iter().any(is_bright)
}

/// The gas that an entry which is not seen would most likely be in.
pub struct Assumed<'a> {
    findings: &'a Findings,
    parents: Parents<'a>,
    pub modelled: Vec<usize>,
    pub typical: Component,
}

impl<'a> Assumed<'a> {
    pub fn new(settings: &'a Settings, findings: &'a Findings) -> Self {
        let modelled: Vec<usize> =
            findings.molecules.iter().flat_map(|molecule| &molecule.members).map(|member| member.entry).collect();
        Self {
            findings,
            parents: Parents::new(settings, &findings.entries, &modelled),
            modelled,
            typical: typical(findings),
        }
    }

    pub fn parent(&self, entry: usize) -> Option<usize> {
        self.parents.of(entry)
    }

    /// Its parent's main component if that is well measured, or else the source's typical one. The column means nothing.
    pub fn component(&self, entry: usize) -> Component {
        let is_doubt = |flag: &Flag| matches!(flag, Flag::AtBound(_) | Flag::LooseTemperature);
        let is_sound = |main: &Estimate| {
            let e_folds = main.beam_column_interval.map_or(0.0, |[low, high]| 0.5 * (high / low).ln());
            e_folds < LOOSE && !main.flags.iter().any(is_doubt)
        };
        let main = self.parent(entry).and_then(|parent| main_estimate(self.findings, parent, self.typical.foreground));
        main.filter(is_sound).map_or(self.typical, |main| main.component)
    }
}

/// Some gas with the values that the settings give to upper limits.
pub fn overridden(numbers: &Numbers, gas: Component) -> Component {
    Component {
        size_arcsec: numbers.limit_size_arcsec.unwrap_or(gas.size_arcsec),
        t_ex_k: numbers.limit_t_ex_k.unwrap_or(gas.t_ex_k),
        fwhm_kms: numbers.limit_fwhm_kms.unwrap_or(gas.fwhm_kms),
        foreground: gas.foreground && numbers.limit_size_arcsec.is_none(),
        ..gas
    }
}

/// An accepted entry's component with the greatest column, in the foreground or in emission, as gas in LTE.
fn main_estimate(findings: &Findings, entry: usize, foreground: bool) -> Option<Estimate> {
    let verdict =
        findings.verdicts.iter().find(|verdict| verdict.entry == entry && verdict.status == Status::Accepted)?;
    let some = verdict.components.iter().filter(|estimate| estimate.component.foreground == foreground);
    let main = some.max_by(|a, b| a.beam_column_cm2.total_cmp(&b.beam_column_cm2))?;
    Some(Estimate { component: thermal_likeness(&findings.entries[entry], &main.component), ..main.clone() })
}

/// For each parameter, the median over the molecules in which it is measured, or else over all. It is a cloud in the
/// foreground if more molecules absorb than emit.
fn typical(findings: &Findings) -> Component {
    let leads: BTreeSet<usize> = findings.molecules.iter().map(|molecule| molecule.members[0].entry).collect();
    let [emitting, absorbing] = [false, true].map(|foreground| {
        leads.iter().filter_map(|&entry| main_estimate(findings, entry, foreground)).collect::<Vec<_>>()
    });
    let foreground = absorbing.len() > emitting.len();
    let mains = if foreground { absorbing } else { emitting };
    let usual = [findings.band.beam_arcsec(), USUAL_K, 1.0, findings.fwhm_kms, 0.0];
    let loose = [Some(Flag::SizeDegenerate), Some(Flag::LooseTemperature), None, None, None];
    let values = std::array::from_fn(|at| {
        let median = |measured_only: bool| {
            let is_measured =
                |own: &&Estimate| !measured_only || loose[at].is_none_or(|flag| !own.flags.contains(&flag));
            let mut values: Vec<f64> = mains.iter().filter(is_measured).map(|own| own.component.values()[at]).collect();
            values.sort_by(f64::total_cmp);
            values.get(values.len() / 2).copied()
        };
        median(true)
            .or_else(|| median(false))
            .unwrap_or(usual[at].clamp(findings.bounds[at][0], findings.bounds[at][1]))
    });
    Component { foreground, ..Component::usual(values, &mains.iter().map(|own| own.component).collect::<Vec<_>>()) }
}

/// About the column at which an entry's best line is as bright as the noise. None if it has no line in the band.
pub fn noise_column_cm2(findings: &Findings, entry: usize, component: &Component) -> Option<f64> {
    let (entry, band) = (&findings.entries[entry], &findings.band);
    let unit = Component { column_cm2: 1.0, ..*component };
    let brightness = entry.lines.iter().filter_map(|line| {
        let freq_mhz = shifted_mhz(line.rest_mhz, combined_kms(findings.v_lsr_kms, component.offset_kms));
        let segment = band.segment_at(freq_mhz)?;
        let noise_k =
            band.noise_k[(segment.channel(freq_mhz) as usize).clamp(segment.start, segment.channels().end - 1)];
        Some(
            line_opacity(entry, line, &unit)
                * unit.t_ex_k.max(segment.continuum_k)
                * unit.filling(segment.beam.arcsec(freq_mhz))
                / f64::from(noise_k),
        )
    });
    Some(1.0 / brightness.fold(0.0, f64::max)).filter(|column_cm2| *column_cm2 < 1e30)
}
