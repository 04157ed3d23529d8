//! The covariance of the data about a model.
//!
//! A channel has its noise, and a share of the model for faults of line shape. Beyond that, the channels of one line err
//! together, as its strength departs from LTE, and so does the rest of the model under it. Each line thus adds a term of
//! rank two, U Uᵀ, to a diagonal W⁻¹. By Woodbury's identity the inverse is W − W U (1 + UᵀW U)⁻¹ UᵀW.

use super::scatter::{ResidualStats, Scatter, Witness};
use super::trends::{Character, TRENDS};
use crate::forward::Workspace;
use crate::inference::{FixedModel, Quadratic};
use crate::survey::band::{BLOCK, Band};
use nalgebra::{DMatrix, DVector, Matrix2, Vector2};
use std::array::from_fn;
use std::ops::Range;

type Values = [f32; BLOCK];

/// A line whose scatter adds less than this share to its variance is treated as having none.
const FAINT: f64 = 0.02;
/// The rest of the model errs by this at least, as its thick lines are fitted loosely and hide what is behind them.
const BLENDS: Scatter = Scatter { strength: 0.15, shape: 0.1 };
/// A line that stands more than this many standard deviations above the model is an outlier.
const OUTLIER_SIGMAS: f64 = 2.5;
/// Beyond this many windows, neighbours share one error of calibration.
const MOST_GAINS: usize = 32;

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
    channel: usize,
    peak_k: f32,
    /// Its scatter, with what its opacity adds.
    strength: f64,
    /// What its opacity adds to the error of each channel. The wings err as much as the peak.
    shape_k: f32,
    character: Character,
    trends: [f64; TRENDS],
    /// (1 + UᵀW U)⁻¹.
    inverse: Matrix2<f64>,
    /// UᵀW times the target.
    target: Vector2<f64>,
    is_bright: bool,
}

/// The normal equations under the diagonal alone, and their projections on each line's U.
struct Sums {
    around: Quadratic,
    residuals: Vec<Vector2<f64>>,
    /// For each line, for each variable.
    slopes: Vec<Vector2<f64>>,
}

/// How many errors of calibration a band has.
pub fn gain_count(band: &Band) -> usize {
    band.segments.len().min(MOST_GAINS)
}

