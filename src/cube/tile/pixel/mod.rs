//! Fits one pixel.
//!
//! A asymmetric likelihood steers, since other molecules' lines cannot lure it. But it makes little of one strong line
//! or of many faint ones, so the symmetric one decides what is there and, with unexplained features masked, measures it.

mod conclude;

use super::search::{self, DESCENT, OFFSET};
use super::{Pixel, Plan};
use crate::forward::ForwardModel;
use crate::inference::least_squares::Residual;
use crate::inference::{FixedModel, Likelihood, Objective, ParameterMap, Part, stream};
use crate::source::Layer;
use crate::survey::band::Band;
use crate::survey::{Survey, clean, noise};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The gain of a detection: half the chi-square of 5σ.
const DETECTION: f64 = 12.5;
/// The search's likelihood with an even core, which does not pull faint molecules down.
const STEERING: Likelihood = Likelihood { above: [3.0, 1.0 / 6.0], below: [6.0, 1.0 / 12.0], ..Likelihood::ASYMMETRIC };
/// Molecules are fitted together up to this many variables. Past it, the cost of a step grows as their cube.
const MOST_VARIABLES: usize = 80;
/// A fit has failed if its misfit is this many times its neighbour's.
const FAILURE: f32 = 1.3;
/// How far, in line widths, one molecule's velocity may move against the others' across a map.
const ASTRAY_FWHM: f64 = 1.5;

/// Where a parameter map ended, and so where it starts in the next pixel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Guess {
    x: Vec<f64>,
    is_on: bool,
    /// The mean square of the residual under its lines, in units of what is expected.
    misfit: f32,
}

struct Bench<'a> {
    plan: &'a Plan,
    forward: ForwardModel,
    /// The data less its baseline, under the parameter maps that are on.
    fixed: FixedModel,
    guesses: Vec<Guess>,
    was_searched: Vec<bool>,
    place: [usize; 2],
}

pub fn fit(
    reference: &ForwardModel,
    plan: &Plan,
    mut survey: Survey,
    place: [usize; 2],
    neighbour: Option<Vec<Guess>>,
) -> (Pixel, Vec<Guess>) {
    for (window, &has_continuum) in survey.windows.iter_mut().zip(&plan.has_continuum) {
        clean::subtract_continuum(window, Some(has_continuum));
    }
    let bins = std::cell::RefCell::new(reference.band.segments.iter().map(|segment| segment.bin));
    let band = Band::new(&survey, |_| bins.borrow_mut().next().unwrap_or(1));
    let unknown = |parameters: &ParameterMap| Guess { x: parameters.start(), is_on: false, misfit: 1.0 };
    let is_first = neighbour.is_none();
    let mut bench = Bench {
        plan,
        fixed: FixedModel::new(band.data_k.clone(), band.noise_k.clone()),
        forward: reference.with_band(band),
        guesses: neighbour.unwrap_or_else(|| plan.parameter_maps.iter().map(unknown).collect()),
        was_searched: vec![false; plan.parameter_maps.len()],
        place,
    };
    let all = 0..plan.parameter_maps.len();
    bench.repaint();
    if is_first {
        all.clone().for_each(|index| bench.look_for(index, Likelihood::ASYMMETRIC));
    }
    bench.descend();
    bench.measure_noise();
    let mut has_changed = false;
    for index in all.clone() {
        let is_astray = bench.guesses[index].is_on && bench.is_astray(index, &bench.guesses[index].x);
        if is_astray {
            bench.set(index, None);
        }
        let Guess { is_on, misfit, .. } = bench.guesses[index];
        let (now, spread) = if is_on { bench.misfit(index) } else { (0.0, 0.0) };
        let has_failed = is_first || is_astray || now > misfit.max(1.0) * (FAILURE + spread);
        has_changed |= has_failed && bench.search(index);
    }
    if has_changed {
        bench.descend();
        bench.measure_noise();
    }
    for index in all {
        // A molecule that has faded, or that its neighbour led astray, gets one look from scratch.
        if bench.guesses[index].is_on && bench.gain(&bench.layers(index)) < DETECTION {
            bench.set(index, None);
        }
        if !bench.guesses[index].is_on {
            bench.look_for(index, bench.even_handed());
        }
        bench.guesses[index].misfit = if bench.guesses[index].is_on { bench.misfit(index).0 } else { 1.0 };
    }
    let guesses = bench.guesses.clone();
    (bench.conclude(), guesses)
}

