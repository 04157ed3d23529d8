//! The likeliest account of a spectrum's bright lines: their sign, the kind of source, its velocity and its line width.

use super::bright_lines::BrightLine;
use super::velocity::{self, Expected, Match, Prior};
use crate::catalog::chemistry::{Chemistry, Kind};
use crate::catalog::{Entry, Kin};
use crate::physics::{C_KMS, shifted_mhz};
use crate::survey::Window;
use crate::survey::noise::quantile;
use std::collections::BTreeMap;

/// An account that is less likely than this, before the lines' frequencies are looked at, is not tried.
const LEAST_WEIGHT: f64 = 0.002;
/// That the lines of a single channel are spikes, where there are wider ones too.
const SPIKY: f64 = 0.3;
/// Weaker lines are too noisy to have a width.
const WIDTH_SIGMAS: f32 = 7.0;
/// The Bayes factor that a source needs if it accounts for most of the bright lines, and if it does not. A few lines can
/// match by chance, most of all where the observer has put them in the middle of their windows.
const NEEDED_FACTORS: [f64; 2] = [8.0, 60.0];
const MOST_MATCHED: f64 = 0.5;
/// The cold gas around a source absorbs only from levels under this.
const ABSORBING_E_LOW_K: f64 = 100.0;

#[derive(Clone)]
pub struct Source {
    pub velocity_kms: f64,
    /// Of the Bayes factor for a source against chance.
    pub ln_factor: f64,
    /// 1 if its lines are in emission, and -1 if they are in absorption.
    pub polarity: f32,
    /// The probability of each of the priors' kinds, in their order.
    pub kinds: Vec<f64>,
    pub fwhm_kms: f64,
    /// The bright lines that fall on expected ones.
    pub lines: Vec<BrightLine>,
    /// Their share of those that were tried.
    pub matched_share: f64,
    /// For each entry, whether it should have a line that can be seen: see [`Expected::visibility`].
    pub visibility: Vec<f64>,
}

impl Source {
    /// Whether there is enough evidence for it to name any molecule.
    pub fn is_real(&self) -> bool {
        self.ln_factor > NEEDED_FACTORS[usize::from(self.matched_share < MOST_MATCHED)].ln()
    }
}

/// A spectrum's bright lines, and a catalogue to match them with.
pub struct Finder<'a> {
    chemistry: &'a Chemistry,
    entries: &'a [Entry],
    kins: Vec<Kin>,
    windows: &'a [Window],
    pub lines: Vec<BrightLine>,
}

impl<'a> Finder<'a> {
    pub fn new(chemistry: &'a Chemistry, entries: &'a [Entry], windows: &'a [Window], lines: Vec<BrightLine>) -> Self {
        Self { chemistry, entries, kins: velocity::kinships(entries), windows, lines }
    }

    /// None if there is no bright line. `prior` gets the width of the lines.
    pub fn find(&self, prior: impl Fn(f64) -> Prior) -> Option<Source> {
        let mut accounts: Vec<(usize, f64, f32, Match)> = Vec::new();
        let mut expected = BTreeMap::new();
        for (polarity, sign_weight) in self.polarities() {
            let all: Vec<BrightLine> = self.of_sign(polarity).collect();
            let resolved: Vec<BrightLine> = all.iter().filter(|line| !line.is_unresolved()).copied().collect();
            let may_be_spiky = !resolved.is_empty() && all.iter().take(30).any(BrightLine::is_unresolved);
            let lists = [(all, if may_be_spiky { 1.0 - SPIKY } else { 1.0 }), (resolved, SPIKY)];
            let lists = &lists[..1 + usize::from(may_be_spiky)];
            let kind_weights: Vec<Vec<f64>> =
                lists.iter().map(|(lines, _)| self.kind_weights(lines, polarity)).collect();
            for (index, kind) in self.chemistry.kinds.values().enumerate() {
                for ((lines, list_weight), kind_weights) in lists.iter().zip(&kind_weights) {
                    let weight = sign_weight * list_weight * kind_weights[index];
                    if weight >= LEAST_WEIGHT {
                        let expected = expected.entry((index, polarity < 0.0)).or_insert_with(|| {
                            Expected::new(self.chemistry, kind, self.entries, &self.kins, polarity < 0.0)
                        });
                        accounts.push((
                            index,
                            weight,
                            polarity,
                            expected.scan(self.windows, &widened(lines), prior(typical(lines).fwhm_kms)),
                        ));
                    }
                }
            }
        }
        let ln_odds = |(_, weight, _, found): &(usize, f64, f32, Match)| weight.ln() + found.ln_factor;
        let best = accounts.iter().max_by(|a, b| ln_odds(a).total_cmp(&ln_odds(b)))?;
        let ln_factor =
            ln_odds(best) + accounts.iter().map(|other| (ln_odds(other) - ln_odds(best)).exp()).sum::<f64>().ln();
        let (kind, _, polarity, Match { velocity_kms, mut lines, matched_share, ln_factor: best_ln_factor }) =
            best.clone();
        lines =
            self.lines.iter().filter(|ours| lines.iter().any(|line| line.freq_mhz == ours.freq_mhz)).copied().collect();
        let rank = 2 + 2 * self.of_sign(polarity).count();
        let visibility =
            expected[&(kind, polarity < 0.0)].visibility(self.windows, velocity_kms, rank, self.entries.len());
        // A molecule's lines were counted as independent, which overstates what they say about the kind of source.
        let mut kinds = vec![0.0; self.chemistry.kinds.len()];
        for (index, weight, _, found) in &accounts {
            kinds[*index] += weight * (0.5 * (found.ln_factor - best_ln_factor)).exp();
        }
        Some(Source {
            velocity_kms,
            ln_factor,
            polarity,
            kinds: normalised(kinds),
            fwhm_kms: self.fwhm_kms(&lines, polarity),
            lines,
            matched_share,
            visibility,
        })
    }

