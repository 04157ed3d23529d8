//! How the variables of a fit make molecules.

use crate::forward::{ParameterIndices, RATIO};
use crate::inference::{Link, Quadratic};
use crate::source::spec::{Constraint, MoleculeSpec};
use crate::source::ties::{Slot, Ties};
use crate::source::{Component, Layer, Member, Molecule, Parameter};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A number that a fit may change. Its fields are in the fit's own coordinates: logarithms, if `is_log`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub is_log: bool,
    pub start: f64,
    /// Equal for a variable that is held fixed.
    pub bounds: [f64; 2],
    /// How far one step of a descent may move it.
    pub stride: f64,
    /// The mean and the standard deviation of a normal prior.
    pub prior: Option<[f64; 2]>,
}

impl Variable {
    /// For a descent, all of a component's values but its offset must be of this kind, and so must ratios.
    pub fn log(start: f64, bounds: [f64; 2]) -> Self {
        Self { is_log: true, ..Self::linear(start.ln(), bounds.map(f64::ln), 1.0) }
    }

    pub fn linear(start: f64, bounds: [f64; 2], stride: f64) -> Self {
        Self { is_log: false, start: start.clamp(bounds[0], bounds[1]), bounds, stride, prior: None }
    }

    pub fn fixed(value: f64) -> Self {
        Self::linear(value, [value; 2], 1.0)
    }

    /// A component's five values, each free within its bounds.
    pub fn of_component(component: &Component, bounds: &[[f64; 2]; 5]) -> [Self; 5] {
        let log = |at: Parameter, stride| Self { stride, ..Self::log(component.values()[at], bounds[at]) };
        let size = if component.foreground { Self::fixed(component.size_arcsec) } else { log(Parameter::Size, 0.7) };
        [
            size,
            log(Parameter::TEx, 0.6),
            log(Parameter::Column, 1.5),
            log(Parameter::Fwhm, 0.4),
            Self::linear(component.offset_kms, bounds[Parameter::Offset], 0.4 * component.fwhm_kms),
        ]
    }

    /// For one of [`Parameter::extras`]. Its prior is as wide as its bounds, so it matters only where the data is silent.
    pub fn of_extra(parameter: Parameter, value: f64, constraint: Constraint) -> Self {
        let row = parameter.describe();
        let bounds = match constraint {
            Constraint::Fixed => return Self::fixed(value),
            Constraint::Within(bounds) => bounds,
            _ if (row.usual[0]..=row.usual[1]).contains(&value) => row.usual,
            _ => row.plausible,
        };
        let stride = 0.1 * (row.usual[1] - row.usual[0]);
        let free = if row.is_log { Self::log(value, bounds) } else { Self::linear(value, bounds, stride) };
        let sigma = (free.bounds[1] - free.bounds[0]) / 12f64.sqrt();
        if free.is_free() { free.expecting(value, sigma) } else { Self::fixed(value) }
    }

    /// With a prior about a value. For a logarithmic variable, `sigma` is in e-folds.
    pub fn expecting(self, value: f64, sigma: f64) -> Self {
        Self { prior: Some([if self.is_log { value.ln() } else { value }, sigma]), ..self }
    }

    pub fn is_free(&self) -> bool {
        self.bounds[0] < self.bounds[1]
    }

    pub fn is_at_bound(&self) -> bool {
        let [low, high] = self.bounds;
        self.is_free() && (self.start - low).min(high - self.start) < 1e-3 * (high - low)
    }

    /// Minus the logarithm of its prior, less a constant.
    pub fn prior_cost(&self, x: f64) -> f64 {
        self.prior.filter(|_| self.is_free()).map_or(0.0, |[mean, sigma]| 0.5 * ((x - mean) / sigma).powi(2))
    }

    pub fn value(&self, x: f64) -> f64 {
        if self.is_log { x.exp() } else { x }
    }

    /// One standard deviation either side of its start, within its bounds. None if that is zero.
    pub fn interval(&self, sigma: f64) -> Option<[f64; 2]> {
        let end = |step: f64| self.value((self.start + step).clamp(self.bounds[0], self.bounds[1]));
        (sigma > 0.0).then(|| [-sigma, sigma].map(end))
    }
}

