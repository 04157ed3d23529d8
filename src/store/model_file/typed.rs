//! A model as it was typed, in either format, and the specs that it makes once its names are looked up.

use super::{Lookup, short};
use crate::source::spec::{self, Constraint, FREE, MoleculeSpec};
use crate::source::ties::{Address, Shared, Slot, Ties};
use crate::source::{Choice, Component, Member, Parameter};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;

pub const PLAUSIBLE_RATIO: [f64; 2] = [1e-12, 1e12];
/// A foreground cloud fills the beam, so this size of it is never used.
const CLOUD_ARCSEC: f64 = 1e3;

/// One molecule.
#[derive(Debug)]
pub(super) struct Block {
    pub accepted: bool,
    /// The first one's ratio is 1.
    pub members: Vec<(String, Number)>,
    pub rows: Vec<Row>,
}

/// One component, or what a zone or the source gives to its components.
#[derive(Clone, Debug, Default)]
pub(super) struct Row {
    pub line: usize,
    pub foreground: bool,
    pub numbers: BTreeMap<Parameter, Number>,
    /// Each after its line.
    pub choices: BTreeMap<Choice, (usize, String)>,
}

#[derive(Clone, Debug)]
pub(super) struct Number {
    pub line: usize,
    pub value: f64,
    pub constraint: Constraint,
    /// The species and the component, from 0, that it is tied to.
    pub tie: Option<(String, usize)>,
    pub shared: Option<Shared>,
}

/// The key and the plausible range of a parameter or, given none, of a ratio.
pub(super) fn kind(parameter: Option<Parameter>) -> (String, [f64; 2]) {
    parameter.map_or(("ratio".into(), PLAUSIBLE_RATIO), |parameter| (parameter.name(), parameter.describe().plausible))
}

impl Number {
    pub fn free(line: usize, value: f64) -> Self {
        Self { line, value, constraint: Constraint::Free, tie: None, shared: None }
    }

    /// Its bounds are cut to what is plausible, and need not hold its value. Bounds with no room between them fix it.
    pub fn checked(line: usize, parameter: Option<Parameter>, value: f64, constraint: Constraint) -> Result<Self> {
        let (key, [low, high]) = kind(parameter);
        ensure!(
            (low..=high).contains(&value),
            "line {line}: {key} is {}, but must be from {} to {}, in linear units",
            short(value),
            short(low),
            short(high)
        );
        let constraint = match constraint {
            Constraint::Within(ends) => match ends.map(|end| end.clamp(low, high)) {
                ends @ [least, most] if least < most => Constraint::Within(ends),
                _ => Constraint::Fixed,
            },
            other => other,
        };
        Ok(Self { constraint, ..Self::free(line, value) })
    }
}

impl Row {
    /// A number that is tied is NaN.
    pub fn component(&self) -> Result<Component> {
        let mut values = [CLOUD_ARCSEC; 5];
        for parameter in Parameter::VALUES.into_iter().skip(usize::from(self.foreground)) {
            let missing = || format!("line {}: {} is missing", self.line, parameter.name());
            values[parameter] = self.numbers.get(&parameter).with_context(missing)?.value;
        }
        let mut component = Component::from_values(values, self.foreground);
        for (&choice, (line, text)) in &self.choices {
            component.choose(choice, text).with_context(|| format!("line {line}: {}", choice.name()))?;
        }
        for (&parameter, number) in &self.numbers {
            component.provide(parameter);
            let (line, key) = (number.line, parameter.name());
            ensure!(component.get(parameter).is_some(), "line {line}: this component's profile has no {key}");
            component.set(parameter, number.value);
        }
        if component.non_lte.is_some() {
            let line = self.line;
            ensure!(self.numbers.contains_key(&Parameter::Density), "line {line}: gas out of LTE needs its n_h2_cm3");
            ensure!(component.envelope.is_none(), "line {line}: an envelope is in LTE, and cannot have an n_h2_cm3");
        }
        Ok(component)
    }
}

