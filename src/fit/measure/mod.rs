//! The last fit of a molecule, and the upper limit on one that is not seen.
//!
//! Both are least squares under the covariance of `errors`. Its weights are held still during a descent, and so cannot
//! pull the model down as those of a likelihood would.

mod errors;
pub(super) mod limit;
mod problem;
mod residual;
mod scatter;
mod seek;

pub use residual::Residual;
pub use scatter::Scatter;

use super::{Objective, Recipe, Scene};
use crate::loss::{Likelihood, Rest};
use crate::model::{Layer, Stage};
use crate::optimize::Quadratic;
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

/// The scene's background is the whole model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Job {
    /// The intervals of a fit that `is_last` will be published, so more care is taken over them.
    Fit { fit: Fit, is_last: bool },
    /// `layers` is what the recipe stands for in the background.
    Seek { recipe: Recipe, layers: Vec<Layer>, seed: u64 },
    /// At the parameters of this layer, whose column is a first guess.
    Limit(Layer, Scatter),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Outcome {
    Fit(Fitted),
    Seek(Vec<f64>),
    /// None if no column would show.
    Limit(Option<f64>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fit {
    /// Every free variable has a prior.
    pub recipe: Recipe,
    /// What the recipe stands for in the background.
    pub layers: Vec<Layer>,
    /// That of the recipe's own lines, as far as it is known.
    pub scatter: Scatter,
    /// That of the whole source, which the recipe's own is expected to be near.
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

impl Job {
    pub fn step(&mut self, scene: &Scene) -> Option<Outcome> {
        Some(match self {
            Self::Fit { fit, is_last } => {
                let rest = scene.rest().without(&scene.stage, &fit.layers);
                Outcome::Fit(fit.guarded(&scene.stage, &rest, *is_last))
            }
            Self::Seek { recipe, layers, seed } => {
                Outcome::Seek(seek::best(&scene.stage, &scene.rest().without(&scene.stage, layers), recipe, *seed))
            }
            Self::Limit(layer, scatter) => {
                Outcome::Limit(limit::column_cm2(&scene.stage, scene.rest(), *layer, *scatter))
            }
        })
    }

    pub fn weight(&self, stage: &Stage) -> u64 {
        let effort = match self {
            Self::Fit { fit: Fit { recipe, .. }, .. } | Self::Seek { recipe, .. } => stage.effort(recipe.entries()),
            Self::Limit(layer, _) => stage.effort([layer.entry]),
        };
        effort as u64
    }
}

impl Fit {
    /// With few lines and a profile that the model lacks, least squares can give up a line's height to fit its shape,
    /// as errors in strength are cheap. The robust cost sees that, and the start is then kept.
    fn guarded(&self, stage: &Stage, rest: &Rest, is_last: bool) -> Fitted {
        let likelihood = Likelihood { scatter: Likelihood::LOPSIDED.scatter, ..Likelihood::EVEN };
        let fitted = self.run(stage, rest);
        let [before, after] = [&self.recipe.start(), &fitted.x]
            .map(|x| Objective { stage, rest, likelihood, shift: 0 }.gain(&self.recipe.layers_at(x)));
        if after < before - MOST_LOSS.0 - MOST_LOSS.1 * before.abs() {
            self.assess(stage, rest)
        } else if is_last {
            self.probed(stage, rest, fitted)
        } else {
            fitted
        }
    }

    fn run(&self, stage: &Stage, rest: &Rest) -> Fitted {
        let (start, bounds) = (self.recipe.start(), self.recipe.bounds());
        let problem = Problem::new(stage, rest, &self.recipe, &start, self.scatter, self.usual);
        let (x, around) = problem.descend(start, &bounds);
        let (scatter, witnesses) = problem.likeliest_scatter(&x, &self.covariance(&around));
        let (x, around) = Problem::new(stage, rest, &self.recipe, &x, scatter, self.usual).descend(x, &bounds);
        Fitted { x, covariance: self.covariance(&around).as_slice().into(), scatter, witnesses }
    }

    /// The covariance and the scatter at the recipe's start, which is taken to be the best fit.
    pub(super) fn assess(&self, stage: &Stage, rest: &Rest) -> Fitted {
        let x = self.recipe.start();
        let under = |scatter: Scatter| Problem::new(stage, rest, &self.recipe, &x, scatter, self.usual);
        let problem = under(self.scatter);
        let (scatter, witnesses) = problem.likeliest_scatter(&x, &self.covariance(&problem.around(&x)));
        let covariance = self.covariance(&under(scatter).around(&x)).as_slice().into();
        Fitted { x, covariance, scatter, witnesses }
    }

    /// Widens the covariance where a larger source fits better than the curvature says.
    ///
    /// Only opacity tells size from column, and it fades as the size grows. So the cost can level off on that side.
    fn probed(&self, stage: &Stage, rest: &Rest, mut fitted: Fitted) -> Fitted {
        let count = fitted.x.len();
        let mut covariance = DMatrix::from_vec(count, count, fitted.covariance);
        let sizes: BTreeSet<usize> =
            self.recipe.parts.iter().flat_map(|part| &part.components).map(|(values, _)| values[0]).collect();
        let mut centre = None;
        for size in sizes {
            let sigma = covariance[(size, size)].sqrt();
            let ln_size = (fitted.x[size] + PROBE_SIGMAS * sigma).min(self.recipe.variables[size].bounds[1]);
            let sigmas = (ln_size - fitted.x[size]) / sigma;
            if !(PROBED.contains(&sigma) && sigmas > 1.0) {
                continue;
            }
            let (problem, least) = centre.get_or_insert_with(|| {
                let problem = Problem::new(stage, rest, &self.recipe, &fitted.x, fitted.scatter, self.usual);
                let least = problem.descend(fitted.x.clone(), &self.recipe.bounds()).1.cost;
                (problem, least)
            });
            let mut bounds = self.recipe.bounds();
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
        let variables = &self.recipe.variables;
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
