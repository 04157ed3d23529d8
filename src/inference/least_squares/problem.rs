//! Least squares for a parameter map, under errors that are held still.

use super::errors::Errors;
use super::scatter::{ResidualStats, Scatter};
use crate::cores;
use crate::forward::{ForwardModel, Stretch, Workspace};
use crate::inference::{Descent, FixedModel, ParameterMap, Quadratic};
use nalgebra::DMatrix;

/// A step that gains under this is a small part of a standard deviation, or is lost in the rounding of f32.
const DESCENT: Descent = Descent { most_steps: 25, tolerance: 0.02, relative: 3e-7 };

pub struct Problem<'a> {
    forward: &'a ForwardModel,
    /// Without the parameter map's layers.
    fixed: &'a FixedModel,
    parameters: &'a ParameterMap,
    own: Scatter,
    usual: Scatter,
    errors: Vec<(Stretch, Errors<'a>)>,
}

impl<'a> Problem<'a> {
    /// With the errors of the model at `x`.
    pub fn new(
        forward: &'a ForwardModel,
        fixed: &'a FixedModel,
        parameters: &'a ParameterMap,
        x: &[f64],
        own: Scatter,
        usual: Scatter,
    ) -> Self {
        let layers = parameters.layers_at(x);
        let errors = cores::map(forward.stretches(&layers, true), |stretch| {
            Workspace::within(forward, stretch.clone(), |workspace| {
                workspace.evaluate(forward, fixed.behind(0), &layers);
                (stretch, Errors::new(fixed, workspace, own, usual))
            })
        });
        Self { forward, fixed, parameters, own, usual, errors }
    }

    /// The cost near `x`, priors included.
    pub fn around(&self, x: &[f64]) -> Quadratic {
        let mut around = Quadratic::sum(self.each_stretch(x, |errors, workspace| errors.quadratic(workspace, x.len())));
        self.parameters.add_priors(x, &mut around);
        around
    }

    /// The nearest minimum within some bounds, and the cost around it.
    pub fn descend(&self, start: Vec<f64>, bounds: &[[f64; 2]]) -> (Vec<f64>, Quadratic) {
        DESCENT.minimise(start, bounds, &self.parameters.strides(), |x| self.around(x))
    }

    /// The scatter that the residuals of a best fit call for, and about how many lines tell it.
    pub fn likeliest_scatter(&self, x: &[f64], covariance: &DMatrix<f64>) -> (Scatter, f64) {
        let each = self.each_stretch(x, |errors, workspace| errors.residual_stats(workspace, covariance));
        let residual_stats = each.into_iter().fold(ResidualStats::default(), ResidualStats::joined);
        (residual_stats.likeliest(self.own, self.usual), residual_stats.lines())
    }

    /// `work` gets the spectrum at `x`, with its slopes.
    fn each_stretch<T: Send>(&self, x: &[f64], work: impl Fn(&Errors, &Workspace) -> T + Sync) -> Vec<T> {
        let (layers, indices) = (self.parameters.layers_at(x), self.parameters.indices());
        cores::map(&self.errors, |(stretch, errors)| {
            Workspace::within(self.forward, stretch.clone(), |workspace| {
                workspace.evaluate_with_slopes(self.forward, self.fixed.behind(0), &layers, &indices, x.len());
                work(errors, workspace)
            })
        })
    }
}
