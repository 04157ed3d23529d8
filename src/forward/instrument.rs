//! The last step: the mean over a Gaussian beam, and over a channel with square edges.

use super::ForwardModel;
use crate::simd::load;
use fearless_simd::{f32x16, prelude::*};

/// One sample gives a channel's mean to 0.2 % if a line's standard deviation is this many channels.
const RESOLVED_CHANNELS: f32 = 5.0;
/// Two give the mean over this many standard deviations as well.
const PAIR_SIGMAS: f32 = 1.2;
const MOST_PAIRS: f32 = 1024.0;

/// The share of the beam that a source fills in each channel of a block, given the square of its size.
#[inline(always)]
pub(super) fn filling<S: Simd>(simd: S, forward: &ForwardModel, start: usize, size_arcsec2: f32) -> f32x16<S> {
    f32x16::splat(simd, size_arcsec2) / (load(simd, &forward.beam_arcsec2, start) + size_arcsec2)
}

/// How many [`samples`] a channel needs for a feature whose standard deviation is so many channels.
#[inline(always)]
pub(super) fn sample_count(sigma_channels: f32) -> u32 {
    if sigma_channels > RESOLVED_CHANNELS {
        1
    } else {
        2 * (1.0 / (PAIR_SIGMAS * sigma_channels)).ceil().min(MOST_PAIRS) as u32
    }
}

/// Places across a channel, from its middle, whose plain mean is the channel's: pairs of Gauss-Legendre nodes.
#[inline(always)]
pub(super) fn samples(count: u32) -> impl Iterator<Item = f32> {
    const NODES: [f32; 2] = [0.211_324_87, 0.788_675_1];
    let pair_width = 2.0 / count as f32;
    (0..count)
        .map(move |at| if count == 1 { 0.0 } else { ((at / 2) as f32 + NODES[at as usize % 2]) * pair_width - 0.5 })
}
