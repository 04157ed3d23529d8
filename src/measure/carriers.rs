//! What could have made a line, and what the rest of the spectrum says to each.
//!
//! A report asks this of every unidentified line. So an entry is tried as a stick spectrum, with no profiles drawn.

use super::census::{self, LineStatus, PredictedLine};
use super::limits::Assumed;
use super::whole::WholeModel;
use crate::catalog::{Entry, chemistry};
use crate::forward::line_opacity;
use crate::identify::features::Lines;
use crate::identify::findings::Findings;
use crate::inference::{Likelihood, Objective};
use crate::physics::{C_KMS, CMB_K, FWHM_PER_SIGMA, combined_kms, radiation_k, shifted_mhz};
use crate::settings::Settings;
use crate::source::Component;
use crate::survey::band::Segment;
use crate::survey::smooth::{self, Triangle};
use anyhow::{Context, Result, ensure};
use std::ops::Range;
use std::sync::OnceLock;

/// The model's entries count as carriers from this share of the height, as in lines.csv.
const LEAST_SHARE: f32 = 0.3;
/// Tried besides the source's own temperature: an envelope's and a hot core's.
const TEMPS_K: [f64; 2] = [20.0, 250.0];
/// The highest opacity at which an entry is tried.
const MOST_OPACITY: f64 = 20.0;
/// An entry's strongest peaks, which are the ones that can rule it out.
const STICKS: usize = 60;
/// The independent channels that a peak stands for in the cost.
const CHANNELS_PER_PEAK: f64 = 2.0;

/// The spectrum at one frequency, smoothed to the line width.
pub struct Ranking {
    pub observed_k: f32,
    pub model_k: f32,
    pub sigmas: f32,
    /// The likeliest first.
    pub candidates: Vec<Candidate>,
}

pub struct Candidate {
    pub entry: usize,
    /// An index into its lines.
    pub line: usize,
    /// The offset from the source's velocity that puts the line on the frequency.
    pub offset_kms: f64,
    /// Of the observed height, where the model has it as a carrier.
    pub share: Option<f32>,
    /// As in the model, or else with the column that the line takes.
    pub component: Component,
    /// The fall in the robust cost over its lines, plus the logarithm of the prior odds.
    pub score: f64,
    /// Its other lines.
    pub predicted_lines: Vec<PredictedLine>,
}

impl Candidate {
    pub fn is_ruled_out(&self) -> bool {
        let counts = census::counts(&self.predicted_lines);
        self.share.is_none() && self.score < 0.0 && counts.missing > counts.clean
    }
}

/// The chance that an entry is in a source, from chemistry alone.
pub fn prior(entry: &Entry) -> f64 {
    if !entry.is_molecule() {
        return 0.5;
    }
    chemistry::probability(entry.formula())
        * chemistry::expectation(entry.formula(), entry.is_ground_state()).probability
}

/// Ranks the model's own carriers of a frequency on the input's axis, and then every entry with a line within reach.
pub fn rank(settings: &Settings, findings: &Findings, freq_mhz: f64, reach_kms: f64) -> Result<Ranking> {
    let whole = WholeModel::new(findings);
    let mut ranking = CarrierSearch::new(settings, findings, &whole).rivals(freq_mhz, reach_kms)?;
    let in_model = |entry| modelled_carrier(findings, &whole, entry, freq_mhz, ranking.observed_k);
    let mut carriers: Vec<Candidate> = (0..findings.entries.len()).filter_map(in_model).collect();
    carriers.sort_by(|a, b| b.share.unwrap_or(0.0).total_cmp(&a.share.unwrap_or(0.0)));
    ranking.candidates.retain(|rival| carriers.iter().all(|carrier| carrier.entry != rival.entry));
    ranking.candidates.splice(..0, carriers);
    Ok(ranking)
}

