//! Which of a model's numbers are free, and what the caller knows them by.

use crate::catalog::Entry;
use crate::inference::Variable;
use crate::source::Parameter;
use crate::source::spec::{Constraint, MoleculeSpec};
use crate::source::ties::{Address, Shared, Slot, Ties};
use crate::store::model_file::{Lookup, PLAUSIBLE_RATIO};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One of the numbers that the caller varies. Columns and densities are given as their logarithms to base 10.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FreeParameter {
    pub name: String,
    /// As the model has it.
    pub value: f64,
    /// The model's own, or else all that is plausible.
    pub bounds: [f64; 2],
    pub(super) plausible: [f64; 2],
    pub(super) is_log10: bool,
    /// Its place among the variables of the map.
    pub(super) variable: usize,
}

fn is_log10(slot: Slot) -> bool {
    matches!(slot, Slot::Value(_, Parameter::Column | Parameter::Density))
}

/// A number as the caller sees it, and as the map does.
pub(super) fn free(name: &str, spec: &MoleculeSpec, slot: Slot, variable: usize) -> (FreeParameter, Variable) {
    let (is_log, plausible) = match slot {
        Slot::Value(_, parameter) => (parameter.describe().is_log, parameter.describe().plausible),
        Slot::Ratio(_) => (true, PLAUSIBLE_RATIO),
    };
    let bounds = if let Constraint::Within(bounds) = spec.constraint(slot) { bounds } else { plausible };
    let (value, is_log10) = (spec.value(slot).clamp(bounds[0], bounds[1]), is_log10(slot));
    let shown = |value: f64| if is_log10 { value.log10() } else { value };
    (
        FreeParameter {
            name: name.into(),
            value: shown(value),
            bounds: bounds.map(shown),
            plausible: plausible.map(shown),
            is_log10,
            variable,
        },
        if is_log { Variable::log(value, plausible) } else { Variable::linear(value, plausible, 1.0) },
    )
}

/// The numbers that are to vary, with their names.
pub(super) fn chosen(specs: &[MoleculeSpec], entries: &[Entry], vary: &[String]) -> Result<BTreeMap<Address, String>> {
    let (ties, lookup) = (Ties::new(specs), Lookup::new(entries));
    let mut all = Vec::new();
    for (at, spec) in specs.iter().enumerate() {
        for slot in spec.slots() {
            let owner @ (home, its) = ties.owner((at, slot)).unwrap_or((at, slot));
            let is_unused = match its {
                Slot::Value(place, own) => own == Parameter::Size && specs[home].molecule.components[place].foreground,
                Slot::Ratio(entry) => specs[home].member(entry) == 0,
            };
            if !is_unused && specs[home].constraint(its) != Constraint::Fixed {
                all.push((spec, owner, name_of(specs, entries, owner)));
            }
        }
    }
    let mut is_chosen = vec![vary.is_empty(); all.len()];
    for typed in vary {
        let species = lookup.find(typed);
        let meant = all.iter().map(|(spec, _, name)| name == typed || species.iter().any(|&entry| spec.has(entry)));
        ensure!(meant.clone().any(|is| is), "{typed} is no free parameter of the model, nor a species that has one");
        is_chosen.iter_mut().zip(meant).for_each(|(is_chosen, is_meant)| *is_chosen |= is_meant);
    }
    ensure!(!all.is_empty(), "the model has no free parameter of a molecule with lines in these channels");
    Ok(all.into_iter().zip(is_chosen).filter(|(_, is)| *is).map(|((_, owner, name), _)| (owner, name)).collect())
}

/// `CH3CN.t_ex_k`, or `CH3CN.2.t_ex_k` where it has several components; `13CH3CN.ratio`; `zone1.dust_t_k`.
fn name_of(specs: &[MoleculeSpec], entries: &[Entry], (at, slot): Address) -> String {
    let spec = &specs[at];
    let prefix = if is_log10(slot) { "log10_" } else { "" };
    // A formula is enough unless two of its states have numbers of this kind.
    let species = |entry: usize, is_lead: bool| {
        let rivals = specs.iter().flat_map(|spec| spec.molecule.members.iter().enumerate());
        let mut rivals = rivals.filter(|(place, other)| (*place == 0) == is_lead && other.entry != entry);
        let is_alone = rivals.all(|(_, other)| entries[other.entry].formula() != entries[entry].formula());
        let own = &entries[entry];
        if is_alone && own.is_ground_state() { own.formula() } else { &own.name }
    };
    // An entry can lead several molecules, as it does with a cloud in front of its emission.
    let (lead, count) = (spec.molecule.members[0].entry, |spec: &MoleculeSpec| spec.molecule.components.len());
    let of_lead = |other: &&MoleculeSpec| other.molecule.members[0].entry == lead;
    let numbered = |place: usize| match specs.iter().filter(of_lead).map(count).sum() {
        1 => String::new(),
        _ => format!("{}.", specs[..at].iter().filter(of_lead).map(count).sum::<usize>() + place + 1),
    };
    match (spec.shared(slot), slot) {
        (Some(Shared::Named(name)), _) => format!("{prefix}{name}"),
        (Some(Shared::Zone(zone, own)), _) => format!("zone{zone}.{prefix}{}", own.name()),
        (Some(Shared::Source(own)), _) => format!("source.{prefix}{}", own.name()),
        (None, Slot::Ratio(entry)) => {
            let is_repeated = specs.iter().filter(|other| other.has(entry) && other.member(entry) > 0).count() > 1;
            format!("{}.{}ratio", species(entry, false), if is_repeated { numbered(0) } else { String::new() })
        }
        (None, Slot::Value(place, own)) => {
            let is_kinetic = own == Parameter::TEx && spec.molecule.components[place].non_lte.is_some();
            let key = if is_kinetic { Parameter::T_KIN.into() } else { own.name() };
            format!("{}.{}{prefix}{key}", species(lead, true), numbered(place))
        }
    }
}
