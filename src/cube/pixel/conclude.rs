//! Measures what a pixel holds, and limits what it does not, with the last fit and the flags of a spectrum.

use super::scan::{Match, Scan};
use super::{DETECTION, Fitter};
use crate::cube::plan::{Kind, Role};
use crate::identify::findings::{Estimate, Findings, LOOSE, Status, Total, Verdict};
use crate::inference::least_squares::{Fit, Fitted, Residual, Scatter, limit};
use crate::inference::{Extra, ParameterMap, Variable, search};
use crate::measure::{self, estimates, groups};
use crate::source::{Component, Layer, Molecule, Parameter};
use crate::survey::band::Band;
use crate::survey::noise::quantile;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A trough this deep at a molecule's lines is a detection that the model could not take, and leaves no limit.
const TROUGH_SIGMAS: f32 = 5.0;
/// A line's intensity is summed this many of its widths either side of it.
const INTEGRATED_FWHM: f64 = 1.25;

pub struct Pixel {
    /// For each part of each group.
    pub molecules: Vec<Measured>,
    pub totals: Vec<Total>,
    /// Of an input channel.
    pub noise_k: f32,
    /// The mean square of the residual, in units of the noise.
    pub misfit: f32,
    /// For each window.
    pub continuum_k: Vec<f64>,
    /// On the plan's channels. The data is less its baseline.
    pub data_k: Arc<Vec<f32>>,
    pub model_k: Vec<f32>,
    pub probe: Probe,
}

pub struct Measured {
    /// The fit or, where there is none, the gas that the limit assumes.
    pub molecule: Molecule,
    pub finding: Finding,
    /// How far it lowers the symmetric cost, which is about half of chi-square.
    pub gain: f64,
    /// Of one line, with its error.
    pub integrated_k_kms: Option<[f64; 2]>,
    pub was_searched: bool,
    pub fits_badly: bool,
    pub has_two_velocities: bool,
}

pub enum Finding {
    Seen {
        components: Vec<Estimate>,
        /// The standard deviation of each member's ratio in e-folds, where the lines measure it.
        ratios: Vec<Option<f64>>,
        /// The same for each free value past a component's five, in the fit's own coordinates.
        extras: Vec<(Extra, Option<f64>)>,
    },
    /// 3σ, for the first component's column. None if no column would show.
    Limit(Option<f64>),
    /// In absorption against a continuum that is not known.
    Trough,
    /// A second velocity that this pixel lacks.
    Absent,
}

/// What a pixel teaches the plan.
#[derive(Serialize, Deserialize)]
pub struct Probe {
    /// For each group that was seen.
    pub fits: Vec<Option<ProbedFit>>,
    pub velocities_kms: Vec<f64>,
    /// The channel and the height of each feature that the model lacks, the highest first.
    pub unexplained: Vec<(usize, f32)>,
    pub scatter: Scatter,
}

#[derive(Serialize, Deserialize)]
pub struct ProbedFit {
    /// Each variable that the lines measure, and every column and velocity.
    pub measured: Vec<Option<f64>>,
    /// The pixel's velocity that it belongs to.
    pub offset_kms: f64,
}

