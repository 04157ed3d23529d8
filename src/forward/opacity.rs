//! The fast path: the share of the light, 1 - exp(-τ), that one layer absorbs on average over each channel.
//!
//! One vector pass gives each line's peak opacity and drops those too weak to see. The rest are drawn on a grid with a
//! power of two of samples per channel, of which only the blocks that lines touch exist. Those are then averaged.

use super::excitation::{Excited, Lte};
use super::model::{ForwardModel, Stretch};
use super::sampling::Sampling;
use super::{Layer, grow};
use crate::physics::{C_KMS, combined_kms, shifted_mhz};
use crate::simd::{LANES, Lanes, exp2, exp2_m1, ramp};
use crate::source::Profile;
use crate::source::profile::{Extent, Gaussian, Shape};
use crate::survey::band::Segment;
use fearless_simd::{f32x16, prelude::*};
use std::f32::consts::LOG2_E;

/// The samples in the standard deviation of a line's sharpest part.
const PER_SIGMA: f32 = 1.05;
/// The most samples in a channel, as a power of two.
const FINEST: u32 = 14;

#[derive(Default)]
pub(super) struct Opacity {
    /// How many of `blocks`, `absorbed` and `slopes` the last layer filled.
    pub len: usize,
    /// In vectors, with the one for each block that the workspace needs.
    pub exponentials: usize,
    pub blocks: Vec<usize>,
    pub absorbed: Vec<Lanes>,
    /// Of `absorbed`, against ln T, ln N, ln FWHM and the offset.
    pub slopes: Vec<[Lanes; 4]>,
    /// The same against a shell's horn, if it was drawn for that.
    pub by_horn: Vec<Lanes>,
    excited: Excited,
    /// The blocks of the fine grid that are in use. `tau` and `moments` are all zero between layers.
    fine_blocks: Vec<i64>,
    tau: Vec<Lanes>,
    /// The slopes of τ against ln T and against u, and the second of these times u.
    moments: Vec<[Lanes; 3]>,
}

/// How one strip's lines are sampled.
struct Grid {
    /// The samples in a channel, as a power of two.
    fineness: u32,
    /// How far each line is drawn, in samples.
    reach: f32,
    doppler: f64,
    fwhm_kms: f64,
}

/// Any profile. With `by_horn`, its slope against the horn stands in for that against the offset.
struct General<'a> {
    profile: &'a Profile,
    by_horn: Option<f32>,
}

impl Shape for General<'_> {
    #[inline(always)]
    fn at<S: Simd>(&self, u: f32x16<S>) -> [f32x16<S>; 2] {
        let [height, slope] = self.profile.at(u);
        match self.by_horn {
            Some(kms_per_u) => [height, self.profile.by_horn(u) * kms_per_u],
            None => [height, slope],
        }
    }

    fn extent(&self) -> Extent {
        self.profile.extent()
    }
}

impl Opacity {
    /// With `for_horn`, the slopes are good only for `by_horn`, which keeps them through the next drawing.
    #[inline(always)]
    pub fn draw<S: Simd, const SLOPES: bool>(
        &mut self,
        simd: S,
        forward: &ForwardModel,
        stretch: &Stretch,
        layer: &Layer,
        for_horn: bool,
    ) {
        self.len = 0;
        let (table, gas) = (&forward.tables[layer.entry], &layer.component);
        let lte = Lte::new(forward, table, gas);
        let doppler = shifted_mhz(1.0, combined_kms(forward.v_lsr_kms, gas.offset_kms));
        for (index, lines) in forward.strips_reached(table, gas, stretch) {
            let strip = &forward.strips[index];
            let sampling = Sampling::new(gas, strip, forward.extremes[index].least_tau(gas));
            lte.excite::<S, SLOPES, false>(simd, table, lines.clone(), sampling.cull_tau, &mut self.excited);
            self.exponentials += 2 * lines.len().div_ceil(LANES);
            if self.excited.count == 0 {
                continue;
            }
            let [detail, reach] = sampling.in_channels(&gas.profile, self.excited.most_tau);
            let fineness = ((PER_SIGMA / detail).ceil() as u32).min(1 << FINEST).next_power_of_two().ilog2();
            let grid = Grid { fineness, reach: reach * (1u32 << fineness) as f32, doppler, fwhm_kms: gas.fwhm_kms };
            let rest_mhz = &table.rest_mhz[lines];
            let slots = if gas.profile.is_gaussian() {
                self.sample::<S, SLOPES>(simd, &Gaussian, rest_mhz, &grid, strip)
            } else {
                let shape = General { profile: &gas.profile, by_horn: for_horn.then_some(-0.5 * gas.fwhm_kms as f32) };
                self.sample::<S, SLOPES>(simd, &shape, rest_mhz, &grid, strip)
            };
            self.average::<S, SLOPES>(simd, slots, &grid, strip);
        }
        if for_horn {
            self.by_horn.clear();
            self.by_horn.extend(self.slopes[..self.len].iter().map(|[.., by_offset]| *by_offset));
        }
    }

