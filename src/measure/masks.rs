//! Which channels the last fit and the limits take, and with what noise.

use super::USUAL;
use crate::forward::line_opacity;
use crate::identify::findings::Findings;
use crate::inference::FixedModel;
use crate::inference::least_squares::{Residual, Scatter};
use crate::physics::{combined_kms, shifted_mhz};
use crate::source::Layer;
use crate::survey::band::Band;
use crate::survey::noise;
use std::sync::Arc;

/// Foreground clouds that let less than this through make a trough.
const TROUGH: f32 = 0.9;
/// A line over `max_opacity` is masked this many of its widths either side.
const THICK_REACH: f64 = 1.2;

/// What a whole model leaves of its data.
pub struct Masks<'a> {
    band: &'a Band,
    whole: &'a FixedModel,
    fwhm_kms: f64,
    residual: Residual,
}

impl<'a> Masks<'a> {
    pub fn new(band: &'a Band, whole: &'a FixedModel, fwhm_kms: f64, usual: Scatter) -> Self {
        // A molecule that fits worse than the others must not lose its own lines to the mask.
        let scatter = Scatter { strength: usual.strength.max(USUAL.strength), shape: usual.shape.max(USUAL.shape) };
        Self { band, whole, fwhm_kms, residual: Residual::new(band, &whole.data_k, whole.model_k(), fwhm_kms, scatter) }
    }

    /// The model on data without the troughs that it lacks. Unexplained emission stays, as it may be the entry's.
    pub fn for_limits(&self) -> FixedModel {
        self.on(self.masked_k(false))
    }

    /// The model on data without any feature that it lacks.
    pub fn for_fitting(&self) -> FixedModel {
        let (mut data_k, model_k) = (self.masked_k(true), self.whole.model_k());
        // The mean of the unknown lines that are too weak to mask would make every line read high.
        let residual_k: Vec<f32> = data_k.iter().zip(model_k).map(|(data, model)| data - model).collect();
        // So wide that nothing is clipped, and the baseline is a weighted mean.
        let spread = |(noise, model): (&f32, &f32)| 10.0 * (noise + 2.0 * USUAL.strength as f32 * model.abs());
        let spread_k: Vec<f32> = self.residual.noise_k.iter().zip(model_k).map(spread).collect();
        let level_k = noise::baseline(self.band, self.fwhm_kms, &residual_k, &spread_k);
        data_k.iter_mut().zip(level_k).for_each(|(data, level)| *data -= level);
        self.on(data_k)
    }

    fn masked_k(&self, emission_too: bool) -> Vec<f32> {
        let mut data_k = self.residual.masked(&self.whole.data_k, emission_too);
        // Masking a trough that fits badly would let the emission behind it fill it in.
        for (at, _) in self.whole.behind().transmission.iter().enumerate().filter(|(_, share)| **share < TROUGH) {
            data_k[at] = self.whole.data_k[at];
        }
        data_k
    }

    fn on(&self, data_k: Vec<f32>) -> FixedModel {
        let mut fixed = self.whole.clone();
        (fixed.data_k, fixed.noise_k) = (Arc::new(data_k), Arc::new(self.residual.noise_k.clone()));
        fixed
    }
}

/// Blanks the molecular lines of some layers that are thicker than `max_opacity`.
pub fn blank_thick_lines(fixed: &mut FixedModel, findings: &Findings, layers: &[Layer], max_opacity: f64) {
    let data_k = Arc::make_mut(&mut fixed.data_k);
    for Layer { entry, component: gas } in layers.iter().filter(|layer| findings.entries[layer.entry].is_molecule()) {
        let (entry, reach_kms) = (&findings.entries[*entry], THICK_REACH * gas.fwhm_kms);
        for line in entry.lines.iter().filter(|line| line_opacity(entry, line, gas) > max_opacity) {
            let centre_mhz = shifted_mhz(line.rest_mhz, combined_kms(findings.v_lsr_kms, gas.offset_kms));
            blank(&findings.band, data_k, [reach_kms, -reach_kms].map(|kms| shifted_mhz(centre_mhz, kms)));
        }
    }
}

/// Blanks the channels of a spectrum on a band that a range touches.
pub fn blank(band: &Band, spectrum_k: &mut [f32], [low_mhz, high_mhz]: [f64; 2]) {
    for segment in &band.segments {
        let within = |channel: f64| (channel as usize).clamp(segment.start, segment.channels().end);
        let [first, last] = [low_mhz, high_mhz].map(|mhz| segment.channel(mhz).round());
        spectrum_k[within(first)..within(last + 1.0)].fill(f32::NAN);
    }
}
