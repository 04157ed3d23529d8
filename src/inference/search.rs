//! Brings a molecule near the data, where the last fit can take over: one that a person edited, or one in a pixel.

use crate::forward::ForwardModel;
use crate::inference::{Descent, FixedModel, Likelihood, Objective, ParameterMap, Part, stream};
use crate::source::Parameter;
use rand::RngExt;

const DESCENT: Descent = Descent { most_steps: 30, tolerance: 0.05, relative: 1e-5 };
/// Starts besides the given one. They also part two components that were typed alike.
const RESTARTS: usize = 5;
/// A restart must gain this much more to replace the given start.
const MARGIN: f64 = 2.0;

/// The position of least robust cost. `fixed` is without the parameter map's layers.
pub fn best(forward: &ForwardModel, fixed: &FixedModel, parameters: &ParameterMap, seed: u64) -> Vec<f64> {
    let objective = Objective { forward, fixed, likelihood: Likelihood::ASYMMETRIC };
    let (mut best, around) = objective.descend(parameters, parameters.start(), DESCENT);
    let (mut least, mut random) = (around.cost, stream(seed, "review"));
    for restart in 0..RESTARTS {
        let reach = if restart == 0 { 0.0 } else { 1.5 };
        let starts = parameters.variables.iter().map(|variable| {
            let step = reach * variable.stride * random.random_range(-1.0..1.0);
            (variable.start + step).clamp(variable.bounds[0], variable.bounds[1])
        });
        let start: Vec<f64> = starts.collect();
        let start = best_column(objective, parameters, &parameters.parts, &start, (-12..=12).map(f64::from));
        let (x, around) = objective.descend(parameters, start, DESCENT);
        if around.cost < least - MARGIN {
            (best, least) = (x, around.cost);
        }
    }
    best
}

/// The same gas with the columns of some `parts` raised by whichever of some e-folds fits best.
pub fn best_column(
    objective: Objective,
    parameters: &ParameterMap,
    parts: &[Part],
    x: &[f64],
    e_folds: impl Iterator<Item = f64>,
) -> Vec<f64> {
    let scan = e_folds.map(|step| moved_in(parameters, parts, x, Parameter::Column, step));
    let costs = scan.map(|x| (objective.cost(parameters, &x), x));
    costs.min_by(|a, b| a.0.total_cmp(&b.0)).map_or_else(|| x.to_vec(), |best| best.1)
}

/// Adds to one of the five values of every component, in the fit's own coordinates and within its bounds.
pub fn moved(parameters: &ParameterMap, x: &[f64], parameter: Parameter, step: f64) -> Vec<f64> {
    moved_in(parameters, &parameters.parts, x, parameter, step)
}

fn moved_in(parameters: &ParameterMap, parts: &[Part], x: &[f64], parameter: Parameter, step: f64) -> Vec<f64> {
    let mut moved = x.to_vec();
    for (values, _) in parts.iter().flat_map(|part| &part.components) {
        let (at, [low, high]) = (values[parameter], parameters.variables[values[parameter]].bounds);
        moved[at] = (x[at] + step).clamp(low, high);
    }
    moved
}
