//! The covariance of the data about a model.
//!
//! A channel has its noise, and a share of the model for faults of line shape. Beyond that, the channels of one line err
//! together, as its strength departs from LTE, and so does the rest of the model under it. Each line thus adds a term of
//! rank two, U Uᵀ, to a diagonal W⁻¹, and the inverse is W − W U (1 + UᵀW U)⁻¹ UᵀW.

use super::scatter::{ResidualStats, Scatter, Witness};
use crate::forward::Workspace;
use crate::inference::{FixedModel, Quadratic};
use crate::survey::band::BLOCK;
use nalgebra::{DMatrix, DVector, Matrix2, Vector2};
use std::array::from_fn;
use std::ops::Range;

type Values = [f32; BLOCK];

/// A line whose scatter adds less than this share to its variance is treated as having none.
const FAINT: f64 = 0.02;

pub struct Errors<'a> {
    fixed: &'a FixedModel,
    own: Scatter,
    usual: Scatter,
    /// The blocks that the model touched when the weights were set, ascending.
    blocks: Vec<Block>,
    /// Each line's channels in each block.
    runs: Vec<(usize, Range<usize>)>,
    lines: Vec<Line>,
}

struct Block {
    index: usize,
    /// The data less the rest of the model. Where it is blank, this and the weight are zero.
    target_k: Values,
    weights: Values,
    /// The columns of U.
    spread_k: [Values; 2],
    runs: Range<usize>,
}

/// A peak of the model, from valley to valley.
#[derive(Clone, Default)]
struct Line {
    /// (1 + UᵀW U)⁻¹.
    inverse: Matrix2<f64>,
    /// UᵀW times the target.
    target: Vector2<f64>,
    is_bright: bool,
}

/// The normal equations under the diagonal alone, and their projections on each bright line's U.
struct Sums {
    around: Quadratic,
    residuals: Vec<Vector2<f64>>,
    /// For each line, for each variable.
    slopes: Vec<Vector2<f64>>,
}

impl<'a> Errors<'a> {
    /// About the model on the workspace, which was evaluated on `fixed`.
    pub fn new(fixed: &'a FixedModel, workspace: &Workspace, own: Scatter, usual: Scatter) -> Self {
        let mut errors = Self { fixed, own, usual, blocks: Vec::new(), runs: Vec::new(), lines: Vec::new() };
        let (mut last_k, mut has_fallen) = (0.0, true);
        for &index in workspace.blocks() {
            let own_k = values(workspace.values_k(), index);
            let mut block = errors.block(index, own_k);
            if errors.blocks.last().is_none_or(|last| last.index + 1 != index) {
                (last_k, has_fallen) = (-1.0, true);
            }
            let first_run = errors.runs.len();
            for (lane, height_k) in own_k.iter().map(|k| k.abs()).enumerate() {
                let starts = has_fallen && height_k > last_k;
                if starts {
                    errors.lines.push(Line::default());
                }
                if starts || lane == 0 {
                    errors.runs.push((errors.lines.len() - 1, lane..lane));
                }
                errors.runs.last_mut().expect("one was just added").1.end += 1;
                (has_fallen, last_k) = (!starts && (has_fallen || height_k < last_k), height_k);
            }
            block.runs = first_run..errors.runs.len();
            for (line, lanes) in &errors.runs[block.runs.clone()] {
                let [own, others] = block.spread_k.each_ref().map(|spread_k| block.project(spread_k, lanes));
                errors.lines[*line].inverse += Matrix2::from_columns(&[own, others]);
                errors.lines[*line].target += block.project(&block.target_k, lanes);
            }
            errors.blocks.push(block);
        }
        for line in &mut errors.lines {
            line.is_bright = line.inverse.trace() > FAINT;
            line.inverse = (line.inverse + Matrix2::identity()).try_inverse().unwrap_or_default();
        }
        errors
    }

    fn block(&self, index: usize, own_k: &Values) -> Block {
        let [data_k, noise_k, others_k] =
            [&self.fixed.data_k[..], &self.fixed.noise_k[..], self.fixed.model_k()].map(|all| values(all, index));
        let shapes = [self.own.shape as f32, self.usual.shape as f32];
        let variance =
            |at: usize| noise_k[at].powi(2) + (shapes[0] * own_k[at]).powi(2) + (shapes[1] * others_k[at]).powi(2);
        Block {
            index,
            target_k: from_fn(|at| if data_k[at].is_nan() { 0.0 } else { data_k[at] - others_k[at] }),
            weights: from_fn(|at| if data_k[at].is_nan() { 0.0 } else { 1.0 / variance(at) }),
            spread_k: [own_k.map(|k| k * self.own.strength as f32), others_k.map(|k| k * self.usual.strength as f32)],
            runs: 0..0,
        }
    }