impl<'a> Errors<'a> {
    /// About the model on the workspace, which was evaluated on `fixed`. Without the spectra of [`super::trends::probes`],
    /// every line is taken to be thin and to follow no trend.
    pub fn new(
        fixed: &'a FixedModel,
        workspace: &Workspace,
        probes_k: Option<[&[f32]; 2]>,
        own: Scatter,
        usual: Scatter,
    ) -> Self {
        let structure = usual.structure();
        let usual = Scatter {
            strength: usual.strength.max(structure * BLENDS.strength),
            shape: usual.shape.max(structure * BLENDS.shape),
        };
        let mut errors = Self { fixed, own, usual, blocks: Vec::new(), runs: Vec::new(), lines: Vec::new() };
        for (&index, runs) in workspace.blocks().iter().zip(errors.find_lines(workspace, probes_k, structure)) {
            let block = errors.block(index, values(workspace.values_k(), index), runs);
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
        if probes_k.is_some() {
            errors.forgive_surpluses();
        }
        errors
    }

    /// Widens the scatter of each line that is far stronger than the model until it is no outlier. An unknown line
    /// under it would otherwise lift all the others. A line that is too weak has no such excuse.
    fn forgive_surpluses(&mut self) {
        let widen = |line: &mut Line| {
            let information = line.information();
            let surplus = (line.inverse * line.target).x / line.strength / information - 1.0;
            let added = (surplus.max(0.0) / OUTLIER_SIGMAS).powi(2) - information.recip();
            let Some(before) =
                line.inverse.try_inverse().filter(|_| line.is_bright && information > 0.0 && added > 0.0)
            else {
                return 1.0;
            };
            let factor = (1.0 + added / line.strength.powi(2)).sqrt();
            let scale = Matrix2::from_diagonal(&Vector2::new(factor, 1.0));
            let after = scale * (before - Matrix2::identity()) * scale + Matrix2::identity();
            (line.inverse, line.target) = (after.try_inverse().unwrap_or_default(), scale * line.target);
            line.strength *= factor;
            factor as f32
        };
        let factors: Vec<f32> = self.lines.iter_mut().map(widen).collect();
        for block in &mut self.blocks {
            for (line, lanes) in &self.runs[block.runs.clone()] {
                block.spread_k[0][lanes.clone()].iter_mut().for_each(|spread_k| *spread_k *= factors[*line]);
            }
        }
    }

    /// Cuts the model into lines, and gives each block's runs. `structure` scales what gradients do to them.
    fn find_lines(
        &mut self,
        workspace: &Workspace,
        probes_k: Option<[&[f32]; 2]>,
        structure: f64,
    ) -> Vec<Range<usize>> {
        let (mut last_k, mut has_fallen, mut next) = (0.0, true, usize::MAX);
        let (mut fluxes, mut runs) = (Vec::<[f32; 3]>::new(), Vec::new());
        for &index in workspace.blocks() {
            if index != next {
                (last_k, has_fallen) = (-1.0, true);
            }
            let first_run = self.runs.len();
            for (lane, height_k) in values(workspace.values_k(), index).iter().map(|k| k.abs()).enumerate() {
                let (starts, channel) = (has_fallen && height_k > last_k, index * BLOCK + lane);
                if starts {
                    self.lines.push(Line { channel, ..Line::default() });
                    fluxes.push([f32::MIN_POSITIVE, 0.0, 0.0]);
                }
                if starts || lane == 0 {
                    self.runs.push((self.lines.len() - 1, lane..lane));
                }
                self.runs.last_mut().expect("one was just added").1.end += 1;
                let line = self.lines.last_mut().expect("one was just added");
                line.peak_k = line.peak_k.max(height_k);
                if let (Some([thinned_k, warmed_k]), Some(flux)) = (probes_k, fluxes.last_mut()) {
                    *flux = [flux[0] + height_k, flux[1] + thinned_k[channel].abs(), flux[2] + warmed_k[channel].abs()];
                }
                (has_fallen, last_k) = (!starts && (has_fallen || height_k < last_k), height_k);
            }
            runs.push(first_run..self.runs.len());
            next = index + 1;
        }
        for (line, [own, thinned, warmed]) in self.lines.iter_mut().zip(fluxes) {
            line.strength = self.own.strength;
            if warmed > 0.0 {
                let character = Character::new([thinned, warmed].map(|flux| f64::from(flux) / f64::from(own)));
                let [strength, shape] = character.scatter().map(|share| structure * share);
                (line.strength, line.shape_k) = (line.strength.hypot(strength), shape as f32 * line.peak_k);
                (line.character, line.trends) = (character, character.trends().map(|share| structure * share));
            }
        }
        runs
    }

    fn block(&self, index: usize, own_k: &Values, runs: Range<usize>) -> Block {
        let [data_k, noise_k, others_k] =
            [&self.fixed.data_k[..], &self.fixed.noise_k[..], self.fixed.model_k()].map(|all| values(all, index));
        let (mut strengths, mut shapes_k) = ([0.0; BLOCK], [0.0; BLOCK]);
        for (line, lanes) in &self.runs[runs.clone()] {
            strengths[lanes.clone()].fill(self.lines[*line].strength as f32);
            shapes_k[lanes.clone()].fill(self.lines[*line].shape_k);
        }
        let variance = |at: usize| {
            noise_k[at].powi(2)
                + shapes_k[at].powi(2)
                + (self.own.shape as f32 * own_k[at]).powi(2)
                + (self.usual.shape as f32 * others_k[at]).powi(2)
        };
        Block {
            index,
            target_k: from_fn(|at| if data_k[at].is_nan() { 0.0 } else { data_k[at] - others_k[at] }),
            weights: from_fn(|at| if data_k[at].is_nan() { 0.0 } else { 1.0 / variance(at) }),
            spread_k: [from_fn(|at| strengths[at] * own_k[at]), others_k.map(|k| k * self.usual.strength as f32)],
            runs,
        }
    }

    /// Over `size` unknowns, of which the first `count` are the workspace's variables.
    fn sums(&self, workspace: &Workspace, count: usize, size: usize, faint_too: bool) -> Sums {
        let around = Quadratic { cost: 0.0, slopes: DVector::zeros(size), curvature: DMatrix::zeros(size, size) };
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
                    fresh = self.block(index, &[0.0; BLOCK], 0..0);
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
            let runs = self.runs[block.runs.clone()].iter();
            for (line, lanes) in runs.filter(|(line, _)| faint_too || self.lines[*line].is_bright) {
                let probes = block.probes(lanes);
                let project = |row: &Values| Vector2::new(dot(&probes[0], row), dot(&probes[1], row));
                sums.residuals[*line] -= project(model_k);
                rows.iter().for_each(|&(variable, row)| sums.slopes[line * count + variable] += project(row));
            }
        }
        sums
    }

