//! The fast path: the share of the light, 1 - exp(-τ), that one layer absorbs on average over each channel.
//!
//! One vector pass gives each line's peak opacity and drops those too weak to see. The rest are drawn on a
//! [`FineGrid`], which averages them.

use super::excitation::{Excited, Lte};
use super::fine_grid::{Absorbed, FineGrid, OUTSIDE};
use super::model::{ForwardModel, Stretch};
use super::sampling::Sampling;
use super::{Layer, grow};
use crate::physics::{C_KMS, combined_kms, shifted_mhz};
use crate::simd::{LANES, Lanes, ramp};
use crate::source::Profile;
use crate::source::profile::{Extent, Gaussian, Shape};
use crate::survey::band::Segment;
use fearless_simd::{f32x16, prelude::*};
use std::hint::select_unpredictable;
use std::ops::Range;

/// The samples in the standard deviation of a line's sharpest part.
const PER_SIGMA: f32 = 1.05;
/// The most samples in a channel, as a power of two.
const FINEST: u32 = 14;
/// So many slots of the fine grid stay in the processor's first cache.
const CACHED_SLOTS: usize = 100;

#[derive(Default)]
pub(super) struct Opacity {
    /// By the last layer.
    pub absorbed: Absorbed,
    /// Its slope against a shell's horn, if it was drawn for that.
    pub by_horn: Vec<Lanes>,
    /// In vectors.
    pub exponentials: usize,
    /// One for each strip that has lines to draw, and some that are spare.
    grids: Vec<(Grid, Excited)>,
    places: Vec<Place>,
    fine: FineGrid,
}

/// How one strip's lines are sampled.
#[derive(Clone, Default)]
struct Grid {
    strip: usize,
    lines: Range<usize>,
    /// The samples in a channel, as a power of two.
    fineness: u32,
    /// How far each line is drawn, in samples.
    reach: f32,
    doppler: f64,
    fwhm_kms: f64,
}