/// The entry as the model has it, if it supplies a real part of the line.
fn modelled_carrier(
    findings: &Findings,
    whole: &WholeModel,
    index: usize,
    freq_mhz: f64,
    observed_k: f32,
) -> Option<Candidate> {
    let (forward, entry, fwhm_kms) = (&whole.forward, &findings.entries[index], findings.fwhm_kms);
    let mut own = Some(whole.layers_of(index)).filter(|own| !own.is_empty())?;
    let lines = Lines { forward, entries: &findings.entries, fixed: &whole.fixed, fwhm_kms };
    let line = lines.strongest_line(&own, freq_mhz)?.0;
    let (others, segment) = (whole.fixed.without(forward, &own), findings.band.segment_at(freq_mhz)?);
    let around = Triangle::new(segment, fwhm_kms, nearest(segment, freq_mhz));
    let height_k = |layers: &[_]| {
        let added_k = whole.added_k(&others, layers);
        around.mean(|at| added_k[at])
    };
    let share = Some(height_k(&own) / observed_k).filter(|share| *share >= LEAST_SHARE)?;
    own.sort_by_cached_key(|layer| std::cmp::Reverse(height_k(&[*layer]).abs().to_bits()));
    let (component, rest_mhz) = (own[0].component, entry.lines[line].rest_mhz);
    let here_mhz = shifted_mhz(rest_mhz, combined_kms(findings.v_lsr_kms, component.offset_kms));
    let mut predicted_lines = census::predicted_lines(forward, &others, entry, &own, fwhm_kms);
    predicted_lines.retain(|predicted| C_KMS * (predicted.freq_mhz / here_mhz - 1.0).abs() > fwhm_kms);
    let score = Objective { forward, fixed: &others, likelihood: Likelihood::ASYMMETRIC }.gain(&own);
    let offset_kms = offset_kms(findings, rest_mhz, freq_mhz);
    Some(Candidate { entry: index, line, offset_kms, share: Some(share), component, score, predicted_lines })
}

fn nearest(segment: &Segment, freq_mhz: f64) -> usize {
    (segment.channel(freq_mhz) + 0.499) as usize
}

fn offset_kms(findings: &Findings, rest_mhz: f64, freq_mhz: f64) -> f64 {
    C_KMS * (1.0 - freq_mhz / shifted_mhz(rest_mhz, findings.v_lsr_kms))
}

/// Transitions that make one peak.
#[derive(Clone, Copy)]
struct Stick {
    /// The strongest of them.
    line: usize,
    /// For a column of 1 cm⁻².
    opacity: f64,
    /// The smoothed height that it would have if it were opaque.
    opaque_k: f64,
}

/// An entry in one kind of gas.
struct Trial {
    gas: Component,
    /// The strongest first.
    sticks: Vec<Stick>,
}

/// The logarithm of an entry's prior, and the kinds of gas in which it is tried.
type Trials = (f64, Vec<Trial>);

/// Tries entries on any number of lines of one run.
pub struct CarrierSearch<'a> {
    findings: &'a Findings,
    assumed: Assumed<'a>,
    /// The data, the model and the noise, smoothed to the line width.
    smoothed_k: [Vec<f32>; 3],
    /// For each entry, in emission and in absorption, once a line has called for it.
    trials: Vec<[OnceLock<Trials>; 2]>,
}

impl<'a> CarrierSearch<'a> {
    pub fn new(settings: &'a Settings, findings: &'a Findings, whole: &WholeModel) -> Self {
        let (band, fixed) = (&findings.band, &whole.fixed);
        let smoothed = |values: &[f32]| smooth::each(band, findings.fwhm_kms, |around| around.mean(|at| values[at]));
        let mut noise_k = smooth::each(band, findings.fwhm_kms, |around| around.significance(|_| 1.0).recip());
        noise_k.iter_mut().zip(&band.noise_k).for_each(|(smoothed, noise_k)| *smoothed *= noise_k);
        Self {
            findings,
            assumed: Assumed::new(settings, findings),
            smoothed_k: [smoothed(&fixed.data_k), smoothed(fixed.model_k()), noise_k],
            trials: findings.entries.iter().map(|_| Default::default()).collect(),
        }
    }

