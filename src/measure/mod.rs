//! Parameters, intervals and limits, from a last fit that has no bias.

pub mod carriers;
pub mod census;
pub(crate) mod estimates;
pub(crate) mod footing;
pub(crate) mod groups;
mod kin;
pub(crate) mod known;
pub(crate) mod limits;
pub(crate) mod masks;
mod non_lte;
mod parents;
pub(crate) mod priors;
mod propagation;
pub mod review;
pub mod tasks;
#[cfg(test)]
mod tests;
mod thick_core;
mod totals;
pub mod whole;

pub use totals::check_names;

use crate::executor::{Executor, Scene, Serial, Task};
use crate::forward::ForwardModel;
use crate::identify::conditions::Conditions;
use crate::identify::features::Lines;
use crate::identify::findings::{Feature, Findings};
use crate::inference::least_squares::{Fit, Scatter};
use crate::inference::{FixedModel, Likelihood, Objective};
use crate::physics::C_KMS;
use crate::settings::{Method, Settings};
use crate::source::spec::{self, MoleculeSpec};
use crate::source::{Layer, Molecule};
use crate::survey::{Survey, noise};
use anyhow::Result;
use groups::Group;
use masks::Masks;
use priors::Priors;
use std::sync::Arc;
use tasks::FitTask;

/// What to expect of LTE and Gaussian lines until the data says otherwise.
pub(crate) const USUAL: Scatter = Scatter { strength: 0.15, shape: 0.1 };
/// Each pass has the scatter, the blends and the priors that the one before it found.
const PASSES: usize = 3;
/// In a pass, each group's weights are set this many times at most.
const DESCENTS: usize = 2;
/// Molecules that share a blend would overshoot if all moved at once.
const WAVES: usize = 2;
const INTERVALS: &str = "Intervals allow for";

/// Lays the findings of the paper's method, which bins until a line is about one channel wide, on channels that
/// resolve the lines, and gives them a baseline.
pub fn resolve_lines(settings: &Settings, survey: &Survey, findings: &mut Findings) {
    let conditions = Conditions::of_width(findings.fwhm_kms);
    let forward = ForwardModel::new(conditions.resolved_band(settings, survey), &findings.entries, findings.v_lsr_kms);
    let model_k = forward.spectrum(findings.molecules.iter().flat_map(Molecule::layers));
    let band = forward.band;
    let residual_k: Vec<f32> = band.data_k.iter().zip(&model_k).map(|(data, model)| data - model).collect();
    let spread_k: Vec<f32> =
        band.noise_k.iter().zip(&model_k).map(|(noise, model)| noise.hypot(USUAL.strength as f32 * model)).collect();
    findings.baseline_k = noise::baseline(&band, findings.fwhm_kms, &residual_k, &spread_k);
    (findings.band, findings.model_k) = (band, model_k);
    findings.assumptions.push("The last fit is on channels that resolve the lines, above a smooth baseline.".into());
}

/// Refits the findings' molecules, and fills in the verdicts' estimates, ratios and upper limits.
///
/// `known` is the model that the run started from.
pub fn run(
    settings: &Settings,
    findings: &mut Findings,
    known: &[MoleculeSpec],
    executor: &mut dyn Executor,
) -> Result<()> {
    let restored = known::restore(known, &mut findings.molecules);
    non_lte::attach(settings, findings)?;
    let mut measurer = Measurer::new(findings, executor);
    // The paper's model has no zones, and a user's stays as it is.
    if settings.numbers.zones != Some(false) && settings.method == Method::Joint && known.is_empty() {
        let sentence = thick_core::adopt(&measurer.forward, findings);
        findings.assumptions.extend(sentence);
    }
    let mut specs = known::specs(known, &findings.molecules);
    if settings.method == Method::Paper {
        spec::tie_states(&mut specs[..findings.molecules.len() - restored], &findings.entries, settings.shared);
    }
    let mut groups = measurer.fit(settings, findings, &mut specs)?;
    if non_lte::adopt(&mut measurer, settings, findings, &mut specs, &groups)? {
        groups = measurer.fit(settings, findings, &mut specs)?;
    }
    // The method has decided whose each line is. Its opacity and shares are those of the last fit.
    let fresh = measurer.lines(settings, findings, &layers(&groups));
    let carrier = |feature: &Feature| feature.carrier.as_ref().map(|carrier| carrier.entry);
    for feature in &mut findings.lines {
        let reach_mhz = 0.2 * feature.freq_mhz * findings.fwhm_kms / C_KMS;
        let next = fresh.get(fresh.partition_point(|other| other.freq_mhz < feature.freq_mhz - reach_mhz));
        if let Some(same) =
            next.filter(|next| next.freq_mhz < feature.freq_mhz + reach_mhz && carrier(next) == carrier(feature))
        {
            (feature.carrier, feature.others) = (same.carrier.clone(), same.others.clone());
        }
    }
    census::fill_in(&measurer.forward, &measurer.whole(&layers(&groups)), &layers(&groups), findings);
    measurer.conclude(settings, findings, &groups)
}