impl Fitter<'_> {
    pub(super) fn conclude(mut self, band: &Band, sigmas: Vec<f32>, findings: &mut Findings) -> Pixel {
        let (plan, data_k) = (self.plan, self.fixed.data_k.clone());
        let scan = Scan::new(plan, band, sigmas);
        let mut molecules: Vec<Measured> = Vec::new();
        for (index, group) in plan.groups.iter().enumerate() {
            let fit = self.fits[index].as_ref();
            let parameters = fit.unwrap_or(&group.parameters);
            let second = index + usize::from(group.role == Role::Source);
            let is_second_on = |&second: &usize| self.fits[second].is_some();
            molecules.extend(parameters.molecules(&parameters.start()).into_iter().map(|molecule| Measured {
                gain: fit.map_or(0.0, |_| self.gain(&molecule.layers().collect::<Vec<_>>())),
                molecule,
                finding: Finding::Absent,
                integrated_k_kms: None,
                was_searched: self.was_searched[index],
                fits_badly: self.was_searched[index] && fit.is_some() && self.has_failed(index),
                has_two_velocities: plan.groups.get(second).is_some_and(|at| at.role == Role::Second)
                    && is_second_on(&second),
            }));
        }
        // A molecule that fits worse than the others must not lose its own lines to the mask.
        let wide = Scatter { strength: plan.scatter.strength.max(measure::USUAL.strength), ..plan.scatter };
        let residual = (!scan.features.is_empty())
            .then(|| Residual::new(band, &data_k, self.fixed.model_k(), plan.fwhm_kms, wide));
        let masked =
            |emission_too| residual.as_ref().map_or(data_k.clone(), |at| Arc::new(at.masked(&data_k, emission_too)));
        self.fixed.data_k = masked(true);
        let (groups, probe) = self.last_fit(&scan, &data_k);
        self.fixed.data_k = masked(false);
        let mut estimates = self.estimates(&groups, findings);

        let parts = plan
            .groups
            .iter()
            .enumerate()
            .flat_map(|(index, at)| (0..at.parameters.parts.len()).map(move |nth| (index, nth)));
        for ((index, nth), measured) in parts.clone().zip(&mut molecules) {
            let (group, own) = (&plan.groups[index], self.fits[index].as_ref());
            let seen = own.map(|fit| self.seen(fit, nth, probe.fits[index].as_ref(), &groups, index, &mut estimates));
            match seen.filter(|_| group.parameters.parts.len() == 1 || measured.gain >= DETECTION) {
                Some(seen) => (measured.molecule, measured.finding) = seen,
                None if group.role == Role::Second => {}
                None => (measured.molecule, measured.finding) = self.limit(&scan, index, nth),
            }
        }
        for (at, (index, nth)) in parts.enumerate().filter(|(_, (index, _))| plan.groups[*index].role != Role::Second) {
            let second =
                molecules[at].has_two_velocities.then(|| &molecules[at + plan.groups[index].parameters.parts.len()]);
            let own: Vec<&Measured> = [&molecules[at]].into_iter().chain(second).collect();
            molecules[at].integrated_k_kms =
                plan.groups[index].line_mhz[nth].and_then(|mhz| self.integrated(mhz, &own, &data_k));
        }

        let model_k = self.fixed.model_k().to_vec();
        let sigmas =
            data_k.iter().zip(&model_k).zip(&band.noise_k).map(|((data, model), noise)| (data - model) / noise);
        let (count, sum) =
            sigmas.filter(|z| !z.is_nan()).fold((0.0, 0.0), |(count, sum), z| (count + 1.0, sum + z * z));
        let live = band.segments.iter().filter(|at| band.data_k[at.channels()].iter().any(|k| !k.is_nan()));
        let unbinned = live.map(|at| band.noise_k[at.start + at.len / 2] * (at.bin as f32).sqrt());
        // One of several tied molecules may be fitted and yet not seen.
        let seen = molecules
            .iter()
            .filter(|at| matches!(at.finding, Finding::Seen { .. }))
            .flat_map(|at| &at.molecule.members);
        let totals =
            findings.totals.drain(..).filter(|total| seen.clone().any(|member| member.entry == total.entry)).collect();
        Pixel {
            molecules,
            totals,
            noise_k: quantile(&mut unbinned.collect(), 0.5).unwrap_or(f32::NAN),
            misfit: sum / count,
            continuum_k: band.segments.iter().map(|segment| segment.continuum_k).collect(),
            data_k,
            model_k,
            probe,
        }
    }

    /// Each set's fit. Its `specs` are the indices of the plan's groups in it.
    fn last_fit(&mut self, scan: &Scan, data_k: &[f32]) -> (Vec<groups::Group>, Probe) {
        let (plan, mut groups) = (self.plan, Vec::new());
        for set in self.sets() {
            self.refit(&set, |fitter, parameters, fixed| {
                let fit = Fit { parameters, layers: Vec::new(), scatter: plan.scatter, usual: plan.scatter };
                let fitted = fit.run(&fitter.forward, fixed, 2);
                let mut group =
                    groups::Group { specs: set.clone(), parameters: fit.parameters, layers: Vec::new(), fitted: None };
                group.move_to(&fitted.x);
                groups.push(groups::Group { fitted: Some(fitted), ..group });
                groups[groups.len() - 1].parameters.start()
            });
        }
        let probed = |(index, fit): (usize, &Option<ParameterMap>)| {
            let (fit, (fitted, first)) = (fit.as_ref()?, self.fitted(&groups, index)?);
            let components = || fit.parts.iter().flat_map(|part| &part.components);
            let measured = fit.variables.iter().enumerate().map(|(at, variable)| {
                let is_wanted = components()
                    .any(|(values, _)| [values[Parameter::Column], values[Parameter::Offset]].contains(&at));
                (is_wanted || is_measured(variable, sigma(fitted, first + at))).then_some(variable.start)
            });
            let own_kms = plan.groups[index].bulk_kms(fit);
            let is_cloud = plan.groups[index].role == Role::Cloud;
            Some(ProbedFit {
                measured: measured.collect(),
                offset_kms: self.nearest_kms(own_kms).filter(|_| !is_cloud).unwrap_or(own_kms),
            })
        };
        let left_k = |&at: &usize| (at, data_k[at] - self.fixed.model_k()[at]);
        let mut unexplained: Vec<(usize, f32)> = scan.features.iter().map(left_k).filter(|at| !at.1.is_nan()).collect();
        unexplained.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        let probe = Probe {
            fits: self.fits.iter().enumerate().map(probed).collect(),
            velocities_kms: self.velocities_kms.clone(),
            unexplained,
            scatter: groups
                .iter()
                .find_map(|group| group.fitted.as_ref())
                .map_or(plan.scatter, |fitted| fitted.scatter),
        };
        (groups, probe)
    }

    /// The fit that holds one of the plan's groups, and where that group's variables start in it.
    fn fitted<'g>(&self, groups: &'g [groups::Group], index: usize) -> Option<(&'g Fitted, usize)> {
        let set = groups.iter().find(|set| set.specs.contains(&index))?;
        let before = set.specs.iter().take_while(|&&other| other != index).flat_map(|&other| &self.fits[other]);
        Some((set.fitted.as_ref()?, before.map(|fit| fit.variables.len()).sum()))
    }

    /// Each fitted entry's components, in the order of the groups. The findings get the totals.
    fn estimates(
        &self,
        groups: &[groups::Group],
        findings: &mut Findings,
    ) -> BTreeMap<usize, std::vec::IntoIter<Estimate>> {
        let mut entries: Vec<usize> = groups.iter().flat_map(|group| group.parameters.entries()).collect();
        entries.sort_unstable();
        entries.dedup();
        let accepted = |entry| Verdict { entry, status: Status::Accepted, ..Verdict::default() };
        findings.verdicts = entries.into_iter().map(accepted).collect();
        if !groups.is_empty() {
            estimates::fill_in(&self.plan.settings, findings, groups);
        }
        findings.verdicts.drain(..).map(|verdict| (verdict.entry, verdict.components.into_iter())).collect()
    }

    fn seen(
        &self,
        fit: &ParameterMap,
        nth: usize,
        probed: Option<&ProbedFit>,
        groups: &[groups::Group],
        index: usize,
        estimates: &mut BTreeMap<usize, std::vec::IntoIter<Estimate>>,
    ) -> (Molecule, Finding) {
        let part = &fit.parts[nth];
        let of_member = |(entry, _): &(usize, usize)| -> Vec<Estimate> {
            estimates.get_mut(entry).into_iter().flatten().take(part.components.len()).collect()
        };
        let components = part.members.iter().map(of_member).collect::<Vec<_>>().swap_remove(0);
        let sigma_of = |at: usize| {
            let (fitted, first) = self.fitted(groups, index)?;
            probed?.measured[at].map(|_| sigma(fitted, first + at))
        };
        let ratios = part.members.iter().map(|&(_, at)| sigma_of(at)).collect();
        let extras = fit
            .extras
            .iter()
            .filter(|extra| extra.part == nth)
            .map(|&extra| (extra, sigma_of(extra.variable)))
            .collect();
        (fit.molecules(&fit.start()).swap_remove(nth), Finding::Seen { components, ratios, extras })
    }

    /// For gas like that of the molecule's home, at whichever velocity the pixel allows the most of it.
    fn limit(&self, scan: &Scan, index: usize, nth: usize) -> (Molecule, Finding) {
        let (group, trial) = (&self.plan.groups[index], &self.plan.groups[index].trials[0]);
        let [low, high] = group.shifts_kms();
        let matches: Vec<Match> = if group.role == Role::Cloud {
            scan.along(trial, [0.0].into_iter()).collect()
        } else if self.velocities_kms.is_empty() {
            scan.anywhere(group, trial)
        } else {
            scan.along(trial, self.velocities_kms.iter().map(|kms| (kms - group.home.offset_kms).clamp(low, high)))
                .collect()
        };
        let best = matches.iter().max_by(|a, b| a.sigmas.total_cmp(&b.sigmas)).expect("there is a velocity");
        // A first guess, which saves the limit a step or two.
        let squares: f32 = trial.template.lines.iter().map(|line| line.sigmas.powi(2)).sum();
        let channels = self.plan.fwhm_kms / self.forward.band.segments[0].step_kms();
        let factor =
            f64::from(3.0 + best.sigmas.max(0.0)) / (f64::from(squares) * (0.75 * channels).max(1.0)).sqrt().max(1.0);
        let x = search::moved(&group.parameters, &trial.x, Parameter::Offset, best.shift_kms);
        let molecule = group
            .parameters
            .molecules(&search::moved(&group.parameters, &x, Parameter::Column, factor.ln()))
            .swap_remove(nth);

        let lead = molecule.members[0].entry;
        let is_its_cloud =
            |(other, fit): (usize, &ParameterMap)| other != index && fit.entries().any(|entry| entry == lead);
        let is_trough = trial.kind != Kind::Absorbing && matches.iter().any(|at| at.sigmas < -TROUGH_SIGMAS);
        if is_trough || (group.role == Role::Source && self.on().any(is_its_cloud)) {
            return (molecule, Finding::Trough);
        }
        let own = self.fits[index].iter().flat_map(|fit| fit.molecules(&fit.start()).into_iter().nth(nth));
        let own: Vec<Layer> = own.flat_map(|fitted| fitted.layers().collect::<Vec<_>>()).collect();
        let (fixed, layer) = (self.fixed.without(&self.forward, &own), molecule.layers().next());
        let column_cm2 = layer.and_then(|layer| limit::column_cm2(&self.forward, &fixed, layer, self.plan.scatter));
        (molecule, Finding::Limit(column_cm2))
    }

    /// The data less all other entries, summed across one line of a molecule at each of its velocities.
    fn integrated(&self, rest_mhz: f64, own: &[&Measured], data_k: &[f32]) -> Option<[f64; 2]> {
        let gases: Vec<&Component> = own.iter().flat_map(|at| &at.molecule.components).collect();
        let segment = self.forward.band.segment_of(self.forward.channel_of(rest_mhz, gases[0].offset_kms)? as usize);
        let step_kms = crate::physics::C_KMS * segment.step_mhz
            / segment.freq_mhz(self.forward.channel_of(rest_mhz, gases[0].offset_kms)?);
        let mut channels = Vec::new();
        for gas in gases {
            let (centre, reach) =
                (self.forward.channel_of(rest_mhz, gas.offset_kms)?, INTEGRATED_FWHM * gas.fwhm_kms / step_kms);
            channels.extend((centre - reach).round() as usize..=(centre + reach).round() as usize);
        }
        channels.sort_unstable();
        channels.dedup();
        let seen = own.iter().filter(|at| matches!(at.finding, Finding::Seen { .. }));
        let layers: Vec<Layer> = seen.flat_map(|at| at.molecule.layers_of(at.molecule.members[0])).collect();
        let others = self.fixed.without(&self.forward, &layers);
        let (mut sum_k, mut variance, mut live) = (0.0, 0.0, 0);
        for &at in &channels {
            // A line that runs off its window has no intensity. The model stands in for a blank channel.
            let value_k = if data_k.get(at).filter(|_| segment.channels().contains(&at))?.is_nan() {
                self.fixed.model_k()[at]
            } else {
                data_k[at]
            };
            sum_k += value_k - others.model_k()[at];
            variance += self.fixed.noise_k[at].powi(2);
            live += usize::from(!data_k[at].is_nan());
        }
        (2 * live > channels.len()).then(|| [sum_k, variance.sqrt()].map(|k| f64::from(k) * step_kms))
    }
}

fn sigma(fitted: &Fitted, variable: usize) -> f64 {
    fitted.covariance[variable * (fitted.x.len() + 1)].sqrt()
}

/// Whether a variable is fixed, or else is off its bounds and known much better than its prior says.
fn is_measured(variable: &Variable, sigma: f64) -> bool {
    let Variable { start, bounds: [low, high], prior, is_log, .. } = *variable;
    let most = prior.map_or(f64::MAX, |[_, sigma]| 0.7 * sigma).min(if is_log { LOOSE } else { f64::MAX });
    !variable.is_free() || sigma < most && (start - low).min(high - start) > 1e-3 * (high - low)
}