    /// Each entry that has a line within `reach_kms` of a frequency, with the column that would supply it.
    pub fn rivals(&self, freq_mhz: f64, reach_kms: f64) -> Result<Ranking> {
        let band = &self.findings.band;
        let segment = band.segment_at(freq_mhz).with_context(|| {
            let ranges = band.segments.iter().map(|segment| segment.range_mhz());
            let ranges: Vec<String> = ranges.map(|[low, high]| format!("{low:.1} to {high:.1}")).collect();
            format!("{freq_mhz} MHz is outside the spectrum, which covers {} MHz", ranges.join(", "))
        })?;
        let [observed_k, model_k, noise_k] = self.smoothed_k.each_ref().map(|all| all[nearest(segment, freq_mhz)]);
        ensure!(!observed_k.is_nan(), "the spectrum is blank at {freq_mhz} MHz");
        // A new carrier must supply what the model leaves over or, to be a rival, the whole line.
        let wanted_k = if 1.0 - model_k / observed_k > LEAST_SHARE { observed_k - model_k } else { observed_k };
        let wanted_k = if wanted_k < -2.0 * noise_k { wanted_k } else { wanted_k.max(noise_k) };
        let best = |entry: usize| {
            // The gas of any trial is within the run's bounds on the offset.
            let slack_kms = self.findings.bounds[4].iter().fold(0.0, |most, end| end.abs().max(most));
            if self.lines_near(entry, freq_mhz, 0.0, reach_kms + slack_kms).is_empty() {
                return None;
            }
            let absorbs = wanted_k < 0.0;
            let (odds, trials) =
                self.trials[entry][usize::from(absorbs)].get_or_init(|| self.trials_of(entry, absorbs));
            let candidates = trials.iter().filter_map(|trial| self.judge(entry, trial, freq_mhz, reach_kms, wanted_k));
            candidates
                .max_by(|a, b| a.score.total_cmp(&b.score))
                .map(|best| Candidate { score: best.score + odds, ..best })
        };
        let molecules = (0..self.trials.len()).filter(|&entry| self.findings.entries[entry].is_molecule());
        let mut candidates: Vec<Candidate> = molecules.filter_map(best).collect();
        candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(Ranking { observed_k, model_k, sigmas: observed_k / noise_k, candidates })
    }

    /// The lines that gas at an offset would put within `reach_kms` of a frequency.
    fn lines_near(&self, entry: usize, freq_mhz: f64, offset_kms: f64, reach_kms: f64) -> Range<usize> {
        let [start, end] = [offset_kms - reach_kms, offset_kms + reach_kms].map(|kms| {
            let rest_mhz = freq_mhz / shifted_mhz(1.0, combined_kms(self.findings.v_lsr_kms, kms));
            self.findings.entries[entry].lines.partition_point(|line| line.rest_mhz < rest_mhz)
        });
        start..end
    }

    fn trials_of(&self, index: usize, absorbs: bool) -> Trials {
        let (entry, band) = (&self.findings.entries[index], &self.findings.band);
        let usual = Component { column_cm2: 1.0, ..self.assumed.component(index) };
        let gases = match absorbs {
            true => [CMB_K, 10.0].map(|t_ex_k| Component { t_ex_k, foreground: true, ..usual }).to_vec(),
            false => [TEMPS_K[0], TEMPS_K[1], usual.t_ex_k].map(|t_ex_k| Component { t_ex_k, ..usual }).to_vec(),
        };
        let trial = |gas: Component| {
            let (mut sticks, mut start) = (Vec::new(), 0);
            while let Some(first) = entry.lines.get(start) {
                let limit_mhz = first.rest_mhz * (1.0 + 0.7 * gas.fwhm_kms / C_KMS);
                let count = entry.lines[start..].iter().take_while(|line| line.rest_mhz <= limit_mhz).count();
                sticks.extend(self.stick(entry, start..start + count, &gas));
                start += count;
            }
            let merit =
                |(stick, at): &(Stick, usize)| stick.opacity * stick.opaque_k.abs() / f64::from(band.noise_k[*at]);
            sticks.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
            Trial { gas, sticks: sticks.into_iter().take(STICKS).map(|(stick, _)| stick).collect() }
        };
        (prior(entry).ln(), gases.into_iter().map(trial).collect())
    }

    /// Some neighbouring lines as one peak, and its channel. None outside the band.
    fn stick(&self, entry: &Entry, lines: Range<usize>, gas: &Component) -> Option<(Stick, usize)> {
        let freq_mhz = self.freq_mhz(entry, lines.start, gas.offset_kms);
        let segment = self.findings.band.segment_at(freq_mhz)?;
        let (mut sum, mut strongest) = (0.0, (lines.start, 0.0));
        for (line, opacity) in lines.map(|line| (line, line_opacity(entry, &entry.lines[line], gas))) {
            (sum, strongest) = (sum + opacity, if opacity > strongest.1 { (line, opacity) } else { strongest });
        }
        let contrast_k = radiation_k(freq_mhz, gas.t_ex_k) - radiation_k(freq_mhz, CMB_K) - segment.continuum_k;
        // Smoothing spreads a line's flux over its own width and the kernel's.
        let kept = gas.fwhm_kms / gas.fwhm_kms.hypot(self.findings.fwhm_kms.max(segment.step_kms()));
        let opaque_k = kept * contrast_k * gas.filling(segment.beam.arcsec(freq_mhz));
        Some((Stick { line: strongest.0, opacity: sum, opaque_k }, nearest(segment, freq_mhz)))
    }

