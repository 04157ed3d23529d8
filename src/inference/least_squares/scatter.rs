//! How far lines depart from the model, and how that is measured from the residuals of a fit.

use crate::cores;
use serde::{Deserialize, Serialize};

/// How far, in e-folds, one molecule's scatter is expected to be from that of the whole source.
const SPREAD: f64 = 0.6;
const BOUNDS: [f64; 2] = [0.005, 0.7];
/// The lines of real sources scatter in strength by more than this.
const LEAST_REAL: f64 = 0.05;
/// So many witnesses are worth lending to another core.
const PIECE_WITNESSES: usize = 16_384;

/// As shares of the model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scatter {
    /// Of a line as a whole.
    pub strength: f64,
    /// Of each of its channels, beyond that.
    pub shape: f64,
}

impl Scatter {
    /// From 0 for uniform gas to 1 for gas with the gradients of a real source.
    pub fn structure(&self) -> f64 {
        (self.strength / LEAST_REAL).min(1.0).powi(2)
    }
}

/// A residual in units of its expected size.
pub struct Witness {
    /// Of its variance, that is due to the scatter.
    pub share: f64,
    pub square: f64,
    /// What is left of its one degree of freedom after the fit.
    pub freedom: f64,
}

#[derive(Default)]
pub struct ResidualStats {
    pub of_lines: Vec<Witness>,
    pub of_channels: Vec<Witness>,
}

impl ResidualStats {
    pub fn joined(mut self, other: Self) -> Self {
        self.of_lines.extend(other.of_lines);
        self.of_channels.extend(other.of_channels);
        self
    }

    /// The scatter that makes the residuals likeliest, where they were scaled for `assumed` and `usual` is expected.
    pub fn likeliest(&self, assumed: Scatter, usual: Scatter) -> Scatter {
        Scatter {
            strength: likeliest(&self.of_lines, assumed.strength, usual.strength),
            shape: likeliest(&self.of_channels, assumed.shape, usual.shape),
        }
    }

    /// About how many lines tell it.
    pub fn lines(&self) -> f64 {
        self.of_lines.iter().map(|witness| witness.freedom * witness.share.powi(2)).sum()
    }
}

fn likeliest(witnesses: &[Witness], assumed: f64, usual: f64) -> f64 {
    let slope = |scatter: f64| {
        let growth = (scatter / assumed).powi(2);
        let of_witness = |witness: &Witness| {
            let variance = 1.0 + witness.share * (growth - 1.0);
            // One wild line counts as no more than four standard deviations.
            witness.share * growth / variance * (witness.freedom - (witness.square / variance).min(16.0))
        };
        let sum = cores::sum(witnesses.chunks(PIECE_WITNESSES), |some| some.iter().map(of_witness).sum::<f64>());
        sum + (scatter / usual).ln() / SPREAD.powi(2)
    };
    let [mut low, mut high] = BOUNDS;
    while high > 1.03 * low {
        let middle = (low * high).sqrt();
        if slope(middle) > 0.0 { high = middle } else { low = middle }
    }
    (low * high).sqrt()
}
