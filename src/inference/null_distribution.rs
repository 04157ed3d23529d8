//! How often chance puts a feature of some strength at a given frequency, in this very spectrum.

use crate::cores;
use crate::survey::band::Band;
use crate::survey::noise::low_spread;
use serde::{Deserialize, Serialize};

const LEVELS: usize = 1024;
/// The levels are evenly spaced in a compressed significance, up to about 10,000 σ either way.
const LEVELS_PER_UNIT: f32 = 50.0;
/// The share of a real carrier's lines that are allowed to look like chance.
const ASTRAY: f64 = 0.1;
/// The model has a line where it reaches this significance.
const LINE_SIGMAS: f32 = 3.0;
/// The share whose strength the model has quite wrong.
const MISJUDGED: f64 = 0.15;
/// Where the others are seen, and how often: roughly as predicted, blended with something, or closely as predicted.
/// Each end of a range is a share of the prediction plus so many σ.
const RANGES: [(f64, [[f32; 2]; 2]); 3] =
    [(0.25, [[0.5, -1.0], [1e6, 0.0]]), (0.35, [[0.75, -0.5], [1e6, 0.0]]), (0.4, [[0.8, 0.0], [1.4, 1.5]])];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NullDistribution {
    /// The share of the band that is at or above each level.
    above: Vec<f32>,
    /// The least share that can be told from none: half a line width.
    resolution: f64,
    /// The true scatter of the significances, which is over 1 where channels are correlated.
    pub scatter: f32,
}

impl NullDistribution {
    /// From the significance of a line at each channel, which is NaN where it is blank.
    pub fn new(band: &Band, fwhm_kms: f64, significances: &[f32]) -> Self {
        let mut sample: Vec<f32> = significances.iter().step_by(significances.len() / 20_000 + 1).copied().collect();
        let (above, spread) = cores::join(|| shares_above(significances), || low_spread(&mut sample));
        let widths: f64 = band.segments.iter().map(|s| s.len as f64 / (fwhm_kms / s.step_kms()).max(1.0)).sum();
        Self { above, resolution: 0.5 / widths.max(1.0), scatter: spread.map_or(1.0, |s| s.clamp(1.0, 2.0)) }
    }

    /// Counts a share of the lines that the model has explained as chance too, since they may have been explained wrongly.
    pub fn allow_for(&mut self, explained: &[f32], share: f32) {
        let (theirs, first) = (shares_above(explained), level(LINE_SIGMAS) as usize);
        for (at, above) in self.above.iter_mut().enumerate() {
            *above += share * theirs[at.max(first)];
        }
    }

    /// How much likelier a significance is where a line of unknown strength is due than anywhere else.
    ///
    /// Its mean over the band is 1. So the product over a molecule's lines is a Bayes factor that chance takes over B
    /// no more than once in B times.
    pub fn factor(&self, significance: f32) -> f64 {
        ASTRAY + (1.0 - ASTRAY) / ((self.above(significance) + self.resolution) * self.resolution.recip().ln_1p())
    }

    /// The same for a line of known strength. Both significances are in units of `scatter`, and negative in absorption.
    pub fn factor_expecting(&self, expected: f32, observed: f32) -> f64 {
        let sign = expected.signum();
        let in_range = |&(probability, [low, high]): &(f64, [[f32; 2]; 2])| {
            let [low, high] = [low, high].map(|[share, sigmas]| share * expected.abs() + sigmas);
            let [from, to] = [low, high].map(|end| self.above(sign * end * self.scatter));
            (low..high).contains(&(sign * observed)).then(|| probability / ((from - to).abs() + self.resolution))
        };
        let unknown = if sign > 0.0 { self.factor(observed * self.scatter) } else { 1.0 };
        let known = ASTRAY + (1.0 - ASTRAY) * RANGES.iter().filter_map(in_range).sum::<f64>();
        MISJUDGED * unknown + (1.0 - MISJUDGED) * known
    }

    fn above(&self, significance: f32) -> f64 {
        let level = level(significance);
        let [low, high] = [0, 1].map(|step| self.above[level as usize + step]);
        f64::from(low + level.fract() * (high - low))
    }
}

fn shares_above(significances: &[f32]) -> Vec<f32> {
    let (mut above, mut counts) = (vec![0.0; LEVELS + 1], vec![0u32; LEVELS]);
    significances.iter().filter(|z| !z.is_nan()).for_each(|&z| counts[level(z) as usize] += 1);
    let total = counts.iter().sum::<u32>().max(1) as f32;
    for level in (0..LEVELS).rev() {
        above[level] = above[level + 1] + counts[level] as f32 / total;
    }
    above
}

fn level(significance: f32) -> f32 {
    // Near ln(1 + |z|), and quicker.
    let squeezed =
        ((1.0 + significance.abs()).to_bits() - 1f32.to_bits()) as f32 / 8_388_608.0 * std::f32::consts::LN_2;
    (0.5 * LEVELS as f32 + LEVELS_PER_UNIT * squeezed.copysign(significance)).clamp(0.0, (LEVELS - 1) as f32)
}
