//! A molecule's integrated intensity, with its blends taken out.

use super::{Finding, Fitter, Measured};
use crate::source::{Component, Layer};

/// A line's intensity is summed this many of its widths either side of it.
const INTEGRATED_FWHM: f64 = 1.25;

impl Fitter<'_> {
    /// The data less all other entries, summed across one line of a molecule at each of its velocities.
    pub(super) fn integrated(&self, rest_mhz: f64, own: &[&Measured], data_k: &[f32]) -> Option<[f64; 2]> {
        let gases: Vec<&Component> = own.iter().flat_map(|at| &at.molecule.components).collect();
        let segment = self.forward.band.segment_of(self.forward.channel_of(rest_mhz, gases[0].offset_kms)? as usize);
        let step_kms = crate::physics::C_KMS * segment.step_mhz
            / segment.freq_mhz(self.forward.channel_of(rest_mhz, gases[0].offset_kms)?);
        let mut channels = Vec::new();
        for gas in gases {
            let (centre, reach) =
                (self.forward.channel_of(rest_mhz, gas.offset_kms)?, INTEGRATED_FWHM * gas.fwhm_kms / step_kms);
            channels.extend((centre - reach).round() as usize..=(centre + reach).round() as usize);
        }
        channels.sort_unstable();
        channels.dedup();
        let seen = own.iter().filter(|at| matches!(at.finding, Finding::Seen { .. }));
        let layers: Vec<Layer> = seen.flat_map(|at| at.molecule.layers_of(at.molecule.members[0])).collect();
        let others = self.fixed.without(&self.forward, &layers);
        let (mut sum_k, mut variance, mut live) = (0.0, 0.0, 0);
        for &at in &channels {
            // A line that runs off its window has no intensity. The model stands in for a blank channel.
            let value_k = if data_k.get(at).filter(|_| segment.channels().contains(&at))?.is_nan() {
                self.fixed.model_k()[at]
            } else {
                data_k[at]
            };
            sum_k += value_k - others.model_k()[at];
            variance += self.fixed.noise_k[at].powi(2);
            live += usize::from(!data_k[at].is_nan());
        }
        (2 * live > channels.len()).then(|| [sum_k, variance.sqrt()].map(|k| f64::from(k) * step_kms))
    }
}
