//! The size, temperature, width and velocity to expect of a component.
//!
//! A source has a few kinds of gas, such as a core, an envelope and an outflow. So the prior is a kernel density over the
//! other molecules' components, in which those that resemble this one, in whatever is measured of both, count most.

use super::{Normal, measured};
use crate::catalog::chemistry;
use crate::cores;
use crate::identify::findings::{Findings, LOOSE};
use crate::measure::groups::Group;
use crate::source::Parameter;
use std::array::from_fn;

const PARAMETERS: [Parameter; 4] = [Parameter::Size, Parameter::TEx, Parameter::Fwhm, Parameter::Offset];
/// How far molecules in one kind of gas differ, in e-folds, and for the offset in line widths.
const ALIKE: [f64; 4] = [0.35, 0.22, 0.15, 0.12];
/// The same between kinds.
const UNLIKE: [f64; 4] = [1.5, 1.0, 0.7, 0.7];
/// That a component is of a kind that no other has shown counts as much as this many that are as near as chance has it.
const NEW_KIND: f64 = 1.0;
/// The odds that a component is unlike those that have its width and velocity. They are even for a molecule that is
/// also found outside a warm core, while its own temperature is not known.
const ODD: f64 = 0.03;
const ELSEWHERE: f64 = 1.0;
/// Such a molecule keeps this share of its abundance in cold gas, and such a core has a temperature over this.
const WIDESPREAD_SHARE: f64 = 0.1;
const WARM_K: f64 = 60.0;

pub struct Population {
    components: Vec<Member>,
    fwhm_kms: f64,
}

struct Member {
    group: usize,
    variables: [usize; 4],
    /// The priors that it came with.
    alone: [Option<[f64; 2]>; 4],
    /// Whether its molecule survives outside the warm core.
    is_widespread: bool,
}

impl Population {
    pub fn new(findings: &Findings, groups: &[Group]) -> Self {
        let mut components = Vec::new();
        for (group, Group { parameters, .. }) in groups.iter().enumerate() {
            let molecules = parameters.parts.iter().filter(|part| findings.entries[part.members[0].0].is_molecule());
            // Out of LTE the temperature is the kinetic one, which the others' excitation says little of.
            for part in molecules {
                let is_widespread =
                    chemistry::ceiling(findings.entries[part.members[0].0].formula()).cold_share >= WIDESPREAD_SHARE;
                for (values, _) in part.components.iter().filter(|(_, gas)| !gas.foreground && gas.non_lte.is_none()) {
                    let variables = PARAMETERS.map(|parameter| values[parameter]);
                    let alone = variables.map(|at| parameters.variables[at].prior);
                    components.push(Member { group, variables, alone, is_widespread });
                }
            }
        }
        Self { components, fwhm_kms: findings.fwhm_kms }
    }

    pub fn update(&self, groups: &mut [Group]) {
        let known: Vec<[Option<Normal>; 4]> =
            self.components.iter().map(|one| one.variables.map(|at| measured(&groups[one.group], at))).collect();
        let is_warm = known.iter().filter_map(|own| own[1]).any(|t_ex| t_ex.sigma < LOOSE && t_ex.mean > WARM_K.ln());
        let priors = cores::map(self.components.iter().zip(&known), |(one, own)| {
            let others = self.components.iter().zip(&known).filter(|(other, _)| other.group != one.group);
            let others: Vec<_> = others.map(|(_, theirs)| (self.likeness(own, theirs), theirs)).collect();
            let is_placed = own[1].is_some_and(|t_ex| t_ex.sigma < LOOSE);
            let odds = if one.is_widespread && is_warm && !is_placed { ELSEWHERE } else { ODD };
            from_fn::<_, 4, _>(|at| self.expect(at, one.alone[at]?, &others, if at < 2 { odds } else { 0.0 }))
        });
        for (one, priors) in self.components.iter().zip(priors) {
            for (at, prior) in one.variables.into_iter().zip(priors).filter(|(_, prior)| prior.is_some()) {
                groups[one.group].parameters.variables[at].prior = prior;
            }
        }
    }

    fn spreads(&self, at: usize) -> [f64; 2] {
        let unit = if PARAMETERS[at] == Parameter::Offset { self.fwhm_kms } else { 1.0 };
        [ALIKE[at] * unit, UNLIKE[at] * unit]
    }

    /// The Bayes factor for two components being of one kind.
    fn likeness(&self, own: &[Option<Normal>; 4], theirs: &[Option<Normal>; 4]) -> f64 {
        let ln_factor = |at: usize| {
            let (own, theirs) = own[at].zip(theirs[at])?;
            let about = |spread: f64| Normal { sigma: spread.hypot(own.sigma).hypot(theirs.sigma), ..theirs };
            let [alike, unlike] = self.spreads(at).map(|spread| about(spread).ln_density(own.mean));
            Some(alike - unlike)
        };
        (0..4).filter_map(ln_factor).sum::<f64>().exp()
    }

    /// The mean and the standard deviation of the mixture. None if no other component has the parameter measured.
    fn expect(
        &self,
        at: usize,
        alone: [f64; 2],
        others: &[(f64, &[Option<Normal>; 4])],
        odds: f64,
    ) -> Option<[f64; 2]> {
        let [alike, unlike] = self.spreads(at);
        let kernel = |&(likeness, theirs): &(f64, &[Option<Normal>; 4])| {
            let Normal { mean, sigma } = theirs[at]?;
            // A loose value has little weight, and so need not also widen the mixture.
            Some([likeness / (1.0 + (sigma / alike).powi(2)), mean, alike])
        };
        let mut kernels: Vec<[f64; 3]> = others.iter().filter_map(kernel).collect();
        kernels.first()?;
        let known: f64 = kernels.iter().map(|[weight, ..]| weight).sum();
        kernels.push([NEW_KIND + odds * known, alone[0], unlike]);
        let total: f64 = kernels.iter().map(|[weight, ..]| weight).sum();
        let mean = kernels.iter().map(|[weight, mean, _]| weight * mean).sum::<f64>() / total;
        let squares = kernels.iter().map(|[weight, own, sigma]| weight * ((own - mean).powi(2) + sigma.powi(2)));
        Some([mean, (squares.sum::<f64>() / total).sqrt()])
    }
}