impl Bench<'_> {
    fn on(&self) -> impl Iterator<Item = usize> {
        (0..self.guesses.len()).filter(|&index| self.guesses[index].is_on)
    }

    /// None of a parameter map that is off.
    fn layers(&self, index: usize) -> Vec<Layer> {
        let mut layers = Vec::new();
        if self.guesses[index].is_on {
            self.plan.parameter_maps[index].layers(&self.guesses[index].x, &mut layers);
        }
        layers
    }

    fn layers_of(&self, indices: &[usize]) -> Vec<Layer> {
        indices.iter().flat_map(|&index| self.layers(index)).collect()
    }

    fn repaint(&mut self) {
        let layers = self.layers_of(&self.on().collect::<Vec<_>>());
        self.fixed = FixedModel::new(self.fixed.data_k.to_vec(), self.fixed.noise_k.to_vec());
        self.fixed.exchange(&self.forward, &[], &layers);
    }

    fn objective<'a>(&'a self, fixed: &'a FixedModel) -> Objective<'a> {
        let likelihood = Likelihood { scatter: self.scatter().clamp(0.02, STEERING.scatter), ..STEERING };
        Objective { forward: &self.forward, fixed, likelihood, shift: 0 }
    }

    fn even_handed(&self) -> Likelihood {
        Likelihood { scatter: self.scatter(), ..Likelihood::SYMMETRIC }
    }

    /// Of one channel from the model, as a share of it.
    fn scatter(&self) -> f32 {
        self.plan.scatter.strength.hypot(self.plan.scatter.shape) as f32
    }

    /// Of layers that are in the model.
    fn gain(&self, layers: &[Layer]) -> f64 {
        let fixed = self.fixed.without(&self.forward, layers);
        Objective { likelihood: self.even_handed(), ..self.objective(&fixed) }.gain(layers)
    }

    /// Moves a parameter map, or turns it off.
    fn set(&mut self, index: usize, x: Option<Vec<f64>>) {
        let old = self.layers(index);
        let guess = &mut self.guesses[index];
        guess.is_on = x.map(|x| guess.x = x).is_some();
        self.fixed.exchange(&self.forward, &old, &self.layers(index));
    }

    /// How far a parameter map has moved in velocity from the reference pixel. None for a cloud, which is not the source's.
    fn own_shift_kms(&self, index: usize, x: &[f64]) -> Option<f64> {
        let parameters = &self.plan.parameter_maps[index];
        let is_cloud = parameters.parts[0].components[0].1.foreground;
        (!is_cloud).then(|| search::lead(parameters, x, OFFSET) - search::lead(parameters, &parameters.start(), OFFSET))
    }

    /// The shift that this many parameter maps or more agree on, if the one at `index` should follow it.
    fn shift_kms(&self, index: usize, witnesses: usize) -> Option<f64> {
        self.own_shift_kms(index, &self.guesses[index].x)?;
        let shifts = self.on().filter_map(|other| self.own_shift_kms(other, &self.guesses[other].x));
        let mut shifts: Vec<f32> = shifts.map(|kms| kms as f32).collect();
        noise::quantile(&mut shifts, 0.5).filter(|_| shifts.len() >= witnesses).map(f64::from)
    }

    /// Where several molecules agree on a velocity, a fit far from it has found some other molecule's lines.
    fn is_astray(&self, index: usize, x: &[f64]) -> bool {
        let shifts = self.own_shift_kms(index, x).zip(self.shift_kms(index, 3));
        shifts.is_some_and(|(own_kms, usual_kms)| (own_kms - usual_kms).abs() > ASTRAY_FWHM * self.plan.fwhm_kms)
    }

    /// Scans for a parameter map that is off, and turns it on if it is there.
    fn look_for(&mut self, index: usize, likelihood: Likelihood) {
        let (parameters, objective) =
            (&self.plan.parameter_maps[index], Objective { likelihood, ..self.objective(&self.fixed) });
        let (x, cost) = search::scan(objective, parameters, &search::shifts_kms(parameters, self.shift_kms(index, 1)));
        if cost < -DETECTION {
            self.set(index, Some(x));
        }
    }

    /// Searches all of a parameter map's bounds, and says whether that changed anything.
    fn search(&mut self, index: usize) -> bool {
        let (parameters, guess) = (&self.plan.parameter_maps[index], &self.guesses[index]);
        let fixed = self.fixed.without(&self.forward, &self.layers(index));
        let (objective, known) = (self.objective(&fixed), guess.is_on.then_some(&guess.x[..]));
        let random = stream(self.plan.seed, &format!("pixel {:?}, recipe {index}", self.place));
        let (x, cost) = search::global(objective, parameters, known, self.shift_kms(index, 3), random);
        let before = known.map_or(0.0, |known| objective.cost(parameters, known));
        // Where the model is only roughly right, a slightly lower minimum elsewhere is no better.
        let margin = 1.0 + 0.2 * f64::from(self.scatter()) * before.abs();
        let is_better = cost < before - margin && !self.is_astray(index, &x) && cost < -DETECTION;
        self.was_searched[index] = true;
        if is_better {
            self.set(index, Some(x));
        }
        is_better
    }

    /// The parameter maps that are on, in as few sets as are quick to fit.
    fn sets(&self) -> Vec<Vec<usize>> {
        let (mut sets, mut size) = (Vec::<Vec<usize>>::new(), MOST_VARIABLES);
        for index in self.on() {
            size += self.guesses[index].x.len();
            if size > MOST_VARIABLES {
                sets.push(Vec::new());
                size = self.guesses[index].x.len();
            }
            sets.last_mut().expect("the first recipe starts a set").push(index);
        }
        sets
    }

    /// One parameter map for a set, which starts from where each of them is.
    fn joined(&self, set: &[usize]) -> ParameterMap {
        let mut joined = ParameterMap::default();
        for &index in set {
            let (parameters, first) = (&self.plan.parameter_maps[index], joined.variables.len());
            joined.parts.extend(parameters.parts.iter().map(|part| Part {
                members: part.members.iter().map(|&(entry, ratio)| (entry, first + ratio)).collect(),
                components: part.components.iter().map(|&(at, is_cloud)| (at.map(|at| first + at), is_cloud)).collect(),
            }));
            let variables = parameters.variables.iter().zip(&self.guesses[index].x);
            joined
                .variables
                .extend(variables.map(|(variable, &start)| crate::inference::Variable { start, ..*variable }));
        }
        joined
    }

    /// Has `solve` move a set, against the rest of the model.
    fn refit(&mut self, set: &[usize], solve: impl FnOnce(&Self, ParameterMap, &FixedModel) -> Vec<f64>) {
        let mut fixed = self.fixed.without(&self.forward, &self.layers_of(set));
        let mut x = solve(self, self.joined(set), &fixed).into_iter();
        for &index in set {
            self.guesses[index].x.fill_with(|| x.next().expect("the set has this many variables"));
        }
        fixed.exchange(&self.forward, &[], &self.layers_of(set));
        self.fixed = fixed;
    }

    fn descend(&mut self) {
        for set in self.sets() {
            self.refit(&set, |bench, parameters, fixed| {
                bench.objective(fixed).descend(&parameters, parameters.start(), DESCENT).0
            });
        }
    }

    /// Takes the baseline and the noise from the residual, since a forest of lines hides both in the data.
    fn measure_noise(&mut self) {
        let (band, model_k) = (&self.forward.band, self.fixed.model_k());
        let scatter = self.scatter();
        let mut residual_k: Vec<f32> = band.data_k.iter().zip(model_k).map(|(data, model)| data - model).collect();
        let spread_k = spread(&band.noise_k, model_k, scatter);
        // Only channels with no line in them speak for the baseline.
        let wary_k = spread(&band.noise_k, model_k, 1.0);
        let baseline_k = noise::baseline(band, self.plan.fwhm_kms, &residual_k, &wary_k);
        let mut data_k = band.data_k.clone();
        if is_real(band, &baseline_k, &wary_k, self.plan.fwhm_kms) {
            for ((data_k, residual_k), baseline_k) in data_k.iter_mut().zip(&mut residual_k).zip(baseline_k) {
                (*data_k, *residual_k) = (*data_k - baseline_k, *residual_k - baseline_k);
            }
        }
        for ((residual_k, spread_k), noise_k) in residual_k.iter_mut().zip(spread_k).zip(&band.noise_k) {
            *residual_k = if spread_k < 1.1 * noise_k { *residual_k } else { f32::NAN };
        }
        let band = Band { noise_k: noise::of_residual(band, &residual_k), ..band.clone() };
        let noise_k = Residual::new(&band, &data_k, model_k, self.plan.fwhm_kms, self.plan.scatter).noise_k;
        (self.fixed.data_k, self.fixed.noise_k) = (Arc::new(data_k), Arc::new(noise_k));
        self.forward = self.forward.with_band(band);
        self.repaint();
    }

    /// Under a parameter map's lines, and how far that strays by chance, as a share.
    fn misfit(&self, index: usize) -> (f32, f32) {
        let scatter = self.scatter();
        let own_k = self.forward.spectrum(self.layers(index));
        let (mut sum, mut count) = (0.0, 1e-3f32);
        for (at, model_k) in self.fixed.model_k().iter().enumerate() {
            let (residual_k, noise_k) = (self.fixed.data_k[at] - model_k, self.fixed.noise_k[at]);
            if own_k[at].abs() > 0.5 * noise_k && !residual_k.is_nan() {
                sum += (residual_k.powi(2) / (noise_k.powi(2) + (scatter * model_k).powi(2))).min(100.0);
                count += 1.0;
            }
        }
        (sum / count, 4.0 * (2.0 / count).sqrt())
    }
}

/// The noise, and a share of the model.
fn spread(noise_k: &[f32], model_k: &[f32], share: f32) -> Vec<f32> {
    noise_k.iter().zip(model_k).map(|(noise_k, model_k)| (noise_k.powi(2) + (share * model_k).powi(2)).sqrt()).collect()
}

/// Whether a baseline stands out from what noise alone would give. Taking out one that does not only adds noise.
fn is_real(band: &Band, baseline_k: &[f32], spread_k: &[f32], fwhm_kms: f64) -> bool {
    let widths: f64 = band.segments.iter().map(|at| at.len as f64 * (at.step_kms() / fwhm_kms).min(1.0)).sum();
    let nodes = widths / noise::BASELINE_SPACING_FWHM + band.segments.len() as f64;
    let chi_square: f32 = baseline_k.iter().zip(spread_k).map(|(level_k, spread_k)| (level_k / spread_k).powi(2)).sum();
    f64::from(chi_square) > 3.0 * nodes + 10.0
}