    /// Adds the excited lines' profiles to the fine grid, and gives the number of its blocks in use.
    ///
    /// All lines get the same number of blocks, so that the loops have no branch that is hard to predict.
    #[inline(always)]
    fn sample<S: Simd, const SLOPES: bool>(
        &mut self,
        simd: S,
        shape: &impl Shape,
        rest_mhz: &[f64],
        grid: &Grid,
        segment: &Segment,
    ) -> usize {
        // Adding this rounds to an integer, which is then in the lowest bits.
        const ROUNDER: f64 = 6_755_399_441_055_744.0;
        let width = (2.0 * grid.reach + 15.0) as usize / LANES + 1;
        let samples_per_mhz = f64::from(1u32 << grid.fineness) / segment.step_mhz;
        let blocks_per_mhz = grid.doppler * samples_per_mhz / LANES as f64;
        let origin = (-segment.range_mhz()[0] * samples_per_mhz - 0.5 - f64::from(grid.reach)) / LANES as f64 - 0.5;
        // A shape's u grows by this over the rest frequency with each sample.
        let pace_mhz = (-2.0 * C_KMS / (grid.fwhm_kms * grid.doppler * samples_per_mhz)) as f32;

        let count = self.excited.count;
        let spanned = ((rest_mhz[rest_mhz.len() - 1] - rest_mhz[0]) * blocks_per_mhz) as usize + 2;
        let room = (count * width).min(spanned + width) + 1;
        grow(&mut self.fine_blocks, room);
        grow(&mut self.tau, room);
        grow(&mut self.moments, if SLOPES { room } else { 0 });
        self.exponentials += count * width;
        let Excited { indices, peaks, warming, .. } = &self.excited;
        let (mut end, mut last) = (0, i64::MIN / 2);
        for ((&index, &peak), &warming) in indices[..count].iter().zip(peaks).zip(warming) {
            let rest_mhz = rest_mhz[index as u32 as usize];
            let position = rest_mhz * blocks_per_mhz + origin;
            let rounded = position + ROUNDER;
            let first = rounded.to_bits() as i64 - ROUNDER.to_bits() as i64;
            end += (first - last).min(width as i64) as usize;
            last = first;
            let pace = pace_mhz / rest_mhz as f32;
            let lead = ((rounded - ROUNDER - position) as f32 - 0.5) * LANES as f32 - grid.reach;
            let mut u = (ramp(simd) + lead) * pace;
            let slots = end - width..end;
            let blocks = self.fine_blocks[slots.clone()].iter_mut().zip(&mut self.tau[slots.clone()]);
            for (step, (block, tau)) in blocks.enumerate() {
                *block = first + step as i64;
                let [height, slope] = shape.at(u);
                tau.add(height, f32x16::splat(simd, peak));
                if SLOPES {
                    let [by_warming, by_u, by_ln_u] = &mut self.moments[slots.start + step];
                    by_warming.add(height, f32x16::splat(simd, peak * warming));
                    by_u.add(slope, f32x16::splat(simd, peak));
                    by_ln_u.add(slope * peak, u);
                }
                u += LANES as f32 * pace;
            }
        }
        end
    }

