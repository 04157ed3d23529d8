//! The joint model as it stands, and all that is measured from its residual.

use super::roster::Roster;
use crate::catalog::recombination;
use crate::fit::joint::{Bench, Context, Family, Gas, Job, Outcome};
use crate::fit::{self, Background, Executor, Scene, Task};
use crate::identify::conditions::Conditions;
use crate::loss::{Chance, Change, Likelihood, Rest};
use crate::model::{Layer, Stage};
use crate::physics::C_KMS;
use crate::settings::Settings;
use crate::survey::noise::{self, quantile};
use crate::survey::smooth;
use anyhow::Result;
use std::sync::Arc;

/// Between that of an envelope and that of a hot core.
const USUAL_T_EX_K: f64 = 80.0;

/// An ignored frequency hides this many line widths either side.
const IGNORED_FWHM: f64 = 1.5;

pub struct State {
    pub stage: Arc<Stage>,
    pub context: Context,
    /// In the roster's order. Most are empty.
    pub families: Vec<Family>,
    pub baseline_k: Vec<f32>,
    /// With the ignored frequencies blank, and the baseline still in.
    data_k: Vec<f32>,
}

/// A family to take the place of one in the model, drawn and ready to be weighed.
pub struct Proposal {
    index: usize,
    family: Family,
    change: Change,
    /// Beyond that of the family in the model.
    penalty: f64,
}

impl State {
    pub fn new(
        settings: &Settings,
        conditions: &mut Conditions,
        stage: Stage,
        roster: &Roster,
        first_series: usize,
    ) -> Self {
        let (band, fwhm_kms, offset_kms) = (&stage.band, conditions.fwhm_kms, conditions.offset_kms);
        let beam_arcsec = band.beam_arcsec();
        let sizes_arcsec = [beam_arcsec / 50.0, beam_arcsec * 20.0];
        let offsets_kms = [offset_kms - 3.0 * fwhm_kms, offset_kms + 3.0 * fwhm_kms];
        let defaults = [sizes_arcsec, [4.0, 600.0], [1e9, 3e21], [0.2 * fwhm_kms, 6.0 * fwhm_kms], offsets_kms];
        let bounds = conditions.bounds(&settings.bounds, defaults);
        let molecular = Gas { bounds, beam_arcsec, t_ex_k: USUAL_T_EX_K, fwhm_kms, offset_kms, separation_kms: None };
        let (t_ex_k, near_kms) = (recombination::ELECTRON_TEMP_K, [offset_kms - 40.0, offset_kms + 40.0]);
        let bounds = [sizes_arcsec, [t_ex_k; 2], [1e6, 1e22], [12.0, 90.0], near_kms];
        let ionised = Gas { bounds, t_ex_k, fwhm_kms: recombination::FWHM_KMS, ..molecular };

        let mut data_k = band.data_k.clone();
        for channel in settings.ignore_mhz.iter().filter_map(|&rest_mhz| stage.channel_of(rest_mhz, offset_kms)) {
            let segment = band.segment_of((channel + 0.5) as usize);
            let reach = IGNORED_FWHM * fwhm_kms / C_KMS * segment.freq_mhz(channel) / segment.step_mhz + 0.5;
            segment
                .channels()
                .filter(|&near| (near as f64 - channel).abs() <= reach)
                .for_each(|near| data_k[near] = f32::NAN);
        }
        let context = Context {
            rest: Rest::new(data_k.clone(), band.noise_k.clone()),
            chance: Chance::new(band, fwhm_kms, &[]),
            fwhm_kms,
            molecular,
            ionised,
            first_series,
            expectations: roster.expectations.clone(),
            ceilings: roster.ceilings.clone(),
            h2_cm2: f64::INFINITY,
            seed: settings.seed,
        };
        let families = vec![Family::default(); roster.families.len()];
        Self { stage: Arc::new(stage), context, families, baseline_k: Vec::new(), data_k }
    }