/// A molecule, with an index into the variables in place of each number.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// Each entry, and its ratio.
    pub members: Vec<(usize, usize)>,
    /// The five values of each, and the component that gives all else, such as whether it is in the foreground.
    pub components: Vec<([usize; 5], Component)>,
}

/// A variable for one of a component's [`Parameter::extras`], which otherwise keep their values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extra {
    pub part: usize,
    pub component: usize,
    pub parameter: Parameter,
    /// Logarithmic if the parameter is. Components that share a zone's dust must share its variables.
    pub variable: usize,
}

/// Values are tied by giving them the same variable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ParameterMap {
    pub variables: Vec<Variable>,
    pub parts: Vec<Part>,
    pub extras: Vec<Extra>,
    pub links: Vec<Link>,
}

impl ParameterMap {
    /// A map for each set of specs that are tied to one another, after the indices of those specs.
    ///
    /// `value` makes the variable for one of the five values of a spec's component, and `ratio` that for a member.
    pub fn of_specs(
        specs: &[MoleculeSpec],
        value: impl Fn(&MoleculeSpec, usize, Parameter) -> Variable,
        ratio: impl Fn(&MoleculeSpec, usize) -> Variable,
    ) -> Vec<(Vec<usize>, Self)> {
        let ties = Ties::new(specs);
        let variable = |spec: &MoleculeSpec, slot: Slot| match slot {
            Slot::Value(place, parameter) if Parameter::VALUES.contains(&parameter) => value(spec, place, parameter),
            Slot::Value(_, parameter) => Variable::of_extra(parameter, spec.value(slot), spec.constraint(slot)),
            Slot::Ratio(entry) => ratio(spec, spec.member(entry)),
        };
        let map_of = |set: Vec<usize>| {
            let (mut map, mut made) = (Self::default(), BTreeMap::new());
            for (part, &at) in set.iter().enumerate() {
                let Self { variables, parts, extras, .. } = &mut map;
                let mut index = |slot: Slot| {
                    let owner = ties.owner((at, slot)).unwrap_or((at, slot));
                    *made.entry(owner).or_insert_with(|| {
                        variables.push(variable(&specs[owner.0], owner.1));
                        variables.len() - 1
                    })
                };
                let (molecule, mut components) = (&specs[at].molecule, Vec::new());
                for (component, gas) in molecule.components.iter().enumerate() {
                    components.push((Parameter::VALUES.map(|value| index(Slot::Value(component, value))), *gas));
                    for (parameter, _) in gas.numbers().skip(Parameter::VALUES.len()) {
                        extras.push(Extra {
                            part,
                            component,
                            parameter,
                            variable: index(Slot::Value(component, parameter)),
                        });
                    }
                }
                let members = molecule.members.iter().map(|member| (member.entry, index(Slot::Ratio(member.entry))));
                parts.push(Part { members: members.collect(), components });
            }
            (set, map)
        };
        ties.sets().into_iter().map(map_of).collect()
    }

    /// Gives the variable's index.
    pub fn add_variable(&mut self, variable: Variable) -> usize {
        self.variables.push(variable);
        self.variables.len() - 1
    }

    /// Adds a molecule whose numbers are all variables of their own.
    pub fn add_molecule(
        &mut self,
        molecule: &Molecule,
        mut values: impl FnMut(&Component) -> [Variable; 5],
        mut ratio: impl FnMut(&Member) -> Variable,
    ) {
        let components = molecule.components.iter().map(|c| (values(c).map(|v| self.add_variable(v)), *c)).collect();
        let members = molecule.members.iter().map(|member| (member.entry, self.add_variable(ratio(member)))).collect();
        self.parts.push(Part { members, components });
    }

    /// Adds another map's parts, with variables of their own.
    pub fn append(&mut self, other: &Self) {
        let (variables, parts) = (self.variables.len(), self.parts.len());
        self.variables.extend(&other.variables);
        self.parts.extend(other.parts.iter().map(|part| Part {
            members: part.members.iter().map(|&(entry, ratio)| (entry, variables + ratio)).collect(),
            components: part.components.iter().map(|&(values, gas)| (values.map(|at| variables + at), gas)).collect(),
        }));
        let moved = |extra: &Extra| Extra { part: parts + extra.part, variable: variables + extra.variable, ..*extra };
        self.extras.extend(other.extras.iter().map(moved));
        self.links.extend(other.links.iter().map(|link| link.moved(variables)));
    }

