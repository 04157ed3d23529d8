//! Thermal and turbulent broadening.

use super::{Extent, Shape};
use crate::simd::exp2;
use fearless_simd::{f32x16, prelude::*};
use std::f32::consts::LN_2;

pub struct Gaussian;

impl Shape for Gaussian {
    #[inline(always)]
    fn at<S: Simd>(&self, u: f32x16<S>) -> [f32x16<S>; 2] {
        let height = exp2(-u * u);
        [height, height * u * (-2.0 * LN_2)]
    }

    #[inline(always)]
    fn extent(&self) -> Extent {
        Extent { area: 2.128_934, reach: 7.0, detail: 0.849_321_8 }
    }
}
