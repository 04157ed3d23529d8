//! Coordinates in which a posterior has no walls and is nearly a unit normal, so that a sampler can take long steps.

use crate::inference::{ParameterMap, Quadratic};
use nalgebra::{DMatrix, DVector};

/// How far past its bounds, in e-folds, a column's cost reaches ½.
const WALL: f64 = 0.1;

#[derive(Clone, Copy)]
enum Axis {
    /// The logit of its place between its bounds.
    Bounded,
    /// The logarithm of a beam-averaged column, with the variable for its size. The data fixes this where it leaves the
    /// size and the column to trade along a curved valley.
    BeamColumn(usize),
}

/// Maps unbounded coordinates, one for each free variable, to a parameter map's variables.
pub struct Coordinates<'a> {
    parameters: &'a ParameterMap,
    axes: Vec<(usize, Axis)>,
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

impl<'a> Coordinates<'a> {
    pub fn new(parameters: &'a ParameterMap, beam_arcsec: f64) -> Self {
        let is_log = |at: usize| parameters.variables[at].is_free() && parameters.variables[at].is_log;
        let axis = |at: usize| {
            let mut components = parameters.parts.iter().flat_map(|part| &part.components);
            let own = components.find(|(values, _)| values[2] == at && is_log(at) && is_log(values[0]));
            (at, own.map_or(Axis::Bounded, |(values, _)| Axis::BeamColumn(values[0])))
        };
        let mut axes: Vec<_> =
            (0..parameters.variables.len()).filter(|&at| parameters.variables[at].is_free()).map(axis).collect();
        // A column is worked out after its size.
        axes.sort_by_key(|(_, axis)| matches!(axis, Axis::BeamColumn(_)));
        Self { parameters, axes, beam_arcsec }
    }

    pub fn len(&self) -> usize {
        self.axes.len()
    }

    fn filling(&self, ln_size: f64) -> f64 {
        1.0 / (1.0 + (self.beam_arcsec / ln_size.exp()).powi(2))
    }

    /// The coordinates of some variables, moved a little way in from any bound that they are on.
    pub fn of(&self, x: &[f64]) -> Vec<f64> {
        let coordinate = |&(at, axis): &(usize, Axis)| match axis {
            Axis::Bounded => {
                let [low, high] = self.parameters.variables[at].bounds;
                let share = ((x[at] - low) / (high - low)).clamp(0.003, 0.997);
                (share / (1.0 - share)).ln()
            }
            Axis::BeamColumn(size) => x[at] + self.filling(x[size]).ln(),
        };
        self.axes.iter().map(coordinate).collect()
    }

    pub fn point(&self, u: &[f64]) -> Point {
        let (mut x, count) = (self.parameters.start(), self.len());
        let mut jacobian = DMatrix::zeros(x.len(), count);
        let mut extra = Quadratic { cost: 0.0, slopes: DVector::zeros(count), curvature: DMatrix::zeros(count, count) };
        for (index, (&(at, axis), &u)) in self.axes.iter().zip(u).enumerate() {
            let [low, high] = self.parameters.variables[at].bounds;
            match axis {
                Axis::Bounded => {
                    let share = 1.0 / (1.0 + (-u).exp());
                    (x[at], jacobian[(at, index)]) = (low + (high - low) * share, (high - low) * share * (1.0 - share));
                    extra.cost += u.abs() + 2.0 * (-u.abs()).exp().ln_1p();
                    extra.slopes[index] += 2.0 * share - 1.0;
                    extra.curvature[(index, index)] += 2.0 * share * (1.0 - share);
                }
                Axis::BeamColumn(size) => {
                    let filling = self.filling(x[size]);
                    let mut slopes = -2.0 * (1.0 - filling) * jacobian.row(size);
                    slopes[index] = 1.0;
                    let ln_column = u - filling.ln();
                    let beyond = (ln_column - ln_column.clamp(low, high)) / WALL;
                    extra.cost += 0.5 * beyond * beyond;
                    extra.slopes += slopes.transpose() * (beyond / WALL);
                    // The model is never drawn far beyond the wall, where a trial step may land.
                    x[at] = ln_column.clamp(low - 2.0, high + 2.0);
                    jacobian.set_row(at, &slopes);
                }
            }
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
    let coordinates = Coordinates::new(&parameters, 5.0);
    let u = coordinates.of(&parameters.start());
    let here = coordinates.point(&u);
    assert!(here.x.iter().zip(parameters.start()).all(|(x, start)| (x - start).abs() < 1e-9));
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
