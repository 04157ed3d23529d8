//! How real gas departs from a uniform component, in ways that many lines share and so do not average out.
//!
//! A real source has a range of columns across the beam and of temperatures along each ray. Its thin lines still add up
//! to its column. Its thick lines show only its surface, and gas in front absorbs them. Each trend is a factor on the
//! lines' strengths, with a normal prior, and is marginalised.

use crate::source::Layer;

pub const TRENDS: usize = 6;

/// The columns are divided by this to find how thick each line is. It tells opacities apart up to about 50.
const THINNING: f64 = 16.0;
/// The step in ln T that finds how each line depends on the temperature.
const WARMING: f64 = 0.1;
/// The thicknesses at which the curve of growth may bend: opacities of about 1.5 and 7.
const BENDS: [f64; 2] = [0.45, 1.2];
/// What each unit of thickness adds to a line's scatter in strength and in shape.
const THICK_SCATTER: [f64; 2] = [0.15, 0.25];
/// The priors of the curve of growth's slopes, of absorption in front, and of the population diagram's curve and tilt.
/// The curve is that of temperatures which spread by 20 %.
const GROWTH_SIGMA: f64 = 0.3;
const ABSORPTION_SIGMA: f64 = 0.1;
const DIAGRAM_SIGMA: f64 = 0.02;

/// Where one line lies on the curve of growth and in the population diagram.
#[derive(Clone, Copy, Debug, Default)]
pub struct Character {
    /// The logarithm of the factor by which opacity weakens it.
    pub thickness: f64,
    /// The slope of the logarithm of its strength against ln T: about E_up/kT less that of a typical level.
    pub warmth: f64,
}

/// The layers made thinner, and made warmer.
pub fn probes(layers: &[Layer]) -> [Vec<Layer>; 2] {
    [(1.0 / THINNING, 1.0), (1.0, WARMING.exp())].map(|(thinning, warming)| {
        let mut layers = layers.to_vec();
        for gas in layers.iter_mut().map(|layer| &mut layer.component) {
            gas.column_cm2 *= thinning;
            gas.t_ex_k *= if gas.foreground { 1.0 } else { warming };
        }
        layers
    })
}

impl Character {
    /// From a line's flux in each of the [`probes`], as a share of its own.
    pub fn new([thinned, warmed]: [f64; 2]) -> Self {
        Self {
            thickness: (THINNING * thinned).clamp(1.0, THINNING).ln(),
            warmth: (warmed.max(1e-3).ln() / WARMING).clamp(-3.0, 12.0),
        }
    }

    /// What it adds in quadrature to the scatter of its strength, and to that of its shape.
    pub fn scatter(&self) -> [f64; 2] {
        THICK_SCATTER.map(|share| share * self.thickness)
    }

    /// The share by which one standard deviation of each trend changes it.
    pub fn trends(&self) -> [f64; TRENDS] {
        let Self { thickness, warmth } = *self;
        [
            GROWTH_SIGMA * thickness.min(BENDS[0]),
            GROWTH_SIGMA * (thickness.clamp(BENDS[0], BENDS[1]) - BENDS[0]),
            GROWTH_SIGMA * (thickness - BENDS[1]).max(0.0),
            // Cool gas in front absorbs the thick lines of low levels most.
            ABSORPTION_SIGMA * thickness.min(BENDS[1]) * warmth.min(3.0),
            // A range of temperatures curves the population diagram.
            DIAGRAM_SIGMA * warmth * (warmth - 1.0),
            // Errors of the partition function, and excitation that is not quite thermal, tilt it.
            DIAGRAM_SIGMA * warmth,
        ]
    }
}
