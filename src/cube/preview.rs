//! The spectra that a map's report carries, thinned so that it stays small for any cube.

use crate::survey::band::Band;
use crate::survey::fits::pieces;
use serde::{Deserialize, Serialize};
use std::ops::Range;

const MOST_POINTS: usize = 2500;
/// Of all the spectra together.
const MOST_VALUES: usize = 600_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thinning {
    /// Every so many pixels of every so many rows are kept, and the `positions` too.
    pub stride: usize,
    /// The fitted channels that are averaged into one point.
    pub bin: usize,
    positions: Vec<[usize; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Preview {
    pub pixel: [usize; 2],
    pub step_k: f32,
    /// The data, and then the model, in steps. A blank is `i16::MIN`.
    pub steps: Vec<i16>,
}

impl Thinning {
    pub(super) fn new(band: &Band, [width, height]: [usize; 2], positions: &[[usize; 2]]) -> Self {
        let mut thinning = Self { stride: 1, bin: band.channels().div_ceil(MOST_POINTS), positions: positions.into() };
        let points = thinning.points(band).count();
        while width.div_ceil(thinning.stride) * height.div_ceil(thinning.stride) > (MOST_VALUES / points).max(1) {
            thinning.stride += 1;
        }
        thinning
    }

    fn points(&self, band: &Band) -> impl Iterator<Item = Range<usize>> {
        band.segments.iter().flat_map(|segment| pieces(segment.channels(), self.bin))
    }

    pub fn freq_mhz(&self, band: &Band) -> Vec<f64> {
        self.points(band)
            .map(|point| band.segment_of(point.start).freq_mhz(0.5 * (point.start + point.end - 1) as f64))
            .collect()
    }

    pub(super) fn preview(&self, band: &Band, pixel: [usize; 2], data_k: &[f32], model_k: &[f32]) -> Option<Preview> {
        if pixel.iter().any(|at| at % self.stride != 0) && !self.positions.contains(&pixel) {
            return None;
        }
        let mean = |all_k: &[f32], point: Range<usize>| {
            let live = point.filter(|&at| !data_k[at].is_nan());
            live.clone().map(|at| all_k[at]).sum::<f32>() / live.count() as f32
        };
        let both = [data_k, model_k]
            .map(|all_k| self.points(band).map(|point| mean(all_k, point)).collect::<Vec<f32>>())
            .concat();
        let step_k = both.iter().fold(f32::MIN_POSITIVE, |most, k| k.abs().max(most)) / f32::from(i16::MAX);
        let steps = both.iter().map(|k| if k.is_nan() { i16::MIN } else { (k / step_k).round() as i16 });
        Some(Preview { pixel, step_k, steps: steps.collect() })
    }
}
