//! The source's typical line width, from its peaks.

use crate::cores;
use crate::peaks::{self, Peak};
use crate::physics::C_KMS;
use crate::survey::Survey;
use crate::survey::band::{Band, Segment};
use crate::survey::noise::quantile;

/// Weaker peaks are too noisy to have a width.
const LEAST_SIGMAS: f32 = 7.0;
const ENOUGH_PEAKS: usize = 12;

/// The FWHM of the peaks that stand alone, at the finest binning that shows enough of them.
///
/// Blends and thick lines are wider than the gas, so it is their lower quartile.
pub fn fwhm_kms(survey: &Survey) -> Option<f64> {
    let mut widths_kms = Vec::new();
    for bin in [1, 2, 4, 8, 16, 32, 64] {
        let band = Band::new(survey, |_| bin);
        let found = cores::map(&band.segments, |segment| widths_in(&band, segment)).concat();
        if found.len() > widths_kms.len() + widths_kms.len() / 2 {
            widths_kms = found;
        }
        if widths_kms.len() >= ENOUGH_PEAKS {
            break;
        }
    }
    quantile(&mut widths_kms, 0.25).map(f64::from)
}

fn widths_in(band: &Band, segment: &Segment) -> Vec<f32> {
    let data_k: Vec<f32> = band.data_k[segment.channels()].iter().map(|k| k.max(0.0)).collect();
    let found = peaks::find(&data_k, |index| LEAST_SIGMAS * band.noise_k[segment.start + index], 0.5);
    let width_kms = |peak: &Peak| {
        let width_mhz = (peak.span[1] - peak.span[0]) * segment.step_mhz;
        (C_KMS * width_mhz / segment.freq_mhz((segment.start + peak.index) as f64)) as f32
    };
    found.iter().filter(|peak| peak.prominence > 0.7 * data_k[peak.index]).map(width_kms).collect()
}
