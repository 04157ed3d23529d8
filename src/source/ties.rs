//! Which of a model's numbers are one and the same.

use super::Parameter;
use super::spec::{Constraint, MoleculeSpec, find};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One of a molecule's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Slot {
    /// Of the component at an index.
    Value(usize, Parameter),
    /// Of the member that is this entry.
    Ratio(usize),
}

/// All numbers with the same one of these are equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Shared {
    /// A parameter that the user has named.
    Named(String),
    Zone(u16, Parameter),
    Source(Parameter),
}

/// The index of a spec, and one of its numbers.
pub type Address = (usize, Slot);

pub struct Ties<'a> {
    specs: &'a [MoleculeSpec],
    /// The first number that has each, whose value and constraint hold for the others.
    pub firsts: BTreeMap<Shared, Address>,
}

impl<'a> Ties<'a> {
    pub fn new(specs: &'a [MoleculeSpec]) -> Self {
        let mut all: Vec<Address> =
            specs.iter().enumerate().flat_map(|(at, spec)| spec.slots().map(move |slot| (at, slot))).collect();
        // A fit holds some of a cloud's numbers still, which must not hold those of emitting gas.
        all.sort_by_key(|&(at, slot)| specs[at].is_foreground(slot));
        let shared = all.into_iter().rev().filter_map(|(at, slot)| Some((specs[at].shared(slot)?, (at, slot))));
        Self { specs, firsts: shared.collect() }
    }

    /// The number that another takes its value from: itself, unless it is tied. None if ties run in a circle.
    pub fn owner(&self, (mut at, mut slot): Address) -> Option<Address> {
        let mut seen = Vec::new();
        while let (Constraint::Tied { entry, component }, Slot::Value(_, parameter)) =
            (self.specs[at].constraint(slot), slot)
        {
            let next = find(self.specs, entry, self.specs[at].is_foreground(slot), component);
            let has_it =
                |&(at, place): &(usize, usize)| self.specs[at].molecule.components[place].get(parameter).is_some();
            let Some((next, place)) = next.filter(has_it) else { break };
            seen.push((at, slot));
            (at, slot) = Some((next, Slot::Value(place, parameter))).filter(|next| !seen.contains(next))?;
        }
        Some(self.specs[at].shared(slot).map_or((at, slot), |shared| self.firsts[&shared]))
    }

    /// The specs in sets that must be fitted together, as they share a number that is not fixed.
    pub fn sets(&self) -> Vec<Vec<usize>> {
        let mut labels: Vec<usize> = (0..self.specs.len()).collect();
        for (at, spec) in self.specs.iter().enumerate() {
            for (other, slot) in spec.slots().filter_map(|slot| self.owner((at, slot))) {
                let (from, to) = (labels[at], labels[other]);
                if from != to && self.specs[other].constraint(slot) != Constraint::Fixed {
                    labels.iter_mut().filter(|label| **label == from).for_each(|label| *label = to);
                }
            }
        }
        let set = |label: usize| (0..labels.len()).filter(|&at| labels[at] == label).collect();
        (0..labels.len()).filter(|&at| labels[at] == at).map(set).collect()
    }
}

impl MoleculeSpec {
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        let components = self.molecule.components.iter().enumerate();
        let values = components.flat_map(|(place, gas)| gas.numbers().map(move |number| Slot::Value(place, number.0)));
        values.chain(self.molecule.members.iter().map(|member| Slot::Ratio(member.entry)))
    }

    pub fn value(&self, slot: Slot) -> f64 {
        match slot {
            Slot::Value(place, parameter) => self.molecule.components[place].get(parameter).unwrap_or(f64::NAN),
            Slot::Ratio(entry) => self.molecule.members[self.member(entry)].ratio,
        }
    }

    pub fn constraint(&self, slot: Slot) -> Constraint {
        match slot {
            Slot::Value(place, parameter) => self.constraints[place][parameter],
            Slot::Ratio(entry) => self.ratio_constraints[self.member(entry)],
        }
    }

    /// A zone has one dust, and a source one continuum, whether or not that is stated.
    pub fn shared(&self, slot: Slot) -> Option<Shared> {
        self.sharing.get(&slot).cloned().or_else(|| match slot {
            Slot::Value(place, parameter) if Parameter::DUST.contains(&parameter) => {
                Some(Shared::Zone(self.molecule.components[place].zone_number(), parameter))
            }
            Slot::Value(_, parameter) if Parameter::CONTINUUM.contains(&parameter) => Some(Shared::Source(parameter)),
            _ => None,
        })
    }

    /// The place of one of its entries among its members.
    pub fn member(&self, entry: usize) -> usize {
        self.molecule.members.iter().position(|member| member.entry == entry).expect("the entry is a member")
    }

    fn is_foreground(&self, slot: Slot) -> bool {
        matches!(slot, Slot::Value(place, _) if self.molecule.components[place].foreground)
    }
}
