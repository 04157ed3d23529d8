//! Any shape, as a Catmull-Rom spline through even samples.

use super::{Extent, Shape};
use crate::simd::{LEVEL, dispatch};
use anyhow::{Result, ensure};
use fearless_simd::{f32x16, prelude::*, u32x16};
use serde::{Deserialize, Serialize};
use std::fmt;

/// More are averaged down to this many, so that a component stays small enough to copy.
const MOST_SAMPLES: usize = 41;
/// The zeros before the first sample. At least as many follow the last.
const PADDING: usize = 3;
const FULL: f32 = u16::MAX as f32;
const MOST_WIDTHS: f64 = 50.0;
const LEAST_SPAN_WIDTHS: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tabulated {
    /// The velocities of the first and the last sample, in widths.
    ends: [f32; 2],
    count: u8,
    area: f32,
    /// The peak is [`FULL`].
    padded: [[u16; 16]; 3],
}

impl Tabulated {
    /// Heights under zero, which noise leaves in the wings, count as zero.
    pub(super) fn new([first, last]: [f64; 2], heights: &[f64]) -> Result<Self> {
        ensure!(
            -MOST_WIDTHS <= first && first + LEAST_SPAN_WIDTHS <= last && last <= MOST_WIDTHS,
            "a table runs from {first} to {last} widths, but must rise by {LEAST_SPAN_WIDTHS} or more, within ±{MOST_WIDTHS}"
        );
        ensure!(heights.len() >= 3 && heights.iter().all(|h| h.is_finite()), "a table needs three or more heights");
        let count = heights.len().min(MOST_SAMPLES);
        let stride = (heights.len() - 1) as f64 / (count - 1) as f64;
        let mean_at = |sample: usize| {
            let weight = |at: usize| (0.5 * stride + 0.5 - (at as f64 - sample as f64 * stride).abs()).clamp(0.0, 1.0);
            heights.iter().enumerate().map(|(at, height)| weight(at) * height).sum::<f64>().max(0.0)
        };
        let heights: Vec<f64> = (0..count).map(mean_at).collect();
        let peak = heights.iter().copied().fold(0.0, f64::max);
        ensure!(peak > 0.0 && peak.is_finite(), "a table needs a height above zero");
        let mut table = Self { ends: [first as f32, last as f32], count: count as u8, area: 0.0, padded: [[0; 16]; 3] };
        for (level, height) in table.padded.as_flattened_mut()[PADDING..].iter_mut().zip(heights) {
            *level = (height / peak * f64::from(FULL)).round() as u16;
        }
        // The spline is cut off where it dips under zero, so its area is not quite the samples' sum.
        let fine_step = table.step() / 16.0;
        let of_interval = |interval: usize| {
            let start = 2.0 * table.ends[0] + (interval as f32 - 2.0) * table.step();
            dispatch!(*LEVEL, simd => {
                table.at(crate::simd::ramp(simd) * fine_step + start)[0].to_array().iter().sum::<f32>()
            })
        };
        table.area = fine_step * (0..count + 3).map(of_interval).sum::<f32>();
        Ok(table)
    }

    /// In units of u.
    #[inline(always)]
    fn step(&self) -> f32 {
        2.0 * (self.ends[1] - self.ends[0]) / f32::from(self.count - 1)
    }
}

impl Shape for Tabulated {
    #[inline(always)]
    fn at<S: Simd>(&self, u: f32x16<S>) -> [f32x16<S>; 2] {
        // Adding this to a whole number leaves it in the lowest bits.
        const ROUNDER: f32 = 8_388_608.0;
        let (simd, per_u, levels) = (u.simd, 1.0 / self.step(), self.padded.as_flattened());
        let place = (u - 2.0 * self.ends[0]).mul_add(per_u, 2.0).max(0.0).min(f32::from(self.count) + 3.0);
        let whole = place.floor();
        let (t, starts) = (place - whole, ((whole + ROUNDER).to_bits() & 63).to_array());
        let mut pairs = [[0u32; 16]; 2];
        for (lane, start) in starts.into_iter().enumerate() {
            let four = &levels[(start as usize).min(levels.len() - 4)..][..4];
            pairs[0][lane] = u32::from(four[0]) | u32::from(four[1]) << 16;
            pairs[1][lane] = u32::from(four[2]) | u32::from(four[3]) << 16;
        }
        let (low, high) = (u32x16::load_array(simd, pairs[0]), u32x16::load_array(simd, pairs[1]));
        let p0 = f32x16::from_bits((low & 0xffff) | ROUNDER.to_bits()) - ROUNDER;
        let p1 = f32x16::from_bits((low >> 16) | ROUNDER.to_bits()) - ROUNDER;
        let p2 = f32x16::from_bits((high & 0xffff) | ROUNDER.to_bits()) - ROUNDER;
        let p3 = f32x16::from_bits((high >> 16) | ROUNDER.to_bits()) - ROUNDER;
        let (linear, cubic) = ((p2 - p0) * 0.5, (p1 - p2) * 1.5 + (p3 - p0) * 0.5);
        let square = p2 - p1 - linear - cubic;
        let height = cubic.mul_add(t, square).mul_add(t, linear).mul_add(t, p1);
        let slope = (cubic * 3.0).mul_add(t, square * 2.0).mul_add(t, linear);
        [height.max(0.0) * (1.0 / FULL), height.simd_gt(0.0).select(slope * (per_u / FULL), t * 0.0)]
    }

    #[inline(always)]
    fn extent(&self) -> Extent {
        let reach = 2.0 * (self.ends[1].max(-self.ends[0]) + self.step());
        Extent { area: self.area, reach, detail: 0.7 * self.step() }
    }
}

impl fmt::Display for Tabulated {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {} ", self.ends[0], self.ends[1])?;
        let levels = &self.padded.as_flattened()[PADDING..][..usize::from(self.count)];
        levels.iter().try_for_each(|&level| write!(out, " {}", (f32::from(level) / FULL * 1e5).round() / 1e5))
    }
}
