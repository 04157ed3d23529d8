//! Opacity on a grid with a power of two of samples in each channel, and its way back to the channels.
//!
//! Only the blocks of samples that lines touch exist, each in a slot. Every step is a short loop of its own over the
//! slots, so that the processor can work on several at once.

use super::grow;
use crate::simd::{LANES, Lanes, exp2, exp2_m1, load, ramp, store};
use fearless_simd::{f32x16, prelude::*};
use std::f32::consts::LOG2_E;

/// Marks a slot that is in no channel. It is there only as its neighbours' neighbour.
pub(super) const OUTSIDE: i64 = -1;

/// The share of the light that a layer absorbs in some blocks of channels.
#[derive(Default)]
pub(super) struct Absorbed {
    /// How many of each list are in use.
    pub len: usize,
    pub blocks: Vec<usize>,
    /// The share, and then its slopes against ln T, ln N, ln FWHM and the offset.
    pub values: [Vec<Lanes>; 5],
}

#[derive(Default)]
pub(super) struct FineGrid {
    /// The samples in a channel, as a power of two.
    pub fineness: u32,
    /// How many of each list are in use. Beyond them, `tau` and `moments` are zero.
    pub slots: usize,
    /// The block of samples in each slot, counted from the start of the band.
    pub blocks: Vec<i64>,
    pub tau: Vec<Lanes>,
    /// The slopes of τ against ln T and against a profile's u, and the second of these times u.
    pub moments: Vec<[Lanes; 3]>,
    /// As [`Absorbed::values`], with a vector of padding at each end.
    samples: [Vec<Lanes>; 5],
}

impl FineGrid {
    /// Adds the mean of 1 - exp(-τ) over each channel to `absorbed`, and empties the grid.
    #[inline(always)]
    pub fn average<S: Simd, const SLOPES: bool>(&mut self, simd: S, u_per_kms: f32, absorbed: &mut Absorbed) {
        let (slots, kinds) = (std::mem::take(&mut self.slots), if SLOPES { 5 } else { 1 });
        if slots == 0 {
            return;
        }
        for (samples, values) in self.samples.iter_mut().zip(&mut absorbed.values).take(kinds) {
            grow(samples, slots + 3);
            samples[slots + 1] = Lanes::default();
            grow(values, absorbed.len + slots + 3);
        }
        let [shares, by_t, by_column, by_fwhm, by_offset] = &mut self.samples;
        for (slot, (tau, share)) in self.tau[..slots].iter_mut().zip(&mut shares[1..]).enumerate() {
            let tau = std::mem::take(tau).get(simd);
            share.set(-exp2_m1(tau * -LOG2_E));
            if SLOPES {
                let ([by_ln_t, by_u, by_ln_u], passed) = (std::mem::take(&mut self.moments[slot]), exp2(tau * -LOG2_E));
                by_t[slot + 1].set(by_ln_t.get(simd) * passed);
                by_column[slot + 1].set(tau * passed);
                by_fwhm[slot + 1].set((-by_ln_u.get(simd) - tau) * passed);
                by_offset[slot + 1].set(by_u.get(simd) * u_per_kms * passed);
            }
        }
        grow(&mut absorbed.blocks, absorbed.len + slots + 1);
        let first = absorbed.len;
        for (samples, values) in self.samples.iter_mut().zip(&mut absorbed.values).take(kinds) {
            let sums = sum_channels(simd, samples, slots, self.fineness);
            let (values, blocks) = (&mut values[first..], &mut absorbed.blocks[first..]);
            absorbed.len = first + scatter(simd, sums, &self.blocks[..slots], self.fineness, values, blocks);
        }
    }
}

/// Gives each slot's part of the mean of each of its channels, slot after slot.
#[inline(always)]
fn sum_channels<S: Simd>(simd: S, samples: &mut [Lanes], slots: usize, fineness: u32) -> &[f32] {
    let (flat, share) = (Lanes::flatten(samples), 1.0 / (1u32 << fineness) as f32);
    // The second difference turns a value at a sample's middle into the mean over the sample.
    // Each mean takes the place of the vector before its own, which no later one needs.
    let (own, neighbours) = (share * 22.0 / 24.0, share / 24.0);
    for slot in 0..slots {
        let window = &mut flat[slot * LANES..][..3 * LANES];
        let beside = load(simd, window, LANES - 1) + load(simd, window, LANES + 1);
        store(beside.mul_add(neighbours, load(simd, window, LANES) * own), window, 0);
    }
    let mut count = slots;
    for _ in 0..fineness.min(LANES.ilog2()) {
        count = count.div_ceil(2);
        for pair in 0..count {
            let (low, high) = (load(simd, flat, 2 * pair * LANES), load(simd, flat, (2 * pair + 1) * LANES));
            store(low.unzip_low(high) + low.unzip_high(high), flat, pair * LANES);
        }
    }
    flat
}

/// Puts each slot's sums in their channels. Lists the blocks of channels that they are in, and gives their number.
#[inline(always)]
fn scatter<S: Simd>(
    simd: S,
    sums: &[f32],
    fine_blocks: &[i64],
    fineness: u32,
    values: &mut [Lanes],
    blocks: &mut [usize],
) -> usize {
    let (values, each) = (Lanes::flatten(values), (LANES >> fineness).max(1));
    let (zero, is_own) = (f32x16::splat(simd, 0.0), ramp(simd).simd_lt(each as f32));
    let (mut count, mut last) = (0, usize::MAX);
    store(zero, values, 0);
    for (slot, &fine_block) in fine_blocks.iter().enumerate().filter(|(_, block)| **block != OUTSIDE) {
        let channel = (fine_block as usize * LANES) >> fineness;
        count += usize::from(std::mem::replace(&mut last, channel / LANES) != channel / LANES);
        blocks[count - 1] = last;
        let window = &mut values[(count - 1) * LANES..][..2 * LANES];
        // The slots ascend, so the zeros that follow one are overwritten only by later ones.
        store(zero, window, LANES);
        if each == 1 {
            window[channel % LANES] += sums[slot];
        } else {
            store(is_own.select(load(simd, sums, slot * each), zero), window, channel % LANES);
        }
    }
    count
}
