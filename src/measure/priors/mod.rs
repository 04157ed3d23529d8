//! The priors of the last fit. Each molecule is expected to be like the others of its source: empirical Bayes.

mod columns;
mod gas;
mod isotopes;
mod normal;
pub mod states;

pub use normal::Normal;

use super::groups::Group;
use crate::catalog::Entry;
use crate::cores;
use crate::forward::ForwardModel;
use crate::identify::findings::Findings;
use crate::inference::{Link, ParameterMap};
use crate::source::spec::{Constraint, MoleculeSpec};

pub struct Priors<'a> {
    entries: &'a [Entry],
    gas: gas::Population,
    isotopes: Vec<isotopes::Isotopologue>,
    states: Vec<states::State>,
    /// For each group.
    ceilings: Vec<Vec<Link>>,
}

/// A member of a molecule whose ratio the user has left free.
struct Kin<'a> {
    group: usize,
    part: usize,
    /// Each member's entry and the variable of its ratio.
    members: &'a [(usize, usize)],
    own: (usize, usize),
}

impl<'a> Priors<'a> {
    /// For groups that are as the search left them.
    pub fn new(findings: &'a Findings, specs: &[MoleculeSpec], groups: &[Group]) -> Self {
        let (entries, mut kin) = (&findings.entries, Vec::new());
        for (group, Group { parameters, specs: own, .. }) in groups.iter().enumerate() {
            for (part, (members, &spec)) in parameters.parts.iter().map(|part| &part.members).zip(own).enumerate() {
                let constrained = members.iter().zip(&specs[spec].ratio_constraints).skip(1);
                let free = constrained.filter(|((entry, ratio), constraint)| {
                    **constraint == Constraint::Free
                        && entries[*entry].is_molecule()
                        && parameters.variables[*ratio].is_free()
                });
                kin.extend(free.map(|(&own, _)| Kin { group, part, members, own }));
            }
        }
        let states: Vec<_> = kin.iter().filter_map(|kin| states::State::of(kin, entries)).collect();
        kin.retain(|kin| states::State::of(kin, entries).is_none());
        let beam_arcsec = findings.band.beam_arcsec();
        Self {
            entries,
            gas: gas::Population::new(findings, groups),
            isotopes: kin.iter().filter_map(|kin| isotopes::Isotopologue::of(kin, entries, groups)).collect(),
            states,
            ceilings: groups.iter().map(|group| columns::ceilings(&group.parameters, entries, beam_arcsec)).collect(),
        }
    }

    /// Learns from the groups' fits, if they have any, and gives them their priors for the next.
    pub fn update(&mut self, forward: &ForwardModel, groups: &mut [Group]) {
        self.states.iter_mut().for_each(|state| state.test(groups));
        self.gas.update(groups);
        isotopes::update(&self.isotopes, groups);
        cores::map(groups.iter_mut().zip(&self.ceilings), |(group, ceilings)| {
            group.parameters.links = [
                columns::shares(forward, &group.parameters, self.entries),
                columns::opaque_clouds(forward, &group.parameters),
                ceilings.clone(),
            ]
            .concat();
        });
        self.states.iter_mut().for_each(|state| state.tie(self.entries, groups));
    }

    /// After the last fit.
    pub fn settle(&self, groups: &mut [Group]) {
        self.states.iter().for_each(|state| state.settle(groups));
    }
}

/// What a group's lines alone say of one of its variables.
pub fn measured(group: &Group, at: usize) -> Option<Normal> {
    let variable = group.parameters.variables[at];
    let ([mean, sigma], fitted) = (variable.prior.filter(|_| variable.is_free())?, group.fitted.as_ref()?);
    Normal { mean: variable.start, sigma: fitted.covariance(at, at).sqrt() }.measured_under(Normal { mean, sigma })
}

/// A prior that a sum of variables should be `rise` above its present value. Fixed ones are left out of it.
fn link(parameters: &ParameterMap, terms: &[(usize, f64)], rise: f64, sigma: f64) -> Link {
    let terms = terms.iter().copied().filter(|&(at, _)| parameters.variables[at].is_free()).collect();
    let now = Link { terms, mean: 0.0, sigma, is_ceiling: false };
    Link { mean: now.excess(&parameters.start()) + rise, ..now }
}

/// Of a part's component with the greatest column.
fn main_t_ex_k(parameters: &ParameterMap, part: usize) -> f64 {
    let components = parameters.molecules(&parameters.start()).swap_remove(part).components;
    components.iter().max_by(|a, b| a.column_cm2.total_cmp(&b.column_cm2)).map_or(1.0, |gas| gas.t_ex_k)
}
