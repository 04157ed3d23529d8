//! The matched filter of a template on a run's residual, and its calibration on shifted decoys.
//!
//! A real residual is correlated from channel to channel, and is full of lines that the model lacks. So it is prewhitened
//! by a first-order autoregression, and each channel is weighted as under a Student-t likelihood: by one over its
//! variance plus the power that is seen around it.

use crate::forward::Patch;
use crate::identify::findings::Findings;
use crate::inference::FixedModel;
use crate::physics::C_KMS;
use crate::survey::band::{BLOCK, Band, Segment};

/// The Student-t's degrees of freedom.
const FREEDOM: f32 = 2.0;
/// What the model's own lines may be off by, as a share of their height.
const MODEL_ERROR: f32 = 0.15;
/// A stronger prewhitening would take out the lines themselves.
const MOST_CORRELATION: f32 = 0.7;
/// However quiet a window's residual, its noise is at least this share of the band's.
const LEAST_NOISE: f32 = 0.3;
/// The residual's level is its mean over this many line widths either side.
const LEVEL_WIDTHS: usize = 15;
/// Decoys lie this many line widths apart, and the nearest this many steps from the source's velocity.
const DECOY_WIDTHS: f64 = 1.5;
const NEAREST_DECOY: usize = 3;
/// Fewer cannot say what chance gives.
pub const LEAST_DECOYS: usize = 20;

/// What is expected of a run's residual.
pub struct NoiseModel<'a> {
    pub band: &'a Band,
    /// The data less the whole model. NaN where it is blank.
    pub residual_k: Vec<f32>,
    /// Of each channel after prewhitening, from the noise and the errors of the model.
    variances: Vec<f32>,
    /// For each segment, between neighbouring channels.
    correlations: Vec<f32>,
    fwhm_kms: f64,
}

/// A standard deviation about zero that outliers do not change.
pub fn robust_rms(values: impl Iterator<Item = f32>) -> f32 {
    let mut sizes: Vec<f32> = values.filter(|value| value.is_finite()).map(f32::abs).collect();
    let middle = sizes.len() / 2;
    if sizes.is_empty() { 1.0 } else { *sizes.select_nth_unstable_by(middle, f32::total_cmp).1 / 0.6745 }
}

impl<'a> NoiseModel<'a> {
    pub fn new(findings: &'a Findings, whole: &FixedModel) -> Self {
        let (band, model_k) = (&findings.band, whole.model_k());
        let residual_k: Vec<f32> = whole.data_k.iter().zip(model_k).map(|(data, model)| data - model).collect();
        let (mut variances, mut correlations) = (vec![0.0; band.channels()], Vec::new());
        for segment in &band.segments {
            // Of each channel plus a multiple of the one before, in units of the band's noise.
            let rms = |factor: f32| {
                let later = segment.channels().skip(1);
                robust_rms(later.map(|at| (residual_k[at] + factor * residual_k[at - 1]) / band.noise_k[at]))
            };
            let [sums, differences] = [1.0, -1.0].map(|factor| rms(factor).powi(2));
            let correlation = ((sums - differences) / (sums + differences + 1e-6)).clamp(0.0, MOST_CORRELATION);
            let share = rms(-correlation).max(LEAST_NOISE);
            for at in segment.channels() {
                variances[at] = (share * band.noise_k[at]).powi(2) + (MODEL_ERROR * model_k[at]).powi(2);
            }
            correlations.push(correlation);
        }
        Self { band, residual_k, variances, correlations, fwhm_kms: findings.fwhm_kms }
    }

    /// The filter on the residual with a multiple of some patches taken out.
    pub fn filter(&self, patches: &[Patch], amplitude: f64) -> MatchedFilter<'a> {
        let mut residual_k = self.residual_k.clone();
        for (block, heights_k) in patches {
            let channels = residual_k[block * BLOCK..].iter_mut().zip(heights_k);
            channels.for_each(|(residual_k, height_k)| *residual_k -= amplitude as f32 * height_k);
        }
        let [mut weights, mut scores] = [(); 2].map(|()| vec![0.0; self.band.channels() + BLOCK]);
        for (segment, &correlation) in self.band.segments.iter().zip(&self.correlations) {
            let own = segment.channels();
            let (residual_k, weights, scores) =
                (&mut residual_k[own.clone()], &mut weights[own.clone()], &mut scores[own.clone()]);
            // Lines wider than this are blurred into the level, and the cost of the weights stays bounded.
            let width = ((self.fwhm_kms / segment.step_kms()) as usize).clamp(2, 64);
            let later = residual_k.array_windows().map(|[before, here]| here - correlation * before);
            let whitened_k: Vec<f32> = std::iter::once(f32::NAN).chain(later).collect();
            let powers: Vec<f32> = whitened_k.iter().map(|k| if k.is_nan() { 0.0 } else { k * k }).collect();
            // Running sums of the weights, and of the weighted residual.
            let mut sums = vec![[0.0; 2]; segment.len + 1];
            for (at, variance) in self.variances[own].iter().enumerate() {
                sums[at + 1] = sums[at];
                if !whitened_k[at].is_nan() {
                    let near = &powers[at.saturating_sub(width / 2)..(at + width / 2 + 1).min(segment.len)];
                    weights[at] = 1.0 / (FREEDOM * variance + near.iter().sum::<f32>() / near.len() as f32);
                    sums[at + 1][0] += f64::from(weights[at]);
                    sums[at + 1][1] += f64::from(weights[at] * residual_k[at]);
                }
            }
            let reach = LEVEL_WIDTHS * width;
            for at in (1..segment.len).filter(|&at| weights[at] > 0.0) {
                let [from, to] = [sums[at.saturating_sub(reach)], sums[(at + reach + 1).min(segment.len)]];
                let level_k = ((to[1] - from[1]) / (to[0] - from[0]).max(f64::MIN_POSITIVE)) as f32;
                residual_k[at] -= level_k;
                // The transpose of the prewhitening, so that templates need none of their own.
                let score = weights[at] * (whitened_k[at] - (1.0 - correlation) * level_k);
                scores[at] += score;
                scores[at - 1] -= correlation * score;
            }
        }
        MatchedFilter { band: self.band, residual_k, weights, scores }
    }
}

