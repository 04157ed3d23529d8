//! Fits one pixel, from its own spectrum and the plan alone. So no pixel depends on its neighbours, or on its tile.
//!
//! A scan finds a velocity, the molecules that show there are added, and all descend together. That repeats on the
//! residual. An asymmetric likelihood steers, since other molecules' lines cannot lure it. But it makes little of one
//! strong line or of many faint ones, so the symmetric one decides what is there.

mod background;
mod conclude;
mod intensity;
mod limit;
mod scan;

pub use conclude::{Finding, Measured, Pixel, Probe};

use super::plan::{Kind, Plan, Role};
use crate::forward::ForwardModel;
use crate::identify::findings::Findings;
use crate::inference::{Descent, FixedModel, Likelihood, Objective, ParameterMap, search};
use crate::source::{Layer, Parameter};
use crate::survey::Survey;
use crate::survey::noise::quantile;
use scan::{Match, Scan, Velocity};
use std::borrow::Cow;

/// The gain of a detection: half the chi-square of 5σ.
const DETECTION: f64 = 12.5;
/// A molecule whose matched filter is under this is not tried: no fit would make a detection of it.
const PROMISING_SIGMAS: f32 = 3.2;
/// The search's likelihood with an even core, which does not pull faint molecules down.
const STEERING: Likelihood = Likelihood { above: [3.0, 1.0 / 6.0], below: [6.0, 1.0 / 12.0], ..Likelihood::ASYMMETRIC };
/// It stops early, as the last fit finishes the work.
const DESCENT: Descent = Descent { most_steps: 30, tolerance: 0.5, relative: 3e-4 };
/// Molecules are fitted together up to this many variables. Past it, the cost of a step grows as their cube.
const MOST_VARIABLES: usize = 80;
/// Enough for two velocities, a false lead, and a last look for faint molecules.
const MOST_ROUNDS: usize = 4;
/// How far, in line widths, one molecule's velocity may move against the others' across a map.
const ASTRAY_FWHM: f64 = 1.5;
/// Two components that are nearer than this share of their mean width are one line that is not Gaussian.
const RESOLVED_FWHM: f64 = 0.7;
/// A fit has failed if the mean square of the residual under its lines is this many times what is expected.
const FAILURE: f32 = 2.0;

struct Fitter<'a> {
    plan: &'a Plan,
    forward: Cow<'a, ForwardModel>,
    /// The data less its baseline, under the groups that are on.
    fixed: FixedModel,
    /// For each group that is on, its parameters, which start from their best values so far.
    fits: Vec<Option<ParameterMap>>,
    was_searched: Vec<bool>,
    /// For each group, whether it has been tried and found wanting. Only a new velocity gives it another chance.
    was_dropped: Vec<bool>,
    /// The offsets of the pixel's gas.
    velocities_kms: Vec<f64>,
}

/// `findings` lends its band and its entries to the last fit. Its verdicts are overwritten.
pub fn fit(forward: &ForwardModel, plan: &Plan, findings: &mut Findings, survey: Survey) -> Pixel {
    let mut band = background::band(survey, &forward.band, plan);
    let mut fitter = Fitter {
        plan,
        forward: match band.segments == forward.band.segments {
            true => Cow::Borrowed(forward),
            false => Cow::Owned(forward.with_band(band.clone())),
        },
        fixed: FixedModel::new(band.data_k.clone(), band.noise_k.clone()),
        fits: vec![None; plan.groups.len()],
        was_searched: vec![false; plan.groups.len()],
        was_dropped: vec![false; plan.groups.len()],
        velocities_kms: Vec::new(),
    };
    let (mut sigmas, mut tried_kms) = (fitter.first_look(&band), Vec::new());
    for round in 0..MOST_ROUNDS {
        let (scan, tried) = (Scan::new(plan, &band, sigmas.clone()), tried_kms.len());
        let has_grown = fitter.grow(&scan, &mut tried_kms);
        if has_grown || (round == 0 && !scan.is_quiet()) {
            fitter.descend();
            sigmas = fitter.measure_background(&mut band);
            if fitter.prune() {
                fitter.descend();
                sigmas = fitter.measure_background(&mut band);
            }
        } else if tried_kms.len() == tried {
            break;
        }
    }
    if fitter.rescue() {
        fitter.descend();
        sigmas = fitter.measure_background(&mut band);
        fitter.prune();
    }
    fitter.conclude(&band, sigmas, findings)
}