    /// The greatest depth of the troughs that the source's own gas makes.
    pub fn deepest_trough_k(&self, source: &Source) -> Option<f32> {
        let absorbers = self.entries.iter().zip(&self.kins);
        let absorbers =
            absorbers.filter(|(entry, kin)| entry.is_ground_state() && self.chemistry.absorber_rank(kin) == Some(0));
        let low_lines = absorbers.flat_map(|(entry, _)| &entry.lines).filter(|line| line.e_low_k < ABSORBING_E_LOW_K);
        let places_mhz: Vec<f64> = low_lines.map(|line| shifted_mhz(line.rest_mhz, source.velocity_kms)).collect();
        let is_expected = |trough: &BrightLine| {
            let reach_kms = source.fwhm_kms + trough.channel_kms;
            places_mhz.iter().any(|mhz| C_KMS * (mhz / trough.freq_mhz - 1.0).abs() < reach_kms)
        };
        let troughs = self.of_sign(-1.0).filter(|trough| source.polarity < 0.0 || is_expected(trough));
        troughs.filter_map(|trough| trough.depth_k).reduce(f32::max)
    }

    fn of_sign(&self, polarity: f32) -> impl Iterator<Item = BrightLine> {
        self.lines.iter().filter(move |line| line.height_k * polarity > 0.0).copied()
    }

    /// Each sign that has lines, and its probability from how far they stand out.
    fn polarities(&self) -> Vec<(f32, f64)> {
        let strength = |polarity| self.of_sign(polarity).map(|line| f64::from(line.sigmas)).sum::<f64>().powi(2);
        [1.0, -1.0]
            .into_iter()
            .zip(normalised(vec![strength(1.0), strength(-1.0)]))
            .filter(|sign| sign.1 > 0.0)
            .collect()
    }

    /// How likely each kind is to have lines of this width and sign.
    fn kind_weights(&self, lines: &[BrightLine], polarity: f32) -> Vec<f64> {
        let line = typical(lines);
        let weight = |kind: &Kind| {
            let sigmas = (line.fwhm_kms / kind.fwhm_kms.usual).log10() / kind.fwhm_kms.scatter_dex;
            // A line of one or two channels may be far narrower than it seems.
            let sigmas = if line.fwhm_kms < 2.0 * line.channel_kms { sigmas.min(0.3 * sigmas) } else { sigmas };
            let sign = if polarity < 0.0 { kind.absorption } else { 1.0 - kind.absorption };
            kind.probability * sign * (1.0 + sigmas * sigmas / 9.0).powi(-5) / kind.fwhm_kms.scatter_dex
        };
        normalised(self.chemistry.kinds.values().map(weight).collect())
    }

    /// Blends and thick lines are wider than the gas, so it is a low quantile of the lines that are like those matched.
    fn fwhm_kms(&self, matched: &[BrightLine], polarity: f32) -> f64 {
        let is_horn = |line: &BrightLine| {
            let is_beside = |trough: &BrightLine| {
                C_KMS * (trough.freq_mhz / line.freq_mhz - 1.0).abs() < trough.fwhm_kms + line.fwhm_kms
            };
            self.lines.iter().filter(|other| other.depth_k.is_some_and(|k| k > 0.2 * line.height_k)).any(is_beside)
        };
        let whole = |lines: Vec<BrightLine>| {
            let whole: Vec<BrightLine> =
                lines.iter().filter(|line| polarity < 0.0 || !is_horn(line)).copied().collect();
            if whole.is_empty() { lines } else { whole }
        };
        let [all, matched] = [self.of_sign(polarity).collect(), matched.to_vec()].map(whole);
        let usual = typical(if matched.is_empty() { &all } else { &matched });
        let is_alike = |line: &&BrightLine| {
            let is_spike = line.is_unresolved() && usual.fwhm_kms > 2.0 * usual.channel_kms;
            line.sigmas > WIDTH_SIGMAS && (line.fwhm_kms / usual.fwhm_kms).ln().abs() < 1.0 && !is_spike
        };
        quantile(&mut all.iter().filter(is_alike).map(|line| line.fwhm_kms).collect(), 0.3).unwrap_or(usual.fwhm_kms)
    }
}

/// Of the brightest lines, the one of median width. There must be one.
pub fn typical(lines: &[BrightLine]) -> BrightLine {
    let mut brightest = lines[..lines.len().min(30)].to_vec();
    brightest.sort_by(|a, b| a.fwhm_kms.total_cmp(&b.fwhm_kms));
    brightest[(brightest.len() - 1) / 2]
}

/// A narrow line among wide ones may be a horn, which says no more about the velocity than a wide line does.
fn widened(lines: &[BrightLine]) -> Vec<BrightLine> {
    let usual_kms = typical(lines).fwhm_kms;
    lines.iter().map(|line| BrightLine { fwhm_kms: line.fwhm_kms.max(usual_kms), ..*line }).collect()
}

fn normalised(weights: Vec<f64>) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| if total > 0.0 { weight / total } else { 0.0 }).collect()
}
