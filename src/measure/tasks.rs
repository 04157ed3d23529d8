//! The tasks of the last fit. Their background is the whole model.

use crate::executor::Task;
use crate::forward::ForwardModel;
use crate::inference::least_squares::{Fit, Fitted, Scatter, limit};
use crate::inference::{FixedModel, ParameterMap, search};
use crate::source::Layer;
use serde::{Deserialize, Serialize};

/// Fits a group of molecules by least squares.
#[derive(Serialize, Deserialize)]
pub struct FitTask {
    pub fit: Fit,
    pub most_descents: usize,
}

impl Task for FitTask {
    const NAME: &'static str = "last fit";
    type Background = FixedModel;
    type Output = Fitted;

    fn step(&mut self, forward: &ForwardModel, whole: &FixedModel) -> Option<Fitted> {
        Some(self.fit.run(forward, &whole.without(forward, &self.fit.layers), self.most_descents))
    }

    fn weight(&self, forward: &ForwardModel) -> u64 {
        forward.effort(self.fit.parameters.entries()) as u64
    }
}

/// Brings molecules that a person has edited near the data.
#[derive(Serialize, Deserialize)]
pub struct EditTask {
    pub parameters: ParameterMap,
    /// What the parameters stand for in the background.
    pub layers: Vec<Layer>,
    pub seed: u64,
}

impl Task for EditTask {
    const NAME: &'static str = "edit";
    type Background = FixedModel;
    type Output = Vec<f64>;

    fn step(&mut self, forward: &ForwardModel, whole: &FixedModel) -> Option<Vec<f64>> {
        Some(search::best(forward, &whole.without(forward, &self.layers), &self.parameters, self.seed))
    }

    fn weight(&self, forward: &ForwardModel) -> u64 {
        forward.effort(self.parameters.entries()) as u64
    }
}

/// Gives the upper limit on a layer's column, or none if no column would show.
#[derive(Serialize, Deserialize)]
pub struct LimitTask {
    /// Its column is a first guess.
    pub layer: Layer,
    pub scatter: Scatter,
}

impl Task for LimitTask {
    const NAME: &'static str = "upper limit";
    type Background = FixedModel;
    type Output = Option<f64>;

    fn step(&mut self, forward: &ForwardModel, whole: &FixedModel) -> Option<Option<f64>> {
        Some(limit::column_cm2(forward, whole, self.layer, self.scatter))
    }

    fn weight(&self, forward: &ForwardModel) -> u64 {
        forward.effort([self.layer.entry]) as u64
    }
}
