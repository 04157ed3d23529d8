//! Parameters, intervals and limits, from a last fit that has no bias.

pub mod carriers;
pub mod census;
pub mod draft;
mod estimates;
pub(crate) mod groups;
mod limits;
pub mod review;
#[cfg(test)]
mod tests;

use crate::fit::measure::{self, Fit, Job, Residual, Scatter};
use crate::fit::{Background, Executor, Objective, Outcome, Scene, Task};
use crate::identify::conditions::Conditions;
use crate::identify::features::Lines;
use crate::identify::findings::{Feature, Findings};
use crate::loss::{Likelihood, Rest};
use crate::model::{Layer, Molecule, Stage};
use crate::physics::C_KMS;
use crate::settings::{Method, Settings};
use crate::survey::{Survey, noise};
use anyhow::Result;
use draft::Draft;
use groups::Group;
use std::sync::Arc;

/// What to expect of LTE and Gaussian lines until the data says otherwise.
pub(crate) const USUAL: Scatter = Scatter { strength: 0.15, shape: 0.1 };
/// The second pass has the scatter, the noise and the blends that the first one found.
const PASSES: usize = 2;
/// Molecules that share a blend would overshoot if all moved at once.
const WAVES: usize = 2;
/// Foreground clouds that let less than this through make a trough.
const TROUGH: f32 = 0.9;
const INTERVALS: &str = "Intervals allow for";

/// Lays the findings of the paper's method, which bins until a line is about one channel wide, on channels that
/// resolve the lines, and gives them a baseline.
pub fn resolve_lines(settings: &Settings, survey: &Survey, findings: &mut Findings) {
    let conditions = Conditions::new(&Settings { fwhm_kms: Some(findings.fwhm_kms), ..settings.clone() }, survey);
    let stage = Stage::new(conditions.resolved_band(settings, survey), &findings.entries, findings.v_lsr_kms);
    let model_k = stage.spectrum(findings.molecules.iter().flat_map(Molecule::layers));
    let band = stage.band;
    let residual_k: Vec<f32> = band.data_k.iter().zip(&model_k).map(|(data, model)| data - model).collect();
    let spread_k: Vec<f32> =
        band.noise_k.iter().zip(&model_k).map(|(noise, model)| noise.hypot(USUAL.strength as f32 * model)).collect();
    findings.baseline_k = noise::baseline(&band, findings.fwhm_kms, &residual_k, &spread_k);
    (findings.band, findings.model_k) = (band, model_k);
    findings.assumptions.push("The last fit is on channels that resolve the lines, above a smooth baseline.".into());
}

/// Refits the findings' molecules, and fills in the verdicts' estimates, ratios and upper limits.
pub fn run(settings: &Settings, findings: &mut Findings, executor: &mut dyn Executor) -> Result<()> {
    let mut drafts: Vec<Draft> = findings.molecules.iter().cloned().map(Draft::from).collect();
    if settings.method == Method::Paper {
        draft::tie_states(&mut drafts, &findings.entries, settings.shared);
    } else {
        drafts.iter_mut().for_each(|draft| groups::trust_ratios(draft, &findings.entries));
    }
    let mut bench = Bench::new(findings, executor);
    let groups = bench.fit(findings, &mut drafts)?;
    // The method has decided whose each line is. Its opacity and shares are those of the last fit.
    let fresh = bench.lines(settings, findings, &layers(&groups));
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
    census::fill_in(&bench.stage, &bench.whole(&layers(&groups)), &layers(&groups), findings);
    bench.conclude(settings, findings, &groups)
}

/// The data, and the means to fit it.
struct Bench<'a> {
    stage: Arc<Stage>,
    /// Less the baseline.
    data_k: Vec<f32>,
    fwhm_kms: f64,
    scatter: Scatter,
    executor: &'a mut dyn Executor,
}