/// The last fit of the molecule that holds an entry, which must be in the model, and the model without it.
///
/// `specs` are the findings' molecules with their constraints, or empty if all is free.
pub(crate) fn last_fit(
    settings: &Settings,
    findings: &Findings,
    specs: &[MoleculeSpec],
    entry: usize,
) -> Result<(Arc<ForwardModel>, FixedModel, Fit)> {
    let specs = if specs.is_empty() { known::specs(&[], &findings.molecules) } else { specs.to_vec() };
    let (mut serial, mut groups) = (Serial::default(), groups::of(&specs, findings));
    let mut measurer = Measurer::new(findings, &mut serial);
    let mut whole = measurer.for_fitting(settings, findings, &layers(&groups));
    let mut priors = Priors::new(findings, &specs, &groups);
    priors.update(&measurer.forward, &mut groups);
    measurer.pass(&mut groups, &mut whole, 0)?;
    priors.update(&measurer.forward, &mut groups);
    groups.retain(|group| group.layers.iter().any(|layer| layer.entry == entry));
    // An entry's clouds are fitted apart from its emission, which is then the one meant.
    groups.sort_by_key(|group| group.layers.iter().all(|layer| layer.component.foreground));
    let fit = groups[0].fit(measurer.scatter);
    let others = whole.without(&measurer.forward, &fit.layers);
    Ok((measurer.forward, others, fit))
}

/// The data, and the means to fit it.
struct Measurer<'a> {
    forward: Arc<ForwardModel>,
    /// Less the baseline.
    data_k: Vec<f32>,
    fwhm_kms: f64,
    scatter: Scatter,
    executor: &'a mut dyn Executor,
}

impl<'a> Measurer<'a> {
    fn new(findings: &Findings, executor: &'a mut dyn Executor) -> Self {
        Self {
            forward: Arc::new(ForwardModel::of_placed_lines(
                findings.band.clone(),
                &findings.entries,
                findings.v_lsr_kms,
                findings.fwhm_kms,
            )),
            data_k: findings
                .band
                .data_k
                .iter()
                .zip(&findings.baseline_k)
                .map(|(data, baseline)| data - baseline)
                .collect(),
            fwhm_kms: findings.fwhm_kms,
            scatter: USUAL,
            executor,
        }
    }

    /// Fits the specs, and makes them the findings' model.
    fn fit(&mut self, settings: &Settings, findings: &mut Findings, specs: &mut [MoleculeSpec]) -> Result<Vec<Group>> {
        self.executor.announce("measuring");
        let mut groups = groups::of(specs, findings);
        let mut priors = Priors::new(findings, specs, &groups);
        let mut fixed = self.for_fitting(settings, findings, &layers(&groups));
        for pass in 1..=PASSES {
            // Until then the fits are on their way, and must not lose the lines that they have yet to match.
            if pass == PASSES {
                fixed = self.for_fitting(settings, findings, &layers(&groups));
            }
            priors.update(&self.forward, &mut groups);
            self.pass(&mut groups, &mut fixed, DESCENTS)?;
        }
        priors.settle(&mut groups);
        groups.iter().for_each(|group| group.update(specs));
        findings.molecules = specs.iter().map(|spec| spec.molecule.clone()).collect();
        findings.model_k = self.forward.spectrum(layers(&groups));
        Ok(groups)
    }

