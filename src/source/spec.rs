//! A model as a person has edited it: molecules, and what a fit may do with each of their numbers.

use crate::catalog::Entry;
use crate::settings::Shared;
use crate::source::ties::{self, Slot};
use crate::source::{Component, Molecule, Parameter};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Constraint {
    /// Within the run's bounds.
    #[default]
    Free,
    Within([f64; 2]),
    Fixed,
    /// Equal to the same parameter of one of an entry's components, counted from 0 as [`find`] counts them.
    Tied {
        entry: usize,
        component: usize,
    },
}

/// The constraints of a component that has none.
pub const FREE: [Constraint; Parameter::COUNT] = [Constraint::Free; Parameter::COUNT];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MoleculeSpec {
    pub molecule: Molecule,
    /// For each component, by [`Parameter`].
    pub constraints: Vec<[Constraint; Parameter::COUNT]>,
    /// For each member. The first one's ratio is never fitted.
    pub ratio_constraints: Vec<Constraint>,
    /// The numbers that it has in common with others. Each of them has the same constraint.
    pub sharing: BTreeMap<Slot, ties::Shared>,
}

impl From<Molecule> for MoleculeSpec {
    /// All is free but a zone's dust, which would join every molecule of the zone in one fit.
    fn from(molecule: Molecule) -> Self {
        let of_gas = |gas: &Component| {
            let mut own = FREE;
            Parameter::DUST.into_iter().filter(|_| gas.dust().is_some()).for_each(|at| own[at] = Constraint::Fixed);
            own
        };
        let constraints = molecule.components.iter().map(of_gas).collect();
        let ratio_constraints = vec![Constraint::Free; molecule.members.len()];
        Self { constraints, ratio_constraints, molecule, sharing: BTreeMap::new() }
    }
}

impl MoleculeSpec {
    pub fn has(&self, entry: usize) -> bool {
        self.molecule.members.iter().any(|member| member.entry == entry)
    }

    /// Takes out some entries, and the ties to them. The first that is left carries the column.
    pub fn remove(&mut self, entries: &[usize]) {
        for constraint in self.constraints.as_flattened_mut() {
            if matches!(constraint, Constraint::Tied { entry, .. } if entries.contains(entry)) {
                *constraint = Constraint::Free;
            }
        }
        let members = self.molecule.members.iter().copied().zip(self.ratio_constraints.iter().copied());
        (self.molecule.members, self.ratio_constraints) =
            members.filter(|(member, _)| !entries.contains(&member.entry)).unzip();
        self.normalise();
    }

    pub fn shift(&mut self, kms: f64) {
        for (component, constraints) in self.molecule.components.iter_mut().zip(&mut self.constraints) {
            component.offset_kms += kms;
            if let Constraint::Within(range) = &mut constraints[Parameter::Offset] {
                *range = range.map(|end| end + kms);
            }
        }
    }

    /// Makes the first member's ratio 1.
    pub fn normalise(&mut self) {
        let scale = self.molecule.members.first().map_or(1.0, |first| first.ratio);
        if scale != 1.0 {
            self.sharing.retain(|slot, _| !matches!(slot, Slot::Ratio(_) | Slot::Value(_, Parameter::Column)));
        }
        let rescale = |constraint: &mut Constraint, factor: f64| {
            if let Constraint::Within(range) = constraint {
                *range = range.map(|end| end * factor);
            }
        };
        for (member, constraint) in self.molecule.members.iter_mut().zip(&mut self.ratio_constraints) {
            member.ratio /= scale;
            rescale(constraint, 1.0 / scale);
        }
        for (component, constraints) in self.molecule.components.iter_mut().zip(&mut self.constraints) {
            component.column_cm2 *= scale;
            rescale(&mut constraints[Parameter::Column], scale);
        }
    }
}

/// The spec, and the place in it, of an entry's nth component in emission or in the foreground.
pub fn find(specs: &[MoleculeSpec], entry: usize, foreground: bool, nth: usize) -> Option<(usize, usize)> {
    let holders = specs.iter().enumerate().filter(|(_, spec)| spec.has(entry));
    let mut places = holders.flat_map(|(at, spec)| {
        let components = spec.molecule.components.iter().enumerate();
        components.filter(|(_, component)| component.foreground == foreground).map(move |(place, _)| (at, place))
    });
    places.nth(nth)
}

/// Ties what the states of one formula share in the paper's method, where each state is a molecule of its own.
pub fn tie_states(specs: &mut [MoleculeSpec], entries: &[Entry], shared: Shared) {
    let leads: Vec<usize> = specs.iter().map(|spec| spec.molecule.members[0].entry).collect();
    for (spec, &own) in specs.iter_mut().zip(&leads) {
        let first = leads.iter().find(|&&other| entries[other].formula() == entries[own].formula());
        let Some(&entry) = first.filter(|first| **first != own && entries[own].is_molecule()) else { continue };
        for (component, constraints) in spec.constraints.iter_mut().enumerate() {
            for (constraint, is_shared) in constraints.iter_mut().zip(shared.each()) {
                *constraint = if is_shared { Constraint::Tied { entry, component } } else { Constraint::Free };
            }
        }
    }
}
