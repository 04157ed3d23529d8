//! Levenberg's method within bounds. It takes normal equations, as the Jacobian of a sparse model is never laid out.

use nalgebra::{DMatrix, DVector};

/// A cost near a point.
#[derive(Clone, Debug)]
pub struct Quadratic {
    pub cost: f64,
    pub slopes: DVector<f64>,
    pub curvature: DMatrix<f64>,
}

impl Quadratic {
    /// Of costs that add. There must be one at least.
    pub fn sum(terms: Vec<Self>) -> Self {
        let add = |a: Self, b: Self| Self {
            cost: a.cost + b.cost,
            slopes: a.slopes + b.slopes,
            curvature: a.curvature + b.curvature,
        };
        terms.into_iter().reduce(add).expect("there is a term")
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Descent {
    pub most_steps: usize,
    /// It stops when a step promises, or gains, less than this plus `relative` times the cost.
    pub tolerance: f64,
    pub relative: f64,
}

impl Descent {
    /// `strides` says how far each variable may move in one step. Gives the best point, and the cost around it.
    pub fn minimise(
        self,
        mut x: Vec<f64>,
        bounds: &[[f64; 2]],
        strides: &[f64],
        mut expand: impl FnMut(&[f64]) -> Quadratic,
    ) -> (Vec<f64>, Quadratic) {
        let (mut here, mut damping, mut stretch) = (expand(&x), 0.1, 1.0);
        for _ in 0..self.most_steps {
            let Some(step) = damped_step(&here, &x, bounds, strides, &mut damping) else { break };
            let promised = -step.dot(&here.slopes) - 0.5 * step.dot(&(&here.curvature * &step));
            let enough = self.tolerance + self.relative * here.cost.abs();
            if promised < 0.5 * enough {
                break;
            }
            let moved = |index: usize| (x[index] + stretch * step[index]).clamp(bounds[index][0], bounds[index][1]);
            let trial: Vec<f64> = (0..x.len()).map(moved).collect();
            let there = expand(&trial);
            let gained = here.cost - there.cost;
            if gained > 0.0 {
                (x, here) = (trial, there);
                if gained < enough && promised < 2.0 * enough {
                    break;
                }
                // Weights that are frozen during a step overstate a robust cost's curvature, so steps fall short.
                stretch = if gained > 1.3 * promised { (1.5 * stretch).min(3.0) } else { 1.0 };
                damping *= if gained > 0.4 * promised { 0.2 } else { 2.0 };
            } else if stretch > 1.0 {
                stretch = 1.0;
            } else {
                // Enough damping to halve the promise, whatever the scale of the cost.
                let length: f64 = step.iter().zip(strides).map(|(step, stride)| (step / stride).powi(2)).sum();
                damping = (4.0 * damping).max(2.0 * promised / length);
            }
        }
        (x, here)
    }
}

/// Raises the damping until the step is within the strides. Variables that press on a bound stay where they are.
fn damped_step(
    at: &Quadratic,
    x: &[f64],
    bounds: &[[f64; 2]],
    strides: &[f64],
    damping: &mut f64,
) -> Option<DVector<f64>> {
    let can_move =
        |index: usize, way: f64| if way < 0.0 { x[index] > bounds[index][0] } else { x[index] < bounds[index][1] };
    let mut free: Vec<usize> = (0..x.len()).filter(|&index| can_move(index, -at.slopes[index])).collect();
    for _ in 0..60 {
        let mut system = DMatrix::from_fn(free.len(), free.len(), |a, b| at.curvature[(free[a], free[b])]);
        for (row, &index) in free.iter().enumerate() {
            system[(row, row)] += damping.max(1e-3) / strides[index].powi(2);
        }
        let mut step = DVector::zeros(x.len());
        let solved = system.cholesky().map(|factors| factors.solve(&-at.slopes.select_rows(&free)));
        solved.iter().flatten().zip(&free).for_each(|(&length, &index)| step[index] = length);
        if solved.is_none() || !free.iter().all(|&index| step[index].abs() <= strides[index]) {
            *damping = 3.0 * damping.max(1e-3);
        } else if free.iter().all(|&index| can_move(index, step[index])) {
            return Some(step);
        } else {
            free.retain(|&index| can_move(index, step[index]));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rosenbrock(x: &[f64]) -> Quadratic {
        let (residuals, jacobian) = (
            DVector::from_vec(vec![10.0 * (x[1] - x[0] * x[0]), 1.0 - x[0]]),
            DMatrix::from_row_slice(2, 2, &[-20.0 * x[0], 10.0, -1.0, 0.0]),
        );
        Quadratic {
            cost: 0.5 * residuals.norm_squared(),
            slopes: jacobian.tr_mul(&residuals),
            curvature: jacobian.tr_mul(&jacobian),
        }
    }

    #[test]
    fn it_follows_a_curved_valley_to_its_end_or_to_a_bound() {
        let descent = Descent { most_steps: 100, tolerance: 1e-10, relative: 0.0 };
        for (most, expected) in [(2.0, [1.0, 1.0]), (0.5, [0.5, 0.25])] {
            let (x, _) = descent.minimise(vec![-1.2, 1.0], &[[-2.0, most], [-2.0, 2.0]], &[1.0; 2], rosenbrock);
            assert!(x.iter().zip(expected).all(|(x, expected)| (x - expected).abs() < 1e-3), "{x:?}");
        }
    }
}
