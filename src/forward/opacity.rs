//! The hot kernel: the share of the light, 1 - exp(-τ), that one layer absorbs on average over each channel.
//!
//! One vector pass gives each line's peak opacity and drops those too weak to see. The rest are drawn on a grid with a
//! power of two of samples per channel, of which only the blocks that lines touch exist. Those are then averaged.

use super::model::{Extremes, ForwardModel, NEAR_KMS, Stretch, Table, reaching};
use super::{Component, Layer};
use crate::physics::{C_KMS, FWHM_PER_SIGMA, combined_kms, shifted_mhz};
use crate::simd::{LANES, Lanes, exp2, exp2_m1, load, ramp, store};
use crate::source::Profile;
use crate::source::profile::{Gaussian, Shape};
use crate::survey::band::Segment;
use fearless_simd::{f32x16, prelude::*};
use std::f32::consts::{LN_2, LOG2_E};
use std::ops::Range;

/// A strong line is cut off at this share of its peak.
const WING_SHARE: f32 = 3e-4;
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
    /// The lines that are strong enough: their indices, peak opacities, and the slopes of ln τ against ln T.
    picked: [Vec<f32>; 3],
    /// The blocks of the fine grid that are in use. `tau` and `moments` are all zero between layers.
    fine_blocks: Vec<i64>,
    tau: Vec<Lanes>,
    /// The slopes of τ against ln T and against u, and the second of these times u.
    moments: Vec<[Lanes; 3]>,
}

/// What is the same for all of a layer's lines.
struct Gas {
    log2_scale: f32,
    /// exp(-E/T) = 2^(E × this).
    log2_per_k: f32,
    partition_slope: f32,
    doppler: f64,
    sigma_kms: f64,
}

/// How one strip's lines are sampled.
struct Grid {
    /// The samples in a channel, as a power of two.
    fineness: u32,
    /// How far each line is drawn, in samples.
    reach: f32,
}

impl Opacity {
    #[inline(always)]
    pub fn draw<S: Simd, const SLOPES: bool>(
        &mut self,
        simd: S,
        forward: &ForwardModel,
        stretch: &Stretch,
        layer: &Layer,
    ) {
        self.len = 0;
        let (table, component) = (&forward.tables[layer.entry], &layer.component);
        let velocity_kms = combined_kms(forward.v_lsr_kms, component.offset_kms);
        let gas = Gas::new(table, component, velocity_kms);
        let reach_kms = component.profile.reach_widths() * component.fwhm_kms;
        let far = component.offset_kms.abs() + reach_kms > NEAR_KMS;
        let first_near = |strip: usize| table.near.partition_point(|(index, _)| *index < strip);
        let (reddest, mut passed) = (shifted_mhz(1.0, combined_kms(velocity_kms, reach_kms)), 0);
        for turn in if far { stretch.clone() } else { first_near(stretch.start)..first_near(stretch.end) } {
            let (index, near) = if far { (turn, passed..table.rest_mhz.len()) } else { table.near[turn].clone() };
            let segment = &forward.strips[index];
            // A cloud's few lines miss most strips, which this sees without a search.
            if table.rest_mhz.get(near.start).is_none_or(|rest_mhz| rest_mhz * reddest > segment.range_mhz()[1]) {
                continue;
            }
            let lines = reaching(&table.rest_mhz[near.clone()], segment, velocity_kms, reach_kms);
            let lines = near.start + lines.start..near.start + lines.end;
            passed = lines.start;
            let sigmas = segment.range_mhz().map(|mhz| (gas.sigma_kms * mhz / (C_KMS * segment.step_mhz)) as f32);
            let least_tau = forward.extremes[index].least_tau(component);
            // A line narrower than a channel is diluted.
            let cull_tau = least_tau / (2.5 * sigmas[1] / component.profile.peak() as f32).min(1.0);
            let (count, most_tau) = self.pick::<S, SLOPES>(simd, table, &gas, lines.clone(), cull_tau);
            if count > 0 {
                let grid = Grid::new(&component.profile, sigmas, least_tau, most_tau);
                let rest_mhz = &table.rest_mhz[lines];
                let slots = match &component.profile {
                    Profile::Gaussian => {
                        self.sample::<S, SLOPES>(simd, &Gaussian, rest_mhz, count, &gas, &grid, segment)
                    }
                    other => self.sample::<S, SLOPES>(simd, other, rest_mhz, count, &gas, &grid, segment),
                };
                self.average::<S, SLOPES>(simd, slots, &gas, &grid, segment);
            }
        }
    }