    fn sums(&self, workspace: &Workspace, count: usize) -> Sums {
        let around = Quadratic { cost: 0.0, slopes: DVector::zeros(count), curvature: DMatrix::zeros(count, count) };
        let residuals = self.lines.iter().map(|line| line.target).collect();
        let mut sums = Sums { around, residuals, slopes: vec![Vector2::zeros(); self.lines.len() * count] };
        let mut known = self.blocks.iter().peekable();
        let mut rows: Vec<(usize, &Values)> = Vec::new();
        for &index in workspace.blocks() {
            while known.next_if(|block| block.index < index).is_some() {}
            let fresh;
            let block = match known.next_if(|block| block.index == index) {
                Some(block) => block,
                None => {
                    fresh = self.block(index, &[0.0; BLOCK]);
                    &fresh
                }
            };
            let model_k = values(workspace.values_k(), index);
            let excess: Values = from_fn(|at| block.weights[at] * (model_k[at] - block.target_k[at]));
            sums.around.cost += dot(model_k, &from_fn(|at| excess[at] - 0.5 * block.weights[at] * model_k[at]));
            rows.clear();
            for (variable, row) in workspace.slopes_k(index) {
                rows.push((variable, &row.0));
                sums.around.slopes[variable] += dot(&row.0, &excess);
                let weighted: Values = from_fn(|at| block.weights[at] * row.0[at]);
                rows.iter().for_each(|&(other, row)| sums.around.curvature[(other, variable)] += dot(&weighted, row));
            }
            for (line, lanes) in self.runs[block.runs.clone()].iter().filter(|(line, _)| self.lines[*line].is_bright) {
                let probes = block.probes(lanes);
                let project = |row: &Values| Vector2::new(dot(&probes[0], row), dot(&probes[1], row));
                sums.residuals[*line] -= project(model_k);
                rows.iter().for_each(|&(variable, row)| sums.slopes[line * count + variable] += project(row));
            }
        }
        sums
    }

    /// Half of chi-square, less a constant, for a workspace that was evaluated with slopes against `count` variables.
    pub fn quadratic(&self, workspace: &Workspace, count: usize) -> Quadratic {
        let Sums { mut around, residuals, slopes } = self.sums(workspace, count);
        let mut active = Vec::new();
        for ((line, residual), slopes) in
            self.lines.iter().zip(residuals).zip(slopes.chunks(count)).filter(|each| each.0.0.is_bright)
        {
            around.cost -= 0.5 * residual.dot(&(line.inverse * residual));
            active.clear();
            for (variable, slope) in slopes.iter().enumerate().filter(|(_, slope)| **slope != Vector2::zeros()) {
                active.push((variable, slope));
                let solved = line.inverse * slope;
                around.slopes[variable] += solved.dot(&residual);
                active.iter().for_each(|&(other, slope)| around.curvature[(other, variable)] -= solved.dot(slope));
            }
        }
        around.curvature.fill_lower_triangle_with_upper_triangle();
        around
    }

    /// For each line, the information in it on a factor that multiplies the model, and that times the factor's estimate.
    pub fn amplitudes(&self) -> impl Iterator<Item = (f64, f64)> {
        let strength = self.own.strength;
        self.lines.iter().map(move |line| {
            ((1.0 - line.inverse.m11).max(0.0) / strength.powi(2), (line.inverse * line.target).x / strength)
        })
    }

    /// What the residuals of a best fit say about the scatter.
    pub fn residual_stats(&self, workspace: &Workspace, covariance: &DMatrix<f64>) -> ResidualStats {
        let count = covariance.nrows();
        let Sums { residuals, slopes, .. } = self.sums(workspace, count);
        let departures: Vec<Vector2<f64>> =
            self.lines.iter().zip(residuals).map(|(line, residual)| line.inverse * residual).collect();
        let mut of_lines = Vec::new();
        for ((line, departure), slopes) in self.lines.iter().zip(&departures).zip(slopes.chunks(count)) {
            let share = 1.0 - line.inverse.m11;
            if share > FAINT {
                let pull = DVector::from_iterator(count, slopes.iter().map(|slope| (line.inverse * slope).x));
                let leverage = pull.dot(&(covariance * &pull)) / share;
                of_lines.push(Witness {
                    share,
                    square: departure.x.powi(2) / share,
                    freedom: (1.0 - leverage).max(0.0),
                });
            }
        }
        let mut of_channels = Vec::new();
        for block in &self.blocks {
            let model_k = values(workspace.values_k(), block.index);
            for (line, lanes) in self.runs[block.runs.clone()].iter().filter(|(line, _)| self.lines[*line].is_bright) {
                for at in lanes.clone() {
                    let (weight, spread) =
                        (f64::from(block.weights[at]), Vector2::from_fn(|row, _| f64::from(block.spread_k[row][at])));
                    let share = weight * (self.own.shape * spread.x / self.own.strength).powi(2);
                    if share > FAINT {
                        let left_k = f64::from(block.target_k[at] - model_k[at]) - spread.dot(&departures[*line]);
                        let leverage = weight * spread.dot(&(self.lines[*line].inverse * spread));
                        of_channels.push(Witness { share, square: weight * left_k * left_k, freedom: 1.0 - leverage });
                    }
                }
            }
        }
        ResidualStats { of_lines, of_channels }
    }
}

impl Block {
    /// The rows of UᵀW for a run of channels.
    fn probes(&self, lanes: &Range<usize>) -> [Values; 2] {
        self.spread_k
            .map(|spread_k| from_fn(|at| if lanes.contains(&at) { self.weights[at] * spread_k[at] } else { 0.0 }))
    }

    fn project(&self, row: &Values, lanes: &Range<usize>) -> Vector2<f64> {
        let sum =
            |spread_k: &Values| lanes.clone().map(|at| self.weights[at] * spread_k[at] * row[at]).sum::<f32>().into();
        Vector2::new(sum(&self.spread_k[0]), sum(&self.spread_k[1]))
    }
}

fn values(all: &[f32], block: usize) -> &Values {
    &all.as_chunks().0[block]
}

/// Summed in a fixed order that the compiler can put in vectors.
#[inline(always)]
fn dot(a: &Values, b: &Values) -> f64 {
    let parts: [f32; 4] =
        from_fn(|at| (a[at] * b[at] + a[at + 4] * b[at + 4]) + (a[at + 8] * b[at + 8] + a[at + 12] * b[at + 12]));
    ((parts[0] + parts[2]) + (parts[1] + parts[3])).into()
}
