//! The level that a spectrum's line-free channels share, by robust regression.
//!
//! Quantile regression finds the lower edge of the data, its middle and its upper edge. Tukey's biweight then draws each
//! to the nearest run of channels that agree within the noise. The one that most channels lie on is the floor.

use crate::survey::noise::quantile;
use nalgebra::{SMatrix, SVector};

/// A channel further than this many σ from a floor is in a line.
const REACH: f64 = 3.0;
/// A floor is fitted to no more than about this many channels.
const SAMPLE: usize = 512;
/// Where a floor lies among the channels: under emission, between lines of both signs, or over absorption.
pub const ANY_SIDE: [f64; 3] = [0.1, 0.5, 0.9];

/// A sum of `N` terms, of which the first is a constant.
#[derive(Clone, Copy, Debug)]
pub struct Floor<const N: usize> {
    pub factors: SVector<f64, N>,
    /// The mean weight of the channels: 0.73 for pure noise, and less by the share that is in lines.
    pub support: f64,
    /// The shares of the channels that lie clearly below it and above it.
    pub beyond: [f64; 2],
    /// The quantile that it was found from.
    pub side: f64,
}

impl<const N: usize> Floor<N> {
    /// `terms` gets a channel's place, from −1 at the first to 1 at the last. None if too few channels are live.
    pub fn fit(temp_k: &[f32], noise_k: f64, sides: &[f64], terms: impl Fn(f64) -> [f64; N]) -> Option<Self> {
        // An odd stride keeps clear of patterns in alternate channels.
        let live = temp_k.iter().enumerate().step_by((temp_k.len() / SAMPLE) | 1).filter(|(_, temp)| temp.is_finite());
        let points: Vec<(SVector<f64, N>, f64)> =
            live.map(|(channel, &temp)| (terms(place(channel, temp_k.len())).into(), temp as f64)).collect();
        let brightest_k = points.iter().fold(0.0, |most, point| point.1.abs().max(most));
        let noise_k = noise_k.max(1e-6 * brightest_k).max(1e-30);
        let floors =
            sides.iter().filter(|_| points.len() >= 2 * N).filter_map(|&side| Self::near(&points, noise_k, side));
        // Lines are mostly of one sign, so a level with many channels on both sides of it is less likely.
        let merit = |floor: &Self| floor.support - floor.beyond[0].min(floor.beyond[1]);
        floors.max_by(|a, b| merit(a).total_cmp(&merit(b)))
    }

    fn near(points: &[(SVector<f64, N>, f64)], noise_k: f64, side: f64) -> Option<Self> {
        let mut factors = SVector::<f64, N>::zeros();
        factors[0] = quantile(&mut points.iter().map(|point| point.1).collect(), side)?;
        let inside = |sigmas: f64| (1.0 - (sigmas / REACH).powi(2)).max(0.0);
        let by_quantile = |sigmas: f64| if sigmas > 0.0 { side } else { 1.0 - side } / sigmas.abs().max(0.5);
        for round in 0..24 {
            let (mut matrix, mut pull) = (SMatrix::<f64, N, N>::identity() * 1e-9, SVector::<f64, N>::zeros());
            for (terms, temp_k) in points {
                let residual_k = temp_k - terms.dot(&factors);
                let sigmas = residual_k / noise_k;
                let weight = if round < 14 { by_quantile(sigmas) } else { inside(sigmas).powi(2) };
                matrix += terms * (terms.transpose() * weight);
                pull += terms * (weight * residual_k);
            }
            factors += matrix.cholesky()?.solve(&pull);
        }
        let mean = |of: &dyn Fn(f64) -> f64| {
            points.iter().map(|(terms, temp_k)| of((temp_k - terms.dot(&factors)) / noise_k)).sum::<f64>()
                / points.len() as f64
        };
        let beyond = [-1.0, 1.0].map(|sign| mean(&|sigmas| f64::from(sign * sigmas > REACH)));
        Some(Self { factors, support: mean(&|sigmas| inside(sigmas).powi(3)), beyond, side })
    }
}

impl Floor<2> {
    pub fn straight(temp_k: &[f32], noise_k: f64, sides: &[f64]) -> Option<Self> {
        Self::fit(temp_k, noise_k, sides, |place| [1.0, place])
    }

    pub fn mean_k(&self) -> f64 {
        self.factors[0]
    }

    pub fn at_k(&self, channel: usize, channels: usize) -> f64 {
        self.factors[0] + self.factors[1] * place(channel, channels)
    }
}

/// From −1 to 1 across some channels.
pub fn place(channel: usize, channels: usize) -> f64 {
    (2 * channel + 1) as f64 / channels as f64 - 1.0
}

/// The rms of a channel, from the smaller differences three apart: lines make large ones, and neighbours are correlated.
pub fn quiet_noise_k(temp_k: &[f32]) -> f64 {
    let steps = temp_k.windows(4).step_by(temp_k.len() / (4 * SAMPLE) + 1).map(|four| (four[3] - four[0]).abs());
    quantile(&mut steps.collect(), 0.3).map_or(0.0, |step_k| step_k as f64 / (0.3853 * std::f64::consts::SQRT_2))
}