    pub fn bench(&self) -> Bench<'_> {
        Bench { stage: &self.stage, context: &self.context }
    }

    /// Runs a wave of jobs against the model as it is now.
    pub fn wave(&self, executor: &mut dyn Executor, jobs: Vec<Job>) -> Result<Vec<Outcome>> {
        if jobs.is_empty() {
            return Ok(Vec::new());
        }
        let scene = Scene {
            stage: self.stage.clone(),
            background: Arc::new(Background::Joint(Box::new(self.context.clone()))),
        };
        let unwrap = |outcome| match outcome {
            fit::Outcome::Joint(outcome) => outcome,
            _ => unreachable!("a joint task has a joint outcome"),
        };
        Ok(executor.run_all(&scene, jobs.into_iter().map(Task::Joint).collect())?.into_iter().map(unwrap).collect())
    }

    pub fn replace(&mut self, index: usize, family: Family) {
        self.context.rest.exchange(&self.stage, &self.families[index].layers(), &family.layers());
        self.families[index] = family;
    }

    /// It holds good until the family at `index` changes.
    pub fn propose(&self, index: usize, family: Family) -> Proposal {
        let (old, bench) = (&self.families[index], self.bench());
        let change = Change::new(&self.stage, &old.layers(), &family.layers());
        Proposal { index, change, penalty: family.penalty(bench) - old.penalty(bench), family }
    }

    /// Replaces a family if that raises its score by `least`, now that others have changed since it was fitted.
    pub fn improve(&mut self, Proposal { index, family, change, penalty }: Proposal, least: f64) -> bool {
        let is_better = self.context.rest.apply_if(&self.stage, &change, family.likelihood(), least + penalty);
        if is_better {
            self.families[index] = family;
        }
        is_better
    }

    /// Measures the baseline and, once there is a model, the noise.
    pub fn measure_residual(&mut self) {
        let (band, rest) = (&self.stage.band, &mut self.context.rest);
        let residual_k: Vec<f32> = self.data_k.iter().zip(rest.model_k()).map(|(data, model)| data - model).collect();
        let spread = |(&noise_k, &model_k)| Likelihood::LOPSIDED.spread_k(noise_k, model_k);
        let spread_k: Vec<f32> = rest.noise_k.iter().zip(rest.model_k()).map(spread).collect();
        self.baseline_k = noise::baseline(band, self.context.fwhm_kms, &residual_k, &spread_k);
        rest.data_k =
            Arc::new(self.data_k.iter().zip(&self.baseline_k).map(|(data, baseline)| data - baseline).collect());
        // Under a strong line, the residual is mostly its departure from LTE.
        let quiet =
            |c: usize| if spread_k[c] < 1.3 * rest.noise_k[c] { residual_k[c] - self.baseline_k[c] } else { f32::NAN };
        rest.noise_k = Arc::new(noise::of_residual(band, &(0..band.channels()).map(quiet).collect::<Vec<f32>>()));
        self.measure_chance();
    }

    pub fn measure_chance(&mut self) {
        let Context { rest, fwhm_kms, .. } = &self.context;
        let channels = rest.data_k.iter().zip(rest.model_k()).zip(rest.noise_k.iter());
        let z: Vec<f32> = channels
            .map(|((data, &model), &noise)| (data - model) / Likelihood::LOPSIDED.spread_k(noise, model))
            .collect();
        let significances =
            smooth::each(&self.stage.band, *fwhm_kms, |around| around.significance(|channel| z[channel]));
        self.context.chance = Chance::new(&self.stage.band, *fwhm_kms, &significances);
    }

    /// Takes the source's usual velocity and width, and how much gas it may have, from some families' main components.
    pub fn learn_from(&mut self, families: &[usize]) {
        let mains: Vec<_> =
            families.iter().filter_map(|&index| self.families[index].emission.components.first()).collect();
        let least_h2_cm2 = |&index: &usize| {
            let Layer { entry, component } = self.families[index].emission.layers().next()?;
            let most_abundance = self.context.ceilings[entry].abundance(component.t_ex_k);
            Some(component.beam_column_cm2(self.context.molecular.beam_arcsec) / most_abundance)
        };
        let least_h2_cm2 = families.iter().filter_map(least_h2_cm2).fold(0.0, f64::max);
        if mains.len() >= 2 && least_h2_cm2 > 0.0 {
            self.context.h2_cm2 = least_h2_cm2;
        }
        let mut separations_kms: Vec<f64> =
            families.iter().filter_map(|&index| self.families[index].separation_kms()).collect();
        if separations_kms.len() >= 3 {
            self.context.molecular.separation_kms = quantile(&mut separations_kms, 0.5);
        }
        if mains.len() >= 3 {
            let median = |index: usize| quantile(&mut mains.iter().map(|main| main.values()[index]).collect(), 0.5);
            let gas = &mut self.context.molecular;
            (gas.fwhm_kms, gas.offset_kms) = (median(3).unwrap_or(gas.fwhm_kms), median(4).unwrap_or(gas.offset_kms));
        }
    }
}
