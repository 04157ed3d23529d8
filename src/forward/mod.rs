//! From a source to a sparse spectrum, in four steps: excitation, profile, transfer and instrument.
//!
//! A [`ForwardModel`] holds all that does not depend on the parameters, and a [`Workspace`] evaluates layers on it.
//! `excitation`, or `non_lte`, gives each line its opacity and its source function, and [`crate::source::profile`] its shape. `zones`
//! traces rays, which `instrument` averages over the beam and the channels.
//!
//! Layers that are in no zone are the LTE model of the paper's section 2.2, and take a fast path: `opacity` turns each
//! into the share of the light that it absorbs in each channel, and the workspace adds them in brightness.

mod backlight;
mod excitation;
mod fine_grid;
mod instrument;
mod jacobian;
mod model;
mod non_lte;
mod opacity;
mod sampling;
mod sparse;
#[cfg(test)]
pub(crate) mod tests;
mod workspace;
mod zones;

pub use jacobian::{ParameterIndices, RATIO};
pub use model::{ForwardModel, Stretch, line_opacity};
pub use non_lte::thermal_likeness;
pub use sparse::{Patch, SparseSpectrum};
pub use workspace::{Behind, Workspace};
pub use zones::Medium;

use crate::source::{Component, Layer};
use fearless_simd::{f32x16, prelude::*};

/// J(T), from hν/k and 1/T.
#[inline(always)]
fn radiation<S: Simd>(photon_k: f32x16<S>, per_k: f32) -> f32x16<S> {
    let x = photon_k * per_k;
    if x.simd_lt(1.0).all_true() {
        // The series of x/(eˣ - 1) is good to 1e-6 here, and needs no exponential or division.
        let even = (x * x).mul_add(1.0 / 30_240.0, -1.0 / 720.0).mul_add(x * x, 1.0 / 12.0);
        return x.mul_add(even, -0.5).mul_add(photon_k, 1.0 / per_k);
    }
    photon_k / crate::simd::exp2_m1((x * std::f32::consts::LOG2_E).min(60.0))
}

#[inline(always)]
fn grow<T: Clone + Default>(buffer: &mut Vec<T>, len: usize) {
    if buffer.len() < len {
        buffer.resize(len, T::default());
    }
}
