//! The light that falls on the source from behind: the cosmic background, and the continuum.

use super::{ForwardModel, radiation};
use crate::physics::{CMB_K, K_PER_MHZ};
use crate::simd::{exp2, ln, load};
use crate::source::Continuum;
use fearless_simd::{f32x16, prelude::*};
use std::f32::consts::LOG2_E;

/// In one block of channels.
pub(super) struct Backlight<S: Simd> {
    pub total_k: f32x16<S>,
    /// Both are zero unless the model states the continuum.
    stated_k: f32x16<S>,
    ln_frequency: f32x16<S>,
}

impl<S: Simd> Backlight<S> {
    #[inline(always)]
    pub fn new(simd: S, forward: &ForwardModel, start: usize, stated: Option<&Continuum>) -> Self {
        let Some(&Continuum { level_k, index, at_mhz }) = stated else {
            let zero = f32x16::splat(simd, 0.0);
            return Self { total_k: load(simd, &forward.backlight_k, start), stated_k: zero, ln_frequency: zero };
        };
        let photon_k = load(simd, &forward.photon_k, start);
        let ln_frequency = ln(photon_k * (1.0 / (K_PER_MHZ * at_mhz)) as f32);
        let stated_k = exp2(ln_frequency * (index as f32 * LOG2_E)) * level_k as f32;
        Self { total_k: stated_k + radiation(photon_k, 1.0 / CMB_K as f32), stated_k, ln_frequency }
    }

    /// Against [`crate::source::Parameter::CONTINUUM`], from the slope against the backlight itself.
    #[inline(always)]
    pub fn slopes_k(&self, by_backlight: f32x16<S>) -> [f32x16<S>; 2] {
        [by_backlight * self.stated_k, by_backlight * self.stated_k * self.ln_frequency]
    }
}
