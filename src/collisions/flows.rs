//! The steady state of linear flows among levels, by the state reduction of Grassmann, Taksar and Heyman (1985).
//!
//! This is Gaussian elimination from the highest level down, in which each pivot is the sum of the rates out of its
//! level. Nothing is subtracted, so a population of 1e-50 is as exact as one of 1, and no rows need swapping.

use super::Level;
use crate::simd::{LEVEL, dispatch};
use bytemuck::{Pod, Zeroable};
use fearless_simd::{f64x8, prelude::*};

const WIDTH: usize = 8;

/// One vector in memory, within one cache line.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Octet([f64; WIDTH]);

/// The rate from each level to each other, per second.
#[derive(Clone)]
pub(super) struct Flows {
    /// In each row.
    octets: usize,
    /// A row for each level that molecules leave, and last the row of [`Self::feed`].
    rows: Vec<Octet>,
}

impl Flows {
    pub fn new(levels: usize) -> Self {
        let octets = levels.div_ceil(WIDTH);
        Self { octets, rows: vec![Octet::zeroed(); octets * (levels + 1)] }
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.rows.copy_from_slice(&other.rows);
    }

    #[inline(always)]
    pub fn rate(&mut self, from: usize, to: usize) -> &mut f64 {
        &mut bytemuck::cast_slice_mut(&mut self.rows)[from * self.octets * WIDTH + to]
    }

    /// Adds a flow that does not depend on the populations.
    #[inline(always)]
    pub fn feed(&mut self, from: usize, to: usize, flow: f64) {
        let last = self.rows.len() - self.octets;
        let feeds: &mut [f64] = bytemuck::cast_slice_mut(&mut self.rows[last..]);
        feeds[from] -= flow;
        feeds[to] += flow;
    }

    /// The populations, which in each group of joined levels sum to `totals` at its ground. It spoils the rates.
    pub fn settle(&mut self, levels: &[Level], totals: &[f64]) -> Vec<f64> {
        // With the feeds and nothing in the grounds; and with no feeds and 1 in each ground.
        let [mut fed, unfed] = dispatch!(*LEVEL, simd => {
            let lifetimes_s = self.reduce(simd, levels);
            self.expand(simd, levels, &lifetimes_s)
        });
        let mut sums = vec![[0.0; 2]; levels.len()];
        for ((level, fed), unfed) in levels.iter().zip(&fed).zip(&unfed) {
            sums[level.ground] = [sums[level.ground][0] + fed, sums[level.ground][1] + unfed];
        }
        for ((&Level { ground, .. }, fed), unfed) in levels.iter().zip(&mut fed).zip(unfed) {
            *fed += unfed * (totals[ground] - sums[ground][0]) / sums[ground][1];
        }
        fed
    }

    /// Takes out each level in turn, and sends what flowed into it on to where it would have gone. Gives each level's lifetime.
    #[inline(always)]
    fn reduce<S: Simd>(&mut self, simd: S, levels: &[Level]) -> Vec<f64> {
        let mut lifetimes_s = vec![0.0; levels.len()];
        let (rows, feeds) = self.rows.split_at_mut(levels.len() * self.octets);
        let lanes = f64x8::load_array(simd, [0., 1., 2., 3., 4., 5., 6., 7.]);
        for top in (0..levels.len()).rev().filter(|&top| levels[top].ground != top) {
            let (below, exits) = rows.split_at_mut(top * self.octets);
            let exits = &mut exits[..top.div_ceil(WIDTH)];
            // The last octet also holds rates upward, which are needed later and must not be passed on.
            let last = exits.len() - 1;
            let kept = exits[last];
            let is_downward = lanes.simd_lt((top - last * WIDTH) as f64);
            is_downward.select(kept.get(simd), f64x8::splat(simd, 0.0)).store_array(&mut exits[last].0);
            let mut sum = f64x8::splat(simd, 0.0);
            for exit in exits.iter() {
                sum += exit.get(simd);
            }
            let [a, b, c, d, e, f, g, h] = sum.to_array();
            lifetimes_s[top] = 1.0 / (((a + b) + (c + d)) + ((e + f) + (g + h)));
            for row in below.chunks_exact_mut(self.octets) {
                pass_on(simd, row, row[top / WIDTH].0[top % WIDTH] * lifetimes_s[top], exits);
            }
            pass_on(simd, feeds, feeds[top / WIDTH].0[top % WIDTH] * lifetimes_s[top], exits);
            exits[last] = kept;
        }
        lifetimes_s
    }

    /// From the lowest level up, each population is what flows in from below times the level's lifetime.
    #[inline(always)]
    fn expand<S: Simd>(&self, simd: S, levels: &[Level], lifetimes_s: &[f64]) -> [Vec<f64>; 2] {
        let (rows, feeds) = self.rows.split_at(levels.len() * self.octets);
        let mut inflows = [feeds.to_vec(), vec![Octet::zeroed(); self.octets]];
        let mut populations = [vec![0.0; levels.len()], vec![0.0; levels.len()]];
        for (at, row) in rows.chunks_exact(self.octets).enumerate() {
            for (kind, inflows) in inflows.iter_mut().enumerate() {
                let inflow = inflows[at / WIDTH].0[at % WIDTH];
                populations[kind][at] = if levels[at].ground == at { kind as f64 } else { inflow * lifetimes_s[at] };
                pass_on(simd, &mut inflows[at / WIDTH..], populations[kind][at], &row[at / WIDTH..]);
            }
        }
        populations
    }
}

impl Octet {
    #[inline(always)]
    fn get<S: Simd>(&self, simd: S) -> f64x8<S> {
        f64x8::load_array_ref(simd, &self.0)
    }
}

#[inline(always)]
fn pass_on<S: Simd>(simd: S, row: &mut [Octet], share: f64, exits: &[Octet]) {
    let share = f64x8::splat(simd, share);
    for (rate, exit) in row.iter_mut().zip(exits) {
        exit.get(simd).mul_add(share, rate.get(simd)).store_array(&mut rate.0);
    }
}
