//! Molecules that are tied to one another, as one parameter map.

use crate::catalog::{Entry, chemistry};
use crate::identify::findings::Findings;
use crate::inference::least_squares::{Fit, Fitted, Scatter};
use crate::inference::{ParameterMap, Variable};
use crate::physics::cmb_k;
use crate::source::spec::{Constraint, MoleculeSpec};
use crate::source::{Component, Layer, Member, Molecule, Parameter};

/// A ratio that the lines do not fix, as under a thick parent, stays within about this many e-folds of its start.
const RATIO_SIGMA: f64 = 0.7;
/// How far a column may move if the run's bounds do not apply to it.
const REACH: f64 = 1e3;
/// The same for the temperature of a cloud that is warmer than the cosmic background.
const CLOUD_REACH: f64 = 5.0;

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

    /// Its next fit, in a source whose lines have the `usual` scatter.
    pub fn fit(&self, usual: Scatter) -> Fit {
        let scatter = self.fitted.as_ref().map_or(usual, |fitted| fitted.scatter);
        Fit { parameters: self.parameters.clone(), layers: self.layers.clone(), scatter, usual }
    }

    pub fn update(&self, specs: &mut [MoleculeSpec]) {
        for (&at, molecule) in self.specs.iter().zip(self.parameters.molecules(&self.parameters.start())) {
            specs[at].molecule = molecule;
        }
    }
}

pub fn of(specs: &[MoleculeSpec], findings: &Findings) -> Vec<Group> {
    let value = |spec: &MoleculeSpec, place, parameter| variable(spec, place, parameter as usize, findings);
    let ratio = |spec: &MoleculeSpec, nth: usize| {
        let member = spec.molecule.members[nth];
        let free = |bounds| Variable::log(member.ratio, bounds).expecting(member.ratio, RATIO_SIGMA);
        match spec.ratio_constraints[nth] {
            Constraint::Within(bounds) if nth > 0 => free(bounds),
            Constraint::Free if nth > 0 => free(ratio_bounds(&spec.molecule, member, &findings.entries)),
            _ => Variable::fixed(member.ratio),
        }
    };
    let group = |(specs, parameters): (_, ParameterMap)| Group {
        specs,
        layers: parameters.layers_at(&parameters.start()),
        parameters,
        fitted: None,
    };
    ParameterMap::of_specs(specs, value, ratio).into_iter().map(group).collect()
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
    let background_k = cmb_k(findings.v_lsr_kms);
    let is_excited_cloud = component.foreground && value > 1.01 * background_k;
    let mut bounds = findings.bounds;
    if component.non_lte.is_some() {
        bounds[1] = crate::source::NonLte::bounds_k(bounds[1]);
    }
    bounds[parameter] = match spec.constraints[place][parameter] {
        Constraint::Fixed => return Variable::fixed(value),
        Constraint::Within(bounds) => bounds,
        _ if is_gas => widened(bounds[parameter], component, parameter),
        _ if parameter == Parameter::TEx as usize && is_excited_cloud => {
            [(value / CLOUD_REACH).max(1.01 * background_k), value * CLOUD_REACH]
        }
        // The run's bounds are not meant for clouds and ionised gas, whose lines fix no size and seldom a temperature.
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
