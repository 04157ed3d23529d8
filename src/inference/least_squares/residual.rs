//! What the residual says about the noise on the scale of a line, and about features that the model lacks.

use crate::cores;
use crate::inference::least_squares::Scatter;
use crate::physics::FWHM_PER_SIGMA;
use crate::survey::band::{Band, Segment};

/// A feature this many standard deviations from the model is not of its making.
const FEATURE_SIGMAS: f32 = 3.5;
/// A window's own noise outweighs that of the whole band once it has this many line widths free of bright lines.
const TRUSTED_WIDTHS: f32 = 30.0;
/// However quiet the residual, the noise is at least this share of the band's.
const LEAST_SHARE: f32 = 0.5;

pub struct Residual {
    /// The white noise that would disturb a line's flux as much as the real, correlated noise does.
    pub noise_k: Vec<f32>,
    /// The residual smoothed to the line width, in standard deviations of the noise and of the scatter from LTE.
    pub sigmas: Vec<f32>,
}

impl Residual {
    /// `data_k` is without its baseline.
    pub fn new(band: &Band, data_k: &[f32], model_k: &[f32], fwhm_kms: f64, scatter: Scatter) -> Self {
        let scatter = scatter.strength.hypot(scatter.shape) as f32;
        let in_noise = |value: &dyn Fn(usize) -> f32| {
            let each =
                (0..band.channels()).map(|at| if data_k[at].is_nan() { 0.0 } else { value(at) / band.noise_k[at] });
            smoothed(band, &each.collect::<Vec<f32>>(), fwhm_kms)
        };
        let (mut sigmas, spread) =
            cores::join(|| in_noise(&|at| data_k[at] - model_k[at]), || in_noise(&|at| scatter * model_k[at].abs()));
        let measure = |segment: &Segment| {
            let quiet = segment.channels().filter(|&at| spread[at] < 0.5 && !data_k[at].is_nan());
            let mut squares: Vec<f32> = quiet.map(|at| sigmas[at].powi(2)).collect();
            (squares.len() as f32 / (fwhm_kms / segment.step_kms()).max(1.0) as f32, clipped_mean(&mut squares))
        };
        let variances: Vec<(f32, f32)> = cores::map(&band.segments, measure);
        let shrunk = |known: &[(f32, f32)], usual: f32| {
            let (widths, sum) =
                known.iter().fold((0.0, 0.0), |(all, sum), (widths, variance)| (all + widths, sum + widths * variance));
            (sum + TRUSTED_WIDTHS * usual) / (widths + TRUSTED_WIDTHS)
        };
        let usual = shrunk(&variances, 1.0);
        let mut noise_k = band.noise_k.clone();
        for (segment, known) in band.segments.iter().zip(variances) {
            let share = shrunk(&[known], usual).sqrt().max(LEAST_SHARE);
            for at in segment.channels() {
                noise_k[at] *= share;
                sigmas[at] /= (share * share + spread[at] * spread[at]).sqrt();
            }
        }
        Self { noise_k, sigmas }
    }

    /// The data with its unexplained features blanked, out to where they sink into the noise.
    pub fn masked(&self, data_k: &[f32], emission_too: bool) -> Vec<f32> {
        let mut masked = data_k.to_vec();
        let side = |sigmas: f32| i8::from(sigmas > 1.5 && emission_too) - i8::from(sigmas < -1.5);
        let mut start = 0;
        for run in self.sigmas.chunk_by(|a, b| side(*a) == side(*b)) {
            if side(run[0]) != 0 && run.iter().any(|sigmas| sigmas.abs() > FEATURE_SIGMAS) {
                masked[start..start + run.len()].fill(f32::NAN);
            }
            start += run.len();
        }
        masked
    }
}

/// Under a line's profile, scaled so that white noise keeps its size.
fn smoothed(band: &Band, values: &[f32], fwhm_kms: f64) -> Vec<f32> {
    let mut result = vec![0.0; values.len()];
    for segment in band.segments.iter().filter(|segment| values[segment.channels()].iter().any(|value| *value != 0.0)) {
        let sigma = (fwhm_kms / FWHM_PER_SIGMA / segment.step_kms()).clamp(0.1, 100.0);
        let reach = (2.5 * sigma).round() as usize;
        let profile: Vec<f32> =
            (0..=2 * reach).map(|at| (-0.5 * ((at as f64 - reach as f64) / sigma).powi(2)).exp() as f32).collect();
        let norm = profile.iter().map(|height| height * height).sum::<f32>().sqrt();
        let padded = [&vec![0.0; reach], &values[segment.channels()], &vec![0.0; reach]].concat();
        for (shift, height) in profile.iter().map(|height| height / norm).enumerate() {
            result[segment.channels()].iter_mut().zip(&padded[shift..]).for_each(|(sum, value)| *sum += value * height);
        }
    }
    result
}

/// The mean of squares, without those of features.
fn clipped_mean(squares: &mut [f32]) -> f32 {
    if squares.is_empty() {
        return 1.0;
    }
    // The median of a normal variable's square is 0.455.
    let mut mean = *squares.select_nth_unstable_by(squares.len() / 2, f32::total_cmp).1 / 0.455;
    for _ in 0..3 {
        let kept = squares.iter().filter(|&&square| square <= FEATURE_SIGMAS.powi(2) * mean);
        let (sum, count) = kept.fold((0.0, 0.0), |(sum, count), &square| (sum + f64::from(square), count + 1.0));
        mean = (sum / f64::max(count, 1.0)) as f32;
    }
    mean
}