    pub fn start(&self) -> Vec<f64> {
        self.variables.iter().map(|variable| variable.start).collect()
    }

    pub fn bounds(&self) -> Vec<[f64; 2]> {
        self.variables.iter().map(|variable| variable.bounds).collect()
    }

    pub fn strides(&self) -> Vec<f64> {
        self.variables.iter().map(|variable| variable.stride).collect()
    }

    /// The entry of each of [`Self::layers`].
    pub fn entries(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().flat_map(|part| part.components.iter().flat_map(|_| &part.members)).map(|member| member.0)
    }

    pub fn molecules(&self, x: &[f64]) -> Vec<Molecule> {
        let molecule = |(at, part): (usize, &Part)| Molecule {
            members: part.members.iter().map(|&(entry, ratio)| Member { entry, ratio: self.value(ratio, x) }).collect(),
            components: (0..part.components.len()).map(|place| self.component(at, place, x)).collect(),
        };
        self.parts.iter().enumerate().map(molecule).collect()
    }

    pub fn layers_at(&self, x: &[f64]) -> Vec<Layer> {
        let mut layers = Vec::new();
        self.layers(x, &mut layers);
        layers
    }

    /// Replaces `layers` with those of the molecules, without allocating.
    pub fn layers(&self, x: &[f64], layers: &mut Vec<Layer>) {
        layers.clear();
        for (at, part) in self.parts.iter().enumerate() {
            for component in (0..part.components.len()).map(|place| self.component(at, place, x)) {
                let member = |&(entry, ratio): &(usize, usize)| Member { entry, ratio: self.value(ratio, x) };
                layers.extend(part.members.iter().map(member).map(|member| member.layer(component)));
            }
        }
    }

    /// One for each of [`Self::layers`].
    pub fn indices(&self) -> Vec<ParameterIndices> {
        let wire = |index: usize| self.variables[index].is_free().then_some(index as u16);
        let mut indices = Vec::new();
        for (at, part) in self.parts.iter().enumerate() {
            for (place, (values, _)) in part.components.iter().enumerate() {
                let mut own = ParameterIndices::default();
                Parameter::VALUES.into_iter().for_each(|parameter| own[parameter] = wire(values[parameter]));
                self.extras_of(at, place).for_each(|extra| own[extra.parameter] = wire(extra.variable));
                for &(_, ratio) in &part.members {
                    own[RATIO] = wire(ratio);
                    indices.push(own);
                }
            }
        }
        indices
    }

    pub fn prior_cost(&self, x: &[f64]) -> f64 {
        let own = self.variables.iter().zip(x).map(|(variable, &x)| variable.prior_cost(x));
        own.chain(self.links.iter().map(|link| link.cost(x))).sum()
    }

    pub fn add_priors(&self, x: &[f64], around: &mut Quadratic) {
        around.cost += self.prior_cost(x);
        self.links.iter().for_each(|link| link.add_to(x, around));
        for (index, variable) in self.variables.iter().enumerate() {
            if let Some([mean, sigma]) = variable.prior.filter(|_| variable.is_free()) {
                around.slopes[index] += (x[index] - mean) / (sigma * sigma);
                around.curvature[(index, index)] += 1.0 / (sigma * sigma);
            }
        }
    }

    fn value(&self, index: usize, x: &[f64]) -> f64 {
        self.variables[index].value(x[index])
    }

    pub fn extras_of(&self, part: usize, component: usize) -> impl Iterator<Item = &Extra> {
        self.extras.iter().filter(move |extra| (extra.part, extra.component) == (part, component))
    }

    fn component(&self, part: usize, place: usize, x: &[f64]) -> Component {
        let (values, template) = &self.parts[part].components[place];
        let mut component = template.with_values(values.map(|index| self.value(index, x)));
        self.extras_of(part, place).for_each(|extra| component.set(extra.parameter, self.value(extra.variable, x)));
        component
    }
}
