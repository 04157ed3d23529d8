//! Molecules that are tied to one another, as one parameter map.

use crate::catalog::{Entry, chemistry};
use crate::identify::findings::Findings;
use crate::inference::least_squares::Fitted;
use crate::inference::{ParameterMap, Part, Variable};
use crate::source::spec::{self, Constraint, MoleculeSpec};
use crate::source::{Component, Layer, Member, Molecule};
use std::collections::HashMap;

/// A ratio that the lines do not fix, as under a thick parent, stays within about this many e-folds of its start.
const RATIO_SIGMA: f64 = 0.7;
/// How far a column may move if the run's bounds do not apply to it.
const REACH: f64 = 1e3;

pub struct Group {
    /// The spec behind each part of the parameter map.
    pub specs: Vec<usize>,
    /// It starts from the best values so far.
    pub parameters: ParameterMap,
    /// Of those values.
    pub layers: Vec<Layer>,
    pub fitted: Option<Fitted>,
}

impl Group {
    /// Gives the layers that it had.
    pub fn move_to(&mut self, x: &[f64]) -> Vec<Layer> {
        self.parameters.variables.iter_mut().zip(x).for_each(|(variable, x)| variable.start = *x);
        std::mem::replace(&mut self.layers, self.parameters.layers_at(x))
    }

    pub fn update(&self, specs: &mut [MoleculeSpec]) {
        for (&at, molecule) in self.specs.iter().zip(self.parameters.molecules(&self.parameters.start())) {
            specs[at].molecule = molecule;
        }
    }
}

pub fn of(specs: &[MoleculeSpec], findings: &Findings) -> Vec<Group> {
    let source = |at, place, parameter| spec::source(specs, (at, place), parameter).unwrap_or((at, place));
    let mut labels: Vec<usize> = (0..specs.len()).collect();
    for (at, spec) in specs.iter().enumerate() {
        for (place, parameter) in
            (0..spec.constraints.len()).flat_map(|place| (0..5).map(move |parameter| (place, parameter)))
        {
            let (from, to) = (labels[at], labels[source(at, place, parameter).0]);
            if from != to {
                labels.iter_mut().filter(|label| **label == from).for_each(|label| *label = to);
            }
        }
    }
    let group = |label: usize| {
        let members: Vec<usize> = (0..specs.len()).filter(|&at| labels[at] == label).collect();
        let (mut parameters, mut made) = (ParameterMap::default(), HashMap::new());
        for &at in &members {
            let mut part = Part::default();
            for (place, component) in specs[at].molecule.components.iter().enumerate() {
                let indices = std::array::from_fn(|parameter| {
                    let (at, place) = source(at, place, parameter);
                    let add = || parameters.add_variable(variable(&specs[at], place, parameter, findings));
                    *made.entry((at, place, parameter)).or_insert_with(add)
                });
                part.components.push((indices, *component));
            }
            for (nth, (member, constraint)) in
                specs[at].molecule.members.iter().zip(&specs[at].ratio_constraints).enumerate()
            {
                let free = |bounds| Variable::log(member.ratio, bounds).expecting(member.ratio, RATIO_SIGMA);
                let ratio = match *constraint {
                    Constraint::Within(bounds) if nth > 0 => free(bounds),
                    Constraint::Free if nth > 0 => free(ratio_bounds(&specs[at].molecule, *member, &findings.entries)),
                    _ => Variable::fixed(member.ratio),
                };
                part.members.push((member.entry, parameters.add_variable(ratio)));
            }
            parameters.parts.push(part);
        }
        let mut group = Group { specs: members, parameters, layers: Vec::new(), fitted: None };
        group.move_to(&group.parameters.start());
        group
    };
    (0..specs.len()).filter(|&at| labels[at] == at).map(group).collect()
}

/// Keeps ratios near those of the search, whose bias is small. Least squares go further only to chase the main lines
/// of a parent that are dimmed by gas in front, which the search's robust cost passes over.
pub fn trust_ratios(spec: &mut MoleculeSpec, entries: &[Entry]) {
    for (constraint, member) in spec.ratio_constraints.iter_mut().zip(&spec.molecule.members) {
        let [low, high] = ratio_bounds(&spec.molecule, *member, entries);
        *constraint = Constraint::Within([low.max(member.ratio / 2.0), high.min(member.ratio * 2.0)]);
    }
}

/// What chemistry allows, or a factor of three for a ratio that starts outside that or is not of molecules.
fn ratio_bounds(molecule: &Molecule, member: Member, entries: &[Entry]) -> [f64; 2] {
    let first = molecule.members[0];
    let [ours, theirs] = [member, first]
        .map(|member| chemistry::expectation(entries[member.entry].formula(), entries[member.entry].is_ground_state()));
    let [low, high] = ours.bounds_beside(&theirs).map(|ratio| ratio * first.ratio);
    let is_plausible = entries[member.entry].is_molecule() && (0.9999 * low..=1.0001 * high).contains(&member.ratio);
    if is_plausible { [low, high] } else { [member.ratio / 3.0, member.ratio * 3.0] }
}

/// Its prior is as wide as its bounds, so it matters only where the data says nothing.
fn variable(spec: &MoleculeSpec, place: usize, parameter: usize, findings: &Findings) -> Variable {
    let component = &spec.molecule.components[place];
    let value = component.values()[parameter];
    let is_gas = !component.foreground && findings.entries[spec.molecule.members[0].entry].is_molecule();
    let mut bounds = findings.bounds;
    bounds[parameter] = match spec.constraints[place][parameter] {
        Constraint::Fixed => return Variable::fixed(value),
        Constraint::Within(bounds) => bounds,
        _ if is_gas => widened(bounds[parameter], component, parameter),
        // The run's bounds are not meant for clouds and ionised gas, whose lines fix neither a size nor a temperature.
        _ if parameter < 2 => return Variable::fixed(value),
        _ => about(component, parameter),
    };
    let variable = Variable::of_component(component, &bounds)[parameter];
    let sigma = (variable.bounds[1] - variable.bounds[0]) / 12f64.sqrt();
    if variable.is_free() { variable.expecting(value, sigma) } else { Variable::fixed(value) }
}

/// The bounds, stretched to hold a value that lies outside them by more than a rounding.
fn widened([low, high]: [f64; 2], component: &Component, parameter: usize) -> [f64; 2] {
    let (value, [least, most]) = (component.values()[parameter], about(component, parameter));
    let slack = 1e-4 * value.abs();
    [if value < low - slack { least } else { low }, if value > high + slack { most } else { high }]
}

fn about(component: &Component, parameter: usize) -> [f64; 2] {
    let value = component.values()[parameter];
    match parameter {
        2 => [value / REACH, value * REACH],
        4 => [value - component.fwhm_kms, value + component.fwhm_kms],
        _ => [value / 2.0, value * 2.0],
    }
}
