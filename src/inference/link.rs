//! Priors that join variables.

use super::Quadratic;
use serde::{Deserialize, Serialize};

/// A normal prior on a weighted sum of variables, such as the logarithm of the ratio of two columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// Each variable, which is free, and its weight.
    pub terms: Vec<(usize, f64)>,
    pub mean: f64,
    pub sigma: f64,
    /// Whether any sum below the mean is as likely as the mean.
    pub is_ceiling: bool,
}

impl Link {
    /// How far the sum is above its mean.
    pub fn excess(&self, x: &[f64]) -> f64 {
        self.terms.iter().map(|&(at, weight)| weight * x[at]).sum::<f64>() - self.mean
    }

    /// In a map that has `count` more variables before its own.
    pub fn moved(&self, count: usize) -> Self {
        Self { terms: self.terms.iter().map(|&(at, weight)| (count + at, weight)).collect(), ..*self }
    }

    pub fn cost(&self, x: &[f64]) -> f64 {
        0.5 * self.excess(x).powi(2) * self.precision(x)
    }

    /// Adds the slopes and the curvature of its cost.
    pub fn add_to(&self, x: &[f64], around: &mut Quadratic) {
        let (excess, precision) = (self.excess(x), self.precision(x));
        for &(row, left) in &self.terms {
            around.slopes[row] += left * excess * precision;
            self.terms.iter().for_each(|&(column, right)| around.curvature[(row, column)] += left * right * precision);
        }
    }

    fn precision(&self, x: &[f64]) -> f64 {
        if self.is_ceiling && self.excess(x) < 0.0 { 0.0 } else { self.sigma.powi(-2) }
    }
}