impl<'a> Bench<'a> {
    fn new(findings: &Findings, executor: &'a mut dyn Executor) -> Self {
        Self {
            stage: Arc::new(Stage::new(findings.band.clone(), &findings.entries, findings.v_lsr_kms)),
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

    /// Fits the drafts, and makes them the findings' model.
    fn fit(&mut self, findings: &mut Findings, drafts: &mut [Draft]) -> Result<Vec<Group>> {
        self.executor.announce("measuring");
        let mut groups = groups::of(drafts, findings);
        for pass in 1..=PASSES {
            let mut rest = self.rest(&layers(&groups), true);
            for wave in 0..WAVES {
                let mut members: Vec<&mut Group> = groups.iter_mut().skip(wave).step_by(WAVES).collect();
                let job = |group: &&mut Group| {
                    let scatter = group.fitted.as_ref().map_or(self.scatter, |fitted| fitted.scatter);
                    let (recipe, layers) = (group.recipe.clone(), group.layers.clone());
                    Job::Fit { fit: Fit { recipe, layers, scatter, usual: self.scatter }, is_last: pass == PASSES }
                };
                let jobs = members.iter().map(job).collect();
                let (mut old, mut new) = (Vec::new(), Vec::new());
                for (group, outcome) in members.iter_mut().zip(self.run_all(&rest, jobs)?) {
                    let measure::Outcome::Fit(fitted) = outcome else { unreachable!("a fit gives a fit") };
                    old.extend(group.move_to(&fitted.x));
                    new.extend(&group.layers);
                    group.fitted = Some(fitted);
                }
                rest.exchange(&self.stage, &old, &new);
            }
            self.scatter = pooled_scatter(&groups);
        }
        groups.iter().for_each(|group| group.update(drafts));
        findings.molecules = drafts.iter().map(|draft| draft.molecule.clone()).collect();
        findings.model_k = self.stage.spectrum(layers(&groups));
        Ok(groups)
    }

    fn conclude(&mut self, settings: &Settings, findings: &mut Findings, groups: &[Group]) -> Result<()> {
        findings
            .assumptions
            .retain(|earlier| ![INTERVALS, limits::ASSUMPTION].iter().any(|start| earlier.starts_with(start)));
        estimates::fill_in(settings, findings, groups);
        if !groups.is_empty() {
            let [strength, shape] = [self.scatter.strength, self.scatter.shape].map(|share| 100.0 * share);
            findings.assumptions.push(format!(
                "{INTERVALS} a scatter from the model of {strength:.0} % in a line's strength and {shape:.0} % in its shape, estimated from the residual."
            ));
        }
        let rest = self.rest(&layers(groups), false);
        limits::fill_in(self, &rest, settings, findings)
    }

    /// A model on the data and its noise as they are.
    fn whole(&self, layers: &[Layer]) -> Rest {
        let mut rest = Rest::new(self.data_k.clone(), self.stage.band.noise_k.clone());
        rest.exchange(&self.stage, &[], layers);
        rest
    }

    fn lines(&self, settings: &Settings, findings: &Findings, layers: &[Layer]) -> Vec<Feature> {
        let lines = Lines {
            stage: &self.stage,
            entries: &findings.entries,
            rest: &self.whole(layers),
            fwhm_kms: self.fwhm_kms,
        };
        lines.table(layers, settings.method == Method::Joint)
    }

    fn gain(&self, rest: &Rest, layers: &[Layer]) -> f64 {
        Objective { stage: &self.stage, rest, likelihood: Likelihood::LOPSIDED, shift: 0 }.gain(layers)
    }

    /// A model on the data, with the noise and the mask that its residual calls for.
    fn rest(&self, layers: &[Layer], mask_emission: bool) -> Rest {
        let mut rest = self.whole(layers);
        // A molecule that fits worse than the others must not lose its own lines to the mask.
        let scatter =
            Scatter { strength: self.scatter.strength.max(USUAL.strength), shape: self.scatter.shape.max(USUAL.shape) };
        let residual = Residual::new(&self.stage.band, &self.data_k, rest.model_k(), self.fwhm_kms, scatter);
        let mut data_k = residual.masked(&self.data_k, mask_emission);
        // Masking a trough that fits badly would let the emission behind it fill it in.
        for (at, _) in rest.behind(0).transmission.iter().enumerate().filter(|(_, share)| **share < TROUGH) {
            data_k[at] = self.data_k[at];
        }
        if mask_emission {
            self.level(&mut data_k, rest.model_k(), &residual.noise_k);
        }
        rest.data_k = Arc::new(data_k);
        rest.noise_k = Arc::new(residual.noise_k);
        rest
    }

    /// Takes out the mean of the unknown lines that are too weak to mask, which would make every line read high.
    fn level(&self, data_k: &mut [f32], model_k: &[f32], noise_k: &[f32]) {
        let residual_k: Vec<f32> = data_k.iter().zip(model_k).map(|(data, model)| data - model).collect();
        // So wide that nothing is clipped, and the baseline is a weighted mean.
        let spread = |(noise, model): (&f32, &f32)| 10.0 * (noise + 2.0 * USUAL.strength as f32 * model.abs());
        let spread_k: Vec<f32> = noise_k.iter().zip(model_k).map(spread).collect();
        let level_k = noise::baseline(&self.stage.band, self.fwhm_kms, &residual_k, &spread_k);
        data_k.iter_mut().zip(level_k).for_each(|(data, level)| *data -= level);
    }

    fn run_all(&mut self, rest: &Rest, jobs: Vec<Job>) -> Result<Vec<measure::Outcome>> {
        let scene = Scene { stage: self.stage.clone(), background: Arc::new(Background::Model(rest.clone())) };
        let outcomes = self.executor.run_all(&scene, jobs.into_iter().map(Task::Measure).collect())?;
        Ok(outcomes
            .into_iter()
            .filter_map(|outcome| if let Outcome::Measure(outcome) = outcome { Some(outcome) } else { None })
            .collect())
    }
}

fn layers(groups: &[Group]) -> Vec<Layer> {
    groups.iter().flat_map(|group| group.layers.iter().copied()).collect()
}

/// The geometric mean over the molecules. None counts for more than ten lines, so that none speaks for all.
fn pooled_scatter(groups: &[Group]) -> Scatter {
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
