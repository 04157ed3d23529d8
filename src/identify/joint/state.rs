//! The joint model as it stands, and all that is measured from its residual.

use super::priors::SpeciesPriors;
use super::{Context, Family, Gas, Wave};
use crate::catalog::recombination;
use crate::executor::{Executor, Scene, Task};
use crate::forward::ForwardModel;
use crate::identify::conditions::Conditions;
use crate::inference::{Change, FixedModel, Likelihood, NullDistribution};
use crate::physics::C_KMS;
use crate::settings::Settings;
use crate::source::Layer;
use crate::survey::noise::{self, quantile};
use crate::survey::smooth;
use anyhow::Result;
use std::sync::Arc;

/// Between that of an envelope and that of a hot core.
const USUAL_T_EX_K: f64 = 80.0;

/// An ignored frequency hides this many line widths either side.
const IGNORED_FWHM: f64 = 1.5;

pub struct State {
    pub forward: Arc<ForwardModel>,
    pub context: Context,
    /// In the priors' order. Most are empty.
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
        forward: ForwardModel,
        priors: &SpeciesPriors,
        first_series: usize,
    ) -> Self {
        let (band, fwhm_kms, offset_kms) = (&forward.band, conditions.fwhm_kms, conditions.offset_kms);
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
        for channel in settings.ignore_mhz.iter().filter_map(|&rest_mhz| forward.channel_of(rest_mhz, offset_kms)) {
            let segment = band.segment_of((channel + 0.5) as usize);
            let reach = IGNORED_FWHM * fwhm_kms / C_KMS * segment.freq_mhz(channel) / segment.step_mhz + 0.5;
            segment
                .channels()
                .filter(|&near| (near as f64 - channel).abs() <= reach)
                .for_each(|near| data_k[near] = f32::NAN);
        }
        let context = Context {
            fixed: FixedModel::new(data_k.clone(), band.noise_k.clone()),
            null: NullDistribution::new(band, fwhm_kms, &[]),
            fwhm_kms,
            molecular,
            ionised,
            first_series,
            expectations: priors.expectations.clone(),
            ceilings: priors.ceilings.clone(),
            h2_cm2: f64::INFINITY,
            seed: settings.seed,
        };
        let families = vec![Family::default(); priors.families.len()];
        Self { forward: Arc::new(forward), context, families, baseline_k: Vec::new(), data_k }
    }

    pub fn wave(&self) -> Wave<'_> {
        Wave { forward: &self.forward, context: &self.context }
    }

    /// Runs a wave of jobs against the model as it is now.
    pub fn run_wave<T: Task<Background = Context>>(
        &self,
        executor: &mut dyn Executor,
        tasks: Vec<T>,
    ) -> Result<Vec<T::Output>> {
        executor.run_all(&Scene::new(&self.forward, self.context.clone()), tasks)
    }

    pub fn replace(&mut self, index: usize, family: Family) {
        self.context.fixed.exchange(&self.forward, &self.families[index].layers(), &family.layers());
        self.families[index] = family;
    }

    /// It holds good until the family at `index` changes.
    pub fn propose(&self, index: usize, family: Family) -> Proposal {
        let (old, wave) = (&self.families[index], self.wave());
        let change = Change::new(&self.forward, &old.layers(), &family.layers());
        Proposal { index, change, penalty: family.penalty(wave) - old.penalty(wave), family }
    }

    /// Replaces a family if that raises its score by `least`, now that others have changed since it was fitted.
    pub fn improve(&mut self, Proposal { index, family, change, penalty }: Proposal, least: f64) -> bool {
        let is_better = self.context.fixed.apply_if(&self.forward, &change, family.likelihood(), least + penalty);
        if is_better {
            self.families[index] = family;
        }
        is_better
    }

    /// Measures the baseline and, once there is a model, the noise.
    pub fn measure_residual(&mut self) {
        let (band, fixed) = (&self.forward.band, &mut self.context.fixed);
        let residual_k: Vec<f32> = self.data_k.iter().zip(fixed.model_k()).map(|(data, model)| data - model).collect();
        let spread = |(&noise_k, &model_k)| Likelihood::ASYMMETRIC.spread_k(noise_k, model_k);
        let spread_k: Vec<f32> = fixed.noise_k.iter().zip(fixed.model_k()).map(spread).collect();
        self.baseline_k = noise::baseline(band, self.context.fwhm_kms, &residual_k, &spread_k);
        fixed.data_k =
            Arc::new(self.data_k.iter().zip(&self.baseline_k).map(|(data, baseline)| data - baseline).collect());
        // Under a strong line, the residual is mostly its departure from LTE.
        let quiet =
            |c: usize| if spread_k[c] < 1.3 * fixed.noise_k[c] { residual_k[c] - self.baseline_k[c] } else { f32::NAN };
        fixed.noise_k = Arc::new(noise::of_residual(band, &(0..band.channels()).map(quiet).collect::<Vec<f32>>()));
        self.measure_null();
    }

    pub fn measure_null(&mut self) {
        let Context { fixed, fwhm_kms, .. } = &self.context;
        let channels = fixed.data_k.iter().zip(fixed.model_k()).zip(fixed.noise_k.iter());
        let z: Vec<f32> = channels
            .map(|((data, &model), &noise)| (data - model) / Likelihood::ASYMMETRIC.spread_k(noise, model))
            .collect();
        let significances =
            smooth::each(&self.forward.band, *fwhm_kms, |around| around.significance(|channel| z[channel]));
        self.context.null = NullDistribution::new(&self.forward.band, *fwhm_kms, &significances);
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