    /// Half of chi-square, less a constant, for a workspace that was evaluated with slopes against `count` variables.
    ///
    /// After those come the trends, and with a band, the gains of its windows. Both are at zero, and have no priors.
    pub fn quadratic(&self, workspace: &Workspace, count: usize, band: Option<&Band>) -> Quadratic {
        let size = count + TRENDS + band.map_or(0, gain_count);
        let Sums { mut around, residuals, slopes } = self.sums(workspace, count, size, band.is_some());
        let (mut active, mut factors) = (Vec::new(), Vec::new());
        let lines = self.lines.iter().zip(residuals).zip(slopes.chunks(count));
        for ((line, residual), slopes) in lines.filter(|((line, _), _)| line.is_bright || band.is_some()) {
            factors.clear();
            factors.extend((count..).zip(line.trends).filter(|(_, factor)| *factor != 0.0));
            factors.extend(band.map(|band| {
                let window = band.segments.partition_point(|segment| segment.start <= line.channel) - 1;
                (count + TRENDS + window * gain_count(band) / band.segments.len(), 1.0)
            }));
            let departure = line.inverse * residual;
            around.cost -= 0.5 * residual.dot(&departure);
            active.clear();
            for (variable, slope) in slopes.iter().enumerate().filter(|(_, slope)| **slope != Vector2::zeros()) {
                active.push((variable, slope));
                let solved = line.inverse * slope;
                around.slopes[variable] += solved.dot(&residual);
                active.iter().for_each(|&(other, slope)| around.curvature[(other, variable)] -= solved.dot(slope));
                let overlap = solved.x / line.strength;
                factors.iter().for_each(|&(at, factor)| around.curvature[(variable, at)] += factor * overlap);
            }
            for (nth, &(at, factor)) in factors.iter().enumerate() {
                around.slopes[at] -= factor * departure.x / line.strength;
                let weighted = factor * line.information();
                factors[..=nth].iter().for_each(|&(other, factor)| around.curvature[(other, at)] += factor * weighted);
            }
        }
        around.curvature.fill_lower_triangle_with_upper_triangle();
        around
    }

    /// For each line, the information in it on a factor that multiplies the model, and that times the factor's estimate.
    pub fn amplitudes(&self) -> impl Iterator<Item = (f64, f64)> {
        self.lines.iter().map(|line| (line.information(), (line.inverse * line.target).x / line.strength))
    }

    /// For each line, its character, and the square of its height over the noise and the blends.
    pub fn characters(&self) -> impl Iterator<Item = (Character, f64)> {
        self.lines.iter().map(|line| (line.character, line.information() / line.inverse.m11.max(1e-12)))
    }

    /// What the residuals of a best fit say about the scatter, once the best `trends` are taken out.
    pub fn residual_stats(&self, workspace: &Workspace, covariance: &DMatrix<f64>, trends: &[f64]) -> ResidualStats {
        let count = covariance.nrows();
        let Sums { residuals, slopes, .. } = self.sums(workspace, count, count, false);
        let (mut of_lines, mut departures) = (Vec::new(), Vec::new());
        for ((line, residual), slopes) in self.lines.iter().zip(residuals).zip(slopes.chunks(count)) {
            let trend = line.trends.iter().zip(trends).map(|(a, b)| a * b).sum::<f64>() / line.strength;
            let departure = line.inverse * (residual + Vector2::new(trend, 0.0));
            let share = 1.0 - line.inverse.m11;
            if share > FAINT {
                let pull = DVector::from_iterator(count, slopes.iter().map(|slope| (line.inverse * slope).x));
                let leverage = pull.dot(&(covariance * &pull)) / share;
                of_lines.push(Witness {
                    share: share * (self.own.strength / line.strength).powi(2),
                    square: (departure.x - trend).powi(2) / share,
                    freedom: (1.0 - leverage).max(0.0),
                });
            }
            departures.push(departure);
        }
        let mut of_channels = Vec::new();
        for block in &self.blocks {
            let model_k = values(workspace.values_k(), block.index);
            for (at, lanes) in self.runs[block.runs.clone()].iter().filter(|(at, _)| self.lines[*at].is_bright) {
                let (line, departure) = (&self.lines[*at], &departures[*at]);
                for at in lanes.clone() {
                    let (weight, spread) =
                        (f64::from(block.weights[at]), Vector2::from_fn(|row, _| f64::from(block.spread_k[row][at])));
                    let share = weight * (self.own.shape * spread.x / line.strength).powi(2);
                    if share > FAINT {
                        let left_k = f64::from(block.target_k[at] - model_k[at]) - spread.dot(departure);
                        let leverage = weight * spread.dot(&(line.inverse * spread));
                        of_channels.push(Witness { share, square: weight * left_k * left_k, freedom: 1.0 - leverage });
                    }
                }
            }
        }
        ResidualStats { of_lines, of_channels }
    }
}

impl Line {
    /// On a factor that multiplies it.
    fn information(&self) -> f64 {
        (1.0 - self.inverse.m11).max(0.0) / self.strength.powi(2)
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
