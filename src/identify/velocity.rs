//! Whether there is a source, and at what velocity: the evidence of all the usual molecules, added up.

use crate::catalog::{Entry, chemistry};
use crate::cores;
use crate::forward::line_opacity;
use crate::inference::NullDistribution;
use crate::physics::{C_KMS, VELOCITY_REACH_KMS, shifted_mhz};
use crate::source::Component;
use crate::survey::band::Band;
use crate::survey::noise::quantile;
use crate::survey::smooth;

/// Of an envelope, and of a hot core.
const TEMPS_K: [f64; 2] = [30.0, 150.0];
/// An entry is judged by this many of its strongest lines in the band,
const LINES: usize = 6;
/// out of this many near it.
const POOL: usize = 100;
/// The odds against a source before the data is seen. Nothing should be named in a spectrum that is not what it seems.
const SCEPTICISM: f64 = 30.0;

pub struct Source {
    pub velocity_kms: f64,
    /// That molecules emit at about this velocity.
    pub probability: f64,
    /// Whether the data speaks for it at all.
    pub is_favoured: bool,
}

struct Template {
    /// That its strongest line is seen.
    probability: f64,
    /// At each temperature, the strongest first.
    rest_mhz: [Vec<f64>; 2],
}

/// Searches around a stated velocity, or over the whole range.
pub fn scan(band: &Band, entries: &[Entry], fwhm_kms: f64, stated_kms: Option<f64>) -> Source {
    // Less a wider mean, so that only the middle of a line stands out, whatever it stands on.
    let z = |channel: usize| band.data_k[channel] / band.noise_k[channel];
    let [sharp, wide] = [0.7, 2.0].map(|widths| smooth::each(band, widths * fwhm_kms, |around| around.mean(z)));
    let contrasts: Vec<f32> = sharp.iter().zip(wide).map(|(sharp, wide)| sharp - wide).collect();
    let null = NullDistribution::new(band, fwhm_kms, &contrasts);
    let factor_at = |freq_mhz: f64| {
        let contrast = contrasts[(band.segment_at(freq_mhz)?.channel(freq_mhz) + 0.5) as usize % contrasts.len()];
        (!contrast.is_nan()).then(|| null.factor(contrast))
    };
    let templates: Vec<Template> =
        cores::map(entries, |entry| Template::new(entry, fwhm_kms)).into_iter().flatten().collect();
    let evidence = |velocity_kms: f64| -> f64 {
        templates
            .iter()
            .map(|template| template.factor(|rest_mhz| factor_at(shifted_mhz(rest_mhz, velocity_kms))).ln())
            .sum()
    };

    let (centre_kms, reach_kms) = stated_kms.map_or((0.0, VELOCITY_REACH_KMS), |kms| (kms, (1.5 * fwhm_kms).min(50.0)));
    let steps = (reach_kms / (0.25 * fwhm_kms)).ceil().min(5000.0) as i32;
    let scan_over = |steps: i32, reach_kms: f64| {
        let grid_kms = (-steps..=steps).map(|step| centre_kms + reach_kms * f64::from(step) / f64::from(steps));
        cores::map(grid_kms, |kms| (kms, evidence(kms)))
    };
    let scan = scan_over(steps, reach_kms);
    let best = scan.iter().map(|(_, evidence)| *evidence).fold(f64::MIN, f64::max);
    let mean = (scan.iter().map(|(_, evidence)| (evidence - best).exp()).sum::<f64>() / scan.len() as f64).ln() + best;
    // Lines and templates that crowd into the same part of the band would favour any velocity.
    let mut elsewhere: Vec<f32> =
        scan_over(20, VELOCITY_REACH_KMS).iter().map(|&(_, evidence)| evidence as f32).collect();
    let bias = f64::from(quantile(&mut elsewhere, 0.75).unwrap_or(0.0).max(0.0));
    let velocity_kms = scan.iter().find(|(_, evidence)| *evidence == best).map_or(centre_kms, |(kms, _)| *kms);
    log::debug!("ln of the evidence for a source at {velocity_kms:.1} km/s: {mean:.1}, less {bias:.1}");
    Source { velocity_kms, is_favoured: mean > bias, probability: 1.0 / (1.0 + SCEPTICISM * (bias - mean).exp()) }
}

impl Template {
    fn new(entry: &Entry, fwhm_kms: f64) -> Option<Self> {
        let kin = chemistry::expectation(entry.formula(), entry.is_ground_state());
        let molecule = if entry.is_molecule() { chemistry::probability(entry.formula()) } else { 0.0 };
        if molecule < 0.85 || kin.probability < 0.85 || kin.ratio < 0.002 {
            return None;
        }
        let strongest = |t_ex_k: f64| {
            let gas = Component::from_values([1.0, t_ex_k, 1.0, 1.0, 0.0], false);
            let mut lines: Vec<(f64, f64)> =
                entry.lines.iter().map(|line| (line_opacity(entry, line, &gas), line.rest_mhz)).collect();
            lines.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.total_cmp(&b.1)));
            let mut apart_mhz: Vec<f64> = Vec::new();
            for (_, rest_mhz) in lines.into_iter().take(POOL) {
                if apart_mhz.iter().all(|other_mhz| (other_mhz / rest_mhz - 1.0).abs() * C_KMS > 1.5 * fwhm_kms) {
                    apart_mhz.push(rest_mhz);
                }
            }
            apart_mhz
        };
        let probability = if kin.is_main() { 0.6 } else { 0.15 } * molecule.powi(4);
        Some(Self { probability, rest_mhz: TEMPS_K.map(strongest) })
    }

    /// The Bayes factor, over both temperatures and any number of the strongest lines being seen.
    fn factor(&self, of_line: impl Fn(f64) -> Option<f64>) -> f64 {
        let at_one_temperature = |rest_mhz: &Vec<f64>| {
            let factors = rest_mhz.iter().filter_map(|&rest_mhz| of_line(rest_mhz)).take(LINES);
            let (_, sum, count) =
                factors.fold((1.0, 0.0, 0.0), |(product, sum, count), f| (product * f, sum + product * f, count + 1.0));
            if count > 0.0 { sum / count } else { 1.0 }
        };
        1.0 - self.probability + self.probability * self.rest_mhz.iter().map(at_one_temperature).sum::<f64>() / 2.0
    }
}
