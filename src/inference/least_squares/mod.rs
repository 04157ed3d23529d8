//! The last fit of a molecule, and the upper limit on one that is not seen.
//!
//! Both are least squares under the covariance of `errors`. Its weights are held still during a descent, and so cannot
//! pull the model down as those of a likelihood would.

mod errors;
pub mod limit;
mod problem;
mod residual;
mod scatter;
#[cfg(test)]
mod tests;
mod trends;

pub use problem::Problem;
pub use residual::Residual;
pub use scatter::Scatter;

use super::ParameterMap;
use crate::forward::ForwardModel;
use crate::inference::FixedModel;
use crate::source::Layer;
use nalgebra::DVector;
use serde::{Deserialize, Serialize};

/// The weights are set again after a descent that moved the model by more than this in chi-square.
const SETTLED: f64 = 4.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fit {
    /// Every free variable has a prior.
    pub parameters: ParameterMap,
    /// What the parameter map stands for in the background.
    pub layers: Vec<Layer>,
    /// That of the parameter map's own lines, as far as it is known.
    pub scatter: Scatter,
    /// That of the whole source, which the parameter map's own is expected to be near.
    pub usual: Scatter,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fitted {
    pub x: Vec<f64>,
    /// Of all the variables, row by row. It is zero for those that are fixed.
    pub covariance: Vec<f64>,
    /// For each window, for each variable: its slope against the logarithm of the window's gain.
    pub by_gain: Vec<f64>,
    pub scatter: Scatter,
    /// About how many lines were bright enough to measure the scatter.
    pub witnesses: f64,
    /// The logarithm of the factor by which opacity weakens the thinnest lines that are seen.
    pub least_thickness: Option<f64>,
    /// The slope of the logarithm of their strength against ln T, for the lines of the lowest levels that are seen.
    pub least_warmth: Option<f64>,
}

impl Fitted {
    pub fn covariance(&self, a: usize, b: usize) -> f64 {
        self.covariance[a * self.x.len() + b]
    }

    /// Of a weighted sum of the variables.
    pub fn variance(&self, terms: &[(usize, f64)]) -> f64 {
        terms.iter().flat_map(|a| terms.iter().map(|b| a.1 * b.1 * self.covariance(a.0, b.0))).sum()
    }
}

impl Fit {
    /// Iteratively reweighted: the weights and the scatter follow the model between descents, of which there are at most
    /// `most_descents`. With none, the start is taken to be the best fit.
    pub fn run(&self, forward: &ForwardModel, fixed: &FixedModel, most_descents: usize) -> Fitted {
        let (mut x, mut scatter, mut descents) = (self.parameters.start(), self.scatter, 0);
        loop {
            let problem = Problem::new(forward, fixed, &self.parameters, &x, scatter, self.usual);
            let mut moved = 0.0;
            if descents < most_descents {
                let (best, around) = problem.descend(x.clone(), &self.parameters.bounds());
                let step = DVector::from_fn(x.len(), |at, _| best[at] - x[at]);
                (x, moved) = (best, step.dot(&(around.curvature * &step)));
                descents += 1;
            }
            let appraisal = problem.appraise(&x);
            let (likeliest, witnesses) = problem.likeliest_scatter(&x, &appraisal);
            let is_settled = moved < SETTLED && (likeliest.strength / scatter.strength).ln().abs() < 0.2;
            scatter = likeliest;
            if is_settled || descents >= most_descents {
                let [covariance, by_gain] = [appraisal.covariance, appraisal.by_gain].map(|all| all.as_slice().into());
                let least_thickness = problem.least_seen(|line| line.thickness);
                let least_warmth = problem.least_seen(|line| line.warmth);
                return Fitted { x, covariance, by_gain, scatter, witnesses, least_thickness, least_warmth };
            }
        }
    }
}
