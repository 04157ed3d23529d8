//! The probability that a line's photon leaves the cloud.

use serde::{Deserialize, Serialize};

/// RADEX's three geometries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Geometry {
    /// A uniform sphere at rest
    #[default]
    Sphere,
    /// An expanding sphere with a large velocity gradient
    Lvg,
    /// A plane-parallel slab, as in a shock
    Slab,
}

/// Where the two formulas of de Jong, Boland and Dalgarno (1980) meet: 2√π exp(1.17²). RADEX changes over at 14.
const LVG_THICK_TAU: f64 = 13.935_117_926;

impl Geometry {
    pub const ALL: [Self; 3] = [Self::Sphere, Self::Lvg, Self::Slab];

    pub fn name(self) -> &'static str {
        ["sphere", "lvg", "slab"][self as usize]
    }

    /// β and its slope against τ, the opacity at the line's centre through the whole cloud. β is over 1 for a maser.
    #[inline]
    pub fn escape(self, tau: f64) -> [f64; 2] {
        match self {
            // The closed form cancels badly near zero.
            Self::Sphere if tau.abs() < 0.03 => [
                1.0 + tau * (-3.0 / 8.0 + tau * (1.0 / 10.0 + tau * (-1.0 / 48.0 + tau / 280.0))),
                -3.0 / 8.0 + tau * (1.0 / 5.0 + tau * (-1.0 / 16.0 + tau / 70.0)),
            ],
            Self::Sphere => {
                let (passed, per_tau) = ((-tau).exp(), tau.recip());
                let beta = 3.0 * per_tau * (0.5 + ((tau + 1.0) * passed - 1.0) * per_tau * per_tau);
                [beta, 3.0 * per_tau * ((1.0 - passed) * per_tau - beta)]
            }
            Self::Lvg if tau > LVG_THICK_TAU => {
                let log = (tau / (2.0 * std::f64::consts::PI.sqrt())).ln();
                let beta = 1.0 / (tau * log.sqrt());
                [beta, -beta / tau * (1.0 + 0.5 / log)]
            }
            Self::Lvg => mean_transmission(1.17, tau),
            Self::Slab => mean_transmission(3.0, tau),
        }
    }
}

/// (1 - exp(-y))/y for y = `scale` τ, and its slope against τ.
#[inline]
pub(super) fn mean_transmission(scale: f64, tau: f64) -> [f64; 2] {
    let y = scale * tau;
    if y.abs() < 3e-3 {
        return [1.0 + y * (-0.5 + y * (1.0 / 6.0 - y / 24.0)), scale * (-0.5 + y * (1.0 / 3.0 - y / 8.0))];
    }
    let passed = (-y).exp();
    let mean = (1.0 - passed) / y;
    [mean, (passed - mean) / tau]
}
