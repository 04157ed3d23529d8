//! An expanding shell: 1 + H u² for |u| < 1, as in GILDAS's SHELL method, with edges softened as turbulence softens them.

use super::{Extent, Shape};
use anyhow::{Result, ensure};
use fearless_simd::{f32x16, prelude::*};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The shape is smoothed with a parabola that reaches this far either way, in units of the shell's speed.
const SOFTNESS: f32 = 0.12;
const MOST_HORN: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shell {
    horn: f32,
    /// One over its peak.
    scale: f32,
}

impl Shell {
    pub(super) fn new(horn: f64) -> Result<Self> {
        ensure!((-1.0..=MOST_HORN).contains(&horn), "a shell's horn is {horn}, but must be from -1 to {MOST_HORN}");
        let horn = horn as f32;
        Ok(Self { horn, scale: 1.0 / (1.0 + horn.max(0.0) * (1.0 - SOFTNESS).powi(2)) })
    }

    /// -1 is a parabola, 0 has a flat top, and more has two horns.
    pub fn horn(&self) -> f64 {
        f64::from(self.horn)
    }
}

impl Shape for Shell {
    #[inline(always)]
    fn at<S: Simd>(&self, u: f32x16<S>) -> [f32x16<S>; 2] {
        let (a, one) = (u.abs(), f32x16::splat(u.simd, 1.0));
        let t = ((a - 1.0) * (1.0 / SOFTNESS)).max(-1.0).min(1.0);
        let (t2, inside) = (t * t, one - t * t);
        // The first three moments of the part of the parabola that lies within the edge.
        let m0 = t2.mul_add(0.25, -0.75).mul_add(t, 0.5);
        let m1 = inside * inside * (0.1875 * SOFTNESS);
        let m2 = (t2.mul_add(0.15, -0.25) * t2).mul_add(t, 0.1) * (SOFTNESS * SOFTNESS);
        let height = ((a * m0 - m1 * 2.0) * a + m2).mul_add(self.horn, m0).max(0.0);
        let slope = (a * m0 - m1) * (2.0 * self.horn) - inside * (0.75 * (1.0 + self.horn) / SOFTNESS);
        [
            a.simd_lt(1.0 + SOFTNESS).select(height * self.scale, one - one),
            u.simd_lt(0.0).select(-slope, slope) * self.scale,
        ]
    }

    #[inline(always)]
    fn extent(&self) -> Extent {
        Extent { area: 2.0 * (1.0 + self.horn / 3.0) * self.scale, reach: 1.0 + SOFTNESS, detail: 0.35 * SOFTNESS }
    }
}

impl fmt::Display for Shell {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.horn.fmt(out)
    }
}