impl Fitter<'_> {
    fn on(&self) -> impl Iterator<Item = (usize, &ParameterMap)> {
        self.fits.iter().enumerate().filter_map(|(index, fit)| Some((index, fit.as_ref()?)))
    }

    fn indices_on(&self) -> Vec<usize> {
        self.on().map(|(index, _)| index).collect()
    }

    /// None of a group that is off.
    fn layers(&self, indices: &[usize]) -> Vec<Layer> {
        indices.iter().flat_map(|&index| &self.fits[index]).flat_map(|fit| fit.layers_at(&fit.start())).collect()
    }

    /// Moves a group, or turns it off.
    fn set(&mut self, index: usize, fit: Option<ParameterMap>) {
        let old = self.layers(&[index]);
        self.fits[index] = fit;
        self.fixed.exchange(&self.forward, &old, &self.layers(&[index]));
    }

    /// Of one channel from the model, as a share of it.
    fn scatter(&self) -> f32 {
        self.plan.scatter.strength.hypot(self.plan.scatter.shape) as f32
    }

    fn steering<'a>(&'a self, fixed: &'a FixedModel) -> Objective<'a> {
        let likelihood = Likelihood { scatter: self.scatter().clamp(0.05, STEERING.scatter), ..STEERING };
        Objective { forward: &self.forward, fixed, likelihood }
    }

    fn judging<'a>(&'a self, fixed: &'a FixedModel) -> Objective<'a> {
        Objective {
            likelihood: Likelihood { scatter: self.scatter(), ..Likelihood::SYMMETRIC },
            ..self.steering(fixed)
        }
    }

    /// Of layers that are in the model.
    fn gain(&self, layers: &[Layer]) -> f64 {
        self.judging(&self.fixed.without(&self.forward, layers)).gain(layers)
    }

    /// Adds what shows at the velocities that are known and at the likeliest new one. Says whether anything did.
    fn grow(&mut self, scan: &Scan, tried_kms: &mut Vec<f64>) -> bool {
        let mut has_grown = false;
        for kms in self.velocities_kms.clone() {
            has_grown |= self.add_at(scan, Velocity { kms, is_sure: true }, false);
        }
        // What has just been added may be all that the scan shows.
        let on = self.indices_on();
        if let Some(Velocity { kms, is_sure }) =
            (!has_grown).then(|| scan.velocity_kms(tried_kms, &self.velocities_kms, &on)).flatten()
        {
            tried_kms.push(kms);
            has_grown = self.add_at(scan, Velocity { kms, is_sure }, true);
            if has_grown || (self.velocities_kms.is_empty() && scan.shows_foreign(kms)) {
                self.velocities_kms.push(kms);
            }
        }
        // A cloud need not move with the source.
        let mut has_cloud = false;
        for (index, group) in self.plan.groups.iter().enumerate().filter(|(_, group)| group.role == Role::Cloud) {
            if !has_grown
                && self.fits[index].is_none()
                && !self.was_dropped[index]
                && let Some(fit) = scan.near(group, group.home.offset_kms).and_then(|found| self.place(index, found))
            {
                self.set(index, Some(fit));
                has_cloud = true;
            }
        }
        has_grown || has_cloud
    }

    /// Turns on the groups that show near a velocity, the plainest first.
    fn add_at(&mut self, scan: &Scan, Velocity { kms, is_sure }: Velocity, is_new: bool) -> bool {
        let (plan, mut has_grown) = (self.plan, false);
        let is_wanted = |&index: &usize| {
            self.fits[index].is_none()
                && match plan.groups[index].role {
                    Role::Source => is_sure && (is_new || !self.was_dropped[index]),
                    Role::Second => is_new && self.fits[index - 1].is_some(),
                    Role::Cloud => !is_new && !self.was_dropped[index],
                }
        };
        let wanted = (0..plan.groups.len()).filter(is_wanted);
        let mut found: Vec<(usize, Match)> =
            wanted.filter_map(|at| Some((at, scan.near(&plan.groups[at], kms)?))).collect();
        found.sort_by(|a, b| b.1.sigmas.total_cmp(&a.1.sigmas));
        for (index, found) in found {
            let Some(fit) = self.place(index, found) else {
                // At a new velocity, the lines that were not yet fitted may have hidden it.
                self.was_dropped[index] |= !is_new && found.sigmas >= PROMISING_SIGMAS;
                continue;
            };
            if plan.groups[index].role == Role::Second {
                has_grown |= self.split(index, fit);
            } else {
                self.set(index, Some(fit));
                has_grown = true;
            }
        }
        has_grown
    }

    /// A group's parameters at a match, with about the right column. None if the data does not bear it out.
    fn place(&self, index: usize, Match { trial, shift_kms, sigmas }: Match) -> Option<ParameterMap> {
        if sigmas < PROMISING_SIGMAS {
            return None;
        }
        let group = &self.plan.groups[index];
        let mut fit = group.parameters.clone();
        let mut x = search::moved(&fit, &trial.x, Parameter::Offset, shift_kms);
        let (factor, e_folds): (f64, &[f64]) = if trial.kind == Kind::Absorbing {
            if group.role != Role::Cloud {
                x = self.chilled(&mut fit, &x);
            }
            let opacity = fit.layers_at(&x).iter().map(|layer| self.forward.most_opacity(layer)).fold(1e-30, f64::max);
            (opacity.recip(), &[-4.0, -3.0, -2.0, -1.0, 0.0, 1.0])
        } else {
            let residual_k = self.residual_k();
            // Blends make the estimate too high, and opacity too low.
            (trial.template.amplitude(&residual_k, shift_kms).max(1e-3).into(), &[-1.2, -0.2, 0.6])
        };
        let objective = Objective { likelihood: Likelihood::ASYMMETRIC, ..self.steering(&self.fixed) };
        x = search::best_column(objective, &fit, &fit.parts, &x, e_folds.iter().map(|step| step + factor.ln()));
        // Molecules that are tied need not keep the proportions of their home.
        for part in fit.parts.chunks(1).filter(|_| fit.parts.len() > 1) {
            x = search::best_column(objective, &fit, part, &x, [0.0, -3.0, -1.5, 1.5, 3.0, 4.5, 6.0].into_iter());
        }
        let judging = self.judging(&self.fixed);
        let gain = judging.gain(&fit.layers_at(&x));
        if !(0.1 * DETECTION..2.0 * DETECTION).contains(&gain) {
            return (gain > DETECTION).then(|| started(fit, &x));
        }
        // A doubtful one is settled alone, which is much quicker than moving all the others with it.
        let (x, _) = judging.descend(&fit, x, DESCENT);
        (judging.gain(&fit.layers_at(&x)) > DETECTION).then(|| started(fit, &x))
    }

    /// Makes gas colder than the continuum, and has it expect to be so.
    fn chilled(&self, fit: &mut ParameterMap, x: &[f64]) -> Vec<f64> {
        let continuum_k = self.forward.band.segments.iter().map(|segment| segment.continuum_k).fold(0.0, f64::max);
        let step = (0.25 * continuum_k / fit.layers_at(x)[0].component.t_ex_k).ln().min(0.0);
        let cold = search::moved(fit, x, Parameter::TEx, step);
        for (variable, (cold, _)) in fit.variables.iter_mut().zip(cold.iter().zip(x)).filter(|(_, (a, b))| a != b) {
            variable.prior = variable.prior.map(|[_, sigma]| [*cold, sigma]);
        }
        cold
    }

    fn residual_k(&self) -> Vec<f32> {
        self.fixed.data_k.iter().zip(self.fixed.model_k()).map(|(data_k, model_k)| data_k - model_k).collect()
    }

    /// Gives a molecule a second velocity if two fit better than one can, and says whether they do.
    fn split(&mut self, index: usize, second: ParameterMap) -> bool {
        let Some(first) = self.fits[index - 1].clone() else { return false };
        let fixed = self.fixed.without(&self.forward, &self.layers(&[index - 1]));
        let (objective, mut both) = (self.steering(&fixed), first.clone());
        both.append(&second);
        let [(_, one), (x, two)] = [&first, &both].map(|fit| objective.descend(fit, fit.start(), DESCENT));
        let (first, second) = (started(first.clone(), &x), started(second, &x[first.variables.len()..]));
        let is_better = two.cost < one.cost - DETECTION && are_resolved(&first, &second);
        if is_better {
            self.set(index - 1, Some(first));
            self.set(index, Some(second));
        }
        is_better
    }

    /// Turns off what is not detected, or has found another molecule's lines. Says whether that was much.
    fn prune(&mut self) -> bool {
        let (plan, mut was_much) = (self.plan, false);
        self.follow_molecules();
        for index in (0..plan.groups.len()).rev() {
            let (Some(fit), group) = (&self.fits[index], &plan.groups[index]) else { continue };
            let is_far = |kms: &f64| (group.bulk_kms(fit) - kms).abs() > ASTRAY_FWHM * plan.fwhm_kms;
            let is_astray = group.role != Role::Cloud && self.velocities_kms.iter().all(is_far);
            let first = self.fits[index.saturating_sub(1)].as_ref().filter(|_| group.role == Role::Second);
            let gain = self.gain(&self.layers(&[index]));
            if gain < DETECTION || is_astray || first.is_some_and(|first| !are_resolved(first, fit)) {
                self.set(index, None);
                self.was_dropped[index] = true;
                was_much |= gain > DETECTION;
            }
        }
        for index in (0..plan.groups.len()).filter(|&index| plan.groups[index].role == Role::Second) {
            // The brighter of two velocities comes first.
            let gain = |index: usize| self.gain(&self.layers(&[index]));
            if self.fits[index].is_some() && (self.fits[index - 1].is_none() || gain(index) > gain(index - 1)) {
                self.fits.swap(index - 1, index);
            }
        }
        was_much
    }

    /// Moves each velocity to the median of the molecules that are nearest to it. Two molecules cannot outvote each other.
    fn follow_molecules(&mut self) {
        let own = self.on().filter(|(index, _)| self.plan.groups[*index].role != Role::Cloud);
        let own_kms: Vec<f64> = own.map(|(index, fit)| self.plan.groups[index].bulk_kms(fit)).collect();
        let mut moved_kms = Vec::new();
        for &kms in &self.velocities_kms {
            let mut near: Vec<f64> =
                own_kms.iter().copied().filter(|&own| self.nearest_kms(own) == Some(kms)).collect();
            if near.len() > 2 {
                near = quantile(&mut near, 0.5).into_iter().collect();
            }
            moved_kms.extend(if near.is_empty() { vec![kms] } else { near });
        }
        self.velocities_kms = moved_kms;
    }

    fn nearest_kms(&self, kms: f64) -> Option<f64> {
        self.velocities_kms.iter().copied().min_by(|a, b| (a - kms).abs().total_cmp(&(b - kms).abs()))
    }

    /// Gives each group that fits badly a global search, and says whether any gained by it.
    fn rescue(&mut self) -> bool {
        let mut has_changed = false;
        for index in 0..self.fits.len() {
            let Some(fit) = self.fits[index].clone().filter(|_| self.has_failed(index)) else { continue };
            let fixed = self.fixed.without(&self.forward, &self.layers(&[index]));
            let objective = self.steering(&fixed);
            let x = search::best(&self.forward, &fixed, &fit, self.plan.settings.seed);
            let ((x, around), before) = (objective.descend(&fit, x, DESCENT), objective.cost(&fit, &fit.start()));
            self.was_searched[index] = true;
            // Where the model is only roughly right, a slightly lower minimum elsewhere is no better.
            if around.cost < before - 1.0 - 0.2 * f64::from(self.scatter()) * before.abs() {
                self.set(index, Some(started(fit, &x)));
                has_changed = true;
            }
        }
        has_changed
    }

    /// Whether the residual under a group's lines is far more than the noise and the usual scatter explain.
    fn has_failed(&self, index: usize) -> bool {
        let (scatter, own_k) = (self.scatter(), self.forward.spectrum(self.layers(&[index])));
        let (mut sum, mut count) = (0.0, 1e-3f32);
        for (at, (own_k, noise_k)) in own_k.iter().zip(self.fixed.noise_k.iter()).enumerate() {
            let model_k = self.fixed.model_k()[at];
            if own_k.abs() > *noise_k && !self.fixed.data_k[at].is_nan() {
                let variance = noise_k.powi(2) + (scatter * model_k).powi(2);
                // Capped, so that a spike or one blend does not decide.
                sum += ((self.fixed.data_k[at] - model_k).powi(2) / variance).min(9.0);
                count += 1.0;
            }
        }
        sum / count > FAILURE + 3.0 * (2.0 / count).sqrt()
    }

    /// The groups that are on, in as few sets as are quick to fit.
    fn sets(&self) -> Vec<Vec<usize>> {
        let (mut sets, mut size) = (Vec::<Vec<usize>>::new(), MOST_VARIABLES);
        for (index, fit) in self.on() {
            size += fit.variables.len();
            if size > MOST_VARIABLES {
                sets.push(Vec::new());
                size = fit.variables.len();
            }
            sets.last_mut().expect("the first group starts a set").push(index);
        }
        sets
    }

    /// Has `solve` move a set, as one parameter map, against the rest of the model.
    fn refit(&mut self, set: &[usize], solve: impl FnOnce(&Self, ParameterMap, &FixedModel) -> Vec<f64>) {
        let mut joined = ParameterMap::default();
        set.iter().flat_map(|&index| &self.fits[index]).for_each(|fit| joined.append(fit));
        let mut fixed = if set.len() == self.on().count() {
            self.bare()
        } else {
            self.fixed.without(&self.forward, &self.layers(set))
        };
        let mut x = solve(self, joined, &fixed).into_iter();
        for &index in set {
            let variables = self.fits[index].iter_mut().flat_map(|fit| &mut fit.variables);
            variables.zip(&mut x).for_each(|(variable, x)| variable.start = x);
        }
        fixed.exchange(&self.forward, &[], &self.layers(set));
        self.fixed = fixed;
    }

    /// The data with no model.
    fn bare(&self) -> FixedModel {
        FixedModel::new(self.fixed.data_k.to_vec(), self.fixed.noise_k.to_vec())
    }

    fn descend(&mut self) {
        for set in self.sets() {
            self.refit(&set, |fitter, joined, fixed| {
                fitter.steering(fixed).descend(&joined, joined.start(), DESCENT).0
            });
        }
    }
}

fn started(mut parameters: ParameterMap, x: &[f64]) -> ParameterMap {
    parameters.variables.iter_mut().zip(x).for_each(|(variable, x)| variable.start = *x);
    parameters
}

fn are_resolved(first: &ParameterMap, second: &ParameterMap) -> bool {
    let [a, b] = [first, second].map(|fit| fit.layers_at(&fit.start())[0].component);
    (a.offset_kms - b.offset_kms).abs() > RESOLVED_FWHM * 0.5 * (a.fwhm_kms + b.fwhm_kms)
}
