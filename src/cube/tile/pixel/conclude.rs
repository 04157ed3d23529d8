//! Measures what a pixel holds, and limits what it does not.

use super::{Bench, DETECTION, spread};
use crate::cube::tile::search::{self, OFFSET};
use crate::cube::tile::{Errors, Finding, Measured, Pixel};
use crate::inference::least_squares::{Fit, Fitted, Residual, Scatter, limit};
use crate::inference::{Descent, Likelihood, Objective, ParameterMap, Part};
use crate::physics::{CMB_K, radiation_k};
use crate::source::{Layer, Molecule};
use crate::survey::noise;
use std::sync::Arc;

/// A step that gains under this is a small part of a standard deviation.
const LAST_DESCENT: Descent = Descent { most_steps: 40, tolerance: 0.02, relative: 0.0 };
/// No estimate of the scatter is lower than about this, even where the model is exact.
const LEAST_SCATTER: f32 = 0.015;
/// Features are masked only if they are further than this from the model, however well the model does elsewhere.
const MASK_SCATTER: f64 = 0.15;

impl Bench<'_> {
    /// The last fit, with its errors, and the limits on what is not there.
    pub(super) fn conclude(mut self) -> Pixel {
        let (plan, whole) = (self.plan, self.fixed.clone());
        let gain = |molecule: Molecule| self.gain(&molecule.layers().collect::<Vec<_>>());
        let gains: Vec<Vec<f64>> = (plan.parameter_maps.iter().zip(&self.guesses))
            .map(|(parameters, guess)| {
                parameters.molecules(&guess.x).into_iter().map(|m| if guess.is_on { gain(m) } else { 0.0 }).collect()
            })
            .collect();
        let wide = Scatter { strength: plan.scatter.strength.max(MASK_SCATTER), ..plan.scatter };
        let residual = Residual::new(&self.forward.band, &whole.data_k, whole.model_k(), plan.fwhm_kms, wide);
        self.fixed.data_k = Arc::new(residual.masked(&whole.data_k, true));
        // Weights that are held still cannot pull the model down.
        let scatter = (self.scatter().powi(2) - LEAST_SCATTER.powi(2)).max(0.0).sqrt();
        let spread_k = Arc::new(spread(&whole.noise_k, whole.model_k(), scatter));
        let mut fits: Vec<Option<(Arc<Fitted>, usize)>> = vec![None; plan.parameter_maps.len()];
        for set in self.sets() {
            self.refit(&set, |bench, mut parameters, fixed| {
                let mut weighed = fixed.clone();
                weighed.noise_k = spread_k.clone();
                let objective = Objective { likelihood: Likelihood::SYMMETRIC, ..bench.objective(&weighed) };
                let (x, _) = objective.descend(&parameters, parameters.start(), LAST_DESCENT);
                parameters.variables.iter_mut().zip(x).for_each(|(variable, x)| variable.start = x);
                let fit = Fit { parameters, layers: Vec::new(), scatter: plan.scatter, usual: plan.scatter };
                let (fitted, mut first) = (Arc::new(fit.assess(&bench.forward, fixed)), 0);
                for &index in &set {
                    fits[index] = Some((fitted.clone(), first));
                    first += bench.guesses[index].x.len();
                }
                fitted.x.clone()
            });
        }
        self.fixed.data_k = Arc::new(residual.masked(&whole.data_k, false));
        let mut molecules = Vec::new();
        for (index, parameters) in plan.parameter_maps.iter().enumerate() {
            let parts = parameters.parts.iter().zip(parameters.molecules(&self.guesses[index].x)).zip(&gains[index]);
            for (nth, ((part, fitted), &gain)) in parts.enumerate() {
                let is_seen = gain >= DETECTION || parameters.parts.len() == 1;
                let (molecule, finding) = match fits[index].as_ref().filter(|_| is_seen) {
                    Some((fit, first)) => (fitted.clone(), self.errors(parameters, part, &fitted, fit, *first)),
                    None => self.limit(index, nth),
                };
                molecules.push(Measured {
                    molecule,
                    gain: gain as f32,
                    was_searched: self.was_searched[index],
                    finding,
                });
            }
        }
        let band = &self.forward.band;
        let sigmas = (0..band.channels()).map(|at| (whole.data_k[at] - self.fixed.model_k()[at]) / band.noise_k[at]);
        let (count, sum) =
            sigmas.filter(|z| !z.is_nan()).fold((0.0, 0.0), |(count, sum), z| (count + 1.0, sum + z * z));
        let unbinned = band.segments.iter().filter(|segment| segment.len > 0);
        let unbinned = unbinned.map(|at| band.noise_k[at.start + at.len / 2] * (at.bin as f32).sqrt());
        Pixel {
            molecules,
            noise_k: noise::quantile(&mut unbinned.collect(), 0.5).unwrap_or(f32::NAN),
            misfit: sum / count,
            continuum_k: band.segments.iter().map(|segment| segment.continuum_k).collect(),
            scatter: fits.iter().flatten().next().map_or(plan.scatter, |(fitted, _)| fitted.scatter),
        }
    }

    /// The parameter map's variables start at `first` among those of the fit.
    fn errors(
        &self,
        parameters: &ParameterMap,
        part: &Part,
        molecule: &Molecule,
        fit: &Fitted,
        first: usize,
    ) -> Finding {
        let covariance = |a: usize, b: usize| fit.covariance[(first + a) * fit.x.len() + first + b];
        let sigma = |at: usize| covariance(at, at).sqrt() as f32;
        let band = &self.forward.band;
        let components =
            part.components.iter().zip(molecule.layers_of(molecule.members[0])).map(|((values, _), layer)| {
                let (gas, [size, _, column, ..]) = (layer.component, *values);
                let slope = 2.0 * (1.0 - gas.filling(band.beam_arcsec()));
                let variance = covariance(column, column)
                    + slope * (2.0 * covariance(column, size) + slope * covariance(size, size));
                let is_at_bound = |&at: &usize| {
                    let ([low, high], x) = (parameters.variables[at].bounds, fit.x[first + at]);
                    low < high && (x - low).min(high - x) < 1e-3 * (high - low)
                };
                // An opacity of 1 gives 63 % of the brightness of opaque gas.
                let own_k = self.forward.spectrum([layer]);
                let is_thick = band.segments.iter().any(|segment| {
                    let mhz = segment.first_mhz;
                    let contrast_k = radiation_k(mhz, gas.t_ex_k) - radiation_k(mhz, CMB_K) - segment.continuum_k;
                    let opaque_k = (gas.filling(segment.beam.arcsec(mhz)) * contrast_k).abs() as f32;
                    own_k[segment.channels()].iter().any(|k| k.abs() > 0.63 * opaque_k)
                });
                Errors {
                    sigmas: values.map(sigma),
                    beam_column_sigma: variance.max(0.0).sqrt() as f32,
                    is_at_bound: values.iter().any(is_at_bound),
                    is_thick,
                }
            });
        Finding::Seen(components.collect(), part.members.iter().map(|&(_, ratio)| sigma(ratio)).collect())
    }

    /// For the reference pixel's gas, at the velocity of this pixel's other molecules.
    fn limit(&self, index: usize, nth: usize) -> (Molecule, Finding) {
        let parameters = &self.plan.parameter_maps[index];
        let shifted = search::moved(parameters, &parameters.start(), OFFSET, self.shift_kms(index, 1).unwrap_or(0.0));
        let molecule = parameters.molecules(&search::at_noise(&self.forward, parameters, shifted)).swap_remove(nth);
        let fitted = parameters.molecules(&self.guesses[index].x).swap_remove(nth);
        let fitted: Vec<Layer> = fitted.layers().filter(|_| self.guesses[index].is_on).collect();
        let (fixed, layer) = (self.fixed.without(&self.forward, &fitted), molecule.layers().next());
        let column_cm2 = layer.and_then(|layer| limit::column_cm2(&self.forward, &fixed, layer, self.plan.scatter));
        (molecule, Finding::Limit(column_cm2))
    }
}