    /// Keeps the lines over `cull_tau`. Gives their number, and the greatest opacity.
    #[inline(always)]
    fn pick<S: Simd, const SLOPES: bool>(
        &mut self,
        simd: S,
        table: &Table,
        gas: &Gas,
        lines: Range<usize>,
        cull_tau: f32,
    ) -> (usize, f32) {
        let [indices, peaks, warming] = &mut self.picked;
        for list in [&mut *indices, &mut *peaks, &mut *warming] {
            grow(list, lines.len() + LANES);
        }
        let (mut count, mut most, mut index) = (0, f32x16::splat(simd, 0.0), ramp(simd));
        for start in lines.clone().step_by(LANES) {
            let lower = load(simd, &table.e_low_k, start) * gas.log2_per_k;
            let photon = load(simd, &table.photon_k, start) * gas.log2_per_k;
            let stimulated = -exp2_m1(photon);
            let tau = exp2((load(simd, &table.log2_strength, start) + lower + gas.log2_scale).min(60.0)) * stimulated;
            let keep = tau.simd_gt(cull_tau) & index.simd_lt(lines.len() as f32);
            store(index.compress(keep), indices, count);
            store(tau.compress(keep), peaks, count);
            if SLOPES {
                let slope = (photon / stimulated - photon - lower) * LN_2 - gas.partition_slope;
                store(slope.compress(keep), warming, count);
            }
            most = keep.select(most.max(tau), most);
            count += keep.to_bitmask().count_ones() as usize;
            index += LANES as f32;
        }
        self.exponentials += 2 * lines.len().div_ceil(LANES);
        (count, most.reduce_max())
    }

