//! Peaks, their prominences and their widths, as SciPy's `find_peaks` and `peak_widths` define them.

use crate::simd::{LEVEL, dispatch};
use fearless_simd::{f32x8, mask32x8, prelude::*};

/// The values that are searched at a time. Most flanks end within them.
const LANES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Peak {
    pub index: usize,
    pub prominence: f32,
    /// The fractional indices at which its width is taken (Equation 4).
    pub span: [f64; 2],
}

/// All peaks whose height and prominence are at least `least(index)`. No value may be NaN.
///
/// Widths are taken `depth` of the prominence below the top.
pub fn find(values: &[f32], least: impl Fn(usize) -> f32, depth: f32) -> Vec<Peak> {
    let rises = (1..values.len()).filter(|&index| values[index] >= least(index) && values[index] > values[index - 1]);
    let floor = values.iter().copied().fold(f32::INFINITY, f32::min);
    let (rises, mut peaks): (Vec<u32>, _) = (rises.map(|index| index as u32).collect(), Vec::new());
    dispatch!(*LEVEL, simd => among(simd, values, &rises, least, depth, |_| floor, &mut peaks));
    peaks
}

/// Replaces `peaks` with those that start at some indices to which the values rise, and are prominent enough.
///
/// The search for a base stops at `floor(height)`, so that in a sparse spectrum it does not cross the empty stretches.
/// Each step is a short loop of its own, so that the processor can work on several peaks at once.
#[inline(always)]
pub fn among<S: Simd>(
    simd: S,
    values: &[f32],
    rises: &[u32],
    least: impl Fn(usize) -> f32,
    depth: f32,
    floor: impl Fn(f32) -> f32,
    peaks: &mut Vec<Peak>,
) {
    let flanks = |index: usize| (Flank::<S, true>(simd, &values[..=index]), Flank::<S, false>(simd, &values[index..]));
    peaks.resize(rises.len(), Peak { index: 0, prominence: 0.0, span: [0.0; 2] });
    let mut count = 0;
    for rise in rises.iter().map(|&rise| rise as usize) {
        let Some(&height) = values.get(rise) else { continue };
        let Some(flat) = values[rise + 1..].iter().position(|&value| value != height) else { continue };
        let (index, floor) = (rise + flat / 2, floor(height));
        let (before, after) = flanks(index);
        let prominence = height - before.lowest(height, floor).max(after.lowest(height, floor));
        (peaks[count].index, peaks[count].prominence) = (index, prominence);
        count += usize::from((prominence >= least(rise)) & (prominence > 0.0));
    }
    peaks.truncate(count);
    for Peak { index, prominence, span } in peaks {
        let (height, (before, after)) = (values[*index], flanks(*index));
        let level = height - depth * *prominence;
        let sides = [-before.crossing(height, level), after.crossing(height, level)];
        *span = sides.map(|side| *index as f64 + f64::from(side));
    }
}

/// A peak's top, and the values on one side of it. They are searched a vector at a time, as a branch on each is hard to predict.
struct Flank<'a, S, const IS_BEFORE: bool>(S, &'a [f32]);

impl<S: Simd, const IS_BEFORE: bool> Flank<'_, S, IS_BEFORE> {
    /// At a distance from the top. Past the end, it is higher than any peak.
    #[inline(always)]
    fn value(&self, distance: usize) -> f32 {
        let index = if IS_BEFORE { self.1.len().wrapping_sub(distance + 1) } else { distance };
        self.1.get(index).copied().unwrap_or(f32::INFINITY)
    }

    #[inline(always)]
    fn vector(&self, distance: usize) -> f32x8<S> {
        match self.1.len().checked_sub(distance + LANES) {
            Some(start) if IS_BEFORE => f32x8::from_slice(self.0, &self.1[start..][..LANES]).reverse(),
            Some(_) => f32x8::from_slice(self.0, &self.1[distance..][..LANES]),
            None => f32x8::load_array(self.0, std::array::from_fn(|lane| self.value(distance + lane))),
        }
    }

    /// The lowest value on the way to one above `height`, or the first at or under `floor`.
    #[inline(always)]
    fn lowest(&self, height: f32, floor: f32) -> f32 {
        let (mut lowest, mut distance) = (f32x8::splat(self.0, height), 0);
        loop {
            let values = self.vector(distance);
            let stops = (values.simd_gt(height) | values.simd_le(floor)).to_bitmask();
            lowest = mask32x8::from_bitmask(self.0, stops ^ stops.wrapping_sub(1)).select(lowest.min(values), lowest);
            distance += LANES;
            if stops != 0 || distance >= self.1.len() {
                return lowest.reduce_min();
            }
        }
    }

    /// How far from the top the values fall to `level`.
    #[inline(always)]
    fn crossing(&self, height: f32, level: f32) -> f32 {
        for start in (0..self.1.len()).step_by(LANES) {
            let values = self.vector(start);
            let fallen = (values.simd_le(level) & values.simd_lt(height)).to_bitmask();
            if fallen != 0 {
                let above = start + fallen.trailing_zeros() as usize - 1;
                return above as f32 + (self.value(above) - level) / (self.value(above) - self.value(above + 1));
            }
        }
        (self.1.len() - 1) as f32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(serde::Deserialize)]
    struct Case {
        values: Vec<f32>,
        least: f32,
        /// Index, prominence, left and right.
        peaks: Vec<[f64; 4]>,
    }

    #[test]
    fn peaks_agree_with_scipy() {
        let cases: Vec<Case> = serde_json::from_str(include_str!("../tests/vectors/peaks.json")).unwrap();
        for case in cases {
            let found = find(&case.values, |_| case.least, 0.25);
            assert_eq!(found.len(), case.peaks.len());
            for (peak, expected) in found.iter().zip(case.peaks) {
                let ours = [peak.index as f64, peak.prominence.into(), peak.span[0], peak.span[1]];
                assert!(ours.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-3), "{ours:?} and {expected:?}");
            }
        }
    }
}
