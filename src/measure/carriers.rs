//! What could have made a line, and what the rest of the spectrum says to each.

use super::Measurer;
use super::census::{self, Witness};
use super::limits::Assumed;
use crate::catalog::{Entry, chemistry};
use crate::executor::Serial;
use crate::forward::{ForwardModel, Workspace, line_opacity};
use crate::identify::features::Lines;
use crate::identify::findings::Findings;
use crate::inference::FixedModel;
use crate::physics::{C_KMS, FWHM_PER_SIGMA, combined_kms, shifted_mhz};
use crate::settings::Settings;
use crate::source::{Component, Layer, Molecule};
use crate::survey::smooth::Triangle;
use anyhow::{Context, Result, ensure};

/// The model's entries count as carriers from this share of the height, as in lines.csv.
const LEAST_SHARE: f32 = 0.3;
/// Tried besides the source's own temperature: an envelope's and a hot core's.
const TEMPS_K: [f64; 2] = [20.0, 250.0];
/// The highest opacity at which an entry is tried.
const MOST_OPACITY: f64 = 20.0;

/// The spectrum at one frequency, smoothed to the line width.
pub struct Inquiry {
    pub observed_k: f32,
    pub model_k: f32,
    pub sigmas: f32,
    /// The likeliest first.
    pub suspects: Vec<Suspect>,
}

pub struct Suspect {
    pub entry: usize,
    /// An index into its lines.
    pub line: usize,
    /// The offset from the source's velocity that puts the line on the frequency.
    pub offset_kms: f64,
    /// Of the observed height, where the model has it as a carrier.
    pub share: Option<f32>,
    /// As in the model, or else with the column that the line takes.
    pub component: Component,
    /// The fall in the robust cost over the whole band, plus the logarithm of the prior odds.
    pub score: f64,
    /// Its other lines.
    pub witnesses: Vec<Witness>,
}

/// The chance that an entry is in a source, from chemistry alone.
pub fn prior(entry: &Entry) -> f64 {
    if !entry.is_molecule() {
        return 0.5;
    }
    chemistry::probability(entry.formula())
        * chemistry::expectation(entry.formula(), entry.is_ground_state()).probability
}