/// The specs of the blocks that have lines in the band, each after its block.
pub(super) fn specs<'a>(blocks: &[&'a Block], lookup: &Lookup) -> Result<Vec<(&'a Block, MoleculeSpec)>> {
    let (mut kept, mut specs) = (Vec::new(), Vec::new());
    for &block in blocks {
        let spec = block.spec(lookup)?;
        if !spec.molecule.members.is_empty() {
            kept.push(block);
            specs.push(spec);
        }
    }
    for (at, place, parameter, number) in numbers(&kept) {
        let Number { line, tie: Some((name, nth)), .. } = number else { continue };
        let foreground = specs[at].molecule.components[place].foreground;
        let has_it = |&entry: &usize| {
            let found = spec::find(&specs, entry, foreground, *nth);
            found.is_some_and(|(at, place)| specs[at].molecule.components[place].get(parameter).is_some())
        };
        let lacks = || {
            let (nth, key) = (nth + 1, parameter.name());
            format!("line {line}: no accepted molecule gives {name} a component {nth} with a {key} to tie to")
        };
        let entry = lookup.find(name).into_iter().find(has_it).with_context(lacks)?;
        specs[at].constraints[place][parameter] = Constraint::Tied { entry, component: *nth };
    }
    let ties = Ties::new(&specs);
    let value = |(at, place, parameter, number): (usize, usize, Parameter, &Number)| {
        let circle = || format!("line {}: the ties of {} run in a circle", number.line, parameter.name());
        let (other, slot): Address = ties.owner((at, Slot::Value(place, parameter))).with_context(circle)?;
        Ok((at, place, parameter, specs[other].value(slot)))
    };
    for (at, place, parameter, value) in numbers(&kept).map(value).collect::<Result<Vec<_>>>()? {
        specs[at].molecule.components[place].set(parameter, value);
    }
    specs.iter_mut().for_each(MoleculeSpec::normalise);
    Ok(kept.into_iter().zip(specs).collect())
}

/// Every number of the blocks' components, after its block, its component and its parameter.
fn numbers<'a>(blocks: &[&'a Block]) -> impl Iterator<Item = (usize, usize, Parameter, &'a Number)> {
    blocks.iter().enumerate().flat_map(|(at, block)| {
        block.rows.iter().enumerate().flat_map(move |(place, row)| {
            row.numbers.iter().map(move |(&parameter, number)| (at, place, parameter, number))
        })
    })
}

impl Block {
    pub fn new(line: usize, species: String, rows: Vec<Row>) -> Self {
        Self { accepted: true, members: vec![(species, Number::free(line, 1.0))], rows }
    }

    fn spec(&self, lookup: &Lookup) -> Result<MoleculeSpec> {
        let mut spec = MoleculeSpec::default();
        // A formula stands for those of its states that are not named in full.
        let in_full = self.members.iter().filter(|(name, _)| name.contains(';'));
        let in_full: Vec<usize> = in_full.flat_map(|(name, _)| lookup.find(name)).collect();
        for (name, ratio) in &self.members {
            for entry in lookup.find(name).into_iter().filter(|entry| name.contains(';') || !in_full.contains(entry)) {
                ensure!(!spec.has(entry), "line {}: {name} is in this molecule twice", ratio.line);
                spec.molecule.members.push(Member { entry, ratio: ratio.value });
                spec.ratio_constraints.push(ratio.constraint);
                spec.sharing.extend(ratio.shared.clone().map(|shared| (Slot::Ratio(entry), shared)));
            }
        }
        for (place, row) in self.rows.iter().enumerate() {
            let (component, mut constraints) = (row.component()?, FREE);
            // What is not stated keeps its usual value, but for the horn, which may be stated with its profile.
            let unstated = component.numbers().skip(Parameter::VALUES.len()).filter(|own| own.0 != Parameter::Horn);
            unstated.for_each(|(parameter, _)| constraints[parameter] = Constraint::Fixed);
            for (&parameter, number) in &row.numbers {
                constraints[parameter] = number.constraint;
                spec.sharing.extend(number.shared.clone().map(|shared| (Slot::Value(place, parameter), shared)));
            }
            spec.molecule.components.push(component);
            spec.constraints.push(constraints);
        }
        Ok(spec)
    }
}
