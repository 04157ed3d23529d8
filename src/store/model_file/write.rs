//! Writes model.toml.

use super::toml::{SOURCE, ZONE, home};
use super::{FORMAT_VERSION, short};
use crate::catalog::Entry;
use crate::identify::findings::{Findings, Status};
use crate::source::spec::{Constraint, MoleculeSpec};
use crate::source::ties::{Shared, Slot, Ties};
use crate::source::{Choice, Component, Member, Molecule, Parameter, Profile};
use std::collections::BTreeMap;
use toml::Value;

const PREAMBLE: &str = r#"# The fitted model. Edit it, then run `spectuner-mpi refit` on this folder.
#   Accept a candidate or drop a molecule:  change its `accept`
#   Add a component:                        copy a row
#   Fix a number:                           t_ex_k = "fixed 150"
#   Bound it:                               t_ex_k = "150 within 100 200"
#   Tie it to another's first component:    t_ex_k = "as CH3CN 1"
# Entries under `ratios` share the molecule's components, with their columns multiplied by the ratio.
# docs/models.md describes zones, dust, envelopes, line profiles and named parameters.
"#;

/// The model, then the candidates. `specs` are the findings' molecules with their constraints, or empty if all are free.
pub fn model_toml(findings: &Findings, specs: &[MoleculeSpec]) -> String {
    let mut specs = specs.to_vec();
    if specs.is_empty() {
        specs.extend(findings.molecules.iter().cloned().map(MoleculeSpec::from));
    }
    let accepted = specs.len();
    for verdict in findings.verdicts.iter().filter(|verdict| verdict.status == Status::Candidate) {
        if !specs.iter().any(|spec| spec.has(verdict.entry)) {
            let components = verdict.components.iter().map(|estimate| estimate.component).collect();
            specs.push(Molecule { members: vec![Member { entry: verdict.entry, ratio: 1.0 }], components }.into());
        }
    }
    specs.iter_mut().for_each(MoleculeSpec::normalise);
    let components = || specs.iter().flat_map(|spec| &spec.molecule.components);
    // Release 0.1.0 can read a model that needs nothing newer.
    let is_plain = components().all(Component::is_plain) && specs.iter().all(|spec| spec.sharing.is_empty());
    let version = if is_plain { 1 } else { FORMAT_VERSION };
    // A table of heights is too long to repeat in every row.
    let profile = components().map(|gas| gas.profile).find(|profile| matches!(profile, Profile::Tabulated(_)));
    let writer = Writer { specs: &specs, entries: &findings.entries, profile: profile.unwrap_or_default() };

    let head = format!("{PREAMBLE}format_version = {version}\nv_lsr_kms = {:?}\n", findings.v_lsr_kms);
    let rates = findings.entries.iter().flat_map(|entry| &entry.rates);
    let rates: Vec<String> = rates.map(|rates| quoted(rates.path.display())).collect();
    let rates = if rates.is_empty() || is_plain { String::new() } else { format!("rates = [{}]\n", rates.join(", ")) };
    let molecules = specs.iter().enumerate().map(|(at, spec)| writer.molecule(spec, at < accepted));
    [head, rates, writer.common()].into_iter().chain(molecules).collect()
}

struct Writer<'a> {
    specs: &'a [MoleculeSpec],
    entries: &'a [Entry],
    /// That of the source.
    profile: Profile,
}

