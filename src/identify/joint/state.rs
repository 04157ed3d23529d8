//! The joint model as it stands, and all that is measured from its residual.

use super::family::FLAT_SHELL;
use super::priors::SpeciesPriors;
use super::thresholds::*;
use super::{Context, Family, Gas, Kinds, Wave};
use crate::catalog::recombination;
use crate::executor::{Executor, Scene, Task};
use crate::forward::ForwardModel;
use crate::identify::conditions::Conditions;
use crate::inference::{Change, FixedModel, Likelihood, NullDistribution};
use crate::physics::{C_KMS, cmb_k};
use crate::settings::Settings;
use crate::source::{Layer, Profile};
use crate::survey::noise::{self, quantile};
use crate::survey::smooth;
use anyhow::Result;
use std::sync::Arc;

pub struct State {
    pub forward: Arc<ForwardModel>,
    pub context: Context,
    /// In the priors' order. Most are empty.
    pub families: Vec<Family>,
    pub baseline_k: Vec<f32>,
    /// Of a line in the residual, at each channel.
    pub significances: Vec<f32>,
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
        kinds: &Kinds,
        forward: ForwardModel,
        priors: &SpeciesPriors,
        first_series: usize,
    ) -> Self {
        let (band, fwhm_kms, offset_kms) = (&forward.band, conditions.fwhm_kms, conditions.offset_kms);
        let beam_arcsec = band.beam_arcsec();
        let sizes_arcsec = [beam_arcsec / 50.0, beam_arcsec * 20.0];
        let offsets_kms = [offset_kms - 3.0 * fwhm_kms, offset_kms + 3.0 * fwhm_kms];
        // Gas at the temperature of the cosmic background does not emit, but it absorbs.
        let coldest_k = cmb_k(forward.v_lsr_kms) * if conditions.absorbs { 1.0 } else { 1.1 };
        let (sizes, temps_k) = match conditions.absorbs && kinds.likeliest().is_unexcited {
            true => ([sizes_arcsec[1]; 2], [coldest_k; 2]),
            false => (sizes_arcsec, [coldest_k, 600.0]),
        };
        let defaults = [sizes, temps_k, [1e9, 3e21], [0.2 * fwhm_kms, 6.0 * fwhm_kms], offsets_kms];
        let bounds = conditions.bounds(&settings.bounds, defaults);
        let molecular = Gas {
            bounds,
            beam_arcsec,
            size_beams: if conditions.absorbs { ABSORBER_BEAMS } else { kinds.mean(|kind| kind.size_beams.ln()).exp() },
            t_ex_k: kinds.likeliest().t_ex_k(),
            fwhm_kms,
            offset_kms,
            separation_kms: None,
            second_kms: None,
            centre_kms: offset_kms,
            profile: if kinds.expansion() > 0.5 { FLAT_SHELL } else { Profile::Gaussian },
            may_expand: kinds.expansion() > 0.05,
        };
        let (t_ex_k, near_kms) = (recombination::ELECTRON_TEMP_K, [offset_kms - 40.0, offset_kms + 40.0]);
        let bounds = [sizes_arcsec, [t_ex_k; 2], [1e6, 1e22], [12.0, 90.0], near_kms];
        let ionised = Gas {
            bounds,
            t_ex_k,
            fwhm_kms: recombination::FWHM_KMS,
            profile: Profile::Gaussian,
            may_expand: false,
            ..molecular
        };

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
            noise_k: Arc::new(band.noise_k.clone()),
            null: NullDistribution::new(band, fwhm_kms, &[]),
            polarity: if conditions.absorbs { -1.0 } else { 1.0 },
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
        Self {
            forward: Arc::new(forward),
            context,
            families,
            baseline_k: Vec::new(),
            significances: Vec::new(),
            data_k,
        }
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

    /// The context that a decoy meets: the model, and the residual from so many channels further on.
    pub fn decoy(&self, shift: usize) -> Context {
        let (band, Context { fixed, noise_k, .. }) = (&self.forward.band, &self.context);
        let spread_k = |at: usize| Likelihood::ASYMMETRIC.spread_k(noise_k[at], fixed.model_k()[at]);
        let data_k = band.each_channel(|_, at| {
            let from = (at + shift) % band.channels();
            let sigmas = (fixed.data_k[from] - fixed.model_k()[from]) / spread_k(from);
            if fixed.data_k[at].is_nan() { f32::NAN } else { fixed.model_k()[at] + sigmas * spread_k(at) }
        });
        let mut context = self.context.clone();
        context.take_data(band, data_k);
        context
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
        let likelihood = family.likelihood(self.wave());
        let is_better = self.context.fixed.apply_if(&self.forward, &change, likelihood, least + penalty);
        if is_better {
            self.families[index] = family;
        }
        is_better
    }

    /// Measures the baseline and, once there is a model, the noise.
    pub fn measure_residual(&mut self) {
        let (band, Context { fixed, noise_k, polarity, fwhm_kms, .. }) = (&self.forward.band, &mut self.context);
        let residual_k: Vec<f32> =
            self.data_k.iter().zip(fixed.model_k()).map(|(data, model)| *polarity * (data - model)).collect();
        let spread = |(&noise_k, &model_k)| Likelihood::ASYMMETRIC.spread_k(noise_k, model_k);
        let spread_k: Vec<f32> = noise_k.iter().zip(fixed.model_k()).map(spread).collect();
        let mut level_k = noise::baseline(band, *fwhm_kms, &residual_k, &spread_k);
        noise::lower_under_filling_lines(band, *fwhm_kms, &residual_k, &mut level_k);
        // Under a strong line, the residual is mostly its departure from LTE.
        let quiet = |c: usize| if spread_k[c] < 1.3 * noise_k[c] { residual_k[c] - level_k[c] } else { f32::NAN };
        *noise_k = Arc::new(noise::of_residual(band, &(0..band.channels()).map(quiet).collect::<Vec<f32>>()));
        self.baseline_k = level_k.iter().map(|level_k| *polarity * level_k).collect();
        let data_k: Vec<f32> =
            self.data_k.iter().zip(&self.baseline_k).map(|(data, baseline)| data - baseline).collect();
        self.context.take_data(band, data_k);
        self.measure_null();
    }

    pub fn measure_null(&mut self) {
        let Context { fixed, noise_k, polarity, fwhm_kms, .. } = &self.context;
        let channels = fixed.data_k.iter().zip(fixed.model_k()).zip(noise_k.iter());
        let z: Vec<f32> = channels
            .map(|((data, &model), &noise)| polarity * (data - model) / Likelihood::ASYMMETRIC.spread_k(noise, model))
            .collect();
        self.significances =
            smooth::each(&self.forward.band, *fwhm_kms, |around| around.significance(|channel| z[channel]));
        self.context.null = NullDistribution::new(&self.forward.band, *fwhm_kms, &self.significances);
        let (band, Context { fixed, noise_k, polarity, fwhm_kms, null, .. }) = (&self.forward.band, &mut self.context);
        let explained = smooth::each(band, *fwhm_kms, |around| {
            around.significance(|at| *polarity * fixed.model_k()[at] / noise_k[at])
        });
        null.allow_for(&explained, DOUBTED_SHARE);
    }

    /// Takes the source's usual velocity and width, and how much gas it may have, from some families' main components.
    pub fn learn_from(&mut self, families: &[usize]) {
        let gas = &self.context.molecular;
        let mains = families.iter().filter_map(|&index| self.families[index].emission.components.first());
        let mains: Vec<_> = mains.filter(|main| gas.nearest_kms(main) == gas.offset_kms).collect();
        let least_h2_cm2 = |&index: &usize| {
            let Layer { entry, component } = self.families[index].emission.layers().next()?;
            let most_abundance = self.context.ceilings[entry].at(component.t_ex_k);
            Some(component.beam_column_cm2(self.context.molecular.beam_arcsec) / most_abundance)
        };
        let least_h2_cm2 = families.iter().filter_map(least_h2_cm2).fold(0.0, f64::max);
        if mains.len() >= 2 && least_h2_cm2 > 0.0 {
            self.context.h2_cm2 = least_h2_cm2;
        }
        let mut separations_kms: Vec<f64> =
            families.iter().filter_map(|&index| self.families[index].separation_kms()).collect();
        if separations_kms.len() >= USUAL_FAMILIES {
            self.context.molecular.separation_kms = quantile(&mut separations_kms, 0.5);
        }
        if mains.len() >= USUAL_FAMILIES {
            let median = |index: usize| quantile(&mut mains.iter().map(|main| main.values()[index]).collect(), 0.5);
            let gas = &mut self.context.molecular;
            let shells = mains.iter().filter(|main| !main.profile.is_gaussian()).count();
            gas.profile = if 2 * shells > mains.len() { FLAT_SHELL } else { Profile::Gaussian };
            (gas.fwhm_kms, gas.offset_kms) = (median(3).unwrap_or(gas.fwhm_kms), median(4).unwrap_or(gas.offset_kms));
        }
    }
}