pub struct MatchedFilter<'a> {
    pub band: &'a Band,
    /// Less its local level.
    pub residual_k: Vec<f32>,
    /// Zero where the data is blank. A block of zeros follows the band, here and in `scores`.
    pub weights: Vec<f32>,
    /// The slope of the log-likelihood against the model in each channel.
    scores: Vec<f32>,
}

/// What a template finds at velocities where the molecule is not.
pub struct Decoys {
    pub responses: Vec<f64>,
    mean: f64,
    pub scatter: f64,
}

impl Decoys {
    pub fn sigmas(&self, response: f64) -> f64 {
        (response - self.mean) / self.scatter
    }
}

impl MatchedFilter<'_> {
    /// The template's products with the scores and with its weighted self, after it is moved by a velocity.
    ///
    /// What leaves a window enters the next, so every decoy has all its lines.
    fn products(&self, template: &Template, shift_kms: f64) -> [f64; 2] {
        let mut products = [0.0; 2];
        for (&(block, heights_k), per_kms) in template.patches.iter().zip(&template.channels_per_kms) {
            let start = (block * BLOCK) as i64 - (shift_kms * per_kms).round() as i64;
            let start = start.rem_euclid(self.band.channels() as i64) as usize;
            let [weights, scores] = [&self.weights, &self.scores].map(|all| &all[start..start + BLOCK]);
            let mut sums = [[0f32; 4]; 2];
            for at in 0..BLOCK {
                sums[0][at % 4] += heights_k[at] * scores[at];
                sums[1][at % 4] += heights_k[at] * heights_k[at] * weights[at];
            }
            products = [0, 1].map(|at| products[at] + f64::from(sums[at].iter().sum::<f32>()));
        }
        products
    }

    /// Roughly the template's signal-to-noise ratio, were it there.
    pub fn expected(&self, template: &Template) -> f64 {
        self.products(template, 0.0)[1].sqrt()
    }

    /// On a scale that [`Decoys`] set. None where the template meets no data.
    pub fn response(&self, template: &Template, shift_kms: f64) -> Option<f64> {
        let [product, information] = self.products(template, shift_kms);
        (information > 0.0).then(|| product / information.sqrt())
    }

    /// The template's weighted autocorrelation at some velocities, which is 1 at zero.
    pub fn autocorrelation(&self, template: &Template, shifts_kms: &[f64]) -> Vec<f64> {
        let scores = template.spectrum_k(self.weights.len()).into_iter().zip(&self.weights).map(|(k, w)| k * w);
        let own = Self { scores: scores.collect(), weights: self.weights.clone(), residual_k: Vec::new(), ..*self };
        let peak = own.products(template, 0.0)[0];
        shifts_kms.iter().map(|&kms| own.products(template, kms)[0] / peak).collect()
    }

    /// Up to `most` of them. None if the band is too narrow to hold enough.
    pub fn decoys(&self, template: &Template, most: usize) -> Option<Decoys> {
        let step_kms = DECOY_WIDTHS * template.width_kms;
        let steps_in = |segment: &Segment| segment.len as f64 * segment.step_kms() / step_kms;
        let each_side = (self.band.segments.iter().map(steps_in).sum::<f64>() / 2.0) as usize;
        let steps = (NEAREST_DECOY..each_side).flat_map(|step| [step as f64, -(step as f64)]);
        let responses: Vec<f64> =
            steps.filter_map(|step| self.response(template, step * step_kms)).take(most).collect();
        let count = Some(responses.len()).filter(|count| *count >= LEAST_DECOYS)? as f64;
        let mean = responses.iter().sum::<f64>() / count;
        let variance = responses.iter().map(|response| (response - mean).powi(2)).sum::<f64>() / (count - 1.0);
        // A scatter from few decoys is uncertain. This factor gives Student's t the normal's tail near 3.5 sigma.
        Some(Decoys { responses, mean, scatter: variance.sqrt().max(1e-3) * (1.0 + 4.0 / count) })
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

    pub fn spectrum_k(&self, channels: usize) -> Vec<f32> {
        let mut spectrum_k = vec![0.0; channels];
        self.patches.iter().for_each(|&(block, values_k)| spectrum_k.as_chunks_mut::<BLOCK>().0[block] = values_k);
        spectrum_k
    }
}
