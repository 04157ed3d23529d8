//! The last fit of a molecule, and the upper limit on one that is not seen.
//!
//! Both are least squares under the covariance of `errors`. Its weights are held still during a descent, and so cannot
//! pull the model down as those of a likelihood would.

mod errors;
pub mod limit;
mod problem;
mod residual;
mod scatter;

pub use residual::Residual;
pub use scatter::Scatter;

use super::{Objective, ParameterMap};
use crate::forward::ForwardModel;
use crate::inference::{FixedModel, Likelihood, Quadratic};
use crate::source::Layer;
use nalgebra::{DMatrix, DVector};
use problem::Problem;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ops::Range;

/// The fit may lose this much of its robust gain, plus this share of it.
const MOST_LOSS: (f64, f64) = (1.5, 0.04);

/// A size is probed this far above its best value if its standard deviation, in e-folds, is in this range. A smaller one
/// is well within the parabola, and a larger one is mostly the prior's.
const PROBE_SIGMAS: f64 = 3.0;
const PROBED: Range<f64> = 0.05..0.5;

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
    pub scatter: Scatter,
    /// About how many lines were bright enough to measure the scatter.
    pub witnesses: f64,
}

impl Fit {
    /// With few lines and a profile that the model lacks, least squares can give up a line's height to fit its shape,
    /// as errors in strength are cheap. The robust cost sees that, and the start is then kept.
    pub fn guarded(&self, forward: &ForwardModel, fixed: &FixedModel, is_last: bool) -> Fitted {
        let likelihood = Likelihood { scatter: Likelihood::ASYMMETRIC.scatter, ..Likelihood::EVEN };
        let fitted = self.run(forward, fixed);
        let [before, after] = [&self.parameters.start(), &fitted.x]
            .map(|x| Objective { forward, fixed, likelihood, shift: 0 }.gain(&self.parameters.layers_at(x)));
        if after < before - MOST_LOSS.0 - MOST_LOSS.1 * before.abs() {
            self.assess(forward, fixed)
        } else if is_last {
            self.probed(forward, fixed, fitted)
        } else {
            fitted
        }
    }

    fn run(&self, forward: &ForwardModel, fixed: &FixedModel) -> Fitted {
        let (start, bounds) = (self.parameters.start(), self.parameters.bounds());
        let problem = Problem::new(forward, fixed, &self.parameters, &start, self.scatter, self.usual);
        let (x, around) = problem.descend(start, &bounds);
        let (scatter, witnesses) = problem.likeliest_scatter(&x, &self.covariance(&around));
        let (x, around) = Problem::new(forward, fixed, &self.parameters, &x, scatter, self.usual).descend(x, &bounds);
        Fitted { x, covariance: self.covariance(&around).as_slice().into(), scatter, witnesses }
    }

    /// The covariance and the scatter at the parameter map's start, which is taken to be the best fit.
    pub fn assess(&self, forward: &ForwardModel, fixed: &FixedModel) -> Fitted {
        let x = self.parameters.start();
        let under = |scatter: Scatter| Problem::new(forward, fixed, &self.parameters, &x, scatter, self.usual);
        let problem = under(self.scatter);
        let (scatter, witnesses) = problem.likeliest_scatter(&x, &self.covariance(&problem.around(&x)));
        let covariance = self.covariance(&under(scatter).around(&x)).as_slice().into();
        Fitted { x, covariance, scatter, witnesses }
    }

    /// Widens the covariance where a larger source fits better than the curvature says.
    ///
    /// Only opacity tells size from column, and it fades as the size grows. So the cost can level off on that side.
    fn probed(&self, forward: &ForwardModel, fixed: &FixedModel, mut fitted: Fitted) -> Fitted {
        let count = fitted.x.len();
        let mut covariance = DMatrix::from_vec(count, count, fitted.covariance);
        let sizes: BTreeSet<usize> =
            self.parameters.parts.iter().flat_map(|part| &part.components).map(|(values, _)| values[0]).collect();
        let mut centre = None;
        for size in sizes {
            let sigma = covariance[(size, size)].sqrt();
            let ln_size = (fitted.x[size] + PROBE_SIGMAS * sigma).min(self.parameters.variables[size].bounds[1]);
            let sigmas = (ln_size - fitted.x[size]) / sigma;
            if !(PROBED.contains(&sigma) && sigmas > 1.0) {
                continue;
            }
            let (problem, least) = centre.get_or_insert_with(|| {
                let problem = Problem::new(forward, fixed, &self.parameters, &fitted.x, fitted.scatter, self.usual);
                let least = problem.descend(fitted.x.clone(), &self.parameters.bounds()).1.cost;
                (problem, least)
            });
            let mut bounds = self.parameters.bounds();
            bounds[size] = [ln_size, ln_size + 1e-6];
            // Along the valley, as far as the covariance knows it.
            let along = |(at, &[low, high]): (usize, &[f64; 2])| {
                (fitted.x[at] + sigmas * covariance[(at, size)] / sigma).clamp(low, high)
            };
            let start = bounds.iter().enumerate().map(along).collect();
            let (x, around) = problem.descend(start, &bounds);
            let chi_square = (2.0 * (around.cost - *least)).max(1.0);
            let step = DVector::from_fn(count, |at, _| x[at] - fitted.x[at]);
            covariance += (chi_square.recip() - sigmas.powi(-2)).max(0.0) * &step * step.transpose();
        }
        fitted.covariance = covariance.as_slice().into();
        fitted
    }

    fn covariance(&self, around: &Quadratic) -> DMatrix<f64> {
        let variables = &self.parameters.variables;
        let fixed = || (0..variables.len()).filter(|&at| !variables[at].is_free());
        let mut curvature = around.curvature.clone();
        fixed().for_each(|at| curvature[(at, at)] = 1.0);
        // Sums in f32 can leave a direction that the data does not fix with a curvature below even the priors'.
        let least = variables
            .iter()
            .filter_map(|variable| variable.prior)
            .fold(1.0, |least, [_, sigma]| sigma.powi(-2).min(least));
        let mut eigen = curvature.symmetric_eigen();
        eigen.eigenvalues.apply(|value| *value = 1.0 / value.max(least));
        let mut covariance = eigen.recompose();
        fixed().for_each(|at| covariance[(at, at)] = 0.0);
        covariance
    }
}
