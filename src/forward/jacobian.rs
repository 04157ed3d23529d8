//! The slopes of a spectrum against the variables of a fit, kept only where they are not zero.

use super::Workspace;
use crate::simd::Lanes;
use crate::source::Parameter;
use fearless_simd::{f32x16, prelude::*};

/// The variable that sets each [`Parameter`] of a layer, or its logarithm, and then the one at [`RATIO`].
pub type ParameterIndices = [Option<u16>; Parameter::COUNT + 1];

/// The place of a second variable that adds to ln N.
pub const RATIO: usize = Parameter::COUNT;

#[derive(Default)]
pub(super) struct Jacobian {
    variables: usize,
    /// For each block of the band, where its part of `places` ends; 0 if it has none.
    ends: Vec<u32>,
    /// For each variable of each touched block, one more than its index in `rows`; 0 if it has none.
    places: Vec<u32>,
    rows: Vec<Lanes>,
}

impl Jacobian {
    pub fn reset(&mut self, blocks: usize, variables: usize) {
        self.variables = variables;
        self.ends.clear();
        self.ends.resize(blocks, 0);
        self.places.clear();
        self.rows.clear();
    }

    #[inline(always)]
    pub fn add<S: Simd, const N: usize>(&mut self, block: usize, indices: [Option<u16>; N], slopes_k: [f32x16<S>; N]) {
        if self.ends[block] == 0 {
            self.places.resize(self.places.len() + self.variables, 0);
            self.ends[block] = self.places.len() as u32;
        }
        let places = &mut self.places[self.ends[block] as usize - self.variables..];
        for (variable, slope_k) in indices.into_iter().zip(slopes_k) {
            let Some(variable) = variable else { continue };
            let place = &mut places[usize::from(variable)];
            if *place == 0 {
                self.rows.push(Lanes(slope_k.to_array()));
                *place = self.rows.len() as u32;
            } else {
                let row = &mut self.rows[*place as usize - 1];
                row.set(row.get(slope_k.simd) + slope_k);
            }
        }
    }

    /// A cloud in front dims all the slopes so far.
    #[inline(always)]
    pub fn dim<S: Simd>(&mut self, block: usize, transmission: f32x16<S>) {
        let end = self.ends[block] as usize;
        for &place in &self.places[end.saturating_sub(self.variables)..end] {
            if place != 0 {
                let row = &mut self.rows[place as usize - 1];
                row.set(row.get(transmission.simd) * transmission);
            }
        }
    }
}

impl Workspace {
    /// After [`Workspace::evaluate_with_slopes`]: the variables that change a block, ascending, each with its slopes in K.
    #[inline(always)]
    pub fn slopes_k(&self, block: usize) -> impl Iterator<Item = (usize, &Lanes)> {
        let Jacobian { variables, ends, places, rows } = &self.jacobian;
        let end = ends[block] as usize;
        let places = places[end.saturating_sub(*variables)..end].iter().enumerate();
        places.filter(|(_, place)| **place != 0).map(|(variable, &place)| (variable, &rows[place as usize - 1]))
    }
}
