//! What is fixed, bounded or tied in a run's model, as the JSON that results.h5 holds.

use crate::identify::findings::Findings;
use crate::source::spec::{Constraint, MoleculeSpec};
use crate::source::ties::{Shared, Slot};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub(super) const ATTRIBUTE: &str = "constraints";

/// A number that is not free.
#[derive(Serialize, Deserialize)]
struct Row {
    molecule: usize,
    slot: Slot,
    constraint: Constraint,
    shared: Option<Shared>,
}

pub(super) fn json(specs: &[MoleculeSpec]) -> Result<String> {
    let rows = specs.iter().enumerate().flat_map(|(molecule, spec)| {
        let row = move |slot| Row {
            molecule,
            slot,
            constraint: spec.constraint(slot),
            shared: spec.sharing.get(&slot).cloned(),
        };
        spec.slots().map(row).filter(|row| row.constraint != Constraint::Free || row.shared.is_some())
    });
    Ok(serde_json::to_string(&rows.collect::<Vec<_>>())?)
}

/// The findings' molecules with those constraints. Empty if there are none.
pub(super) fn specs(json: &str, findings: &Findings) -> Result<Vec<MoleculeSpec>> {
    let rows: Vec<Row> = serde_json::from_str(json)?;
    let molecules = findings.molecules.iter().filter(|_| !rows.is_empty());
    let mut specs: Vec<MoleculeSpec> = molecules.cloned().map(MoleculeSpec::from).collect();
    for Row { molecule, slot, constraint, shared } in rows {
        let is_there = specs.get(molecule).is_some_and(|spec| spec.slots().any(|own| own == slot));
        ensure!(is_there, "one is on a number that the model lacks");
        ensure!(!matches!(constraint, Constraint::Within([low, high]) if low > high), "a range runs backwards");
        let spec = &mut specs[molecule];
        match slot {
            Slot::Value(place, parameter) => spec.constraints[place][parameter] = constraint,
            Slot::Ratio(entry) => {
                let member = spec.member(entry);
                spec.ratio_constraints[member] = constraint;
            }
        }
        spec.sharing.extend(shared.map(|shared| (slot, shared)));
    }
    Ok(specs)
}
