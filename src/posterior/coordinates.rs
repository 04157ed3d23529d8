//! Coordinates in which a posterior has no walls and is nearly normal, so that a sampler can take long steps.
//!
//! Each is its variable, squeezed in between the bounds by a softplus at either end. A logit would also bend the
//! posterior far from the bounds, where it is straight.

use crate::inference::{ParameterMap, Quadratic};
use nalgebra::{DMatrix, DVector, RowDVector};

struct Axis {
    variable: usize,
    /// How far from a bound the squeezing reaches.
    softness: f64,
    /// For a column: the variable for its size. The coordinate is then the beam-averaged column, which the data fixes
    /// where it leaves the size and the column to trade along a curved valley.
    size: Option<usize>,
}

/// Maps unbounded coordinates, one for each free variable, to a parameter map's variables.
pub struct Coordinates<'a> {
    parameters: &'a ParameterMap,
    axes: Vec<Axis>,
    beam_arcsec: f64,
}

/// The variables at some coordinates.
pub struct Point {
    pub x: Vec<f64>,
    /// The slopes of the variables against the coordinates.
    pub jacobian: DMatrix<f64>,
    /// What the change of coordinates adds to the cost.
    pub extra: Quadratic,
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

impl<'a> Coordinates<'a> {
    /// `sigmas` are the variables' standard deviations, roughly.
    pub fn new(parameters: &'a ParameterMap, sigmas: &[f64], beam_arcsec: f64) -> Self {
        let is_log = |at: usize| parameters.variables[at].is_free() && parameters.variables[at].is_log;
        let axis = |variable: usize| {
            let mut components = parameters.parts.iter().flat_map(|part| &part.components);
            let own = components.find(|(values, _)| values[2] == variable && is_log(variable) && is_log(values[0]));
            let [low, high] = parameters.variables[variable].bounds;
            let softness = (0.5 * sigmas[variable]).max(1e-9).min(high - low);
            Axis { variable, softness, size: own.map(|(values, _)| values[0]) }
        };
        let mut axes: Vec<_> =
            (0..parameters.variables.len()).filter(|&at| parameters.variables[at].is_free()).map(axis).collect();
        // A column is worked out after its size.
        axes.sort_by_key(|axis| axis.size.is_some());
        Self { parameters, axes, beam_arcsec }
    }

    pub fn len(&self) -> usize {
        self.axes.len()
    }

    /// How far a descent may move each coordinate in one step.
    pub fn strides(&self) -> Vec<f64> {
        self.axes.iter().map(|axis| self.parameters.variables[axis.variable].stride).collect()
    }

    fn filling(&self, axis: &Axis, x: &[f64]) -> f64 {
        axis.size.map_or(1.0, |size| 1.0 / (1.0 + (self.beam_arcsec / x[size].exp()).powi(2)))
    }

    /// The coordinates of some variables, moved a little way in from any bound that they are on.
    pub fn of(&self, x: &[f64]) -> Vec<f64> {
        let coordinate = |axis: &Axis| {
            let [low, high] = self.parameters.variables[axis.variable].bounds;
            let range = (high - low) / axis.softness;
            let inside = ((x[axis.variable] - low) / axis.softness).clamp(0.1, range - 0.1);
            let unsqueezed = inside + ((-inside).exp_m1() / (inside - range).exp_m1()).ln();
            low + axis.softness * unsqueezed + self.filling(axis, x).ln()
        };
        self.axes.iter().map(coordinate).collect()
    }

    pub fn point(&self, u: &[f64]) -> Point {
        let (mut x, count) = (self.parameters.start(), self.len());
        let mut jacobian = DMatrix::zeros(x.len(), count);
        let mut extra = Quadratic { cost: 0.0, slopes: DVector::zeros(count), curvature: DMatrix::zeros(count, count) };
        for (index, (axis, u)) in self.axes.iter().zip(u).enumerate() {
            let ([low, high], filling) = (self.parameters.variables[axis.variable].bounds, self.filling(axis, &x));
            let mut slopes = axis.size.map_or(RowDVector::zeros(count), |at| -2.0 * (1.0 - filling) * jacobian.row(at));
            slopes[index] = 1.0;
            // How far the unsqueezed variable is above each bound.
            let [a, b] = [low, high].map(|bound| (u - filling.ln() - bound) / axis.softness);
            x[axis.variable] = low + axis.softness * (softplus(a) - softplus(b));
            jacobian.set_row(axis.variable, &(&slopes * (logistic(a) - logistic(b))));
            let slopes = slopes.transpose() / axis.softness;
            extra.cost += softplus(-a) + softplus(b);
            extra.slopes += &slopes * (logistic(b) - logistic(-a));
            extra.curvature +=
                &slopes * slopes.transpose() * [a, b].map(|t| logistic(t) * logistic(-t)).iter().sum::<f64>();
        }
        Point { x, jacobian, extra }
    }
}

#[test]
fn the_slopes_are_those_of_the_map_and_the_extra_cost_is_its_volume() {
    use crate::inference::Variable;
    use crate::source::{Component, Member, Molecule};
    let gas = Component::from_values([3.0, 100.0, 1e15, 4.0, 0.5], false);
    let molecule = Molecule { members: vec![Member { entry: 0, ratio: 1.0 }], components: vec![gas] };
    let bounds = [[1.0, 50.0], [10.0, 400.0], [1e12, 1e19], [1.0, 9.0], [-3.0, 3.0]];
    let mut parameters = ParameterMap::default();
    parameters.add_molecule(&molecule, |gas| Variable::of_component(gas, &bounds), |_| Variable::fixed(1.0));
    let coordinates = Coordinates::new(&parameters, &[1.0, 0.8, 9.0, 0.1, 3.0, 0.0], 5.0);
    let u = coordinates.of(&parameters.start());
    let here = coordinates.point(&u);
    assert!(here.x.iter().zip(parameters.start()).all(|(x, start)| (x - start).abs() < 1e-9));
    let far = coordinates.point(&[-1e3, 1e3, -1e3, 1e3, 1e3]).x;
    assert!(far.iter().zip(parameters.bounds()).all(|(x, [low, high])| (low - 1e-9..high + 1e-9).contains(x)));
    let ln_volume = |point: &Point| point.jacobian.rows(0, 5).determinant().abs().ln();
    for index in 0..5 {
        let moved: Vec<f64> = (0..5).map(|at| u[at] + if at == index { 1e-6 } else { 0.0 }).collect();
        let there = coordinates.point(&moved);
        assert!((0..6).all(|at| ((there.x[at] - here.x[at]) / 1e-6 - here.jacobian[(at, index)]).abs() < 1e-4));
        for change in [there.extra.cost - here.extra.cost, ln_volume(&here) - ln_volume(&there)] {
            assert!((change / 1e-6 - here.extra.slopes[index]).abs() < 1e-4);
        }
    }
}