/// Tries every entry that has a line within `reach_kms` of a frequency on the input's axis.
pub fn inquire(settings: &Settings, findings: &Findings, freq_mhz: f64, reach_kms: f64) -> Result<Inquiry> {
    let mut serial = Serial::default();
    let measurer = Measurer::new(findings, &mut serial);
    let (forward, band) = (&*measurer.forward, &findings.band);
    let segment = band.segment_at(freq_mhz).with_context(|| {
        let ranges: Vec<String> =
            band.segments.iter().map(|s| s.range_mhz()).map(|[low, high]| format!("{low:.1} to {high:.1}")).collect();
        format!("{freq_mhz} MHz is outside the spectrum, which covers {} MHz", ranges.join(", "))
    })?;
    let channel = (segment.channel(freq_mhz) + 0.499) as usize;
    ensure!(!band.data_k[channel].is_nan(), "the spectrum is blank at {freq_mhz} MHz");
    let layers: Vec<Layer> = findings.molecules.iter().flat_map(Molecule::layers).collect();
    let fixed = measurer.whole(&layers);
    let scene = Scene { forward, around: Triangle::new(segment, findings.fwhm_kms, channel) };
    let (observed_k, model_k) = (scene.around.mean(|at| fixed.data_k[at]), scene.around.mean(|at| fixed.model_k()[at]));
    let noise_k = fixed.noise_k[channel] / scene.around.significance(|_| 1.0);
    // A new carrier must supply what the model leaves over or, to be a rival, the whole line.
    let wanted_k =
        if observed_k - model_k > LEAST_SHARE * observed_k { observed_k - model_k } else { observed_k }.max(noise_k);
    let assumed = Assumed::new(settings, findings);
    let lines = Lines { forward, entries: &findings.entries, fixed: &fixed, fwhm_kms: findings.fwhm_kms };
    let mut suspects = Vec::new();
    for (index, entry) in findings.entries.iter().enumerate() {
        let mut own: Vec<Layer> = layers.iter().filter(|layer| layer.entry == index).copied().collect();
        let offset_kms =
            |line: usize| C_KMS * (1.0 - freq_mhz / shifted_mhz(entry.lines[line].rest_mhz, findings.v_lsr_kms));
        let strongest = |component: &Component| {
            let near =
                (0..entry.lines.len()).filter(|&line| (offset_kms(line) - component.offset_kms).abs() <= reach_kms);
            near.map(|line| (line, line_opacity(entry, &entry.lines[line], component)))
                .max_by(|a, b| a.1.total_cmp(&b.1))
        };
        let judge = |fixed: &FixedModel, layers: &[Layer], line: usize, share: Option<f32>, odds: f64| {
            let mut witnesses = census::witnesses(forward, fixed, entry, layers, findings.fwhm_kms);
            let here_mhz = shifted_mhz(
                entry.lines[line].rest_mhz,
                combined_kms(findings.v_lsr_kms, layers[0].component.offset_kms),
            );
            witnesses.retain(|witness| C_KMS * (witness.freq_mhz / here_mhz - 1.0).abs() > findings.fwhm_kms);
            let score = measurer.gain(fixed, layers) + odds;
            Suspect {
                entry: index,
                line,
                offset_kms: offset_kms(line),
                share,
                component: layers[0].component,
                score,
                witnesses,
            }
        };
        if !own.is_empty() {
            let others = fixed.without(forward, &own);
            own.sort_by_cached_key(|layer| std::cmp::Reverse(scene.height_k(&others, &[*layer]).abs().to_bits()));
            let share = scene.height_k(&others, &own) / observed_k;
            let found = lines.strongest_line(&own, freq_mhz);
            if let Some((line, _)) = found.filter(|_| share >= LEAST_SHARE) {
                suspects.push(judge(&others, &own, line, Some(share), 0.0));
                continue;
            }
        }
        let usual = Component { column_cm2: 1.0, ..assumed.component(index) };
        let trial = |t_ex_k: f64| {
            let gas = Component { t_ex_k, ..usual };
            let (line, opacity) = strongest(&gas).filter(|(_, opacity)| *opacity > 1e-40)?;
            let layer = scene.supplying(
                &fixed,
                wanted_k,
                Layer { entry: index, component: Component { offset_kms: offset_kms(line), ..gas } },
                opacity,
            )?;
            let astray = FWHM_PER_SIGMA * (offset_kms(line) - gas.offset_kms) / findings.fwhm_kms;
            let excess = (layer.component.column_cm2 / findings.bounds[2][1]).ln().max(0.0);
            Some(judge(&fixed, &[layer], line, None, prior(entry).ln() - astray * astray - excess * excess))
        };
        let trials = TEMPS_K.into_iter().chain([usual.t_ex_k]).filter(|_| entry.is_molecule()).filter_map(trial);
        suspects.extend(trials.max_by(|a, b| a.score.total_cmp(&b.score)));
    }
    suspects
        .sort_by(|a, b| b.share.unwrap_or(0.0).total_cmp(&a.share.unwrap_or(0.0)).then(b.score.total_cmp(&a.score)));
    Ok(Inquiry { observed_k, model_k, sigmas: observed_k / noise_k, suspects })
}

struct Scene<'a> {
    forward: &'a ForwardModel,
    around: Triangle,
}

impl Scene<'_> {
    fn height_k(&self, fixed: &FixedModel, layers: &[Layer]) -> f32 {
        Workspace::with(self.forward, |workspace| {
            workspace.evaluate(self.forward, fixed.behind(0), layers);
            self.around.mean(|at| workspace.values_k()[at])
        })
    }

    /// The layer with the column at which it reaches a height, if it can reach half. Its line has `opacity` per cm⁻².
    fn supplying(&self, fixed: &FixedModel, wanted_k: f32, layer: Layer, opacity: f64) -> Option<Layer> {
        let at = |ln_opacity: f64| Layer {
            component: Component { column_cm2: ln_opacity.exp() / opacity, ..layer.component },
            ..layer
        };
        let (mut low, mut high) = (-20.0, MOST_OPACITY.ln());
        while high - low > 0.02 {
            let middle = 0.5 * (low + high);
            if self.height_k(fixed, &[at(middle)]) < wanted_k { low = middle } else { high = middle }
        }
        Some(at(high))
            .filter(|layer| layer.component.column_cm2 < 1e28 && self.height_k(fixed, &[*layer]) >= 0.5 * wanted_k)
    }
}
