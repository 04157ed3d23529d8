//! The upper limit on a molecule that a pixel does not show.

use super::scan::{Match, Scan};
use super::{ASTRAY_FWHM, Finding, Fitter};
use crate::cube::plan::{Kind, Role};
use crate::inference::least_squares::limit;
use crate::inference::{ParameterMap, search};
use crate::measure::limits::overridden;
use crate::source::{Layer, Molecule, Parameter};

/// A trough this deep at a molecule's lines is a detection that the model could not take, and leaves no limit.
const TROUGH_SIGMAS: f32 = 5.0;

impl Fitter<'_> {
    /// For gas like that of the molecule's home, at whichever velocity the pixel allows the most of it.
    pub(super) fn limit(&self, scan: &Scan, index: usize, nth: usize) -> (Molecule, Finding) {
        let (group, trial) = (&self.plan.groups[index], &self.plan.groups[index].trials[0]);
        let [low, high] = group.shifts_kms();
        let matches: Vec<Match> = if group.role == Role::Cloud {
            scan.along(trial, [0.0].into_iter()).collect()
        } else if self.velocities_kms.is_empty() {
            scan.anywhere(group, trial)
        } else {
            let (fwhm_kms, shifts_kms) =
                (self.plan.fwhm_kms, self.velocities_kms.iter().map(|kms| kms - group.home.offset_kms));
            // The pixel's gas may be another source's, with this molecule's own too faint to have been found.
            let is_elsewhere = shifts_kms.clone().all(|kms| kms.abs() > ASTRAY_FWHM * fwhm_kms);
            let at_home = [-0.5, 0.0, 0.5].into_iter().filter(|_| is_elsewhere).map(|widths| widths * fwhm_kms);
            scan.along(trial, shifts_kms.chain(at_home).map(|kms| kms.clamp(low, high))).collect()
        };
        let best = matches.iter().max_by(|a, b| a.sigmas.total_cmp(&b.sigmas)).expect("there is a velocity");
        // A first guess, which saves the limit a step or two.
        let squares: f32 = trial.template.lines.iter().map(|line| line.sigmas.powi(2)).sum();
        let channels = self.plan.fwhm_kms / self.forward.band.segments[0].step_kms();
        let factor =
            f64::from(3.0 + best.sigmas.max(0.0)) / (f64::from(squares) * (0.75 * channels).max(1.0)).sqrt().max(1.0);
        let x = search::moved(&group.parameters, &trial.x, Parameter::Offset, best.shift_kms);
        let mut molecule = group
            .parameters
            .molecules(&search::moved(&group.parameters, &x, Parameter::Column, factor.ln()))
            .swap_remove(nth);
        molecule.components[0] = overridden(&self.plan.settings.numbers, molecule.components[0]);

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
}
