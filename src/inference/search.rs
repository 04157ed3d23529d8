//! Brings a molecule that a person added or edited near the data, where the last fit can take over.

use crate::forward::ForwardModel;
use crate::inference::{Descent, FixedModel, Likelihood, Objective, ParameterMap, stream};
use rand::RngExt;

const DESCENT: Descent = Descent { most_steps: 30, tolerance: 0.05, relative: 1e-5 };
/// Starts besides the given one. They also part two components that were typed alike.
const RESTARTS: usize = 5;
/// A restart must gain this much more to replace what the person typed.
const MARGIN: f64 = 2.0;

/// The position of least robust cost. `fixed` is without the parameter map's layers.
pub fn best(forward: &ForwardModel, fixed: &FixedModel, parameters: &ParameterMap, seed: u64) -> Vec<f64> {
    let objective = Objective { forward, fixed, likelihood: Likelihood::ASYMMETRIC, shift: 0 };
    let within = |x: Vec<f64>| -> Vec<f64> {
        x.iter().zip(parameters.bounds()).map(|(x, [low, high])| x.clamp(low, high)).collect()
    };
    let columns: Vec<usize> =
        parameters.parts.iter().flat_map(|part| &part.components).map(|(values, _)| values[2]).collect();
    let rescaled = |x: &[f64], e_folds: f64| {
        within((0..x.len()).map(|at| x[at] + if columns.contains(&at) { e_folds } else { 0.0 }).collect())
    };
    let (mut best, around) = objective.descend(parameters, parameters.start(), DESCENT);
    let (mut least, mut random) = (around.cost, stream(seed, "review"));
    for restart in 0..RESTARTS {
        let reach = if restart == 0 { 0.0 } else { 1.5 };
        let start: Vec<f64> =
            parameters.variables.iter().map(|v| v.start + reach * v.stride * random.random_range(-1.0..1.0)).collect();
        let scan =
            (-12..=12).map(|e_folds| rescaled(&start, e_folds.into())).map(|x| (objective.cost(parameters, &x), x));
        let (_, start) = scan.min_by(|a, b| a.0.total_cmp(&b.0)).expect("the scan is not empty");
        let (x, around) = objective.descend(parameters, start, DESCENT);
        if around.cost < least - MARGIN {
            (best, least) = (x, around.cost);
        }
    }
    best
}
