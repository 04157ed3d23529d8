//! Finds one molecule in a pixel where no neighbour says where it is.

use crate::forward::{Behind, ForwardModel, Workspace};
use crate::inference::{Descent, Objective, ParameterMap, Swarm};
use crate::settings;
use rand_pcg::Pcg64;

pub const DESCENT: Descent = Descent { most_steps: 30, tolerance: 0.2, relative: 1e-4 };
/// A scan that gains less than this has found noise, and no descent would make a detection of it.
const PROMISING: f64 = 3.0;
/// The peaks that a scan tries, in units of the noise. Many weak lines can add up to a detection.
const PEAKS: [f64; 4] = [0.7, 2.5, 10.0, 50.0];
/// Gas away from a core is cooler than in it: in e-folds.
const COOLINGS: [f64; 2] = [0.0, -0.9];
const MOST_SHIFTS: f64 = 40.0;
const SIZE: usize = 0;
const T_EX: usize = 1;
const COLUMN: usize = 2;
pub const FWHM: usize = 3;
pub const OFFSET: usize = 4;

/// Adds to one parameter of every component, within its bounds.
pub fn moved(parameters: &ParameterMap, x: &[f64], parameter: usize, step: f64) -> Vec<f64> {
    let mut moved = x.to_vec();
    for (values, _) in parameters.parts.iter().flat_map(|part| &part.components) {
        let (at, [low, high]) = (values[parameter], parameters.variables[values[parameter]].bounds);
        moved[at] = (x[at] + step).clamp(low, high);
    }
    moved
}

/// A parameter of the first component.
pub fn lead(parameters: &ParameterMap, x: &[f64], parameter: usize) -> f64 {
    let at = parameters.parts[0].components[0].0[parameter];
    parameters.variables[at].value(x[at])
}

/// The same gas, with the column that makes its strongest line about as bright as the noise.
pub fn at_noise(forward: &ForwardModel, parameters: &ParameterMap, mut x: Vec<f64>) -> Vec<f64> {
    let mut layers = Vec::new();
    Workspace::with(forward, |workspace| {
        for _ in 0..6 {
            parameters.layers(&x, &mut layers);
            workspace.evaluate(forward, Behind::NOTHING, &layers);
            let sigmas = workspace.values_k().iter().zip(&forward.band.noise_k).map(|(k, noise_k)| k.abs() / noise_k);
            let step = -f64::from(sigmas.fold(0.01, f32::max)).ln();
            x = moved(parameters, &x, COLUMN, step);
            if step.abs() < 0.7 {
                break;
            }
        }
    });
    x
}

/// Shifts from the start, in km/s: a few around one that other molecules show, or else all that the bounds allow.
pub fn shifts_kms(parameters: &ParameterMap, around_kms: Option<f64>) -> Vec<f64> {
    let (start, offset) = (parameters.start(), parameters.variables[parameters.parts[0].components[0].0[OFFSET]]);
    let fwhm_kms = lead(parameters, &start, FWHM);
    let [low, high] =
        around_kms.map_or(offset.bounds.map(|end| end - offset.start), |kms| [kms - fwhm_kms, kms + fwhm_kms]);
    let count = ((high - low) / (0.5 * fwhm_kms)).round().clamp(1.0, MOST_SHIFTS);
    (0..=count as usize).map(|at| low + (high - low) * at as f64 / count).collect()
}

/// Tries the reference gas at each shift and a few strengths, and descends from the best. Gives the cost too.
pub fn scan(objective: Objective, parameters: &ParameterMap, shifts_kms: &[f64]) -> (Vec<f64>, f64) {
    let mut best = (parameters.start(), f64::INFINITY);
    let mut layers = Vec::new();
    for cooling in COOLINGS {
        let faint = at_noise(objective.forward, parameters, moved(parameters, &parameters.start(), T_EX, cooling));
        for &shift_kms in shifts_kms {
            let (shifted, mut last) = (moved(parameters, &faint, OFFSET, shift_kms), f64::INFINITY);
            for peak in PEAKS {
                let x = moved(parameters, &shifted, COLUMN, peak.ln());
                parameters.layers(&x, &mut layers);
                let cost = -objective.gain(&layers);
                if cost < best.1 {
                    best = (x, cost);
                }
                if cost > last.min(0.0) {
                    break;
                }
                last = cost;
            }
        }
    }
    if best.1 > -PROMISING { best } else { descend(objective, parameters, best.0) }
}

fn descend(objective: Objective, parameters: &ParameterMap, start: Vec<f64>) -> (Vec<f64>, f64) {
    let (x, around) = objective.descend(parameters, start, DESCENT);
    (x, around.cost)
}

/// The best of a scan, of a swarm, and of descents from thick and from thin gas.
pub fn global(
    objective: Objective,
    parameters: &ParameterMap,
    known: Option<&[f64]>,
    around_kms: Option<f64>,
    random: Pcg64,
) -> (Vec<f64>, f64) {
    let better = |a: (Vec<f64>, f64), b: (Vec<f64>, f64)| if b.1 < a.1 { b } else { a };
    let mut best = scan(objective, parameters, &shifts_kms(parameters, around_kms));
    if let Some(known) = known {
        best = better(descend(objective, parameters, known.to_vec()), best);
    }
    if best.1 > -PROMISING {
        return best;
    }
    // The scan has the brightness about right, and a swarm would waste its time on columns far from that.
    let (thin, thick) = (moved(parameters, &best.0, COLUMN, -3.0), moved(parameters, &best.0, COLUMN, 3.0));
    let narrowed = |(at, bounds)| if thin[at] == thick[at] { bounds } else { [thin[at], thick[at]] };
    let bounds = parameters.bounds().into_iter().enumerate().map(narrowed).collect();
    let effort = settings::Swarm { particles: 16, max_iterations: 16, ..Default::default() };
    let found = objective.explore(parameters, Swarm::new(effort, bounds, &[], random));
    let along_valley = |step: f64| moved(parameters, &moved(parameters, &best.0, SIZE, step), COLUMN, -1.5 * step);
    let starts = [found, along_valley(-1.0), along_valley(1.0)];
    starts.into_iter().map(|start| descend(objective, parameters, start)).fold(best, better)
}
