//! A recipe's cost under a likelihood, and the ways to minimise it.

use super::Recipe;
use crate::cores;
use crate::loss::{Likelihood, Rest};
use crate::model::{Canvas, Layer, Stage};
use crate::optimize::{Descent, Quadratic, Swarm};

/// The data and all that is held still while something is fitted.
#[derive(Clone, Copy)]
pub struct Objective<'a> {
    pub stage: &'a Stage,
    /// It must not hold the layers that are being fitted.
    pub rest: &'a Rest,
    pub likelihood: Likelihood,
    /// 0 but for a decoy.
    pub shift: usize,
}

impl Objective<'_> {
    /// How far the layers lower the cost.
    pub fn gain(&self, layers: &[Layer]) -> f64 {
        let gain = |canvas: &Canvas| -self.likelihood.cost(self.rest, self.shift, canvas);
        Canvas::by_stretch(self.stage, self.rest.behind(self.shift), layers, gain).iter().sum()
    }

    /// With the priors. No layers at all would cost zero.
    pub fn cost(&self, recipe: &Recipe, x: &[f64]) -> f64 {
        recipe.prior_cost(x) - self.gain(&recipe.layers_at(x))
    }

    /// The nearest minimum, and the cost around it, priors included. A fixed variable has no slope or curvature.
    pub fn descend(&self, recipe: &Recipe, start: Vec<f64>, descent: Descent) -> (Vec<f64>, Quadratic) {
        let (wiring, mut layers) = (recipe.wiring(), Vec::new());
        descent.minimise(start, &recipe.bounds(), &recipe.strides(), |x| {
            recipe.layers(x, &mut layers);
            let around_in = |canvas: &mut Canvas| {
                canvas.paint_slopes(self.stage, self.rest.behind(self.shift), &layers, &wiring, x.len());
                self.likelihood.quadratic(self.rest, self.shift, canvas, x.len())
            };
            let stretches = self.stage.stretches(&layers, true);
            let mut around =
                Quadratic::sum(cores::map(stretches, |stretch| Canvas::within(self.stage, stretch, around_in)));
            recipe.add_priors(x, &mut around);
            around
        })
    }

    /// Runs a swarm to its end, and gives its best position.
    pub fn explore(&self, recipe: &Recipe, mut swarm: Swarm) -> Vec<f64> {
        let batch = self.stage.batch(recipe.entries());
        while !swarm.is_done() {
            swarm.step(|positions, costs| {
                let positions: Vec<&[f64]> = positions.chunks(recipe.variables.len()).collect();
                costs.copy_from_slice(&cores::map_batched(&positions, batch, |x| self.cost(recipe, x)));
            });
        }
        swarm.best().0.to_vec()
    }
}