    /// Averages 1 - exp(-τ) over each channel, and clears the fine grid.
    #[inline(always)]
    fn average<S: Simd, const SLOPES: bool>(&mut self, simd: S, slots: usize, grid: &Grid, at: &Segment) {
        grow(&mut self.blocks, self.len + slots);
        grow(&mut self.absorbed, self.len + slots);
        grow(&mut self.slopes, if SLOPES { self.len + slots } else { 0 });
        let (zero, blocks) = (f32x16::splat(simd, 0.0), at.blocks());
        let folds = grid.fineness.min(4);
        // The lanes to which one fine block's channels belong have the first of them here.
        let groups = (ramp(simd) / (LANES >> folds) as f32).floor() * (LANES >> folds) as f32;
        let share = f32x16::splat(simd, 1.0 / (1u32 << grid.fineness) as f32);
        let per_kms = -2.0 / grid.fwhm_kms as f32;

        let (mut before, mut here) = ([zero; 5], self.take::<S, SLOPES>(simd, 0, per_kms));
        let (mut len, mut last, mut sums) = (self.len, -1, [zero; 5]);
        for slot in 0..slots {
            let after = self.take::<S, SLOPES>(simd, slot + 1, per_kms);
            let fine_block = self.fine_blocks[slot];
            let block = fine_block >> grid.fineness;
            if (0..blocks.len() as i64).contains(&block) {
                let first_channel = ((fine_block * LANES as i64) >> grid.fineness) & 15;
                let weights = groups.simd_eq(first_channel as f32).select(share, zero);
                let carried = f32::from(u8::from(block == last));
                len += usize::from(block != last);
                last = block;
                for which in 0..if SLOPES { 5 } else { 1 } {
                    let mean = mean_over_samples(before[which], here[which], after[which]);
                    sums[which] = fold(mean, folds).mul_add(weights, sums[which] * carried);
                }
                self.blocks[len - 1] = blocks.start + block as usize;
                self.absorbed[len - 1].set(sums[0]);
                if SLOPES {
                    self.slopes[len - 1].iter_mut().zip(&sums[1..]).for_each(|(slope, &sum)| slope.set(sum));
                }
            }
            (before, here) = (here, after);
        }
        self.exponentials += slots + 1 + len - self.len;
        self.len = len;
    }

    /// Clears a block of the fine grid, and gives its 1 - exp(-τ) and the slopes of that.
    #[inline(always)]
    fn take<S: Simd, const SLOPES: bool>(&mut self, simd: S, slot: usize, per_kms: f32) -> [f32x16<S>; 5] {
        let tau = std::mem::take(&mut self.tau[slot]).get(simd);
        let absorbed = -exp2_m1(tau * -LOG2_E);
        if !SLOPES {
            return [absorbed; 5];
        }
        let ([by_t, by_u, by_ln_u], passed) = (std::mem::take(&mut self.moments[slot]), exp2(tau * -LOG2_E));
        let by_fwhm = -by_ln_u.get(simd) - tau;
        [absorbed, by_t.get(simd) * passed, tau * passed, by_fwhm * passed, by_u.get(simd) * per_kms * passed]
    }
}

/// From the values at the samples' middles, by their second differences.
#[inline(always)]
fn mean_over_samples<S: Simd>(before: f32x16<S>, here: f32x16<S>, after: f32x16<S>) -> f32x16<S> {
    (before.slide::<15>(here) + here.slide::<1>(after)).mul_add(1.0 / 24.0, here * (22.0 / 24.0))
}

/// Sums neighbouring lanes in groups of 2^`folds`, and repeats the sums across the vector.
#[inline(always)]
fn fold<S: Simd>(mut values: f32x16<S>, folds: u32) -> f32x16<S> {
    for _ in 0..folds {
        values = values.unzip_low(values) + values.unzip_high(values);
    }
    values
}
