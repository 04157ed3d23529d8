//! An expanding shell: 1 + H u² for |u| < 1, as in GILDAS's SHELL method, with edges softened as turbulence softens them.

use super::{Extent, Shape};
use crate::source::Parameter;
use anyhow::{Result, ensure};
use fearless_simd::{f32x16, prelude::*};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The shape is smoothed with a parabola that reaches this far either way, in units of the shell's speed.
const SOFTNESS: f32 = 0.12;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shell {
    /// -1 is a parabola, 0 has a flat top, and more has two horns.
    pub horn: f64,
}

impl Shell {
    pub(super) fn new(horn: f64) -> Result<Self> {
        let [least, most] = Parameter::Horn.describe().plausible;
        ensure!((least..=most).contains(&horn), "a shell's horn is {horn}, but must be from {least} to {most}");
        Ok(Self { horn })
    }

    /// One over its peak.
    #[inline(always)]
    fn scale(&self) -> f32 {
        1.0 / (1.0 + (self.horn as f32).max(0.0) * (1.0 - SOFTNESS).powi(2))
    }
}

/// 1 and u² within the edges, both smoothed, and their slopes against |u|.
#[inline(always)]
fn terms<S: Simd>(u: f32x16<S>) -> [f32x16<S>; 4] {
    let a = u.abs().min(1.0 + SOFTNESS);
    let t = ((a - 1.0) * (1.0 / SOFTNESS)).max(-1.0).min(1.0);
    let (t2, inside) = (t * t, -t.mul_add(t, -1.0));
    // The first three moments of the part of the parabola that lies within the edge.
    let m0 = t2.mul_add(0.25, -0.75).mul_add(t, 0.5);
    let m1 = inside * inside * (0.1875 * SOFTNESS);
    let m2 = (t2.mul_add(0.15, -0.25) * t2).mul_add(t, 0.1) * (SOFTNESS * SOFTNESS);
    let edge = inside * (-0.75 / SOFTNESS);
    [m0, (a * m0 - m1 * 2.0).mul_add(a, m2), edge, (a * m0 - m1).mul_add(2.0, edge)]
}

impl Shape for Shell {
    #[inline(always)]
    fn at<S: Simd>(&self, u: f32x16<S>) -> [f32x16<S>; 2] {
        let ([flat, square, flat_slope, square_slope], horn) = (terms(u), self.horn as f32);
        let (height, slope) = (square.mul_add(horn, flat).max(0.0), square_slope.mul_add(horn, flat_slope));
        let scale =
            u.abs().simd_lt(1.0 + SOFTNESS).select(f32x16::splat(u.simd, self.scale()), f32x16::splat(u.simd, 0.0));
        [height * scale, u.simd_lt(0.0).select(-slope, slope) * scale]
    }

    #[inline(always)]
    fn extent(&self) -> Extent {
        Extent {
            area: 2.0 * (1.0 + self.horn as f32 / 3.0) * self.scale(),
            reach: 1.0 + SOFTNESS,
            detail: 0.35 * SOFTNESS,
        }
    }

    #[inline(always)]
    fn by_horn<S: Simd>(&self, u: f32x16<S>) -> f32x16<S> {
        let [flat, square, ..] = terms(u);
        (square * 3.0 - flat) * (self.scale() / (3.0 + self.horn as f32))
    }
}

impl fmt::Display for Shell {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.horn.fmt(out)
    }
}
