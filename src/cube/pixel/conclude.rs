//! Measures what a pixel holds, and limits what it does not, with the last fit and the flags of a spectrum.

use super::scan::Scan;
use super::{DETECTION, Fitter};
use crate::cube::fields::LOOSE_COLUMN;
use crate::cube::plan::Role;
use crate::identify::findings::{Estimate, Findings, LOOSE, Status, Total, Verdict};
use crate::inference::least_squares::{Fit, Scatter};
use crate::inference::{Extra, ParameterMap};
use crate::measure::masks::{self, Masks};
use crate::measure::{self, estimates, groups, priors};
use crate::source::{Molecule, Parameter};
use crate::survey::band::Band;
use crate::survey::noise::quantile;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The weights of a molecule's last fit are set this many times at most.
const DESCENTS: usize = 2;
/// It takes so many channels, so far above the noise, to show a misfit of a few per cent.
const BRIGHT_CHANNELS: usize = 20;
const BRIGHT_SIGMAS: f32 = 30.0;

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
    /// The rms of the residual under bright lines, as a share of them. None if too few channels are bright.
    pub misfit_share: Option<f64>,
    pub scatter: Scatter,
}

#[derive(Serialize, Deserialize)]
pub struct ProbedFit {
    /// Each variable that the lines measure, and every column and velocity.
    pub measured: Vec<Option<f64>>,
    /// The pixel's velocity that it belongs to.
    pub offset_kms: f64,
    pub scatter: Scatter,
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
        let (whole, on) = (self.fixed.clone(), self.indices_on());
        let is_empty = on.is_empty() && scan.features.is_empty();
        let masks = (!is_empty).then(|| Masks::new(band, &whole, plan.fwhm_kms, plan.scatter));
        if let Some(masks) = masks.as_ref().filter(|_| !on.is_empty()) {
            self.fixed = masks.for_fitting();
            if let Some(most) = plan.settings.numbers.max_opacity {
                let layers = self.layers(&on);
                masks::blank_thick_lines(&mut self.fixed, findings, &layers, most);
            }
        }
        let groups = self.last_fit();
        let probe = self.probe(&groups, &scan, &data_k);
        self.fixed.data_k = masks.map_or(data_k.clone(), |masks| masks.for_limits().data_k);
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

    /// Fits each molecule, with its second velocity, on top of all the others. A fit's `specs` are the plan's groups in it.
    fn last_fit(&mut self) -> Vec<groups::Group> {
        let (plan, mut groups) = (self.plan, Vec::new());
        for set in self.indices_on().chunk_by(|_, &next| plan.groups[next].role == Role::Second) {
            self.refit(set, |fitter, parameters, fixed| {
                let scatter = plan.groups[set[0]].scatter.unwrap_or(plan.scatter);
                let fit = Fit { parameters, layers: Vec::new(), scatter, usual: plan.scatter };
                let fitted = fit.run(&fitter.forward, fixed, DESCENTS);
                let (x, Fit { parameters, layers, .. }) = (fitted.x.clone(), fit);
                let mut group = groups::Group { specs: set.into(), parameters, layers, fitted: Some(fitted) };
                group.move_to(&x);
                groups.push(group);
                x
            });
        }
        groups
    }

    fn probe(&self, groups: &[groups::Group], scan: &Scan, data_k: &[f32]) -> Probe {
        let plan = self.plan;
        let probed = |(index, fit): (usize, &Option<ParameterMap>)| {
            let (fit, (group, first)) = (fit.as_ref()?, self.fitted(groups, index)?);
            let components = || fit.parts.iter().flat_map(|part| &part.components);
            let measured = fit.variables.iter().enumerate().map(|(at, variable)| {
                let is_wanted = components()
                    .any(|(values, _)| [values[Parameter::Column], values[Parameter::Offset]].contains(&at));
                (is_wanted || is_measured(group, first + at)).then_some(variable.start)
            });
            let own_kms = plan.groups[index].bulk_kms(fit);
            let is_cloud = plan.groups[index].role == Role::Cloud;
            Some(ProbedFit {
                measured: measured.collect(),
                offset_kms: self.nearest_kms(own_kms).filter(|_| !is_cloud).unwrap_or(own_kms),
                scatter: group.fitted.as_ref()?.scatter,
            })
        };
        let left_k = |&at: &usize| (at, data_k[at] - self.fixed.model_k()[at]);
        let mut unexplained: Vec<(usize, f32)> = scan.features.iter().map(left_k).filter(|at| !at.1.is_nan()).collect();
        unexplained.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        Probe {
            fits: self.fits.iter().enumerate().map(probed).collect(),
            velocities_kms: self.velocities_kms.clone(),
            unexplained,
            misfit_share: self.misfit_share(data_k),
            scatter: measure::pooled_scatter(groups),
        }
    }

    fn misfit_share(&self, data_k: &[f32]) -> Option<f64> {
        let (mut count, mut left, mut whole) = (0, 0.0, 0.0);
        for ((data_k, model_k), noise_k) in data_k.iter().zip(self.fixed.model_k()).zip(self.fixed.noise_k.iter()) {
            if model_k.abs() > BRIGHT_SIGMAS * noise_k && !data_k.is_nan() {
                (count, left, whole) = (count + 1, left + (data_k - model_k).powi(2), whole + model_k.powi(2));
            }
        }
        (count >= BRIGHT_CHANNELS).then(|| f64::from(left / whole).sqrt())
    }

    /// The fit that holds one of the plan's groups, and where that group's variables start in it.
    fn fitted<'g>(&self, groups: &'g [groups::Group], index: usize) -> Option<(&'g groups::Group, usize)> {
        let set = groups.iter().find(|set| set.specs.contains(&index))?;
        let before = set.specs.iter().take_while(|&&other| other != index).flat_map(|&other| &self.fits[other]);
        Some((set, before.map(|fit| fit.variables.len()).sum()))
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
            let (group, first) = self.fitted(groups, index)?;
            probed?.measured[at].and(Some(group.fitted.as_ref()?.covariance(first + at, first + at).sqrt()))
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
}

/// Whether a variable is fixed, or else is off its bounds and known from the lines alone.
fn is_measured(group: &groups::Group, at: usize) -> bool {
    let variable = group.parameters.variables[at];
    let is_density = |extra: &Extra| extra.variable == at && extra.parameter == Parameter::Density;
    let most = match variable.prior {
        Some([_, sigma]) if !variable.is_log => sigma,
        _ if group.parameters.extras.iter().any(is_density) => LOOSE_COLUMN,
        _ => LOOSE,
    };
    !variable.is_free() || !variable.is_at_bound() && priors::measured(group, at).is_some_and(|own| own.sigma <= most)
}
