//! A parameter map's cost under a likelihood, and the ways to minimise it.

use super::ParameterMap;
use crate::cores;
use crate::forward::{ForwardModel, Workspace};
use crate::inference::{Descent, FixedModel, Likelihood, Quadratic, Swarm};
use crate::source::Layer;

/// The data and all that is held still while something is fitted.
#[derive(Clone, Copy)]
pub struct Objective<'a> {
    pub forward: &'a ForwardModel,
    /// It must not hold the layers that are being fitted.
    pub fixed: &'a FixedModel,
    pub likelihood: Likelihood,
}

impl Objective<'_> {
    /// How far the layers lower the cost.
    pub fn gain(&self, layers: &[Layer]) -> f64 {
        let gain = |workspace: &Workspace| -self.likelihood.cost(self.fixed, workspace);
        Workspace::by_stretch(self.forward, self.fixed.behind(), layers, gain).iter().sum()
    }

    /// With the priors. No layers at all would cost zero.
    pub fn cost(&self, parameters: &ParameterMap, x: &[f64]) -> f64 {
        parameters.prior_cost(x) - self.gain(&parameters.layers_at(x))
    }

    /// The nearest minimum, and the cost around it, priors included. A fixed variable has no slope or curvature.
    pub fn descend(&self, parameters: &ParameterMap, start: Vec<f64>, descent: Descent) -> (Vec<f64>, Quadratic) {
        let (indices, mut layers) = (parameters.indices(), Vec::new());
        descent.minimise(start, &parameters.bounds(), &parameters.strides(), |x| {
            parameters.layers(x, &mut layers);
            let around_in = |workspace: &mut Workspace| {
                workspace.evaluate_with_slopes(self.forward, self.fixed.behind(), &layers, &indices, x.len());
                self.likelihood.quadratic(self.fixed, workspace, x.len())
            };
            let stretches = self.forward.stretches(&layers, true);
            let mut around =
                Quadratic::sum(cores::map(stretches, |stretch| Workspace::within(self.forward, stretch, around_in)));
            parameters.add_priors(x, &mut around);
            around
        })
    }

    /// Runs a swarm to its end, and gives its best position.
    pub fn explore(&self, parameters: &ParameterMap, mut swarm: Swarm) -> Vec<f64> {
        let batch = self.forward.batch(parameters.entries());
        while !swarm.is_done() {
            swarm.step(|positions, costs| {
                let positions: Vec<&[f64]> = positions.chunks(parameters.variables.len()).collect();
                costs.copy_from_slice(&cores::map_batched(&positions, batch, |x| self.cost(parameters, x)));
            });
        }
        swarm.best().0.to_vec()
    }
}
