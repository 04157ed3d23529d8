//! A second source in the beam, which shows as a shifted copy of the model's bright lines in the residual.

use super::solver::Solver;
use super::thresholds::*;
use crate::peaks;
use crate::physics::VELOCITY_REACH_KMS;

impl Solver<'_> {
    /// Says whether it has just found one, at whose velocity molecules are sought from now on.
    pub fn find_second_source(&mut self) -> bool {
        let (band, context) = (&self.state.forward.band, &self.state.context);
        let gas = &context.molecular;
        if gas.second_kms.is_some() || self.settings.bounds.offset_kms.is_some() {
            return false;
        }
        let heights = context.fixed.model_k().iter().zip(context.noise_k.iter());
        let sigmas: Vec<f32> = heights.map(|(k, noise_k)| (context.polarity * k / noise_k).max(0.0)).collect();
        let mut lines = peaks::find(&sigmas, |_| COPIED_SIGMAS, 0.5);
        lines.sort_by(|a, b| b.prominence.total_cmp(&a.prominence));
        lines.truncate(COPIED_LINES);

        let ln_factor = |kms: f64| {
            let of_line = |line: &peaks::Peak| {
                let freq_mhz = band.segment_of(line.index).freq_mhz(line.index as f64);
                let moved_mhz = crate::physics::shifted_mhz(freq_mhz, kms);
                let channel = band.segment_at(moved_mhz)?.channel(moved_mhz) + 0.499;
                let significance = self.state.significances[channel as usize];
                (!significance.is_nan()).then(|| context.null.factor(significance).midpoint(1.0).ln())
            };
            lines.iter().filter_map(of_line).sum::<f64>()
        };
        let step_kms = (context.fwhm_kms / STEPS_PER_FWHM).max(VELOCITY_REACH_KMS / 4000.0);
        let steps = (VELOCITY_REACH_KMS / step_kms) as i32;
        let shifts_kms = (-steps..=steps).map(|step| step_kms * f64::from(step));
        let near_kms = NEAR_SOURCE_FWHM * context.fwhm_kms;
        let ln_prior = |kms: f64| -(std::f64::consts::PI * NEAR_SOURCE_FWHM * (1.0 + (kms / near_kms).powi(2))).ln();
        // The wings of the first source match best at the least distance that is tried, which is too near to count.
        let apart_kms = shifts_kms.filter(|kms| kms.abs() > 0.7 * LEAST_APART_FWHM * context.fwhm_kms);
        let best = apart_kms.map(|kms| (ln_factor(kms) + ln_prior(kms), kms)).max_by(|a, b| a.0.total_cmp(&b.0));
        let Some((ln_factor, kms)) = best else { return false };
        log::debug!("a second source at {kms:+.1} km/s has ln B {ln_factor:.1}");
        if ln_factor < SECOND_SOURCE_LN_FACTOR || kms.abs() < LEAST_APART_FWHM * context.fwhm_kms {
            return false;
        }
        self.state.context.molecular.add_source(kms);
        self.grown_at.clear();
        true
    }
}