impl Writer<'_> {
    /// The named parameters, the source and the zones.
    fn common(&self) -> String {
        let (mut parameters, mut source, mut zones) = (Vec::new(), Vec::new(), BTreeMap::<u16, Vec<String>>::new());
        source.extend((!self.profile.is_gaussian()).then(|| format!("profile = {}", quoted(self.profile))));
        for (shared, (at, slot)) in Ties::new(self.specs).firsts {
            let (keys, key) = match shared {
                Shared::Named(name) => (&mut parameters, bare_or_quoted(&name)),
                Shared::Source(parameter) => (&mut source, parameter.name()),
                Shared::Zone(zone, parameter) => (zones.entry(zone).or_default(), parameter.name()),
            };
            keys.push(format!("{key} = {}", self.number(&self.specs[at], slot)));
        }
        for spec in self.specs {
            for (place, gas) in spec.molecule.components.iter().enumerate() {
                let named =
                    gas.numbers().filter_map(|(parameter, _)| match spec.shared(Slot::Value(place, parameter))? {
                        Shared::Named(name) => Some((parameter.name(), quoted(name))),
                        _ => None,
                    });
                for (key, value) in named.chain(choices(gas)) {
                    let keys = match home(&key) {
                        Some(ZONE) => zones.entry(gas.zone_number()).or_default(),
                        Some(_) => &mut source,
                        None => continue,
                    };
                    if !keys.iter().any(|known| known.starts_with(&format!("{key} ="))) {
                        keys.push(format!("{key} = {value}"));
                    }
                }
            }
        }
        let zones = zones.into_iter().map(|(number, keys)| (format!("{ZONE}\nnumber = {number}"), keys));
        let tables = [("[parameters]".into(), parameters), (SOURCE.into(), source)].into_iter().chain(zones);
        tables
            .filter(|(_, keys)| !keys.is_empty())
            .map(|(head, keys)| format!("\n{head}\n{}\n", keys.join("\n")))
            .collect()
    }

    fn molecule(&self, spec: &MoleculeSpec, accept: bool) -> String {
        let name = |member: &Member| quoted(&self.entries[member.entry].name);
        let Molecule { members, components } = &spec.molecule;
        let mut text = format!("\n[[molecule]]\nspecies = {}\naccept = {accept}\ncomponents = [\n", name(&members[0]));
        for (place, gas) in components.iter().enumerate() {
            let numbers = gas.numbers().skip(usize::from(gas.foreground));
            let key = |at: Parameter| {
                if at == Parameter::TEx && gas.non_lte.is_some() { Parameter::T_KIN.into() } else { at.name() }
            };
            let numbers = numbers.filter_map(|(at, _)| Some((key(at), self.cell(spec, Slot::Value(place, at))?)));
            let is_apart = gas.foreground || !self.entries[members[0].entry].is_molecule();
            let profile = (gas.profile != if is_apart { Profile::Gaussian } else { self.profile }).then(|| {
                let (text, has_horn) = (gas.profile.to_string(), gas.get(Parameter::Horn).is_some());
                ("profile".into(), quoted(text.split(' ').next().filter(|_| has_horn).unwrap_or(&text)))
            });
            let cells = numbers.chain(profile).chain(choices(gas).filter(|(key, _)| key != "profile"));
            let cells = cells.chain(gas.foreground.then(|| ("foreground".into(), "true".into())));
            let cells = cells.filter(|(key, _)| home(key).is_none()).map(|(key, value)| format!("{key} = {value}"));
            text += &format!("  {{ {} }},\n", cells.collect::<Vec<_>>().join(", "));
        }
        text += "]\n";
        for member in &members[1..] {
            let ratio = self.cell(spec, Slot::Ratio(member.entry)).unwrap_or_default();
            text += &format!("ratios.{} = {ratio}\n", name(member));
        }
        text
    }

    /// None for a number that its zone or the source gives it.
    fn cell(&self, spec: &MoleculeSpec, slot: Slot) -> Option<String> {
        match spec.shared(slot) {
            None => Some(self.number(spec, slot)),
            Some(Shared::Named(name)) => Some(quoted(name)),
            Some(_) => None,
        }
    }

    fn number(&self, spec: &MoleculeSpec, slot: Slot) -> String {
        let value = spec.value(slot);
        match spec.constraint(slot) {
            Constraint::Free => short(value),
            Constraint::Fixed => quoted(format!("fixed {}", short(value))),
            Constraint::Within([low, high]) => {
                quoted(format!("{} within {} {}", short(value.max(low).min(high)), short(low), short(high)))
            }
            Constraint::Tied { entry, component } => {
                quoted(format!("as {} {}", self.entries[entry].name, component + 1))
            }
        }
    }
}

/// Each as a key and a TOML value.
pub(super) fn choices(gas: &Component) -> impl Iterator<Item = (String, String)> {
    Choice::ALL.into_iter().filter_map(|choice| {
        let text = gas.chosen(choice)?;
        Some((choice.name().into(), if text.parse::<f64>().is_ok() { text } else { quoted(text) }))
    })
}

fn quoted(text: impl ToString) -> String {
    Value::String(text.to_string()).to_string()
}

fn bare_or_quoted(key: &str) -> String {
    let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_bare { key.into() } else { quoted(key) }
}