    /// Fits each group once, on top of all the others. `fixed` is the whole model, and follows them.
    fn pass(&mut self, groups: &mut [Group], fixed: &mut FixedModel, most_descents: usize) -> Result<()> {
        for wave in 0..WAVES {
            let mut members: Vec<&mut Group> = groups.iter_mut().skip(wave).step_by(WAVES).collect();
            let jobs = members.iter().map(|group| FitTask { fit: group.fit(self.scatter), most_descents }).collect();
            let (mut old, mut new) = (Vec::new(), Vec::new());
            for (group, fitted) in members.iter_mut().zip(self.run_all(fixed, jobs)?) {
                old.extend(group.move_to(&fitted.x));
                new.extend(&group.layers);
                group.fitted = Some(fitted);
            }
            fixed.exchange(&self.forward, &old, &new);
        }
        self.scatter = pooled_scatter(groups);
        Ok(())
    }

    /// A model on the data that the last fit takes: without unexplained features, or lines over `max_opacity`.
    fn for_fitting(&self, settings: &Settings, findings: &Findings, layers: &[Layer]) -> FixedModel {
        let mut fixed = Masks::new(&findings.band, &self.whole(layers), self.fwhm_kms, self.scatter).for_fitting();
        if let Some(most) = settings.numbers.max_opacity {
            masks::blank_thick_lines(&mut fixed, findings, layers, most);
        }
        fixed
    }

    fn conclude(&mut self, settings: &Settings, findings: &mut Findings, groups: &[Group]) -> Result<()> {
        findings.assumptions.retain(|earlier| {
            ![INTERVALS, limits::ASSUMPTION, non_lte::ASSUMPTION].iter().any(|start| earlier.starts_with(start))
        });
        estimates::fill_in(settings, findings, groups);
        findings.assumptions.extend(non_lte::describe(findings));
        if !groups.is_empty() {
            let [strength, shape] = [self.scatter.strength, self.scatter.shape].map(|share| 100.0 * share);
            let [shared, own] = settings.numbers.calibration_errors().map(|share| 100.0 * share);
            findings.assumptions.push(format!(
                "{INTERVALS} a scatter from the model of {strength:.0} % in a line's strength and {shape:.0} % in its shape, estimated from the residual, \
                 and for calibration errors of {shared:.0} % in all windows and {own:.0} % in each."
            ));
        }
        let fixed = Masks::new(&findings.band, &self.whole(&layers(groups)), self.fwhm_kms, self.scatter).for_limits();
        limits::fill_in(self, &fixed, settings, findings)
    }

    /// A model on the data and its noise as they are.
    fn whole(&self, layers: &[Layer]) -> FixedModel {
        let mut fixed = FixedModel::new(self.data_k.clone(), self.forward.band.noise_k.clone());
        fixed.exchange(&self.forward, &[], layers);
        fixed
    }

    fn lines(&self, settings: &Settings, findings: &Findings, layers: &[Layer]) -> Vec<Feature> {
        let lines = Lines {
            forward: &self.forward,
            entries: &findings.entries,
            fixed: &self.whole(layers),
            fwhm_kms: self.fwhm_kms,
        };
        lines.table(layers, settings.method == Method::Joint)
    }

    fn gain(&self, fixed: &FixedModel, layers: &[Layer]) -> f64 {
        Objective { forward: &self.forward, fixed, likelihood: Likelihood::ASYMMETRIC }.gain(layers)
    }

    fn run_all<T: Task<Background = FixedModel>>(
        &mut self,
        whole: &FixedModel,
        tasks: Vec<T>,
    ) -> Result<Vec<T::Output>> {
        self.executor.run_all(&Scene::new(&self.forward, whole.clone()), tasks)
    }
}

fn layers(groups: &[Group]) -> Vec<Layer> {
    groups.iter().flat_map(|group| group.layers.iter().copied()).collect()
}

/// The geometric mean over the molecules. None counts for more than ten lines, so that none speaks for all.
pub(crate) fn pooled_scatter(groups: &[Group]) -> Scatter {
    let known = groups
        .iter()
        .filter_map(|group| group.fitted.as_ref())
        .map(|fitted| (fitted.witnesses.min(10.0), fitted.scatter));
    let known: Vec<(f64, Scatter)> = known.chain([(1.0, USUAL)]).collect();
    let mean = |part: fn(&Scatter) -> f64| {
        let sum: f64 = known.iter().map(|(weight, scatter)| weight * part(scatter).ln()).sum();
        (sum / known.iter().map(|(weight, _)| weight).sum::<f64>()).exp()
    };
    Scatter { strength: mean(|scatter| scatter.strength), shape: mean(|scatter| scatter.shape) }
}