    /// Adds the picked lines' profiles to the fine grid, and gives the number of its blocks in use.
    ///
    /// All lines get the same number of blocks, so that the loops have no branch that is hard to predict.
    #[inline(always)]
    #[expect(clippy::too_many_arguments)]
    fn sample<S: Simd, const SLOPES: bool>(
        &mut self,
        simd: S,
        shape: &impl Shape,
        rest_mhz: &[f64],
        count: usize,
        gas: &Gas,
        grid: &Grid,
        segment: &Segment,
    ) -> usize {
        // Adding this rounds to an integer, which is then in the lowest bits.
        const ROUNDER: f64 = 6_755_399_441_055_744.0;
        let width = (2.0 * grid.reach + 15.0) as usize / LANES + 1;
        let samples_per_mhz = f64::from(1u32 << grid.fineness) / segment.step_mhz;
        let blocks_per_mhz = gas.doppler * samples_per_mhz / LANES as f64;
        let origin = (-segment.range_mhz()[0] * samples_per_mhz - 0.5 - f64::from(grid.reach)) / LANES as f64 - 0.5;
        // A shape's u grows by this over the rest frequency with each sample.
        let pace_mhz = -(0.5 * LOG2_E).sqrt() / (gas.sigma_kms / C_KMS * gas.doppler * samples_per_mhz) as f32;

        let spanned = ((rest_mhz[rest_mhz.len() - 1] - rest_mhz[0]) * blocks_per_mhz) as usize + 2;
        let room = (count * width).min(spanned + width) + 1;
        grow(&mut self.fine_blocks, room);
        grow(&mut self.tau, room);
        grow(&mut self.moments, if SLOPES { room } else { 0 });
        self.exponentials += count * width;
        let [indices, peaks, warming] = &self.picked;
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
    fn average<S: Simd, const SLOPES: bool>(&mut self, simd: S, slots: usize, gas: &Gas, grid: &Grid, at: &Segment) {
        grow(&mut self.blocks, self.len + slots);
        grow(&mut self.absorbed, self.len + slots);
        grow(&mut self.slopes, if SLOPES { self.len + slots } else { 0 });
        let (zero, blocks) = (f32x16::splat(simd, 0.0), at.blocks());
        let folds = grid.fineness.min(4);
        // The lanes to which one fine block's channels belong have the first of them here.
        let groups = (ramp(simd) / (LANES >> folds) as f32).floor() * (LANES >> folds) as f32;
        let share = f32x16::splat(simd, 1.0 / (1u32 << grid.fineness) as f32);
        let per_kms = -(2.0 / FWHM_PER_SIGMA) as f32 / gas.sigma_kms as f32;

        let (mut before, mut here) = (zero, -exp2_m1(self.tau[0].get(simd) * -LOG2_E));
        let (mut len, mut last, mut sum, mut slope_sums) = (self.len, -1, zero, [zero; 4]);
        for slot in 0..slots {
            let after = -exp2_m1(self.tau[slot + 1].get(simd) * -LOG2_E);
            let tau = std::mem::take(&mut self.tau[slot]).get(simd);
            let moments = if SLOPES { std::mem::take(&mut self.moments[slot]) } else { Default::default() };
            let fine_block = self.fine_blocks[slot];
            let block = fine_block >> grid.fineness;
            if (0..blocks.len() as i64).contains(&block) {
                let first_channel = ((fine_block * LANES as i64) >> grid.fineness) & 15;
                let weights = groups.simd_eq(first_channel as f32).select(share, zero);
                let carried = f32::from(u8::from(block == last));
                len += usize::from(block != last);
                last = block;
                // The second difference turns a value at a sample's middle into the mean over the sample.
                let mean =
                    (before.slide::<15>(here) + here.slide::<1>(after)).mul_add(1.0 / 24.0, here * (22.0 / 24.0));
                sum = fold(mean, folds).mul_add(weights, sum * carried);
                self.blocks[len - 1] = blocks.start + block as usize;
                self.absorbed[len - 1].set(sum);
                if SLOPES {
                    let (by_ln_u, passed) = (moments[2].get(simd), exp2(tau * -LOG2_E));
                    let of_tau = [moments[0].get(simd), tau, -by_ln_u - tau, moments[1].get(simd) * per_kms];
                    for ((sum, of_tau), slope) in slope_sums.iter_mut().zip(of_tau).zip(&mut self.slopes[len - 1]) {
                        *sum = fold(of_tau * passed, folds).mul_add(weights, *sum * carried);
                        slope.set(*sum);
                    }
                }
            }
            (before, here) = (here, after);
        }
        self.exponentials += slots + 1 + len - self.len;
        self.len = len;
    }
}

/// Sums neighbouring lanes in groups of 2^`folds`, and repeats the sums across the vector.
#[inline(always)]
fn fold<S: Simd>(mut values: f32x16<S>, folds: u32) -> f32x16<S> {
    for _ in 0..folds {
        values = values.unzip_low(values) + values.unzip_high(values);
    }
    values
}

#[inline(always)]
fn grow<T: Clone + Default>(buffer: &mut Vec<T>, len: usize) {
    if buffer.len() < len {
        buffer.resize(len, T::default());
    }
}

impl Gas {
    #[inline(always)]
    fn new(table: &Table, component: &Component, velocity_kms: f64) -> Self {
        let (ln_q, slope) = table.partition.at(f64::from((component.t_ex_k as f32).ln()));
        let doppler = shifted_mhz(1.0, velocity_kms);
        let per_kms_cm2 = component.column_cm2 * component.profile.peak() / component.fwhm_kms;
        Self {
            log2_scale: (per_kms_cm2 as f32).log2() - ln_q as f32 * LOG2_E,
            log2_per_k: -LOG2_E / component.t_ex_k as f32,
            partition_slope: slope as f32,
            doppler,
            sigma_kms: component.fwhm_kms / FWHM_PER_SIGMA,
        }
    }
}

impl Extremes {
    /// The opacity under which a line cannot be seen.
    #[inline(always)]
    fn least_tau(&self, component: &Component) -> f32 {
        let t_ex_k = component.t_ex_k as f32;
        if component.foreground {
            return self.floor_k / t_ex_k.max(self.most_backlight_k + self.brightest_k);
        }
        let dilution = 1.0 + self.least_beam_arcsec2 / (component.size_arcsec as f32).powi(2);
        self.floor_k * dilution / t_ex_k.max(self.most_backlight_k)
    }
}

impl Grid {
    /// `sigmas` are the lines' standard deviations in channels, at the two ends of the segment.
    #[inline(always)]
    fn new(profile: &Profile, sigmas: [f32; 2], least_tau: f32, most_tau: f32) -> Self {
        // A thick line has steep sides.
        let per_sigma = 1.05 * (1.0 + 0.8 * rough_ln(1.0 + most_tau)).sqrt();
        let (extent, sigma_u) = (profile.extent(), Gaussian.extent().detail);
        let fineness = ((per_sigma * (sigma_u / extent.detail) / sigmas[0]).ceil() as u32)
            .min(1 << FINEST)
            .next_power_of_two()
            .ilog2();
        let wing_tau = (0.5 * least_tau).min(0.01).max(WING_SHARE * most_tau.min(1.0));
        let reach_sigmas = if profile.is_gaussian() {
            (2.0 * rough_ln(most_tau / wing_tau).max(1.0)).sqrt()
        } else {
            extent.reach / sigma_u
        };
        Self { fineness, reach: reach_sigmas * sigmas[1] * (1u32 << fineness) as f32 }
    }
}

/// Within 0.06 of the logarithm.
#[inline(always)]
fn rough_ln(x: f32) -> f32 {
    (x.to_bits() as f32 / 8_388_608.0 - 127.0) * LN_2
}