    fn freq_mhz(&self, entry: &Entry, line: usize, offset_kms: f64) -> f64 {
        shifted_mhz(entry.lines[line].rest_mhz, combined_kms(self.findings.v_lsr_kms, offset_kms))
    }

    /// The trial with its strongest line in reach moved onto the frequency, if that can reach half the height.
    fn judge(&self, index: usize, trial: &Trial, freq_mhz: f64, reach_kms: f64, wanted_k: f32) -> Option<Candidate> {
        let (findings, entry) = (self.findings, &self.findings.entries[index]);
        let opacities = self.lines_near(index, freq_mhz, trial.gas.offset_kms, reach_kms);
        let opacities = opacities.map(|line| (line, line_opacity(entry, &entry.lines[line], &trial.gas)));
        let line = opacities.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, opacity)| *opacity > 1e-40)?.0;
        let gas = Component { offset_kms: offset_kms(findings, entry.lines[line].rest_mhz, freq_mhz), ..trial.gas };
        let (target, channel) =
            self.stick(entry, self.lines_near(index, freq_mhz, gas.offset_kms, 0.35 * gas.fwhm_kms), &gas)?;
        let needed = Some(f64::from(wanted_k) / target.opaque_k).filter(|needed| (0.0..2.0).contains(needed))?;
        let column_cm2 = -(1.0 - needed).max((-MOST_OPACITY).exp()).ln() / target.opacity;
        let height_k = |stick: &Stick| (stick.opaque_k * -(-column_cm2 * stick.opacity).exp_m1()) as f32;
        let (mut gain, mut predicted_lines) = (self.gain(channel, height_k(&target)), Vec::new());
        for stick in &trial.sticks {
            let other_mhz = self.freq_mhz(entry, stick.line, gas.offset_kms);
            let is_apart = C_KMS * (other_mhz / freq_mhz - 1.0).abs() > findings.fwhm_kms;
            let Some(segment) = findings.band.segment_at(other_mhz).filter(|_| is_apart) else { continue };
            let (at, predicted_k) = (nearest(segment, other_mhz), height_k(stick));
            let [observed_k, others_k, noise_k] = self.smoothed_k.each_ref().map(|all| all[at]);
            if !observed_k.is_nan() {
                gain += self.gain(at, predicted_k);
                let (line, sigmas) = (stick.line, predicted_k.abs() / noise_k);
                let predicted =
                    |status| PredictedLine { line, freq_mhz: other_mhz, predicted_k, observed_k, sigmas, status };
                predicted_lines.extend(LineStatus::of(predicted_k, observed_k, others_k, noise_k).map(predicted));
            }
        }
        let astray = FWHM_PER_SIGMA * (gas.offset_kms - trial.gas.offset_kms) / findings.fwhm_kms;
        let excess = (column_cm2 / findings.bounds[2][1]).ln().max(0.0);
        (column_cm2 < 1e28 && gain.is_finite()).then_some(Candidate {
            entry: index,
            line,
            offset_kms: gas.offset_kms,
            share: None,
            component: Component { column_cm2, ..gas },
            score: gain - astray * astray - excess * excess,
            predicted_lines,
        })
    }

    /// The fall in the asymmetric Student-t cost from adding a peak to the model.
    fn gain(&self, channel: usize, added_k: f32) -> f64 {
        let [observed_k, model_k, noise_k] = self.smoothed_k.each_ref().map(|all| all[channel]);
        let cost = |model_k: f32| {
            let by = Likelihood::ASYMMETRIC;
            let (spread_k, left_k) = (by.spread_k(noise_k, model_k), observed_k - model_k);
            let [k, c] = if left_k * added_k > 0.0 { by.above } else { by.below };
            spread_k.ln() + k * (c * (left_k / spread_k).powi(2)).ln_1p()
        };
        CHANNELS_PER_PEAK * f64::from(cost(model_k) - cost(model_k + added_k))
    }
}
