//! The matched filter of a template on a run's residual, and its calibration on shifted decoys.

use crate::forward::Patch;
use crate::identify::findings::Findings;
use crate::inference::FixedModel;
use crate::inference::least_squares::Residual;
use crate::measure::USUAL;
use crate::physics::C_KMS;
use crate::survey::band::{BLOCK, Band, Segment};

/// The residual's level is its mean over this many line widths either side.
const LOCAL_WIDTHS: f32 = 15.0;
/// Decoys lie this many line widths apart, and the nearest this many steps from the source's velocity.
const DECOY_WIDTHS: f64 = 1.5;
const NEAREST_DECOY: usize = 3;
const MOST_DECOYS: usize = 400;
/// Fewer cannot say what chance gives.
pub const LEAST_DECOYS: usize = 20;
/// The scatter that white noise would give counts as this many decoys.
const WHITE_DECOYS: f64 = 10.0;

pub struct MatchedFilter<'a> {
    pub band: &'a Band,
    /// One over each channel's variance, or zero where it is blank or masked. A block of zeros follows the band.
    pub weights: Vec<f32>,
    /// Less its local level, and zero where the weight is.
    pub residual_k: Vec<f32>,
}

/// A template's sums at one velocity.
#[derive(Clone, Copy)]
pub struct Response {
    /// Σ m d / σ².
    pub product: f64,
    /// Σ m² / σ².
    pub information: f64,
}

impl Response {
    /// In standard deviations of white noise.
    pub fn sigmas(self) -> f64 {
        if self.information > 0.0 { self.product / self.information.sqrt() } else { 0.0 }
    }
}

/// What the same template finds at velocities where the molecule is not.
pub struct Decoys {
    /// Each one's [`Response::sigmas`].
    pub responses: Vec<f64>,
    pub mean: f64,
    pub scatter: f64,
}

impl Decoys {
    pub fn calibrated(&self, sigmas: f64) -> f64 {
        (sigmas - self.mean) / self.scatter
    }
}

impl<'a> MatchedFilter<'a> {
    /// Features that stand out of the residual are masked, and channels under the model's own lines count for less.
    pub fn new(findings: &'a Findings, whole: &FixedModel) -> Self {
        let (band, model_k) = (&findings.band, whole.model_k());
        let residual = Residual::new(band, &whole.data_k, model_k, findings.fwhm_kms, USUAL);
        let data_k = residual.masked(&whole.data_k, true);
        let scatter = crate::tuned!(SC, 0.18) as f32;
        let (mut weights, mut residual_k) = (vec![0.0; band.channels() + BLOCK], vec![0.0; band.channels() + BLOCK]);
        for segment in &band.segments {
            // A line's channels err together, so the model's share of the variance counts for each of them.
            let together = (findings.fwhm_kms / segment.step_kms()).max(1.0) as f32;
            // Running sums of the weights, and of the weighted residual.
            let mut sums = vec![[0.0; 2]];
            for at in segment.channels() {
                if !data_k[at].is_nan() {
                    weights[at] = 1.0 / (residual.noise_k[at].powi(2) + together * (scatter * model_k[at]).powi(2));
                    residual_k[at] = data_k[at] - model_k[at];
                }
                let ([all, sum], weight) = (sums[sums.len() - 1], f64::from(weights[at]));
                sums.push([all + weight, sum + weight * f64::from(residual_k[at])]);
            }
            let reach = (LOCAL_WIDTHS * crate::tuned!(LW, 1.0) as f32 * together) as usize;
            for (place, at) in segment.channels().enumerate().filter(|&(_, at)| weights[at] > 0.0) {
                let [from, to] = [sums[place.saturating_sub(reach)], sums[(place + reach + 1).min(segment.len)]];
                residual_k[at] -= ((to[1] - from[1]) / (to[0] - from[0])) as f32;
            }
        }
        Self { band, weights, residual_k }
    }

    /// With the template moved by a velocity. What leaves a window enters the next, so every decoy has all its lines.
    pub fn response(&self, template: &Template, shift_kms: f64) -> Response {
        let (mut product, mut information) = (0.0, 0.0);
        for (&(block, heights_k), per_kms) in template.patches.iter().zip(&template.channels_per_kms) {
            let start = (block * BLOCK) as i64 - (shift_kms * per_kms).round() as i64;
            let start = start.rem_euclid(self.band.channels() as i64) as usize;
            let [weights, residual_k] = [&self.weights, &self.residual_k].map(|all| &all[start..start + BLOCK]);
            let mut sums = [[0f32; 4]; 2];
            for at in 0..BLOCK {
                let weighted = heights_k[at] * weights[at];
                sums[0][at % 4] += weighted * residual_k[at];
                sums[1][at % 4] += weighted * heights_k[at];
            }
            product += f64::from(sums[0].iter().sum::<f32>());
            information += f64::from(sums[1].iter().sum::<f32>());
        }
        Response { product, information }
    }

    /// None if the band is too narrow to hold enough.
    pub fn decoys(&self, template: &Template) -> Option<Decoys> {
        let step_kms = DECOY_WIDTHS * template.width_kms;
        let steps_in = |segment: &Segment| segment.len as f64 * segment.step_kms() / step_kms;
        let each_side = (self.band.segments.iter().map(steps_in).sum::<f64>() / 2.0) as usize;
        let steps = (NEAREST_DECOY..each_side).take(MOST_DECOYS / 2).flat_map(|step| [step as f64, -(step as f64)]);
        let responses = steps.map(|step| self.response(template, step * step_kms));
        let responses: Vec<f64> = responses.filter(|each| each.information > 0.0).map(Response::sigmas).collect();
        let count = Some(responses.len()).filter(|count| *count >= LEAST_DECOYS)? as f64;
        let mean = responses.iter().sum::<f64>() / count;
        let squares = responses.iter().map(|sigmas| (sigmas - mean).powi(2)).sum::<f64>();
        Some(Decoys { responses, mean, scatter: ((squares + WHITE_DECOYS) / (count - 1.0 + WHITE_DECOYS)).sqrt() })
    }
}

/// A molecule's spectrum, in the blocks that it touches.
pub struct Template {
    pub patches: Vec<Patch>,
    channels_per_kms: Vec<f64>,
    /// Of a line, or of the widest channel that has one if that is more.
    pub width_kms: f64,
}

impl Template {
    pub fn new(band: &Band, patches: Vec<Patch>, fwhm_kms: f64) -> Self {
        let per_kms = |&(block, _): &Patch| {
            let segment = band.segment_of(block * BLOCK);
            segment.freq_mhz((block * BLOCK) as f64) / (C_KMS * segment.step_mhz)
        };
        let channels_per_kms: Vec<f64> = patches.iter().map(per_kms).collect();
        let width_kms = channels_per_kms.iter().fold(fwhm_kms, |most, per_kms| most.max(per_kms.recip()));
        Self { patches, channels_per_kms, width_kms }
    }
}