/// Where a line is drawn on the fine grid.
#[derive(Clone, Copy, Default)]
struct Place {
    /// Its first block, and the end of the slots that it shares with the lines before it.
    first: i64,
    end: usize,
    /// How far that block's middle lies above the start of the line's reach, in blocks.
    lead: f32,
    /// How much a profile's u grows with each sample.
    pace: f32,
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
        self.absorbed.len = 0;
        let (table, gas) = (&forward.tables[layer.entry], &layer.component);
        let lte = Lte::new(forward, table, gas);
        let doppler = shifted_mhz(1.0, combined_kms(forward.v_lsr_kms, gas.offset_kms));
        // Each strip's grid takes a long chain of arithmetic. In a loop of their own, those chains overlap.
        let (mut grids, mut count) = (std::mem::take(&mut self.grids), 0);
        for (strip, lines) in forward.strips_reached(table, gas, stretch) {
            grow(&mut grids, count + 1);
            let (grid, excited) = &mut grids[count];
            let sampling = Sampling::new(gas, &forward.strips[strip], forward.extremes[strip].least_tau(gas));
            lte.excite::<S, SLOPES, false>(simd, table, lines.clone(), sampling.cull_tau, excited);
            self.exponentials += 2 * lines.len().div_ceil(LANES);
            let [detail, reach] = sampling.in_channels(&gas.profile, excited.most_tau);
            let fineness = ((PER_SIGMA / detail).ceil() as u32).min(1 << FINEST).next_power_of_two().ilog2();
            let reach = reach * (1u32 << fineness) as f32;
            *grid = Grid { strip, lines, fineness, reach, doppler, fwhm_kms: gas.fwhm_kms };
            count += usize::from(excited.count > 0);
        }
        for (at, (grid, excited)) in grids[..count].iter().enumerate() {
            let (strip, rest_mhz) = (&forward.strips[grid.strip], &table.rest_mhz[grid.lines.clone()]);
            if gas.profile.is_gaussian() {
                self.sample::<S, SLOPES>(simd, &Gaussian, excited, rest_mhz, grid, strip);
            } else {
                let shape = General { profile: &gas.profile, by_horn: for_horn.then_some(-0.5 * gas.fwhm_kms as f32) };
                self.sample::<S, SLOPES>(simd, &shape, excited, rest_mhz, grid, strip);
            }
            // Strips with few lines are averaged together, which changes no value.
            let next_fineness = grids[..count].get(at + 1).map(|(next, _)| next.fineness);
            if next_fineness != Some(grid.fineness) || self.fine.slots > CACHED_SLOTS {
                self.exponentials += self.fine.slots;
                self.fine.average::<S, SLOPES>(simd, -2.0 / gas.fwhm_kms as f32, &mut self.absorbed);
            }
        }
        self.grids = grids;
        if for_horn {
            self.by_horn.clone_from(&self.absorbed.values[4]);
        }
    }

    /// Adds the excited lines' profiles to the fine grid.
    ///
    /// All lines get the same number of blocks, so that the loops have no branch that is hard to predict.
    #[inline(always)]
    fn sample<S: Simd, const SLOPES: bool>(
        &mut self,
        simd: S,
        shape: &impl Shape,
        excited: &Excited,
        rest_mhz: &[f64],
        grid: &Grid,
        segment: &Segment,
    ) {
        // Adding this rounds to an integer, which is then in the lowest bits.
        const ROUNDER: f64 = 6_755_399_441_055_744.0;
        let width = (2.0 * grid.reach + 15.0) as usize / LANES + 1;
        let samples_per_mhz = f64::from(1u32 << grid.fineness) / segment.step_mhz;
        let blocks_per_mhz = grid.doppler * samples_per_mhz / LANES as f64;
        let origin = (-segment.range_mhz()[0] * samples_per_mhz - 0.5 - f64::from(grid.reach)) / LANES as f64 - 0.5;
        // A shape's u grows by this over the rest frequency with each sample.
        let pace_mhz = (-2.0 * C_KMS / (grid.fwhm_kms * grid.doppler * samples_per_mhz)) as f32;

        let (Excited { count, indices, peaks, warming, .. }, fine) = (excited, &mut self.fine);
        grow(&mut self.places, *count);
        // An empty slot parts this strip's samples from those of the last.
        let (mut end, mut last) = (fine.slots + 1, i64::MIN / 2);
        for (&index, place) in indices[..*count].iter().zip(&mut self.places) {
            let rest_mhz = rest_mhz[index as usize];
            let position = rest_mhz * blocks_per_mhz + origin;
            let rounded = position + ROUNDER;
            let first = rounded.to_bits() as i64 - ROUNDER.to_bits() as i64;
            end += (first - last).min(width as i64) as usize;
            last = first;
            *place =
                Place { first, end, lead: (rounded - ROUNDER - position) as f32, pace: pace_mhz / rest_mhz as f32 };
        }

        grow(&mut fine.blocks, end);
        grow(&mut fine.tau, end);
        grow(&mut fine.moments, if SLOPES { end } else { 0 });
        fine.blocks[fine.slots] = OUTSIDE;
        (fine.slots, fine.fineness) = (end, grid.fineness);
        self.exponentials += count * width;
        let (blocks, tau, moments) = (&mut fine.blocks[..end], &mut fine.tau[..end], &mut fine.moments[..]);
        let [start, len] =
            [segment.blocks().start, segment.blocks().len()].map(|blocks| (blocks << grid.fineness) as i64);
        let samples = ramp(simd) - (0.5 * LANES as f32 + grid.reach);
        for ((&Place { first, end, lead, pace }, &peak), &warming) in
            self.places[..*count].iter().zip(peaks).zip(warming)
        {
            let mut u = samples.mul_add(pace, lead * LANES as f32 * pace);
            for (slot, block) in (end - width..end).zip(first..) {
                blocks[slot] = select_unpredictable((0..len).contains(&block), start + block, OUTSIDE);
                let [height, slope] = shape.at(u);
                tau[slot].add(height, f32x16::splat(simd, peak));
                if SLOPES {
                    let [by_warming, by_u, by_ln_u] = &mut moments[slot];
                    by_warming.add(height, f32x16::splat(simd, peak * warming));
                    by_u.add(slope, f32x16::splat(simd, peak));
                    by_ln_u.add(slope * peak, u);
                }
                u += LANES as f32 * pace;
            }
        }
    }
}
