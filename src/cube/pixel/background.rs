//! A pixel's spikes, baseline and noise.

use super::Fitter;
use crate::cube::plan::Plan;
use crate::inference::least_squares::Residual;
use crate::survey::band::Band;
use crate::survey::{Survey, noise};
use std::sync::Arc;

/// Spikes can be told from lines only where the typical line is this many channels wide.
const LEAST_CHANNELS_PER_FWHM: f64 = 3.5;
const SPIKE_SIGMAS: f32 = 6.0;
/// A spike stands this many times further above its neighbours than they do above theirs. So would a line that is one
/// channel wide.
const SPIKE_STEEPNESS: f32 = 8.0;
/// Correlated channels raise the noise under a line by up to this. More than that is the lines themselves.
const MOST_CORRELATION: f32 = 2.0;

/// The spectrum on the channels of the `reference`, with its spikes blanked.
pub fn band(mut survey: Survey, reference: &Band, plan: &Plan) -> Band {
    let binned = |survey: &Survey| {
        let bins = std::cell::RefCell::new(reference.segments.iter().map(|segment| segment.bin));
        Band::new(survey, |_| bins.borrow_mut().next().unwrap_or(1))
    };
    let (band, mut has_spikes) = (binned(&survey), false);
    for ((window, segment), is_repaired) in
        survey.windows.iter_mut().zip(&band.segments).zip(plan.access.are_repaired())
    {
        if !is_repaired || plan.fwhm_kms / segment.step_kms() * (segment.bin as f64) < LEAST_CHANNELS_PER_FWHM {
            continue;
        }
        let noise_k = band.noise_k[segment.start + segment.len / 2] * (segment.bin as f32).sqrt();
        let is_spike = |five: &[f32]| {
            let [rise, fall] = [five[2] - five[1], five[2] - five[3]];
            if rise.abs() < SPIKE_SIGMAS * noise_k {
                return false;
            }
            let beyond = (five[1] - five[0]).abs().max((five[3] - five[4]).abs()) - 3.0 * noise_k;
            rise * fall > 0.0 && rise.abs().min(fall.abs()) > (SPIKE_SIGMAS * noise_k).max(SPIKE_STEEPNESS * beyond)
        };
        let spikes: Vec<usize> =
            (2..).zip(window.temp_k.windows(5)).filter(|(_, five)| is_spike(five)).map(|at| at.0).collect();
        has_spikes |= !spikes.is_empty();
        spikes.into_iter().for_each(|channel| window.temp_k[channel] = f32::NAN);
    }
    if has_spikes { binned(&survey) } else { band }
}

impl Fitter<'_> {
    /// The significance of a line at each channel, before anything is fitted.
    pub(super) fn first_look(&mut self, band: &Band) -> Vec<f32> {
        let Residual { mut noise_k, mut sigmas } = self.residual(band);
        for ((sigmas, noise_k), white_k) in sigmas.iter_mut().zip(&mut noise_k).zip(&band.noise_k) {
            let capped_k = noise_k.min(MOST_CORRELATION * white_k);
            (*sigmas, *noise_k) = (*sigmas * *noise_k / capped_k, capped_k);
        }
        self.fixed.noise_k = Arc::new(noise_k);
        sigmas
    }

    fn residual(&self, band: &Band) -> Residual {
        Residual::new(band, &self.fixed.data_k, self.fixed.model_k(), self.plan.fwhm_kms, self.plan.scatter)
    }

    /// Takes the baseline and the noise from the residual, since a forest of lines hides both in the data. Gives the
    /// significance of a further line at each channel.
    pub(super) fn measure_background(&mut self, band: &mut Band) -> Vec<f32> {
        let (model_k, fwhm_kms) = (self.fixed.model_k(), self.plan.fwhm_kms);
        let mut residual_k: Vec<f32> = band.data_k.iter().zip(model_k).map(|(data, model)| data - model).collect();
        // Only channels with no line in them speak for the baseline.
        let wary_k: Vec<f32> =
            band.noise_k.iter().zip(model_k).map(|(noise, model)| (noise * noise + model * model).sqrt()).collect();
        let baseline_k = noise::baseline(band, fwhm_kms, &residual_k, &wary_k);
        let mut data_k = band.data_k.clone();
        if is_real(band, &baseline_k, &wary_k, fwhm_kms) {
            for ((data_k, residual_k), baseline_k) in data_k.iter_mut().zip(&mut residual_k).zip(baseline_k) {
                (*data_k, *residual_k) = (*data_k - baseline_k, *residual_k - baseline_k);
            }
        }
        for ((residual_k, model_k), noise_k) in residual_k.iter_mut().zip(model_k).zip(&band.noise_k) {
            *residual_k = if self.scatter() * model_k.abs() < 0.45 * noise_k { *residual_k } else { f32::NAN };
        }
        band.noise_k = noise::of_residual(band, &residual_k);
        self.fixed.data_k = Arc::new(data_k);
        let Residual { noise_k, sigmas } = self.residual(band);
        self.fixed.noise_k = Arc::new(noise_k);
        sigmas
    }
}

/// Whether a baseline stands out from what noise alone would give. Taking out one that does not only adds noise.
fn is_real(band: &Band, baseline_k: &[f32], spread_k: &[f32], fwhm_kms: f64) -> bool {
    let widths: f64 = band.segments.iter().map(|at| at.len as f64 * (at.step_kms() / fwhm_kms).min(1.0)).sum();
    let nodes = widths / noise::BASELINE_SPACING_FWHM + band.segments.len() as f64;
    let chi_square: f32 = baseline_k.iter().zip(spread_k).map(|(level_k, spread_k)| (level_k / spread_k).powi(2)).sum();
    f64::from(chi_square) > 3.0 * nodes + 10.0
}
